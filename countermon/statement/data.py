"""What a statement says, apart from how it is shown. Nothing in it names a host or a stranger."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from countermon.billing.fleet import Fleet
from countermon.billing.parts import Slots
from countermon.billing.period import Calendar, Period
from countermon.billing.rows import Bill, Figures
from countermon.billing.tally import Tally
from countermon.billing.usage import Party, Query, UsageReport
from countermon.errors import ArgumentError
from countermon.statement.notes import Note, Notes
from countermon.store.layout import DAY_MS, RECEIVED, SENT, SLOT_MS
from countermon.store.records import SLOT_SECONDS

MOST_DAYS = 1100
"""Three years. The table has a row for each."""


class Day(NamedTuple):
    date: str
    period: Period
    figures: Figures


class Server(NamedTuple):
    name: str
    uuid: str
    nics: list[str]  # those that are counted; empty is all
    start_ms: int  # the period's, or its plan's if that is later
    figures: Figures


class Rates(NamedTuple):
    """Bytes a second in every slot of the period, as the percentile ranks them."""

    sent: list[float]
    received: list[float]
    unwatched: list[bool]


class Statement(NamedTuple):
    name: str  # of the guest, or of the customer if it is a pool
    customer: str | None
    is_pool: bool
    shares_a_pool: bool  # it is of one guest, whose customer has others
    calendar: Calendar
    period: Period
    made_ms: int
    figures: Figures
    bill: Bill
    servers: list[Server]
    days: list[Day]
    rates: Rates
    notes: list[Note]


def statement_of(
    fleet: Fleet, query: Query, name: str, *, is_customer: bool = False
) -> tuple[Statement, UsageReport]:
    """With the report that it is made from, whose warnings are for the operator alone."""
    if is_customer:
        report = UsageReport(fleet, replace(query, by=["customer"], customer=name))
    else:
        report = UsageReport(fleet, replace(query, guests=[name]))
    party = _one_party(report, name)
    tally, notes, servers = Tally(is_customer), Notes(query.calendar, query.now_ms, is_customer), []
    for guest in report.read(party):
        _check_length(guest.period, query.calendar)
        tally.add(guest)
        if guest.period.start_ms < guest.period.end_ms:
            notes.add(guest)
            nics = sorted(report.nics_of(guest.subject.plan))
            figures = report.figures.of(guest.total, guest.period)
            servers.append(Server(guest.who.name, guest.who.uuid, nics, guest.period[0], figures))
    if not servers:
        raise ArgumentError(f"{name} has no guest in the period, or its plan starts later")
    report.finish()
    row, slots, period = report.row(party, tally), tally.whole.slots, tally.period
    sharers = [plan for plan in query.plans or () if row.customer and plan.customer == row.customer]
    statement = Statement(
        name=party.customer or row.who.name,
        customer=row.customer,
        is_pool=is_customer,
        shares_a_pool=not is_customer and any(p != party.subjects[0].own_plan for p in sharers),
        calendar=query.calendar,
        period=period,
        made_ms=query.now_ms,
        figures=row.figures,
        bill=row.bill,
        servers=servers,
        days=[
            Day(date, day, report.figures.of(slots.within(day), day))
            for date, day in query.calendar.days(period)
        ],
        rates=_rates(slots, period),
        notes=notes.notes(row.figures, len(report.missing_of(party))),
    )
    return statement, report


def _one_party(report: UsageReport, name: str) -> Party:
    if not report.parties:
        raise ArgumentError(f"no guest in the store has a plan with the customer {name!r}")
    if len(report.parties) > 1:
        guests = [party.subjects[0].guest for party in report.parties[:5]]
        keys = ", ".join(
            guest.uuid or f"{guest.key} on {guest.sources[0].host}" for guest in guests
        )
        raise ArgumentError(f"{name} fits several guests ({keys}); name one by its UUID or key")
    return report.parties[0]


def _check_length(period: Period, calendar: Calendar) -> None:
    if period.end_ms - period.start_ms > MOST_DAYS * DAY_MS:
        raise ArgumentError(
            f"a statement covers at most {MOST_DAYS} days, and this period runs from "
            f"{calendar.show(period.start_ms)} to {calendar.show(period.end_ms)}"
        )


def _rates(slots: Slots, period: Period) -> Rates:
    """`slots` leaves out the days with nothing."""
    every = np.zeros((3, (period.end_ms - period.start_ms) // SLOT_MS))
    places = (slots.times - period.start_ms) // SLOT_MS
    every[:2, places] = slots.timed[[SENT, RECEIVED]] / SLOT_SECONDS
    every[2, places] = slots.unwatched
    return Rates(every[0].tolist(), every[1].tolist(), every[2].astype(bool).tolist())
