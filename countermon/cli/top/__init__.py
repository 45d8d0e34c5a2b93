"""`countermon top`: who is using the link, as a live table."""

import argparse
import os
import sys

from countermon.cli import options
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError
from countermon.units import parse_duration_ns

SORTS = ("rate", "sent", "received", "packets", "usage", "status", "name")


def _parse_refresh(text: str) -> float:
    seconds = parse_duration_ns(text) / SECOND_NS
    if not 0.1 <= seconds <= 3600:
        raise UserError(f"{text!r} is not between 100ms and 1h")
    return seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="guests or interfaces (default: all)"
    )
    parser.add_argument(
        "--sort",
        type=str.lower,
        choices=SORTS,
        default="rate",
        metavar="COLUMN",
        help=f"one of {', '.join(SORTS)} (default: rate, which is sent plus received)",
    )
    parser.add_argument(
        "--refresh",
        type=options.argument_type(_parse_refresh),
        metavar="DURATION",
        help="the time between updates (default: 2s, and longer past 200 interfaces)",
    )
    parser.add_argument("--once", action="store_true", help="print the table once, and exit")
    parser.add_argument("--json", action="store_true", help="print it once, as JSON")
    options.add_max_rate_option(parser)
    options.add_sysfs_option(parser)
    options.add_config_option(parser)
    parser.add_argument(
        "--daemon", action="store_true", help="fail if no daemon answers at the start"
    )
    options.add_daemon_options(parser)


def run(args: argparse.Namespace) -> int:
    from countermon.cli.top import live, once
    from countermon.cli.top.feed import Feed

    feed = Feed(options.load_config(args), args.names, args.refresh, needs_daemon=args.daemon)
    if args.once or args.json or not _has_screen():
        once.show(feed, args.sort, as_json=args.json)
    else:
        live.show(feed, args.sort)
    return 0


def _has_screen() -> bool:
    is_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()
    return is_terminal and os.environ.get("TERM", "").lower() not in ("dumb", "unknown")
