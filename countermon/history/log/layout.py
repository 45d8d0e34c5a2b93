"""Finds a table's columns: by its header, by what the user says, or as just a time and a count."""

import re
from itertools import islice

from countermon.errors import UserError
from countermon.history.log.columns import BYTE_COLUMNS, COLUMNS, TIME_COLUMNS
from countermon.history.log.stamps import are_unix_times, time_in
from countermon.history.log.units import NOT_A_COUNTER, RATE
from countermon.tables import Table
from countermon.tables.date_spellings import respell
from countermon.tables.header import (
    MAX_HEADER_LINE,
    SEPARATORS,
    SPACES,
    Header,
    NoHeader,
    find_header,
    split_line,
)
from countermon.tables.textfile import TextFile

Named = list[str] | dict[str, str]
"""What each column holds, in order; or the titles of some."""

SKIP = "-"
TWO_COLUMNS = ["time", "rx_bytes"]
HOW = (
    "Name the columns with --columns: in order, as time,-,rx_bytes where - skips one; "
    "or by title, as time=When,rx_bytes=In"
)

_NUMBER = re.compile(r"\+?\d[\d.,' \xa0]*(e[+-]?\d+)?", re.I)
_DATE = re.compile(r"\d:\d\d|\d[-/.]\w+[-/.]\d")


def parse_columns(text: str) -> Named:
    parts = [part.strip() for part in split_line(text, ",")]
    titles = {name.strip(): title for name, _, title in (p.partition("=") for p in parts) if title}
    if titles and len(titles) != len(parts):
        raise UserError("give every column once as NAME=TITLE, or all of them in order")
    names = list(titles) or [part for part in parts if part not in (SKIP, "")]
    for name in names:
        if name not in COLUMNS:
            raise UserError(f"{name!r} is not one of {', '.join(COLUMNS)}")
        if names.count(name) > 1:
            raise UserError(f"{name} is named twice")
    return titles or parts


def find_table(file: TextFile, named: Named | None) -> Table:
    """Raises `NoHeader` if nothing says what the columns are."""
    if isinstance(named, list):
        if any(set(named).isdisjoint(need) for need in (TIME_COLUMNS, BYTE_COLUMNS)):
            raise UserError("--columns must name time, and rx_bytes or tx_bytes")
        header = _first_row(file, named)
        if header is None:
            raise UserError(f"{file.name}: no row has the {len(named)} columns of --columns")
    else:
        required = [TIME_COLUMNS, BYTE_COLUMNS, *(named or ())]
        header = find_header(file, COLUMNS, required, named)
    return _table(file, header)


def two_columns(file: TextFile) -> Table | None:
    header = _first_row(file, TWO_COLUMNS)
    if header is None or header.titles != TWO_COLUMNS:
        return None
    table = _table(file, header)
    rows = [cells for _, cells in islice(table.raw_rows(), MAX_HEADER_LINE) if len(cells) == 2]
    first, second = ([cells[n].strip() for cells in rows] for n in (0, 1))
    if header.separator == SPACES and " " in first[0] and not time_in(first[0]):
        return None  # there are more columns, such as a name
    may_be_swapped = are_unix_times(second) and all(map(str.isdecimal, first))
    return None if may_be_swapped and not are_unix_times(first) else table


def refusal(file: TextFile, error: NoHeader) -> UserError:
    for number, line in enumerate(islice(file.lines(), 5), 1):
        if rate := RATE.search(line):
            return file.error(number, f"with {rate[0]!r} in its title, a column {NOT_A_COUNTER}")
    return UserError(f"{error}. {HOW}")


def _table(file: TextFile, header: Header) -> Table:
    spaced = next((name for name in TIME_COLUMNS if name in header.positions), None)
    return Table(file, header, COLUMNS, spaced)


def _is_no_row(line: str) -> bool:
    """A comment, or a date alone, whose year would pass for a counter."""
    text = " ".join(line.split()).rstrip(",;")
    ends_in_its_year = re.search(r"(19|20)\d\d", text[:-4]) is None and text[-5:-2] in (
        " 19",
        " 20",
    )
    return text.startswith("#") or (ends_in_its_year and bool(time_in(text)))


def _first_row(file: TextFile, names: list[str]) -> Header | None:
    """The line above the first that fits is the header, if it has as many cells."""
    positions = {name: n for n, name in enumerate(names) if name in COLUMNS}
    time_at = next(positions[name] for name in TIME_COLUMNS if name in positions)
    counters = [positions[name] for name in BYTE_COLUMNS if name in positions]
    above: list[tuple[int, str]] = []
    for number, line in enumerate(islice(file.lines(), MAX_HEADER_LINE), 1):
        for separator in SEPARATORS if not _is_no_row(line) else ():
            cells = split_line(line.rstrip(",; \t"), separator)
            if separator == SPACES and len(cells) > len(names):
                end = time_at + len(cells) - len(names) + 1
                words = " ".join(cells[time_at:end])
                # Any long number among the words of a date is a column of its own.
                if ":" not in respell(words) or re.search(r" (\d{5,}|\d{1,3})$| \d{5,} ", words):
                    continue
                cells[time_at:end] = [words]
            if (
                len(cells) == len(names)
                and (_NUMBER.fullmatch(cells[time_at]) or _DATE.search(respell(cells[time_at])))
                and all(_NUMBER.fullmatch(cells[n]) for n in counters)
            ):
                for title_line, text in above[-2:]:  # a row of units may lie between
                    titles = split_line(text.lstrip("#").rstrip(",; \t"), separator)
                    if len(titles) == len(names) and not _DATE.search(titles[time_at]):
                        return Header(title_line, separator, titles, positions)
                return Header(number - 1, separator, names, positions)
        if line.strip(",; \t"):
            above.append((number, line))
    return None
