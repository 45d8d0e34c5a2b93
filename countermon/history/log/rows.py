"""The rows of a table as readings, in the order of the file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from countermon.core.reading import (
    BYTES,
    COUNTERS,
    NO_HINTS,
    RX,
    SECOND_NS,
    TX,
    Hints,
    Reading,
    Values,
)
from countermon.core.series import Series
from countermon.errors import UserError
from countermon.history.log.columns import PORT_COLUMNS, TEXT_HINTS, TIME_COLUMNS
from countermon.history.log.cut import may_be_cut
from countermon.history.log.mixed import PortChanges
from countermon.history.log.names import MAX_DEVICES, MAX_NAME_CHARS, Names, Port
from countermon.history.log.packed_times import check_packed_times
from countermon.history.log.source import LogRow, LogSeries
from countermon.history.log.units import check_units, parse_count, time_unit_ns
from countermon.tables import Table
from countermon.tables.numbers import Counts
from countermon.tables.spreadsheet import cell_text
from countermon.tables.times import Times

T = TypeVar("T")

COUNTER_LIMIT = 2**64
SPELLINGS = 8
"""Of one name, as columns that are aligned with spaces give it."""

BATCH_ROWS = 8192
BATCH_ROWS_PER_DEVICE = 128

TOTAL_LABELS = frozenset(["total", "totals", "sum", "grand total"])


@dataclass(slots=True)
class _Device:
    name: str
    hint_cells: Sequence[str] = ()
    hints: Hints = NO_HINTS
    last: Reading | None = None
    before_last: Reading | None = None


def _picker(positions: Sequence[int]) -> Callable[[Sequence[Any]], Any]:
    """As `itemgetter`, but it gives a sequence for one position or none, too."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _numbers(cells: list[str]) -> NDArray[np.uint64] | None:
    """None for a column that is empty. Raises unless each cell is plain digits."""
    if not any(cells):
        return None
    text = ",".join(cells)
    if " " in text:
        text = ",".join(map(str.strip, cells))
    if len(text.encode().translate(None, b"0123456789")) >= len(cells) or ",," in f",{text},":
        raise ValueError
    numbers = np.fromstring(text, np.uint64, sep=",")
    if numbers.max() == COUNTER_LIMIT - 1:  # as numpy reads any larger number
        raise ValueError
    return numbers


