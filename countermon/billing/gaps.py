"""Gaps: what a NIC moved while nobody watched it. How much is known, and when is not."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from countermon.billing.period import Period
from countermon.store.layout import (
    AMOUNTS,
    COVERED,
    RECEIVED,
    RECEIVED_POSSIBLE,
    RECEIVED_PROBABLE,
    SENT,
    SENT_POSSIBLE,
    SENT_PROBABLE,
    SLOT_MS,
)
from countermon.store.reader import StoredGap

Array = NDArray[np.int64]

TOTALS = [SENT, RECEIVED]
PROBABLE = [SENT_PROBABLE, RECEIVED_PROBABLE]
POSSIBLE = [SENT_POSSIBLE, RECEIVED_POSSIBLE]


class Gap(NamedTuple):
    start_ms: int
    end_ms: int
    shares: Array  # a row for each of AMOUNTS, a column for each slot from start to end
    max_bytes_per_second: int = 0  # 0 if not known
    is_arrival: bool = False  # the NIC was first seen at the end, and all its shares are there
    is_inferred: bool = False  # from slots, and so it may go on beyond those that were read

    @property
    def slots(self) -> Period:
        first_ms = self.start_ms - self.start_ms % SLOT_MS
        return Period(first_ms, first_ms + self.shares.shape[1] * SLOT_MS)

    def overlap_ms(self, period: Period) -> int:
        return max(min(self.end_ms, period.end_ms) - max(self.start_ms, period.start_ms), 0)

    def columns(self, period: Period) -> slice:
        """The columns of `shares` that lie in a period of whole slots."""
        first_ms, count = self.slots.start_ms, self.shares.shape[1]
        return slice(*(min(max((ms - first_ms) // SLOT_MS, 0), count) for ms in period))

    def place(self, times: Array) -> tuple[slice, slice]:
        """Its columns in a timeline that has all its days, and the same ones of `shares`."""
        first, last = times.searchsorted(self.slots).tolist()
        if first == last:
            return slice(0, 0), slice(0, 0)
        return slice(first, last), self.columns(Period(times[first], times[last - 1] + SLOT_MS))

    def whole_slots(self) -> Period:
        start_ms = self.start_ms + -self.start_ms % SLOT_MS
        return Period(start_ms, max(self.end_ms - self.end_ms % SLOT_MS, start_ms))

    def bytes_in(self, period: Period) -> int:
        return int(self.shares[TOTALS, self.columns(period)].sum())

    def most(self) -> list[int]:
        """The upper bounds of the whole gap: sent and received."""
        return _upper_bounds(self.shares)

    def more_in(self, period: Period, most: list[int]) -> list[int]:
        """How much more than its shares may have moved in the period, since all of it may have."""
        limit = self.max_bytes_per_second * self.overlap_ms(period) // 1000
        if self.max_bytes_per_second or not self.overlap_ms(period):
            most = [min(each, limit) for each in most]
        here = _upper_bounds(self.shares[:, self.columns(period)])
        return [max(whole - part, 0) for whole, part in zip(most, here, strict=True)]


def _upper_bounds(shares: Array) -> list[int]:
    sums = shares.sum(axis=1).tolist()
    return [sum(sums[row] for row in rows) for rows in zip(TOTALS, PROBABLE, POSSIBLE, strict=True)]


def spread(stored: StoredGap, counts_in: Period) -> Gap | None:
    """Split by time, and cut to the time for which its store counts."""
    _, from_ms, start_ms, end_ms, max_rate, amounts = stored
    if end_ms < counts_in.start_ms or from_ms >= counts_in.end_ms:
        return None
    first, last = from_ms // SLOT_MS, max(end_ms - 1, start_ms) // SLOT_MS
    edges = np.arange(first + 1, last + 2) * SLOT_MS
    weights = np.diff(edges.clip(start_ms, end_ms), prepend=start_ms)
    shares = np.zeros((len(AMOUNTS), len(edges)), np.int64)
    for row, amount in enumerate(amounts):
        if amount:
            shares[row] = split(amount, weights)
    gap = Gap(from_ms, end_ms, shares, max_rate, is_arrival=from_ms < start_ms)
    return gap._replace(
        start_ms=max(from_ms, counts_in.start_ms),
        end_ms=min(end_ms, counts_in.end_ms),
        shares=shares[:, gap.columns(counts_in)],
    )


def split(amount: int, weights: Array) -> Array:
    """Shares that add up exactly. With no weight at all, the last one gets everything."""
    running = weights.cumsum()
    whole, rest = divmod(amount, int(running[-1]) or 1)
    running = whole * running + (running * float(rest) // max(running[-1], 1)).astype(np.int64)
    running[max(np.flatnonzero(weights), default=-1) :] = amount
    return np.diff(running, prepend=0)


def take_inferred(times: Array, amounts: Array) -> Iterator[Gap]:
    """Take out the bytes of slots that nobody watched. Format 1 kept no other trace of a gap."""
    if amounts[COVERED].all():
        return
    unwatched = np.flatnonzero((amounts[COVERED] == 0) & ((amounts[SENT] | amounts[RECEIVED]) != 0))
    if not len(unwatched):
        return
    for run in np.split(unwatched, np.flatnonzero(np.diff(times[unwatched]) != SLOT_MS) + 1):
        # It began somewhere in the slot before, and ended in the one after.
        start_ms, end_ms = int(times[run[0]]) - 1, int(times[run[-1]]) + SLOT_MS + 1
        yield Gap(start_ms, end_ms, np.pad(amounts[:, run], ((0, 0), (1, 1))), is_inferred=True)
        amounts[:, run] = 0
