"""What one netback counter proves of all the others on its host, which share its driver."""

from collections.abc import Iterable
from typing import NamedTuple

from countermon.core.physics import NARROW_BITS, WIDE_BITS
from countermon.core.state import TrackerState

BASES = ("wrap", "maximum", "packets", "configured", "type")
"""The most telling first."""


class Proof(NamedTuple):
    """A counter's own width, and the evidence for it."""

    bits: int
    basis: str
    device: str
    side: int
    evidence: tuple[int, int] | None = None

    def repeats(self, other: "Proof | None") -> bool:
        """It is the same but for its readings, as each wrap after the first is."""
        return other is not None and self._replace(evidence=other.evidence) == other


def proof_of(device: str, state: TrackerState, through_agent: bool) -> Proof | None:
    """The stronger of the two directions'.

    Only the kernel's own readings prove a driver wide: net-snmp can widen one vif, and pass the
    next through raw.
    """
    proofs = []
    for side, direction in enumerate(state.directions):
        width = direction.width
        bits, basis, _ = width.finding
        if bits and basis and (width.narrow or not (through_agent or width.declared)):
            proofs.append(Proof(bits, basis, device, side, width.evidence))
    return strongest(proofs)


def strongest(proofs: Iterable[Proof]) -> Proof | None:
    """The narrowest, since to take a narrow driver for wide would hide lost bytes."""
    return min(proofs, key=lambda proof: (proof.bits, BASES.index(proof.basis)), default=None)


def driver_bits(proof: Proof | None) -> int | None:
    """netback has had only these two widths, so any other is no fact about it."""
    return proof.bits if proof and proof.bits in (NARROW_BITS, WIDE_BITS) else None
