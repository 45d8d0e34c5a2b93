"""A step is the time between two readings: how long it was, and what the source says of it."""

from collections.abc import Sequence
from itertools import pairwise

from countermon.core.physics import (
    LONGEST_CACHE_NS,
    MOST_SKEW_BYTES,
    NARROW_MODULUS,
    SKEW_NS,
)
from countermon.core.reading import BYTES, PACKETS, SIDES, Reading
from countermon.core.settings import Settings
from countermon.core.signals import Signal, carrier_changes, restart_signal
from countermon.core.state import TrackerState


def onward(old: int, new: int) -> int:
    """The least that a counter of any width gained, if it did not restart."""
    return new - old if new >= old else (new - old) % NARROW_MODULUS


def pair(old: Reading, new: Reading, index: int) -> tuple[int, int] | None:
    """A counter's two values, if they can be subtracted."""
    before, after = old.values[index], new.values[index]
    if before is None or after is None:
        return None
    if old.hints is not new.hints and (
        (index - BYTES in SIDES and old.hints.byte_columns != new.hints.byte_columns)
        or (index - PACKETS in SIDES and old.hints.packet_columns != new.hints.packet_columns)
    ):
        return None
    return before, after


def is_cached(settings: Settings, reading: Reading) -> bool:
    """An agent has a cache and the kernel has none. A log has one if it is of an agent."""
    if settings.cache_ns is None:
        hints = reading.hints
        return hints.agent_uptime_ticks is not None or hints.agent_index is not None
    return settings.cache_ns > 0


class Step:
    """`later` are the readings after `new` that may serve as evidence."""

    def __init__(
        self,
        state: TrackerState,
        settings: Settings,
        old: Reading,
        new: Reading,
        later: Sequence[Reading] = (),
    ) -> None:
        self.state, self.settings, self.old, self.new, self.later = state, settings, old, new, later
        self.is_next = old.values is state.values  # it begins at the last counted reading
        self.cached = is_cached(settings, new)
        # netback, read in one piece. It never shows a wrong value.
        self.faithful = new.hints.queues is not None and new.hints.carrier is not None
        self.signal = restart_signal(old.hints, new.hints, new.time_ns - old.time_ns)
        self.carrier_changes = 0
        if self.signal is Signal.CARRIER:
            self.carrier_changes = carrier_changes(old.hints, new.hints)
        self.byte_pairs = pair(old, new, BYTES), pair(old, new, BYTES + 1)

        limit, elapsed_ns = state.limit, new.time_ns - old.time_ns + old.age_ns
        stale_ns, repeated_ns = self._stale_ns(), self._repeated_ns()
        self.cap = limit.bytes_in(elapsed_ns + stale_ns)  # the most that can have passed
        self.reach = limit.reach(elapsed_ns + max(stale_ns, repeated_ns))  # the most that may show
        self.skew = min(limit.bytes_in(SKEW_NS), MOST_SKEW_BYTES)  # of the bytes and the packets
        if repeated_ns and any(p and p[1] - p[0] > self.cap for p in self.byte_pairs):
            self.cap = max(self.cap, limit.bytes_in(elapsed_ns + repeated_ns))  # it was a cache
        elif settings.cache_ns == 0:
            repeated_ns = 0
        self.traffic_ns = elapsed_ns + repeated_ns  # over which the bytes passed

    def _stale_ns(self) -> int:
        """A cached value was read after the last poll that showed another."""
        if not self.cached:
            return 0
        if self.is_next and self.state.before_move_ns is not None:
            return min(LONGEST_CACHE_NS, self.old.time_ns - self.state.before_move_ns)
        return LONGEST_CACHE_NS

    def _repeated_ns(self) -> int:
        """Any source may have been repeating an old value, and then this step catches up."""
        repeated_ns = self.old.time_ns - self.state.moved_ns if self.is_next else 0
        return repeated_ns if repeated_ns <= LONGEST_CACHE_NS else 0

    @property
    def complete(self) -> bool:
        """The new reading has every counter that the old one had."""
        old, new = self.old, self.new
        columns = old.hints.byte_columns, old.hints.packet_columns
        if None not in new.values and columns == (new.hints.byte_columns, new.hints.packet_columns):
            return True
        return all(value is None or pair(old, new, i) for i, value in enumerate(old.values))

    @property
    def silent_before(self) -> bool:
        """The link was off at the old reading, so that was its final one before any restart."""
        return (
            self.old.hints.carrier == 0
            and self.carrier_changes <= 1
            and (self.signal is not Signal.NEW_INTERFACE or not any(self.new.values))
            and not self.state.moves_without_carrier
        )

    def hint_nearby(self, fallen: Sequence[int]) -> bool:
        """The sign of a restart may come a little before these sides fall, or a little after."""
        if not fallen:
            return False
        due_ns = self.state.restart_due_ns
        if due_ns is not None and self.old.time_ns <= due_ns:
            return True
        # An agent may refresh the packets after the bytes.
        for old, new in pairwise((self.new, *self.later)) if self.cached else ():
            packets = (pair(old, new, PACKETS + side) for side in fallen)
            soon = old.time_ns - self.new.time_ns <= LONGEST_CACHE_NS
            if soon and all(values and values[1] < values[0] for values in packets):
                return True
        return False
