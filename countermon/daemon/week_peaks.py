"""An interface's highest rates on each day of the last week, so that "safe" holds at night too.

A poller's interval is not known beforehand, so each day has a peak for each of a few windows.
"""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from countermon.core.reading import SECOND_NS, SIDES

WINDOWS_NS = tuple(seconds * SECOND_NS for seconds in (20, 60, 300, 900))
"""Before these comes the daemon's own polling interval. The last must fit in a `RateHistory`."""

DAY_SECONDS = 86_400
DAYS = 8
"""Today, and seven whole days."""

LEAST_BYTES_PER_SECOND = 125_000
"""1 Mbit/s takes over nine hours to fill 32 bits. Below it nothing is kept, and nothing spent."""

NOTABLE_RISE = 1.1
"""The week's peak is saved at once when it passes a power of this. Other changes can wait."""

_SERIES = (1 + len(WINDOWS_NS)) * len(SIDES)

SavedPeak = tuple[int, int, int]
"""The series (twice the window's number, plus the side), and then a `Peak`."""


class Peak(NamedTuple):
    bytes_per_second: float
    timestamp_seconds: int  # when its window ended


class WeekPeaks:
    __slots__ = ("_rates", "_times")

    def __init__(self, saved: Iterable[SavedPeak] = ()) -> None:
        # By series, and then by day in a ring.
        self._rates = array("d", [0]) * (_SERIES * DAYS)
        self._times = array("I", [0]) * (_SERIES * DAYS)
        for series, rate, timestamp in saved:
            slot = series * DAYS + timestamp // DAY_SECONDS % DAYS
            self._rates[slot], self._times[slot] = rate, timestamp

    def add(self, timestamp: int, rates: Sequence[float]) -> bool:
        """Each series' rate over the window that ends now. True if one is a notable record."""
        day, notable = timestamp // DAY_SECONDS, False
        for series, rate in enumerate(rates):
            slot = series * DAYS + day % DAYS
            if rate >= LEAST_BYTES_PER_SECOND and (
                rate > self._rates[slot] + 1 or self._times[slot] // DAY_SECONDS != day
            ):
                before = self._highest(series, timestamp)
                notable |= before is None or _step(rate) > _step(before.bytes_per_second)
                self._rates[slot], self._times[slot] = rate, timestamp
        return notable

    def over(self, interval_ns: int, side: int, poll_ns: int, timestamp: int) -> Peak | None:
        """The highest mean over an interval. Between two windows it errs on the high side.

        It is no faster than the next shorter window's, and has no more bytes than the next longer.
        """
        windows = [(n, ns) for n, ns in enumerate((poll_ns, *WINDOWS_NS)) if not n or ns > poll_ns]
        shorter = max((n for n, ns in windows if ns <= interval_ns), default=0)
        peak = self._highest(shorter * len(SIDES) + side, timestamp)
        for number, window_ns in windows:
            if peak and number > shorter:
                longer = self._highest(number * len(SIDES) + side, timestamp)
                rate, when = longer or (LEAST_BYTES_PER_SECOND, peak.timestamp_seconds)
                peak = min(peak, Peak(rate * window_ns / interval_ns, when))
        return peak

    def saved(self) -> list[SavedPeak]:
        """Only those that no later day has reached: the others can never be the week's highest."""
        kept, newest = [], max(self._times)
        for series in range(_SERIES):
            highest = 0.0
            for rate, when in sorted(self._days(series, newest), key=lambda peak: -peak[1]):
                if rate > highest:
                    highest = rate
                    kept.append((series, round(rate), when))
        return kept

    def _highest(self, series: int, timestamp: int) -> Peak | None:
        return max(self._days(series, timestamp), default=None)

    def _days(self, series: int, timestamp: int) -> Iterator[Peak]:
        since = (timestamp // DAY_SECONDS - DAYS + 1) * DAY_SECONDS
        for slot in range(series * DAYS, (series + 1) * DAYS):
            if self._rates[slot] and self._times[slot] >= since:
                yield Peak(self._rates[slot], self._times[slot])


def _step(rate: float) -> int:
    return int(math.log(rate, NOTABLE_RISE))
