"""What only successive reports on an interface show: its packet rates, and its graph."""

from collections import deque
from operator import lt
from typing import NamedTuple

from countermon.core.rates import MARK_NS
from countermon.core.reading import SECOND_NS
from countermon.report.model import CounterReport, DaemonDetails, InterfaceReport

GRAPH_POINTS = 60


class _Mark(NamedTuple):
    watched_seconds: float
    octets: int
    packets: int


class _PacketRate:
    """The byte rate over the packets' recent mean size.

    The totals stand still while a wrap is judged, so their growth over time would jump.
    """

    def __init__(self) -> None:
        self.per_second: float | None = None
        self._marks: list[_Mark] = []  # of the reports at which it had moved

    def add(self, counter: CounterReport, watched_seconds: float) -> None:
        self.per_second, marks = None, self._marks
        if counter.packets is None:
            return
        mark = _Mark(watched_seconds, counter.estimate, counter.packets)
        if marks and any(map(lt, mark, marks[-1])):
            marks.clear()
        if not marks or mark.octets > marks[-1].octets:
            marks.append(mark)
        while len(marks) > 2 and watched_seconds - marks[1].watched_seconds >= MARK_NS / SECOND_NS:
            del marks[0]
        if octets := mark.octets - marks[0].octets:
            packets = mark.packets - marks[0].packets
            self.per_second = round(counter.bytes_per_second * packets / octets, 2)
        elif not counter.bytes_per_second:
            self.per_second = 0


class Trend:
    def __init__(self, report: InterfaceReport, step_seconds: float) -> None:
        self.packets = _PacketRate(), _PacketRate()  # by side
        self.graph = deque(_earlier_rates(report, step_seconds), GRAPH_POINTS)

    def add(self, report: InterfaceReport, is_fresh: bool) -> None:
        """One point of the graph. It is blank if the report is old."""
        rate = sum(counter.bytes_per_second for counter in report.counters)
        self.graph.append(rate if is_fresh and has_rates(report) else None)
        for packets, counter in zip(self.packets, report.counters, strict=True):
            packets.add(counter, report.watched_seconds)


def has_rates(report: InterfaceReport) -> bool:
    return isinstance(report.details, DaemonDetails) and report.details.rates_known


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