class LogRows:
    def __init__(self, table: Table, names: Names, by_index: bool = False) -> None:
        """`by_index`: the `ifindex` column tells ports apart."""
        self._names = names
        self.cut_lines = 0
        self.first_cut_line: int | None = None
        self._table = table
        self._width = len(table.header.titles)
        self._column_at = {position: name for name, position in table.positions.items()}
        self._counters = [name for name in COUNTERS if name in table.positions]
        self._hints = [name for name in Hints._fields if name in table.positions]
        self._pick_counters = self._picker_of(self._counters)
        self._pick_hints = self._picker_of(self._hints)
        self._pick_time = self._picker_of(TIME_COLUMNS[::-1])
        ports = (*PORT_COLUMNS, *["ifindex"] * by_index)
        self._port_columns = [name for name in ports if name in table.positions]
        self._pick_port = self._picker_of(self._port_columns)
        check_units(table)
        if not (unit_ns := time_unit_ns(table)):
            check_packed_times(table)
        # "Seconds" often stands over Unix times of any precision, and over dates.
        unit_ns = None if unit_ns == SECOND_NS else unit_ns
        self._times = Times(lambda: self._survey(self._pick_time), unit_ns=unit_ns)
        self._counts = Counts(lambda: self._survey(self._pick_counters), table.header.separator)
        self._devices: dict[tuple[str, ...], _Device] = {}
        self._by_name: dict[str, _Device] = {}
        self._port_changes = PortChanges(table)

    def __iter__(self) -> Iterator[LogRow]:
        self._begin()
        return self._read(self._table.raw_rows())

    def in_bulk(self) -> Iterator[LogRow | LogSeries]:
        self._begin()
        for first_line, columns, rows in self._table.batches(
            lambda: max(BATCH_ROWS, BATCH_ROWS_PER_DEVICE * len(self._by_name))
        ):
            try:
                series = columns and self._read_columns(first_line, columns)
            except (ValueError, UserError):
                series = None  # row by row, the fault is found again, and named
            yield from series or self._read(rows)

    @property
    def warnings(self) -> list[str]:
        return self._cut_warnings() + self._port_changes.warnings

    def _cut_warnings(self) -> list[str]:
        line, others = self.first_cut_line, self.cut_lines - 1
        if line is None:
            return []
        problem = "left out, as it seems to be cut short"
        if others:
            problem += f", and so are {others:,} more"
        elif line == self._table.file.unended_line:
            problem += "; if it is whole, end it with a line break"
        return [str(self._table.error(line, problem))]

    def _begin(self) -> None:
        self._devices, self._by_name, self.cut_lines, self.first_cut_line = {}, {}, 0, None
        self._port_changes = PortChanges(self._table)

    def _read_columns(self, first_line: int, columns: list[list[str]]) -> list[LogSeries]:
        """A series for each device, if every row is clean. Otherwise it raises."""
        positions, count = self._table.positions, len(columns[0])
        numbers = [_numbers(columns[positions[c]]) if c in positions else None for c in COUNTERS]
        time_columns: Any = self._pick_time(columns)  # type: ignore[arg-type]
        if len(time_columns) == 1:
            times_ns = self._times.parse_many(time_columns[0])
        else:
            times_ns = list(map(self._parse_time, zip(*time_columns, strict=True)))
        ports = [columns[positions[name]] for name in self._port_columns]
        rows_of: dict[Any, list[int]] = defaultdict(list)
        keys = ports[0] if len(ports) == 1 else list(zip(*ports, strict=True)) or [()] * count
        for row, key in enumerate(keys):
            rows_of[key].append(row)
        found: dict[str, LogSeries] = {}
        for rows in rows_of.values():
            line, cells = first_line + rows[0], [column[rows[0]] for column in columns]
            pick, device = _picker(rows), self._devices.get(tuple(self._pick_port(cells)))
            if device is None or self._pick_hints(cells) != device.hint_cells:
                device, _ = self._read_carefully(line, cells) or (None, None)
            hints_change = any(len(set(pick(columns[positions[h]]))) > 1 for h in self._hints)
            if device is None or device.name in found or hints_change:
                raise ValueError
            own_rows = np.array(rows)
            own = [None if column is None else column[own_rows].tolist() for column in numbers]
            found[device.name] = line, device.name, Series(pick(times_ns), own, device.hints)
        if numbers[BYTES + RX] is None and numbers[BYTES + TX] is None:
            raise ValueError
        for (_, name, series), rows in zip(found.values(), rows_of.values(), strict=True):
            self._port_changes.add_series(first_line, name, columns, rows, series)
            device = self._by_name[name]
            device.before_last = series.reading(-2) if series.times_ns[1:] else device.last
            device.last = series.reading(-1)
        return list(found.values())

    def _read(self, rows: Iterable[tuple[int, list[str]]]) -> Iterator[LogRow]:
        file, width, devices = self._table.file, self._width, self._devices
        pick_counters, pick_hints, pick_time = (
            self._pick_counters,
            self._pick_hints,
            self._pick_time,
        )
        # The list of a row's numbers ends with a None, which stands for every absent counter.
        spread = itemgetter(
            *(self._counters.index(c) if c in self._counters else -1 for c in COUNTERS)
        )
        time_cells, time_ns = None, 0
        for line, cells in rows:
            # The path of a clean row. Whatever is unusual drops out to the careful one.
            try:
                if len(cells) < width or line == file.unended_line:
                    raise ValueError
                device = devices[tuple(self._pick_port(cells))]
                numbers: list[Any] = list(map(int, pick_counters(cells)))
                if min(numbers) < 0 or max(numbers) >= COUNTER_LIMIT:
                    raise ValueError
                if pick_hints(cells) != device.hint_cells:
                    raise ValueError
                if pick_time(cells) != time_cells:
                    time_ns = self._parse_time(pick_time(cells))
                    time_cells = pick_time(cells)
                numbers.append(None)
                reading = Reading(time_ns, spread(numbers), device.hints)
            except (ValueError, KeyError, UserError):
                found = self._read_carefully(line, cells)
                if found is None:
                    continue
                device, reading = found
            device.before_last, device.last = device.last, reading
            if self._port_changes.watched:
                self._port_changes.add(line, device.name, cells, reading)
            yield line, device.name, reading

    def _read_carefully(self, line: int, cells: list[str]) -> tuple[_Device, Reading] | None:
        if self._is_not_a_reading(cells):
            return None
        unfinished = len(cells) < self._width or line == self._table.file.unended_line
        if unfinished and self._is_cut(line, cells):
            self.cut_lines += 1
            self.first_cut_line = self.first_cut_line or line
            return None
        cells = cells + [""] * (self._width - len(cells))
        values: Values = tuple(self._number(line, cells, name) for name in COUNTERS)
        if values[BYTES + RX] is None and values[BYTES + TX] is None:
            return None
        time_ns = self._located(line, "time", self._parse_time, self._pick_time(cells))
        device = self._device(line, cells)
        if self._pick_hints(cells) != device.hint_cells:
            hints: dict[str, Any] = {name: self._hint(line, cells, name) for name in self._hints}
            device.hint_cells, device.hints = self._pick_hints(cells), Hints(**hints)
        return device, Reading(time_ns, values, device.hints)

    def _is_not_a_reading(self, cells: list[str]) -> bool:
        """A row of units, a repeated header, or a row of totals."""
        if not cells:
            return False
        if not any(character.isdigit() for cell in cells for character in cell):
            return not self._devices or self._table.is_header(cells)
        labels = (cells[0], self._cell(cells, "time"))
        return any(
            label.strip(" :").casefold() in TOTAL_LABELS and label != self._cell(cells, "device")
            for label in labels
        ) or self._table.is_header(cells)

    def _is_cut(self, line: int, cells: list[str]) -> bool:
        """Whether the writer stopped in the middle of this row."""
        if len(cells) < self._width and line == self._table.file.unended_line:
            return len(cells) <= max(self._column_at) or self._last_cell_is_cut(line, cells)
        needed = [
            self._table.positions.get(name, 0) for name in (*TIME_COLUMNS, *self._port_columns)
        ]
        return len(cells) <= max(needed) or self._last_cell_is_cut(line, cells)

    def _last_cell_is_cut(self, line: int, cells: list[str]) -> bool:
        column, text = self._column_at.get(len(cells) - 1), cells[-1].strip()
        key = [self._cell(cells, name).strip() for name in self._port_columns]
        known = {tuple(map(str.strip, each)): device for each, device in self._devices.items()}
        device = known.get(tuple(key))
        if column is not None and column in self._port_columns:
            at = self._port_columns.index(column)
            return device is None and any(each[at].startswith(text) for each in known)
        if column is None or device is None or device.last is None:
            return False
        if column in self._hints:
            previous = device.hint_cells[self._hints.index(column)].strip()
            return len(text) < len(previous)
        last, before = device.last, device.before_last
        newest_first = before is not None and before.time_ns > last.time_ns
        try:
            if column in TIME_COLUMNS:
                time_ns = self._parse_time(self._pick_time(cells))
                return time_ns * 2 < last.time_ns if newest_first else time_ns <= last.time_ns
            value = self._counts.parse(text)
        except UserError:
            # No cut leaves letters in a number, so 8.47E+09 gets its own message.
            return column in TIME_COLUMNS or not any(map(str.isalpha, text))
        index = COUNTERS.index(column)
        previous_value, earlier = last.values[index], before.values[index] if before else None
        if value is None or previous_value is None:
            return not text and previous_value is not None
        step = None if earlier is None else previous_value - earlier
        return may_be_cut(value, previous_value, step, newest_first)

    def _device(self, line: int, cells: Sequence[str]) -> _Device:
        key = tuple(self._pick_port(cells))
        if key not in self._devices:
            named = dict(zip(self._port_columns, map(cell_text, key), strict=True))
            name = named.get("device") or named.get("ifDescr", "")
            detail = named.get("ifindex") or named.get("ifDescr", "")
            if len(self._devices) >= SPELLINGS * MAX_DEVICES:
                raise self._table.error(line, f"more than {MAX_DEVICES:,} devices; split the file")
            port = Port(named.get("host", ""), name, detail)
            shown = self._names.of(line, port)
            self._devices[key] = self._by_name.setdefault(shown, _Device(shown))
        return self._devices[key]

    def _parse_time(self, cells: Sequence[str]) -> int:
        """`cells` is the time, or a date and a time. A time that is complete needs no date."""
        if len(cells) > 1 and len(date := cells[0].strip()) == 8 and date.isdecimal():
            clock = cells[1].strip()
            if clock.isdecimal() and len(clock) == 6:
                return self._times.parse(f"{date} {clock[:2]}:{clock[2:4]}:{clock[4:]}")
            if clock.isdecimal() and len(clock) < 6:
                raise UserError(f"{clock!r} beside {date} is unclear; write it like 14:05:09")
        clock_only = len(cells) > 1 and ":" in cells[1].strip()[:3]
        return self._times.parse(" ".join(cells) if clock_only else cells[-1])

    def _number(self, line: int, cells: list[str], column: str) -> int | None:
        value = self._located(line, column, self._count, self._cell(cells, column))
        if value is not None and value >= COUNTER_LIMIT:
            raise self._table.error(line, f"{column} {value} does not fit in 64 bits")
        return value

    def _count(self, cell: str) -> int | None:
        return parse_count(self._counts, cell)

    def _hint(self, line: int, cells: list[str], column: str) -> int | str | None:
        if column in TEXT_HINTS:
            return cell_text(self._cell(cells, column))[:MAX_NAME_CHARS] or None
        if column in ("carrier", "is_vif"):  # sysfs gives an error text while the link is down
            return {"0": 0, "1": 1}.get(self._cell(cells, column).strip())
        return self._number(line, cells, column)

    def _located(self, line: int, column: str, parse: Callable[[Any], T], cell: Any) -> T:
        try:
            return parse(cell)
        except UserError as error:
            if str(error).startswith(self._table.name):  # found elsewhere, by a survey
                raise
            raise self._table.error(line, f"{column}: {error}") from None

    def _cell(self, cells: list[str], column: str) -> str:
        position = self._table.positions.get(column, len(cells))
        return cells[position] if position < len(cells) else ""

    def _picker_of(self, columns: Sequence[str]) -> Callable[[Sequence[str]], Sequence[str]]:
        positions = self._table.positions
        return _picker([positions[name] for name in columns if name in positions])

    def _survey(self, pick: Callable[[Sequence[str]], Sequence[str]]) -> Iterator[str]:
        for line, cells in self._table.raw_rows():
            if len(cells) == self._width and line != self._table.file.unended_line:
                yield from pick(cells)
