"""Decides how much of a newcomer's counters was counted since it came.

An interface that appears may be new, or may be back with its past: from another namespace, or in
the table of an agent that left it out. Only one that is certainly new is counted from zero.
"""

from typing import NamedTuple

from countermon.core.reading import BYTES, SIDES, Reading, Values
from countermon.core.state import numbers
from countermon.sources.poll import Info, Sample

MOST_DEPARTED = 1000


class Departed(NamedTuple):
    """An interface as it was last read."""

    device: str
    values: Values
    vif: tuple[int, int] | None = None

    def may_be(self, sample: Sample) -> bool:
        """It has the same name or the same domain, and no counter is lower."""
        vif = sample.info.vif
        named = self.vif == vif if self.vif and vif else self.device == sample.device
        pairs = zip(numbers(self.values), numbers(sample.reading.values), strict=True)
        return named and all(old <= new for old, new in pairs)


class Newcomers:
    def __init__(self, highest_index: int | None = None, departed: tuple[Departed, ...] = ()):
        self.highest_index = highest_index  # interfaces are numbered upwards; None is not known
        self.departed = departed  # oldest first

    def note_departure(self, device: str, last: Reading, info: Info) -> None:
        if any(last.values[BYTES + side] for side in SIDES):
            one = Departed(device, last.values, info.vif)
            others = (each for each in self.departed[1 - MOST_DEPARTED :] if each.device != device)
            self.departed = (*others, one)

    def brought_along(self, sample: Sample) -> Values:
        """What its counters may have held when it came: all zeros if it is certainly new."""
        values, index = sample.reading.values, sample.reading.hints.any_index
        for departed in reversed(self.departed):
            if departed.may_be(sample):
                pairs = zip(numbers(departed.values), values, strict=True)
                return tuple(None if new is None else old for old, new in pairs)
        if index is not None and (self.highest_index is None or index <= self.highest_index):
            return values
        return tuple(None if value is None else 0 for value in values)
