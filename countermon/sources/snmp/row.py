"""One row of an agent's interface table: what to ask for, and the reading in the reply."""

from collections.abc import Mapping
from functools import cache
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

from countermon.core.reading import BYTES, COUNTERS, PACKETS, RX, SIDES, Hints, Reading
from countermon.sources.poll import Info, Sample
from countermon.sources.snmp import columns
from countermon.sources.snmp.columns import ColumnChoice
from countermon.sources.snmp.names import Label
from countermon.sources.snmp.session import Value

PATIENCE_POLLS = 3
"""A column is given up after this many polls without it. A change of columns loses a step,
whereas one that comes back loses nothing."""

_NARROW = 1 << 32
_WIDE = 1 << 64


def number(value: Value | None) -> int | None:
    """None for whatever cannot be a counter."""
    return value if isinstance(value, int) and 0 <= value < _WIDE else None


@cache
def _spans(plan: ColumnChoice) -> tuple[slice, ...]:
    ends = accumulate(map(len, plan.sums), initial=0)
    return tuple(slice(start, end) for start, end in pairwise(ends))


class IfRow:
    def __init__(self, index: int, label: Label, device: str, born_ns: int | None) -> None:
        self.index = index
        self.label = label
        self.device = device
        self.born_ns = born_ns  # None if it was there before us
        self.info = Info()
        self.net_snmp = False
        self.frozen = False
        self.wide_has_moved = False
        self.wide_is_counter32 = False
        self.plan: ColumnChoice | None = None
        self.oids: list[str] = []
        self.needs_plan = True
        self.last: Reading | None = None
        self._misses = 0

    def follow(self, plan: ColumnChoice, guess: bool = False) -> None:
        """A `guess` is given up as soon as a column is missing."""
        self.needs_plan = False
        self._misses = PATIENCE_POLLS - 1 if guess else 0
        if plan != self.plan:
            self.plan = plan
            self.oids = [f"{column}.{self.index}" for group in plan.sums for column in group]
            self._spans = _spans(plan)
            self._pick = itemgetter(*self.oids, *self.oids[:1]) if self.oids else None

    def replan(self, found: Mapping[str, int], wide_is_suspect: bool) -> None:
        """`found` holds every counter that the agent has for this row, by column."""
        self.wide_has_moved |= columns.wide_bytes_move(found)
        lacking = self.plan and any(c not in found for group in self.plan.sums for c in group)
        if lacking and self._misses < PATIENCE_POLLS:
            self.needs_plan = False
        else:
            self.follow(columns.choose(found, self.wide_has_moved, wide_is_suspect))

    def sample(self, reply: Mapping[str, Value], time_ns: int, uptime_ticks: int | None) -> Sample:
        plan = self.plan
        assert plan
        sums = self._sums_if_all_is_well(reply)
        if sums is None:
            sums = self._sums_with_care(reply)
        else:
            self._misses = 0
        if sums[-1]:
            self.needs_plan = True
        # net-snmp serves no received unicast packets until its cache has held a row twice.
        if self.net_snmp and sums[PACKETS + RX] and not reply.get(self.oids[0]):
            sums[PACKETS + RX] = 0
        narrow_packets = plan.packet_columns != columns.WIDE_PACKETS
        for side in SIDES:
            packets = sums[PACKETS + side]
            if not packets:
                if sums[BYTES + side]:  # bytes without packets: the agent does not count them
                    sums[PACKETS + side] = None
            elif narrow_packets:
                sums[PACKETS + side] = packets % _NARROW
        narrow_type = self.wide_is_counter32 or plan.byte_columns == columns.NARROW_BYTES
        if narrow_type and max(sums[BYTES] or 0, sums[BYTES + 1] or 0) >= _NARROW:
            narrow_type = False
        hints = Hints(
            agent_index=self.index,
            agent_uptime_ticks=uptime_ticks,
            discontinuity_ticks=sums[-2],
            byte_columns=plan.byte_columns,
            packet_columns=plan.packet_columns,
            type_bits=32 if narrow_type else 64,
        )
        return Sample(self.device, Reading(time_ns, tuple(sums[: len(COUNTERS)]), hints), self.info)

    def may_be_another_port(self, reading: Reading) -> bool:
        """When ports swap their indexes, the counters of at least one row fall."""
        last = self.last
        if last is None:
            return False
        if last.hints.discontinuity_ticks != reading.hints.discontinuity_ticks:
            return True
        for side in SIDES:
            old, new = last.values[BYTES + side], reading.values[BYTES + side]
            if old is not None and new is not None and new < old:
                return True
        return False

    def _sums_if_all_is_well(self, reply: Mapping[str, Value]) -> list[int | None] | None:
        """The common case, with the checks left to builtins."""
        try:
            found: Any = self._pick and self._pick(reply)
            if type(sum(found)) is not int or min(found) < 0 or max(found) >= _WIDE:
                return None
        except (KeyError, TypeError):
            return None
        return [sum(part) if (part := found[span]) else None for span in self._spans]

    def _sums_with_care(self, reply: Mapping[str, Value]) -> list[int | None]:
        self._misses += 1
        self.needs_plan |= self._misses >= PATIENCE_POLLS
        found: list[Any] = [number(reply.get(oid)) for oid in self.oids]
        parts = (found[span] for span in self._spans)
        return [sum(part) if part and None not in part else None for part in parts]
