"""Puts each device's readings in the order of their times.

A log that is in order streams through. Any other is sorted on disk, unless its counters say that
the rows are right and the clock was wrong: sorting would then turn one hour into a row of falls.
"""

import marshal
import sqlite3
from calendar import timegm
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import lt

from countermon.core.reading import SECOND_NS, Hints, Reading
from countermon.core.series import Series
from countermon.dates import UNDATED
from countermon.errors import UserError
from countermon.history.log.source import LogRow, LogSeries

PROGRESS_ROWS = 4096
DAY_NS = 86_400 * SECOND_NS
UNDATED_NS = timegm(UNDATED.timetuple()) * SECOND_NS


class OutOfOrder(Exception):
    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


def _falls(old: Reading, new: Reading) -> int:
    pairs = zip(old.values, new.values, strict=True)
    return sum(1 for a, b in pairs if a is not None and b is not None and b < a)


def with_rising_times(rows: Iterable[LogRow | LogSeries]) -> Iterator[tuple[str, Reading | Series]]:
    """Of readings that share a time the first is kept, which loses nothing while none falls."""
    latest: dict[str, Reading] = {}
    step_ns: dict[str, int] = {}
    tied: dict[str, tuple[int, Reading]] = {}

    def split_unless_rising() -> Iterator[LogRow | LogSeries]:
        for row in rows:
            line, device, series = row
            if isinstance(series, Series):
                times_ns, last = series.times_ns, latest.get(device)
                follows = device not in tied and (last is None or last.time_ns < times_ns[0])
                if not (follows and len(times_ns) > 1 and all(map(lt, times_ns, times_ns[1:]))):
                    yield from ((line, device, reading) for reading in series.readings())
                    continue
            yield row

    for line, device, reading in split_unless_rising():
        if isinstance(reading, Series):
            latest[device] = reading.reading(-1)
            step_ns[device] = reading.times_ns[-1] - reading.times_ns[-2]
            yield device, reading
            continue
        last = latest.get(device)
        if last is not None:
            elapsed_ns = reading.time_ns - last.time_ns
            if elapsed_ns < 0:
                raise OutOfOrder(line, f"the time of {device} goes back")
            if elapsed_ns == 0 or device in tied:
                tie_line, before = tied.pop(device, (line, last))
                if _falls(before, reading):
                    raise OutOfOrder(
                        tie_line,
                        f"{device} has different readings for one time: the times lack digits "
                        "(a spreadsheet may drop the seconds), two logs are mixed, or the "
                        "clock was set back here",
                    )
            if elapsed_ns == 0:
                if reading != last:
                    tied[device] = line, reading
                continue
            step_ns[device] = elapsed_ns
        latest[device] = reading
        yield device, reading
    for device, (_, reading) in tied.items():
        end_ns = reading.time_ns + step_ns.get(device, SECOND_NS)
        yield device, reading._replace(time_ns=end_ns)


def _starts_again(old_ns: int, new_ns: int) -> bool:
    """Whether this looks like midnight among times of day, or New Year among dates of no year."""
    first_ns, last_ns = sorted((old_ns - UNDATED_NS, new_ns - UNDATED_NS))
    return first_ns >= 0 and any(
        last_ns < period_ns < 2 * (last_ns - first_ns) for period_ns in (DAY_NS, 366 * DAY_NS)
    )


@dataclass(slots=True)
class _FileOrder:
    """How one device's rows lie in the file, read downwards and read upwards."""

    last: Reading
    steps_forward: int = 0
    steps_back: int = 0
    first_forward_line: int = 0
    first_back_line: int = 0
    falls_downwards: int = 0
    falls_upwards: int = 0
    turn_line: int = 0  # where times without a date, or without a year, start again

    def add(self, line: int, reading: Reading) -> None:
        if not self.turn_line and _starts_again(self.last.time_ns, reading.time_ns):
            self.turn_line = line
        if reading.time_ns > self.last.time_ns:
            self.steps_forward += 1
            self.first_forward_line = self.first_forward_line or line
        elif reading.time_ns < self.last.time_ns:
            self.steps_back += 1
            self.first_back_line = self.first_back_line or line
        for old, new in zip(self.last.values, reading.values, strict=True):
            if old != new and old is not None and new is not None:
                if new < old:
                    self.falls_downwards += 1
                else:
                    self.falls_upwards += 1
        self.last = reading

    @property
    def is_mixed(self) -> bool:
        return bool(self.steps_back and (self.steps_forward or self.turn_line))

    def check(self, device: str, falls_when_sorted: int) -> None:
        if self.turn_line:
            raise OutOfOrder(
                self.turn_line,
                "the times start again here, as they lack the date or the year; "
                "split the file here, and record with `date +%s`",
            )
        falls, line = (
            (self.falls_downwards, self.first_back_line)
            if self.steps_forward >= self.steps_back
            else (self.falls_upwards, self.first_forward_line)
        )
        if falls_when_sorted > falls:
            raise OutOfOrder(
                line,
                f"the time of {device} jumps back while its counters go on, as when a clock is "
                "set back or summer time ends; split the file here, or correct the times. If "
                "another port begins here, name its column with --columns device=TITLE",
            )


class SortedRows:
    """The rows in a scratch database, which SQLite sorts in bounded memory and then deletes."""

    def __init__(self, on_progress: Callable[[int, int], None]) -> None:
        self._on_progress = on_progress
        self._orders: dict[str, _FileOrder] = {}
        self._count = 0
        self._database = sqlite3.connect("")

    def close(self) -> None:
        self._database.close()

    def load(self, rows: Iterable[LogRow]) -> None:
        try:
            self._database.execute("CREATE TABLE rows (time, line, row)")
            insert = "INSERT INTO rows VALUES (?, ?, ?)"
            self._count = self._database.executemany(insert, self._packed(rows)).rowcount
            trend = sum(o.steps_forward - o.steps_back for o in self._orders.values())
            self._order = "time, line" if trend >= 0 else "time, line DESC"
            self._database.execute(f"CREATE INDEX by_time ON rows ({self._order})")
        except sqlite3.Error as error:
            raise UserError(f"cannot sort the log on disk: {error}; set TMPDIR") from None

    def _packed(self, rows: Iterable[LogRow]) -> Iterator[tuple[int, int, bytes]]:
        for line, device, reading in rows:
            if device in self._orders:
                self._orders[device].add(line, reading)
            else:
                self._orders[device] = _FileOrder(reading)
            row = device, reading.values, tuple(reading.hints)
            yield reading.time_ns, line, marshal.dumps(row)

    def __iter__(self) -> Iterator[LogRow]:
        falls = {device: 0 for device, order in self._orders.items() if order.is_mixed}
        latest: dict[str, Reading] = {}
        cursor = self._database.execute(f"SELECT * FROM rows ORDER BY {self._order}")
        for done, (time_ns, line, packed) in enumerate(cursor):
            device, values, hints = marshal.loads(packed)
            reading = Reading(time_ns, values, Hints._make(hints))
            if device in falls:
                falls[device] += _falls(latest.get(device, reading), reading)
                latest[device] = reading
                self._orders[device].check(device, falls[device])
            if done % PROGRESS_ROWS == 0:
                self._on_progress(done, self._count)
            yield line, device, reading
