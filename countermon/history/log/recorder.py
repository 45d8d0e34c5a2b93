"""Writes readings as a log that `analyze` reads back as they were."""

import contextlib
import csv
import os
import stat
from pathlib import Path

from countermon.core.reading import COUNTERS, SECOND_NS, Reading
from countermon.errors import UserError
from countermon.history.log.columns import WRITTEN_COLUMNS, WRITTEN_COUNTERS
from countermon.tables.spreadsheet import text_cell
from countermon.text import printable

_WRITTEN_ORDER = [COUNTERS.index(name) for name in WRITTEN_COUNTERS]


class Recorder:
    """A context manager. Each row reaches the file at once, so a kill loses none."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        self._wall_offset_ns: int | None = None

    def __enter__(self) -> "Recorder":
        try:
            # Appending destroys nothing, and lets a fresh `mktemp` file or a pipe be the log.
            self._file = self._path.open("a", 1, "utf-8", "backslashreplace", newline="")
        except OSError as error:
            raise self._failure(error) from None
        status = os.fstat(self._file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size:
            self._file.close()
            raise UserError(f"{self._path} exists already; remove it, or record to another file")
        self._rows = csv.writer(self._file, lineterminator="\n")
        self._write_row(list(WRITTEN_COLUMNS))
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def write(self, wall_time_ns: int, device: str, reading: Reading) -> None:
        # The wall clock only dates the first row. If it is stepped, the intervals stay true.
        if self._wall_offset_ns is None:
            self._wall_offset_ns = wall_time_ns - reading.time_ns
        seconds, fraction_ns = divmod(reading.time_ns + self._wall_offset_ns, SECOND_NS)
        cells = [device, *(reading.values[index] for index in _WRITTEN_ORDER), *reading.hints]
        safe = [text_cell(printable(cell)) if isinstance(cell, str) else cell for cell in cells]
        self._write_row([f"{seconds}.{fraction_ns:09}", *safe])

    def _write_row(self, cells: list[str | int | None]) -> None:
        try:
            self._rows.writerow(cells)
        except OSError as error:
            with contextlib.suppress(OSError):  # closing tries the same write again
                self._file.close()
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> UserError:
        return UserError(f"cannot record to {self._path}: {error.strerror}")
