"""What the daemon hands to the store. Times are Unix milliseconds."""

from collections.abc import Sequence
from typing import NamedTuple

SLOT_SECONDS = 300


class Span(NamedTuple):
    """Traffic of one guest NIC over a stretch of time, in the guest's direction.

    The store splits it by time among the slots that it touches, and adds it to them.
    """

    target: str  # "local", or the SNMP target that stands for another host
    guest: str  # the guest key; the interface's name if the guest is not known
    known: bool
    nic: str
    start_ms: int
    end_ms: int
    covered_ms: int  # how much of the stretch was watched
    sent: int
    received: int
    sent_probably_missed: int  # the estimate less the total
    received_probably_missed: int
    sent_possibly_missed: int  # the upper bound less the total
    received_possibly_missed: int


class GuestName(NamedTuple):
    """What a guest key stands for now."""

    target: str
    guest: str
    name: str
    uuid: str


class Claim(NamedTuple):
    """A name came late: usage listed under `device` since `since_ms` belongs to `guest`."""

    target: str
    device: str
    since_ms: int
    guest: str
    nic: str


class StoredEvent(NamedTuple):
    time_ms: int
    target: str
    device: str
    guest: str  # empty if there is none
    kind: str  # docs/billing.md lists them
    message: str
    elapsed_ms: int  # between the two readings
    before: dict[str, int]  # raw values by counter name
    after: dict[str, int]


class Batch(NamedTuple):
    """Applied in the order of its fields."""

    names: Sequence[GuestName] = ()
    spans: Sequence[Span] = ()
    claims: Sequence[Claim] = ()
    events: Sequence[StoredEvent] = ()
