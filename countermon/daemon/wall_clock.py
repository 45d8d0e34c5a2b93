"""The wall clock, which says in which month usage falls. It can step, and ours cannot."""

import logging
import time

from countermon.clock import now_ns
from countermon.config.model import LOCAL
from countermon.core.reading import SECOND_NS
from countermon.daemon.outbox import MILLISECOND_NS, Outbox
from countermon.store.records import SLOT_SECONDS, Incident, StoredEvent
from countermon.units import format_duration

log = logging.getLogger(__name__)

LEAST_STEP_NS = 2 * SECOND_NS
"""More than a leap second. NTP's slewing moves both clocks alike, so it never shows."""


def wall_offset_ns() -> int:
    """Unix time less our clock. Measured again if the thread was held up in the middle."""
    for _ in range(3):
        before_ns, wall_ns = now_ns(), time.time_ns()
        if now_ns() - before_ns < SECOND_NS // 10:
            break
    return wall_ns - before_ns


def note_step(outbox: Outbox, since_ns: int, time_ns: int, step_ns: int) -> None:
    """Call it while the outbox has the old offset, which had held from `since_ns`."""
    before_ms, step_ms = outbox.wall_ms(time_ns), step_ns // MILLISECOND_NS
    outbox.incidents.append(Incident("clock_step", outbox.wall_ms(since_ns), before_ms, step_ms))
    way, after_ms = "forward" if step_ms > 0 else "back", before_ms + step_ms
    message = (
        f"the clock stepped {way} by {format_duration(abs(step_ms) / 1000)}, from "
        f"{_show(before_ms)} to {_show(after_ms)}; usage is kept at the time that the clock shows"
    )
    log.warning("%s", message, extra={"event": "clock_step"})
    # A large step has an event at each end, so that the events of both periods show it.
    for time_ms in (before_ms, after_ms) if abs(step_ms) > SLOT_SECONDS * 1000 else (after_ms,):
        outbox.events.append(StoredEvent(time_ms, LOCAL, "", "", "clock_step", message, 0, {}, {}))


def _show(time_ms: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time_ms // 1000))
