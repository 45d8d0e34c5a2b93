"""A statement's graphs."""

import math
from collections.abc import Sequence

from countermon.billing.period import Period
from countermon.graphs import MOST_TICKS, Graph, Mark, Series, bytes_svg, rates_svg
from countermon.statement.data import Statement
from countermon.statement.wording import date, moment
from countermon.store.layout import DAY_MS, SLOT_MS

Ticks = list[tuple[float, str]]


def days_svg(statement: Statement) -> str:
    calendar, days = statement.calendar, statement.days
    sent = [day.figures.sent_bytes for day in days]
    received = [day.figures.received_bytes for day in days]
    ticks = [(index + 0.5, _day_name(statement, day.period[0])) for index, day in enumerate(days)]
    return bytes_svg(
        Graph(
            "Traffic by day",
            _billed_first(statement, sent, received),
            lambda index: date(calendar, days[index].period.start_ms),
            _thinned(ticks),
        )
    )


def slots_svg(statement: Statement, shown: Period | None = None) -> str:
    """Of the period or a part. Where both directions count, they are stacked as they are ranked."""
    bill, shown = statement.bill, shown or statement.period
    first, end = ((time_ms - statement.period.start_ms) // SLOT_MS for time_ms in shown)
    sent, received, unwatched = statement.rates
    percentile = bill.billed_p95_bits_per_second
    if percentile is None:
        percentile = statement.figures.sum_p95_bits_per_second
    marks = [Mark("95th percentile", percentile / 8)]
    if bill.commit_bits_per_second:
        marks.append(Mark("Commit", bill.commit_bits_per_second / 8))
    return rates_svg(
        Graph(
            "Rates over 5 minutes",
            _billed_first(statement, sent[first:end], received[first:end]),
            lambda index: moment(statement.calendar, shown.start_ms + index * SLOT_MS),
            _slot_ticks(statement, shown),
            stacked=bill.direction in (None, "both"),
            marks=marks,
            unwatched=unwatched[first:end],
        )
    )


def _billed_first(
    statement: Statement, sent: Sequence[float], received: Sequence[float]
) -> list[Series]:
    series = [Series("Sent", sent), Series("Received", received)]
    return series[::-1] if statement.bill.direction == "received" else series


def _slot_ticks(statement: Statement, period: Period) -> Ticks:
    """Midnights, or the hours of a short period."""
    calendar = statement.calendar
    if period.end_ms - period.start_ms > 2 * DAY_MS:
        starts = [day.period.start_ms for day in statement.days]
        return _thinned([((ms - period[0]) / SLOT_MS, _day_name(statement, ms)) for ms in starts])
    slots = [(at, calendar.local(ms)) for at, ms in enumerate(range(*period, SLOT_MS))]
    hours = [(at, local) for at, local in slots if not local.minute]
    return _thinned([(at, f"{local:%H:%M}") for at, local in (hours if hours[1:] else slots)])


def _day_name(statement: Statement, time_ms: int) -> str:
    local = statement.calendar.local(time_ms)
    return f"{local:%Y-%m}" if len(statement.days) > 366 else f"{local.day} {local:%b}"


def _thinned(ticks: Ticks) -> Ticks:
    return ticks[:: math.ceil(len(ticks) / MOST_TICKS)]
