"""Which of an agent's columns give a row's counters."""

from collections.abc import Mapping
from typing import NamedTuple

from countermon.core.reading import SIDES
from countermon.sources.snmp import mib

Pair = tuple[str, str]

WIDE_BYTES, NARROW_BYTES = "ifHCOctets", "ifOctets"
"""The values of the hint `byte_columns`. They are stored, so they never change."""

WIDE_PACKETS = "ifHCPkts"

PACKET_COLUMNS: dict[str, tuple[Pair, ...]] = {
    WIDE_PACKETS: (mib.HC_UCAST_PKTS, mib.HC_MULTICAST_PKTS, mib.HC_BROADCAST_PKTS),
    "ifPkts": (mib.UCAST_PKTS, mib.MULTICAST_PKTS, mib.BROADCAST_PKTS),
    "ifNUcastPkts": (mib.UCAST_PKTS, mib.NUCAST_PKTS),
}
"""Best first. Packets bound how many wraps can hide, so each sum covers every packet."""

_PAIRS = (
    mib.OCTETS,  # before the wide ones, so that a first packet cannot make those look dead
    mib.HC_OCTETS,
    *(pair for pairs in PACKET_COLUMNS.values() for pair in pairs),
    mib.ERRORS,
    mib.DISCARDS,
)
ALL = (*dict.fromkeys(column for pair in _PAIRS for column in pair), mib.IF_DISCONTINUITY_TIME)


class ColumnChoice(NamedTuple):
    byte_columns: str
    packet_columns: str | None
    sums: tuple[tuple[str, ...], ...]
    """The columns to add for each of `COUNTERS`, then for the discontinuity time, and last
    those whose rise from zero calls for a new plan. Empty where the row has none."""


def wide_bytes_move(row: Mapping[str, int]) -> bool:
    return any(row.get(column) for column in mib.HC_OCTETS)


def wide_bytes_are_dead(row: Mapping[str, int]) -> bool:
    """Some switches have the 64-bit columns, but count only in the 32-bit ones."""
    return (
        mib.HC_OCTETS[0] in row
        and not wide_bytes_move(row)
        and any(row.get(column) for column in mib.OCTETS)
    )


def choose(
    row: Mapping[str, int], wide_has_moved: bool, wide_is_suspect: bool, wide_is_dead: bool = False
) -> ColumnChoice:
    """`row` holds every counter that the agent has, by column.

    `wide_has_moved` and `wide_is_dead` are this row's past; `wide_is_suspect` comes from the
    agent's other rows.
    """
    wide, narrow = (sum(column in row for column in pair) for pair in (mib.HC_OCTETS, mib.OCTETS))
    doubtful = bool(wide and narrow and not wide_has_moved and not wide_bytes_move(row))
    use_wide = wide >= narrow and not (doubtful and (wide_is_suspect or wide_bytes_are_dead(row)))
    use_wide &= not (wide_is_dead and wide == narrow)
    octets, others = (mib.HC_OCTETS, mib.OCTETS) if use_wide else (mib.OCTETS, mib.HC_OCTETS)

    packets = {
        label: [column for pair in pairs for column in pair]
        for label, pairs in PACKET_COLUMNS.items()
        if use_wide or label != WIDE_PACKETS
    }
    whole = [label for label, columns in packets.items() if all(c in row for c in columns)]
    counting = [label for label in whole if any(row[c] for c in packets[label])]
    label = next(iter(counting if any(row.get(c) for c in octets) else whole), None)
    label = label or next(iter(whole), None)

    def present(*columns: str) -> tuple[str, ...]:
        return tuple(column for column in columns if column in row)

    return ColumnChoice(
        WIDE_BYTES if use_wide else NARROW_BYTES,
        label,
        (
            *(tuple(pair[s] for pair in PACKET_COLUMNS.get(label or "", ())) for s in SIDES),
            *(present(pair[s]) for pair in (octets, mib.ERRORS, mib.DISCARDS) for s in SIDES),
            present(mib.IF_DISCONTINUITY_TIME),
            present(*others) if doubtful else (),
        ),
    )


BEST = choose(dict.fromkeys(ALL, 1), wide_has_moved=True, wide_is_suspect=False)
"""The plan of a row that has everything."""
