"""Remembers where counters stood before a restart or a shift, in case they come back to it."""

from collections.abc import Sequence

from countermon.core.evidence import Change
from countermon.core.explanations import RESTARTED, RETURNED, SHIFTED, WENT_ON, Case
from countermon.core.reading import BYTES
from countermon.core.state import Counts, FormerLevel

DIP_STEPS = 16
"""A level that was left without a reason is remembered while the counter moves this often."""

MOST_LEVELS = 5


def revise_levels(case: Case, totals: Counts, unbilled: Sequence[Change]) -> None:
    """`totals` are from before the step. `unbilled` fell, or were billed less than they rose."""
    likeliest = case.likeliest
    for change in case.changes:
        levels, doubt = change.known.former_levels, change.known.possibly_missed
        if likeliest is RESTARTED and case.restart_announced:
            levels.clear()
        elif change.way_back and change.way_back.reached:
            del levels[levels.index(change.way_back.level) :]
        elif change.way_back:
            change.way_back.level.steps_left = 1
        elif change.gain:
            for level in levels:
                level.steps_left -= likeliest is WENT_ON or level.left_without_a_reason
            levels[:] = [level for level in levels if level.steps_left]
            if likeliest is RESTARTED and change.fell and _may_be_stale(change):
                levels.append(FormerLevel(case.step.old, totals, doubt, steps_left=1))
            elif likeliest in (SHIFTED, RETURNED) and change in unbilled:
                levels.append(FormerLevel(case.step.old, totals, doubt, DIP_STEPS))
        del levels[1:-MOST_LEVELS]


def _may_be_stale(change: Change) -> bool:
    """A zero, or a value that only repeats, does not show that the counter counts on from it."""
    later = (reading.values[BYTES + change.side] for reading in change.step.later[:2])
    return not change.new or all(value == change.new for value in later)
