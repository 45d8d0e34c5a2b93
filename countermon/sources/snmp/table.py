"""Which rows an agent's interface table has, and what they are called.

Each poll walks one counter column to see that the rows are still the same. Names and the other
slow columns are read in a survey: seldom, and at once when the table changes.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from countermon import clock
from countermon.config.patterns import selected
from countermon.config.snmp.targets import SnmpTarget
from countermon.guests.names import vif_of
from countermon.sources.poll import Info
from countermon.sources.snmp import columns, mib, names
from countermon.sources.snmp.client import BrokenWalk, Client, EndlessWalk
from countermon.sources.snmp.names import Label
from countermon.sources.snmp.row import IfRow, number
from countermon.sources.snmp.session import AgentError, Counter32, Value

T = TypeVar("T")

HIDDEN_TABLE = (
    "answers, but shows no interface counters; if it is snmpd, add "
    "`view systemonly included .1.3.6.1.2.1.2` and `view systemonly included .1.3.6.1.2.1.31` "
    "to snmpd.conf, with the name of your view for systemonly"
)

_BYTE_COLUMNS = (mib.OCTETS[0], mib.HC_OCTETS[0], mib.OCTETS[1], mib.HC_OCTETS[1])


def _batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    size = max(1, size)
    return (items[start : start + size] for start in range(0, len(items), size))


class IfTable:
    def __init__(self, target: SnmpTarget, client: Client) -> None:
        self._target = target
        self._client = client
        self.net_snmp = False
        self.rows: list[IfRow] = []  # those that the target's patterns select
        self.broken_walk: str | None = None
        self._all: dict[int, IfRow] = {}
        self._indexes: dict[str, set[int]] = {}  # of the fewest columns that show every row
        self._columns: Sequence[str] = columns.ALL
        self._label_columns: Sequence[str] = names.COLUMNS

    async def has_same_rows(self) -> bool:
        self.broken_walk = None
        for column, indexes in self._indexes.items():
            if (await self._walk(column)).keys() != indexes:
                return False
        return True

    async def has_same_names(self, rows: Sequence[IfRow]) -> bool:
        wanted = [c for c in (mib.IF_NAME, mib.IF_DESCR) if c in self._label_columns]
        labels = await self._read_labels([row.index for row in rows], wanted)
        return all(labels[row.index][:2] == row.label[:2] for row in rows)

    async def survey(self) -> None:
        self.broken_walk = None
        walked = {column: await self._walk(column) for column in _BYTE_COLUMNS}
        indexes: set[int] = set()
        covering = {}
        for column, values in sorted(walked.items(), key=lambda item: -len(item[1])):
            if not values.keys() <= indexes:
                covering[column] = set(values)
                indexes |= values.keys()
        if self.broken_walk:
            indexes |= self._all.keys()
        if not indexes:
            raise AgentError(self.broken_walk or f"{self._target.address} {HIDDEN_TABLE}")
        if self._target.auth.version == 1:  # where one absent object spoils a whole request
            self._columns = [c for c in columns.ALL if await self._client.has_rows(c)]
            self._label_columns = [c for c in names.COLUMNS if await self._client.has_rows(c)]
        everything = self._rows_for(await self._read_labels(sorted(indexes), self._label_columns))
        include, exclude = self._target.include, self._target.exclude
        rows = [row for row in everything.values() if selected(row.device, include, exclude)]
        for row in rows:
            found = {column: number(values.get(row.index)) for column, values in walked.items()}
            row.witness.see(found, is_poll=False)
            moving = any(found[column] for column in mib.HC_OCTETS)
            row.wide_has_moved |= moving
            sound = moving and not row.witness.wide_is_dead
            if row.plan is None and sound and self._columns is columns.ALL:
                row.follow(columns.BEST, guess=True)
            elif row.plan != columns.BEST:
                row.needs_plan = True
        await self._learn_types([row for row in rows if row.last is None], walked[mib.HC_OCTETS[0]])
        self._all, self.rows, self._indexes = everything, rows, covering

    async def plan(self, rows: Sequence[IfRow]) -> None:
        """Read every column of these rows once, and choose among them."""
        found: dict[IfRow, dict[str, int]] = {}
        per_request = self._client.numbers.now // max(1, len(self._columns))
        for batch in _batches(rows, per_request):
            oids = [f"{column}.{row.index}" for row in batch for column in self._columns]
            reply = await self._client.get([*oids, mib.SYS_UPTIME], self._client.numbers)
            for row in batch:
                found[row] = row.counters_in(reply)
        suspect = any(map(columns.wide_bytes_are_dead, found.values())) and not any(
            row.wide_has_moved for row in self.rows
        )
        for row, counters in found.items():
            row.replan(counters, suspect)

    async def _walk(self, column: str) -> dict[int, Value]:
        try:
            return await self._client.walk(column)
        except BrokenWalk as error:
            if isinstance(error, EndlessWalk) and not self._all:
                raise
            self.broken_walk = str(error)
            return error.rows

    async def _read_labels(self, indexes: Sequence[int], wanted: Sequence[str]) -> dict[int, Label]:
        labels = {}
        for batch in _batches(indexes, self._client.texts.now // max(1, len(wanted))):
            oids = [f"{column}.{index}" for index in batch for column in wanted]
            reply = await self._client.get(oids, self._client.texts)
            for index in batch:
                before = self._all[index].label if index in self._all else None
                labels[index] = names.label_of(reply, index, before, self.net_snmp)
        return labels

    def _rows_for(self, labels: dict[int, Label]) -> dict[int, IfRow]:
        if self.net_snmp:
            labels = names.without_lingerers(labels)
        kept = {
            index: row
            for index, row in self._all.items()
            if index in labels and _is_same_port(row, labels[index])
        }
        devices = names.devices(labels, {index: row.device for index, row in kept.items()})
        now_ns = clock.now_ns() if self._all else None
        rows = {}
        for index, label in labels.items():
            row = rows[index] = kept.get(index) or IfRow(index, label, devices[index], now_ns)
            row.label = label
            row.info = Info("", label.alias, vif_of(row.device), label.speed_bits_per_second)
            row.net_snmp = self.net_snmp
            row.frozen = self.net_snmp and names.was_renamed(label) and not label.down
        return rows

    async def _learn_types(self, rows: Iterable[IfRow], wide_in: dict[int, Value]) -> None:
        """Some agents put Counter32 values in the 64-bit columns. A large value rules that out."""
        unsure = [
            row
            for row in rows
            if (value := number(wide_in.get(row.index))) is not None and value < 2**32
        ]
        oids = [f"{mib.HC_OCTETS[0]}.{row.index}" for row in unsure]
        reply = await self._client.get(oids, self._client.numbers, typed=True)
        for row, oid in zip(unsure, oids, strict=True):
            row.wide_is_counter32 = isinstance(reply.get(oid), Counter32)


def _is_same_port(row: IfRow, label: Label) -> bool:
    """Among namesakes, the description tells too."""
    return label.title == row.label.title and (
        row.device == label.title or label.description == row.label.description
    )
