"""The rows of `countermon usage`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from countermon.billing.bills import bill, pool_conflicts, pooled_plan, project
from countermon.billing.figures import FigureMaker
from countermon.billing.fleet import Fleet
from countermon.billing.guests import Guests
from countermon.billing.observers import may_overlap
from countermon.billing.outages import Outages
from countermon.billing.parts import Part, Source, add_up, slots_on_two_hosts
from countermon.billing.period import Calendar, Period
from countermon.billing.plans import Plan
from countermon.billing.rows import TIME_SPLITS, Layout, UsageRow
from countermon.billing.slots import SlotReader
from countermon.billing.subjects import Subject, Subjects
from countermon.billing.tally import GuestUsage, Tally, who
from countermon.errors import UserError
from countermon.store.layout import SLOT_MS

LONGEST_MIGRATION_SLOTS = 12
"""Both hosts have a guest's vifs while it migrates. Past an hour, it is likely two guests."""


@dataclass(frozen=True)
class Query:
    calendar: Calendar
    period_for: Callable[[int | None], Period]  # given a plan's cycle day, if it has one
    now_ms: int
    guests: Sequence[str] = ()
    nics: frozenset[str] = frozenset()  # empty is all
    by: Sequence[str] = ()
    plans: Sequence[Plan] | None = None
    customer: str | None = None  # with `by` customer: only this one
    over: Fraction | None = None  # a share of the quota


class Party(NamedTuple):
    """Who gets one bill: a guest, or with `--by customer` all the guests of a customer."""

    subjects: list[Subject]
    customer: str | None = None


