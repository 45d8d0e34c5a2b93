"""Reads a guest's slots and gaps from the stores, as arrays."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from countermon.billing import gaps, observers
from countermon.billing.fleet import Member
from countermon.billing.gaps import Array, Gap
from countermon.billing.parts import Part, Source
from countermon.billing.period import Period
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
from countermon.store.reader import RECENT_COLUMNS, StoredGap

_WORD = np.dtype("<i8")
_PADDING = bytes(_WORD.itemsize)
_OF_A_DAY = np.arange(DAY_SLOTS) * SLOT_MS


class SlotReader:
    def __init__(self) -> None:
        self._recent: dict[Member, dict[int, Array]] = {}
        self._series = cache(lambda member: {each[1:]: each for each in member.store.series()})
        self._gaps = cache(_gaps_by_series)

    def read(self, sources: Sequence[Source], period: Period) -> tuple[Array, list[Part]]:
        """The start of each slot, and the sources that have something in the period.

        Days with nothing are left out, so the work does not grow with an empty period.
        """
        merges, window = observers.may_overlap(sources), period
        # A slot's figures must not depend on the period, so what they rest on is read whole.
        while True:
            margin_ms = (observers.LAG_SLOTS + 1) * SLOT_MS * merges
            wider = Period(max(window.start_ms - margin_ms, 0), window.end_ms + margin_ms)
            times, parts = self._read(sources, wider)
            needed = [g for part in parts for g in part.gaps if merges or g.is_inferred]
            if window == (window := _holding(window, needed)):
                break
        if merges:
            self._merge(times, parts, wider)
        cut = slice(*times.searchsorted(period))
        for part in parts:
            part.watched = part.watched[:, cut]
            part.gaps = [gap for gap in part.gaps if _touches(gap.slots, period)]
        return times[cut], [part for part in parts if part.gaps or any(map(np.any, part.watched))]

    @staticmethod
    def _merge(times: Array, parts: list[Part], window: Period) -> None:
        for part in parts:  # those that only reach into the margin
            inside = (g for g in part.gaps if window.start_ms <= g.slots.start_ms)
            part.gaps = [gap for gap in inside if gap.slots.end_ms <= window.end_ms]
        observers.count_each_byte_once(times, parts)

    def _read(self, sources: Sequence[Source], period: Period) -> tuple[Array, list[Part]]:
        found = [(s, *self._fetch(s, period), self._fetch_gaps(s, period)) for s in sources]
        days = sorted(
            {row[0] for _, packed, _, _ in found for row in packed}.union(
                *((recent[:, 0] // DAY_MS).tolist() for _, _, recent, _ in found),
                *(_days(gap.slots, period) for *_, its_gaps in found for gap in its_gaps),
            )
        )
        times = (np.array(days, np.int64)[:, None] * DAY_MS + _OF_A_DAY).ravel()
        places = {day: place for place, day in enumerate(days)}
        cut = slice(*times.searchsorted(period))
        parts = []
        for source, packed, recent, its_gaps in found:
            if not (packed or len(recent) or its_gaps):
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
            its_gaps += gaps.take_inferred(times[cut], amounts[:, cut])
            if (shared_ms := source.member.shared_slot_ms) is not None:
                for slot in np.flatnonzero(times == shared_ms):
                    self._leave_out_shared_bytes(source, shared_ms, amounts[:, slot])
            parts.append(Part(source, amounts[:, cut], its_gaps))
        return times[cut], parts

    def _fetch_gaps(self, source: Source, period: Period) -> list[Gap]:
        member, series = source
        near = (
            gaps.spread(stored, Period(member.start_ms, member.end_ms))
            for stored in self._gaps(member).get(series.id, ())
            if stored.from_ms < period.end_ms and stored.end_ms >= period.start_ms
        )
        return [gap for gap in near if gap and gap.shares.size]

    def _leave_out_shared_bytes(self, source: Source, slot_ms: int, amounts: Array) -> None:
        """Clones share their bytes from before they parted, and the slot does not say which.

        What they have in common may be a copy, so it moves from the total to the upper bound.
        """
        twins = [
            Source(member, series)
            for member in source.member.shared_with
            if (series := self._series(member).get(source.series[1:]))
        ]
        for theirs in self._read(twins, Period(slot_ms, slot_ms + SLOT_MS))[1]:
            shared = np.minimum(amounts, theirs.watched[:, 0])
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


def _by_series(rows: "array[int]") -> dict[int, Array]:
    table = np.frombuffer(rows, np.int64).reshape(-1, RECENT_COLUMNS)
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


def _gaps_by_series(member: Member) -> dict[int, list[StoredGap]]:
    by_series = defaultdict(list)
    for gap in member.store.gaps():
        by_series[gap.series].append(gap)
    return by_series


def _touches(one: Period, other: Period) -> bool:
    return one.start_ms < other.end_ms and other.start_ms < one.end_ms


def _days(slots: Period, period: Period) -> range:
    start_ms, end_ms = max(slots.start_ms, period.start_ms), min(slots.end_ms, period.end_ms)
    return range(start_ms // DAY_MS, (end_ms - 1) // DAY_MS + 1)


def _holding(window: Period, found: Iterable[Gap]) -> Period:
    """Wide enough for the gaps that reach into it. An inferred one may go on as far again."""
    start_ms, end_ms = window
    for gap in found:
        slots = gap.slots
        if _touches(slots, window):
            more_ms = (slots.end_ms - slots.start_ms) * gap.is_inferred
            if slots.start_ms < window.start_ms:
                start_ms = min(start_ms, max(slots.start_ms - more_ms, 0))
            if slots.end_ms > window.end_ms:
                end_ms = max(end_ms, slots.end_ms + more_ms)
    return Period(start_ms, end_ms)
