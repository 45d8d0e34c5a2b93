"""One NIC as several stores saw it: its host's own, and those that polled the host over SNMP.

Each byte counts once. Where both watched, the host's own store counts. Gaps tie slots together
into stretches, since only a stretch's sum is known. Each stretch takes its total from one observer,
and its timing from whichever watched.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from countermon.billing.gaps import POSSIBLE, PROBABLE, TOTALS, Array, Gap, split
from countermon.billing.parts import Part, Source, measured
from countermon.billing.period import Period
from countermon.config.model import LOCAL
from countermon.store.layout import COVERED, SLOT_MS

Mask = NDArray[np.bool_]

LAG_SLOTS = 12
"""How far the two are compared where one takes over, to find bytes that one of them showed late."""

SAME_MOMENT_MS = 5000
"""Two stores that were asked to commit together end this close to each other."""


def may_overlap(sources: Sequence[Source]) -> bool:
    return any(source.series.target != LOCAL for source in sources) and (
        len({(source.member.line, source.series.target) for source in sources}) > 1
    )


def count_each_byte_once(times: Array, parts: Sequence[Part]) -> None:
    """Changes the parts. `times` must hold every slot of their gaps."""
    nics: dict[tuple[str, str], dict[object, list[Part]]] = defaultdict(lambda: defaultdict(list))
    for part in sorted(parts, key=lambda part: part.source.series.target != LOCAL):
        member, series = part.source
        is_local = series.target == LOCAL
        nics[part.source.machine, series.nic][LOCAL if is_local else member.line].append(part)
    for observers in nics.values():
        (first, own), *others = observers.items()
        for _, other in others:
            _merge(_Observer(times, own), _Observer(times, other), is_host=first == LOCAL)
            own, first = own + other, None


class _Observer:
    def __init__(self, times: Array, parts: list[Part]) -> None:
        self.times, self.parts = times, parts
        self.watched: Array = np.sum([part.watched for part in parts], axis=0)
        members = [part.source.member for part in parts]
        self.life = Period(
            min(member.store.began_ms for member in members),
            max(member.line.committed_ms for member in members),
        )

    def gaps(self, stretch: slice) -> Iterator[tuple[Part, Gap, slice]]:
        for part in self.parts:
            for gap in list(part.gaps):
                here, _ = gap.place(self.times)
                if stretch.start <= here.start < stretch.stop:
                    yield part, gap, here

    def in_gaps(self, stretch: slice) -> Mask:
        mask = np.zeros(len(self.times), np.bool_)
        for _, _, here in self.gaps(stretch):
            mask[here] = True
        return mask[stretch]

    def gap_bytes(self, stretch: slice) -> Array:
        each = [gap.shares[TOTALS].sum(axis=1) for _, gap, _ in self.gaps(stretch)]
        return np.asarray(np.sum([np.zeros(2, np.int64), *each], axis=0))

    def total(self, stretch: slice) -> int:
        return int(self.watched[TOTALS, stretch].sum() + self.gap_bytes(stretch).sum())

    def clear(self, slots: Array | Mask) -> None:
        for part in self.parts:
            part.watched[:, slots] = 0

    def take_away(self, slots: Array, octets: Array, into_bound: bool) -> None:
        """From the first of these slots on."""
        for total, possible, left in zip(TOTALS, POSSIBLE, octets.tolist(), strict=True):
            for part in self.parts:
                taken = np.diff(part.watched[total, slots].cumsum().clip(0, left), prepend=0)
                part.watched[total, slots] -= taken
                part.watched[possible, slots] += taken * into_bound
                left -= int(taken.sum())

    def doubt(self, slot: int, octets: Array) -> None:
        part = max(self.parts, key=lambda part: int(part.watched[COVERED, slot]))
        part.watched[POSSIBLE, slot] += octets


def _merge(own: _Observer, other: _Observer, is_host: bool) -> None:
    owns, others = measured(own.watched), measured(other.watched)
    in_stretch = np.zeros(len(own.times), np.bool_)
    for stretch in _stretches(own, other):
        in_stretch[stretch] = True
        _merge_stretch(own, other, stretch, is_host)
    fills = others & ~owns & ~in_stretch
    other.clear(owns & ~in_stretch)
    own.clear(fills)
    for slot in np.flatnonzero(fills[1:] & owns[:-1]).tolist():
        late = _late_bytes(own, other, slot + 1)
        if other.watched[COVERED, slot + 1] < SLOT_MS and not others[slot + 2 : slot + 3].any():
            late = own.watched[TOTALS, slot]  # the row only outlasted its vif
        other.take_away(np.array([slot + 1]), late, into_bound=True)
    for start, stop in np.flatnonzero(np.diff(fills, prepend=False, append=False)).reshape(-1, 2):
        _allow_for_lag(own, other, slice(start, stop))


def _stretches(own: _Observer, other: _Observer) -> Iterator[slice]:
    """The slots that gaps tie together, and those in which `own` began or ended."""
    times, everything = own.times, slice(0, len(own.times))
    extents = [(h.start, h.stop) for each in (own, other) for _, _, h in each.gaps(everything)]
    extents += [(slot, slot + 1) for slot in _edge_slots(own, other)]
    start = stop = 0
    for first, last in [*sorted(extents), (len(times), len(times))]:
        if first >= stop:
            if start < stop:
                yield slice(start, stop)
            start = first
        stop = max(stop, last)


def _edge_slots(own: _Observer, other: _Observer) -> list[int]:
    """Those in which the store of `own` began or ended, while the other went on."""
    ends = [own.life.start_ms] * (other.life.start_ms < own.life.start_ms - SAME_MOMENT_MS)
    ends += [own.life.end_ms] * (other.life.end_ms > own.life.end_ms + SAME_MOMENT_MS)
    slots = np.isin(own.times, [ms - ms % SLOT_MS for ms in ends])
    return list(np.flatnonzero(slots & (own.watched[COVERED] < SLOT_MS)).tolist())


def _late_bytes(own: _Observer, other: _Observer, slot: int) -> Array:
    """What `own` counted before this slot, and `other` had not shown by then."""
    return _leads(own, other, np.arange(slot - 1, max(slot - 1 - LAG_SLOTS, -1), -1))[0]


def _allow_for_lag(own: _Observer, other: _Observer, counted: slice) -> None:
    """`other` counts in these slots. At their edges, the two may put a byte on different sides."""
    before = np.arange(counted.start - 1, max(counted.start - 1 - LAG_SLOTS, -1), -1)
    after = np.arange(counted.stop, min(counted.stop + LAG_SLOTS, len(own.times)))
    own.take_away(after[:1], _leads(own, other, after)[0], into_bound=True)
    for slots in before, after:
        if (by_neither := _leads(own, other, slots)[1]).any():
            own.doubt(slots[0], by_neither)


def _leads(own: _Observer, other: _Observer, slots: Array) -> tuple[Array, Array]:
    """The most by which each gets ahead of the other through these slots, while both watch."""
    both = (own.watched[COVERED, slots] > 0) & (other.watched[COVERED, slots] == SLOT_MS)
    ahead = own.watched[:, slots][TOTALS] - other.watched[:, slots][TOTALS]
    sums = (ahead * both.cumprod()).cumsum(axis=1)
    return sums.max(axis=1, initial=0), -sums.min(axis=1, initial=0)


def _merge_stretch(own: _Observer, other: _Observer, stretch: slice, is_host: bool) -> None:
    slots = np.arange(stretch.start, stretch.stop)
    is_exact = is_host and _is_exact(own, other, stretch)
    late = np.minimum(_late_bytes(own, other, stretch.start), other.watched[TOTALS, stretch.start])
    other.take_away(slots[:1], late, into_bound=not is_exact)
    watched = {own: own.watched[:, stretch], other: other.watched[:, stretch].copy()}
    watched[other][TOTALS, 0] -= late
    # With equal totals, the one that watched more has less doubt.
    merit = {own: own.total(stretch), other: other.total(stretch) - int(late.sum())}
    ranks = {each: (merit[each], int(watched[each][COVERED].sum())) for each in merit}
    best, rest = (own, other) if is_exact or ranks[own] >= ranks[other] else (other, own)

    if best is other:
        _allow_for_lag(own, other, stretch)

    blind = best.in_gaps(stretch)
    absent = ~blind & ~measured(watched[best])
    borrowed = (blind | absent) & (watched[rest][COVERED] > watched[best][COVERED])
    if is_exact:
        borrowed &= blind
    # Its total has none of the bytes from slots in which it knew nothing of the NIC.
    counted = borrowed & ~(absent & (watched[rest][COVERED] == SLOT_MS))
    gained = (watched[rest] - watched[best])[TOTALS][:, counted].sum(axis=1)
    in_gaps = best.gap_bytes(stretch)
    best.clear(slots[borrowed])
    rest.clear(slots[~borrowed])
    rest.take_away(slots[counted], np.maximum(gained - in_gaps, 0), into_bound=not is_exact)
    if borrowed.any():
        seen = borrowed & (watched[rest][COVERED] == SLOT_MS)
        _keep_unwatched(best, stretch, seen, np.maximum(in_gaps - gained, 0))
    _keep_only_doubt(rest, stretch, absent & ~borrowed & (not is_exact))


def _is_exact(own: _Observer, other: _Observer, stretch: slice) -> bool:
    """The host's own store ran through the stretch, and lost nothing in its gaps."""
    first_ms, last_ms = own.times[stretch.start], own.times[stretch.stop - 1]
    began = own.life.start_ms <= max(first_ms, other.life.start_ms + SAME_MOMENT_MS)
    lasted = own.life.end_ms >= min(last_ms + SLOT_MS, other.life.end_ms - SAME_MOMENT_MS)
    gaps, blind = [gap for _, gap, _ in own.gaps(stretch)], own.in_gaps(stretch)
    watched = own.watched[:, stretch]
    doubts = watched[POSSIBLE][:, blind].any() or any(
        gap.is_arrival or gap.most() != gap.shares[TOTALS].sum(axis=1).tolist() for gap in gaps
    )
    known, theirs = blind | measured(watched), other.watched[:, stretch]
    missed = ~known & (theirs[COVERED] == SLOT_MS) & theirs[TOTALS].any(axis=0)
    knows_it, throughout = (bool(gaps) or known.any()) and not missed.any(), known.all()
    return bool(knows_it and not doubts and ((began and lasted) or (gaps and throughout)))


