"""What an interface's events become: lines in the log, and evidence in the store."""

import logging

from countermon.core import risk
from countermon.core.events import Event
from countermon.core.physics import NARROW_BITS, WIDE_BITS
from countermon.core.reading import COUNTERS, SECOND_NS, Reading
from countermon.core.readout import narrower_width
from countermon.core.tracker import Tracker
from countermon.daemon.interface import Interface
from countermon.daemon.outbox import MILLISECOND_NS, Outbox
from countermon.store.records import StoredEvent
from countermon.units import format_duration

log = logging.getLogger(__name__)

HOUR_NS = 3600 * SECOND_NS
LOGGED_PER_HOUR = 5
STORED_PER_HOUR = 360
"""Of each kind, for each interface. A guest can cause events at will; metrics count them all."""

_LEVELS = {"reset": logging.INFO, "reconnect": logging.INFO, "vanished": logging.DEBUG}
_HINTS = ("ifindex", "carrier_changes", "agent_index", "agent_uptime_ticks", "discontinuity_ticks")


def _allowed(interface: Interface, kind: str, now_ns: int, per_hour: int) -> bool:
    noticed = interface.noticed = interface.noticed or {}
    since_ns, count = noticed.get(kind, (now_ns, 0))
    if now_ns - since_ns >= HOUR_NS:
        since_ns, count = now_ns, 0
    noticed[kind] = since_ns, count + 1
    return count < per_hour


def _raw(reading: Reading) -> dict[str, int]:
    hints = [getattr(reading.hints, name) for name in _HINTS]
    pairs = zip((*COUNTERS, *_HINTS), (*reading.values, *hints), strict=True)
    return {name: value for name, value in pairs if value is not None}


def _say(level: int, target: str, interface: Interface, kind: str, message: str) -> None:
    guest = interface.guest
    extra = {"device": interface.device, "target": target, "guest": guest, "event": kind}
    who = f"{interface.device} ({guest})" if guest else interface.device
    log.log(level, "%s on %s: %s", who, target, message, extra=extra)


def note_event(target: str, outbox: Outbox, interface: Interface, event: Event) -> None:
    kind, message, old, new = event
    if _allowed(interface, f"stored {kind}", new.time_ns, STORED_PER_HOUR):
        who = outbox.wall_ms(new.time_ns), target, interface.device, interface.guest
        elapsed_ms = (new.time_ns - old.time_ns) // MILLISECOND_NS
        uuid = interface.share.owner.uuid if interface.share.owner else ""
        readings = elapsed_ms, _raw(old), _raw(new)
        outbox.events.append(StoredEvent(*who, kind, message, *readings, uuid))
    if kind == "width":
        bits, basis, _ = narrower_width(interface.tracker)
        if bits and bits < WIDE_BITS and _allowed(interface, f"{bits} bits", 0, 1):
            message = (
                f"narrow counter: it wraps at {bits} bits (basis: {basis}); totals are corrected"
            )
            _say(logging.WARNING, target, interface, kind, message)
    elif _allowed(interface, kind, new.time_ns, LOGGED_PER_HOUR):
        if kind == "rejected":
            message += f" (rx_bytes {new.values[2]}, tx_bytes {new.values[3]})"
        _say(_LEVELS.get(kind, logging.WARNING), target, interface, kind, message)


def vanished(tracker: Tracker, time_ns: int) -> Event:
    last = tracker.state.reading
    message = "the interface went away; " + (
        "its last bytes were read"
        if tracker.read_to_the_end
        else "its bytes since the last reading cannot be read"
    )
    return Event("vanished", message, last, Reading(time_ns, (None,) * len(last.values)))


def note_risk(target: str, interface: Interface, safe_seconds: float, interval_ns: int) -> None:
    """Called while the configured interval is near the limit, or past it."""
    if _allowed(interface, "risk", interface.tracker.state.time_ns, 1):
        bits = narrower_width(interface.tracker).bits
        ratio = interval_ns / SECOND_NS / safe_seconds
        fills = f"fills {bits or NARROW_BITS} bits in {format_duration(safe_seconds)}"
        level = logging.WARNING if bits or ratio >= risk.CRITICAL_RISK else logging.INFO
        _say(
            level,
            target,
            interface,
            "risk",
            f"wrap risk {ratio:.2f}: traffic {fills}; polling faster",
        )
