"""Several stores as one, with each moment of each store counted once.

Copies of a store share its identity. The newest counts, and older ones only fill in what
retention has since deleted from it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from countermon.billing.incidents import incident_warnings
from countermon.billing.period import Period
from countermon.config.model import LOCAL
from countermon.store import layout
from countermon.store.flush import Flush
from countermon.store.reader import Name, StoreReader
from countermon.store.records import FOREVER_MS
from countermon.store.snapshot import RemoteStore, open_snapshots


@dataclass(eq=False)
class Member:
    """A store, and the stretch of time for which it counts."""

    store: StoreReader
    line: StoreReader  # the newest copy of the same store
    start_ms: int = 0
    end_ms: int = FOREVER_MS
    label: str = ""
    shared_slot_ms: int | None = None  # a clone's first slot, which begins as a copy of these:
    shared_with: tuple["Member", ...] = ()

    def machine(self, target: str) -> str:
        return self.line.host if target == LOCAL else target

    def host(self, target: str) -> str:
        return self.label if target == LOCAL else target


class Fleet:
    def __init__(self, stores: Sequence[StoreReader]) -> None:
        self.members: list[Member] = []
        self._stores = stores
        self._passed_over: list[tuple[StoreReader, StoreReader]] = []
        copies = defaultdict(list)
        for store in stores:
            copies[store.identity].append(store)
        for group in copies.values():
            self._add_copies(group)
        self.lines = list(dict.fromkeys(member.line for member in self.members))
        namesakes = Counter(line.host for line in self.lines)
        for member in self.members:
            host, identity = member.line.host, member.line.identity
            member.label = host if namesakes[host] == 1 else f"{host}#{identity[:8]}"

    def names(self) -> list[Name]:
        """Oldest first, so that the last one for a key is what it stands for now."""
        names = [name for member in self.members for name in member.store.names()]
        return sorted(names, key=lambda name: name.time_ms)

    def first_ms(self) -> int:
        return min(member.store.first_ms() for member in self.members)

    def confirm_unchanged(self) -> None:
        for member in self.members:
            member.store.confirm_unchanged()

    def warnings(self, periods: Collection[Period], show: Callable[[int], str]) -> Iterator[str]:
        """Why the stores may not tell all about these periods."""
        start_ms, end_ms = min(p.start_ms for p in periods), max(p.end_ms for p in periods)
        for line in self.lines:
            name = f"the store of {line.host} ({line.place})"
            copies = [store for store in self._stores if _descends(line, store)]
            flushes = {store.flush for store in copies}
            namesakes = [each for each in self.lines if each is not line and each.host == line.host]
            if line.committed_ms < end_ms and Flush.DONE not in flushes:
                silent = "; its daemon did not commit when asked" * (Flush.NO_ANSWER in flushes)
                yield f"{name} ends at {show(line.committed_ms)}, before the period does{silent}"
            for warning in incident_warnings(line, namesakes, periods, show):
                yield f"{name} {warning}"
            for member in self.members:
                lost_from, lost_to = member.start_ms, min(member.store.kept_from_ms, member.end_ms)
                if member.line is line and max(lost_from, start_ms) < min(lost_to, end_ms):
                    yield (
                        f"{name} no longer holds all of the time before {show(lost_to)}; "
                        "add a backup from then with --state.dir"
                    )
            if aside := self._set_aside(line, start_ms):
                yield (
                    f"{name} replaced the damaged {aside}; for the time before that, "
                    "add a backup or that file with --state.dir"
                )
        for member in self.members:
            slot_ms = member.shared_slot_ms
            if member.store is member.line and slot_ms is not None and start_ms <= slot_ms < end_ms:
                yield (
                    f"the store of {member.line.host} was cloned in the 5 minutes from "
                    f"{show(slot_ms)}; in that slot, a guest that ran on both hosts is counted "
                    "for the busier one, and the rest is in its upper bound"
                )
        for other, line in self._passed_over:
            yield (
                f"{other.place} and {line.place} are copies of one store that went separate ways, "
                f"as after a restore; only the later one, {line.place}, is counted"
            )

    def damage_warnings(self) -> Iterator[str]:
        """Ask once all has been read."""
        for store in self._stores:
            if store.damage:
                yield f"{store.place} is damaged ({store.damage}), so its figures may be wrong"

    def _set_aside(self, line: StoreReader, start_ms: int) -> str | None:
        """For a store with no record of that, as in format 1."""
        recorded = any(incident.kind == "loss" for incident in line.incidents)
        filled_in = any(other is not line and other.host == line.host for other in self.lines)
        return None if recorded or filled_in or line.began_ms < start_ms else line.set_aside()

    def _add_copies(self, copies: list[StoreReader]) -> None:
        families: dict[StoreReader, list[StoreReader]] = {}
        for store in sorted(copies, key=lambda store: -store.commits):
            heirs = [head for head in families if _descends(head, store)]
            for head in heirs:
                families[head].append(store)
            if not heirs:
                families[store] = []
        by_host: dict[str, StoreReader] = {}
        for head in sorted(families, key=lambda store: -store.committed_ms):
            if (twin := by_host.setdefault(head.host, head)) is not head:
                self._passed_over.append((head, twin))
        # Another host name means a disk image was cloned. The shared past is the original's.
        earlier: list[Member] = []
        for head in sorted(by_host.values(), key=lambda store: (_renames(store), store.host)):
            parted_ms = max((_parting_ms(head, other.store) for other in earlier), default=0)
            member = Member(head, head, start_ms=parted_ms - parted_ms % layout.SLOT_MS)
            if member.start_ms < parted_ms:
                member.shared_slot_ms, member.shared_with = member.start_ms, tuple(earlier)
            self._add_line(member, families[head])
            earlier.append(member)

    def _add_line(self, newer: Member, ancestors: list[StoreReader]) -> None:
        start_ms = newer.start_ms
        self.members.append(newer)
        for store in ancestors:
            seam_ms = min(newer.store.kept_from_ms, _slot_end(store.committed_ms))
            if seam_ms > max(store.kept_from_ms, start_ms):
                newer.start_ms = seam_ms
                newer = replace(newer, store=store, start_ms=start_ms, end_ms=seam_ms)
                self.members.append(newer)


@contextmanager
def open_fleet(places: Sequence[Path | RemoteStore]) -> Iterator[Fleet]:
    """In an order of its own, so that no figure depends on the order of the arguments."""
    with ExitStack() as stack:
        remote = [place for place in places if isinstance(place, RemoteStore)]
        stores: list[StoreReader] = [*stack.enter_context(open_snapshots(remote))]
        paths = sorted({place for place in places if isinstance(place, Path)})
        stores += [stack.enter_context(closing(StoreReader(path))) for path in paths]
        yield Fleet(sorted(stores, key=lambda store: (store.host, store.identity, store.place)))


def _slot_end(time_ms: int) -> int:
    return time_ms + -time_ms % layout.SLOT_MS


def _descends(newer: StoreReader, older: StoreReader) -> bool:
    """Whether `older` is `newer` as it once was, or is now."""
    if older.identity != newer.identity or older.commits > newer.commits:
        return False
    until_then = [run for run in newer.runs if run.first_commit <= older.commits]
    return not until_then or until_then[-1:] == older.runs[-1:]


def _renames(store: StoreReader) -> int:
    return sum(incident.kind == "renamed" for incident in store.incidents)


def _parting_ms(one: StoreReader, other: StoreReader) -> int:
    known_from = max(run.first_commit for store in (one, other) for run in store.runs[:1])
    unshared = [run for run in set(one.runs) ^ set(other.runs) if run.first_commit >= known_from]
    return min(unshared).previous_commit_ms if unshared else 0
