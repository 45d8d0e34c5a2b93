"""A statement and its guest's events as JSON, for the status page."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, fromstring

from countermon.billing.period import Period
from countermon.billing.rows import EventRow
from countermon.errors import ArgumentError
from countermon.statement import charts, wording
from countermon.statement.data import Statement
from countermon.store.layout import DAY_MS

MOST_EVENTS = 100


def guest_view(statement: Statement, events: Sequence[EventRow], day: str | None) -> dict[str, Any]:
    """One graph is of `day`, or else of the last 24 hours."""
    calendar, period = statement.calendar, statement.period
    shown = _day_of(statement, day) if day else _last_day(statement)
    return {
        "name": statement.name,
        "uuid": statement.servers[0].uuid,
        "customer": statement.customer,
        "shares_a_pool": statement.shares_a_pool,
        "period": f"{wording.stretch(calendar, period)}, {wording.zone(calendar, period)}",
        "figures": statement.figures._asdict(),
        "bill": statement.bill._asdict(),
        "days": [
            {"date": each.date, **each.figures._asdict()}
            for each in statement.days
            if each.period.start_ms <= statement.made_ms
        ],
        "day": wording.stretch(calendar, shown),
        "graphs": {
            "day": _tree(fromstring(charts.slots_svg(statement, shown))),
            "days": _tree(fromstring(charts.days_svg(statement))),
            "slots": _tree(fromstring(charts.slots_svg(statement))),
        },
        "notes": [note._asdict() for note in statement.notes],
        "events": [event._asdict() for event in events[::-1][:MOST_EVENTS]],
        "event_count": len(events),
    }


def _day_of(statement: Statement, date: str) -> Period:
    for day in statement.days:
        if day.date == date:
            return day.period
    raise ArgumentError(f"--day: {date[:40]!r} is no day of the cycle")


def _last_day(statement: Statement) -> Period:
    first_ms, last_ms = statement.period
    end_ms = min(max(statement.made_ms, first_ms + DAY_MS), last_ms)
    end_ms = Period(first_ms, end_ms).in_whole_slots().end_ms
    return Period(max(end_ms - DAY_MS, first_ms), end_ms)


def _tree(element: Element) -> list[Any]:
    """The tag, attributes, text and children. The page's policy lets it parse no markup."""
    return [element.tag.rpartition("}")[2], element.attrib, element.text, *map(_tree, element)]
