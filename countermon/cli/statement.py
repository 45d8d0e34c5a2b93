"""`countermon statement`: a guest's or a customer's period, as one HTML file."""

import argparse
import sys
from pathlib import Path

from countermon.billing.fleet import open_fleet
from countermon.billing.output import log_warnings, refuse_doubts
from countermon.billing.plans import read_plans
from countermon.cli import options
from countermon.cli.store_options import add_report_options, store_places
from countermon.cli.usage_options import add_plan_options, make_query
from countermon.errors import UserError

_OPENING = b"<!doctype html>"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    who = parser.add_mutually_exclusive_group(required=True)
    who.add_argument("guest", nargs="?", metavar="GUEST", help="a key, name or UUID")
    who.add_argument("--customer", metavar="NAME", help="all the guests of this customer, pooled")
    parser.add_argument(
        "--output",
        required=True,
        type=options.path,
        metavar="FILE",
        help="the HTML file to write, or - for standard output",
    )
    add_plan_options(parser)
    add_report_options(parser, formats=False)


def run(args: argparse.Namespace) -> int:
    is_customer = args.customer is not None
    if is_customer and args.plans is None:
        raise UserError("--customer needs --plans, which names the customers")
    plans, warnings = read_plans(args.plans) if args.plans else (None, [])
    with open_fleet(store_places(args)) as fleet:
        query, widened = make_query(args, fleet, plans)
        from countermon.statement.data import statement_of
        from countermon.statement.page import statement_html

        name = args.customer if is_customer else args.guest
        statement, report = statement_of(fleet, query, name, is_customer=is_customer)
    if args.strict:
        refuse_doubts(report.doubts)
    _write(statement_html(statement), args.output)
    log_warnings(warnings + widened + report.warnings)
    return 0


def _write(html: str, path: Path) -> None:
    octets = html.encode("ascii", "xmlcharrefreplace")  # whatever a terminal or a mailer expects
    if str(path) == "-":
        sys.stdout.write(octets.decode())
        return
    try:
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_OPENING)).lower() not in (b"", _OPENING):
                    raise UserError(f"{path} exists and is not HTML, so it is left as it is")
        path.write_bytes(octets)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
