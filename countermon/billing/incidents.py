"""Warnings for a period whose usage an incident of the store has lost or moved."""

from collections.abc import Callable, Collection, Iterator, Sequence

from countermon.billing.period import Period
from countermon.store.reader import StoreReader
from countermon.store.records import SLOT_SECONDS, Incident
from countermon.units import format_duration

DRIFT_MS = 30_000
"""A step up to this large mends a clock's drift. It moves only the usage next to it."""

SAME_MOMENT_MS = 2000


def incident_warnings(
    store: StoreReader,
    others: Sequence[StoreReader],
    periods: Collection[Period],
    show: Callable[[int], str],
) -> Iterator[str]:
    """Each goes on from the store's name. `others` of the same host may fill in for a loss."""
    for kind, start_ms, end_ms, _, detail in store.incidents:
        for other in sorted(others, key=lambda other: other.began_ms) if kind == "loss" else ():
            if other.began_ms <= end_ms and (not start_ms or other.began_ms <= start_ms):
                start_ms = max(start_ms, other.committed_ms)
        if start_ms >= end_ms or not _overlaps(periods, start_ms, end_ms):
            continue
        when = f"from {show(start_ms)} to" if start_ms else "before"
        if kind == "loss":
            # A copy of this very store would go separate ways, and be passed over.
            how = "read it on its own" if start_ms else "add it with --state.dir"
            yield (
                f"may lack usage {when} {show(end_ms)}, because {detail}; "
                f"if you have a copy with that time, {how}"
            )
        elif kind == "merged":
            yield (
                f"could not be written {when} {show(end_ms)}; "
                "that usage is whole, but its times are less exact, and some events were dropped"
            )
    steps = [incident for incident in store.incidents if incident.kind == "clock_step"]
    if moved := list(steps_that_moved_usage(steps, periods)):
        largest = max(moved, key=lambda step: abs(step.step_ms))
        more = f", and {len(moved) - 1} more times" if len(moved) > 1 else ""
        yield (
            f"may have usage in the wrong period: its clock stepped from {show(largest.end_ms)} "
            f"to {show(largest.end_ms + largest.step_ms)}{more}"
        )
    elif abs(store.clock_ahead_ms) > SLOT_SECONDS * 1000:
        off = format_duration(abs(store.clock_ahead_ms) / 1000)
        yield f"may have usage in the wrong period: its daemon's clock is {off} away from ours"


def steps_that_moved_usage(
    steps: Sequence[Incident], periods: Collection[Period]
) -> Iterator[Incident]:
    """The latest clock is taken to be right, so a clock that comes back clears the time before."""
    error_ms, next_start_ms = 0, 0
    for step in reversed(steps):
        before_ms, after_ms = step.end_ms, step.end_ms + step.step_ms
        if abs(after_ms - next_start_ms) > SAME_MOMENT_MS:
            error_ms = 0  # the next step was in another boot
        next_start_ms = step.start_ms
        if abs(step.step_ms) <= DRIFT_MS:
            if any((a <= before_ms < b) != (a <= after_ms < b) for a, b in periods):
                yield step
            continue
        error_ms += step.step_ms
        stretches = [(before_ms, before_ms), (after_ms, after_ms)]
        if abs(error_ms) > DRIFT_MS:  # where its usage stands, and where it belongs
            stretches += [(step.start_ms + by, before_ms + by) for by in (0, error_ms)]
        if any(_overlaps(periods, start_ms, end_ms + 1) for start_ms, end_ms in stretches):
            yield step


def _overlaps(periods: Collection[Period], start_ms: int, end_ms: int) -> bool:
    return any(start_ms < period.end_ms and period.start_ms < end_ms for period in periods)
