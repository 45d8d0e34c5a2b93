"""Which series of node_exporter and snmp_exporter make up an interface's readings."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from countermon.core.physics import NARROW_BITS
from countermon.core.reading import SECOND_NS, Hints, Reading

Pair = tuple[str, str]
"""The metrics of rx and tx."""

Samples = Mapping[int, int]
"""Values by Unix millisecond."""


class Layout(NamedTuple):
    octets: Pair
    packets: tuple[tuple[Pair, ...], ...]
    """Sums that cover every packet, the best first. A part alone would make the bound too low."""
    is_agent: bool = False
    type_bits: int | None = None
    hints: tuple[str, ...] = ()  # the ifindex, and the carrier's changes

    @property
    def metrics(self) -> set[str]:
        packets = (name for parts in self.packets for pair in parts for name in pair)
        return {*self.octets, *packets, *self.hints}


def _node(counter: str) -> Pair:
    return f"node_network_receive_{counter}", f"node_network_transmit_{counter}"


def _snmp(column: str, prefix: str = "if") -> Pair:
    return f"{prefix}In{column}", f"{prefix}Out{column}"


_CASTS = ("UcastPkts", "MulticastPkts", "BroadcastPkts")
_NARROW_PACKETS = (tuple(map(_snmp, _CASTS)), (_snmp("UcastPkts"), _snmp("NUcastPkts")))
_WIDE_PACKETS = tuple(_snmp(cast, "ifHC") for cast in _CASTS)
_NODE_HINTS = ("node_network_iface_id", "node_network_carrier_changes_total")

SNMP_WIDE = Layout(_snmp("Octets", "ifHC"), (_WIDE_PACKETS, *_NARROW_PACKETS), is_agent=True)
SNMP_NARROW = Layout(_snmp("Octets"), _NARROW_PACKETS, is_agent=True, type_bits=NARROW_BITS)
LAYOUTS = (
    Layout(_node("bytes_total"), ((_node("packets_total"),),), hints=_NODE_HINTS),
    Layout(_node("bytes"), ((_node("packets"),),)),  # before node_exporter 0.16
    SNMP_WIDE,
    SNMP_NARROW,
)
LAYOUT_OF_METRIC = {metric: layout for layout in LAYOUTS for metric in layout.octets}

DEVICE_LABELS = ("device", "ifName", "ifDescr", "ifIndex")
"""The first that a series has names its interface."""


def readings(layout: Layout, series: Mapping[str, Samples]) -> Iterator[Reading]:
    """One for each scrape. All samples of a scrape have the same time."""
    rx, tx = (series.get(name, {}) for name in layout.octets)
    times = sorted(rx.keys() | tx.keys())
    label, (rx_packets, tx_packets) = _packets(layout, series, [bool(rx), bool(tx)])
    indexes, carriers = [series.get(name, {}) for name in layout.hints] or [{}, {}]
    hints = Hints(packet_columns=label, type_bits=layout.type_bits)
    for time_ms in times:
        index, carrier_changes = indexes.get(time_ms), carriers.get(time_ms)
        if index != hints.ifindex or carrier_changes != hints.carrier_changes:
            hints = hints._replace(ifindex=index, carrier_changes=carrier_changes)
        counts = rx_packets.get(time_ms), tx_packets.get(time_ms), rx.get(time_ms), tx.get(time_ms)
        yield Reading(time_ms * (SECOND_NS // 1000), (*counts, None, None, None, None), hints)


def _packets(
    layout: Layout, series: Mapping[str, Samples], present: list[bool]
) -> tuple[str | None, list[Samples]]:
    for parts in layout.packets:
        sides = [[series.get(pair[side], {}) for pair in parts] for side in (0, 1)]
        if all(all(addends) for addends, needed in zip(sides, present, strict=True) if needed):
            return parts[-1][0], [_sum(addends) for addends in sides]
    return None, [{}, {}]


def _sum(addends: list[Samples]) -> Samples:
    if len(addends) == 1:
        return addends[0]
    shared = set(addends[0]).intersection(*addends[1:])
    return {time_ms: sum(samples[time_ms] for samples in addends) for time_ms in shared}
