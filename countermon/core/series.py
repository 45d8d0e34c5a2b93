"""Many readings of one interface, by column."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from countermon.core.reading import NO_HINTS, Hints, Reading


class Series(NamedTuple):
    """Readings that have the same counters and the same hints. There is at least one."""

    times_ns: Sequence[int]
    columns: Sequence[Sequence[int] | None]  # in the order of `COUNTERS`
    hints: Hints = NO_HINTS

    def reading(self, row: int) -> Reading:
        values = tuple([column and column[row] for column in self.columns])
        return Reading(self.times_ns[row], values, self.hints)  # type: ignore[arg-type]

    def readings(self) -> Iterator[Reading]:
        return map(self.reading, range(len(self.times_ns)))


def as_series(readings: Iterable[Reading]) -> Iterator[Series]:
    """In as few as there can be. Only for readings that have no age."""

    def shape(reading: Reading) -> tuple[Hints, list[bool]]:
        return reading.hints, [value is None for value in reading.values]

    for (hints, absent), alike in groupby(readings, shape):
        times_ns, values, *_ = zip(*alike, strict=True)
        columns = zip(absent, zip(*values, strict=True), strict=True)
        yield Series(times_ns, [None if none else column for none, column in columns], hints)
