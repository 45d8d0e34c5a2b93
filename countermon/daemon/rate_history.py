"""An interface's last twenty minutes, coarsely: for its graph, and to judge other intervals."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

from countermon.core.rates import Mark, new_rates
from countermon.core.reading import SECOND_NS, SIDES

STEP_NS = 20 * SECOND_NS
POINTS = 60

_WIDTH = 1 + len(SIDES)


class RateHistory:
    __slots__ = ("_marks",)

    def __init__(self) -> None:
        self._marks = array("d")

    def add(self, time_ns: int, rx: int, tx: int) -> float:
        """Gives the busier side's bytes a second since the last mark."""
        marks = self._marks
        if not marks:
            marks.extend((time_ns, rx, tx))
        elapsed_ns, moved = time_ns - marks[-_WIDTH], max(rx - marks[-2], tx - marks[-1])
        if elapsed_ns <= 0:
            return 0
        # A stretch without traffic needs only its two ends.
        if not moved and len(marks) > _WIDTH and marks[-4] == tx and marks[-5] == rx:
            marks[-_WIDTH] = time_ns
            return 0
        marks.extend((time_ns, rx, tx))
        if len(marks) > _WIDTH * (POINTS + 1):
            del marks[:_WIDTH]
        return moved * SECOND_NS / elapsed_ns

    def last_means(self, windows_ns: Iterable[int]) -> Iterator[float]:
        """Bytes a second, rx and then tx, over each window up to the last of two marks or more."""
        marks = self._marks
        times = marks[::_WIDTH]
        for window_ns in windows_ns:
            start_ns = max(times[-1] - window_ns, times[0])
            early = bisect_right(times, start_ns, hi=len(times) - 1) - 1
            outside = (start_ns - times[early]) / (times[early + 1] - times[early])
            for column in range(1, _WIDTH):
                before, after = marks[early * _WIDTH + column], marks[(early + 1) * _WIDTH + column]
                moved = marks[column - _WIDTH] - before - outside * (after - before)
                yield moved * SECOND_NS / window_ns

    def _until(self, latest: Mark) -> list[Mark]:
        numbers = map(int, self._marks)
        marks: list[Mark] = list(zip(numbers, numbers, numbers, strict=True))
        # A last step of a moment would make a burst look like a lasting rate.
        while len(marks) > 1 and latest[0] - marks[-1][0] < STEP_NS / 2:
            marks.pop()
        return [*marks, latest] if marks and latest[0] > marks[-1][0] else marks

    def rates(self, latest: Mark) -> list[int]:
        """Bytes per second, both ways together, for each step up to `latest`."""
        rates: list[int] = []
        for early, late in pairwise(self._until(latest)):
            elapsed_ns = late[0] - early[0]
            rate = round((sum(late[1:]) - sum(early[1:])) * SECOND_NS / elapsed_ns)
            rates += [rate] * min(max(round(elapsed_ns / STEP_NS), 1), POINTS)
        return rates[-POINTS:]

    def peaks(self, latest: Mark, window_ns: int) -> tuple[float, float]:
        """Each side's highest mean rate over a window."""
        marks = self._until(latest) or [latest]
        rates = new_rates(marks[0][0], window_ns, None)
        for early, late in pairwise(marks):
            rates.add(early[0], late[0], late[1] - early[1], late[2] - early[2])
        return rates.peaks(latest[0])
