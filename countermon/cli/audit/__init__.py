"""`countermon audit`: since when, and by how much, another tool's history is wrong."""

import argparse
import time
from bisect import insort
from collections.abc import Iterable
from operator import attrgetter

from countermon.audit import output, plot
from countermon.audit.model import SUSPECT, WRONG, Months, SeriesAudit
from countermon.audit.sources import OnProgress, Request, audit_files, audit_prometheus
from countermon.billing.output import log_warnings
from countermon.billing.period import Calendar, Period, parse_zone
from countermon.cli import options
from countermon.cli.analyze.progress import progress_bar
from countermon.cli.audit import login
from countermon.config.model import Config
from countermon.config.patterns import parse_pattern
from countermon.errors import UserError
from countermon.history.graphs.files import NO_RRDTOOL, SUFFIXES
from countermon.history.graphs.graph import LAST_SECOND
from countermon.history.prometheus.client import Client
from countermon.history.prometheus.reader import Selector, parse_selector
from countermon.report.plot.drawing import MAX_DEVICES, check_ready

EXIT_CODES = {WRONG: 2, SUSPECT: 1}

EPILOG = (
    "It changes nothing. Prometheus keeps raw samples, so the true total can be recovered. RRD "
    "files and MRTG logs keep only rates, so they show only when wraps were lost. The exit code is "
    "2 if a series is wrong, 1 if one is suspect, and otherwise 0. A login for Prometheus comes "
    f"from {login.PREFIX}USER and _PASSWORD, _PASSWORD_FILE, _TOKEN or _TOKEN_FILE, and "
    "certificates from _CA_FILE, _CERT_FILE and _KEY_FILE."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EPILOG
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="an RRD file, its XML dump, an MRTG log, or a folder of them; - is standard input",
    )
    parser.add_argument(
        "--prometheus",
        metavar="URL",
        help="read node_exporter's and snmp_exporter's series from this server",
    )
    parser.add_argument(
        "--from", dest="start", metavar="TIME", help="such as 2026-03-01 (default: all the history)"
    )
    parser.add_argument("--to", dest="end", metavar="TIME", help="the end, such as 2026-04-01")
    parser.add_argument(
        "--match",
        action="append",
        metavar="PATTERN",
        help="only the series that fit a pattern such as 'vif*', or a Prometheus selector such as "
        "'{job=\"xen\"}'; repeatable",
    )
    parser.add_argument(
        "--timezone",
        type=options.argument_type(parse_zone),
        metavar="ZONE",
        help="of the months and times, such as Europe/Berlin (default: this machine's)",
    )
    options.add_max_rate_option(parser)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--csv", action="store_true", help="print a row for each series and month")
    parser.add_argument(
        "--plot",
        type=options.path,
        metavar="FILE",
        help="draw the worst graphs, with the suspect time marked, to a .png, .svg or .pdf file",
    )


def run(args: argparse.Namespace) -> int:
    if bool(args.paths) == (args.prometheus is not None):
        raise UserError("give either files and folders, or --prometheus URL")
    if any("://" in path for path in args.paths):  # not shown, as it may hold a password
        raise UserError("a URL must follow --prometheus")
    if args.plot:
        check_ready(args.plot)
    calendar = Calendar(args.timezone)
    selector, patterns = _parse_matches(args)
    request = Request(_period(args, calendar), Months(calendar), patterns, draw=bool(args.plot))
    with progress_bar() as on_progress:
        if args.paths:
            audits, warnings = _from_files(args.paths, request, on_progress)
        else:
            client = Client(login.server(args.prometheus))
            max_rate = args.max_rate or Config.max_bytes_per_second
            audits = _rank(audit_prometheus(client, selector, max_rate, request, on_progress))
            warnings = [f"{client.name}: {each}" for each in sorted(client.warnings)]
    if not audits:
        log_warnings(warnings[:-1])
        raise UserError(warnings[-1] if warnings else _nothing_found(args))
    if args.json:
        output.print_json(audits, calendar, warnings)
    elif args.csv:
        output.print_csv(audits, calendar)
    else:
        output.print_text(audits, calendar)
    log_warnings(warnings)
    if args.plot:
        _draw(audits, args)
    return EXIT_CODES.get(audits[0].verdict, 0)


def _period(args: argparse.Namespace, calendar: Calendar) -> Period:
    latest_ms = 1000 * LAST_SECOND if args.paths else time.time_ns() // 1_000_000
    start_ms = 0 if args.start is None else calendar.parse_time(args.start)
    end_ms = (
        latest_ms if args.end is None else min(calendar.parse_time(args.end), 1000 * LAST_SECOND)
    )
    if start_ms >= end_ms:
        raise UserError(f"--from must be before {'--to' if args.end else 'now'}")
    return Period(start_ms, end_ms)


def _parse_matches(args: argparse.Namespace) -> tuple[Selector, list[str]]:
    parsed = {text: parse_selector(text) for text in args.match or ()}
    selectors = [selector for selector in parsed.values() if selector]
    if selectors and args.paths:
        raise UserError("--match takes a selector only with --prometheus; use a pattern, like vif*")
    if len(selectors) > 1:
        raise UserError('--match takes one selector; join them, as in {instance=~"a|b"}')
    patterns = [parse_pattern(text) for text, selector in parsed.items() if not selector]
    return selectors[0] if selectors else Selector(), patterns


def _from_files(
    paths: list[str], request: Request, on_progress: OnProgress
) -> tuple[list[SeriesAudit], list[str]]:
    faults: dict[str, str] = {}
    audits = _rank(audit_files(paths, request, on_progress, faults.__setitem__))
    # One message is enough for the thousands of files that wait for rrdtool.
    waiting = [path for path, fault in faults.items() if fault == NO_RRDTOOL]
    warnings = [f"{path}: {fault}" for path, fault in faults.items() if fault != NO_RRDTOOL]
    if waiting:
        others = f" and {len(waiting) - 1:,} more" if waiting[1:] else ""
        warnings.append(f"{waiting[0]}{others}: {NO_RRDTOOL}")
    return audits, warnings


def _rank(audits: Iterable[SeriesAudit]) -> list[SeriesAudit]:
    """The worst first. Only those that will be drawn keep their pictures, which are large."""
    everyone: list[SeriesAudit] = []
    drawn: list[SeriesAudit] = []
    for audit in audits:
        everyone.append(audit)
        if audit.picture:
            insort(drawn, audit, key=attrgetter("rank"))
            if len(drawn) > MAX_DEVICES:
                drawn.pop().picture = None
    return sorted(everyone, key=attrgetter("rank"))


def _nothing_found(args: argparse.Namespace) -> str:
    which = " that fits --match" if args.match else ""
    if args.paths:
        return f"found no graph of traffic{which}; in a folder, audit reads {', '.join(SUFFIXES)}"
    when = " in that period" if args.start or args.end else ""
    return f"found no byte counter of node_exporter or snmp_exporter{which}{when}"


def _draw(audits: list[SeriesAudit], args: argparse.Namespace) -> None:
    count = sum(audit.picture is not None for audit in audits)
    if not count:
        raise UserError("--plot: there is nothing to draw in that period")
    plot.draw(audits, args.timezone, args.plot)
    if count < len(audits):
        log_warnings([f"the plot shows the worst {count} of {len(audits):,} series"])
