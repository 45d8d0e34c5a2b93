"""`countermon events`: the evidence behind every doubt in a total."""

import argparse
import textwrap
import time

from countermon.billing.events import event_rows
from countermon.billing.fleet import open_fleet
from countermon.billing.output import log_warnings, print_csv, print_json, refuse_doubts
from countermon.billing.period import Calendar
from countermon.billing.rows import EventRow
from countermon.cli.store_options import add_report_options, period_chooser, store_places
from countermon.text import printable
from countermon.units import format_duration

_WIDTH = 80
_INDENT = "    "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="an interface, or a guest's key, name or UUID (default: all)",
    )
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    calendar = Calendar(args.timezone)
    with open_fleet(store_places(args, reads_usage=False)) as fleet:
        period = period_chooser(args, calendar, int(time.time() * 1000), fleet.first_ms)(None)
        rows, warnings = event_rows(fleet, calendar, period, args.names)
    if args.strict:
        refuse_doubts(warnings)
    if args.json:
        print_json("events", EventRow._fields, rows, lambda: {"warnings": warnings})
    elif args.csv:
        print_csv(EventRow._fields, rows)
    elif rows:
        for row in rows:
            _print_event(row)
    else:
        print(f"No events from {calendar.show(period.start_ms)} to {calendar.show(period.end_ms)}.")
    log_warnings(warnings)
    return 0


def _print_event(row: EventRow) -> None:
    owner = f" ({row.name})" if row.name else ""
    where = f"{row.device}{owner} on {row.host}" if row.device else row.host
    print(printable(f"{row.time}  {row.kind}  {where}"))
    for line in textwrap.wrap(printable(row.message), _WIDTH - len(_INDENT)):
        print(_INDENT + line)
    before, after = row.before, row.after
    width = max(map(len, before | after), default=0)
    for counter in before | after:
        old, new = before.get(counter), after.get(counter)
        if old or new:  # errors and drops are mostly zero on both sides
            values = " -> ".join("-" if value is None else str(value) for value in (old, new))
            print(_INDENT + printable(f"{counter:<{width}}  {values}"))
    if row.elapsed_seconds:
        print(f"{_INDENT}{format_duration(row.elapsed_seconds)} between the readings")
