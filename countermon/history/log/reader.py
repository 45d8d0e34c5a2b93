"""Recorded readings: a log to read, and the recorder that writes one."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from countermon.core.reading import Reading
from countermon.core.series import Series, as_series
from countermon.history.log.forms import open_source
from countermon.history.log.layout import Named
from countermon.history.log.names import Renamed
from countermon.history.log.order import OutOfOrder, SortedRows, with_rising_times
from countermon.history.log.recorder import Recorder
from countermon.tables.textfile import TextFile, open_text

__all__ = ["Log", "OnProgress", "Pieces", "Readings", "Recorder", "open_log"]

T = TypeVar("T")

GATHERED_ROWS = 2000
"""Readings that come one by one are made into series in batches of this many."""

Readings = Iterator[tuple[str, Reading]]
"""Devices and their readings. Each device's times rise, and count from 1970."""

Pieces = Iterator[tuple[str, Series]]
"""The same, several of a device's readings at a time."""

OnProgress = Callable[[str, int, int | None], None]
"""Told what is going on, how far it is, and out of how much if that is known."""

_Mixed = Iterator[tuple[str, Reading | Series]]


class Log:
    def __init__(
        self,
        file: TextFile,
        cleanup: ExitStack,
        on_progress: OnProgress,
        columns: Named | None,
        trusted: bool,
    ) -> None:
        self.name, self.trusted = file.name, trusted
        self._file, self._cleanup, self._on_progress = file, cleanup, on_progress
        self._source, self._assumed = open_source(file, columns, trusted)
        self._sorted: SortedRows | None = None
        file.on_read = lambda done, total: on_progress("Reading", done, total)

    def read(self, consume: Callable[[Readings], T]) -> T:
        """What `consume` makes of the readings. A log can be read any number of times.

        If the rows prove to be out of order, or two ports to share a name, `consume` is abandoned
        and called afresh.
        """
        return self._read(consume, in_bulk=False)  # type: ignore[arg-type]

    def read_series(self, consume: Callable[[Pieces], T]) -> T:
        """As `read`, and several times faster."""
        return self._read(lambda mixed: consume(_gathered(mixed)), in_bulk=True)

    @property
    def warnings(self) -> list[str]:
        """What the last reading left out or assumed."""
        return self._assumed + self._source.warnings

    def _read(self, consume: Callable[[_Mixed], T], in_bulk: bool) -> T:
        while self._sorted is None:
            try:
                try:
                    rows = self._source.in_bulk() if in_bulk else self._source
                    return consume(with_rising_times(rows))
                except OutOfOrder:
                    pass
                self._sorted = self._sort()
            except Renamed:
                continue
        try:
            return consume(with_rising_times(self._sorted))
        except OutOfOrder as error:
            raise self._file.error(error.line, error.problem) from None

    def _sort(self) -> SortedRows:
        rows = SortedRows(lambda done, total: self._on_progress("Replaying", done, total))
        self._cleanup.callback(rows.close)
        self._file.on_read = lambda done, total: self._on_progress("Sorting", done, total)
        rows.load(self._source)
        return rows


def _gathered(mixed: _Mixed) -> Pieces:
    waiting: dict[str, list[Reading]] = {}

    def flush() -> Pieces:
        for device, readings in waiting.items():
            yield from ((device, series) for series in as_series(readings))
        waiting.clear()

    for count, (device, item) in enumerate(mixed, 1):
        if isinstance(item, Series):
            yield from flush()
            yield device, item
        else:
            waiting.setdefault(device, []).append(item)
            if count % GATHERED_ROWS == 0:
                yield from flush()
    yield from flush()


@contextmanager
def open_log(
    path: str | os.PathLike[str],
    on_progress: OnProgress = lambda *_: None,
    columns: Named | None = None,
    trusted: bool = False,
) -> Iterator[Log]:
    """Open a file, or standard input for `-`. `trusted`: its columns are raw counters."""
    with open_text(path) as file, ExitStack() as cleanup:
        yield Log(file, cleanup, on_progress, columns, trusted)
