"""Guests' accounts: whose traffic each interface carries, and what each guest has moved in all.

A guest's total is what its former interfaces moved, kept here, plus what the trackers of its
present ones have counted since they became its own. The same bytes go to the store as spans.

Each byte is in exactly one total. A new vif's bytes wait a little for its guest's name, and after
that count as unattributed. The store is told of a late name too, so a bill is whole.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import sub

from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.core.reading import SECOND_NS
from countermon.daemon.interface import Interface, new_epoch
from countermon.daemon.outbox import Outbox
from countermon.daemon.share import Listing, Tally
from countermon.errors import UserError
from countermon.guests.owners import Directory, Owner
from countermon.store.records import SLOT_SECONDS, Claim, GuestName, Span

log = logging.getLogger(__name__)

NAME_WAIT_NS = 30 * SECOND_NS
NAME_WAIT_POLLS = 4
"""A new vif's bytes wait for the root helper to name it, for the longer of these."""

IDLE_ACCOUNT_NS = 24 * 3600 * SECOND_NS
MOST_IDLE_ACCOUNTS = 2000
"""A stopped guest's exported totals wait this long for its return. The store keeps its usage."""

MOST_FORMER_NAMES = 3

_SLOT_NS = SLOT_SECONDS * SECOND_NS


@dataclass(slots=True, eq=False)
class Account:
    """One NIC of one guest. It owns that NIC's total."""

    owner: Owner
    left_ns: int = 0  # when an interface last left it
    former_sent: int = 0  # through interfaces that it has no more
    former_received: int = 0
    interfaces: list[Interface] = field(init=False, default_factory=list)  # saved on their own

    def total(self) -> tuple[int, int]:
        """The bytes that the guest has sent and received."""
        sent, received = self.former_sent, self.former_received
        for interface in self.interfaces:
            more_sent, more_received = _since_base(interface, interface.tracker.state.byte_totals)
            sent, received = sent + more_sent, received + more_received
        return sent, received


