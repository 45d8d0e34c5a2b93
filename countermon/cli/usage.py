"""`countermon usage`: each guest's traffic for a period, from one store or many."""

import argparse
import os
import re
import time
from collections.abc import Iterable
from fractions import Fraction

from countermon.billing.fleet import open_fleet
from countermon.billing.output import log_warnings, print_csv, print_json
from countermon.billing.period import Calendar
from countermon.billing.plans import parse_nics, read_plans
from countermon.billing.rows import SPLIT_COLUMN, UsageRow
from countermon.billing.table import print_usage
from countermon.cli import options
from countermon.cli.store_options import add_report_options, period_chooser, store_places
from countermon.errors import ArgumentError, UserError

SOMEONE_IS_OVER = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "guests", nargs="*", metavar="GUEST", help="a key, name or UUID (default: every guest)"
    )
    parser.add_argument(
        "--by", choices=("day", "5m", "nic", "host"), help="split each guest's row by this"
    )
    parser.add_argument(
        "--nic",
        action="append",
        type=options.argument_type(parse_nics),
        metavar="NIC",
        help="count only this NIC, such as 0; repeatable",
    )
    parser.add_argument(
        "--plans",
        type=options.path,
        metavar="FILE",
        help="CSV with the columns guest, cycle_day, quota, direction and nics",
    )
    parser.add_argument(
        "--over",
        type=options.argument_type(parse_percent),
        metavar="PERCENT",
        help="list only the guests above this share of their quota, and exit 1 if there are any",
    )
    add_report_options(parser)


def parse_percent(text: str) -> Fraction:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(%?)", text.strip())
    if not match or (0 < Fraction(match[1]) < 1 and not match[2]):  # 0.8 may mean 80%
        raise UserError(f"{text[:40]!r} is not clearly a percentage; write it like 80%")
    return Fraction(match[1]) / 100


def run(args: argparse.Namespace) -> int:
    if args.over is not None and args.plans is None:
        raise ArgumentError("--over needs --plans, which gives the quotas")
    plans, warnings = read_plans(args.plans) if args.plans else (None, [])
    if args.over is not None and not any(plan.quota_bytes for plan in plans or ()):
        raise UserError("; ".join([f"no plan in {args.plans} has a quota", *warnings]))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start idle threads
    from countermon.billing.usage import Query, UsageReport

    calendar = Calendar(args.timezone)
    with open_fleet(store_places(args)) as fleet:
        now_ms = int(time.time() * 1000)
        asked = period_chooser(args, calendar, now_ms, fleet.first_ms)
        period = asked(None).in_whole_slots()
        shown = f"from {calendar.show(period.start_ms)} to {calendar.show(period.end_ms)}"
        if any(
            typed and exact != wide
            for typed, exact, wide in zip((args.start, args.end), asked(None), period, strict=True)
        ):
            warnings.append(f"usage is kept in 5-minute slots, so the period runs {shown}")
        query = Query(
            calendar,
            lambda cycle_day: asked(cycle_day).in_whole_slots(),
            now_ms,
            guests=args.guests,
            nics=frozenset().union(*args.nic) if args.nic and all(args.nic) else frozenset(),
            by=args.by,
            plans=plans,
            over=args.over,
        )
        report = UsageReport(fleet, query)
        # Where the rows fit in memory, an error leaves no half of a report behind.
        rows: Iterable[UsageRow] = report.rows() if args.by == "5m" else list(report.rows())
        if args.json:
            print_json(
                "usage",
                report.columns,
                (row.cells for row in rows),
                lambda: {
                    "missing_guests": report.missing_guests,
                    "warnings": warnings + report.warnings,
                },
            )
        elif args.csv:
            print_csv(report.columns, (row.cells for row in rows))
        elif args.over is not None and rows == []:
            print(f"No guest is above {float(args.over * 100):g}% of its quota.")
        else:
            if plans and args.start is None and args.end is None:
                shown = "in each guest's own cycle"
            print_usage(rows, SPLIT_COLUMN.get(args.by), plans is not None and not args.by, shown)
    log_warnings(warnings + report.warnings)
    return SOMEONE_IS_OVER if report.guests_over else 0
