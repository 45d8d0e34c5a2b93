"""The usual time between a device's readings."""

from collections.abc import Sequence
from statistics import median_low

from countermon.core.reading import SECOND_NS

MAX_SAMPLES = 128
"""Enough for a median, and a fixed cost however long the log is."""

THINNING = 3
"""Odd, so that short and long steps that alternate are both sampled."""

ROUND_UNITS_NS = (3600 * SECOND_NS, 60 * SECOND_NS, 5 * SECOND_NS, SECOND_NS, SECOND_NS // 10)
JITTER = 0.02
"""A step this near to a round figure was meant to be that figure."""


class UsualStep:
    """The median of an even sample of all steps."""

    __slots__ = ("_samples", "_skip", "_stride", "first_ns", "last_ns")

    def __init__(self, first_ns: int) -> None:
        self.first_ns = self.last_ns = first_ns
        self._samples: list[int] = []
        self._skip, self._stride = 1, 1

    def add(self, time_ns: int) -> None:
        self._skip -= 1
        if not self._skip:
            self._samples.append(time_ns - self.last_ns)
            if len(self._samples) > MAX_SAMPLES:
                self._samples = self._samples[::THINNING]
                self._stride *= THINNING
            self._skip = self._stride
        self.last_ns = time_ns

    def add_many(self, times_ns: Sequence[int]) -> None:
        done = 0
        while (sampled := done + self._skip - 1) < len(times_ns):
            if sampled > done:
                self.last_ns, self._skip = times_ns[sampled - 1], 1
            self.add(times_ns[sampled])
            done = sampled + 1
        self._skip -= len(times_ns) - done
        self.last_ns = times_ns[-1] if times_ns else self.last_ns

    @property
    def step_ns(self) -> int | None:
        if not self._samples:
            return None
        step_ns = median_low(self._samples)
        for unit_ns in ROUND_UNITS_NS:
            rounded_ns = round(step_ns / unit_ns) * unit_ns
            if abs(rounded_ns - step_ns) <= JITTER * min(step_ns, 10 * unit_ns):
                return rounded_ns
        return step_ns
