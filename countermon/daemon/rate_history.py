"""An interface's last twenty minutes, coarsely: for its graph, and to judge other intervals."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import sub

from countermon.core.rates import WHOLE_WINDOW, Mark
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

    # A report calls the rest for every interface, so they work by column.

    def _until(self, latest: Mark) -> list[list[float]]:
        """The times, and each side's bytes by then."""
        marks = self._marks.tolist()
        # A last step of a moment would make a burst look like a lasting rate.
        while len(marks) > _WIDTH and latest[0] - marks[-_WIDTH] < STEP_NS / 2:
            del marks[-_WIDTH:]
        if marks and latest[0] > marks[-_WIDTH]:
            marks += latest
        return [marks[column::_WIDTH] for column in range(_WIDTH)]

    def rates(self, latest: Mark) -> list[int]:
        """Bytes per second, both ways together, for each step up to `latest`."""
        rates: list[int] = []
        for elapsed_ns, rx, tx in zip(*map(_steps, self._until(latest)), strict=True):
            rate = round((rx + tx) * SECOND_NS / elapsed_ns)
            if elapsed_ns < 1.5 * STEP_NS:
                rates.append(rate)
            else:
                rates += [rate] * min(round(elapsed_ns / STEP_NS), POINTS)
        return rates[-POINTS:]

    def peaks(self, latest: Mark, window_ns: int) -> tuple[float, float]:
        """Each side's highest mean rate over a window that ends at a mark, as in `Rates`."""
        times, rx, tx = self._until(latest)
        if times and 0 < (seen_ns := latest[0] - times[0]) < window_ns:
            return (rx[-1] - rx[0]) * SECOND_NS / seen_ns, (tx[-1] - tx[0]) * SECOND_NS / seen_ns
        rx_peak = tx_peak = 0.0
        first = 0  # the mark at the window's start, or just before it
        for last in range(1, len(times)):
            length_ns = times[last] - times[last - 1]
            if length_ns >= WHOLE_WINDOW * window_ns:
                rx_bytes, tx_bytes, first = rx[last] - rx[last - 1], tx[last] - tx[last - 1], last
            else:
                length_ns, start_ns = window_ns, times[last] - window_ns
                while times[first + 1] <= start_ns:
                    first += 1
                rx_bytes, tx_bytes = rx[last] - rx[first], tx[last] - tx[first]
                if start_ns > times[first]:
                    outside = (start_ns - times[first]) / (times[first + 1] - times[first])
                    rx_bytes -= outside * (rx[first + 1] - rx[first])
                    tx_bytes -= outside * (tx[first + 1] - tx[first])
            if rx_bytes / length_ns > rx_peak:
                rx_peak = rx_bytes / length_ns
            if tx_bytes / length_ns > tx_peak:
                tx_peak = tx_bytes / length_ns
        return rx_peak * SECOND_NS, tx_peak * SECOND_NS


def _steps(column: list[float]) -> Iterator[float]:
    return map(sub, column[1:], column)
