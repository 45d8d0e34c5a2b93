"""The rows of `countermon usage`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from countermon.billing import slots
from countermon.billing.fleet import Fleet
from countermon.billing.guests import Guest, Guests
from countermon.billing.period import Calendar, Period
from countermon.billing.plans import Plan
from countermon.billing.rows import Bill, Figures, UsageRow, Who, usage_columns
from countermon.billing.slots import Array, Part
from countermon.errors import UserError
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
        self.warnings: list[str] = []
        self.missing_guests: list[str] = []
        self.guests_over = 0
        self._fleet, self._query = fleet, query
        self._slots = slots.SlotReader()
        self._show = lru_cache(maxsize=32 * layout.DAY_SLOTS)(query.calendar.show)
        self._days = lru_cache(maxsize=64)(lambda period: list(query.calendar.days(period)))
        self._period = lru_cache(maxsize=None)(query.period_for)
        self._read_until_ms = min(query.now_ms, max(line.committed_ms for line in fleet.lines))
        guests = Guests(fleet)
        self._chosen = self._choose(guests)
        self._plans = self._match_plans(guests)
        self._bills = query.plans is not None and not query.by
        self.columns = usage_columns(query.by, self._bills)
        periods = {self._period_of(self._plans.get(guest)) for guest in self._chosen}
        self.warnings += fleet.warnings(periods or [self._period(None)], self._show)
        if self._chosen and (unheard_of := query.nics - _nics(self._chosen)):
            self.warnings.append(f"no guest here has a NIC {' or '.join(sorted(unheard_of))}")

    def rows(self) -> Iterator[UsageRow]:
        for guest in self._chosen:
            yield from self._rows_of(guest, self._plans.get(guest))
        self._fleet.confirm_unchanged()
        self.warnings += self._fleet.damage_warnings()

    def _choose(self, guests: Guests) -> list[Guest]:
        if not self._query.guests:
            return guests.all
        chosen: set[Guest] = set()
        for word in self._query.guests:
            if not (found := guests.matching(word)):
                raise UserError(f"no guest in the store has the key, name or UUID {word!r}")
            chosen.update(found)
        return [guest for guest in guests.all if guest in chosen]

    def _match_plans(self, guests: Guests) -> dict[Guest, Plan]:
        plans: dict[Guest, Plan] = {}
        for plan in self._query.plans or ():
            found = guests.best_matching(plan.guest)
            if not found:
                self.missing_guests.append(plan.guest)
                self.warnings.append(f"{plan.guest} is in the plans, but in no store")
                continue
            if len(found) > 1:  # perhaps a name that a guest of long ago had too
                period = self._period_of(plan)
                found = [g for g in found if self._slots.read(g.sources, period)[1]] or found[:1]
            if len(found) > 1:
                who = ", ".join(f"{g.key} on {g.sources[0].host}" for g in found[:5])
                raise UserError(
                    f"line {plan.line} of the plans: {plan.guest} fits several guests ({who}); "
                    "give each its own line, by its key"
                )
            if (earlier := plans.setdefault(found[0], plan)) is not plan:
                raise UserError(
                    f"lines {earlier.line} and {plan.line} of the plans are both for {found[0].key}"
                )
            if absent := (plan.nics or frozenset()) - _nics(found):
                nics = " or ".join(sorted(absent))
                self.warnings.append(f"{plan.guest} has no NIC {nics}, which its plan bills")
        return plans

    def _period_of(self, plan: Plan | None) -> Period:
        return self._period(plan.cycle_day if plan else None)

    def _rows_of(self, guest: Guest, plan: Plan | None) -> Iterator[UsageRow]:
        query, period = self._query, self._period_of(plan)
        nics = query.nics if plan is None or plan.nics is None else plan.nics
        sources = [source for source in guest.sources if not nics or source.series.nic in nics]
        times, parts = self._slots.read(sources, period)
        if not (parts or plan or query.guests):
            return
        if slots.slots_on_two_hosts(parts) > LONGEST_MIGRATION_SLOTS:
            self.warnings.append(
                f"{guest.key} ran on several hosts at once for over an hour, so it may be "
                "two guests with one key; --by host shows them apart"
            )
        total = slots.add_up(parts) if parts else np.zeros((len(layout.AMOUNTS), 0), np.int64)
        whole = self._figures(total, period)
        bill = self._bill(plan, whole, times, total, period) if plan else Bill()
        if query.over is not None:
            quota = bill.quota_bytes
            if quota is None or (bill.billed_bytes or 0) <= quota * query.over:
                return
            self.guests_over += 1
        if not query.by:
            yield UsageRow(_who(guest, parts), whole, bill=bill if self._bills else None)
        elif parts:
            yield from self._split(guest, parts, times, total, period)

    def _split(
        self, guest: Guest, parts: list[Part], times: Array, total: Array, period: Period
    ) -> Iterator[UsageRow]:
        by, who = self._query.by, _who(guest, parts)
        if by == "5m":
            used = total.any(axis=0)
            for start, amounts in zip(times[used].tolist(), total.T[used].tolist(), strict=True):
                covered, sent, received, *_ = amounts
                ranked = int(bool(covered or sent or received)), [sent, received, sent + received]
                figures = self._row(Period(start, start + SLOT_MS), amounts, *ranked)
                yield UsageRow(who, figures, part=figures.from_)
        elif by == "day":
            for day, within in self._days_with(times, period):
                first, last = times.searchsorted(within)
                if (amounts := total[:, first:last]).any():
                    yield UsageRow(who, self._figures(amounts, within), part=day)
        else:
            groups = defaultdict(list)
            for part in parts:
                groups[part.source.series.nic if by == "nic" else part.source.host].append(part)
            for label in sorted(groups, key=lambda label: (label.isdigit() and len(label), label)):
                figures = self._figures(slots.add_up(groups[label]), period)
                yield UsageRow(_who(guest, groups[label]), figures, part=label)

    def _days_with(self, times: Array, period: Period) -> list[tuple[str, Period]]:
        """The period's days, without the decades that `--from 1970-01-01` has no usage in."""
        start = max(period.start_ms, int(times[0]) - 2 * DAY_MS)
        return self._days(Period(start, min(period.end_ms, int(times[-1]) + 2 * DAY_MS)))

    def _figures(self, amounts: Array, period: Period) -> Figures:
        return self._row(period, slots.sums(amounts), *slots.percentiles(amounts))

    def _row(self, period: Period, sums: list[int], ranked: int, peaks: list[int]) -> Figures:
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
            sent_max_bytes=sent + sent_probable + sent_possible,
            received_max_bytes=received + received_probable + received_possible,
            coverage_ratio=covered_ms / elapsed_ms,
            slots=ranked,
            sent_p95_bits_per_second=sent_p95,
            received_p95_bits_per_second=received_p95,
            sum_p95_bits_per_second=sum_p95,
        )

    def _bill(self, plan: Plan, whole: Figures, times: Array, total: Array, period: Period) -> Bill:
        billed = projected = plan.billed(whole.sent_bytes, whole.received_bytes)
        if billed and self._query.now_ms < period.end_ms:
            # From its first slot, so that a guest made in mid-cycle is not projected too low.
            first_ms = int(times[slots.measured(total).argmax()])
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


def _nics(guests: Sequence[Guest]) -> set[str]:
    return {source.series.nic for guest in guests for source in guest.sources}


def _who(guest: Guest, parts: Sequence[Part]) -> Who:
    hosts = sorted({part.source.host for part in parts})
    return Who(guest.key, guest.name, guest.uuid, guest.known, hosts)
