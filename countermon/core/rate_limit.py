"""`max_rate`, and how traffic that exceeds it raises it."""

from dataclasses import dataclass

from countermon.core.physics import LATE_VALUE_NS
from countermon.core.reading import SECOND_NS

JITTER = 1.1
"""Time stamps are a little off, so a full link can seem this much over its limit."""

HEADROOM = 2
"""Traffic over the limit raises it to this many times its own rate."""


@dataclass(slots=True)
class RateLimit:
    configured: int = 0  # bytes a second
    raised_to: int = 0
    exceeded: bool = False  # by the last step

    @property
    def bytes_per_second(self) -> int:
        return max(self.configured, self.raised_to)

    def bytes_in(self, elapsed_ns: int) -> int:
        return -(-self.bytes_per_second * elapsed_ns // SECOND_NS)

    def reach(self, elapsed_ns: int) -> int:
        """The most that a step may show, allowing for a wrong time stamp."""
        return self.bytes_in(int(elapsed_ns * JITTER) + LATE_VALUE_NS)

    def learn(self, octets: int, elapsed_ns: int, cap: int) -> bool:
        """Take note of a step's counted bytes, beside its cap. True if that raised the limit."""
        again = self.exceeded
        self.exceeded = elapsed_ns > 0 and octets > cap * JITTER
        # One step a little over may only have a late time stamp.
        if not self.exceeded or not (again or octets > self.reach(elapsed_ns)):
            return False
        self.raised_to, self.exceeded = HEADROOM * octets * SECOND_NS // elapsed_ns, False
        return True
