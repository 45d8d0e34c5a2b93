"""What `audit` finds, whichever tool kept the history."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from countermon.billing.period import Calendar, Period

VERDICTS = WRONG, SUSPECT, UNKNOWN, SOUND = "wrong", "suspect", "unknown", "sound"
"""The worst first."""

Span = tuple[float, float]
"""From one Unix second to another."""


@dataclass(slots=True)
class MonthAudit:
    month: str
    counted_bytes: int
    total: int | None
    total_max: int | None
    suspect_seconds: int


class Picture(NamedTuple):
    """Bytes a second between each two edges."""

    edges: Sequence[float]
    counted: Sequence[float]
    corrected: Sequence[float] | None
    suspect: Sequence[Span]


@dataclass(slots=True)
class SeriesAudit:
    name: str
    direction: str | None
    verdict: str
    since_ms: int | None
    months: list[MonthAudit]
    evidence: dict[str, str] = field(default_factory=dict)  # a code, and its explanation
    picture: Picture | None = None

    @property
    def counted_bytes(self) -> int:
        return sum(month.counted_bytes for month in self.months)

    @property
    def total(self) -> int | None:
        return _sum([month.total for month in self.months])

    @property
    def total_max(self) -> int | None:
        return _sum([month.total_max for month in self.months])

    @property
    def suspect_seconds(self) -> int:
        return sum(month.suspect_seconds for month in self.months)

    @property
    def rank(self) -> tuple[int, int, int, str, str]:
        """The worst sorts first."""
        error = 0 if self.total is None else abs(self.counted_bytes - self.total)
        order = VERDICTS.index(self.verdict)
        return order, -error, -self.suspect_seconds, self.name, self.direction or ""


def _sum(counts: list[int | None]) -> int | None:
    return None if None in counts or not counts else sum(filter(None, counts))


class Months:
    """The calendar months of one time zone, each worked out once."""

    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._known: list[tuple[Period, str]] = []

    def at(self, time_ms: int) -> tuple[Period, str]:
        index = bisect_right(self._known, time_ms, key=lambda month: month[0].start_ms)
        if not index or time_ms >= self._known[index - 1][0].end_ms:
            period = self._calendar.cycle_at(time_ms, 1)
            self._known.insert(index, (period, self._calendar.show(time_ms)[: len("2026-01")]))
            index += 1
        return self._known[index - 1]
