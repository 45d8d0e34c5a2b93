"""An interface's recent and peak rates, for display and for the risk. No total depends on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import truediv

from countermon.core.reading import SECOND_NS

MARK_NS = 4 * SECOND_NS
"""The recent rate is a mean over one to two of these, or over one step if that is longer."""

WHOLE_WINDOW = 0.9
"""A step of this share of the window or more is taken for a window of its own."""

MARKS_PER_WINDOW = 32
"""Bounds the memory, and blurs the window's start by a thirty-second of its length."""

FOR_EVER_NS = 1 << 100

Mark = tuple[int, int, int]
"""A time, and the bytes received and sent by then."""


@dataclass(slots=True)
class Rates:
    started_ns: int
    window_ns: int = 0  # a peak is a mean over this long
    period_ns: int = 0  # a peak is remembered for one to two of these
    rx: int = 0  # bytes so far, estimates included
    tx: int = 0
    older: Mark | None = None  # where the recent rate may start
    newer: Mark | None = None
    next_mark_ns: int = -FOR_EVER_NS
    window: list[Mark] = field(default_factory=list)  # while steps are shorter than the window
    period_end_ns: int = -FOR_EVER_NS
    rx_peak: float = 0.0  # bytes a nanosecond, in this period
    tx_peak: float = 0.0
    earlier_peaks: tuple[float, float] = (0.0, 0.0)

    def set_window(self, window_ns: int, memory_ns: int | None) -> None:
        """Peaks over another window, or from another memory, are forgotten."""
        period_ns = (memory_ns or FOR_EVER_NS) // 2
        if (window_ns, period_ns) != (self.window_ns, self.period_ns):
            self.window_ns, self.period_ns, self.window = window_ns, period_ns, []
            self.period_end_ns = -FOR_EVER_NS

    def shift(self, by_ns: int) -> None:
        def moved(mark: Mark) -> Mark:
            return mark[0] + by_ns, mark[1], mark[2]

        self.started_ns += by_ns
        self.next_mark_ns += by_ns
        self.period_end_ns += by_ns
        self.older, self.newer = self.older and moved(self.older), self.newer and moved(self.newer)
        self.window = list(map(moved, self.window))

    def add(self, start_ns: int, end_ns: int, rx: int, tx: int) -> None:
        """These bytes passed evenly. This runs for every busy interface at every poll."""
        if start_ns >= self.next_mark_ns:
            mark = start_ns, self.rx, self.tx
            self.older = self.newer if start_ns < self.next_mark_ns + MARK_NS else mark
            self.newer, self.next_mark_ns = mark, start_ns + MARK_NS
        elapsed_ns = end_ns - start_ns
        if elapsed_ns >= WHOLE_WINDOW * self.window_ns:
            rx_rate, tx_rate = rx / elapsed_ns, tx / elapsed_ns
            if self.window:
                self.window = []
        else:
            rx_rate, tx_rate = self._slide(start_ns, end_ns, rx, tx)
        self.rx += rx
        self.tx += tx
        if end_ns >= self.period_end_ns:
            self._begin_period(end_ns)
        if rx_rate > self.rx_peak:
            self.rx_peak = rx_rate
        if tx_rate > self.tx_peak:
            self.tx_peak = tx_rate

    def add_many(
        self,
        times_ns: Sequence[int],
        elapsed_ns: Sequence[int],
        rx: Sequence[int],
        tx: Sequence[int],
    ) -> None:
        """As `add` for each step from one of these times to the next."""
        at_once = 0
        if (
            len(elapsed_ns) > 2
            and min(elapsed_ns) >= max(MARK_NS, WHOLE_WINDOW * self.window_ns)
            and times_ns[-1] < self.period_end_ns
        ):
            # Each step is a window and a mark of its own, and only the last two marks are kept.
            at_once = len(elapsed_ns) - 2
            self.rx += sum(rx[:at_once])
            self.tx += sum(tx[:at_once])
            self.rx_peak = max(self.rx_peak, max(map(truediv, rx, elapsed_ns)))
            self.tx_peak = max(self.tx_peak, max(map(truediv, tx, elapsed_ns)))
        columns = times_ns[at_once:], times_ns[at_once + 1 :], rx[at_once:], tx[at_once:]
        add = self.add
        for start_ns, end_ns, received, sent in zip(*columns, strict=False):
            add(start_ns, end_ns, received, sent)

    def _slide(self, start_ns: int, end_ns: int, rx: int, tx: int) -> tuple[float, float]:
        """The mean rates over the window that ends with this step."""
        marks, window_ns = self.window, self.window_ns
        last = end_ns, self.rx + rx, self.tx + tx
        for mark in ((start_ns, self.rx, self.tx), last):
            if len(marks) > 1 and (marks[-1][0] - marks[-2][0]) * MARKS_PER_WINDOW < window_ns:
                marks.pop()
            if not marks or mark != marks[-1]:
                marks.append(mark)
        from_ns = end_ns - window_ns
        while len(marks) > 1 and marks[1][0] <= from_ns:
            del marks[0]
        first, second = marks[0], marks[1] if len(marks) > 1 else last
        outside = max(from_ns - first[0], 0) / max(second[0] - first[0], 1)
        return (
            (last[1] - first[1] - outside * (second[1] - first[1])) / window_ns,
            (last[2] - first[2] - outside * (second[2] - first[2])) / window_ns,
        )

    def _begin_period(self, time_ns: int) -> None:
        follows = time_ns < self.period_end_ns + self.period_ns
        self.earlier_peaks = (self.rx_peak, self.tx_peak) if follows else (0.0, 0.0)
        self.period_end_ns = (self.period_end_ns if follows else time_ns) + self.period_ns
        self.rx_peak = self.tx_peak = 0.0

    def peaks(self, now_ns: int) -> tuple[float, float]:
        """Bytes a second. While less than a window has been seen, the mean of all of it."""
        if 0 < (seen_ns := now_ns - self.started_ns) < self.window_ns:
            return self.rx * SECOND_NS / seen_ns, self.tx * SECOND_NS / seen_ns
        rx, tx = self.rx_peak, self.tx_peak
        if now_ns < self.period_end_ns:
            earlier_rx, earlier_tx = self.earlier_peaks
            rx, tx = rx if rx > earlier_rx else earlier_rx, tx if tx > earlier_tx else earlier_tx
        elif now_ns >= self.period_end_ns + self.period_ns:
            return 0.0, 0.0
        return rx * SECOND_NS, tx * SECOND_NS

    def recent(self, moved_ns: int, now_ns: int, least_ns: int) -> tuple[int, int]:
        """Bytes a second. The counters last moved at `moved_ns`, and stood until `now_ns`."""
        mark = self.newer if now_ns >= self.next_mark_ns else self.older
        if mark is None or now_ns - moved_ns > 2 * MARK_NS:
            return 0, 0
        start_ns, rx, tx = mark
        elapsed_ns = max(now_ns - start_ns, least_ns, 1)
        return (self.rx - rx) * SECOND_NS // elapsed_ns, (self.tx - tx) * SECOND_NS // elapsed_ns


def new_rates(started_ns: int, window_ns: int, memory_ns: int | None) -> Rates:
    rates = Rates(started_ns)
    rates.set_window(window_ns, memory_ns)
    return rates
