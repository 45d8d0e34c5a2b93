"""What a step adds to the packets, errors and drops. They follow the verdict on the bytes."""

from collections.abc import Mapping

from countermon.core.evidence import carries_on, is_slight
from countermon.core.reading import BYTES, COUNTERS, ERRORS, SIDES
from countermon.core.state import FormerLevel
from countermon.core.step import Step, onward, pair

MINOR_COUNTERS = tuple(index for index in range(len(COUNTERS)) if index - BYTES not in SIDES)

MOST_ERRORS = 1 << 30
"""A larger rise of errors or drops in one step is a failed read."""


def minor_counters_are_sound(step: Step) -> bool:
    """The packets are left to the rules, which weigh them against the bytes."""
    return step.old.values[ERRORS:] == step.new.values[ERRORS:] or all(
        _count(step, index, restarted=False) is not None for index in range(ERRORS, len(COUNTERS))
    )


def count_minor_counters(
    step: Step, restarted: bool, returned_to: Mapping[int, FormerLevel]
) -> list[int]:
    """In the order of `Values`, with 0 for the bytes. `returned_to` is by side."""
    counts, last_seen = [0] * len(COUNTERS), step.state.last_seen
    if restarted:
        last_seen.clear()
    for index in MINOR_COUNTERS:
        old, new = step.old.values[index], step.new.values[index]
        if new is None:
            if old is not None:
                last_seen[index] = old
            continue
        if old is None:  # one that was absent for a while loses nothing
            gain = new - last_seen.pop(index, new)
        elif level := returned_to.get(index % len(SIDES)):
            billed = step.state.totals[index] - level.totals[index]
            gain = new - (level.reading.values[index] or 0) - billed
        else:
            if restarted or old != new:
                counts[index] = _count(step, index, restarted) or 0
            continue
        counts[index] = gain if 0 < gain <= MOST_ERRORS else 0
    return counts


def _count(step: Step, index: int, restarted: bool) -> int | None:
    """None if the counter's change makes no sense."""
    values = pair(step.old, step.new, index)
    if values is None:
        return 0
    old, new = values
    most = MOST_ERRORS if index >= ERRORS else max(step.reach, MOST_ERRORS)
    if restarted and not carries_on(old, new):
        return new if new <= most else None
    gain = onward(old, new)
    wrapped = gain <= MOST_ERRORS if index < BYTES else is_slight(gain, old - new)
    return gain if gain <= most and (new >= old or wrapped) else None
