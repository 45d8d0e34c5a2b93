"""What the plot shows of one device, in memory that does not grow with the log."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from countermon.core.events import CountedStep
from countermon.core.reading import BYTES, SECOND_NS, SIDES
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.history.log.interval import UsualStep
from countermon.history.log.reader import Readings
from countermon.report.model import InterfaceReport

SLICES = 1000
"""About one to a pixel."""

POLLER_INTERVALS_NS = (60 * SECOND_NS, 300 * SECOND_NS)

Point = tuple[int, int]
"""A time and a raw value."""


class Mark(Enum):
    WRAP = "wrap"
    RESTART = "restart"


class Subject(NamedTuple):
    entry: InterfaceReport
    settings: Settings
    steps: UsualStep


class MeanRates:
    """Mean rates over stretches of at least one slice."""

    def __init__(self, start_ns: int, slice_ns: int) -> None:
        self.edges_ns = [start_ns]
        self.bytes_per_second: list[float] = []
        self.total = 0
        self._slice_ns, self._until_ns, self._bytes = slice_ns, start_ns, 0

    def add(self, until_ns: int, count: int) -> None:
        self._until_ns = until_ns
        self._bytes += count
        self.total += count
        if until_ns - self.edges_ns[-1] >= self._slice_ns:
            self.close()

    def close(self) -> None:
        if elapsed_ns := self._until_ns - self.edges_ns[-1]:
            self.bytes_per_second.append(max(0, self._bytes) * SECOND_NS / elapsed_ns)
            self.edges_ns.append(self._until_ns)
            self._bytes = 0


@dataclass
class RrdPoller:
    """Reads the raw counter now and then, and counts as rrdtool's COUNTER does for Cacti."""

    interval_ns: int
    early_ns: int  # a reading this long before a poll is due is the nearest one to it
    max_bytes_per_second: int
    rates: MeanRates
    last: Point | None = None

    def offer(self, time_ns: int, value: int) -> None:
        if self.last:
            elapsed_ns, rise = time_ns - self.last[0], value - self.last[1]
            if elapsed_ns < self.interval_ns - self.early_ns:
                return
            if rise < 0:
                rise += 2**32 if rise >= -(2**32) else 2**64
            # Above the data source's maximum, rrdtool graphs nothing.
            too_fast = rise * SECOND_NS > self.max_bytes_per_second * elapsed_ns
            self.rates.add(time_ns, 0 if too_fast else rise)
        self.last = time_ns, value


@dataclass
class Slice:
    lowest: Point
    highest: Point
    marks: dict[Mark, Point] = field(default_factory=dict)


class Panel:
    """One device's busier direction."""

    def __init__(self, subject: Subject) -> None:
        entry, settings, steps = subject
        self.entry = entry
        self.side = _busier_side(entry)
        self.slices: dict[int, Slice] = {}
        self._slice_ns = (steps.last_ns - steps.first_ns) // SLICES + 1
        self.corrected = MeanRates(steps.first_ns, self._slice_ns)
        step_ns = steps.step_ns or 0
        self.pollers = [
            RrdPoller(
                interval_ns,
                step_ns // 2,
                settings.max_bytes_per_second,
                MeanRates(steps.first_ns, self._slice_ns),
            )
            for interval_ns in POLLER_INTERVALS_NS
            if step_ns <= interval_ns
        ]
        self.tracker = Tracker(settings, on_step=self._add)

    def _add(self, step: CountedStep) -> None:
        for reading in (step.new,) if self.slices else (step.old, step.new):
            if (value := reading.values[BYTES + self.side]) is not None:
                self._add_raw(reading.time_ns, value)
        self.corrected.add(step.new.time_ns, step.estimates[self.side])
        value = step.new.values[BYTES + self.side]
        if value is not None and (step.restarted or step.wrapped[self.side]):
            kind = Mark.RESTART if step.restarted else Mark.WRAP
            self.slices[step.new.time_ns // self._slice_ns].marks[kind] = step.new.time_ns, value

    def _add_raw(self, time_ns: int, value: int) -> None:
        point = time_ns, value
        extremes = self.slices.setdefault(time_ns // self._slice_ns, Slice(point, point))
        if value < extremes.lowest[1]:
            extremes.lowest = point
        if value >= extremes.highest[1]:
            extremes.highest = point
        for poller in self.pollers:
            poller.offer(time_ns, value)

    def finish(self) -> None:
        self.tracker.finish()
        for rates in (self.corrected, *(poller.rates for poller in self.pollers)):
            rates.close()

    def raw_points(self) -> list[Point]:
        return sorted({p for part in self.slices.values() for p in (part.lowest, part.highest)})

    def marks(self, kind: Mark) -> list[Point]:
        return [part.marks[kind] for part in self.slices.values() if kind in part.marks]


def _busier_side(entry: InterfaceReport) -> int:
    logged = (side for side in SIDES if entry.counters[side].observed_max is not None)
    return max(logged, key=lambda side: entry.counters[side].estimate, default=SIDES[0])


def trace(readings: Readings, subjects: list[Subject]) -> list[Panel]:
    panels = {subject.entry.device: Panel(subject) for subject in subjects}
    for name, reading in readings:
        if name in panels:
            panels[name].tracker.update(reading)
    for panel in panels.values():
        panel.finish()
    return list(panels.values())
