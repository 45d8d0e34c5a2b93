"""The flags that `usage`, `events` and `statement` share: the period, the stores and the format."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from countermon.billing.period import Calendar, Period, parse_cycle_day, parse_month, parse_zone
from countermon.cli import options
from countermon.config.files import listed_in
from countermon.config.state_dir import reader_state_dir
from countermon.errors import ArgumentError, UserError
from countermon.store.layout import DAY_MS
from countermon.store.snapshot import RemoteStore
from countermon.web.address import DaemonUrl, parse_url


def add_report_options(parser: argparse.ArgumentParser, *, formats: bool = True) -> None:
    parser.add_argument(
        "--month",
        type=options.argument_type(parse_month),
        metavar="YYYY-MM",
        help="the cycle that starts in this month, or `last` for the latest that has ended "
        "(default: the current cycle)",
    )
    parser.add_argument(
        "--from",
        dest="start",
        metavar="TIME",
        help="the start, such as 2026-03-01 or 2026-03-01T14:30 (default: the oldest data)",
    )
    parser.add_argument(
        "--to", dest="end", metavar="TIME", help="the end, which is not included (default: now)"
    )
    parser.add_argument(
        "--cycle-day",
        type=options.argument_type(parse_cycle_day),
        metavar="DAY",
        help="the day of the month on which a cycle starts (default: 1)",
    )
    parser.add_argument(
        "--timezone",
        type=options.argument_type(parse_zone),
        metavar="ZONE",
        help="such as Europe/Berlin or UTC (default: this machine's)",
    )
    add_store_options(parser)
    parser.add_argument(
        "--strict", action="store_true", help="fail, rather than warn, if data may be incomplete"
    )
    if formats:
        group = parser.add_mutually_exclusive_group()
        group.add_argument("--csv", action="store_true", help="print CSV")
        group.add_argument("--json", action="store_true", help="print JSON")


def add_store_options(parser: argparse.ArgumentParser) -> None:
    options.add_state_dir_option(parser, repeatable=True)
    parser.add_argument(
        "--url",
        dest="urls",
        action="append",
        type=options.argument_type(parse_url),
        metavar="URL",
        help="a running daemon's store, such as https://xen1:19232; repeatable",
    )
    parser.add_argument(
        "--hosts",
        dest="hosts_files",
        action="append",
        type=options.path,
        metavar="FILE",
        help="a file of such URLs, one a line, with # comments; repeatable",
    )
    options.add_config_option(parser)


def named_stores(args: argparse.Namespace) -> tuple[list[Path], list[DaemonUrl]]:
    """This host's store, if the flags name none."""
    urls = [*(args.urls or ()), *(url for file in args.hosts_files or () for url in _urls_in(file))]
    if args.state_dirs or urls:
        return args.state_dirs or [], list(dict.fromkeys(urls))
    return [reader_state_dir(options.load_config(args))], []


def _urls_in(file: Path) -> list[DaemonUrl]:
    urls = []
    for text, where in listed_in(file):
        try:
            urls.append(parse_url(text))
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
    if not urls:
        raise UserError(f"{file} lists no URL")
    return urls


def store_places(args: argparse.Namespace, *, reads_usage: bool = True) -> list[Path | RemoteStore]:
    paths, urls = named_stores(args)
    if not urls:
        return [*paths]
    from countermon.web.remote import download_snapshot  # TLS takes a while to load

    days = _likely_days(args) if reads_usage else range(0)
    return [*paths, *(RemoteStore(str(u), days, partial(download_snapshot, u)) for u in urls)]


def _likely_days(args: argparse.Namespace) -> range:
    """Only speed depends on this. A report reads a little beyond its period."""
    period_for = period_chooser(args, Calendar(args.timezone), int(time.time() * 1000), lambda: 0)
    cycle_days = range(1, 32) if getattr(args, "plans", None) else [None]
    starts, ends = zip(*map(period_for, cycle_days), strict=True)
    return range(max(min(starts) // DAY_MS - 1, 0), max(ends) // DAY_MS + 2)


def period_chooser(
    args: argparse.Namespace, calendar: Calendar, now_ms: int, first_ms: Callable[[], int]
) -> Callable[[int | None], Period]:
    """The period that the flags ask for, given a guest's own cycle day if it has one."""
    if args.start is None and args.end is None:

        def cycle(own_day: int | None) -> Period:
            return calendar.cycle_for(args.month, own_day or args.cycle_day or 1, now_ms)

        return cycle
    if args.month or args.cycle_day:
        raise ArgumentError("--from and --to cannot be combined with --month or --cycle-day")
    end_ms = now_ms + 1 if args.end is None else _time(calendar, "--to", args.end)
    if args.start is None:
        start_ms = max(min(first_ms(), end_ms - 1), 0)
    else:
        start_ms = _time(calendar, "--from", args.start)
    if start_ms >= end_ms:
        raise ArgumentError(
            f"the period from {calendar.show(start_ms)} to {calendar.show(end_ms)} is empty; "
            "--to must be later than --from, and is not included"
        )
    return lambda _: Period(start_ms, end_ms)


def _time(calendar: Calendar, flag: str, text: str) -> int:
    try:
        return calendar.parse_time(text)
    except UserError as error:
        raise ArgumentError(f"{flag}: {error}") from None
