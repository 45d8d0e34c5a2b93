"""The interfaces of one polled host, and the health of their source.

Each target has a lock of its own, so a large SNMP table never holds up the local poll.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import sub

from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.config.tracking import settings_for
from countermon.core import risk
from countermon.core.events import Event
from countermon.core.physics import WIDE_BITS
from countermon.core.reading import SECOND_NS, Reading
from countermon.core.readout import safe_interval_seconds
from countermon.core.settings import Settings
from countermon.core.signals import Signal, restart_signal
from countermon.daemon import history, notices
from countermon.daemon.ledger import Ledger
from countermon.daemon.lingering import Lingering
from countermon.daemon.naming import Naming
from countermon.daemon.newcomers import Newcomers
from countermon.daemon.saved_state import SavedSource, Tally
from countermon.daemon.series import Series, new_epoch
from countermon.metrics.rows import InterfaceRows
from countermon.sources.poll import Sample
from countermon.store.records import SLOT_SECONDS

log = logging.getLogger(__name__)

PEAK_MEMORY_NS = 60 * SECOND_NS

GAP_INTERVALS = 3
LEAST_GAP_NS = 5 * SECOND_NS
"""Time without a poll counts as unwatched beyond both of these."""

POLLS_PER_WRAP = 4
"""A counter near its limit is polled this often in the time that it takes to wrap."""


class Target:
    source = ""
    cache_ns = 0
    shortest_interval_ns = 0
    leads_commits = False  # one commit a slot serves all targets

    def __init__(self, name: str, config: Config, wake_persister: Callable[[bool], None]) -> None:
        """`wake_persister(True)` asks for a commit; False, for a write of the journal."""
        self.name, self.config, self.wake_persister = name, config, wake_persister
        self.lock = threading.Lock()
        self.series: dict[str, Series] = {}
        self.gone = Lingering()
        self.fast_polled: dict[str, int] = {}  # device: the interval that it needs
        self.ledger = Ledger(name)
        self.naming = Naming(self.ledger, config)
        self.restart_at_zero = False  # the first poll's series must not show what they catch up on
        self.error: str | None = "not polled yet"
        self.failures = 0
        self.duration_ns = 0
        self.polled_ns: int | None = None  # the last poll that read anything
        self.stood_ns: int | None = None  # a bulk read leaves out what stood still until then
        self.newcomers = Newcomers()
        self.saved_source: tuple[SavedSource, bytes] | None = None
        self.booted_ns = -(1 << 63)  # of the polled host, once it is seen to have rebooted
        self._marked_ns = 0
        self._held_over_gap: list[Series] = []

    # What each kind of target says for itself.

    @property
    def interval_ns(self) -> int:
        return self.config.interval_ns

    @property
    def max_bytes_per_second(self) -> int:
        return self.config.max_bytes_per_second

    @property
    def address(self) -> str:
        """What is read. Saved series are of use only while it stays the same."""
        raise NotImplementedError

    def save_source(self) -> SavedSource:
        raise NotImplementedError

    def restore_source(self, saved: SavedSource, same_boot: bool) -> None:
        raise NotImplementedError

    @property
    def present_interval_ns(self) -> int:
        return min(self.fast_polled.values(), default=self.interval_ns)

    @property
    def read_ns(self) -> int | None:
        """When any interface was last read."""
        return self.polled_ns

    def interval_ns_of(self, series: Series) -> int:
        return self.present_interval_ns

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
        self.naming.configure(config)
        for series in self.series.values():
            if (settings := self.settings_for(series.device)) != series.tracker.settings:
                self.catch_up(series)
                series.tracker.reconfigure(settings)
                self.rest(series)
            self.attribute(series)

    def attribute_all(self) -> None:
        for series in self.series.values():
            self.attribute(series)

    # A poll.

    def note_health(self, error: str | None, duration_ns: int) -> None:
        if error != self.error and (error or self.failures):
            level, text = (logging.WARNING, error) if error else (logging.INFO, "polls work again")
            log.log(level, "%s: %s", self.name, text, extra={"target": self.name, "event": "poll"})
        self.failures += error is not None
        self.error, self.duration_ns = error, duration_ns

    @contextmanager
    def polling(self, time_ns: int) -> Iterator[None]:
        """Around a poll's readings. A step across a slot's edge, or a gap, is booked on its own."""
        ledger, before_ns = self.ledger, self.polled_ns
        wall_offset_ns = time.time_ns() - now_ns()
        edge = gap = False
        if before_ns is not None:
            slot_ns = SLOT_SECONDS * SECOND_NS
            slot = (time_ns + wall_offset_ns) // slot_ns
            edge = slot != (before_ns + ledger.wall_offset_ns) // slot_ns
            gap = time_ns - before_ns > max(GAP_INTERVALS * self.interval_ns, LEAST_GAP_NS)
        if edge or gap:
            self.book()
        ledger.wall_offset_ns = wall_offset_ns
        yield
        self.polled_ns, self.restart_at_zero = time_ns, False
        if edge or gap:
            self.book(watched=not gap)
            ledger.expire(time_ns)
            if self.leads_commits:
                self.wake_persister(True)
        if gap:
            self._held_over_gap = [s for s in self.series.values() if s.tracker.state.waiting]
        elif self._held_over_gap:
            self._book_settled_gaps()
        if time_ns - self._marked_ns >= history.STEP_NS:
            self._marked_ns = time_ns
            for series in self.series.values():
                series.history.add(*series.mark(time_ns))
        self.gone.expire(time_ns)

    def book(self, watched: bool = True) -> None:
        if self.polled_ns is not None:
            for series in self.series.values():
                # Bytes that are held, or not read yet, must still be spread over their own time.
                self.catch_up(series)
                self.ledger.book(series, series.tracker.state.time_ns, watched)

    def _book_settled_gaps(self) -> None:
        waiting, self._held_over_gap = self._held_over_gap, []
        for series in waiting:
            if series.tracker.state.waiting:
                self._held_over_gap.append(series)
            elif series.gone_ns is None:
                self.ledger.book(series, series.tracker.state.time_ns, watched=False)

    def new_series(self, device: str) -> Series:
        rows = InterfaceRows(device, self.source, self.name)
        return Series(device, self.settings_for(device), rows)

    def take(self, sample: Sample, absent_ns: int | None = None) -> None:
        """`absent_ns` is given for an interface that has come since then."""
        device, reading, info = sample
        series = self.series.get(device)
        if series and restart_signal(series.hints, reading.hints, 0) is Signal.NEW_INTERFACE:
            self.replace(series, sample, absent_ns)
            return
        if series is None and (series := self.gone.revive(sample)):
            self.series[device] = series
        if series is None:
            self._add(sample, absent_ns)
            return
        series.hints, series.info = reading.hints, info
        self.update(series, reading)
        if not series.owner or series.static:
            self.attribute(series)

    def _add(self, sample: Sample, absent_ns: int | None) -> None:
        device, reading, info = sample
        series = self.series[device] = self.new_series(device)
        series.awaiting_zero = self.restart_at_zero
        series.booked_ns = reading.time_ns if absent_ns is None else max(absent_ns, self.booted_ns)
        series.history.add(series.booked_ns, 0, 0)
        series.hints, series.info = reading.hints, info
        self.welcome(series)
        if absent_ns is None:
            events = series.tracker.update(reading)
        else:
            values = self.newcomers.brought_along(sample)
            events = series.tracker.start_from(values, series.booked_ns, reading)
        self.attribute(series)
        self._after_update(series, events)

    def replace(self, series: Series, sample: Sample, absent_ns: int | None) -> None:
        """The name has another index now. If the interface is certainly new, the series goes on."""
        last = series.tracker.latest
        if last.time_ns > self.booted_ns:
            self.newcomers.note_departure(series.device, last, series.info)
        values = (
            sample.reading.values if absent_ns is None else self.newcomers.brought_along(sample)
        )
        if any(values):
            self.retire(series.device, sample.reading.time_ns)
            self.gone.pop(series.device, None)
            self._add(sample, absent_ns)
        else:
            self._change_hands(series, sample)

    def welcome(self, series: Series) -> None:
        """A new series is about to get its first reading."""

    def catch_up(self, series: Series) -> None:
        """A bulk read does not report the polls at which an interface stood still."""
        if self.stood_ns is not None:
            series.tracker.stand_until(self.stood_ns)

    def rest(self, series: Series) -> None:
        """The tracker has done more than grow."""
        series.touch()

    def update(self, series: Series, reading: Reading) -> None:
        self.catch_up(series)
        self._after_update(series, series.tracker.update(reading))

    def _change_hands(self, series: Series, sample: Sample) -> None:
        """A new interface took the name. Its guest may be another; the doubt is the old one's."""
        self.catch_up(series)
        self._note(series, series.tracker.finish())
        before, time_ns = series.tally(), sample.reading.time_ns
        self._note(series, series.tracker.update(sample.reading))
        last_ns = max(series.booked_ns, self.polled_ns or 0)
        self.ledger.book(series, last_ns, tally=Tally(*before[:4], *series.tally()[4:]))
        series.booked_ns = max(series.booked_ns, self.booted_ns)
        self.ledger.release(series, time_ns, before)
        series.hints, series.info = sample.reading.hints, sample.info
        series.billed, series.listed_as = False, ()
        self._after_update(series, ())
        self.attribute(series)

    def _after_update(self, series: Series, events: Sequence[Event]) -> None:
        tracker = series.tracker
        self._note(series, events)
        if series.awaiting_zero and not tracker.state.waiting:
            self._zero(series)
        rx, tx = tracker.state.directions
        if min(rx.width.bits, tx.width.bits) < WIDE_BITS:
            self._set_pace(series)
        else:
            self.fast_polled.pop(series.device, None)
        self.rest(series)

    def _note(self, series: Series, events: Sequence[Event]) -> None:
        for event in events:
            notices.note_event(self.ledger, series, event)
        if events:
            self.wake_persister(False)

    def _set_pace(self, series: Series) -> None:
        safe_seconds = safe_interval_seconds(series.tracker, series.tracker.state.time_ns)
        if safe_seconds < SLOT_SECONDS:
            self.wake_persister(False)  # after a kill, the last commit would be a wrap too old
        if self.interval_ns / SECOND_NS < risk.WARNING_RISK * safe_seconds:
            self.fast_polled.pop(series.device, None)
            return
        needed_ns = max(int(safe_seconds * SECOND_NS / POLLS_PER_WRAP), self.shortest_interval_ns)
        self.fast_polled[series.device] = min(needed_ns, self.interval_ns)
        notices.note_risk(self.ledger, series, safe_seconds, self.interval_ns)

    def _zero(self, series: Series) -> None:
        series.booked = Tally(*map(sub, series.booked, series.tally()))
        series.tracker.zero_totals()
        series.base, series.epoch, series.awaiting_zero = (0, 0), new_epoch(), False

    def attribute(self, series: Series) -> None:
        self.naming.attribute(series, self.polled_ns or series.booked_ns, self.interval_ns)

    # Coming and going.

    def rename(self, pairs: Sequence[tuple[str, str]], time_ns: int) -> None:
        moving = [(self.series.pop(old), new) for old, new in pairs if old in self.series]
        for series, device in moving:
            self.retire(device, time_ns)
            self.gone.pop(device, None)
            self.fast_polled.pop(series.device, None)
            self.series[device], series.device = series, device
            series.rows = InterfaceRows(device, self.source, self.name)
            self.catch_up(series)
            series.tracker.reconfigure(self.settings_for(device))
            self.rest(series)

    def retire(self, device: str, time_ns: int, vanished: bool = True) -> None:
        """The interface is gone, or is merely wanted no more."""
        series = self.series.pop(device, None)
        if series is None:
            return
        self.fast_polled.pop(device, None)
        self.catch_up(series)
        tracker = series.tracker
        self._note(series, tracker.vanish(time_ns) if vanished else tracker.finish())
        last = tracker.state.reading
        self.newcomers.note_departure(device, last, series.info)
        if vanished and series.billed:
            after = Reading(time_ns, (None,) * len(last.values))
            message = "the interface went away; " + (
                "its last bytes were read"
                if tracker.read_to_the_end
                else "its bytes since the last reading cannot be read"
            )
            self._note(series, [Event("vanished", message, last, after)])
        self.ledger.disown(series, last.time_ns)
        series.gone_ns = time_ns
        if not series.awaiting_zero:
            self.gone[device] = series

    def retire_all(self) -> None:
        for device in list(self.series):
            self.retire(device, now_ns(), vanished=False)
        self.gone.clear()
