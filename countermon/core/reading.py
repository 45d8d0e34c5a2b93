"""What a source saw of one interface at one moment."""

from typing import NamedTuple

SECOND_NS = 1_000_000_000

COUNTERS = (
    "rx_packets",
    "tx_packets",
    "rx_bytes",
    "tx_bytes",
    "rx_errors",
    "tx_errors",
    "rx_dropped",
    "tx_dropped",
)
"""The order of `Values`. It is the kernel's own, so a bulk read needs no shuffling."""

RX, TX = SIDES = (0, 1)
SIDE_NAMES = ("rx", "tx")
PACKETS, BYTES, ERRORS, DROPS = 0, 2, 4, 6
"""Add a side to index `Values`: `values[BYTES + TX]`."""

Values = tuple[int | None, ...]
"""Raw counters in the order of `COUNTERS`; None for one that the source does not have."""


def values_of(**counters: int | None) -> Values:
    """Build `Values` by name."""
    return tuple(counters.get(name) for name in COUNTERS)


class Hints(NamedTuple):
    """What else the source knows. None is "not known"."""

    ifindex: int | None = None  # the kernel's: a new one is a new interface
    boot_id: str | None = None
    carrier_changes: int | None = None
    queues: int | None = None  # how many counters are summed, if the source can tell
    agent_index: int | None = None  # SNMP's ifIndex, which may change while counters go on
    agent_uptime_ticks: int | None = None  # sysUpTime
    discontinuity_ticks: int | None = None  # ifCounterDiscontinuityTime
    byte_columns: str | None = None  # any label; values under two labels are never subtracted
    packet_columns: str | None = None
    type_bits: int | None = None  # 32 for a Counter32; 64 is only a claim
    carrier: int | None = None  # 1 or 0, if it was read in one piece with the counters
    is_vif: int | None = None  # 0 for a link that no guest can reconnect

    @property
    def any_index(self) -> int | None:
        """net-snmp's ifIndex is the kernel's ifindex."""
        return self.ifindex or self.agent_index


NO_HINTS = Hints()


class Reading(NamedTuple):
    time_ns: int  # from a clock that cannot step
    values: Values
    hints: Hints = NO_HINTS
    age_ns: int = 0  # the values may be this much older, as those of a queued message are
