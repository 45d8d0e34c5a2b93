"""The audit of raw readings: what Prometheus made of them, beside what the tracker makes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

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
from countermon.core.reading import BYTES, ERRORS, SIDE_NAMES, SIDES, Reading
from countermon.core.settings import Settings
from countermon.core.state import Direction
from countermon.core.step import onward
from countermon.core.tracker import Tracker

MS_NS = 1_000_000

EXPLANATIONS = {
    "wrap": "the counter wrapped, and Prometheus took that for a restart",
    "bad_reading": "a sample was wrong, and Prometheus counted the way back from it",
    "hidden_wraps": "the packet counts suggest that wraps passed between two scrapes",
}


class _Sample(NamedTuple):
    """Two sums since the first sample."""

    time_ms: int
    counted: int  # by Prometheus's rule, without its extrapolation
    onward: int  # if every fall was a wrap


@dataclass(slots=True)
class _Tally:
    """Since the first sample."""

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

    def __init__(self, months: Months, bin_ms: int | None) -> None:
        self._calendar, self._bin_ms = months, bin_ms
        self.value: int | None = None
        self.samples = self.counted = self.onward = 0
        self.path: list[_Sample] = []  # the last one booked, and those since that matter
        self.tally = _Tally()
        self.months: dict[str, _Tally] = {}  # at the end of each
        self.first_ms: dict[str, int] = {}  # by the keys of EXPLANATIONS
        self.bins: dict[int, tuple[int, int, int]] = {}  # each one's last time, counted and total
        self.suspect: list[Span] = []

    def add(self, value: int | None) -> None:
        if value is not None:
            if (last := self.value) is not None:
                self.counted += value - last if value >= last else value
                self.onward += onward(last, value)
            self.value, self.samples = value, self.samples + 1

    def note(self, time_ms: int) -> None:
        if not self.path or time_ms > self.path[-1].time_ms:
            self.path.append(_Sample(time_ms, self.counted, self.onward))

    def book(self, known: Direction, total: int, until_ms: int) -> None:
        """Takes the steps that the tracker has judged. It may judge several at once."""
        path = [sample for sample in self.path if sample.time_ms <= until_ms]
        if len(path) < 2:
            return
        del self.path[: len(path) - 1]
        first, last, before = path[0], path[-1], self.tally
        after = _Tally(
            last.counted,
            total,
            known.wraps,
            known.probably_missed,
            known.possibly_missed,
            known.possibly_if_narrow,
        )
        is_hiding = max(known.hidden_ns or 0, known.suspect_ns or 0) > first.time_ms * MS_NS
        # Only if all of them went on can the total be shared out among the steps.
        went_on = total - before.total == last.onward - first.onward
        for old, new in pairwise(path if went_on else [first, last]):
            share = replace(before, counted=new.counted, total=total - (last.onward - new.onward))
            tally = after if new is last else share
            excess = (tally.counted - self.tally.counted) - (tally.total - self.tally.total)
            # Whatever hid in a step that wrapped, the truth is the total plus whole wraps.
            cause: str | None
            if excess and after.wraps > before.wraps:
                cause = "wrap"
            elif excess > after.possibly_missed - before.possibly_missed:
                cause = "bad_reading"
            else:
                cause = "hidden_wraps" if is_hiding else None
            if cause:
                self.first_ms.setdefault(cause, new.time_ms if went_on else path[1].time_ms)
            self._enter(tally, old.time_ms, new.time_ms, bool(cause))

    def _enter(self, tally: _Tally, start_ms: int, end_ms: int, miscounted: bool) -> None:
        """A step belongs to the month in which it ends."""
        tally.suspect_ms = self.tally.suspect_ms + (end_ms - start_ms) * miscounted
        self.tally = self.months[self._calendar.at(end_ms - 1)[1]] = tally
        if self._bin_ms:
            self.bins[(end_ms - 1) // self._bin_ms] = end_ms, tally.counted, tally.total
            if miscounted:
                near = self.suspect and start_ms - 1000 * self.suspect[-1][1] < self._bin_ms
                start = self.suspect.pop()[0] if near else start_ms / 1000
                self.suspect.append((start, end_ms / 1000))


class Ledger:
    """One interface. With `bin_ms`, it keeps what a plot needs.

    Plain growth is booked only at the end of a month or a bin, and all else as it is judged.
    """

    def __init__(self, settings: Settings, months: Months, bin_ms: int | None) -> None:
        self._tracker, self._months, self._bin_ms = Tracker(settings), months, bin_ms
        self._sides = [_Side(months, bin_ms) for _ in SIDES]
        self._first_ms = self._last_ms = self._edge_ms = 0

    def add(self, readings: Iterable[Reading]) -> None:
        tracker, (rx, tx) = self._tracker, self._sides
        for reading in readings:
            time_ms = reading.time_ns // MS_NS
            rx_value, tx_value = reading.values[BYTES:ERRORS]
            if not tracker.started:
                self._first_ms = self._last_ms = time_ms
                rx.note(time_ms)
                tx.note(time_ms)
            fell = (rx_value or 0) < (rx.value or 0) or (tx_value or 0) < (tx.value or 0)
            if fell or time_ms > self._edge_ms:
                self._book()
                self._edge_ms = self._next_edge_ms(time_ms)
            events, state = tracker.update(reading), tracker.state
            is_plain = not (events or fell or state.waiting or state.in_gap or len(rx.path) > 1)
            if not is_plain:
                rx.note(self._last_ms)
                tx.note(self._last_ms)
            rx.add(rx_value)
            tx.add(tx_value)
            self._last_ms = time_ms
            if not is_plain:
                self._book()

    def _next_edge_ms(self, time_ms: int) -> int:
        end_ms = self._months.at(time_ms - 1)[0].end_ms
        return min(end_ms, time_ms + -time_ms % self._bin_ms) if self._bin_ms else end_ms

    def _book(self) -> None:
        if self._tracker.started:
            state = self._tracker.state
            for index, side in enumerate(self._sides):
                side.note(self._last_ms)
                side.book(state.directions[index], state.byte_totals[index], state.time_ns // MS_NS)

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
        points = [(self._first_ms, 0, 0), *side.bins.values()]
        counted, corrected = (
            [1000 * (new[n] - old[n]) / (new[0] - old[0]) for old, new in pairwise(points)]
            for n in (1, 2)
        )
        edges = [time_ms / 1000 for time_ms, _, _ in points]
        return Picture(edges, counted, corrected, side.suspect if side.first_ms else [])
