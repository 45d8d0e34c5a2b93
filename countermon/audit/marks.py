"""The rows of a graph that lost wraps may have made. All rates here are in wraps per poll.

A poller stores the true rate less a whole number. So traffic that passes one wrap per poll climbs
to 1 and falls to 0. Where the counter fell too far to correct, the poll is dropped or is a spike.
Healthy traffic can leave such marks too; `evidence.py` tells the two apart.
"""

import numpy as np

from countermon.core.physics import MOST_QUEUES, NARROW_MODULUS
from countermon.history.graphs.graph import Flags, Floats, Graph

HOUR, DAY = 3600, 86_400

SPIKE = 2.0**20
"""rrdtool takes a fall of over one wrap for a 64-bit wrap, and adds 2^32 of them."""

NEAR_THE_TOP = 0.9
"""Above a full 100 Mbit/s port polled every 5 minutes, which is at 0.87."""

SWING = 0.5
"""Beyond this, a change is shorter by way of a wrap than straight."""

SPREAD = 0.2
"""In a consolidated row, the peak is at least this far above the mean."""

HIGHEST_MEAN = 0.85
"""What is left of busy traffic averages 0.5 with one queue, and about 0.75 with eight."""

DROPPED_SHARE, FEWEST_DROPS = 0.1, 6
"""Drops are marks where they take this share of the polls, and are this many, in half a day."""

DROPPED_SHARE_IF_BUSY, FEWEST_DROPS_IF_BUSY = 0.02, 3
"""The same, beside tops. Two busy queues wrap together in 4% of the polls."""

LONGEST_RUN_OF_DROPS = 48
"""A source that is unknown for more polls in a row may not have been polled at all."""


