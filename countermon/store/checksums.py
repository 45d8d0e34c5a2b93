"""Checksums over every row that a report reads, so that damage cannot change a figure unseen.

SQLite checks the shape of its pages, but not what they hold. So each table has the sum of its rows'
CRCs, which also shows a row that went missing. `days` is too large to read whole, and has a sum for
each series and week. Triggers keep the sums up to date, whatever statement writes a row. A sum is
never worked out again from the rows, since that would bless their damage.
"""

import json
import sqlite3
import struct
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any
from zlib import crc32

from countermon.store.errors import DamageError
from countermon.store.layout import AMOUNT_COLUMNS, is_upgraded

Row = tuple[Any, ...]

COLUMNS = {
    "store": "identity, host, commits, committed_ms, kept_from_day",  # the state has its own
    "runs": "first_commit, token, previous_commit_ms",
    "run_days": "id, day, last_days_id, last_event_id",
    "series": "id, target, guest, known, nic, name, uuid",
    "names": "target, guest, name, uuid, time_ms",
    "recent": f"series, time_ms, {AMOUNT_COLUMNS}",
    "events": "id, time_ms, target, device, guest, kind, message, elapsed_ms, raw, uuid",
    "dropped_events": "target, guest, count, first_ms, last_ms",
    "incidents": "id, kind, start_ms, end_ms, step_ms, detail",
    "gaps": f"id, series, from_ms, start_ms, end_ms, max_rate, is_open, run_day, {AMOUNT_COLUMNS}",
}
_FORMAT_1_COLUMNS = COLUMNS | {
    "series": "id, target, guest, known, nic, '', ''",
    "events": "id, time_ms, target, device, guest, kind, message, elapsed_ms, raw, ''",
    "incidents": "",
    "gaps": "",
}
DAY_COLUMNS = f"id, series, day, {AMOUNT_COLUMNS}"
WEEK_DAYS = 7
_ROWS_AT_ONCE = 500


def row_crc(row: Row) -> int:
    """A row of integers is packed, which is three times as fast as printing it."""
    try:
        return crc32(struct.pack(f"<{len(row)}q", *row))
    except struct.error:
        return crc32(ascii(row).encode())


def _sum_of_crcs(rows: Sequence[Row]) -> int:
    """The sum of `row_crc`, with no Python call for each row if all are integers."""
    if rows:
        with suppress(struct.error):
            return sum(map(crc32, starmap(struct.Struct(f"<{len(rows[0])}q").pack, rows)))
    return sum(map(row_crc, rows))


def day_crc(row: Row) -> int:
    return row_crc(_numbers(row))


def _numbers(day: Row) -> Row:
    """A packed cell stands in as its CRC, made negative, which no amount is."""
    return tuple([~crc32(cell) if type(cell) is bytes else cell for cell in day])


def _refuse(problem: str) -> None:
    raise DamageError(problem)


class Checksums:
    """Reads rows, and checks them. Format 1 has no checksums, so its rows pass as they are."""

    def __init__(self, db: sqlite3.Connection, on_mismatch: Callable[[str], None] = _refuse):
        self._db, self._on_mismatch = db, on_mismatch
        self.sums = _load(db)

    def rows(self, table: str) -> Iterator[Row]:
        """The check comes after the last one."""
        columns = (_FORMAT_1_COLUMNS if self.sums is None else COLUMNS)[table]
        if not columns:
            return
        total, cursor = 0, self._db.execute(f"SELECT {columns} FROM {table}")
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            total += _sum_of_crcs(rows)
            yield from rows
        if self.sums is not None and total != self.sums[table]:
            self._on_mismatch(f"the table `{table}` fails its checksum")

    def check(self, *tables: str) -> None:
        for table in tables or COLUMNS:
            for _ in self.rows(table):
                pass

    def days(self, series: int, first_day: int, last_day: int) -> list[Row]:
        """The day, and a packed cell for each of `AMOUNTS`."""
        first, last = first_day // WEEK_DAYS, last_day // WEEK_DAYS
        rows = self._db.execute(
            f"SELECT {DAY_COLUMNS} FROM days WHERE series = ? AND day BETWEEN ? AND ?",
            (series, first * WEEK_DAYS, (last + 1) * WEEK_DAYS - 1),
        ).fetchall()
        if not all(isinstance(row[2], int) for row in rows):
            raise DamageError("the index of days is out of order")
        if self.sums is not None:
            stored = self._db.execute(
                "SELECT sum FROM week_sums WHERE series = ? AND week BETWEEN ? AND ?",
                (series, first, last),
            ).fetchall()
            if not _adds_up(stored, _sum_of_crcs(list(map(_numbers, rows)))):
                self._on_mismatch("a week of usage fails its checksum")
        return [row[2:] for row in rows if first_day <= row[2] <= last_day]

    def first_day(self) -> int | None:
        """The index of days and the sums must agree on it."""
        (day,) = self._db.execute("SELECT min(day) FROM days").fetchone()
        if not isinstance(day, int | None):
            raise DamageError("a day of usage has the wrong type")
        if self.sums is not None:
            query = (
                "SELECT series, week FROM week_sums WHERE week = (SELECT min(week) FROM week_sums)"
            )
            weeks = self._db.execute(query).fetchall()
            starts = [(series, week * WEEK_DAYS) for series, week in weeks if type(week) is int]
            days = [
                row[0] for series, start in starts for row in self.days(series, start, start + 6)
            ]
            if day != min(days, default=None):
                self._on_mismatch("a week of usage fails its checksum")
        return day

    def check_days(self) -> None:
        if self.sums is not None:
            rows = self._db.execute("SELECT series, week, sum FROM week_sums")
            if {row[:2]: row[2] for row in rows} != _week_sums(self._db):
                self._on_mismatch("a week of usage fails its checksum")


