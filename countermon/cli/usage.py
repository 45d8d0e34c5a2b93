"""`countermon usage`: each guest's traffic for a period, from one store or many."""

import argparse
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

from countermon.billing.fleet import open_fleet
from countermon.billing.output import log_warnings, print_csv, print_json, refuse_doubts
from countermon.billing.plans import read_plans
from countermon.billing.rows import UsageRow, parse_by
from countermon.billing.table import print_usage
from countermon.cli import options
from countermon.cli.store_options import add_report_options, store_places
from countermon.cli.usage_options import add_plan_options, make_query
from countermon.errors import ArgumentError, UserError

SOMEONE_IS_OVER = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "guests", nargs="*", metavar="GUEST", help="a key, name or UUID (default: every guest)"
    )
    parser.add_argument(
        "--by",
        action="extend",
        type=options.argument_type(parse_by),
        metavar="PART",
        help="split the rows by 5m, hour, day, month, nic or host, or pool them by customer; "
        "several as day,host",
    )
    add_plan_options(parser)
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
    by = list(dict.fromkeys(args.by or ()))
    if "customer" in by and args.plans is None:
        raise ArgumentError("--by customer needs --plans, which names the customers")
    plans, warnings = read_plans(args.plans) if args.plans else (None, [])
    if args.over is not None and not any(plan.quota_bytes for plan in plans or ()):
        raise UserError("; ".join([f"no plan in {args.plans} has a quota", *warnings]))
    with open_fleet(store_places(args)) as fleet:
        query, widened = make_query(args, fleet, plans)
        query, warnings = (
            replace(query, guests=args.guests, by=by, over=args.over),
            warnings + widened,
        )
        from countermon.billing.usage import UsageReport

        report = UsageReport(fleet, query)
        # Where the rows fit in memory, an error leaves no half of a report behind.
        rows: Iterable[UsageRow] = report.rows()
        if "5m" not in by and "hour" not in by:
            rows, checked = list(rows), report
        elif args.strict:
            checked = UsageReport(fleet, replace(query, by=["customer"] * ("customer" in by)))
            deque(checked.rows(), maxlen=0)
        if args.strict:
            refuse_doubts(checked.doubts)
        columns, cells = report.layout.columns(), map(report.layout.cells, rows)
        if args.json:
            print_json(
                "usage",
                columns,
                cells,
                lambda: {
                    "missing_guests": report.missing_guests,
                    "warnings": warnings + report.warnings,
                },
            )
        elif args.csv:
            print_csv(columns, cells)
        elif args.over is not None and rows == []:
            who = "customer" if "customer" in by else "guest"
            print(f"No {who} is above {float(args.over * 100):g}% of its quota.")
        elif plans and args.start is None and args.end is None:
            print_usage(rows, report.layout, "in each guest's own cycle")
        else:
            start, end = map(query.calendar.show, query.period_for(None))
            print_usage(rows, report.layout, f"from {start} to {end}")
    log_warnings(warnings + report.warnings)
    return SOMEONE_IS_OVER if report.guests_over else 0
