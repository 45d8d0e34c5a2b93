"""A store as of one moment, without the days that a report is unlikely to read.

This is how a report reads another host's store. The rows and their checksums are the store's own,
so the same code gives the same figures. If it does read a day that was left out, that is fetched.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from countermon.errors import UserError
from countermon.scratch import scratch_folder
from countermon.store import layout
from countermon.store.checksums import WEEK_DAYS
from countermon.store.errors import DamageError
from countermon.store.flush import Flush
from countermon.store.reader import StoreReader

EVERY_DAY = range(2**31)
"""Days count from 1970, in UTC."""

DOWNLOADS_AT_ONCE = 32

_TABLES = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"


class RemoteStore(NamedTuple):
    url: str
    days: range  # those that the report expects to read
    download: Callable[[range, Path], int]  # gives the time at which the answer began, in ms


def write_snapshot(store: StoreReader, days: range, destination: Path) -> None:
    with store.reading(), closing(layout.connect(destination, "mode=rwc")) as copy:
        (version,) = store.db.execute("PRAGMA user_version").fetchone()
        copy.executescript(
            "PRAGMA page_size = 32768; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
            f"PRAGMA application_id = {layout.SNAPSHOT_ID}; PRAGMA user_version = {version};"
            "CREATE TABLE origin (flush TEXT, set_aside TEXT); CREATE TABLE left_out (day INTEGER);"
        )
        copy.execute("INSERT INTO origin VALUES (?, ?)", (store.flush.value, store.set_aside()))
        left_out = _days_to_leave_out(store, days)
        copy.executemany("INSERT INTO left_out VALUES (?)", zip(left_out))
        weeks = ", ".join({str(day // WEEK_DAYS) for day in left_out})
        conditions = {
            # By the index, or every row of the year would be read.
            "days": f"id IN (SELECT id FROM days WHERE day / {WEEK_DAYS} NOT IN ({weeks}))",
            "week_sums": f"week NOT IN ({weeks})",
        }
        for table, definition in store.db.execute(_TABLES).fetchall():
            copy.execute(definition)
            rows = store.db.execute(f"SELECT * FROM {table} WHERE {conditions.get(table, 1)}")
            blanks = ", ".join("?" * len(rows.description))
            copy.executemany(f"INSERT INTO {table} VALUES ({blanks})", rows)
        copy.commit()
    store.confirm_unchanged()


def _days_to_leave_out(store: StoreReader, wanted: range) -> list[int]:
    """In whole weeks, as each has one checksum.

    Those that the daemon may yet pack `recent` into are always kept: fetched later, they would
    hold the same bytes again.
    """
    (oldest_ms,) = store.db.execute("SELECT ifnull(min(time_ms), 1 << 62) FROM recent").fetchone()
    stored = [day for (day,) in store.db.execute("SELECT DISTINCT day FROM days")]
    if not all(type(number) is int and number >= 0 for number in (oldest_ms, *stored)):
        raise DamageError("a day of usage has the wrong type")
    open_week = min(oldest_ms, store.committed_ms) // layout.DAY_MS // WEEK_DAYS
    weeks = range(wanted.start // WEEK_DAYS, -(-wanted.stop // WEEK_DAYS))
    return [day for day in stored if (week := day // WEEK_DAYS) < open_week and week not in weeks]


class SnapshotReader(StoreReader):
    APPLICATION_ID = layout.SNAPSHOT_ID

    def __init__(self, remote: RemoteStore) -> None:
        self._remote = remote
        self._later: SnapshotReader | None = None
        with scratch_folder() as folder:  # the open file outlives its name
            answered_ms = remote.download(remote.days, folder / "snapshot")
            super().__init__(folder / "snapshot", remote.url)
        with self.reading():
            flush, self._set_aside = self.db.execute("SELECT * FROM origin").fetchone()
        self.flush = Flush(flush)
        self.clock_ahead_ms = self.committed_ms - answered_ms if self.flush is Flush.DONE else 0

    def close(self) -> None:
        super().close()
        if self._later:
            self._later.close()

    def confirm_unchanged(self) -> None:
        """Nobody else can reach the file."""

    def set_aside(self) -> str | None:
        name: str | None = self._set_aside
        return name

    def days(self, series: int, first_day: int, last_day: int) -> list[tuple[Any, ...]]:
        rows = super().days(series, first_day, last_day)
        if not self._left_out.isdisjoint(range(first_day, min(last_day, self._last_left_out) + 1)):
            whole = self._whole().days(series, first_day, last_day)
            rows = sorted(rows + [row for row in whole if row[0] in self._left_out])
        return rows

    def first_ms(self) -> int:
        with self.reading():
            return min([super().first_ms(), *(day * layout.DAY_MS for day in self._left_out)])

    @cached_property
    def _left_out(self) -> set[int]:
        return {day for (day,) in self.db.execute("SELECT day FROM left_out")}

    @cached_property
    def _last_left_out(self) -> int:
        return max(self._left_out, default=-1)

    def _whole(self) -> "SnapshotReader":
        if self._later is None:
            self._later = later = SnapshotReader(self._remote._replace(days=EVERY_DAY))
            if _past(later) != _past(self):
                raise UserError(f"{self.place} changed while it was read; run the command again")
        return self._later


def _past(store: StoreReader) -> tuple[object, ...]:
    """Changes when old days are restored, deleted, or given to another guest."""
    return store.identity, store.runs, store.kept_from_ms, store.series()


@contextmanager
def open_snapshots(remotes: Sequence[RemoteStore]) -> Iterator[list[SnapshotReader]]:
    """All of them, or an error that names each one that failed."""
    results: dict[RemoteStore, SnapshotReader | Exception] = {}
    turns = threading.Semaphore(DOWNLOADS_AT_ONCE)

    def fetch(remote: RemoteStore) -> None:
        with turns:
            try:
                results[remote] = SnapshotReader(remote)
            except Exception as error:
                results[remote] = error

    # Not an executor, whose threads would hold up Ctrl-C until every host has answered.
    threads = [threading.Thread(target=fetch, args=[each], daemon=True) for each in remotes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with ExitStack() as stack:
        found = [results[remote] for remote in remotes]
        stores = [stack.enter_context(closing(s)) for s in found if isinstance(s, SnapshotReader)]
        errors = [error for error in found if isinstance(error, Exception)]
        for error in errors:
            if not isinstance(error, UserError | OSError):
                raise error
        if errors:
            raise UserError("; ".join(dict.fromkeys(map(str, errors))))
        yield stores