class UsageReport:
    """`warnings` is complete once `rows` is exhausted."""

    def __init__(self, fleet: Fleet, query: Query) -> None:
        self.guests_over = 0
        self.figures = FigureMaker(query.calendar, query.now_ms)
        splits = [split for split in query.by if split != "customer"]
        self.layout = Layout(splits, has_plans=query.plans is not None)
        self._fleet, self._query = fleet, query
        self._slots = SlotReader()
        self._period = lru_cache(maxsize=None)(query.period_for)
        self._read_until_ms = min(query.now_ms, max(line.committed_ms for line in fleet.lines))
        self._remarks: set[str] = set()
        conflicts = list(pool_conflicts(query.plans or (), self._cycle_of))
        if conflicts and "customer" in query.by:
            raise UserError(conflicts[0])
        self._guests = Guests(fleet, self._were_there)
        subjects = Subjects(self._guests, self._were_there, self._stay_of, self._period_of)
        subjects.match(query.plans or ())
        self._named = subjects.choose(query.guests)
        if query.customer is not None:
            self._named = [each for each in self._named if each.customer == query.customer]
        self.parties = self._parties(subjects)
        self.missing_guests = [plan.guest for plan in subjects.missing]
        self._missing_by_customer: dict[str | None, list[Plan]] = {}
        for plan in subjects.missing:
            self._missing_by_customer.setdefault(plan.customer, []).append(plan)
        self.warnings = subjects.warnings + list(map(self._remark, conflicts))
        chosen = [subject for party in self.parties for subject in party.subjects]
        periods = {self._period_of(each.plan) for each in chosen} or {self._period(None)}
        self.warnings += fleet.warnings(periods, self.figures.show)
        self._outages = Outages(fleet, periods)
        nics = {source.series.nic for each in chosen for source in each.sources}
        if nics and (unheard_of := query.nics - nics):
            self.warnings.append(f"no guest here has a NIC {' or '.join(sorted(unheard_of))}")

    @property
    def doubts(self) -> list[str]:
        """The warnings that a figure may be incomplete, or another guest's."""
        return [warning for warning in self.warnings if warning not in self._remarks]

    def rows(self) -> Iterator[UsageRow]:
        places = [split for split in self.layout.splits if split not in TIME_SPLITS]
        for party in self.parties:
            tally = Tally(party.customer is not None, places)
            for guest in self.read(party):
                tally.add(guest)
            if not tally.subjects:
                continue
            row = self.row(party, tally)
            if (over := self._query.over) is not None:
                quota = row.bill.quota_bytes
                if quota is None or (row.bill.billed_bytes or 0) <= quota * over:
                    continue
                self.guests_over += 1
            yield from self._split(row, tally, places) if self.layout.splits else [row]
        self.finish()

    def read(self, party: Party) -> Iterator[GuestUsage]:
        """Those that were there in the period, have a plan of their own, or were asked for."""
        return filter(None, map(self._read, party.subjects))

    def row(self, party: Party, tally: Tally) -> UsageRow:
        """The one for the whole period."""
        whole = self.figures.of(tally.whole.slots, tally.period)
        plans = [subject.plan for subject in tally.subjects if subject.plan]
        if not plans:
            return UsageRow(tally.whole.who, whole)
        if party.customer:
            # The customer has bought the quota of a guest that is missing, but not of one to come.
            begun = [plan for plan in plans if self._period_of(plan).start_ms < tally.period.end_ms]
            plans = [pooled_plan(begun + self.missing_of(party) or plans)]
        its_bill = bill(plans[0], whole, tally.projected)
        return UsageRow(tally.whole.who, whole, bill=its_bill, customer=plans[0].customer)

    def missing_of(self, party: Party) -> list[Plan]:
        return self._missing_by_customer.get(party.customer, []) if party.customer else []

    def nics_of(self, plan: Plan | None) -> frozenset[str]:
        """Those that are counted. Empty is all."""
        return self._query.nics if plan is None or plan.nics is None else plan.nics

    def finish(self) -> None:
        """Once all has been read."""
        self._fleet.confirm_unchanged()
        self.warnings[:] = dict.fromkeys(self.warnings)  # two rows may give the same one
        self.warnings += self._outages.warnings(self.figures.show)
        self.warnings += self._fleet.damage_warnings()

    def _parties(self, subjects: Subjects) -> list[Party]:
        if "customer" not in self._query.by:
            return [Party([subject]) for subject in self._named]
        # A part of a pool would get a wrong overage, so a guest stands for all of its customer's.
        pools: dict[str | None, list[Subject]] = {each.customer: [] for each in self._named}
        for subject in subjects.choose(()) if self._query.guests else self._named:
            pools.get(subject.customer, []).append(subject)
        alone = [Party([subject]) for subject in self._named if not subject.customer]
        return [Party(pools[name], name) for name in sorted(filter(None, pools))] + alone

    def _remark(self, warning: str) -> str:
        """For a warning that leaves the figures in no doubt."""
        self._remarks.add(warning)
        return warning

    def _cycle_of(self, plan: Plan | None) -> Period:
        return self._period(plan.cycle_day if plan else None)

    def _period_of(self, plan: Plan | None) -> Period:
        if plan and plan.start:
            return self._cycle_of(plan).since(self._query.calendar.slot_from(plan.start))
        return self._cycle_of(plan)

    def _were_there(self, sources: Sequence[Source], period: Period) -> list[Source]:
        groups = [[source] for source in sources]
        if may_overlap(sources):  # two observers of a guest can show more than each of them
            uuids = {source.series.uuid for source in sources} - {""}
            groups += [[each for each in sources if each.series.uuid == uuid] for uuid in uuids]
        found = (part for group in groups for part in self._slots.read(group, period)[1])
        there = {part.source for part in found if part.was_there(period)}
        return [source for source in sources if source in there]

    def _stay_of(self, sources: Sequence[Source], period: Period) -> Period:
        """From when they were first seen in the period, until they were known to be gone."""
        times, parts = self._slots.read(sources, period)
        moments = []
        for part in parts:
            if len(watched := times[part.watched.any(axis=0)]):
                moments += [int(watched[0]), int(watched[-1]) + SLOT_MS]
            for gap in part.gaps:
                moments += [gap.end_ms] if gap.is_arrival else [gap.start_ms, gap.end_ms]
        return Period(min(moments, default=0), max(moments, default=0))

    def _read(self, subject: Subject) -> GuestUsage | None:
        query, period = self._query, self._period_of(subject.plan)
        nics = self.nics_of(subject.plan)
        sources = [source for source in subject.sources if not nics or source.series.nic in nics]
        times, parts = self._slots.read(sources, period)
        present = [part for part in parts if part.was_there(period)]
        its = who(subject, times, present)
        self._outages.note(its.name, times, parts, period)
        if subject.own_plan and its.known:
            self.warnings += self._other_names(subject, subject.own_plan, present, period)
        elif subject.plan and nics and not sources and self._were_there(subject.sources, period):
            self.warnings.append(f"{its.name} has none of the NICs that the default plan bills")
        is_named = bool(query.guests) and not ("customer" in query.by and subject.customer)
        if not (present or subject.own_plan or is_named):
            return None
        self.warnings += _two_guests(its.guest, present)
        if twice := self._guests.keys_that_overlap(subject.sources, period):
            self.warnings.append(
                f"a poller and its host have {its.name} under different keys ({', '.join(twice)}), "
                "so its bytes may be in two rows; give its UUID in the plans, and use one guest_key"
            )
        parts = parts if present else []  # unless it was seen, it is in none of the figures
        total = add_up(times, parts)
        projected = [0, 0, 0]
        if subject.plan:
            projected = project(total, period, query.now_ms, self._read_until_ms)
        return GuestUsage(subject, its, period, parts, total, projected)

    def _other_names(
        self, subject: Subject, plan: Plan, present: Sequence[Part], period: Period
    ) -> Iterator[str]:
        series = [part.source.series for part in present]
        names = list(dict.fromkeys(each.name for each in series if each.name))
        words = {word.lower() for each in series for word in (each.guest, each.name, each.uuid)}
        if len(names) > 1:
            yield self._remark(
                f"{plan.guest} was renamed in the period; "
                f"its plan bills it as {' and as '.join(names)}"
            )
        elif names and plan.guest.lower() not in words:
            yield self._remark(f"{plan.guest} was called {names[0]} in the period")
        if others := self._guests.other_names(subject.sources, period):
            yield (
                f"{plan.guest} was renamed: in the period its UUID also ran as "
                f"{' and as '.join(others)}, which is not in its plan; give the UUID in the plans"
            )

    def _split(self, whole: UsageRow, tally: Tally, places: list[str]) -> Iterator[UsageRow]:
        splits, label = self.layout.splits, self.figures.label
        finest = next((unit for unit in TIME_SPLITS if unit in splits), None)
        for labels, (its, slots) in tally.by_place():
            if not finest:
                figures = self.figures.of(slots, tally.period)
                yield UsageRow(its, figures, labels, customer=whole.customer)
                continue
            place = dict(zip(places, labels, strict=True))
            for time_ms, figures in self.figures.by(finest, slots, tally.period):
                parts = tuple(place[by] if by in place else label(by, time_ms) for by in splits)
                yield UsageRow(its, figures, parts, customer=whole.customer)


def _two_guests(key: str, parts: Sequence[Part]) -> Iterator[str]:
    guests = [part for part in parts if not part.source.series.is_uplink]
    if 0 < len(guests) < len(parts):
        yield f"only a part of {key} was counted as an uplink, so its row mixes sent and received"
    if slots_on_two_hosts(guests) > LONGEST_MIGRATION_SLOTS:  # uplinks are meant to add up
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
