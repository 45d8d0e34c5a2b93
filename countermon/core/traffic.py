"""What one direction has carried lately. It is the evidence for or against an odd step."""

from dataclasses import dataclass

from countermon.core.physics import ETHERNET_FRAME_BYTES, SKEW_NS

MEMORY = 0.92
"""The weight that the past keeps at each step with traffic: it fades over a few dozen steps."""

BURST = 3
"""A step is at the usual rate up to this many times the recent peak."""

SAME_PACE = 1.5
"""Two steps have the same pace if their rates are within this factor."""

LARGER_PACKETS = 4
"""Packets are of the usual size up to this many times the recent mean."""

SMALL_PACKET_BYTES = 200

SAME_SIZE = 0.08
"""Two mean packet sizes are the same if they differ by at most this share."""

STEADY_STEPS = 3
"""The packet size is steady once it has been the same for so many steps."""

CHATTER_PACKETS = 10
"""So few in a step are broadcasts and keep-alives. Like an idle step, they teach nothing new."""

TRICKLE = 0.01
"""A step with less than this share of the recent packets does not break a steady size."""


@dataclass(slots=True)
class TrafficModel:
    peak_rate: float = 0.0  # bytes a nanosecond; 0 until there has been traffic
    last_rate: float = 0.0
    octets: float = 0.0  # fading sums over the steps that counted both
    packets: float = 0.0
    same_size_steps: int = 0

    def learn(self, octets: int, packets: int, elapsed_ns: int) -> None:
        """Take a step that had traffic. This runs for every busy interface at every poll."""
        if packets <= CHATTER_PACKETS and 0 < packets <= self.chatter:
            return
        rate = self.last_rate = octets / elapsed_ns
        faded = self.peak_rate * MEMORY
        self.peak_rate = rate if rate > faded else faded
        if packets:
            expected = packets * self.octets
            # The bytes and the packets may be read a moment apart, which tells in a short step.
            if (
                abs(octets * self.packets - expected)
                < (SAME_SIZE + SKEW_NS / elapsed_ns) * expected
            ):
                self.same_size_steps += 1
            elif packets > TRICKLE * self.packets or octets > TRICKLE * self.octets:
                self.same_size_steps = 0
            self.octets = self.octets * MEMORY + octets
            self.packets = self.packets * MEMORY + packets

    @property
    def chatter(self) -> int:
        """The most packets in a step that `learn` passes over."""
        return CHATTER_PACKETS if self.packets else 0

    @property
    def packet_bytes(self) -> float:
        return self.octets / self.packets if self.packets else 0.0

    @property
    def steady(self) -> bool:
        return self.same_size_steps >= STEADY_STEPS

    def usual_rate(self, octets: int, elapsed_ns: int) -> bool:
        return octets <= BURST * self.peak_rate * elapsed_ns

    def same_pace(self, octets: int, elapsed_ns: int) -> bool:
        expected = self.last_rate * elapsed_ns
        return 0 < expected / SAME_PACE <= octets <= expected * SAME_PACE

    def usual_size(self, octets: int, packets: int) -> bool:
        return octets <= packets * max(LARGER_PACKETS * self.packet_bytes, ETHERNET_FRAME_BYTES)

    def fills(self, octets: int, packets: int) -> bool:
        """The packets are not much smaller than usual. Hidden wraps make the usual seem tiny."""
        size = max(self.packet_bytes, SMALL_PACKET_BYTES)
        return self.packets > 0 and packets * size <= LARGER_PACKETS * octets

    def same_size(self, octets: int, packets: int) -> bool:
        expected = packets * (self.octets / self.packets) if self.packets else 0.0
        return abs(octets - expected) < SAME_SIZE * expected
