"""Keeps each interface's rate history and week of peaks, and finds the peak to judge by."""

from collections.abc import Iterable

from countermon.core.reading import SECOND_NS, SIDES
from countermon.daemon.interface import Interface
from countermon.daemon.week_peaks import LEAST_BYTES_PER_SECOND, WINDOWS_NS, WeekPeaks

SAME_PEAK = 0.99
"""Two rates this close are one peak, measured over slightly different windows."""

_LAST_TIMESTAMP = (1 << 32) - 1


def _timestamp(time_ns: int, wall_offset_ns: int) -> int:
    return min(max((time_ns + wall_offset_ns) // SECOND_NS, 0), _LAST_TIMESTAMP)


def mark_rates(interfaces: Iterable[Interface], time_ns: int, wall_offset_ns: int) -> bool:
    """True if a new peak should be saved without waiting for the next commit."""
    notable = False
    for interface in interfaces:
        state, history = interface.tracker.state, interface.history
        # Bytes that wait for their verdict would look like a burst once they are counted.
        end_ns = state.time_ns if state.waiting else time_ns
        if history.add(end_ns, state.rates.rx, state.rates.tx) < LEAST_BYTES_PER_SECOND:
            continue
        week = interface.week = interface.week or WeekPeaks()
        rates = [*state.rates.peaks(end_ns), *history.last_means(WINDOWS_NS)]
        if week.add(_timestamp(end_ns, wall_offset_ns), rates):
            interface.revision += 1
            notable = True
    return notable


def highest_peaks(
    interface: Interface, interval_ns: int, time_ns: int, wall_offset_ns: int
) -> tuple[list[float], list[int | None]]:
    """By side, the week's highest mean rate over the interval; and when it was, if that is kept."""
    tracker, now = interface.tracker, _timestamp(time_ns, wall_offset_ns)
    rates, poll_ns = tracker.state.rates, tracker.settings.window_ns
    if interval_ns <= poll_ns:
        recent = rates.peaks(time_ns)
    elif 0 < (seen_ns := time_ns - rates.started_ns) < interval_ns:
        recent = rates.rx * SECOND_NS / seen_ns, rates.tx * SECOND_NS / seen_ns
    else:
        recent = interface.history.peaks(interface.mark(time_ns), interval_ns)
    peaks: list[float] = []
    times: list[int | None] = []
    for side in SIDES:
        kept = interface.week.over(interval_ns, side, poll_ns, now) if interface.week else None
        if kept and kept.bytes_per_second >= SAME_PEAK * recent[side]:
            peaks.append(max(kept.bytes_per_second, recent[side]))
            times.append(kept.timestamp_seconds)
        else:  # it is too new to have been kept, or too low
            peaks.append(recent[side])
            times.append(now if recent[side] >= LEAST_BYTES_PER_SECOND else None)
    return peaks, times