class Accounts:
    """Those of one target."""

    def __init__(self, target: str, config: Config, outbox: Outbox) -> None:
        self._target, self._outbox = target, outbox
        self.by_key: dict[tuple[str, str], Account] = {}  # a guest's key, and a NIC
        self.former_unattributed = 0  # from vifs that have since gone or been named
        self.revision = 0  # rises at any change to those two
        self.directory = Directory(config.guest_key, ())
        self._has_mapping = False
        self._waiting_for_names: set[Interface] = set()
        self.configure(config)

    def configure(self, config: Config) -> None:
        target = self._target
        self.directory.configure(
            config.guest_key, config.static_guests_of(target), config.guest_patterns_of(target)
        )

    def load_mapping(self, text: str) -> None:
        """It applies to each interface at its next `attribute`."""
        try:
            self.directory.load(text)
        except UserError as error:
            log.warning("ignoring the guest mapping of %s: %s", self._target, error)
        else:
            self._has_mapping = True

    def is_static(self, device: str) -> bool:
        return self.directory.configured(device) is not None

    def unattributed(self, interfaces: Iterable[Interface]) -> int:
        """The bytes, both ways, of vifs with no known guest."""
        return self.former_unattributed + sum(
            sum(_since_base(each, each.tracker.state.byte_totals))
            for each in interfaces
            if not each.share.owner and each.share.billed and each.share.name_due_ns is None
        )

    # Whose traffic it is.

    def attribute(self, interface: Interface, time_ns: int, interval_ns: int) -> None:
        """An owner stays when the mapping loses sight of it, but not when the config drops it."""
        share, device, vif = interface.share, interface.device, interface.info.vif
        owner = self.directory.owner(device, vif, interface.hints.any_index)
        if share.billed and (share.billed_elsewhere or (share.static and not owner)):
            self.disown(interface, time_ns)
        if share.held and (self.is_static(device) or share.billed_elsewhere):
            share.held = False
            self.book(interface, time_ns)
        if share.static != self.is_static(device):
            share.static = not share.static
            interface.revision += 1
        if share.billed_elsewhere is not False:
            return
        if not share.billed and (owner or vif):
            self.wait_for_name(interface, time_ns, interval_ns)
        # A gap goes under the name from before it, or a closed period would get a later one.
        waits = share.gaps_from_ns and share.owner and owner and owner.uuid == share.owner.uuid
        if owner and owner != share.owner and not waits:
            self._name(interface, owner, time_ns)

    def wait_for_name(self, interface: Interface, time_ns: int, interval_ns: int) -> None:
        """What it has moved since it was last booked is some guest's."""
        share = interface.share
        wait_ns = max(NAME_WAIT_NS, NAME_WAIT_POLLS * interval_ns) if self._has_mapping else 0
        if share.held and time_ns - share.booked_ns > _SLOT_NS:
            share.gaps_from_ns = (share.booked_ns,)  # when they moved was not kept
        share.billed, share.held, share.name_due_ns = True, False, time_ns + wait_ns
        # It was no guest's until last booked. That is negative just after a restart at zero.
        share.base_rx, share.base_tx = max(share.booked.rx, 0), max(share.booked.tx, 0)
        self.resume(interface)

    def note_other_source(self, interface: Interface, billed_elsewhere: bool | None) -> None:
        interface.share.billed_elsewhere = billed_elsewhere
        interface.revision += 1

    def _name(self, interface: Interface, owner: Owner, time_ns: int) -> None:
        """The interface turns out to be this guest's, or the guest was renamed."""
        share, target = interface.share, self._target
        if share.owner:
            self.book(interface, time_ns)
        if share.name_due_ns is None:
            self._release(interface, time_ns, interface.tally())
        for device, since_ms, until_ms in share.listed_as:
            if device == interface.device:  # it has the name still, and events come before spans
                until_ms = max(until_ms, self._outbox.wall_ms(now_ns()))
            whose = owner.guest, owner.nic, until_ms, owner.name, owner.uuid
            self._outbox.claims.append(Claim(target, device, since_ms, *whose))
        self._outbox.names.append(GuestName(target, owner.guest, owner.name, owner.uuid))
        share.owner, share.name_due_ns, share.listed_as = owner, None, ()
        self.resume(interface)

    def resume(self, interface: Interface) -> None:
        """Enter the interface where its share says that it belongs."""
        if owner := interface.share.owner:
            account = self.by_key.setdefault((owner.guest, owner.nic), Account(owner))
            account.owner = owner
            account.interfaces.append(interface)
            self.revision += 1
        elif interface.share.name_due_ns is not None:
            self._waiting_for_names.add(interface)
        interface.revision += 1

    def disown(self, interface: Interface, time_ns: int, tally: Tally | None = None) -> None:
        """What it moves beyond `tally`, or from now on, is billed to nobody."""
        share, tally = interface.share, tally or interface.tally()
        share.held = False
        self.book(interface, time_ns, tally)
        self._release(interface, time_ns, tally)
        share.billed, share.name_due_ns, share.listed_as = False, None, ()
        share.arrived_ns = None

    def _release(self, interface: Interface, time_ns: int, tally: Tally) -> None:
        """Keep what it has moved in the total that it was part of, and take it out of that."""
        share = interface.share
        sent, received = _since_base(interface, (tally.rx, tally.tx))
        if share.owner:
            account = self.by_key[share.owner.guest, share.owner.nic]
            account.former_sent += sent
            account.former_received += received
            account.left_ns = time_ns
            account.interfaces.remove(interface)
        elif share.billed:
            self.former_unattributed += sent + received
        share.base_rx, share.base_tx, share.owner = tally.rx, tally.tx, None
        interface.revision += 1
        self.revision += 1

    def restart_at_zero(self, interface: Interface) -> None:
        """Its exported totals begin again, while the store still gets all that it has moved."""
        share = interface.share
        share.booked = Tally(*map(sub, share.booked, interface.tally()))
        share.base_rx = share.base_tx = 0
        interface.tracker.zero_totals()
        interface.epoch, interface.awaiting_zero = new_epoch(), False

    # The passing of time.

    def stop_waiting_for_names(self, time_ns: int) -> None:
        for interface in list(self._waiting_for_names):
            if (interface.share.name_due_ns or time_ns) <= time_ns:
                self._waiting_for_names.remove(interface)
                interface.share.name_due_ns = None
                interface.revision += 1

    def close_idle(self, time_ns: int) -> None:
        idle = sorted((a.left_ns, k) for k, a in self.by_key.items() if not a.interfaces)
        for rank, (left_ns, key) in enumerate(idle):
            if time_ns - left_ns > IDLE_ACCOUNT_NS or len(idle) - rank > MOST_IDLE_ACCOUNTS:
                del self.by_key[key]
                self.revision += 1

    # For the store.

    def book(self, interface: Interface, end_ns: int, tally: Tally | None = None) -> None:
        """Hand the store what the interface moved since it was last booked."""
        share, tally = interface.share, tally or interface.tally()
        if share.held or (end_ns <= share.booked_ns and tally == share.booked):
            return
        from_ns = start_ns = min(share.booked_ns, end_ns)
        is_gap = bool(share.gaps_from_ns) and share.gaps_from_ns[0] < end_ns
        if is_gap:
            share.gaps_from_ns = tuple(each for each in share.gaps_from_ns if each >= end_ns)
        if share.arrived_ns is not None and end_ns >= share.arrived_ns:
            # It may have been made a moment ago, so no earlier slot gets its bytes.
            into_slot_ns = (share.arrived_ns + self._outbox.wall_offset_ns) % _SLOT_NS
            start_ns = max(start_ns, share.arrived_ns - (0 if is_gap else into_slot_ns))
            share.arrived_ns = None
        if share.billed:
            amounts = map(sub, tally, share.booked)
            self.enter(interface, start_ns, end_ns, amounts, from_ns if is_gap else None)
        share.booked, share.booked_ns = tally, max(share.booked_ns, end_ns)

    def enter(
        self,
        interface: Interface,
        start_ns: int,
        end_ns: int,
        amounts: Iterable[int],
        gap_from_ns: int | None,
    ) -> None:
        """Hand the store a span. `amounts` are those of a `Tally`."""
        span, share = self.span(interface, start_ns, end_ns, amounts, gap_from_ns), interface.share
        if not share.owner:
            share.listed_as = _listed(share.listed_as, Listing(span.guest, *span[4:6]))
            span = span._replace(listed_ms=share.listed_as[-1].since_ms)
        self._outbox.spans.append(span)

    def span(
        self,
        interface: Interface,
        start_ns: int,
        end_ns: int,
        amounts: Iterable[int],
        gap_from_ns: int | None,
    ) -> Span:
        wall_ms, owner, vif = self._outbox.wall_ms, interface.share.owner, interface.info.vif
        unknown = interface.device, str(vif[1] if vif else 0), "", "", False
        guest, nic, name, uuid, uplink = owner or unknown
        if uplink:
            amounts = Tally(*amounts).reversed()
        start_ms, end_ms = wall_ms(start_ns), wall_ms(end_ns)
        gap: tuple[int | None, int] = None, 0
        covered_ms = end_ms - start_ms
        if gap_from_ns is not None:
            gap = wall_ms(gap_from_ns), interface.tracker.state.limit.bytes_per_second
            covered_ms = 0
        times = start_ms, end_ms, covered_ms
        who = self._target, guest, owner is not None, nic
        return Span._make((*who, *times, *amounts, 0, name, uuid, *gap, uplink))

    def repeat_names(self) -> None:
        """For a new store, which does not know what the keys stand for."""
        for guest, _, name, uuid, _ in (account.owner for account in self.by_key.values()):
            self._outbox.names.append(GuestName(self._target, guest, name, uuid))


def _since_base(interface: Interface, totals: tuple[int, int]) -> tuple[int, int]:
    """The part of an interface's totals that its present account has: sent and received."""
    if interface.awaiting_zero:
        return 0, 0
    share = interface.share
    rx, tx = totals[0] - share.base_rx, totals[1] - share.base_tx
    return (tx, rx) if share.owner and share.owner.uplink else (rx, tx)


def _listed(listings: tuple[Listing, ...], new: Listing) -> tuple[Listing, ...]:
    """The last listing grows to hold the new one, both ways, since the clock may have stepped."""
    if not listings or listings[-1].device != new.device:
        return *listings[-MOST_FORMER_NAMES:], new
    *former, (device, since_ms, until_ms) = listings
    return *former, Listing(device, min(since_ms, new.since_ms), max(until_ms, new.until_ms))
