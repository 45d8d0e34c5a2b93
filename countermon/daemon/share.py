"""An interface's place in the guests' accounts."""

from dataclasses import dataclass
from typing import NamedTuple

from countermon.guests.owners import Owner


class Tally(NamedTuple):
    """An interface's bytes, in the order of a `Span`."""

    rx: int = 0
    tx: int = 0
    rx_probably_missed: int = 0
    tx_probably_missed: int = 0
    rx_possibly_missed: int = 0
    tx_possibly_missed: int = 0

    def reversed(self) -> "Tally":
        """As the other end of the link counts."""
        return Tally._make(self[index ^ 1] for index in range(len(self)))


NO_TALLY = Tally()


class Listing(NamedTuple):
    """A name under which usage stands in the store, for want of a guest."""

    device: str
    since_ms: int
    until_ms: int = 0


@dataclass(slots=True)
class Share:
    booked_ns: int  # the store has been given its traffic until then
    booked: Tally = NO_TALLY  # and this much of it
    billed: bool = False  # its traffic is some guest's, known or not
    billed_elsewhere: bool | None = False  # by another source; None while that is open
    owner: Owner | None = None
    static: bool = False  # its owner is from the config
    base_rx: int = 0  # its totals when its present account took over
    base_tx: int = 0
    name_due_ns: int | None = None  # until when its bytes wait for the name of its guest
    listed_as: tuple[Listing, ...] = ()
    gaps_from_ns: tuple[int, ...] = ()  # the last readings before the gaps that are not booked yet
    arrived_ns: int | None = None  # its first reading, until the bytes that it came with are booked
    held: bool = False  # it came to a Xen host with no sign of a guest, and may be named yet
