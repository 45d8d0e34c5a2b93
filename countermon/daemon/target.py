"""One polled host. It says when to book, and passes each reading to these parts in turn:

    identity.py   Which interface is this?
    the tracker   How many bytes passed?
    accounts.py   Whose are they?
    schedule.py   How soon must it be read again?

Each target has a lock of its own, so a large SNMP table never holds up the local poll.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.config.tracking import settings_for
from countermon.core.events import Event
from countermon.core.physics import NARROW_MODULUS, WIDE_BITS
from countermon.core.reading import SECOND_NS, Reading
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.daemon import notices, peaks, rate_history, wall_clock
from countermon.daemon.accounts import Accounts
from countermon.daemon.host import Host
from countermon.daemon.identity import Identity, Interfaces, SourceMemory
from countermon.daemon.interface import Interface
from countermon.daemon.outages import Outages, most_since
from countermon.daemon.outbox import Outbox
from countermon.daemon.schedule import Schedule
from countermon.daemon.share import Share, Tally
from countermon.sources.poll import Sample
from countermon.store.records import SLOT_SECONDS, Silence

PEAK_MEMORY_NS = 60 * SECOND_NS
SLOT_NS = SLOT_SECONDS * SECOND_NS

MOST_GAPS_WAITING = 50
"""More than the readings that a tracker lets wait."""


class Target:
    source = ""
    cache_ns = 0
    shortest_interval_ns = 0
    leads_commits = False  # one commit a slot serves all targets

    def __init__(self, name: str, config: Config, wake_persister: Callable[[bool], None]) -> None:
        """`wake_persister(True)` asks for a commit; False, for a write of the journal."""
        self.name, self.config, self.wake_persister = name, config, wake_persister
        self.lock = threading.Lock()
        self.interfaces = Interfaces()
        self.outbox = Outbox()
        self.accounts = Accounts(name, config, self.outbox)
        self.schedule = Schedule(name, self.interval_ns, self.shortest_interval_ns)
        self.host = Host(name, self.schedule, through_agent=self.source == "snmp")
        self.outages = Outages(name, self.schedule, self.outbox)
        self.restart_at_zero = False  # the first poll's interfaces must not show what they catch up
        self.clock_steady_since_ns: int | None = None  # when the wall clock last stepped
        self._marked_ns = 0

    # What each kind of target says for itself.

    @property
    def interval_ns(self) -> int:
        return self.config.interval_ns

    @property
    def max_bytes_per_second(self) -> int:
        return self.config.max_bytes_per_second

    def interval_ns_of(self, interface: Interface) -> int:
        return self.schedule.present_interval_ns

    def source_memory(self) -> SourceMemory:
        raise NotImplementedError

    def can_resume(self, memory: SourceMemory) -> bool:
        return memory.address == self.source_memory().address

    def restore_source(self, memory: SourceMemory, same_boot: bool) -> None:
        raise NotImplementedError

    def note_arrival(self, interface: Interface) -> None:
        """A new interface is about to get its first reading."""

    def may_be_a_guests(self, interface: Interface) -> bool:
        """Though it came with no sign of one."""
        return False

    def note_clock_step(self, time_ns: int, step_ns: int) -> None:
        """Every target sees the step, and the local one records it."""

    # Configuration.

    def settings_for(self, device: str) -> Settings:
        window_ns = max(self.interval_ns, SECOND_NS, self.cache_ns)
        settings = settings_for(
            self.config, self.name, device, window_ns, self.cache_ns, self.max_bytes_per_second
        )
        return settings._replace(memory_ns=max(PEAK_MEMORY_NS, 4 * window_ns))

    def configure(self, config: Config) -> None:
        self.book()
        self.config = config
        self.schedule.interval_ns = self.interval_ns
        self.accounts.configure(config)
        for interface in self.interfaces.present.values():
            self._apply_settings(interface)
        self.attribute_all()

    def _apply_settings(self, interface: Interface) -> None:
        if (settings := self.settings_for(interface.device)) != interface.tracker.settings:
            self.schedule.catch_up(interface)
            interface.tracker.reconfigure(settings)
            self.schedule.set_pace(interface)
            interface.revision += 1
        self.host.observe(interface)

    # A reading.

    def take(self, sample: Sample, absent_ns: int | None = None, replaced: bool = False) -> None:
        """The arguments are those of `Interfaces.identify`."""
        device, reading, info = sample
        identity = self.interfaces.identify(sample, absent_ns, replaced)
        if identity is Identity.STRANGER:
            self.retire(device, reading.time_ns)
        if identity is Identity.SAME:
            interface = self.interfaces.present[device]
            interface.hints, interface.info = reading.hints, info
            self.update(interface, reading)
        elif identity is Identity.SUCCESSOR:
            self._hand_over(self.interfaces.present[device], sample)
        else:
            self._start(sample, absent_ns)

    def update(self, interface: Interface, reading: Reading) -> None:
        self._note_gap(interface, reading.time_ns)
        self._pass_on(interface, interface.tracker.update(reading))

    def _note_gap(self, interface: Interface, time_ns: int) -> bool:
        """If it has gone unread for too long, the step up to `time_ns` is booked on its own."""
        self.schedule.catch_up(interface)
        share, tracker = interface.share, interface.tracker
        last_ns = (
            tracker.state.waiting[-1].time_ns if tracker.state.waiting else tracker.state.time_ns
        )
        if not self.schedule.is_gap(time_ns - last_ns):
            return False
        self.accounts.book(interface, tracker.state.time_ns)
        if last_ns not in share.gaps_from_ns:
            share.gaps_from_ns = (*share.gaps_from_ns[-MOST_GAPS_WAITING:], last_ns)
        return True

    def _start(self, sample: Sample, absent_ns: int | None) -> None:
        device, reading, info = sample
        interfaces, tracker = self.interfaces, Tracker(self.settings_for(device))
        since_ns = reading.time_ns if absent_ns is None else max(absent_ns, interfaces.booted_ns)
        interface = Interface(device, tracker, Share(booked_ns=since_ns), reading.hints, info)
        if absent_ns is not None:
            self._note_arrival_time(interface, absent_ns, reading.time_ns)
        interface.awaiting_zero = self.restart_at_zero
        interface.history.add(since_ns, 0, 0)
        interfaces.add(interface)
        self.note_arrival(interface)
        self.host.greet(interface)
        if absent_ns is None:
            events = tracker.update(reading)
        else:
            past = interfaces.newcomers.brought_along(sample)
            events = tracker.start_from(past, since_ns, reading)
        self._pass_on(interface, events)

    def _note_arrival_time(self, interface: Interface, absent_ns: int, time_ns: int) -> None:
        share = interface.share
        share.arrived_ns, share.held = time_ns, self.may_be_a_guests(interface)
        if self.schedule.is_gap(time_ns - absent_ns):
            share.gaps_from_ns = (min(share.booked_ns, time_ns - 1),)

    def _hand_over(self, interface: Interface, sample: Sample) -> None:
        """The new interface's guest may be another. The doubt of the step is the old one's."""
        tracker, share, time_ns = interface.tracker, interface.share, sample.reading.time_ns
        in_gap, was_billed = self._note_gap(interface, time_ns), share.billed and not share.static
        self._announce(interface, tracker.finish())
        before, last_ns = interface.tally(), tracker.state.time_ns
        self.accounts.book(interface, last_ns)
        self._announce(interface, tracker.replace(sample.reading))
        old = Tally(*before[:4], *interface.tally()[4:])
        self.accounts.disown(interface, time_ns if in_gap else last_ns, old)
        share.booked_ns, share.gaps_from_ns = max(last_ns, self.interfaces.booted_ns), ()
        interface.hints, interface.info = sample.reading.hints, sample.info
        self._note_arrival_time(interface, last_ns, time_ns)
        if was_billed and share.held:
            self.accounts.wait_for_name(interface, time_ns, self.interval_ns)
        since_ns = share.booked_ns
        self._pass_on(interface, ())
        narrow = any(direction.bits < WIDE_BITS for direction in tracker.state.directions)
        doubt = most_since(interface, since_ns, time_ns)
        if in_gap and share.billed and narrow and max(doubt) >= NARROW_MODULUS:
            # The new one may have wrapped unseen, which the old one's doubt does not cover.
            self.accounts.enter(interface, time_ns, time_ns, doubt, since_ns)

    def _pass_on(self, interface: Interface, events: Sequence[Event]) -> None:
        """The tracker has taken a reading."""
        interface.revision += 1
        self.host.observe(interface)
        if not interface.share.owner or interface.share.static:
            self.attribute(interface)
        if interface.awaiting_zero and not interface.tracker.state.waiting:
            self.accounts.restart_at_zero(interface)
        self._announce(interface, events)
        gaps_from_ns, counted_ns = interface.share.gaps_from_ns, interface.tracker.state.time_ns
        if gaps_from_ns and gaps_from_ns[0] < counted_ns:
            self.accounts.book(interface, counted_ns)
            self.attribute(interface)  # a new name has waited for this
        if safe_seconds := self.schedule.set_pace(interface):
            if safe_seconds < SLOT_SECONDS:
                self.wake_persister(False)  # after a kill, the last commit would be a wrap too old
            if interface in self.schedule.fast_polled:
                notices.note_risk(self.name, interface, safe_seconds, self.interval_ns)

    def _announce(self, interface: Interface, events: Sequence[Event]) -> None:
        for event in events:
            notices.note_event(self.name, self.outbox, interface, event)
        if events:
            self.wake_persister(False)

    def attribute(self, interface: Interface) -> None:
        self.schedule.catch_up(interface)
        self.accounts.attribute(interface, interface.tracker.state.time_ns, self.interval_ns)

    def attribute_all(self) -> None:
        for interface in self.interfaces.present.values():
            self.attribute(interface)

    # A poll.

    @contextmanager
    def polling(self, time_ns: int) -> Iterator[None]:
        """Around a poll's readings. A step across a slot's edge, or a gap, is booked on its own."""
        schedule, present, before_ns = (
            self.schedule,
            self.interfaces.present,
            self.schedule.polled_ns,
        )
        wall_offset_ns, gap = wall_clock.wall_offset_ns(), schedule.ends_a_gap(time_ns)
        slot = (time_ns + wall_offset_ns) // SLOT_NS
        edge = before_ns is not None and slot != (before_ns + self.outbox.wall_offset_ns) // SLOT_NS
        step_ns = wall_offset_ns - self.outbox.wall_offset_ns
        if before_ns is not None and abs(step_ns) >= wall_clock.LEAST_STEP_NS:
            self.note_clock_step(time_ns, step_ns)
            edge = True
        if self.clock_steady_since_ns is None:
            self.clock_steady_since_ns = time_ns
        if edge or gap:
            self.book()
        if gap:
            for interface in present.values():
                self._note_gap(interface, time_ns)
        if gap or before_ns is None:
            self.outages.end(time_ns)
        self.outbox.wall_offset_ns = wall_offset_ns
        yield
        self.host.spread()
        schedule.polled_ns, self.restart_at_zero = time_ns, False
        self.accounts.stop_waiting_for_names(time_ns)
        if edge or gap:
            self.book()
            self.accounts.close_idle(time_ns)
            if self.leads_commits:
                self.wake_persister(True)
        if time_ns - self._marked_ns >= rate_history.STEP_NS:
            self.mark_rates(time_ns)
        self.interfaces.expire(time_ns)

    def mark_rates(self, time_ns: int) -> None:
        self._marked_ns = time_ns
        if peaks.mark_rates(self.interfaces.present.values(), time_ns, self.outbox.wall_offset_ns):
            self.wake_persister(False)

    def book(self) -> None:
        if self.schedule.polled_ns is not None:
            for interface in self.interfaces.present.values():
                # Bytes that wait, or are not read yet, must still be spread over their own time.
                self.schedule.catch_up(interface)
                self.accounts.book(interface, interface.tracker.state.time_ns)

    def note_outcome(self, error: str | None, duration_ns: int) -> None:
        self.schedule.note_outcome(error, duration_ns)
        if error:
            self.outages.note_failure(error)

    def silence(self) -> Silence:
        """Call it after `book`."""
        return self.outages.so_far(self.interfaces.present.values(), self.accounts)

    # Renames and departures.

    def rename(self, pairs: Sequence[tuple[str, str]], time_ns: int) -> None:
        present = self.interfaces.present
        for interface, device in [(present.pop(old), new) for old, new in pairs if old in present]:
            self.retire(device, time_ns)
            interface.device = device
            interface.revision += 1
            self.interfaces.add(interface)
            self._apply_settings(interface)

    def retire(self, device: str, time_ns: int, vanished: bool = True) -> None:
        """The interface is gone, or is merely wanted no more."""
        interface = self.interfaces.present.get(device)
        if interface is None:
            return
        tracker, in_gap = interface.tracker, self._note_gap(interface, time_ns)
        self.schedule.forget(interface)
        self._announce(interface, tracker.finish())
        last_ns = tracker.state.time_ns
        if in_gap:
            self.accounts.book(interface, last_ns)
        if vanished or in_gap:
            tracker.vanish(time_ns)
        if vanished and interface.share.billed:
            self._announce(interface, [notices.vanished(tracker, time_ns)])
        self.host.part_with(interface)
        in_doubt = in_gap and not tracker.read_to_the_end
        self.accounts.disown(interface, time_ns if in_doubt else last_ns)
        interface.share.gaps_from_ns = ()
        self.interfaces.remove(interface, time_ns)

    def drop(self) -> None:
        """The target is wanted no more. What it moved in an outage until now stays in doubt."""
        for device in list(self.interfaces.present):
            self.retire(device, now_ns(), vanished=False)
        self.interfaces.gone.clear()
        self.outages.end(now_ns(), "it was removed from the config")
