"""What each row of a report is about: a guest's sources, and the plan that they are billed by."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from countermon.billing.guests import Guest, Guests, WereThere
from countermon.billing.parts import Source
from countermon.billing.period import Period
from countermon.billing.plans import Plan
from countermon.errors import UserError


@dataclass(eq=False)
class Subject:
    guest: Guest  # the latest, if it has had several keys
    sources: list[Source]
    plan: Plan | None = None


class Subjects:
    """Every source is in one subject at most, so no byte is in two rows."""

    def __init__(
        self, guests: Guests, were_there: WereThere, period_of: Callable[[Plan | None], Period]
    ) -> None:
        self._guests, self._were_there, self._period_of = guests, were_there, period_of
        self._plans: dict[Source, Plan] = {}
        self.missing_guests: list[str] = []
        self.warnings: list[str] = []

    def match(self, plans: Sequence[Plan]) -> None:
        """A UUID is the surest, then who had a name in the period, and last who has it now."""
        by_uuid = {plan.guest: self._guests.with_uuid(plan.guest) for plan in plans}
        later = []
        for plan in sorted(plans, key=lambda plan: not by_uuid[plan.guest]):
            if sources := by_uuid[plan.guest]:
                self._match_uuid(plan, sources)
            elif groups := self._guests.bearers(plan.guest, self._period_of(plan)):
                self._match_name(plan, groups)
            else:
                later.append(plan)
        for plan in later:
            guest = self._guests.latest_bearer(plan.guest)
            if guest and not any(source in self._plans for source in guest.sources):
                self._plans |= dict.fromkeys(guest.sources, plan)
            else:
                self._note_missing(plan, "in no store" + " in the period" * bool(guest))
        lines = {plan.guest: plan.line for plan in plans}
        self.missing_guests.sort(key=lines.__getitem__)

    def choose(self, words: Sequence[str]) -> list[Subject]:
        """All of them, or those that the words name."""
        named: set[Source] = set()
        for word in words:
            if not (found := self._guests.listed(word, self._period_of(None))):
                raise UserError(f"no guest in the store has the key, name or UUID {word!r}")
            named.update(found)
        groups: dict[int | Guest, list[Source]] = defaultdict(list)
        for source, guest in self._guests.of.items():
            if plan := self._plans.get(source):
                groups[plan.line].append(source)
            elif source in named or not words:
                groups[guest].append(source)
        subjects = [
            Subject(self._guests.of[sources[-1]], sources, self._plans.get(sources[0]))
            for sources in groups.values()
            if not words or not named.isdisjoint(sources)
        ]
        return sorted(
            subjects,
            key=lambda s: (not s.guest.known, s.guest.name, s.guest.key, s.sources[0].host),
        )

    def _match_uuid(self, plan: Plan, sources: list[Source]) -> None:
        period, own = self._period_of(plan), set(sources)
        guests = dict.fromkeys(self._guests.of[source] for source in sources)
        others = [source for guest in guests for source in guest.sources if source not in own]
        if self._were_there(others, period) and not self._were_there(sources, period):
            self._note_missing(plan, "in no store in the period, when its key was another guest's")
        else:
            self._give(plan, sources, sources)

    def _match_name(self, plan: Plan, groups: list[list[Guest]]) -> None:
        if len(groups) > 1:
            who = ", ".join(f"{group[0].key} on {group[0].sources[0].host}" for group in groups[:5])
            raise UserError(
                f"line {plan.line} of the plans: {plan.guest} fits several guests ({who}); "
                "give each its own line, by its key"
            )
        sources = [source for guest in groups[0] for source in guest.sources]
        # Another plan may have taken one of the UUIDs that have had this key.
        free = [source for source in sources if source not in self._plans]
        is_shared = len(free) < len(sources) and not self._were_there(free, self._period_of(plan))
        self._give(plan, free, sources if is_shared else free)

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
        self.missing_guests.append(plan.guest)
        self.warnings.append(f"{plan.guest} is in the plans, but {where}")
