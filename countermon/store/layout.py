"""The store's format: its tables, and how to open a file without changing it.

docs/store.md describes the format. A released format is never edited; a change is a new version.
"""

import os
import sqlite3
from pathlib import Path
from urllib.parse import quote

from countermon.errors import UserError
from countermon.store.errors import DamageError
from countermon.store.records import SLOT_SECONDS

FILE_NAME = "countermon.db"
SET_ASIDE_PREFIX = "damaged-"
REPLACEMENT_PREFIX = "replacement-"
DAMAGED_BACKUP_SUFFIX = ".damaged"
FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"cmon", "big")
SNAPSHOT_ID = int.from_bytes(b"cmsn", "big")
"""A snapshot lacks days, so it must never pass for a store or a backup."""

SLOT_MS = SLOT_SECONDS * 1000
DAY_SLOTS = 86_400 // SLOT_SECONDS
DAY_MS = DAY_SLOTS * SLOT_MS

AMOUNTS = (
    "covered_ms",
    "sent",
    "received",
    "sent_probable",
    "received_probable",
    "sent_possible",
    "received_possible",
)
"""What a slot holds. The estimate is the total plus `probable`, and the upper bound is the
estimate plus `possible`: stored as steps, the three stay in order however they are split."""

COVERED, SENT, RECEIVED, SENT_PROBABLE, RECEIVED_PROBABLE, SENT_POSSIBLE, RECEIVED_POSSIBLE = range(
    len(AMOUNTS)
)
AMOUNT_COLUMNS = ", ".join(AMOUNTS)

UPLINK = 2
"""In the column `known` of a series, where a guest has 1 and an interface with no guest 0."""

BUSY_SECONDS = 5.0
"""Reports never block the writer; this covers recovery after a crash, and foreign tools."""

# A busy guest's day is 2 to 3 kB, which would leave pages of 4 kB half empty.
SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE store (
    identity TEXT NOT NULL, host TEXT NOT NULL, commits INTEGER NOT NULL,
    committed_ms INTEGER NOT NULL, kept_from_day INTEGER NOT NULL, state BLOB, state_crc INTEGER
);
CREATE TABLE runs (
    first_commit INTEGER PRIMARY KEY, token TEXT NOT NULL, previous_commit_ms INTEGER NOT NULL
);
CREATE TABLE run_days (
    id INTEGER PRIMARY KEY, day INTEGER NOT NULL UNIQUE,
    last_days_id INTEGER NOT NULL, last_event_id INTEGER NOT NULL
);
CREATE TABLE series (
    id INTEGER PRIMARY KEY, target TEXT NOT NULL, guest TEXT NOT NULL, known INTEGER NOT NULL,
    nic TEXT NOT NULL, UNIQUE (target, guest, known, nic)
);
CREATE TABLE names (
    target TEXT NOT NULL, guest TEXT NOT NULL, name TEXT NOT NULL, uuid TEXT NOT NULL,
    time_ms INTEGER NOT NULL, PRIMARY KEY (target, guest)
) WITHOUT ROWID;
CREATE TABLE recent (
    id INTEGER PRIMARY KEY, series INTEGER NOT NULL, time_ms INTEGER NOT NULL, {AMOUNT_COLUMNS}
);
CREATE TABLE days (
    id INTEGER PRIMARY KEY AUTOINCREMENT, series INTEGER NOT NULL, day INTEGER NOT NULL,
    {AMOUNT_COLUMNS}, UNIQUE (series, day)
);
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time_ms INTEGER NOT NULL, target TEXT NOT NULL,
    guest TEXT NOT NULL, subject TEXT NOT NULL, device TEXT NOT NULL, kind TEXT NOT NULL,
    message TEXT NOT NULL, elapsed_ms INTEGER NOT NULL, raw TEXT NOT NULL
);
CREATE INDEX events_by_subject ON events (target, guest, subject, kind);
CREATE TABLE dropped_events (
    target TEXT NOT NULL, guest TEXT NOT NULL, count INTEGER NOT NULL,
    first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL, PRIMARY KEY (target, guest)
) WITHOUT ROWID;
"""

UPGRADE = (
    "ALTER TABLE store ADD COLUMN checksums TEXT",
    "CREATE TABLE week_sums (series INTEGER NOT NULL, week INTEGER NOT NULL, sum INTEGER NOT NULL,"
    " PRIMARY KEY (series, week)) WITHOUT ROWID",
    "CREATE TABLE incidents (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, start_ms INTEGER NOT NULL,"
    " end_ms INTEGER NOT NULL, step_ms INTEGER NOT NULL, detail TEXT NOT NULL)",
    # A key can change hands, so usage is kept with the name and UUID that it had at the time.
    "ALTER TABLE series RENAME TO series_1",
    "CREATE TABLE series (id INTEGER PRIMARY KEY, target TEXT NOT NULL, guest TEXT NOT NULL,"
    " known INTEGER NOT NULL, nic TEXT NOT NULL, name TEXT NOT NULL, uuid TEXT NOT NULL,"
    " UNIQUE (target, guest, known, nic, name, uuid))",
    "INSERT INTO series SELECT s.*, ifnull(name, ''), ifnull(uuid, '') FROM series_1 s"
    " LEFT JOIN names n ON s.known AND n.target = s.target AND n.guest = s.guest",
    "DROP TABLE series_1",
    "ALTER TABLE events ADD COLUMN uuid TEXT NOT NULL DEFAULT ''",
    "CREATE TABLE gaps (id INTEGER PRIMARY KEY, series INTEGER NOT NULL, from_ms INTEGER NOT NULL,"
    " start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL, max_rate INTEGER NOT NULL,"
    f" is_open INTEGER NOT NULL, run_day INTEGER NOT NULL, {AMOUNT_COLUMNS})",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
"""What format 2 changes in `SCHEMA`, which is format 1."""

_MAGIC = b"SQLite format 3\0"
_WRITE_VERSION_OFFSET, _WAL_MODE = 18, 2


def sibling(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def storable(text: str) -> str:
    """SQLite refuses lone surrogates, and one such name must not block every commit."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def is_damage(error: BaseException) -> bool:
    # sqlite3 raises the bare DatabaseError for SQLITE_CORRUPT and SQLITE_NOTADB alone.
    return isinstance(error, DamageError) or type(error) is sqlite3.DatabaseError


