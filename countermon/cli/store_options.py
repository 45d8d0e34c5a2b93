"""The flags that `usage`, `events` and `statement` share: the period, the stores and the format."""

import argparse
from collections.abc import Callable
from pathlib import Path

from countermon.billing.period import Calendar, Period, parse_cycle_day, parse_month, parse_zone
from countermon.cli import options
from countermon.config.state_dir import reader_state_dir
from countermon.errors import UserError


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
    options.add_state_dir_option(parser, repeatable=True)
    options.add_config_option(parser)
    parser.add_argument(
        "--strict", action="store_true", help="fail, rather than warn, if data may be incomplete"
    )
    if formats:
        group = parser.add_mutually_exclusive_group()
        group.add_argument("--csv", action="store_true", help="print CSV")
        group.add_argument("--json", action="store_true", help="print JSON")


def store_places(args: argparse.Namespace) -> list[Path]:
    return args.state_dirs or [reader_state_dir(options.load_config(args))]


def period_chooser(
    args: argparse.Namespace, calendar: Calendar, now_ms: int, first_ms: Callable[[], int]
) -> Callable[[int | None], Period]:
    """The period that the flags ask for, given a guest's own cycle day if it has one."""
    if args.start is None and args.end is None:

        def cycle(own_day: int | None) -> Period:
            return calendar.cycle_for(args.month, own_day or args.cycle_day or 1, now_ms)

        return cycle
    if args.month or args.cycle_day:
        raise UserError("--from and --to cannot be combined with --month or --cycle-day")
    end_ms = now_ms + 1 if args.end is None else calendar.parse_time(args.end)
    if args.start is None:
        start_ms = max(min(first_ms(), end_ms - 1), 0)
    else:
        start_ms = calendar.parse_time(args.start)
    if start_ms >= end_ms:
        raise UserError(
            f"the period from {calendar.show(start_ms)} to {calendar.show(end_ms)} is empty; "
            "--to must be later than --from, and is not included"
        )
    return lambda _: Period(start_ms, end_ms)
