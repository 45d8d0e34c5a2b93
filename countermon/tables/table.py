"""The rows under the header, one at a time."""

import csv
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import NamedTuple

from countermon.errors import UserError
from countermon.tables.header import SPACES, Columns, Header, Required, bare, find_header
from countermon.tables.spreadsheet import cell_text
from countermon.tables.textfile import TextFile, open_text

MAX_ROW_LINES = 100
"""A quoted remark may have line breaks. Past this many, its closing quote is missing."""

NOT_DATA = ("#", "```")
"""Comments, and the fence round a table that was copied from a page."""

SUSPECT_STARTS = frozenset(["", " ", "\t", "\xa0", "\ufeff", ",", ";", "#", "`"])
"""A line that starts otherwise is neither empty nor a comment."""


BATCH_LINES = 64
MAX_BATCH_CHARS = 1 << 22
"""The first lines of a batch show how many more of them fit in this."""

Lines = Iterator[tuple[int, str]]


class Batch(NamedTuple):
    first_line: int
    columns: list[list[str]] | None  # only if each line is one full row, without quotes
    rows: Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    """Every column that the caller named, without padding; "" if empty or not in the file."""
    in_order: tuple[str, ...] = ()
    """All its cells, those of ignored columns too."""

    def __getitem__(self, column: str) -> str:
        return self.cells[column]


class Table:
    """Can be iterated any number of times, also while another pass is under way."""

    def __init__(self, file: TextFile, header: Header, columns: Columns, spaced: str | None):
        self.file = file
        self.name = file.name
        self.header = header
        self.positions = header.positions
        """The columns that the file has, by the caller's names."""
        self.other_titles = header.other_titles
        """The titles of the columns that are ignored."""
        self.is_data: Callable[[Row], bool] | None = None
        """Asked of each line that starts with `#`, for a table whose first cells may."""
        self._columns = list(columns)
        self._spaced_position = self.positions.get(spaced or "")
        self._bare_titles = [bare(title) for title in header.titles]

    def error(self, line: int, problem: str) -> UserError:
        return self.file.error(line, problem)

    def __iter__(self) -> Iterator[Row]:
        for line, cells in self.raw_rows():
            if not cells:
                raise self.error(line, "a quote is not closed")
            if not self.is_header(cells):
                yield self._row(line, cells)

    def _row(self, line: int, cells: list[str]) -> Row:
        texts, named = tuple(map(cell_text, cells)), dict.fromkeys(self._columns, "")
        named |= {name: texts[at] for name, at in self.positions.items() if at < len(texts)}
        return Row(line, named, texts)

    def _is_comment(self, number: int, line: str) -> bool:
        line = line.strip()
        if not (self.is_data and line.startswith("#")):
            return line.startswith(NOT_DATA)
        separator = self.header.separator
        text = line.replace("\t", " ") if separator == SPACES else line
        cells = next(
            csv.reader([text.replace("\0", "?")], delimiter=separator, skipinitialspace=True)
        )
        return self.is_header(cells) or not self.is_data(self._row(number, cells))

    def is_header(self, cells: list[str]) -> bool:
        """Files that were joined with `cat` repeat it."""
        return [bare(cell) for cell in cells if cell != "#"] == self._bare_titles

    def raw_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Line numbers and cells as they stand, for a caller in a hurry.

        A row may be shorter than the header, or repeat it. A last line that breaks off inside
        quotes has no cells.
        """
        lines = islice(enumerate(self.file.lines(), 1), self.header.line, None)
        return self._rows_of(lines, lines)

    def batches(self, size: Callable[[], int]) -> Iterator[Batch]:
        """About `size()` lines at a time. Take a batch's rows, or its columns, before the next."""
        texts = islice(self.file.lines(), self.header.line, None)
        numbers = count(self.header.line + 1)
        while batch := list(islice(texts, BATCH_LINES)):
            chars = sum(map(len, batch))
            batch += islice(texts, max(min(size(), MAX_BATCH_CHARS * len(batch) // (chars + 1)), 0))
            first = next(numbers)
            numbers = count(first + len(batch))
            own = enumerate(batch, first)
            # A quote that is open at the batch's end takes the lines after it.
            later = ((next(numbers), text) for text in texts)
            whole = self.file.unended_line != first + len(batch) - 1
            columns = self._columns_of(batch) if whole else None
            yield Batch(first, columns, self._rows_of(own, chain(own, later)))

    def _columns_of(self, lines: list[str]) -> list[list[str]] | None:
        separator, width = self.header.separator, len(self.header.titles)
        text = f'{separator}"{separator}'.join(lines)  # a quote stands for each line end
        if text.count('"') >= len(lines) or any(mark[0] in text for mark in NOT_DATA):
            return None
        cells = text.split(None if separator == SPACES else separator)
        ends = cells[width :: width + 1]
        if len(cells) + 1 != len(lines) * (width + 1) or ends.count('"') != len(ends):
            return None
        return [cells[position :: width + 1] for position in range(width)]

    def _rows_of(self, own: Lines, lines: Lines) -> Iterator[tuple[int, list[str]]]:
        """The rows that begin in `own`. `lines` gives the same lines, and those that follow."""
        width = len(self.header.titles)
        separator = None if self.header.separator == SPACES else self.header.separator
        for number, line in own:
            if line[:1] in SUSPECT_STARTS:
                content = line.strip(" \t\xa0\ufeff,;")
                if not content or self._is_comment(number, line):
                    continue
            # split() is twice as fast as the csv module, and the same where there are no quotes.
            if '"' not in line:
                cells = line.split(separator)
            else:
                cells = self._unquote(number, line, lines)
                if cells and not "".join(cells).strip():
                    continue
            if len(cells) > width:
                cells = self._fit(number, cells)
            yield number, cells

    def _unquote(self, number: int, line: str, lines: Iterator[tuple[int, str]]) -> list[str]:
        if self.header.separator == SPACES:
            line = line.replace("\t", " ").strip()
        more = (f"\n{text}" for _, text in islice(lines, MAX_ROW_LINES))
        reader = csv.reader(
            chain([line.rstrip(" ")], more),
            delimiter=self.header.separator,
            skipinitialspace=True,
            strict=True,
        )
        try:
            return next(reader)
        except csv.Error as error:
            if number == self.file.unended_line and line.count('"') % 2:
                return []
            raise self.error(number, f"a quote is misplaced or not closed ({error})") from None

    def _fit(self, number: int, cells: list[str]) -> list[str]:
        width = len(self.header.titles)
        start = self._spaced_position
        if self.header.separator == SPACES and start is not None:
            end = start + len(cells) - width + 1
            return [*cells[:start], " ".join(cells[start:end]), *cells[end:]]
        if "".join(cells[width:]).strip():
            raise self.error(
                number,
                f"{len(cells)} cells under a header of {width}; "
                f"a value with {self.header.separator!r} in it needs double quotes round it",
            )
        return cells[:width]


@contextmanager
def open_table(
    path: str | os.PathLike[str], columns: Columns, required: Required, spaced: Sequence[str] = ()
) -> Iterator[Table]:
    """Open a file, or standard input for `-`. Every fault of the file is a `UserError`.

    In a table separated by spaces, the first of the `spaced` columns that the file has may
    hold several words, as a date and a time are.
    """
    with open_text(path) as file:
        header = find_header(file, columns, required)
        roomy = next((name for name in spaced if name in header.positions), None)
        yield Table(file, header, columns, roomy)
