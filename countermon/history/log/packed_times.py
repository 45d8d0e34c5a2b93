"""Refuses dates and clock times that are written as one number, and would pass for seconds."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice, pairwise

from countermon.tables import Table
from countermon.tables.header import bare

SURVEY_ROWS = 200

_FORMATS = {6: ("%H%M%S", "%y%m%d", "%d%m%y", "%m%d%y"), 8: ("%d%m%Y", "%m%d%Y")}
_YEARS = range(1970, 2100)


def check_packed_times(table: Table) -> None:
    """135950 and 140000 are ten seconds apart. `Times` itself understands 20240321."""
    at = table.positions.get("time", table.positions.get("date", 0))
    rows = islice(table.raw_rows(), SURVEY_ROWS)
    lines = {cells[at].strip(): line for line, cells in rows if len(cells) > at}
    numbers = [cell for cell in lines if cell.isdecimal()]
    digits = max(map(len, numbers), default=0)
    digits += digits % 2  # a spreadsheet drops a leading zero
    if len(numbers) < 2 or digits not in _FORMATS or {"time", "date"} <= table.positions.keys():
        return
    if digits == 8 and all(cell[:2] == "20" and cell[4:6] <= "12" for cell in numbers):
        return
    titled_date = bare(table.header.titles[at]) == "date"
    for pattern in (*_FORMATS[digits], "%Y%m%d"):
        seconds = _seconds([cell.zfill(digits) for cell in numbers], pattern)
        if seconds and (
            titled_date or digits == 8 or _spread(seconds) * 1.5 < _spread(list(map(int, numbers)))
        ):
            raise table.error(
                lines[numbers[0]],
                f"{numbers[0]!r} looks like a date or a time of day, and not like seconds; "
                "write it like 2026-03-01T14:05:00Z, or title the column time_s",
            )


def _seconds(cells: list[str], pattern: str) -> list[float] | None:
    try:
        moments = [datetime.strptime(cell, pattern) for cell in cells]
    except ValueError:
        return None
    # strptime also takes fields of one digit.
    if [each.strftime(pattern) for each in moments] != cells:
        return None
    if "Y" in pattern and any(each.year not in _YEARS for each in moments):
        return None
    return [(each - moments[0]).total_seconds() for each in moments]


def _spread(times: Sequence[float]) -> float:
    """The longest step over the shortest."""
    steps = [new - old for old, new in pairwise(sorted(set(times)))] or [1]
    return max(steps) / min(steps)
