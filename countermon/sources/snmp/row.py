"""One row of an agent's interface table: what to ask for, and the reading in the reply."""

from collections.abc import Mapping
from functools import cache
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

from countermon.core.reading import BYTES, COUNTERS, PACKETS, RX, SIDES, Hints, Reading
from countermon.sources.poll import Info, Sample
from countermon.sources.snmp import columns, mib
from countermon.sources.snmp.columns import ColumnChoice
from countermon.sources.snmp.names import Label
from countermon.sources.snmp.session import Value
from countermon.sources.snmp.witness import Witness

PATIENCE_POLLS = 3
"""A column is given up after this many polls without it. A change of columns loses a step,
whereas one that comes back loses nothing."""

_NARROW = 1 << 32
_WIDE = 1 << 64
_WIDE_BYTES = 8


def number(value: Value | None) -> int | None:
    """None for whatever cannot be a counter."""
    return value if isinstance(value, int) and 0 <= value < _WIDE else None


def counter(value: Value | None) -> int | None:
    """Also reads a Counter64 that is sent as its 8 bytes, the highest first.

    The first must be zero, as it is below 72 PB. That tells it from text.
    """
    if isinstance(value, bytes) and len(value) == _WIDE_BYTES and not value[0]:
        return int.from_bytes(value, "big")
    return number(value)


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
        self._serves_wide = False  # anything at all, in the 64-bit byte columns
        self.unreadable = False  # the agent sends something else for a byte counter
        self.warned = False
        self.witness = Witness()
        self.plan: ColumnChoice | None = None
        self.oids: list[str] = []  # the plan's and the witness's
        self._planned: list[str] = []
        self._witnessed: dict[str, str] = {}  # by column
        self._planned_as_dead = False
        self.needs_plan = True
        self.last: Reading | None = None
        self._misses = 0

    def follow(self, plan: ColumnChoice, guess: bool = False) -> None:
        """A `guess` is given up as soon as a column is missing."""
        self.needs_plan = False
        self._misses = PATIENCE_POLLS - 1 if guess else 0
        if plan != self.plan:
            self.plan = plan
            self._planned = [f"{column}.{self.index}" for group in plan.sums for column in group]
            self._spans = _spans(plan)
            self._pick = itemgetter(*self._planned, *self._planned[:1]) if self._planned else None
        self._list_oids()

    def _list_oids(self) -> None:
        narrow, wide = (
            {pair[side]: f"{pair[side]}.{self.index}" for side in self.witness.unproven}
            for pair in (mib.OCTETS, mib.HC_OCTETS)
        )
        self._witnessed = narrow | wide
        self.oids = list(dict.fromkeys([*narrow.values(), *self._planned, *wide.values()]))

    def counters_in(self, reply: Mapping[str, Value]) -> dict[str, int]:
        """Every counter of this row, by column. Strings are a last resort."""
        sent = {column: reply.get(f"{column}.{self.index}") for column in columns.ALL}
        read = number if all(number(sent[c]) is not None for c in mib.OCTETS) else counter
        found = {c: n for c, value in sent.items() if (n := read(value)) is not None}
        self._serves_wide = any(sent[column] is not None for column in mib.HC_OCTETS)
        self.unreadable = any(
            any(sent[c] is not None for c in either) and found.keys().isdisjoint(either)
            for either in zip(mib.OCTETS, mib.HC_OCTETS, strict=True)
        )
        return found

    def replan(self, found: Mapping[str, int], wide_is_suspect: bool) -> None:
        """`found` holds every counter that the agent has for this row, by column."""
        self.witness.see(found, is_poll=False)
        self.wide_has_moved |= columns.wide_bytes_move(found)
        lacking = self.plan and any(c not in found for group in self.plan.sums for c in group)
        if lacking and self._misses < PATIENCE_POLLS:
            self.needs_plan = False
        else:
            dead = self._planned_as_dead = self.witness.wide_is_dead
            self.follow(columns.choose(found, self.wide_has_moved, wide_is_suspect, dead))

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
        if self.unreadable:
            self.unreadable = None in sums[BYTES : BYTES + len(SIDES)]
        if self._witnessed:
            self._hear_witness(reply)
            if plan.byte_columns == columns.WIDE_BYTES:
                for side in self.witness.polls_behind:  # it would say that nothing passed
                    sums[BYTES + side] = None
        # net-snmp serves no received unicast packets until its cache has held a row twice.
        if self.net_snmp and sums[PACKETS + RX] and not reply.get(self._planned[0]):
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
        info = self.info
        if narrow_type and (self._serves_wide or self.wide_is_counter32):
            info = info._replace(wide_columns_broken=True)
        return Sample(self.device, Reading(time_ns, tuple(sums[: len(COUNTERS)]), hints), info)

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

    def _hear_witness(self, reply: Mapping[str, Value]) -> None:
        found = {column: number(reply.get(oid)) for column, oid in self._witnessed.items()}
        self.witness.see(found, is_poll=True)
        self.needs_plan |= self.witness.wide_is_dead != self._planned_as_dead
        if len(self._witnessed) != 2 * len(self.witness.unproven):
            self._list_oids()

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
        found: list[Any] = [counter(reply.get(oid)) for oid in self._planned]
        self._misses = 0 if found and None not in found else self._misses + 1
        self.needs_plan |= self._misses >= PATIENCE_POLLS
        parts = (found[span] for span in self._spans)
        return [sum(part) if part and None not in part else None for part in parts]
