"""The rows of `countermon usage`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from operator import add

import numpy as np

from countermon.billing.fleet import Fleet
from countermon.billing.gaps import Array
from countermon.billing.guests import Guests
from countermon.billing.outages import Outages
from countermon.billing.parts import Part, Slots, Source, add_up, measured, slots_on_two_hosts
from countermon.billing.period import Calendar, Period
from countermon.billing.plans import Plan
from countermon.billing.rows import Bill, Figures, UsageRow, Who, usage_columns
from countermon.billing.slots import SlotReader
from countermon.billing.subjects import Subject, Subjects
from countermon.store import layout
from countermon.store.layout import DAY_MS, SLOT_MS
from countermon.store.records import SLOT_SECONDS

LONGEST_MIGRATION_SLOTS = 12
"""Both hosts have a guest's vifs while it migrates. Past an hour, it is likely two guests."""


@dataclass(frozen=True)
class Query:
    calendar: Calendar
    period_for: Callable[[int | None], Period]  # given a plan's cycle day, if it has one
    now_ms: int
    guests: Sequence[str] = ()
    nics: frozenset[str] = frozenset()  # empty is all
    by: str | None = None
    plans: Sequence[Plan] | None = None
    over: Fraction | None = None  # a share of the quota


class UsageReport:
    """`warnings` is complete once `rows` is exhausted."""

    def __init__(self, fleet: Fleet, query: Query) -> None:
        self.guests_over = 0
        self._fleet, self._query = fleet, query
        self._slots = SlotReader()
        self._show = lru_cache(maxsize=32 * layout.DAY_SLOTS)(query.calendar.show)
        self._days = lru_cache(maxsize=64)(lambda period: list(query.calendar.days(period)))
        self._period = lru_cache(maxsize=None)(query.period_for)
        self._read_until_ms = min(query.now_ms, max(line.committed_ms for line in fleet.lines))
        self._guests = Guests(fleet, self._were_there)
        subjects = Subjects(self._guests, self._were_there, self._period_of)
        subjects.match(query.plans or ())
        self._subjects = subjects.choose(query.guests)
        self.missing_guests, self.warnings = subjects.missing_guests, subjects.warnings
        self._bills = query.plans is not None and not query.by
        self.columns = usage_columns(query.by, self._bills)
        periods = {self._period_of(each.plan) for each in self._subjects} or {self._period(None)}
        self.warnings += fleet.warnings(periods, self._show)
        self._outages = Outages(fleet, periods)
        nics = {source.series.nic for each in self._subjects for source in each.sources}
        if nics and (unheard_of := query.nics - nics):
            self.warnings.append(f"no guest here has a NIC {' or '.join(sorted(unheard_of))}")

    def rows(self) -> Iterator[UsageRow]:
        for subject in self._subjects:
            yield from self._rows_of(subject)
        self._fleet.confirm_unchanged()
        self.warnings += self._outages.warnings(self._show)
        self.warnings += self._fleet.damage_warnings()

    def _period_of(self, plan: Plan | None) -> Period:
        return self._period(plan.cycle_day if plan else None)

    def _were_there(self, sources: Sequence[Source], period: Period) -> list[Source]:
        found = (part for source in sources for part in self._slots.read([source], period)[1])
        return [part.source for part in found if part.was_there(period)]

    def _rows_of(self, subject: Subject) -> Iterator[UsageRow]:
        query, plan, period = self._query, subject.plan, self._period_of(subject.plan)
        nics = query.nics if plan is None or plan.nics is None else plan.nics
        sources = [source for source in subject.sources if not nics or source.series.nic in nics]
        times, parts = self._slots.read(sources, period)
        present = [part for part in parts if part.was_there(period)]
        who = _who(subject, times, present)
        self._outages.note(who.name, times, parts, period)
        if plan and who.known:
            self.warnings += self._other_names(subject, plan, present, period)
        if not (present or plan or query.guests):
            return
        self.warnings += _two_guests(who.guest, present)
        # Unless it was seen in the period, it is in none of its figures.
        total = add_up(times, parts if present else [])
        whole = self._figures(total, period)
        bill = self._bill(plan, whole, total, period) if plan else Bill()
        if query.over is not None:
            quota = bill.quota_bytes
            if quota is None or (bill.billed_bytes or 0) <= quota * query.over:
                return
            self.guests_over += 1
        if not query.by:
            yield UsageRow(who, whole, bill=bill if self._bills else None)
        elif present:
            yield from self._split(subject, who, parts, total, period)

    def _other_names(
        self, subject: Subject, plan: Plan, present: Sequence[Part], period: Period
    ) -> Iterator[str]:
        series = [part.source.series for part in present]
        names = list(dict.fromkeys(each.name for each in series if each.name))
        words = {word.lower() for each in series for word in (each.guest, each.name, each.uuid)}
        if len(names) > 1:
            yield (
                f"{plan.guest} was renamed in the period; "
                f"its plan bills it as {' and as '.join(names)}"
            )
        elif names and plan.guest.lower() not in words:
            yield f"{plan.guest} was called {names[0]} in the period"
        if others := self._guests.other_names(subject.sources, period):
            yield (
                f"{plan.guest} was renamed: in the period its UUID also ran as "
                f"{' and as '.join(others)}, which is not in its plan; give the UUID in the plans"
            )

    def _split(
        self, subject: Subject, who: Who, parts: list[Part], total: Slots, period: Period
    ) -> Iterator[UsageRow]:
        by = self._query.by
        if by == "5m":
            for figures in self._each_slot(total):
                yield UsageRow(who, figures, part=figures.from_)
        elif by == "day":
            for day, within in self._days_with(total.times, period):
                if (slots := total.within(within)).amounts.any() or slots.unwatched.any():
                    yield UsageRow(who, self._figures(slots, within), part=day)
        else:
            groups = defaultdict(list)
            for part in parts:
                groups[part.source.series.nic if by == "nic" else part.source.host].append(part)
            for label in sorted(groups, key=lambda label: (label.isdigit() and len(label), label)):
                if present := [part for part in groups[label] if part.was_there(period)]:
                    figures = self._figures(add_up(total.times, groups[label]), period)
                    yield UsageRow(_who(subject, total.times, present), figures, part=label)

    def _each_slot(self, total: Slots) -> Iterator[Figures]:
        more: dict[int, list[int]] = {}
        for gap, most in total.gaps:
            for start in total.times[gap.place(total.times)[0]].tolist():
                here = gap.more_in(Period(start, start + SLOT_MS), most)
                more[start] = list(map(add, here, more.get(start, (0, 0))))
        used = total.amounts.any(axis=0) | total.unwatched
        timed = total.timed[[layout.SENT, layout.RECEIVED]]
        columns = total.times, total.amounts.T, timed.T, total.ranked, total.unwatched
        for start, amounts, (sent, received), ranked, unwatched in zip(
            *(column[used].tolist() for column in columns), strict=True
        ):
            peaks = int(ranked), [sent, received, sent + received]
            slot = Period(start, start + SLOT_MS)
            yield self._row(slot, amounts, more.get(start, (0, 0)), int(unwatched), *peaks)

    def _days_with(self, times: Array, period: Period) -> list[tuple[str, Period]]:
        """The period's days, without the decades that `--from 1970-01-01` has no usage in."""
        start = max(period.start_ms, int(times[0]) - 2 * DAY_MS)
        return self._days(Period(start, min(period.end_ms, int(times[-1]) + 2 * DAY_MS)))

    def _figures(self, slots: Slots, period: Period) -> Figures:
        unwatched = int(np.count_nonzero(slots.unwatched))
        return self._row(
            period, slots.sums(), slots.more_in(period), unwatched, *slots.percentiles()
        )

    def _row(
        self,
        period: Period,
        sums: list[int],
        more: Sequence[int],
        unwatched: int,
        ranked: int,
        peaks: list[int],
    ) -> Figures:
        covered_ms, sent, received, *doubt = sums
        sent_probable, received_probable, sent_possible, received_possible = doubt
        elapsed_ms = max(min(period.end_ms, self._query.now_ms) - period.start_ms, covered_ms, 1)
        sent_p95, received_p95, sum_p95 = (round(peak * 8 / SLOT_SECONDS, 2) for peak in peaks)
        return Figures(
            from_=self._show(period.start_ms),
            to=self._show(period.end_ms),
            sent_bytes=sent,
            received_bytes=received,
            sent_estimate_bytes=sent + sent_probable,
            received_estimate_bytes=received + received_probable,
            sent_max_bytes=sent + sent_probable + sent_possible + more[0],
            received_max_bytes=received + received_probable + received_possible + more[1],
            coverage_ratio=covered_ms / elapsed_ms,
            slots=ranked,
            sent_p95_bits_per_second=sent_p95,
            received_p95_bits_per_second=received_p95,
            sum_p95_bits_per_second=sum_p95,
            unwatched_slots=unwatched,
        )

    def _bill(self, plan: Plan, whole: Figures, total: Slots, period: Period) -> Bill:
        billed = projected = plan.billed(whole.sent_bytes, whole.received_bytes)
        if billed and self._query.now_ms < period.end_ms:
            # From its first slot, so that a guest made in mid-cycle is not projected too low.
            first_ms = int(total.times[measured(total.amounts).argmax()])
            elapsed_ms = max(self._read_until_ms - first_ms, SLOT_MS)
            projected = max(billed * (period.end_ms - first_ms) // elapsed_ms, billed)
        quota = plan.quota_bytes
        return Bill(
            direction=plan.direction,
            billed_bytes=billed,
            quota_bytes=quota,
            quota_used_ratio=billed / quota if quota else None,
            projected_bytes=projected,
            projected_ratio=projected / quota if quota else None,
        )


def _who(subject: Subject, times: Array, parts: Sequence[Part]) -> Who:
    """As it was called at the end of its time in the period, whoever has had its key since."""
    guest, hosts = subject.guest, sorted({part.source.host for part in parts})

    def lateness(part: Part) -> tuple[int, bool]:
        watched, series = np.flatnonzero(part.watched.any(axis=0)), part.source.series
        ends = [int(times[slot]) for slot in watched[-1:]] + [g.start_ms for g in part.gaps]
        last_ms = max(ends, default=0)
        return last_ms - last_ms % SLOT_MS, (series.name, series.uuid) == (guest.name, guest.uuid)

    if len({part.source.series[2:3] + part.source.series[5:] for part in parts}) > 1:
        parts = sorted(parts, key=lateness)
    series = [part.source.series for part in parts]
    if not series:
        uuids = [source.series.uuid for source in subject.sources]
        return Who(
            guest.key,
            guest.name,
            guest.uuid if guest.uuid in uuids else uuids[-1],
            guest.known,
            hosts,
        )
    uuid = next((each.uuid for each in reversed(series) if each.uuid), "")
    return Who(series[-1].guest, series[-1].name or series[-1].guest, uuid, guest.known, hosts)


def _two_guests(key: str, parts: Sequence[Part]) -> Iterator[str]:
    if slots_on_two_hosts(parts) > LONGEST_MIGRATION_SLOTS:
        yield (
            f"{key} ran on several hosts at once for over an hour, so it may be "
            "two guests with one key; --by host shows them apart"
        )
    uuids = list(dict.fromkeys(u for part in parts if (u := part.source.series.uuid.lower())))
    if len(uuids) > 1:
        yield (
            f"{key} stood for {len(uuids)} UUIDs in the period, so its row may be several "
            f"customers'; ask for each by its UUID: {', '.join(uuids[:5])}"
        )
