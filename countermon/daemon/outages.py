"""Time in which a target was not read: the daemon was down, or the target did not answer.

An outage that is over is in the store as an incident, and as a gap for each NIC. One that goes on
is told anew at each commit, with all that may have passed so far.
"""

from collections.abc import Iterable

from countermon.clock import now_ns
from countermon.daemon.accounts import Accounts
from countermon.daemon.interface import Interface
from countermon.daemon.outbox import MILLISECOND_NS, Outbox
from countermon.daemon.schedule import Schedule
from countermon.daemon.share import Tally
from countermon.daemon.wall_clock import wall_offset_ns
from countermon.store.records import NO_SILENCE, Incident, Silence, StoredEvent
from countermon.units import format_duration


class Outages:
    """Those of one target."""

    def __init__(self, target: str, schedule: Schedule, outbox: Outbox) -> None:
        self._target, self._schedule, self._outbox = target, schedule, outbox
        self.added_ms = _now_ms()  # when it was first configured
        self.silent = False  # the event that says so has been recorded

    def note_failure(self, error: str) -> None:
        since_ms = self._unread_since_ms(now_ns())
        if since_ms is not None and not self.silent:
            self.silent = True
            self._add_event(since_ms, f"it has not been read since this time: {error}")

    def end(self, time_ns: int, how: str = "it answers again") -> None:
        """Call it before the schedule takes note of the poll."""
        since_ms = self._unread_since_ms(time_ns)
        if since_ms is not None and (self.silent or self._schedule.polled_ns is not None):
            end_ms = (time_ns + wall_offset_ns()) // MILLISECOND_NS
            self._outbox.incidents.append(Incident("outage", since_ms, end_ms, detail=self._target))
            if self.silent:
                length = format_duration(max(end_ms - since_ms, 0) / 1000)
                self._add_event(end_ms, f"{how}, after {length} in which it was not read")
        self.silent = False

    def so_far(self, interfaces: Iterable[Interface], accounts: Accounts) -> Silence:
        time_ns, incidents, gaps = now_ns(), [], []
        since_ms = self._unread_since_ms(time_ns)
        if since_ms is None and self._schedule.error is None:
            return NO_SILENCE
        for interface in interfaces:  # a poll that fails in part leaves out only some
            last_ns = interface.tracker.state.time_ns
            if interface.share.billed and self._schedule.is_gap(time_ns - last_ns):
                doubt = most_since(interface, last_ns, time_ns)
                gaps.append(accounts.span(interface, last_ns, time_ns, doubt, last_ns))
        starts = [gap.start_ms for gap in gaps] if since_ms is None else [since_ms]
        if starts:
            incidents.append(Incident("silence", min(starts), _now_ms(), detail=self._target))
        return Silence(incidents, gaps)

    def _unread_since_ms(self, time_ns: int) -> int | None:
        """None unless that is long enough ago to be an outage."""
        schedule = self._schedule
        if schedule.polled_ns is None:
            waited = schedule.is_gap((_now_ms() - self.added_ms) * MILLISECOND_NS)
            return self.added_ms if waited else None
        return self._outbox.wall_ms(schedule.polled_ns) if schedule.ends_a_gap(time_ns) else None

    def _add_event(self, time_ms: int, message: str) -> None:
        self._outbox.events.append(
            StoredEvent(time_ms, self._target, "", "", "silent", message, 0, {}, {})
        )


def most_since(interface: Interface, since_ns: int, time_ns: int) -> Tally:
    """All that it can have moved in that time, as doubt."""
    most = interface.tracker.most_unread(time_ns - since_ns)
    rx, tx = (most * direction.present for direction in interface.tracker.state.directions)
    return Tally(rx_possibly_missed=rx, tx_possibly_missed=tx)


def _now_ms() -> int:
    return (now_ns() + wall_offset_ns()) // MILLISECOND_NS
