"""This host as a target."""

from collections.abc import Callable
from functools import partial

from countermon.clock import now_ns
from countermon.config.model import LOCAL, Config
from countermon.config.patterns import selected
from countermon.core.reading import SECOND_NS, Reading
from countermon.daemon.newcomers import Newcomers
from countermon.daemon.saved_state import SavedSource
from countermon.daemon.series import Series
from countermon.daemon.target import Target
from countermon.guests.mapping_file import MappingFile
from countermon.sources.kernel.choice import open_local
from countermon.sources.kernel.scan import Scan, Wanted, boot_id


def wanted_by(config: Config) -> Wanted:
    return partial(selected, include=config.include, exclude=config.exclude)


class LocalTarget(Target):
    source = "sysfs"
    shortest_interval_ns = SECOND_NS // 20
    leads_commits = True

    def __init__(self, config: Config, wake_persister: Callable[[bool], None]) -> None:
        super().__init__(LOCAL, config, wake_persister)
        self.boot_id = boot_id()
        self._reader = open_local(config.sysfs, wanted_by(config))
        self._mapping = MappingFile(config.guest_mapping_file, self.boot_id)
        self._awake: set[Series] = set()  # they hear of every poll, even if they stood still
        self._address = config.sysfs_name
        self._reselect = False
        self._watched_before: Wanted | None = None  # set after a restart, until the first poll
        self._fast_ns = 0

    @property
    def address(self) -> str:
        return self._address

    def save_source(self) -> SavedSource:
        config, newcomers = self.config, self.newcomers
        patterns = config.include, config.exclude
        return SavedSource(self.address, *patterns, newcomers.highest_index, newcomers.departed)

    def restore_source(self, saved: SavedSource, same_boot: bool) -> None:
        self._watched_before = partial(selected, include=saved.include, exclude=saved.exclude)
        if same_boot:
            self.newcomers = Newcomers(saved.highest_index, saved.departed)
        else:
            self.newcomers, self.booted_ns = Newcomers(highest_index=0), 0  # our clock's zero

    def configure(self, config: Config) -> None:
        if config.guest_mapping_file != self.config.guest_mapping_file:
            self._mapping = MappingFile(config.guest_mapping_file, self.boot_id)
        self._reselect |= (config.include, config.exclude) != (
            self.config.include,
            self.config.exclude,
        )
        super().configure(config)

    @property
    def read_ns(self) -> int | None:
        return self.polled_ns and max(self.polled_ns, self._fast_ns)

    def interval_ns_of(self, series: Series) -> int:
        return self.present_interval_ns if series.device in self.fast_polled else self.interval_ns

    def rest(self, series: Series) -> None:
        super().rest(series)
        if series.tracker.needs_repeats or series.device in self.fast_polled:
            self._awake.add(series)
        else:
            self._awake.discard(series)

    def poll(self) -> None:
        started_ns = now_ns()
        if self._reselect:
            self._reselect = False
            self._reader.select(wanted_by(self.config))
        try:
            scan = self._reader.scan()
        except OSError as error:
            with self.lock:
                self.note_health(f"cannot read the interfaces: {error}", now_ns() - started_ns)
            return
        mapping = self._mapping.changed_text()
        with self.lock:
            with self.polling(scan.time_ns):
                if self._watched_before:
                    self._bridge_downtime(scan, self._watched_before)
                if mapping is not None:
                    self.naming.load_mapping(mapping)
                self._apply(scan)
                if mapping is not None:
                    self.attribute_all()
            self.note_health(None, now_ns() - started_ns)

    def poll_fast(self) -> None:
        """An extra poll of the few interfaces that are near their limit."""
        try:
            samples = self._reader.sample(set(self.fast_polled))
        except OSError:
            return  # the next full poll reports it
        if samples is None:
            self.poll()
            return
        with self.lock:
            for sample in samples:
                self.take(sample)
                self._fast_ns = sample.reading.time_ns

    def _apply(self, scan: Scan) -> None:
        """First what the kernel announced since the last poll, and then the poll itself."""
        made_anew = {device for news in scan.news for device in news.born}
        standing = set(self._awake)
        for each in (*scan.news, scan):
            made_anew -= each.born.keys()
            self._follow_interfaces(each, made_anew)
            standing -= {self.series.get(sample.device) for sample in each.samples}
        all_series, time_ns, awake = self.series, scan.time_ns, self._awake
        if (since_ns := scan.since_ns) is not None:
            for device, values in scan.moved:  # the hot loop
                series = all_series[device]
                if series in awake or not series.tracker.grow(since_ns, time_ns, values):
                    self.update(series, Reading(time_ns, values, series.hints))
                    standing.discard(series)
        for series in standing:
            if series.gone_ns is not None:
                awake.discard(series)
            elif since_ns is not None:
                self.update(series, Reading(time_ns, series.tracker.latest.values, series.hints))
        self.stood_ns = time_ns if scan.bulk else None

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
        self.newcomers.highest_index = max(self.newcomers.highest_index or 0, scan.highest_ifindex)

    def _bridge_downtime(self, scan: Scan, watched_before: Wanted) -> None:
        """Work out what came, went or was renamed while the daemon was not running."""
        self._watched_before = None
        wanted, present = wanted_by(self.config), set(self._reader.names())
        # An interface is its ifindex and boot, whatever it is called.
        saved = {s.hints[:2]: s for s in self.series.values() if s.hints.ifindex}
        for device, reading, info in scan.samples:
            identity, namesake = reading.hints[:2], self.series.get(device)
            if namesake and namesake.hints[:2] == identity:
                continue
            was = saved.pop(identity, None)
            if was and was.info.vif in (None, info.vif):
                scan.renamed.append((was.device, device))
            elif watched_before(device) and self.polled_ns is not None:
                scan.born[device] = self.polled_ns
        staying = {old for old, _ in scan.renamed} | {name for name in present if wanted(name)}
        scan.gone += [device for device in self.series if device not in staying]
