"""One NIC's slots from one store, and the sums and percentiles of several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from countermon.billing.fleet import Member
from countermon.billing.gaps import Array, Gap
from countermon.billing.period import Period
from countermon.store.layout import AMOUNTS, COVERED, RECEIVED, SENT, SLOT_MS
from countermon.store.reader import Series

PERCENTILE = 95

_SAMPLE_STEP = 23
"""Prime, so that a sample does not keep step with hourly or daily jobs."""


class Source(NamedTuple):
    """One NIC of a guest in one store, under one name and UUID."""

    member: Member
    series: Series

    @property
    def host(self) -> str:
        return self.member.host(self.series.target)

    @property
    def machine(self) -> str:
        """The same in a host's own store, and in one that polled the host under its name."""
        return self.member.machine(self.series.target)


@dataclass(eq=False)
class Part:
    source: Source
    watched: Array  # a row for each of AMOUNTS, a column for each slot
    gaps: list[Gap]

    def was_there(self, period: Period) -> bool:
        """Not so if it was only first seen later, at the end of a gap."""
        return any(map(np.any, self.watched)) or any(
            gap.shares[:, gap.columns(period)].any()
            or (gap.overlap_ms(period) > 1 and not gap.is_arrival)
            or (gap.is_arrival and gap.end_ms < period.end_ms)
            for gap in self.gaps
        )


class CountedGap(NamedTuple):
    gap: Gap
    most: list[int]  # its upper bounds: sent and received
    since_ms: int = 0  # in a customer's pool, when its guest's plan starts

    def more_in(self, period: Period) -> list[int]:
        return self.gap.more_in(period.since(self.since_ms), self.most)


class Slots(NamedTuple):
    """Parts added up. A host's NICs are watched at the same time, and hosts in turn."""

    times: Array  # the start of each slot; days with nothing are left out
    amounts: Array  # a row for each of AMOUNTS
    timed: Array  # the same, without the bytes that a gap only spread there
    unwatched: NDArray[np.bool_]  # wholly in a gap
    gaps: list[CountedGap]

    def within(self, period: Period) -> "Slots":
        cut = slice(*self.times.searchsorted(period))
        gaps = [each for each in self.gaps if each.gap.overlap_ms(period)]
        return Slots(
            self.times[cut], self.amounts[:, cut], self.timed[:, cut], self.unwatched[cut], gaps
        )

    @property
    def ranked(self) -> NDArray[np.bool_]:
        return measured(self.amounts) | self.unwatched

    def sums(self) -> list[int]:
        amounts = self.amounts
        overflows = amounts.size and int(amounts.max()) * amounts.shape[1] >= 2**63
        return list((amounts.astype(object) if overflows else amounts).sum(axis=1).tolist())

    def more_in(self, period: Period) -> list[int]:
        """What gaps put outside the period, and may have moved in it: sent and received."""
        more = [gap.more_in(period) for gap in self.gaps]
        return [sum(each[side] for each in more) for side in range(2)]

    def percentiles(self) -> tuple[int, list[int]]:
        """How many slots are ranked, and the bytes at the percentile: sent, received and both.

        Nearest rank: the top 5% of the slots are discarded, and the highest one left counts.
        """
        count = int(np.count_nonzero(self.ranked))
        if not count:
            return 0, [0, 0, 0]
        # The other slots are zeros, so they sort below the rank and need not be taken out.
        place = 1 + count * (100 - PERCENTILE) // 100
        sent, received = self.timed[SENT], self.timed[RECEIVED]
        return count, [_from_the_top(side, place) for side in (sent, received, sent + received)]


def add_up(times: Array, parts: Sequence[Part]) -> Slots:
    if len(parts) == 1:
        timed = parts[0].watched
    else:
        timed = np.zeros((len(AMOUNTS), len(times)), np.int64)
        for part in parts:
            timed += part.watched
        timed[COVERED] = np.minimum(_covered_by_all_hosts(parts), SLOT_MS)
    amounts, unwatched = timed, np.zeros(len(times), np.bool_)
    gaps = [gap for part in parts for gap in part.gaps]
    if gaps:
        amounts, timed = timed.copy(), timed.copy()
        for gap in gaps:
            here, there = gap.place(times)
            amounts[:, here] += gap.shares[:, there]
            if gap.shares.shape[1] == 1:  # a slot is as exact as any time in the store
                timed[:, here] += gap.shares[:, there]
            unwatched[slice(*times.searchsorted(gap.whole_slots()))] = True
        unwatched &= timed[COVERED] == 0
    return Slots(times, amounts, timed, unwatched, [CountedGap(gap, gap.most()) for gap in gaps])


def pooled(one: Slots, other: Slots) -> Slots:
    """Several guests, slot by slot. A slot is unwatched if any of them was."""
    same_times = np.array_equal(one.times, other.times)
    times = one.times if same_times else np.union1d(one.times, other.times)
    amounts, timed = np.zeros((2, len(AMOUNTS), len(times)), np.int64)
    covered, unwatched = np.zeros(len(times), np.int64), np.zeros(len(times), np.bool_)
    for each in one, other:
        here = slice(None) if same_times else times.searchsorted(each.times)
        amounts[:, here] += each.amounts
        timed[:, here] += each.timed
        covered[here] = np.maximum(covered[here], each.amounts[COVERED])
        unwatched[here] |= each.unwatched
    amounts[COVERED] = timed[COVERED] = covered * ~unwatched
    return Slots(times, amounts, timed, unwatched, one.gaps + other.gaps)


def measured(amounts: Array) -> NDArray[np.bool_]:
    """The slots that were watched or hold bytes."""
    return np.asarray((amounts[COVERED] | amounts[SENT] | amounts[RECEIVED]) != 0)


def slots_on_two_hosts(parts: Sequence[Part]) -> int:
    """How many slots the guest spent mostly on more than one host."""
    if len(parts) < 2:
        return 0
    return int(np.count_nonzero(_covered_by_all_hosts(parts) > SLOT_MS * 3 // 2))


def _covered_by_all_hosts(parts: Sequence[Part]) -> Array:
    by_nic: dict[tuple[str, str], Array] = {}
    for part in parts:
        nic = part.source.host, part.source.series.nic
        by_nic[nic] = np.minimum(by_nic.get(nic, 0) + part.watched[COVERED], SLOT_MS)
    by_host: dict[str, Array] = {}
    for (host, _), covered in by_nic.items():
        by_host[host] = np.maximum(by_host.get(host, 0), covered)
    return np.asarray(sum(by_host.values()))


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
