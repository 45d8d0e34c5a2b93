"""A guest's slots as arrays: read from the stores, added up and ranked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from countermon.billing.fleet import Member
from countermon.billing.period import Period
from countermon.config.model import LOCAL
from countermon.store.layout import (
    AMOUNTS,
    COVERED,
    DAY_MS,
    DAY_SLOTS,
    RECEIVED,
    RECEIVED_POSSIBLE,
    RECEIVED_PROBABLE,
    SENT,
    SENT_POSSIBLE,
    SENT_PROBABLE,
    SLOT_MS,
)
from countermon.store.packing import checked, inflate
from countermon.store.reader import Series

Array = NDArray[np.int64]

PERCENTILE = 95

_SAMPLE_STEP = 23
"""Prime, so that a sample does not keep step with hourly or daily jobs."""

_WORD = np.dtype("<i8")
_PADDING = bytes(_WORD.itemsize)
_OF_A_DAY = np.arange(DAY_SLOTS) * SLOT_MS


class Source(NamedTuple):
    """One NIC of a guest in one store."""

    member: Member
    series: Series

    @property
    def host(self) -> str:
        return self.member.host(self.series.target)


class Part(NamedTuple):
    source: Source
    amounts: Array  # a row for each of AMOUNTS, a column for each slot


class SlotReader:
    def __init__(self) -> None:
        self._recent: dict[Member, dict[int, Array]] = {}
        self._series = cache(lambda member: {each[1:]: each for each in member.store.series()})

    def read(self, sources: Sequence[Source], period: Period) -> tuple[Array, list[Part]]:
        """The start of each slot, and the sources that have something in the period.

        Days with nothing are left out, so the work does not grow with an empty period.
        """
        found = [(source, *self._fetch(source, period)) for source in sources]
        days = sorted(
            {row[0] for _, packed, _ in found for row in packed}.union(
                *((recent[:, 0] // DAY_MS).tolist() for *_, recent in found)
            )
        )
        times = (np.array(days, np.int64)[:, None] * DAY_MS + _OF_A_DAY).ravel()
        places = {day: place for place, day in enumerate(days)}
        first, last = times.searchsorted(period)
        parts = []
        for source, packed, recent in found:
            if not packed and not len(recent):
                continue
            amounts = np.zeros((len(AMOUNTS), len(times)), np.int64)
            if packed:
                its_days, *columns = zip(*packed, strict=True)
                its_places = [places[day] for day in its_days]
                with source.member.store.reading():
                    for row, cells in zip(amounts, columns, strict=True):
                        _unpack(cells, row.reshape(-1, DAY_SLOTS), its_places)
            if len(recent):
                slots = times.searchsorted(recent[:, 0], "right") - 1
                np.add.at(amounts.T, slots, recent[:, 1:])
                np.minimum(amounts[COVERED], SLOT_MS, out=amounts[COVERED])
            start, end = times.searchsorted((source.member.start_ms, source.member.end_ms))
            amounts[:, :start] = amounts[:, end:] = 0
            if (shared_ms := source.member.shared_slot_ms) is not None:
                for slot in np.flatnonzero(times == shared_ms):
                    self._leave_out_shared_bytes(source, shared_ms, amounts[:, slot])
            parts.append(Part(source, amounts[:, first:last]))
        _count_each_host_once(parts)
        return times[first:last], [part for part in parts if any(map(np.any, part.amounts))]

    def _leave_out_shared_bytes(self, source: Source, slot_ms: int, amounts: Array) -> None:
        """Clones share their bytes from before they parted, and the slot does not say which.

        What they have in common may be a copy, so it moves from the total to the upper bound.
        """
        twins = [
            Source(member, series)
            for member in source.member.shared_with
            if (series := self._series(member).get(source.series[1:]))
        ]
        for _, theirs in self.read(twins, Period(slot_ms, slot_ms + SLOT_MS))[1]:
            shared = np.minimum(amounts, theirs[:, 0])
            amounts[:SENT_POSSIBLE] -= shared[:SENT_POSSIBLE]
            amounts[SENT_POSSIBLE] += shared[SENT] + shared[SENT_PROBABLE]
            amounts[RECEIVED_POSSIBLE] += shared[RECEIVED] + shared[RECEIVED_PROBABLE]

    def _fetch(self, source: Source, period: Period) -> tuple[list[tuple[Any, ...]], Array]:
        member, series = source
        with member.store.reading():
            if member not in self._recent:
                self._recent[member] = _by_series(member.store.recent())
            packed = member.store.days(
                series.id, period.start_ms // DAY_MS, (period.end_ms - 1) // DAY_MS
            )
        recent = self._recent[member].get(series.id)
        if recent is None:
            return packed, np.zeros((0, 1 + len(AMOUNTS)), np.int64)
        return packed, recent[(recent[:, 0] >= period.start_ms) & (recent[:, 0] < period.end_ms)]


def _by_series(rows: Iterable[tuple[int, ...]]) -> dict[int, Array]:
    table = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 2 + len(AMOUNTS))
    table = table[table[:, 0].argsort()]
    series, starts = np.unique(table[:, 0], return_index=True)
    return dict(zip(series.tolist(), np.split(table[:, 1:], starts)[1:], strict=True))


def _unpack(cells: Sequence[object], days: Array, places: Sequence[int]) -> None:
    """Fill `days[places]`. Like cells go together, as numpy's cost is mostly per call."""
    if cells.count(0) == len(cells):
        return
    constants: dict[int, list[int]] = defaultdict(list)
    by_width: dict[int, dict[int, bytes]] = defaultdict(dict)
    for place, cell in zip(places, cells, strict=True):
        if isinstance(cell, int):
            constants[cell].append(place)
        else:
            raw, width = inflate(cell)
            by_width[width][place] = raw
    for constant, chosen in constants.items():
        days[chosen] = checked(constant)
    for width, raws in by_width.items():
        # Overlapping words, one at each number, cut down to its width.
        joined = b"".join([*raws.values(), _PADDING])
        words: Array = np.ndarray((len(raws) * DAY_SLOTS,), _WORD, joined, 0, (width,)).copy()
        words &= (1 << 8 * width) - 1
        days[list(raws)] = words.reshape(-1, DAY_SLOTS)


