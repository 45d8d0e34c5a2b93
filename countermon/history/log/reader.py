"""Recorded readings: a log to read, and the recorder that writes one."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from countermon.core.reading import Reading
from countermon.history.log.columns import BYTE_COLUMNS, COLUMNS, TIME_COLUMNS
from countermon.history.log.order import OutOfOrder, SortedRows, with_rising_times
from countermon.history.log.recorder import Recorder
from countermon.history.log.rows import LogRows
from countermon.tables import Table, open_table

__all__ = ["Log", "OnProgress", "Readings", "Recorder", "open_log"]

T = TypeVar("T")

Readings = Iterator[tuple[str, Reading]]
"""Devices and their readings. Each device's times rise, and count from 1970."""

OnProgress = Callable[[str, int, int | None], None]
"""Told what is going on, how far it is, and out of how much if that is known."""


class Log:
    def __init__(self, table: Table, cleanup: ExitStack, on_progress: OnProgress) -> None:
        self.name = table.name
        self._table, self._cleanup, self._on_progress = table, cleanup, on_progress
        self._rows = LogRows(table)
        self._sorted: SortedRows | None = None
        table.file.on_read = lambda done, total: on_progress("Reading", done, total)

    def read(self, consume: Callable[[Readings], T]) -> T:
        """What `consume` makes of the readings. A log can be read any number of times.

        If the rows prove to be out of order, `consume` is abandoned and called afresh.
        """
        if self._sorted is None:
            try:
                return consume(with_rising_times(self._rows))
            except OutOfOrder:
                pass
            self._sorted = self._sort()
        try:
            return consume(with_rising_times(self._sorted))
        except OutOfOrder as error:
            raise self._table.error(error.line, error.problem) from None

    @property
    def warnings(self) -> list[str]:
        """What the last reading left out."""
        line, others = self._rows.first_cut_line, self._rows.cut_lines - 1
        if line is None:
            return []
        problem = "left out, as it seems to be cut short"
        if others:
            problem += f", and so are {others:,} more"
        elif line == self._table.file.unended_line:
            problem += "; if it is whole, end it with a line break"
        return [str(self._table.error(line, problem))]

    def _sort(self) -> SortedRows:
        rows = SortedRows(lambda done, total: self._on_progress("Replaying", done, total))
        self._cleanup.callback(rows.close)
        self._table.file.on_read = lambda done, total: self._on_progress("Sorting", done, total)
        rows.load(self._rows)
        return rows


@contextmanager
def open_log(
    path: str | os.PathLike[str], on_progress: OnProgress = lambda *_: None
) -> Iterator[Log]:
    """Open a file, or standard input for `-`."""
    required = [TIME_COLUMNS, BYTE_COLUMNS]
    with open_table(path, COLUMNS, required, TIME_COLUMNS) as table, ExitStack() as cleanup:
        yield Log(table, cleanup, on_progress)
