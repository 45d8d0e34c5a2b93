"""The rows of a log as readings, in the order of the file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeVar

from countermon.core.reading import BYTES, COUNTERS, NO_HINTS, RX, TX, Hints, Reading, Values
from countermon.errors import UserError
from countermon.history.log.columns import TEXT_HINTS, TIME_COLUMNS
from countermon.history.log.cut import may_be_cut
from countermon.tables import Table
from countermon.tables.numbers import Counts
from countermon.tables.spreadsheet import cell_text
from countermon.tables.times import Times

T = TypeVar("T")

MAX_DEVICES = 20_000
"""Twice the interfaces of the largest host. More suggests that the column holds something else."""

MAX_NAME_CHARS = 1024
"""SNMP allows 255 bytes, and each may take four characters to show."""

COUNTER_LIMIT = 2**64
UNNAMED = "unnamed"
TOTAL_LABELS = frozenset(["total", "totals", "sum", "grand total"])

LogRow = tuple[int, str, Reading]
"""The line, the device and its reading."""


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


class LogRows:
    def __init__(self, table: Table) -> None:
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
        self._times = Times(lambda: self._survey(self._pick_time))
        self._counts = Counts(lambda: self._survey(self._pick_counters), table.header.separator)
        self._devices: dict[str, _Device] = {}

    def __iter__(self) -> Iterator[LogRow]:
        self._devices, self.cut_lines, self.first_cut_line = {}, 0, None
        file, width, devices = self._table.file, self._width, self._devices
        pick_counters, pick_hints, pick_time = (
            self._pick_counters,
            self._pick_hints,
            self._pick_time,
        )
        device_at = self._table.positions.get("device")
        # The list of a row's numbers ends with a None, which stands for every absent counter.
        spread = itemgetter(
            *(self._counters.index(c) if c in self._counters else -1 for c in COUNTERS)
        )
        time_cells, time_ns = None, 0
        for line, cells in self._table.raw_rows():
            # The path of a clean row. Whatever is unusual drops out to the careful one.
            try:
                if len(cells) < width or line == file.unended_line:
                    raise ValueError
                device = devices[UNNAMED if device_at is None else cells[device_at].strip()]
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
        device = self._device(line, self._cell(cells, "device"))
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
        needed = [self._table.positions.get(name, 0) for name in (*TIME_COLUMNS, "device")]
        return len(cells) <= max(needed) or self._last_cell_is_cut(line, cells)

    def _last_cell_is_cut(self, line: int, cells: list[str]) -> bool:
        column, text = self._column_at.get(len(cells) - 1), cells[-1].strip()
        device = self._devices.get(self._device_key(self._cell(cells, "device")))
        if column == "device":
            return device is None and any(name.startswith(text) for name in self._devices)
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

    def _device_key(self, cell: str) -> str:
        return cell.strip() if "device" in self._table.positions else UNNAMED

    def _device(self, line: int, cell: str) -> _Device:
        key = self._device_key(cell)
        if key in self._devices:
            return self._devices[key]
        if self._devices and (not key or "" in self._devices):
            raise self._table.error(line, "some rows name a device and some do not; name it in all")
        if len(self._devices) >= MAX_DEVICES:
            raise self._table.error(line, f"more than {MAX_DEVICES:,} devices; split the file")
        if len(key) > MAX_NAME_CHARS:
            raise self._table.error(line, f"a name of more than {MAX_NAME_CHARS} characters")
        return self._devices.setdefault(key, _Device(cell_text(cell) or UNNAMED))

    def _parse_time(self, cells: Sequence[str]) -> int:
        """`cells` is the time, or a date and a time. A time that is complete needs no date."""
        clock_only = len(cells) > 1 and ":" in cells[1].strip()[:3]
        return self._times.parse(" ".join(cells) if clock_only else cells[-1])

    def _number(self, line: int, cells: list[str], column: str) -> int | None:
        value = self._located(line, column, self._counts.parse, self._cell(cells, column))
        if value is not None and value >= COUNTER_LIMIT:
            raise self._table.error(line, f"{column} {value} does not fit in 64 bits")
        return value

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