def _keep_unwatched(observer: _Observer, stretch: slice, seen: Mask, after: Array) -> None:
    """Its gaps lose the slots that the other has `seen` whole, and keep `after` bytes."""
    gaps = list(observer.gaps(stretch))
    sums = np.array([gap.shares[TOTALS].sum(axis=1) for _, gap, _ in gaps]).reshape(-1, 2)
    left = [split(int(after[side]), sums[:, side]) for side in range(2) if gaps]
    for number, (part, gap, here) in enumerate(gaps):
        kept = ~seen[here.start - stretch.start : here.stop - stretch.start]
        shares = gap.shares * kept
        for side, row in enumerate(TOTALS):
            shares[row] = split(int(left[side][number]), (shares[row] > 0).astype(np.int64))
        # What it may have missed need not have been in the slots that the other saw.
        limit = gap.max_bytes_per_second * int(kept.sum()) * SLOT_MS // 1000
        for probable, possible in zip(PROBABLE, POSSIBLE, strict=True):
            dropped = int(gap.shares[[probable, possible]][:, ~kept].sum())
            if kept.any():
                shares[possible] += split(min(dropped, limit or dropped), kept.astype(np.int64))
        if gap.is_arrival:  # it may have been there, unseen, in the time that is still unwatched
            kept[-1] |= kept.any()
        _replace(part, gap, shares, kept)


def _keep_only_doubt(observer: _Observer, stretch: slice, unknown: Mask) -> None:
    """Its gaps' bytes may be those that the other counted, or may have moved in `unknown` slots."""
    for part, gap, here in observer.gaps(stretch):
        kept = unknown[here.start - stretch.start : here.stop - stretch.start].copy()
        shares = gap.shares * kept
        shares[TOTALS] = 0
        if kept.any():
            shares[POSSIBLE, np.flatnonzero(kept)[-1]] += gap.shares[TOTALS].sum(axis=1)
        _replace(part, gap, shares, kept)


def _replace(part: Part, gap: Gap, shares: Array, kept: Mask) -> None:
    part.gaps = [each for each in part.gaps if each is not gap]
    if len(columns := np.flatnonzero(kept | shares.any(axis=0))):
        first, last = int(columns[0]), int(columns[-1]) + 1
        start_ms = max(gap.start_ms, gap.slots.start_ms + first * SLOT_MS)
        end_ms = min(gap.end_ms, gap.slots.start_ms + last * SLOT_MS)
        shares = shares[:, first:last]
        part.gaps.append(gap._replace(start_ms=start_ms, end_ms=end_ms, shares=shares))
