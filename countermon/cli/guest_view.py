"""Prints the stored part of a guest's view. Only the daemon runs this, for its status page."""

import argparse
import json

from countermon.billing.events import event_rows
from countermon.billing.fleet import open_fleet
from countermon.billing.plans import read_plans
from countermon.cli.store_options import add_report_options, store_places
from countermon.cli.usage_options import add_plan_options, make_query
from countermon.statement.data import statement_of
from countermon.statement.view import guest_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("guest")
    parser.add_argument("--day")
    add_plan_options(parser)
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    plans, _ = read_plans(args.plans) if args.plans else (None, [])
    with open_fleet(store_places(args)) as fleet:
        query, _ = make_query(args, fleet, plans)
        statement, report = statement_of(fleet, query, args.guest)
        events, _ = event_rows(fleet, query.calendar, statement.period, [args.guest])
    hosts = {source.host for source in report.parties[0].subjects[0].sources}
    events = [event for event in events if event.kind != "silent" or event.host in hosts]
    print(json.dumps(guest_view(statement, events, args.day)))
    return 0
