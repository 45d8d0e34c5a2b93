"""What every form of log gives."""

from collections.abc import Iterator
from typing import Protocol

from countermon.core.reading import Reading
from countermon.core.series import Series

LogRow = tuple[int, str, Reading]
"""The line, the device and its reading."""

LogSeries = tuple[int, str, Series]


class Source(Protocol):
    def __iter__(self) -> Iterator[LogRow]:
        """The readings in the order of the file. Each call starts again."""

    def in_bulk(self) -> Iterator[LogRow | LogSeries]:
        """The same, in the order of the file for each device."""

    @property
    def warnings(self) -> list[str]:
        """What the last pass left out or assumed."""


class RowByRow:
    """A source that has no quicker way."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[LogRow]:
        raise NotImplementedError

    def in_bulk(self) -> Iterator[LogRow]:
        return iter(self)
