"""A statement as one HTML file."""

from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from countermon import __version__
from countermon.statement import charts, wording
from countermon.statement.data import Statement
from countermon.text import printable


def statement_html(statement: Statement) -> str:
    calendar = statement.calendar
    environment = Environment(
        loader=PackageLoader("countermon.statement", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "text": printable,
        "grouped": "{:,}".format,
        "gb": partial(wording.in_units, unit=10**9),
        "gib": partial(wording.in_units, unit=2**30),
        "megabits": wording.megabits,
        "share": wording.share,
        "date": partial(wording.date, calendar),
        "moment": partial(wording.moment, calendar),
        "day": lambda time_ms: f"{calendar.local(time_ms):%a %d %b %Y}",
    }
    return environment.get_template("statement.html").render(
        statement._asdict(),
        zone=wording.zone(calendar, statement.period),
        days_svg=charts.days_svg(statement),
        slots_svg=charts.slots_svg(statement),
        version=__version__,
    )
