"""Rows as JSON, CSV or aligned text, written as they come: a month of slots is millions."""

import csv
import json
import logging
import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, islice

from countermon.errors import UserError
from countermon.tables import text_cell
from countermon.text import printable

log = logging.getLogger(__name__)

Cells = Sequence[object]
"""One for each column."""

SCHEMA = 1
_ROWS_THAT_SET_WIDTHS = 10_000
_TIME_COLUMNS = frozenset(["time", "hour", "day", "month", "from", "to"])
_HARMLESS = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{2}(:[0-9a-f]{2}){5}", re.IGNORECASE
)
"""A UUID or a MAC stays text without a mark, and billing systems join on it."""


def log_warnings(warnings: Iterable[str]) -> None:
    sys.stdout.flush()
    for warning in warnings:
        log.warning("warning: %s", warning)


def refuse_doubts(doubts: Sequence[str]) -> None:
    """For `--strict`."""
    if doubts:
        log_warnings(doubts[1:])
        raise UserError(f"--strict: {doubts[0]}")


def print_json(
    key: str,
    columns: Sequence[str],
    rows: Iterable[Cells],
    rest: Callable[[], dict[str, list[str]]],
) -> None:
    """One row a line. `rest` gives the other keys, once the rows are done."""
    sys.stdout.write(f'{{"schema": {SCHEMA}, "{key}": [')
    for index, row in enumerate(rows):
        fields = dict(zip(columns, row, strict=True))
        sys.stdout.write(f"{',' if index else ''}\n  {json.dumps(fields)}")
    print(f"\n], {json.dumps(rest())[1:]}")


def print_csv(columns: Sequence[str], rows: Iterable[Cells]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(_csv_cell, columns, row) for row in rows)


def raw_values(values: dict[str, int]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def _csv_cell(column: str, value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6f}".rstrip("0").rstrip(".")
    if isinstance(value, list):
        value = " ".join(value)
    elif isinstance(value, dict):
        value = raw_values(value)
    if not isinstance(value, str) or column in _TIME_COLUMNS:
        return value
    if _HARMLESS.fullmatch(value) or (column == "nic" and value.isdigit()):
        return value
    return text_cell(printable(value))


def print_table(
    heads: Sequence[Sequence[str]], rows: Iterable[Sequence[str]], left: Collection[int]
) -> None:
    """Columns are aligned to the right, except those in `left`."""
    # rich's Table needs over a second for 1000 guests, and cuts cells to fit the terminal.
    lines = ([printable(cell) for cell in row] for row in chain(heads, rows))
    first = list(islice(lines, _ROWS_THAT_SET_WIDTHS))
    widths = [max(map(_width, column)) for column in zip(*first, strict=True)]
    for cells in chain(first, lines):
        padded = []
        for index, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            padding = " " * (width - _width(cell))
            padded.append(cell + padding if index in left else padding + cell)
        print("  ".join(padded).rstrip())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
