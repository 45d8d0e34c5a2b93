"""Who is in the stores, and who is meant by a word in a period. Names and keys change hands."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

from countermon.billing.fleet import Fleet
from countermon.billing.observers import may_overlap
from countermon.billing.parts import Source
from countermon.billing.period import Period

WereThere = Callable[[Sequence[Source], Period], list[Source]]
"""Those of the sources that have something in the period."""


@dataclass(eq=False)
class Guest:
    """All that the stores hold under one key."""

    key: str
    known: bool  # False for an interface that no guest has claimed
    name: str  # the latest
    uuid: str = ""
    sources: list[Source] = field(default_factory=list)


class Guests:
    def __init__(self, fleet: Fleet, were_there: WereThere) -> None:
        self._were_there = were_there
        guests: dict[object, Guest] = {}
        self.of: dict[Source, Guest] = {}
        self._by_key: dict[str, list[Source]] = defaultdict(list)
        self._by_name: dict[str, list[Source]] = defaultdict(list)
        self._by_uuid: dict[str, list[Source]] = defaultdict(list)
        for member in fleet.members:
            for series in member.store.series():
                # vif1.0 on one host has nothing to do with vif1.0 on another.
                source = Source(member, series)
                who = series.guest if series.known else (series.guest, source.host)
                if who not in guests:
                    guests[who] = Guest(series.guest, bool(series.known), name=series.guest)
                guest = guests[who]
                guest.name, guest.uuid = series.name or guest.name, series.uuid or guest.uuid
                guest.sources.append(source)
                self.of[source] = guest
                self._by_key[series.guest].append(source)
                self._by_name[series.name].append(source)
                self._by_uuid[series.uuid.lower()].append(source)
        for name in fleet.names():
            if named := guests.get(name.guest):
                named.name, named.uuid = name.name or named.name, name.uuid or named.uuid
        self.all = list(guests.values())
        self._by_latest_name: dict[str, list[Source]] = defaultdict(list)
        for guest in self.all:
            self._by_latest_name[guest.name] += guest.sources
        self._by_name.pop("", None)
        self._by_uuid.pop("", None)

    def with_uuid(self, word: str) -> list[Source]:
        """Only that guest's part of a key that has had other UUIDs too."""
        found = list(self._by_uuid.get(word.lower(), ()))
        for guest in self._guests(found):
            if _uuids(guest.sources) == {word.lower()}:
                found += [source for source in guest.sources if not source.series.uuid]
        return found + self._by_key.get(word, []) if found else []

    def listed(self, word: str, period: Period) -> list[Source]:
        """Everyone with this key, UUID or name, for the list of guests on a command line."""
        if found := self.with_uuid(word):
            return found
        by_key, by_name = self._by_key.get(word, []), self._by_name.get(word, [])
        named = self._bearers(by_name, period) or self._by_latest_name.get(word) or by_name
        return [source for guest in self._guests(by_key + named) for source in guest.sources]

    def bearers(self, word: str, period: Period) -> list[list[Guest]]:
        """Who had this key, or else this name, in the period.

        A guest is under several keys if `guest_key` changed. More than one guest is ambiguous.
        """
        by_key, by_name = self._by_key.get(word, []), self._by_name.get(word, [])
        if len(guests := self._guests(by_key + by_name)) == 1 and (
            by_key or len(by_name) == len(guests[0].sources)
        ):
            return [guests]  # the usual case, which needs no reading
        by_key, by_name = self._were_there(by_key, period), self._were_there(by_name, period)
        same_guest: dict[object, list[Source]] = defaultdict(list)
        if by_key and self.of[by_key[0]].known:
            uuids = _uuids(by_key)
            same_guest[word] = by_key + [s for s in by_name if s.series.uuid.lower() in uuids]
        else:
            for source in by_key or by_name:
                same_guest[source.series.uuid.lower() or self.of[source]].append(source)
        groups = [self._guests(sources) for sources in same_guest.values()]
        return list({tuple(group): group for group in groups}.values())

    def latest_bearer(self, word: str) -> Guest | None:
        """For a key or name that nobody had in the period."""
        found = self._by_latest_name.get(word) or self._by_key.get(word)
        return self.of[found[-1]] if found else None

    def other_names(self, sources: Sequence[Source], period: Period) -> list[str]:
        """Those under which these guests ran in the period, outside of these sources."""
        others = self._others_of_their_uuids(sources)
        # Whoever had the key only in another period is a stranger to this one.
        if others and (uuids := _uuids(self._were_there(sources, period))):
            others = [source for source in others if source.series.uuid.lower() in uuids]
        return sorted({source.series.name for source in self._were_there(others, period)})

    def keys_that_overlap(self, sources: Sequence[Source], period: Period) -> list[str]:
        """The keys of these guests, if another observer of their host had them under another."""
        others = self._others_of_their_uuids(sources)
        if not (others and may_overlap([*sources, *others])):
            return []
        pairs = product(self._were_there(sources, period), self._were_there(others, period))
        keys = {
            source.series.guest
            for ours, theirs in pairs
            if (ours.machine, ours.series.uuid) == (theirs.machine, theirs.series.uuid)
            and may_overlap([ours, theirs])
            for source in (ours, theirs)
        }
        return sorted(keys)

    def _others_of_their_uuids(self, sources: Sequence[Source]) -> list[Source]:
        own = set(sources)
        return [s for uuid in _uuids(sources) for s in self._by_uuid[uuid] if s not in own]

    def _bearers(self, sources: list[Source], period: Period) -> list[Source]:
        renamed = any(source.series.name != self.of[source].name for source in sources)
        return self._were_there(sources, period) if renamed else sources

    def _guests(self, sources: Iterable[Source]) -> list[Guest]:
        return list(dict.fromkeys(self.of[source] for source in sources))


def _uuids(sources: Iterable[Source]) -> set[str]:
    return {source.series.uuid.lower() for source in sources} - {""}