def connect(path: Path, options: str) -> sqlite3.Connection:
    db = sqlite3.connect(
        f"file://{quote(os.fsencode(path.absolute()))}?{options}",
        uri=True,
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    db.text_factory = lambda raw: raw.decode("utf-8", "replace")
    return db


def uses_wal(path: Path) -> bool:
    """False for a backup, so a `-wal` file beside it is left from the store that it replaced."""
    with path.open("rb") as file:
        header = file.read(_WRITE_VERSION_OFFSET + 1)
    if len(header) <= _WRITE_VERSION_OFFSET or not header.startswith(_MAGIC):
        raise DamageError("it is not an SQLite file")
    return header[_WRITE_VERSION_OFFSET] == _WAL_MODE


def open_read_only(path: Path, kind: int = APPLICATION_ID) -> tuple[sqlite3.Connection, bool]:
    """Open without creating a file, and say whether SQLite's locks guard the connection.

    A plain read-only open would create `-wal` and `-shm`, or fail on a read-only disk.
    """
    has_log = uses_wal(path) and sibling(path, "-wal").exists()
    guarded = has_log and sibling(path, "-shm").exists()
    if guarded:
        db = connect(path, "mode=ro")
    elif has_log and sibling(path, "-wal").stat().st_size:
        db = connect(path, "mode=ro&vfs=unix-none")
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the log's index in memory
    else:
        db = connect(path, "mode=ro&immutable=1")
    try:
        db.execute("BEGIN")
        _check_format(db, path, kind)
    except BaseException:
        db.close()
        raise
    return db, guarded


def _check_format(db: sqlite3.Connection, path: Path, kind: int) -> None:
    try:
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if application == SNAPSHOT_ID != kind:
            raise DamageError("it is a snapshot, which holds only a part of a store")
        if application != kind or version < 1:
            raise DamageError("it was not written by countermon")
        if version > FORMAT_VERSION:
            raise UserError(
                f"{path} has store format {version}, and this countermon knows formats up to "
                f"{FORMAT_VERSION}; the file is untouched, and a newer countermon can read it"
            )
        found = _columns(db)
    except UnicodeDecodeError:  # SQLite's complaint quotes the damaged bytes
        raise DamageError("its tables cannot be read") from None
    except sqlite3.OperationalError as error:
        if "unsupported file format" in str(error):
            raise DamageError(str(error)) from None
        raise
    model = sqlite3.connect(":memory:")
    try:
        model.executescript(SCHEMA)
        for statement in UPGRADE if is_upgraded(db) else ():
            model.execute(statement)
        if not _columns(model) <= found:
            raise DamageError("some of its tables are missing or changed")
    finally:
        model.close()
    if db.execute("SELECT count(*) FROM store").fetchone() != (1,):
        raise DamageError("its identity is missing")


def is_upgraded(db: sqlite3.Connection) -> bool:
    """By its tables, since one flipped bit could change the number of its format."""
    query = "SELECT 1 FROM sqlite_master WHERE name IN ('week_sums', 'incidents')"
    return bool(db.execute(query).fetchall())


def _columns(db: sqlite3.Connection) -> set[tuple[object, ...]]:
    return set(
        db.execute(
            "SELECT t.name, c.* FROM sqlite_master t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table'"
        )
    )


def check_pages(db: sqlite3.Connection) -> None:
    (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise DamageError(verdict.splitlines()[-1])


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
