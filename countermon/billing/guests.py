"""Who is in the stores, and who is meant by a word that the user typed."""

from collections import defaultdict
from dataclasses import dataclass, field

from countermon.billing.fleet import Fleet
from countermon.billing.slots import Source


@dataclass(eq=False)
class Guest:
    key: str
    known: bool  # False for an interface that no guest has claimed
    name: str
    uuid: str = ""
    sources: list[Source] = field(default_factory=list)


class Guests:
    def __init__(self, fleet: Fleet) -> None:
        guests: dict[object, Guest] = {}
        for member in fleet.members:
            for series in member.store.series():
                # vif1.0 on one host has nothing to do with vif1.0 on another.
                who = series.guest if series.known else (series.guest, member.line, series.target)
                if who not in guests:
                    guests[who] = Guest(series.guest, bool(series.known), name=series.guest)
                guests[who].sources.append(Source(member, series))
        self._by_uuid: dict[str, dict[Guest, None]] = defaultdict(dict)
        self._by_name: dict[str, dict[Guest, None]] = defaultdict(dict)
        self._by_key: dict[str, dict[Guest, None]] = defaultdict(dict)
        for name in fleet.names():
            if guest := guests.get(name.guest):
                guest.name, guest.uuid = name.name or guest.name, name.uuid or guest.uuid
                self._by_name[name.name][guest] = None
                self._by_uuid[name.uuid.lower()][guest] = None
        self.all = sorted(
            guests.values(), key=lambda g: (not g.known, g.name, g.key, g.sources[0].host)
        )
        for guest in self.all:
            self._by_key[guest.key][guest] = None

    def matching(self, word: str) -> list[Guest]:
        """Everyone with this key, UUID or name."""
        return list(dict.fromkeys(guest for tier in self._tiers(word) for guest in tier))

    def best_matching(self, word: str) -> list[Guest]:
        """A key goes before a UUID, and a UUID before a name."""
        return next((tier for tier in self._tiers(word) if tier), [])

    def _tiers(self, word: str) -> list[list[Guest]]:
        indexes = ((self._by_key, word), (self._by_uuid, word.lower()), (self._by_name, word))
        return [list(index.get(key, ())) for index, key in indexes if key]
