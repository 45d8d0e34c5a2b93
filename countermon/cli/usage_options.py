"""What `usage` and `statement` share: the flags that say what is billed, and their query."""

import argparse
import time
from typing import TYPE_CHECKING

from countermon.billing.fleet import Fleet
from countermon.billing.period import Calendar
from countermon.billing.plans import Plan, parse_nics
from countermon.cli import options
from countermon.cli.store_options import period_chooser

if TYPE_CHECKING:
    from countermon.billing.usage import Query


def add_plan_options(parser: argparse.ArgumentParser) -> None:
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
        help="CSV with the columns guest, customer, cycle_day, start, quota, commit, direction "
        "and nics",
    )


def make_query(
    args: argparse.Namespace, fleet: Fleet, plans: list[Plan] | None
) -> tuple["Query", list[str]]:
    """For all guests, and not split. With warnings."""
    from countermon.billing.usage import Query

    calendar, now_ms = Calendar(args.timezone), int(time.time() * 1000)
    asked = period_chooser(args, calendar, now_ms, fleet.first_ms)
    period, warnings = asked(None).in_whole_slots(), []
    if any(
        typed and exact != wide
        for typed, exact, wide in zip((args.start, args.end), asked(None), period, strict=True)
    ):
        start, end = map(calendar.show, period)
        warnings.append(
            f"usage is kept in 5-minute slots, so the period runs from {start} to {end}"
        )
    nics = frozenset().union(*args.nic) if args.nic and all(args.nic) else frozenset()
    query = Query(calendar, lambda day: asked(day).in_whole_slots(), now_ms, nics=nics, plans=plans)
    return query, warnings