def _count_each_host_once(parts: Sequence[Part]) -> None:
    """An SNMP target yields, slot by slot, to the host's own store or to another poller's."""
    if all(part.source.series.target == LOCAL for part in parts):
        return
    taken: dict[tuple[str, str], list[Array]] = defaultdict(list)
    for (member, series), amounts in sorted(parts, key=lambda p: p.source.series.target != LOCAL):
        is_local = series.target == LOCAL
        earlier = taken[member.line.host if is_local else series.target, series.nic]
        if not is_local:
            for other in earlier:
                watched = measured(other)
                amounts[:, watched] = 0
                other[:, measured(amounts)] = 0  # its doubt about a gap that is now filled
        earlier.append(amounts)


def measured(amounts: Array) -> NDArray[np.bool_]:
    """The slots that were watched or hold bytes."""
    return np.asarray((amounts[COVERED] | amounts[SENT] | amounts[RECEIVED]) != 0)


def add_up(parts: Sequence[Part]) -> Array:
    """Slot by slot. A host's NICs are watched at the same time, and hosts in turn."""
    if len(parts) == 1:
        return parts[0].amounts
    total = parts[0].amounts.copy()
    for part in parts[1:]:
        total += part.amounts
    total[COVERED] = np.minimum(_covered_by_all_hosts(parts), SLOT_MS)
    return total


def slots_on_two_hosts(parts: Sequence[Part]) -> int:
    """How many slots the guest spent mostly on more than one host."""
    if len(parts) < 2:
        return 0
    return int(np.count_nonzero(_covered_by_all_hosts(parts) > SLOT_MS * 3 // 2))


def _covered_by_all_hosts(parts: Sequence[Part]) -> Array:
    by_host: dict[str, Array] = {}
    for source, amounts in parts:
        by_host[source.host] = np.maximum(by_host.get(source.host, 0), amounts[COVERED])
    return np.asarray(sum(by_host.values()))


def sums(amounts: Array) -> list[int]:
    overflows = amounts.size and int(amounts.max()) * amounts.shape[1] >= 2**63
    return list((amounts.astype(object) if overflows else amounts).sum(axis=1).tolist())


def percentiles(amounts: Array) -> tuple[int, list[int]]:
    """How many slots are ranked, and the bytes of the one at the percentile: sent, received, both.

    Nearest rank: the top 5% of the slots are discarded, and the highest one left counts.
    """
    chosen = measured(amounts)
    count = int(np.count_nonzero(chosen))
    if not count:
        return 0, [0, 0, 0]
    # The other slots are zeros, so they sort below the rank and need not be taken out.
    place = 1 + count * (100 - PERCENTILE) // 100
    sides = amounts[SENT], amounts[RECEIVED], amounts[SENT] + amounts[RECEIVED]
    return count, [_from_the_top(side, place) for side in sides]


def _from_the_top(values: Array, place: int) -> int:
    """The value in that place, counting the highest as 1."""
    if len(values) > _SAMPLE_STEP * 100:
        # A sample gives a floor that most values are under, which leaves far fewer to rank.
        sample = values[::_SAMPLE_STEP]
        floor = _from_the_top(sample, min(2 * place // _SAMPLE_STEP + 1, len(sample)))
        above = values.compress(values > floor)
        if len(above) >= place:
            values = above
        elif np.count_nonzero(values >= floor) >= place:
            return floor
    return int(np.partition(values, -place)[-place])
