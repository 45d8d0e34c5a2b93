"""The evidence for one byte counter's width."""

from dataclasses import dataclass
from typing import NamedTuple

from countermon.core.physics import (
    LARGEST_PACKET_BYTES,
    MOST_QUEUES,
    NARROW_BITS,
    NARROW_MODULUS,
    SMALLEST_PACKET_BYTES,
    WIDE_BITS,
)
from countermon.core.reading import Hints
from countermon.core.settings import Settings

FEWEST_PACKETS_TO_WRAP = NARROW_MODULUS // LARGEST_PACKET_BYTES

ABSURD_PACKETS = 1 << 56
"""Centuries at any rate: such a count is a failed read."""

MOST_REAL_QUEUES = 4096
"""Linux allows a device no more."""

LASTING_SHORTAGE = 2
"""Too few bytes in one reading may be a torn read; in two, the finding stays."""

DECLARED = ("configured", "type")
"""The bases that the config or the agent states, and that no reading revises."""


class KnownWidth(NamedTuple):
    bits: int | None = None
    basis: str | None = None
    queues: int | None = None


def too_few_bytes(octets: int, packets: int) -> bool:
    """So many packets cannot fit in so few bytes: the byte count has wrapped."""
    return (
        FEWEST_PACKETS_TO_WRAP <= packets < ABSURD_PACKETS
        and 0 < octets < packets * SMALLEST_PACKET_BYTES
    )


UNKNOWN = KnownWidth()


@dataclass(slots=True)
class Width:
    observed_max: int = 0
    top: int = 0  # the maximum, leaving out values from before a revision
    proven_wide: bool = False
    wrap_bits: int | None = None
    wrapped_from: int = 0  # the highest value seen just before a wrap
    shortages: int = 0  # readings in a row with too few bytes for their packets
    source_queues: int = 0
    type_bits: int | None = None
    evidence: tuple[int, int] | None = None  # a wrap's two values, or bytes and packets
    finding: KnownWidth = UNKNOWN

    @property
    def bits(self) -> int:
        """The width to reckon with: 32 while it is unknown."""
        return self.finding.bits or NARROW_BITS

    @property
    def narrow(self) -> bool:
        return self.finding.bits is not None and self.finding.bits < WIDE_BITS

    @property
    def declared(self) -> bool:
        return self.finding.basis in DECLARED

    def wide_from(self, settings: Settings) -> int:
        """The least value that no sum of 32-bit queues reaches."""
        queues = settings.queues or self.source_queues or MOST_QUEUES
        # A wrap seen high up shows that there are more queues than were assumed.
        beyond_wraps = 2 * self.wrapped_from if self.wrap_bits == NARROW_BITS else 0
        return max(queues * NARROW_MODULUS, beyond_wraps)

    def next_news(self, octets: int, packets: int, settings: Settings) -> int:
        """The least value above `octets` that could change the finding, as the counter grows."""
        if self.shortages < LASTING_SHORTAGE and (
            self.shortages or octets < packets * SMALLEST_PACKET_BYTES
        ):
            return octets
        next_queue = ((self.top >> self.bits) + 1) << self.bits
        if not self.proven_wide:
            return min(next_queue, self.wide_from(settings))
        return min(next_queue, 1 << (self.wrap_bits or WIDE_BITS))

    def observe(self, octets: int, packets: int | None, hints: Hints, settings: Settings) -> None:
        self.note_value(octets)
        if hints.queues and self.source_queues < hints.queues <= MOST_REAL_QUEUES:
            self.source_queues = hints.queues
        self.type_bits = hints.type_bits
        if not self.proven_wide and octets >= self.wide_from(settings):
            self.proven_wide, self.wrap_bits = True, None
        elif self.wrap_bits and self.proven_wide and octets >> self.wrap_bits:
            self.wrap_bits = None
        if self.shortages < LASTING_SHORTAGE:
            if packets is None or not too_few_bytes(octets, packets):
                self.shortages = 0
            else:
                self.note_shortage(octets, packets, self.shortages + 1)
        self.conclude(settings)

    def note_value(self, octets: int) -> None:
        if octets > self.top:
            self.top, self.observed_max = octets, max(self.observed_max, octets)

    def note_shortage(self, octets: int, packets: int, count: int = LASTING_SHORTAGE) -> None:
        self.shortages = count
        if self.wrap_bits is None:
            self.evidence = (octets, packets)

    def note_wrap(self, bits: int, before: int, after: int) -> None:
        if bits == NARROW_BITS and self.proven_wide:
            # An agent that stops widening falls from a height that no queue explains.
            widened = before - after > MOST_QUEUES * NARROW_MODULUS
            self.top = self.wrapped_from = after if widened else before
            self.proven_wide = False
        else:
            self.wrapped_from = max(self.wrapped_from, before)
        self.wrap_bits, self.evidence = bits, (before, after)

    def conclude(self, settings: Settings) -> None:
        bits: int | None
        if settings.width_bits:
            bits, basis = settings.width_bits, "configured"
        elif self.type_bits == NARROW_BITS:
            bits, basis = NARROW_BITS, "type"
        elif self.wrap_bits:
            bits, basis = self.wrap_bits, "wrap"
        elif self.proven_wide:
            bits, basis = WIDE_BITS, "maximum"
        elif self.shortages:
            bits, basis = NARROW_BITS, "packets"
        else:
            bits, basis = None, None
        queues = self.queues_at(bits, settings.queues or self.source_queues or None)
        if self.finding != (bits, basis, queues):
            self.finding = KnownWidth(bits, basis, queues)

    def queues_at(self, bits: int | None, stated: int | None) -> int | None:
        """A narrow counter has at least as many as its highest value needs."""
        if bits is not None and bits < WIDE_BITS:
            return max(stated or 1, (self.top >> bits) + 1)
        return stated
