"""`countermon survey`: which hosts of a fleet have the fault, over SNMP."""

import argparse
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from countermon.cli import options
from countermon.cli.check import DEFAULT_DURATION_NS, snmp
from countermon.config.files import listed_in
from countermon.errors import UserError
from countermon.text import printable

if TYPE_CHECKING:
    from countermon.report.model import HostReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It exits 0 if all are healthy, 2 if any is affected, and otherwise 1."
    parser.add_argument(
        "targets",
        nargs="*",
        metavar="TARGET",
        help="a configured target's name, or HOST[:PORT] (default: every configured target)",
    )
    parser.add_argument(
        "--hosts",
        action="append",
        type=options.path,
        metavar="FILE",
        help="a file of targets, one a line, with # comments; repeatable",
    )
    parser.add_argument(
        "--duration",
        type=options.duration,
        default=DEFAULT_DURATION_NS,
        metavar="DURATION",
        help="how long to watch for a wrap (default: 10s)",
    )
    snmp.add_credentials(parser)
    options.add_max_rate_option(parser)
    options.add_config_option(parser)
    parser.add_argument("--json", action="store_true", help="print the verdicts as JSON")


def run(args: argparse.Namespace) -> int:
    from countermon.cli.check.fleet import survey
    from countermon.report.model import SCHEMA

    config = options.load_config(args, with_snmp=True)
    named = [(text, f"target {number}") for number, text in enumerate(args.targets, 1)]
    named += [entry for file in args.hosts or () for entry in listed_in(file)]
    if not (args.targets or args.hosts):
        named = [(target.name, "the config") for target in config.snmp.targets]
    if not named:
        raise UserError("there is no host to survey; name some, or list them in a --hosts file")
    hosts = survey(snmp.find_targets(named, args, config), config, args.duration, args.max_rate)
    if args.json:
        print(json.dumps({"schema": SCHEMA, "hosts": list(map(vars, hosts))}, indent=2))
    else:
        _print_lines(hosts)
    verdicts = {host.verdict for host in hosts}
    return 2 if "affected" in verdicts else 0 if verdicts == {"healthy"} else 1


def _print_lines(hosts: Sequence["HostReport"]) -> None:
    """Never folded, so that grep finds a host whole."""
    rows = [(printable(h.target), h.verdict, printable(h.kernel or "-")) for h in hosts]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, host in zip(rows, hosts, strict=True):
        print(*map(str.ljust, row, widths), printable(host.message), sep="  ")
