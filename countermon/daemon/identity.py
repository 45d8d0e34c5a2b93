"""Which interface a reading belongs to. Names and indexes change hands, and interfaces return."""

from dataclasses import dataclass
from enum import Enum, auto

from countermon.core.reading import SECOND_NS
from countermon.core.signals import Signal, restart_signal
from countermon.daemon.interface import Interface
from countermon.daemon.newcomers import Departed, Newcomers
from countermon.sources.poll import Sample

LINGER_NS = 15 * SECOND_NS
UNSCRAPED_LINGER_NS = 300 * SECOND_NS
MOST_LINGERING = 1000
"""An interface that is gone stays on show until its last bytes have been scraped."""


class Identity(Enum):
    SAME = auto()
    SUCCESSOR = auto()  # a certainly new interface took the name, so the name's totals go on
    STRANGER = auto()  # one with a past of its own took the name, so they end
    NEW = auto()  # nothing is followed under this name


@dataclass(frozen=True)
class SourceMemory:
    """What it takes to recognise a source and its interfaces after a restart of the daemon."""

    address: str  # saved interfaces are of use only while this stays the same
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    highest_index: int | None = None
    departed: tuple[Departed, ...] = ()
    same_host: bool = False
    host_boot_id: str | None = None


class Interfaces:
    """Those of one target, by name."""

    def __init__(self) -> None:
        self.present: dict[str, Interface] = {}
        self.gone: dict[str, Interface] = {}  # oldest first
        self.newcomers = Newcomers()
        self.booted_ns = -(1 << 63)  # of the polled host, once it is seen to have rebooted
        self.scraped_ns = 0

    def identify(self, sample: Sample, absent_ns: int | None, replaced: bool) -> Identity:
        """`absent_ns` is given if it has come since then; `replaced`, if the source knows that."""
        known = self.present.get(sample.device)
        if known is None:
            return Identity.SAME if self._bring_back(sample) else Identity.NEW
        signal = restart_signal(known.hints, sample.reading.hints, 0)
        if not replaced and signal is not Signal.NEW_INTERFACE:
            return Identity.SAME
        self._note_departure(known)
        past = sample.reading.values if absent_ns is None else self.newcomers.brought_along(sample)
        return Identity.STRANGER if any(past) else Identity.SUCCESSOR

    def _note_departure(self, interface: Interface) -> None:
        last = interface.tracker.latest
        if last.time_ns > self.booted_ns:  # nothing comes back from an earlier boot
            self.newcomers.note_departure(interface.device, last, interface.info)

    def _bring_back(self, sample: Sample) -> bool:
        """One that is back with its counters as it left them was only away."""
        interface = self.gone.pop(sample.device, None)
        if interface is None:
            return False
        old, new = interface.hints, sample.reading.hints
        if restart_signal(old, new, 0) is Signal.NEW_INTERFACE:
            return False
        pairs = zip(interface.tracker.state.values, sample.reading.values, strict=True)
        fell = any((after or 0) < (before or 0) for before, after in pairs)
        if old.agent_index != new.agent_index or (old.ifindex is None and fell):
            return False
        interface.gone_ns = None
        self.add(interface)
        return True

    def add(self, interface: Interface) -> None:
        self.gone.pop(interface.device, None)
        self.present[interface.device] = interface

    def remove(self, interface: Interface, time_ns: int) -> None:
        del self.present[interface.device]
        self._note_departure(interface)
        interface.gone_ns = time_ns
        if not interface.awaiting_zero:
            self.gone[interface.device] = interface

    def expire(self, time_ns: int) -> None:
        while self.gone:
            device, interface = next(iter(self.gone.items()))
            gone_ns = interface.gone_ns or 0
            linger_ns = LINGER_NS if self.scraped_ns >= gone_ns else UNSCRAPED_LINGER_NS
            if time_ns - gone_ns < linger_ns and len(self.gone) <= MOST_LINGERING:
                return
            del self.gone[device]
