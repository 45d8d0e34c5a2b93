"""What a source's hints say about a restart of the counters."""

from enum import Enum

from countermon.core.reading import SECOND_NS, Hints

TICK_NS = SECOND_NS // 100
TICKS_MODULUS = 1 << 32
"""sysUpTime counts hundredths of a second, and wraps after 497 days."""

UPTIME_SLACK_TICKS = 1000
UPTIME_DRIFT = 0.1
"""An agent's clock may differ from ours by 10 s and a tenth before that means anything."""


class Signal(Enum):
    NONE = "none"
    CARRIER = "carrier"  # a reconnect, which zeroes netback's counters, or a stall, which does not
    AGENT = "agent"  # it restarted, renumbered the row or noted a discontinuity
    NEW_INTERFACE = "new interface"


def restart_signal(old: Hints, new: Hints, elapsed_ns: int) -> Signal:
    if old is new:
        return Signal.NONE
    if _changed(old.ifindex, new.ifindex) or _changed(old.boot_id, new.boot_id):
        return Signal.NEW_INTERFACE
    if carrier_changes(old, new):
        return Signal.CARRIER
    if (
        _changed(old.agent_index, new.agent_index)
        or _changed(old.discontinuity_ticks, new.discontinuity_ticks)
        or agent_restarted(old, new, elapsed_ns)
    ):
        return Signal.AGENT
    return Signal.NONE


def only_uptime_went_on(old: Hints, new: Hints, elapsed_ns: int) -> bool:
    if old.agent_uptime_ticks is None or new.agent_uptime_ticks is None:
        return False
    same = new._replace(agent_uptime_ticks=old.agent_uptime_ticks) == old
    return same and not agent_restarted(old, new, elapsed_ns)


def carrier_changes(old: Hints, new: Hints) -> int:
    """How often the carrier went off or on between two readings, as far as the source tells."""
    if old.carrier_changes is None or new.carrier_changes is None:
        return int(_changed(old.carrier, new.carrier))
    if new.carrier_changes < old.carrier_changes:
        return 2  # the count itself restarted
    return new.carrier_changes - old.carrier_changes or int(_changed(old.carrier, new.carrier))


def _changed(old: object, new: object) -> bool:
    return old is not None and new is not None and old != new


def agent_restarted(before: Hints, after: Hints, elapsed_ns: int) -> bool:
    old, new = before.agent_uptime_ticks, after.agent_uptime_ticks
    if old is None or new is None:
        return False
    elapsed_ticks = elapsed_ns / TICK_NS
    slack = UPTIME_SLACK_TICKS + UPTIME_DRIFT * elapsed_ticks
    on_time = abs((new - old) % TICKS_MODULUS - elapsed_ticks) <= slack
    return not on_time and (new < old or new <= elapsed_ticks + slack)
