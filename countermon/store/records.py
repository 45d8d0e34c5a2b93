"""What the daemon hands to the store. Times are Unix milliseconds."""

from collections.abc import Sequence
from typing import NamedTuple

SLOT_SECONDS = 300
FOREVER_MS = 2**62


class Span(NamedTuple):
    """Traffic of one guest NIC over a stretch of time, in the guest's direction.

    It is split by time among the slots that it touches. If it is a gap, the store keeps it whole,
    so that reports know which bytes were measured and which were only spread.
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
    listed_ms: int = 0  # tells apart the interfaces that bore one name, if the guest is not known
    name: str = ""  # of the guest at that time
    uuid: str = ""
    gap_from_ms: int | None = None  # if nobody watched: when the gap began, at `start_ms` or before
    max_bytes_per_second: int = 0  # in the gap; 0 if not known
    uplink: bool = False  # it is no guest's, and its directions are the host's


class GuestName(NamedTuple):
    """What a guest key stands for now."""

    target: str
    guest: str
    name: str
    uuid: str


class Claim(NamedTuple):
    """A name came late: usage listed under `device` between these times belongs to `guest`."""

    target: str
    device: str
    since_ms: int
    guest: str
    nic: str
    until_ms: int = FOREVER_MS
    name: str = ""
    uuid: str = ""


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
    uuid: str = ""  # of the guest at that time


class Incident(NamedTuple):
    """Something that befell a store or its host. Reports of the time that it touches warn.

    loss        Usage from `start_ms` to `end_ms` is missing, for the reason in `detail`.
    merged      Usage of that time waited so long for the disk that its spans were merged.
    clock_step  At `end_ms` the clock stepped by `step_ms`. It had run evenly since `start_ms`.
    renamed     The host took another name, as a clone does. `detail` is the old one.
    outage      The target in `detail` was not read from `start_ms` to `end_ms`.
    silence     The same, but it is not over yet.
    """

    kind: str
    start_ms: int
    end_ms: int
    step_ms: int = 0
    detail: str = ""


class Batch(NamedTuple):
    """Its claims apply to its own spans and events, and to all earlier ones."""

    names: Sequence[GuestName] = ()
    spans: Sequence[Span] = ()
    claims: Sequence[Claim] = ()
    events: Sequence[StoredEvent] = ()
    incidents: Sequence[Incident] = ()


class Silence(NamedTuple):
    """The outages that are not over yet. Each commit replaces those of the last."""

    incidents: Sequence[Incident] = ()
    gaps: Sequence[Span] = ()  # with nothing but what may have passed so far


NO_SILENCE = Silence()