class ChecksumTriggers:
    """Keeps the sums of one connection's writes. Use it inside each transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._sums: Counter[str] = Counter()
        self._weeks: Counter[tuple[int, int]] = Counter()  # what this transaction adds
        db.execute("PRAGMA recursive_triggers = ON")  # or REPLACE would delete a row unseen
        db.create_function("add_row", -1, self._add_row)

    def begin(self) -> Checksums:
        """Gives a reader that knows of the writes that follow."""
        for table, columns in (COLUMNS | {"days": DAY_COLUMNS}).items():
            if table != "store":  # see `finish`
                self._create_triggers(table, columns.split(", "))
        checksums = Checksums(self._db)
        assert checksums.sums is not None
        self._sums, self._weeks = checksums.sums, Counter()
        checksums.check("store")
        return checksums

    def finish(self, store_row: Row) -> str:
        """Gives the text for `store.checksums`, to be written along with that row."""
        for (series, week), change in self._weeks.items():
            self._db.execute(
                "INSERT INTO week_sums VALUES (?1, ?2, ?3)"
                " ON CONFLICT (series, week) DO UPDATE SET sum = sum + ?3",
                (series, week, change),
            )
            self._db.execute(
                "DELETE FROM week_sums WHERE series = ? AND week = ? AND sum = 0", (series, week)
            )
        return json.dumps({**self._sums, "store": row_crc(store_row)})

    def _create_triggers(self, table: str, columns: Sequence[str]) -> None:
        """Temporary ones, so that the file stays plain SQLite."""
        add, remove = (
            f"SELECT add_row('{table}', {sign}, {', '.join(f'{row}.{c}' for c in columns)});"
            for sign, row in ((1, "NEW"), (-1, "OLD"))
        )
        for event, body in (("INSERT", add), ("DELETE", remove), ("UPDATE", remove + add)):
            self._db.execute(
                f"CREATE TEMP TRIGGER IF NOT EXISTS {table}_{event} AFTER {event} ON main.{table}"
                f" BEGIN {body} END"
            )

    def _add_row(self, table: str, sign: int, *row: Any) -> None:
        if table == "days":
            self._weeks[row[1], row[2] // WEEK_DAYS] += sign * day_crc(row)
        else:
            self._sums[table] += sign * row_crc(row)


def compute_all(db: sqlite3.Connection) -> None:
    """For a file that has had none until now."""
    sums = {
        table: sum(map(row_crc, db.execute(f"SELECT {columns} FROM {table}")))
        for table, columns in COLUMNS.items()
    }
    db.execute("UPDATE store SET checksums = ?", (json.dumps(sums),))
    db.execute("DELETE FROM week_sums")
    weeks = sorted((*key, total) for key, total in _week_sums(db).items())
    db.executemany("INSERT INTO week_sums VALUES (?, ?, ?)", weeks)


def _week_sums(db: sqlite3.Connection) -> dict[tuple[int, int], int]:
    sums: Counter[tuple[int, int]] = Counter()
    for row in db.execute(f"SELECT {DAY_COLUMNS} FROM days"):
        if not isinstance(row[1], int) or not isinstance(row[2], int):
            raise DamageError("a day of usage has the wrong type")
        sums[row[1], row[2] // WEEK_DAYS] += day_crc(row)
    return dict(sums)


def _adds_up(stored: list[Row], total: int) -> bool:
    return all(type(part) is int for (part,) in stored) and sum(p for (p,) in stored) == total


def _load(db: sqlite3.Connection) -> Counter[str] | None:
    if not is_upgraded(db):
        return None
    try:
        ((text,),) = db.execute("SELECT checksums FROM store")
        sums = json.loads(text)
        return Counter({table: int(sums[table]) for table in COLUMNS})
    except (ValueError, TypeError, KeyError, OverflowError):
        raise DamageError("its checksums cannot be read") from None
