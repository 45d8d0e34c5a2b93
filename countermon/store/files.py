"""The store as a file: making one, checking one, and noticing when another hand changes it."""

import os
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from countermon.store import layout
from countermon.store.checksums import Checksums, ChecksumTriggers, compute_all
from countermon.store.errors import DamageError
from countermon.store.layout import sibling
from countermon.store.usage_log import UsageLog

CHECK_AT_START_BYTES = 64 * 2**20
"""A file up to this size is checked whole when opened. A larger one would delay polling."""

_CACHE_KIB = 512
"""A commit touches a dozen pages; the default 2 MiB would only add to the daemon's memory."""

_COMPANIONS = ("-wal", "-shm", "-journal")


class LastCommit(NamedTuple):
    identity: str
    number: int
    time_ms: int
    state: bytes | None  # the daemon's; None in a new store


class OpenFile:
    """The writer's connection."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.open("r+b").close()  # SQLite would fall back to reading, and never say why
        if not layout.uses_wal(path):
            # A new or restored file. SQLite would replay another file's log into it.
            remove_companions(path)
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
            self.triggers = ChecksumTriggers(self.db)
            self._inode, self._signature = path.stat(), self._sign()
        except BaseException:
            self.db.close()
            raise

    def is_unchanged(self) -> bool:
        """Nobody else has written, cut, deleted or replaced it."""
        return self._sign() == self._signature

    def is_in_place(self) -> bool:
        try:
            return os.path.samestat(self._inode, self._path.stat())
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _sign(self) -> tuple[int, ...] | None:
        try:
            main, log = self._path.stat(), sibling(self._path, "-wal").stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return main.st_ino, main.st_size, main.st_mtime_ns, log.st_ino

    def checkpoint(self) -> None:
        """Empty the log, so that the main file alone is the store. Never waits for a report."""
        with suppress(sqlite3.Error):  # the commit is durable already
            self.db.execute("PRAGMA busy_timeout = 0")
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        with suppress(sqlite3.Error):
            self.db.execute(f"PRAGMA busy_timeout = {int(layout.BUSY_SECONDS * 1000)}")
        with suppress(OSError):
            if self.is_in_place():
                self._signature = self._sign()

    def copy_to_draft(self) -> Path:
        """An open file can still be read once its name is gone."""
        draft = _new_draft(self._path)
        with closing(layout.connect(draft, "mode=rw")) as copy:
            self.db.backup(copy)
        return draft


def create(path: Path, host: str, now_ms: int) -> None:
    """Build the file under another name, so that a crash leaves a whole store or none."""
    draft = _new_draft(path)
    with closing(layout.connect(draft, "mode=rw")) as db:
        db.execute("PRAGMA journal_mode = OFF").fetchall()
        db.executescript(layout.SCHEMA)
        db.execute("INSERT INTO store VALUES (?, ?, 0, ?, 0, NULL, NULL)", (token(), host, now_ms))
        upgrade(db)
        db.execute("COMMIT")
    put_in_place(draft, path)


def upgrade(db: sqlite3.Connection) -> None:
    """From format 1, inside the caller's transaction."""
    for statement in layout.UPGRADE:
        db.execute(statement)
    compute_all(db)


def _new_draft(path: Path) -> Path:
    draft = sibling(path, ".new")
    draft.unlink(missing_ok=True)
    remove_companions(draft)
    draft.touch(0o644)  # says why it cannot, which SQLite does not
    return draft


def put_in_place(draft: Path, path: Path) -> None:
    remove_companions(path)
    draft.rename(path)
    layout.sync_directory(path.parent)


def move(path: Path, to: Path) -> None:
    path.rename(to)
    for suffix in _COMPANIONS:
        with suppress(FileNotFoundError):
            sibling(path, suffix).rename(sibling(to, suffix))


def remove_companions(path: Path) -> None:
    for suffix in _COMPANIONS:
        sibling(path, suffix).unlink(missing_ok=True)


def inspect(path: Path) -> LastCommit:
    """Check the file without writing to it."""
    with closing(layout.open_read_only(path)[0]) as db:
        checksums = Checksums(db)
        checksums.check()
        if path.stat().st_size <= CHECK_AT_START_BYTES:
            layout.check_pages(db)
            checksums.check_days()
        row = db.execute("SELECT identity, commits, committed_ms FROM store").fetchone()
        return LastCommit(*row, state=checked_state(db))  # type: ignore[misc]


def checked_state(db: sqlite3.Connection) -> bytes | None:
    state, crc = db.execute("SELECT state, state_crc FROM store").fetchone()
    if state is None and crc is None:
        return None
    if not isinstance(state, bytes) or zlib.crc32(state) != crc:
        raise DamageError("the saved state fails its checksum")
    return state


def token() -> str:
    return os.urandom(16).hex()
