"""The daemon's handle on the store: open it or make it, and commit all or nothing."""

import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from countermon.errors import UserError
from countermon.store import layout
from countermon.store.errors import DamageError, StoreError
from countermon.store.event_log import add_events, claim_events
from countermon.store.layout import is_damage, sibling, storable
from countermon.store.lock import make_directory
from countermon.store.records import Batch
from countermon.store.retention import prune_on_new_day
from countermon.store.usage_log import UsageLog

__all__ = ["StoreError", "StoreWriter"]

CHECK_AT_START_BYTES = 64 * 2**20
"""A file up to this size is checked whole when opened. A larger one would delay polling."""

KEPT_RUNS = 1000
"""Enough to tell a backup's line of descent, and a bound on a crash loop."""

_CACHE_KIB = 512
"""A commit touches a dozen pages; the default 2 MiB would only add to the daemon's memory."""

_COMPANIONS = ("-wal", "-shm", "-journal")
_FAILURES = (sqlite3.Error, OSError, DamageError)


class StoreWriter:
    """Used by one thread at a time, under a DirectoryLock.

    Raises UserError for a file of a newer format, and StoreError for trouble that may pass.
    After a StoreError from `commit`, call it again, on the same writer, with the same batches
    and any newer ones.
    """

    def __init__(
        self,
        directory: Path,
        host: str,
        retention_months: int,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.set_aside: Path | None = None  # the latest damaged file
        self.path = directory / layout.FILE_NAME
        self.host = host
        self.retention_months = retention_months
        self._clock = clock
        self._open_file: _OpenFile | None = None
        self._state: bytes | None = None
        with self._as_store_error():
            self._open()

    def state(self) -> bytes | None:
        """The blob of the last commit; None in a new store."""
        return self._state

    def commit(self, batches: Sequence[Batch], state: bytes) -> None:
        """Apply everything durably, or nothing."""
        with self._as_store_error():
            file = self._open_file
            if file is None or not file.is_at(self.path):
                file = self._open()
            try:
                self._commit(file, batches, state)
            except _FAILURES as error:
                if not is_damage(error):
                    raise
                self._put_aside()
                self._commit(self._open(), batches, state)

    def close(self) -> None:
        if self._open_file:
            self._open_file.db.close()
            self._open_file = None

    @contextmanager
    def _as_store_error(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            cause = error.strerror if isinstance(error, OSError) else None
            raise StoreError(f"cannot write {self.path}: {cause or error}") from error

    def _open(self) -> "_OpenFile":
        self.close()
        make_directory(self.path.parent)
        try:
            return self._open_or_create()
        except _FAILURES as error:
            if not is_damage(error):
                raise
        self._put_aside()
        return self._open_or_create()

    def _open_or_create(self) -> "_OpenFile":
        if not self.path.exists():
            _create(self.path, storable(self.host), self._now_ms())
        state = _inspect(self.path)
        self._open_file = _OpenFile(self.path)
        self._state = state
        return self._open_file

    def _put_aside(self) -> None:
        self.close()
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(self._clock()))
        names = (f"{layout.SET_ASIDE_PREFIX}{stamp}-{number}.db" for number in count(1))
        aside = next(p for p in map(self.path.with_name, names) if not os.path.lexists(p))
        self.path.rename(aside)
        self.set_aside, self._state = aside, None
        for suffix in _COMPANIONS:
            with suppress(FileNotFoundError):
                sibling(self.path, suffix).rename(sibling(aside, suffix))

    def _now_ms(self) -> int:
        return int(self._clock() * 1000)

    def _commit(self, file: "_OpenFile", batches: Sequence[Batch], state: bytes) -> None:
        db, now_ms = file.db, self._now_ms()
        try:
            db.rollback()  # in case the last one failed too
            db.execute("BEGIN IMMEDIATE")
            if prune_on_new_day(db, now_ms, self.retention_months):
                file.usage.forget_series()
            for batch in batches:
                _add_names(db, batch, now_ms)
                file.usage.add(batch.spans)
                file.usage.claim(batch.claims)
                claim_events(db, batch.claims)
                add_events(db, batch.events)
                file.usage.pack_if_due()
            if not file.has_committed:
                _add_run(db)
                # Format 1 has the same tables. Its state is replaced in this transaction.
                db.execute(f"PRAGMA user_version = {layout.FORMAT_VERSION}")
            db.execute(
                "UPDATE store SET host = ?, commits = commits + 1, committed_ms = ?, state = ?,"
                " state_crc = ?",
                (storable(self.host), now_ms, state, zlib.crc32(state)),
            )
            db.execute("COMMIT")
        except BaseException as error:
            file.usage.forget_series()
            # The file stays open: opening it again could revive a commit whose sync failed,
            # and the retry would then count it twice.
            with suppress(sqlite3.Error):
                db.rollback()
            if isinstance(error, sqlite3.IntegrityError):
                layout.check_pages(db)  # a damaged index would fail every retry
            raise
        file.has_committed, self._state = True, state
        file.checkpoint()


class _OpenFile:
    def __init__(self, path: Path) -> None:
        # SQLite would fall back to reading without a word, and never say why.
        with path.open("r+b") as file:
            self._inode = os.fstat(file.fileno())
        if not layout.uses_wal(path):
            # A new or restored file. SQLite would replay another file's log into it.
            _remove_companions(path)
        self.db = layout.connect(path, "mode=rw")
        self.usage = UsageLog(self.db)
        self.has_committed = False
        try:
            self.db.execute("PRAGMA synchronous = FULL")
            self.db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            self.db.execute("PRAGMA temp_store = MEMORY")
            self.db.execute("PRAGMA secure_delete = OFF")  # Debian's default writes zeros
            self.db.execute("PRAGMA journal_mode = WAL").fetchall()
            self.db.execute("BEGIN IMMEDIATE")  # fails now if the log cannot be written
            self.db.rollback()
        except BaseException:
            self.db.close()
            raise

    def is_at(self, path: Path) -> bool:
        """False once the file is deleted or replaced, when writes would go nowhere."""
        try:
            return os.path.samestat(self._inode, path.stat())
        except FileNotFoundError:
            return False

    def checkpoint(self) -> None:
        """Empty the log, so that the main file alone is the store. Never waits for a report."""
        with suppress(sqlite3.Error):  # the commit is durable already
            self.db.execute("PRAGMA busy_timeout = 0")
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        with suppress(sqlite3.Error):
            self.db.execute(f"PRAGMA busy_timeout = {int(layout.BUSY_SECONDS * 1000)}")


def _create(path: Path, host: str, now_ms: int) -> None:
    """Build the file under another name, so that a crash leaves a whole store or none."""
    draft = sibling(path, ".new")
    draft.unlink(missing_ok=True)
    draft.touch(0o644)  # says why it cannot, which SQLite does not
    with closing(layout.connect(draft, "mode=rw")) as db:
        db.execute("PRAGMA journal_mode = OFF").fetchall()
        db.executescript(layout.SCHEMA)
        db.execute("INSERT INTO store VALUES (?, ?, 0, ?, 0, NULL, NULL)", (_token(), host, now_ms))
        db.execute("COMMIT")
    _remove_companions(path)
    draft.rename(path)
    layout.sync_directory(path.parent)


def _remove_companions(path: Path) -> None:
    for suffix in _COMPANIONS:
        sibling(path, suffix).unlink(missing_ok=True)


def last_state(directory: Path) -> bytes | None:
    """The daemon's state from a store that cannot be written just now; None if unreadable."""
    try:
        return _inspect(directory / layout.FILE_NAME)
    except (*_FAILURES, UserError):
        return None


def _inspect(path: Path) -> bytes | None:
    """Check the file without writing to it, and return the daemon's state."""
    with closing(layout.open_read_only(path)[0]) as db:
        if path.stat().st_size <= CHECK_AT_START_BYTES:
            layout.check_pages(db)
        state, crc = db.execute("SELECT state, state_crc FROM store").fetchone()
    if state is None and crc is None:
        return None
    if not isinstance(state, bytes) or zlib.crc32(state) != crc:
        raise DamageError("the saved state fails its checksum")
    return state


def _token() -> str:
    return os.urandom(16).hex()


def _add_names(db: sqlite3.Connection, batch: Batch, now_ms: int) -> None:
    db.executemany(
        "INSERT INTO names VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (target, guest)"
        " DO UPDATE SET name = ?3, uuid = ?4, time_ms = ?5 WHERE name != ?3 OR uuid != ?4",
        ((*map(storable, name), now_ms) for name in batch.names),
    )


def _add_run(db: sqlite3.Connection) -> None:
    """Mark this opening of the file: two copies that were both written to then differ."""
    db.execute("REPLACE INTO runs SELECT commits + 1, ?, committed_ms FROM store", (_token(),))
    db.execute(
        "DELETE FROM runs WHERE first_commit <= (SELECT first_commit FROM runs"
        f" ORDER BY first_commit DESC LIMIT 1 OFFSET {KEPT_RUNS})"
    )
