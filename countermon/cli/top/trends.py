"""What only successive reports on an interface show: its packet rates, and its graph."""

from collections import deque
from typing import NamedTuple

from countermon.core.rates import MARK_NS
from countermon.core.reading import SECOND_NS
from countermon.report.model import DaemonDetails, InterfaceReport

GRAPH_POINTS = 60


class _Mark(NamedTuple):
    watched_seconds: float  # the source's own clock, which a slow answer does not shift
    packets: tuple[int | None, ...]


class Trend:
    def __init__(self, report: InterfaceReport, step_seconds: float) -> None:
        self._marks: list[_Mark] = []
        self.graph = deque(_earlier_rates(report, step_seconds), GRAPH_POINTS)

    def add(self, report: InterfaceReport, is_fresh: bool) -> None:
        """One point of the graph. It is blank if the report is old."""
        rate = sum(counter.bytes_per_second for counter in report.counters)
        self.graph.append(rate if is_fresh and report.watched_seconds else None)
        marks = self._marks
        mark = _Mark(report.watched_seconds, tuple(each.packets for each in report.counters))
        if marks and mark.watched_seconds < marks[-1].watched_seconds:
            marks.clear()
        if not marks or mark.watched_seconds > marks[-1].watched_seconds:
            marks.append(mark)
        # About as long a mean as that of the bytes.
        while len(marks) > 2 and mark.watched_seconds - marks[1][0] >= MARK_NS / SECOND_NS:
            del marks[0]

    def packets_per_second(self, side: int) -> float | None:
        (start, before), (end, after) = self._marks[0], self._marks[-1]
        first, last = before[side], after[side]
        if first is None or last is None or last < first or end == start:
            return None
        return round((last - first) / (end - start), 2)


def _earlier_rates(report: InterfaceReport, step_seconds: float) -> list[float | None]:
    """The daemon's history in our steps, so that the graph is not empty at the start."""
    details = report.details
    if not isinstance(details, DaemonDetails) or not details.history:
        return []
    ages = (point * step_seconds for point in range(GRAPH_POINTS, 0, -1))
    steps = (
        int(age / details.history_step_seconds) for age in ages if age <= report.watched_seconds
    )
    return [details.history[-1 - step] for step in steps if step < len(details.history)]
