"""What each row of a report is about: a guest's sources, and the plan that they are billed by."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from countermon.billing.guests import Guest, Guests, WereThere
from countermon.billing.parts import Source
from countermon.billing.period import Period
from countermon.billing.plans import DEFAULT, Plan
from countermon.errors import ArgumentError, UserError
from countermon.store.layout import SLOT_MS


@dataclass(eq=False)
class Subject:
    guest: Guest  # the latest, if it has had several keys
    sources: list[Source]
    plan: Plan | None = None

    @property
    def own_plan(self) -> Plan | None:
        return self.plan if self.plan and self.plan.guest != DEFAULT else None

    @property
    def customer(self) -> str | None:
        return self.plan.customer if self.plan else None


class Subjects:
    """Every source is in one subject at most, so no byte is in two rows."""

    def __init__(
        self,
        guests: Guests,
        were_there: WereThere,
        stay_of: Callable[[Sequence[Source], Period], Period],
        period_of: Callable[[Plan | None], Period],
    ) -> None:
        self._guests, self._were_there, self._period_of = guests, were_there, period_of
        self._stay_of = stay_of
        self._plans: dict[Source, Plan] = {}
        self._default: Plan | None = None
        self.missing: list[Plan] = []
        self.warnings: list[str] = []

    def match(self, plans: Sequence[Plan]) -> None:
        """A UUID is the surest, then who had a name in the period, and last who has it now."""
        self._default = next((plan for plan in plans if plan.guest == DEFAULT), None)
        plans = [plan for plan in plans if plan is not self._default]
        by_uuid = {plan.guest: self._guests.with_uuid(plan.guest) for plan in plans}
        shared, later = [], []
        for plan in sorted(plans, key=lambda plan: not by_uuid[plan.guest]):
            if sources := by_uuid[plan.guest]:
                self._match_uuid(plan, sources)
            elif len(groups := self._guests.bearers(plan.guest, self._period_of(plan))) > 1:
                shared.append((plan, groups))
            elif groups:
                self._match_name(plan, groups[0])
            else:
                later.append(plan)
        for plan, groups in shared:
            self._match_name(plan, self._last_bearer(plan, groups))
        for plan in later:
            guest = self._guests.latest_bearer(plan.guest)
            if guest and not any(source in self._plans for source in guest.sources):
                self._plans |= dict.fromkeys(guest.sources, plan)
            else:
                self._note_missing(plan, "in no store" + " in the period" * bool(guest))
        self.missing.sort(key=lambda plan: plan.line)

    def choose(self, words: Sequence[str]) -> list[Subject]:
        """All of them, or those that the words name."""
        named: set[Source] = set()
        for word in words:
            if not (found := self._guests.listed(word, self._period_of(self._default))):
                raise ArgumentError(f"no guest in the store has the key, name or UUID {word!r}")
            named.update(found)
        groups: dict[int | Guest, list[Source]] = defaultdict(list)
        for source, guest in self._guests.of.items():
            if plan := self._plans.get(source):
                groups[plan.line].append(source)
            elif source in named or not words:
                groups[guest].append(source)
        subjects = [
            Subject(self._guests.of[sources[-1]], sources, self._plan_of(sources))
            for sources in groups.values()
            if not words or not named.isdisjoint(sources)
        ]
        return sorted(
            subjects,
            key=lambda s: (not s.guest.known, s.guest.name, s.guest.key, s.sources[0].host),
        )

    def _plan_of(self, sources: list[Source]) -> Plan | None:
        """The default is for guests. An interface with no known guest may be the host's own."""
        if plan := self._plans.get(sources[0]):
            return plan
        uplinks = [source for source in sources if source.series.is_uplink]
        was_uplink = self._were_there(uplinks, self._period_of(self._default))
        return self._default if sources[0].series.known and not was_uplink else None

    def _match_uuid(self, plan: Plan, sources: list[Source]) -> None:
        period, own = self._period_of(plan), set(sources)
        guests = dict.fromkeys(self._guests.of[source] for source in sources)
        others = [source for guest in guests for source in guest.sources if source not in own]
        if self._were_there(others, period) and not self._were_there(sources, period):
            self._note_missing(plan, "in no store in the period, when its key was another guest's")
        else:
            self._give(plan, sources, sources)

    def _last_bearer(self, plan: Plan, groups: list[list[Guest]]) -> list[Guest]:
        """Of those that no other plan has. They must have had the name in turn."""
        who = ", ".join(f"{group[0].key} on {group[0].sources[0].host}" for group in groups[:5])
        free = [group for group in groups if self._free(_sources(group))] or groups
        stays = []
        for group in free:
            named = [source for source in _sources(group) if source.series.name == plan.guest]
            stays.append(self._stay_of(named or _sources(group), self._period_of(plan)))
        in_turn = all(a.end_ms <= b.start_ms + SLOT_MS for a, b in pairwise(sorted(stays)))
        if not (in_turn and all(guest.uuid for group in groups for guest in group)):
            raise UserError(
                f"line {plan.line} of the plans: {plan.guest} fits several guests ({who}); "
                "give each its own line, by its key"
            )
        last = free[stays.index(max(stays))]
        self.warnings.append(
            f"{plan.guest} stood for {len(groups)} UUIDs in the period ({who}); its plan bills "
            f"only {last[0].uuid}, so give each its own line, by its UUID"
        )
        return last

    def _match_name(self, plan: Plan, group: list[Guest]) -> None:
        # Another plan may have taken one of the UUIDs that have had this key.
        free = self._free(sources := _sources(group))
        if len(free) == len(sources) or self._were_there(free, self._period_of(plan)):
            self._give(plan, free, free)
        elif (latest := self._guests.latest_bearer(plan.guest)) and self._free(latest.sources):
            self._note_missing(plan, "in no store in the period, when it was another plan's guest")
        else:
            self._give(plan, free, sources)

    def _free(self, sources: list[Source]) -> list[Source]:
        return [source for source in sources if source not in self._plans]

    def _give(self, plan: Plan, sources: list[Source], wanted: list[Source]) -> None:
        for source in wanted:
            if (other := self._plans.get(source, plan)) is not plan:
                first, second = sorted((other.line, plan.line))
                key = source.series.guest
                raise UserError(f"lines {first} and {second} of the plans are both for {key}")
        self._plans |= dict.fromkeys(sources, plan)
        if absent := (plan.nics or frozenset()) - {source.series.nic for source in sources}:
            nics = " or ".join(sorted(absent))
            self.warnings.append(f"{plan.guest} has no NIC {nics}, which its plan bills")

    def _note_missing(self, plan: Plan, where: str) -> None:
        if (period := self._period_of(plan)).start_ms < period.end_ms:  # or it has yet to start
            self.missing.append(plan)
            self.warnings.append(f"{plan.guest} is in the plans, but {where}")


def _sources(guests: list[Guest]) -> list[Source]:
    return [source for guest in guests for source in guest.sources]
