"""What a tracker tells others about the steps that it counts."""

from typing import NamedTuple

from countermon.core.reading import Reading


class Event(NamedTuple):
    """Something to keep as evidence."""

    kind: str  # docs/billing.md lists them
    message: str
    old: Reading
    new: Reading


class CountedStep(NamedTuple):
    """For a plot."""

    old: Reading
    new: Reading
    restarted: bool
    wrapped: tuple[bool, ...]  # by side
    estimates: tuple[int, ...]  # bytes by side, hidden wraps included