class Rows:
    """A graph's rows, with a flag for each kind of mark."""

    def __init__(self, graph: Graph) -> None:
        self.starts, self.ends, self.polls = graph.starts, graph.ends, graph.polls
        wrap = NARROW_MODULUS / graph.step
        means = graph.means / wrap
        usable = (means >= 0) & (means < SPIKE)
        self.means: Floats = np.where(usable, means, np.nan)
        self.peaks: Floats = np.where(usable, graph.peaks / wrap, np.nan)
        self.single: Flags = self.polls == 1
        self._half_a_day = max(DAY // 2, FEWEST_DROPS / DROPPED_SHARE * graph.step)

        answered = np.zeros_like(usable) if graph.answered is None else graph.answered
        has_room = graph.max_rate > 2 * wrap  # a low maximum drops healthy polls too
        fell = ~(means >= 0) & answered & has_room

        self.possible = self._may_be_narrow(fell)
        self.swings = self._swings() & self.possible
        """Rows whose peak is far above the rates beside it."""
        self.tops = self.swings & (self.peaks >= NEAR_THE_TOP)
        drops = self._drops(means, fell, graph.is_aligned and has_room)
        self.drops: Floats = drops * (self._drops_are_dense(drops) & self.possible)
        """How many polls of the row were dropped for a wrap."""
        faint = self._ragged() | (self._holes() & (answered | graph.is_aligned))
        faint |= fell & ~self.single & self.drops.any()
        self.marks: Flags = self.tops | (self.drops > 0) | (faint & self.possible)

    def mean_between(self, starts: Floats, ends: Floats) -> Floats:
        """Of the known rows that touch each period. 0 if there is none."""
        weights = self.polls * ~np.isnan(self.means)
        total = self._sum_between(np.nan_to_num(self.means) * weights, starts, ends)
        return np.asarray(total / np.maximum(self._sum_between(weights, starts, ends), 1))

    def _sum_between(self, values: Floats | Flags, starts: Floats, ends: Floats) -> Floats:
        sums = np.concatenate([[0], np.cumsum(values)])
        first = np.searchsorted(self.ends, starts, "right")
        return np.asarray(sums[np.maximum(np.searchsorted(self.starts, ends), first)] - sums[first])

    def _may_be_narrow(self, fell: Flags) -> Flags:
        """Not where a whole day's rates are higher than a narrow counter can show."""
        known = np.flatnonzero(~np.isnan(self.means))
        first, last = (self.starts[known[0]], self.ends[known[-1]]) if len(known) else (0, 0)
        before = np.maximum(self.ends - DAY, first)
        after = np.minimum(self.starts, last - DAY)
        lower = np.minimum(*(self.mean_between(start, start + DAY) for start in (before, after)))
        # The polls that DERIVE keeps of a nearly full counter are right, and so are near 1.
        often_fell = self._sum_between(fell, before, after + DAY) >= FEWEST_DROPS
        highest = np.where(often_fell, 1, HIGHEST_MEAN)
        return np.asarray((lower <= highest) & ~(self.peaks >= MOST_QUEUES))

    def _swings(self) -> Flags:
        # A poll that is not on the row's boundary spreads a fall over two rows.
        lowest = np.fmin.reduce([shifted(self.means, by) for by in (-2, -1, 0, 1, 2)])
        spread = (self.peaks - self.means >= SPREAD) & (self.means <= HIGHEST_MEAN)
        return np.where(self.single, self.peaks - lowest >= SWING, spread)

    def _ragged(self) -> Flags:
        """For rows with no peak: means that scatter around 0.5, as those of random rates do."""
        before, after = shifted(self.means, -1), shifted(self.means, 1)
        scatter = np.sqrt(1 / 12 / self.polls)
        central = np.abs(np.array([before, self.means, after]) - 0.5) <= 0.1 + scatter
        bends = np.abs(self.means - (before + after) / 2) >= scatter
        return np.asarray(np.isnan(self.peaks) & central.all(axis=0) & bends)

    def _holes(self) -> Flags:
        """Consolidated rows that lost most of their polls, again and again, in busy hours."""
        unknown = np.isnan(self.means) & ~self.single
        first = unknown & ~np.isnan(shifted(self.means, -1))
        starts, ends = self.starts - DAY / 2, self.ends + DAY / 2
        often = self._sum_between(first, starts, ends) >= 3
        return np.asarray(first & often & (self.mean_between(starts, ends) >= 0.15))

    def _drops(self, means: Floats, fell: Flags, is_aligned: bool) -> Floats:
        """Near one wrap per poll, DERIVE drops most polls, so the drops come in runs."""
        known = np.flatnonzero(means >= 0)
        runs = np.full(len(means), np.inf)  # the length of the run of unknown rows that each is in
        if len(known):
            runs[known[0] : known[-1]] = np.repeat(np.diff(known) - 1, np.diff(known))
        dropped = (fell & (runs <= LONGEST_RUN_OF_DROPS)) | (is_aligned & (runs == 1))
        dropped &= self.single & ~(means >= 0)
        spikes = np.where(means >= SPIKE, means * self.polls / NARROW_MODULUS, 0)
        return np.asarray(dropped + np.minimum(spikes, self.polls))

    def _drops_are_dense(self, drops: Floats) -> Flags:
        """Too many for restarts, and no more than the traffic has wraps for."""
        starts, ends = self.starts - self._half_a_day / 2, self.ends + self._half_a_day / 2
        count = self._sum_between(drops, starts, ends)
        share = count / self._sum_between(self.polls, starts, ends)
        # Where spikes have spoilt every row, no rate is left to compare with.
        known = self._sum_between(~np.isnan(self.means), starts, ends) > 0
        explained = ~known | (share <= 2 * self.mean_between(starts, ends))
        busy = self._sum_between(self.tops, starts, ends) > 0
        dense = (count >= FEWEST_DROPS) & (share >= np.where(known, 1, 0.3) * DROPPED_SHARE)
        dense |= busy & (count >= FEWEST_DROPS_IF_BUSY) & (share >= DROPPED_SHARE_IF_BUSY)
        return np.asarray(dense & explained)


def shifted(values: Floats, by: int) -> Floats:
    """Each row's neighbour, `by` rows later."""
    padding = np.full(abs(by), np.nan)
    padded: Floats = np.concatenate([padding, values, padding])
    return padded[abs(by) + by :][: len(values)]
