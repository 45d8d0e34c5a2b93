"""Finds the column that tells ports apart, where its title does not say so.

Ports that take turns show in the first rows. Ports that follow one another may change anywhere.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import islice, pairwise
from math import prod

from countermon.core.evidence import SMALL_RISE, carries_on
from countermon.core.physics import MOST_QUEUES, NARROW_MODULUS
from countermon.core.reading import BYTES, SIDES, Reading
from countermon.core.series import Series
from countermon.core.step import onward, pair
from countermon.core.traffic import BURST
from countermon.history.log.columns import BYTE_COLUMNS, PORT_COLUMNS, TIME_COLUMNS
from countermon.tables import Table
from countermon.tables.numbers import MAX_CELL_CHARS

SURVEY_ROWS = 2000
MOST_SURVEYED_COLUMNS = 30

MOST_SMOOTH_CHANGES = 20
"""A column that has changed this much more often without a break than with one names no port."""

LEAST_CHANCE = 0.01
"""A column names no port if other ports would go on as smoothly less often than this."""

_ABOVE_ANY_NARROW = MOST_QUEUES * NARROW_MODULUS


def _spare_columns(table: Table) -> list[int]:
    known = table.positions.values()
    return [n for n in range(len(table.header.titles)) if n not in known][:MOST_SURVEYED_COLUMNS]


def how_to_name(table: Table, column: int) -> str:
    role = "host" if "device" in table.positions else "device"
    return f"say so with --columns '{role}={table.header.titles[column]}'"


def dividing_column(table: Table) -> int | None:
    """The position of a column, not yet part of the name, by which the rows are several ports."""
    at, width = table.positions, len(table.header.titles)
    spare = _spare_columns(table)
    spare = [at["ifindex"], *spare] if "ifindex" in at else spare
    named = [at[name] for name in PORT_COLUMNS if name in at]
    times = [at[name] for name in TIME_COLUMNS if name in at]
    counter = next(at[name] for name in BYTE_COLUMNS if name in at)
    rows = [
        cells
        for _, cells in islice(table.raw_rows(), SURVEY_ROWS if spare else 0)
        if len(cells) == width
        and cells[counter].strip().isdecimal()
        and len(cells[counter]) < MAX_CELL_CHARS
    ]

    def tally(key: Sequence[int], column: int) -> Counter[str]:
        groups: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
        for cells in rows:
            groups[tuple([cells[n] for n in key])].append(cells)
        steps = [step for group in groups.values() for step in pairwise(group)]
        changes = [int(new[counter]) - int(old[counter]) for old, new in steps]
        return Counter(
            steps=len(steps),
            # In a log that is newest first, it is the rises that are few.
            falls=min(sum(each < 0 for each in changes), sum(each > 0 for each in changes)),
            turns=sum(old[column] != new[column] for old, new in steps),
            ties=sum(
                old[counter] != new[counter] and all(old[n] == new[n] for n in times)
                for old, new in steps
            ),
        )

    for column in spare:
        together, apart = tally(named, column), tally([*named, column], column)
        in_turn = 2 * min(together["turns"], apart["steps"]) >= together["steps"]
        fewer_falls = together["falls"] > 2 * apart["falls"] + 1
        if in_turn and (fewer_falls or (together["ties"] > 1 and not apart["ties"])):
            return column
    return None


class PortChanges:
    """Finds an unknown column that changes where a device's readings break off, or might."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.watched = _spare_columns(table)
        self._lead = Counter[int]()  # by column: changes at a break, less the other changes
        self._chance: dict[int, float] = {}  # by column: that other ports would hide so well
        self._first_line: dict[int, int] = {}
        self._recent: dict[str, deque[tuple[list[str], Reading]]] = {}

    def add(self, line: int, device: str, cells: list[str], reading: Reading) -> None:
        if len(cells) < len(self._table.header.titles):
            return
        recent = self._recent.setdefault(device, deque(maxlen=2))
        if len(recent) == recent.maxlen:
            (before_cells, before), (last_cells, last) = recent
            for column in self.watched:
                held, now = last_cells[column].strip(), cells[column].strip()
                if held == now:
                    continue
                self._first_line.setdefault(column, line)
                could_be_port = before_cells[column].strip() == held and held and now
                if could_be_port and _breaks_off(before, last, reading):
                    self._lead[column] += 1
                else:
                    self._lead[column] -= 1
                    chance = _chance_to_hide(before, last, reading) if could_be_port else 0
                    self._chance[column] = self._chance.get(column, 1) * chance
                if self._lead[column] < -MOST_SMOOTH_CHANGES:
                    self.watched = [each for each in self.watched if each != column]
        recent.append((cells, reading))

    def add_series(
        self,
        first_line: int,
        device: str,
        columns: list[list[str]],
        rows: list[int],
        series: Series,
    ) -> None:
        """`rows` are the device's in a batch. Where nothing changes, only its ends are news."""
        steady = all(len({columns[n][row] for row in rows}) == 1 for n in self.watched)
        for at, row in enumerate(rows if self.watched else ()):
            if self.watched and not (steady and 0 < at < len(rows) - 2):
                cells = [column[row] for column in columns]
                self.add(first_line + row, device, cells, series.reading(at))

    @property
    def warnings(self) -> list[str]:
        table = self._table
        for column, lead in self._lead.most_common():
            if lead > 0:
                where = "just where the readings break off"
            elif column in self.watched and self._chance[column] >= LEAST_CHANCE:
                where = "where the counters are too busy to show that they go on"
            else:
                continue
            problem = (
                f"the column {table.header.titles[column]!r} changes {where}. "
                f"If it names another port, this report is wrong; {how_to_name(table, column)}"
            )
            return [str(table.error(self._first_line[column], problem))]
        return []


def _chance_to_hide(before: Reading, last: Reading, new: Reading) -> float:
    """That another port's value lands within a plausible step. Only a narrow counter's does."""
    early, late = sorted((before, last), key=lambda each: each.time_ns)
    chances = [
        min(1, BURST * onward(*usual) / NARROW_MODULUS) if max(values) < _ABOVE_ANY_NARROW else 0
        for side in SIDES
        if (usual := pair(early, late, BYTES + side))
        and (values := pair(last, new, BYTES + side))
        and any(values)
    ]
    return prod(chances) if chances else 0


def _breaks_off(before: Reading, last: Reading, new: Reading) -> bool:
    """The second step is far longer than the first, far faster, or a wide counter's fall.

    Either may be newest first.
    """
    steps = [sorted(step, key=lambda each: each.time_ns) for step in ((before, last), (last, new))]
    usual_ns, elapsed_ns = (late.time_ns - early.time_ns for early, late in steps)
    turns_back = (last.time_ns - before.time_ns) * (new.time_ns - last.time_ns) < 0
    if turns_back or elapsed_ns > BURST * usual_ns > 0:
        return True
    for side in SIDES:
        usual, values = (pair(early, late, BYTES + side) for early, late in steps)
        if values and values[0] > max(values[1], _ABOVE_ANY_NARROW):
            return True
        if usual and values and onward(*values) > BURST * onward(*usual):
            old, value = values
            if not carries_on(old, value) or value - old > SMALL_RISE:
                return True
    return False
