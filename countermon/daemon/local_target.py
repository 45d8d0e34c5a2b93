"""This host as a target."""

from collections.abc import Callable
from functools import partial

from countermon.clock import now_ns
from countermon.config.model import LOCAL, Config
from countermon.config.patterns import selected
from countermon.core.reading import SECOND_NS, Reading
from countermon.daemon import wall_clock
from countermon.daemon.identity import SourceMemory
from countermon.daemon.interface import Interface
from countermon.daemon.newcomers import Newcomers
from countermon.daemon.target import Target
from countermon.guests.mapping_file import MappingFile
from countermon.sources.kernel.choice import open_local
from countermon.sources.kernel.scan import Scan, Wanted, boot_id
from countermon.sources.uname import own_kernel


def wanted_by(config: Config) -> Wanted:
    return partial(selected, include=config.include, exclude=config.exclude)


class LocalTarget(Target):
    source = "sysfs"
    shortest_interval_ns = SECOND_NS // 20
    leads_commits = True

    def __init__(self, config: Config, wake_persister: Callable[[bool], None]) -> None:
        super().__init__(LOCAL, config, wake_persister)
        self.boot_id = boot_id()
        self.host.note_system(own_kernel(), self.boot_id)
        self._reader = open_local(config.sysfs, wanted_by(config))
        self._mapping = MappingFile(config.guest_mapping_file, self.boot_id)
        self.clock_steps = 0
        self._address = config.sysfs_name
        self._selected = config.include, config.exclude  # the patterns that the reader has
        self._watched_before: Wanted | None = None  # set after a restart, until the first poll

    def source_memory(self) -> SourceMemory:
        config, newcomers = self.config, self.interfaces.newcomers
        patterns = config.include, config.exclude
        return SourceMemory(self._address, *patterns, newcomers.highest_index, newcomers.departed)

    def restore_source(self, memory: SourceMemory, same_boot: bool) -> None:
        self._watched_before = partial(selected, include=memory.include, exclude=memory.exclude)
        if same_boot:
            self.interfaces.newcomers = Newcomers(memory.highest_index, memory.departed)
        else:
            self.interfaces.newcomers = Newcomers(highest_index=0)
            self.interfaces.booted_ns = 0  # our clock starts at the boot

    def configure(self, config: Config) -> None:
        if config.guest_mapping_file != self.config.guest_mapping_file:
            self._mapping = MappingFile(config.guest_mapping_file, self.boot_id)
        super().configure(config)

    def interval_ns_of(self, interface: Interface) -> int:
        fast = interface in self.schedule.fast_polled
        return self.schedule.present_interval_ns if fast else self.interval_ns

    def note_clock_step(self, time_ns: int, step_ns: int) -> None:
        wall_clock.note_step(self.outbox, self.clock_steady_since_ns or time_ns, time_ns, step_ns)
        self.clock_steady_since_ns = time_ns
        self.clock_steps += 1

    def poll(self) -> None:
        started_ns = now_ns()
        config = self.config  # a reload may replace it at any moment
        if self._selected != (config.include, config.exclude):
            self._selected = config.include, config.exclude
            self._reader.select(wanted_by(config))
        try:
            scan = self._reader.scan()
        except OSError as error:
            with self.lock:
                self.note_outcome(f"cannot read the interfaces: {error}", now_ns() - started_ns)
            return
        mapping = self._mapping.changed_text()
        with self.lock:
            with self.polling(scan.time_ns):
                if self._watched_before:
                    self._bridge_downtime(scan, self._watched_before)
                if mapping is not None:
                    self.accounts.load_mapping(mapping)
                self._apply(scan)
                if mapping is not None:
                    self.attribute_all()
            self.note_outcome(None, now_ns() - started_ns)

    def poll_fast(self) -> None:
        """An extra poll of the few interfaces that are near their limit."""
        with self.lock:
            devices = {interface.device for interface in self.schedule.fast_polled}
        try:
            samples = self._reader.sample(devices)
        except OSError:
            return  # the next full poll reports it
        if samples is None:
            self.poll()
            return
        with self.lock:
            for sample in samples:
                self.take(sample)
                self.schedule.fast_polled_ns = sample.reading.time_ns

    def _apply(self, scan: Scan) -> None:
        """First what the kernel announced since the last poll, and then the poll itself."""
        present, needs_every_poll = self.interfaces.present, self.schedule.needs_every_poll
        made_anew = {device for news in scan.news for device in news.born}
        unread = set(needs_every_poll)
        for each in (*scan.news, scan):
            made_anew -= each.born.keys()
            self._follow_interfaces(each, made_anew)
            unread -= {present.get(sample.device) for sample in each.samples}
        time_ns, since_ns = scan.time_ns, scan.since_ns
        if since_ns is not None:
            for device, values in scan.moved:  # the hot loop: plain growth needs only the tracker
                interface = present[device]
                plain = not (needs_every_poll and interface in needs_every_poll)
                if not (plain and interface.tracker.grow(since_ns, time_ns, values)):
                    self.update(interface, Reading(time_ns, values, interface.hints))
                    unread.discard(interface)
            for interface in unread:
                if interface.gone_ns is None:
                    same = interface.tracker.latest.values
                    self.update(interface, Reading(time_ns, same, interface.hints))
        self.schedule.stood_ns = time_ns if scan.bulk else None

    def _follow_interfaces(self, scan: Scan, made_anew: set[str]) -> None:
        """One that is made anew under its name within a poll has restarted, and is not gone."""
        wanted = wanted_by(self.config)
        for device in scan.gone:
            if device not in made_anew:
                vanished = wanted(device) or device not in self._reader.names()
                self.retire(device, scan.time_ns, vanished)
        self.rename(scan.renamed, scan.time_ns)
        for sample in scan.samples:
            self.take(sample, scan.born.get(sample.device))
        newcomers = self.interfaces.newcomers
        newcomers.highest_index = max(newcomers.highest_index or 0, scan.highest_ifindex)

    def _bridge_downtime(self, scan: Scan, watched_before: Wanted) -> None:
        """Work out what came, went or was renamed while the daemon was not running."""
        self._watched_before = None
        wanted, present = wanted_by(self.config), set(self._reader.names())
        # An interface is its ifindex and boot, whatever it is called.
        saved = {s.hints[:2]: s for s in self.interfaces.present.values() if s.hints.ifindex}
        for device, reading, info in scan.samples:
            identity, namesake = reading.hints[:2], self.interfaces.present.get(device)
            if namesake and namesake.hints[:2] == identity:
                continue
            was = saved.pop(identity, None)
            if was and was.info.vif in (None, info.vif):
                scan.renamed.append((was.device, device))
            elif watched_before(device) and self.schedule.polled_ns is not None:
                scan.born[device] = self.schedule.polled_ns
        staying = {old for old, _ in scan.renamed} | {name for name in present if wanted(name)}
        scan.gone += [device for device in self.interfaces.present if device not in staying]
