"""The audit of raw readings: what Prometheus made of them, beside what the tracker makes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from countermon.audit.model import (
    SOUND,
    SUSPECT,
    UNKNOWN,
    WRONG,
    MonthAudit,
    Months,
    Picture,
    SeriesAudit,
    Span,
)
from countermon.core.physics import NARROW_BITS
from countermon.core.reading import BYTES, SIDE_NAMES, SIDES, Reading
from countermon.core.settings import Settings
from countermon.core.state import Direction
from countermon.core.tracker import Tracker

MS_NS = 1_000_000

EXPLANATIONS = {
    "wrap": "the counter wrapped, and Prometheus took that for a restart",
    "bad_reading": "a sample was wrong, and Prometheus counted the way back from it",
    "hidden_wraps": "the packet counts suggest that wraps passed between two scrapes",
}


@dataclass(slots=True)
class _Tally:
    """Since the first reading."""

    counted: int = 0
    total: int = 0
    wraps: int = 0
    probably_missed: int = 0
    possibly_missed: int = 0
    possibly_if_narrow: int = 0
    suspect_ms: int = 0

    def doubt(self, is_wide: bool) -> int:
        withdrawn = self.possibly_if_narrow if is_wide else 0
        return max(self.possibly_missed - withdrawn, self.probably_missed)


class _Side:
    """One direction's accounts."""

    def __init__(self) -> None:
        self.value: int | None = None
        self.samples = self.counted = 0
        self.tally = _Tally()
        self.months: dict[str, _Tally] = {}  # at the end of each
        self.first_ms: dict[str, int] = {}  # by the keys of EXPLANATIONS
        self.bins: dict[int, tuple[int, int]] = {}  # counted and total, at the end of each
        self.suspect: list[Span] = []

    def book(self, known: Direction, total: int, start_ms: int, end_ms: int) -> bool:
        """Takes the steps in this period. True if they were miscounted."""
        old = self.tally
        new = self.tally = _Tally(
            self.counted,
            total,
            known.wraps,
            known.probably_missed,
            known.possibly_missed,
            known.possibly_if_narrow,
            old.suspect_ms,
        )
        excess = (new.counted - old.counted) - (new.total - old.total)
        causes = {
            # Whatever hid in the step, the truth differs from the total by whole wraps.
            "wrap": new.wraps > old.wraps and excess != 0,
            "bad_reading": new.wraps == old.wraps
            and excess > new.possibly_missed - old.possibly_missed,
            "hidden_wraps": max(known.hidden_ns or 0, known.suspect_ns or 0) > start_ms * MS_NS,
        }
        for cause in filter(causes.get, causes):
            self.first_ms.setdefault(cause, end_ms)
        miscounted = any(causes.values())
        new.suspect_ms += (end_ms - start_ms) * miscounted
        return miscounted


class Ledger:
    """One interface. With `bin_ms`, it keeps what a plot needs."""

    def __init__(self, settings: Settings, months: Months, bin_ms: int | None) -> None:
        self._tracker, self._months, self._bin_ms = Tracker(settings), months, bin_ms
        self._sides = [_Side() for _ in SIDES]
        self._first_ms = self._booked_ms = self._last_ms = 0
        self._booked_until_ms = 0  # the end of the month or bin under way
        self._is_plain = True  # the steps since the last booking were plain growth

    def add(self, readings: Iterable[Reading]) -> None:
        tracker, sides = self._tracker, list(enumerate(self._sides, BYTES))
        for reading in readings:
            time_ms, values = reading.time_ns // MS_NS, reading.values
            if not tracker.started:
                self._first_ms = self._booked_ms = self._last_ms = time_ms
            fell = any((values[n] or 0) < (side.value or 0) for n, side in sides)
            if self._is_plain and (fell or time_ms > self._booked_until_ms):
                self._book()
                self._booked_until_ms = self._next_edge_ms(time_ms)
            for index, side in sides:
                if (value := values[index]) is not None:
                    if side.value is not None:  # Prometheus's rule, without its extrapolation
                        side.counted += value - side.value if value >= side.value else value
                    side.value, side.samples = value, side.samples + 1
            self._last_ms = time_ms
            if tracker.update(reading) or fell or tracker.state.waiting or tracker.state.in_gap:
                self._is_plain = False
            # Both counts must cover the same steps, so nothing is booked while readings wait.
            if not self._is_plain and not tracker.state.waiting:
                self._book()

    def _next_edge_ms(self, time_ms: int) -> int:
        month_end_ms = self._months.at(time_ms - 1)[0].end_ms
        return (
            min(month_end_ms, time_ms + -time_ms % self._bin_ms) if self._bin_ms else month_end_ms
        )

    def _book(self) -> None:
        """A step belongs to the month in which it ends."""
        start_ms, end_ms, self._is_plain = self._booked_ms, self._last_ms, True
        if not self._tracker.started or start_ms == end_ms == self._first_ms:
            return
        state, month = self._tracker.state, self._months.at(end_ms - 1)[1]
        for side, known, total in zip(
            self._sides, state.directions, state.byte_totals, strict=True
        ):
            miscounted = side.book(known, total, start_ms, end_ms)
            side.months[month] = side.tally
            if self._bin_ms:
                side.bins[(end_ms - 1) // self._bin_ms] = side.counted, total
                if miscounted:
                    near = side.suspect and start_ms - 1000 * side.suspect[-1][1] < self._bin_ms
                    start = side.suspect.pop()[0] if near else start_ms / 1000
                    side.suspect.append((start, end_ms / 1000))
        self._booked_ms = end_ms

    def finish(self, name: str) -> list[SeriesAudit]:
        """One for each direction that had samples."""
        self._tracker.finish()
        self._book()
        return [self._audit(name, n) for n, side in enumerate(self._sides) if side.samples]

    def _audit(self, name: str, index: int) -> SeriesAudit:
        side, width = self._sides[index], self._tracker.state.directions[index].width
        if side.samples < 2:
            return SeriesAudit(name, SIDE_NAMES[index], UNKNOWN, None, [])
        is_wide, causes = width.bits > NARROW_BITS, side.first_ms
        if is_wide:
            causes.pop("hidden_wraps", None)
        proven = "bad_reading" in causes or ("wrap" in causes and width.narrow)
        months = [
            MonthAudit(
                month,
                new.counted - old.counted,
                new.total - old.total,
                new.total - old.total + max(new.doubt(is_wide) - old.doubt(is_wide), 0),
                round((new.suspect_ms - old.suspect_ms) / 1000) if causes else 0,
            )
            for (_, old), (month, new) in pairwise([("", _Tally()), *side.months.items()])
        ]
        return SeriesAudit(
            name,
            SIDE_NAMES[index],
            WRONG if proven else SUSPECT if causes else SOUND,
            min(causes.values(), default=None),
            months,
            {cause: EXPLANATIONS[cause] for cause in causes},
            self._picture(side) if self._bin_ms else None,
        )

    def _picture(self, side: _Side) -> Picture:
        length_ms = self._bin_ms or 1
        ends_ms = [min((number + 1) * length_ms, self._last_ms) for number in side.bins]
        edges = [time_ms / 1000 for time_ms in (self._first_ms, *ends_ms)]
        steps = list(pairwise(zip(edges, [(0, 0), *side.bins.values()], strict=True)))
        counted, corrected = (
            [(new[n] - old[n]) / (end - start) for (start, old), (end, new) in steps]
            for n in (0, 1)
        )
        return Picture(edges, counted, corrected, side.suspect if side.first_ms else [])
