"""When one target was polled, how that went, and how soon each interface needs the next poll."""

import logging

from countermon.core import risk
from countermon.core.physics import WIDE_BITS
from countermon.core.reading import SECOND_NS
from countermon.core.readout import safe_interval_seconds
from countermon.daemon.interface import Interface

log = logging.getLogger(__name__)

GAP_INTERVALS = 3
LEAST_GAP_NS = 5 * SECOND_NS
"""Time without a poll counts as unwatched beyond both of these."""

POLLS_PER_WRAP = 4
"""A counter near its limit is polled this often in the time that it takes to wrap."""


class Schedule:
    def __init__(self, target: str, interval_ns: int, shortest_interval_ns: int) -> None:
        self._target, self._shortest_interval_ns = target, shortest_interval_ns
        self.interval_ns = interval_ns  # as configured
        self.fast_polled: dict[Interface, int] = {}  # with the interval that each needs
        self.needs_every_poll: set[Interface] = set()  # even those at which it stood still
        self.polled_ns: int | None = None  # the last full poll that read anything
        self.fast_polled_ns = 0
        self.stood_ns: int | None = None  # a bulk read leaves out what stood still until then
        self.error: str | None = "not polled yet"
        self.failures = 0
        self.duration_ns = 0

    @property
    def present_interval_ns(self) -> int:
        return min(self.fast_polled.values(), default=self.interval_ns)

    @property
    def read_ns(self) -> int | None:
        """When any interface was last read."""
        return self.polled_ns and max(self.polled_ns, self.fast_polled_ns or self.polled_ns)

    def ends_a_gap(self, time_ns: int) -> bool:
        return self.polled_ns is not None and self.is_gap(time_ns - self.polled_ns)

    def is_gap(self, elapsed_ns: int) -> bool:
        return elapsed_ns > LEAST_GAP_NS and elapsed_ns > GAP_INTERVALS * self.interval_ns

    def note_outcome(self, error: str | None, duration_ns: int) -> None:
        if error != self.error and (error or self.failures):
            level, text = (logging.WARNING, error) if error else (logging.INFO, "polls work again")
            extra = {"target": self._target, "event": "poll"}
            log.log(level, "%s: %s", self._target, text, extra=extra)
        self.failures += error is not None
        self.error, self.duration_ns = error, duration_ns

    def catch_up(self, interface: Interface) -> None:
        """Tell its tracker of the polls at which it stood still."""
        if self.stood_ns is not None:
            interface.tracker.stand_until(self.stood_ns)

    def set_pace(self, interface: Interface) -> float | None:
        """Gives the interface's safe interval in seconds, unless it is too wide to wrap."""
        self.forget(interface)
        tracker, safe_seconds = interface.tracker, None
        if any(direction.bits < WIDE_BITS for direction in tracker.state.directions):
            safe_seconds = safe_interval_seconds(tracker, tracker.state.time_ns)
            if self.interval_ns / SECOND_NS >= risk.WARNING_RISK * safe_seconds:
                needed_ns = int(safe_seconds * SECOND_NS / POLLS_PER_WRAP)
                needed_ns = max(needed_ns, self._shortest_interval_ns)
                self.fast_polled[interface] = min(needed_ns, self.interval_ns)
        if tracker.needs_repeats or interface in self.fast_polled:
            self.needs_every_poll.add(interface)
        return safe_seconds

    def forget(self, interface: Interface) -> None:
        self.fast_polled.pop(interface, None)
        self.needs_every_poll.discard(interface)
