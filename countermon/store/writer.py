"""The daemon's handle on the store: commit all or nothing, and always to a sound file."""

import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from countermon.errors import UserError
from countermon.store import files, layout
from countermon.store.errors import DamageError, StoreError
from countermon.store.event_log import add_events, claim_events
from countermon.store.files import LastCommit, OpenFile
from countermon.store.layout import is_damage, storable
from countermon.store.lock import make_directory
from countermon.store.records import NO_SILENCE, Batch, Incident, Silence
from countermon.store.retention import prune_on_new_day

__all__ = ["StoreError", "StoreWriter"]

KEPT_RUNS = 1000
"""Enough to tell a backup's line of descent, and a bound on a crash loop."""

KEPT_INCIDENTS = 10_000
"""Of each kind. It takes a clock that steps every hour to reach this within the retention."""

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
        *,
        expected: LastCommit | None = None,
    ) -> None:
        """`expected` is what the file held when it could only be read."""
        self.set_aside: Path | None = None  # the latest damaged file
        self.mishaps: list[str] = []  # what befell the file; the caller takes them for the log
        self.path = directory / layout.FILE_NAME
        self.host = host
        self.retention_months = retention_months
        self._clock = clock
        self._file: OpenFile | None = None
        self._last = expected
        self._losses: list[Incident] = []  # for the next commit
        with self._as_store_error():
            self._open()

    @property
    def last_commit(self) -> LastCommit | None:
        return self._last

    def state(self) -> bytes | None:
        """The blob of the last commit; None in a new store."""
        return self._last.state if self._last else None

    def was_tampered_with(self) -> bool:
        """The next commit will see to it."""
        with self._as_store_error():
            return self._file is not None and not self._file.is_unchanged()

    def commit(self, batches: Sequence[Batch], state: bytes, silence: Silence = NO_SILENCE) -> None:
        """Apply everything durably, or nothing."""
        with self._as_store_error():
            file = self._file
            if file is None or not file.is_unchanged():
                if file and not file.is_in_place():
                    self._put_back(file)
                file = self._open()
            try:
                self._commit(file, batches, state, silence)
            except _FAILURES as error:
                if not is_damage(error):
                    raise
                self._put_aside(error)
                self._commit(self._open(), batches, state, silence)

    def close(self) -> None:
        if self._file:
            self._file.db.close()
            self._file = None

    @contextmanager
    def _as_store_error(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            cause = error.strerror if isinstance(error, OSError) else None
            raise StoreError(f"cannot write {self.path}: {cause or error}") from error

    def _now_ms(self) -> int:
        return int(self._clock() * 1000)

    # Getting a sound file.

    def _open(self) -> OpenFile:
        self.close()
        make_directory(self.path.parent)
        try:
            return self._open_or_create()
        except _FAILURES as error:
            if not is_damage(error):
                raise
            self._put_aside(error)
        return self._open_or_create()

    def _open_or_create(self) -> OpenFile:
        if not self.path.exists():
            files.create(self.path, storable(self.host), self._now_ms())
        found, ours = files.inspect(self.path), self._last
        self._file, self._last = OpenFile(self.path), found
        if ours and ours.number and found[:2] != ours[:2]:
            older_copy = found.identity == ours.identity and found.number < ours.number
            since_ms = found.time_ms if older_copy else 0
            self._note_loss(
                since_ms, ours.time_ms, "was overwritten or deleted while the daemon ran"
            )
        return self._file

    def _put_back(self, file: OpenFile) -> None:
        """It was deleted or replaced, but we still have it open, so nothing need be lost."""
        make_directory(self.path.parent)
        try:
            draft = file.copy_to_draft()
        except sqlite3.Error as error:
            if is_damage(error):
                return
            raise
        what = "was deleted"
        if os.path.lexists(self.path):
            other = self._free_name(layout.REPLACEMENT_PREFIX)
            self.path.rename(other)
            what = f"was replaced by a file that is now {other.name}"
        self.close()
        files.put_in_place(draft, self.path)
        self.mishaps.append(
            f"{self.path} {what}; it has been put back whole. "
            "Stop the daemon before you delete or restore its store"
        )

    def _put_aside(self, damage: BaseException) -> None:
        self.close()
        aside = self._free_name(layout.SET_ASIDE_PREFIX)
        files.move(self.path, aside)
        # The clock may be far behind after a power cut.
        until_ms = max(self._now_ms(), aside.stat().st_mtime_ns // 1_000_000)
        until_ms = self._last.time_ms if self._last else until_ms
        self.set_aside, self._last = aside, None
        self._note_loss(0, until_ms, f"was damaged ({damage}), and is kept as {aside.name}")

    def _note_loss(self, start_ms: int, end_ms: int, cause: str) -> None:
        self._losses.append(Incident("loss", start_ms, end_ms, detail=f"its file {cause}"))
        self.mishaps.append(f"{self.path} {cause}; reports will warn of the usage that is missing")

    def _free_name(self, prefix: str) -> Path:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(self._clock()))
        names = (f"{prefix}{stamp}-{number}.db" for number in count(1))
        return next(p for p in map(self.path.with_name, names) if not os.path.lexists(p))

    # A commit.

    def _commit(
        self, file: OpenFile, batches: Sequence[Batch], state: bytes, silence: Silence
    ) -> None:
        db = file.db
        try:
            db.rollback()  # in case the last one failed too
            db.execute("BEGIN IMMEDIATE")
            last = self._write(file, [Batch(incidents=self._losses), *batches], state, silence)
            db.execute("COMMIT")
        except BaseException as error:
            file.usage.forget_series()
            # The file stays open: opening it again could revive a commit whose sync failed,
            # and the retry would then count it twice.
            with suppress(sqlite3.Error):
                db.rollback()
            if isinstance(error, sqlite3.IntegrityError):
                layout.check_pages(db)  # a damaged index would fail every retry
            if "user-defined function" in str(error):
                raise DamageError("a row cannot be read") from None
            raise
        file.has_committed, self._last, self._losses = True, last, []
        file.checkpoint()

    def _write(
        self, file: OpenFile, batches: Sequence[Batch], state: bytes, silence: Silence
    ) -> LastCommit:
        db, now_ms, host = file.db, self._now_ms(), storable(self.host)
        if not layout.is_upgraded(db):
            files.upgrade(db)
        db.execute("PRAGMA shrink_memory")  # so that the checks read the disk
        checksums = file.triggers.begin()
        checksums.check("series", "names", "runs", "incidents")  # the large ones, once a day
        if prune_on_new_day(db, checksums, now_ms, self.retention_months):
            file.usage.forget_series()
        for batch in batches:
            _add_names(db, batch, now_ms)
            file.usage.add(batch.spans)
            file.usage.claim(batch.claims)
            add_events(db, batch.events)
            claim_events(db, batch.claims)
            _add_incidents(db, batch.incidents)
            file.usage.pack_if_due(checksums)
        db.execute("DELETE FROM incidents WHERE kind = 'silence'")
        _add_incidents(db, silence.incidents)
        file.usage.replace_open_gaps(silence.gaps)
        if not file.has_committed:
            _add_run(db)
        identity, old_host, number, kept_from_day = db.execute(
            "SELECT identity, host, commits + 1, kept_from_day FROM store"
        ).fetchone()
        if host != old_host:
            _add_incidents(db, [Incident("renamed", now_ms, now_ms, detail=old_host)])
        sums = file.triggers.finish((identity, host, number, now_ms, kept_from_day))
        db.execute(
            "UPDATE store SET host = ?, commits = ?, committed_ms = ?, state = ?, state_crc = ?,"
            " checksums = ?",
            (host, number, now_ms, state, zlib.crc32(state), sums),
        )
        return LastCommit(identity, number, now_ms, state)


def last_commit(directory: Path) -> LastCommit | None:
    """Of a store that cannot be written just now; None if unreadable."""
    try:
        return files.inspect(directory / layout.FILE_NAME)
    except (*_FAILURES, UserError):
        return None


def _add_names(db: sqlite3.Connection, batch: Batch, now_ms: int) -> None:
    db.executemany(
        "INSERT INTO names VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (target, guest)"
        " DO UPDATE SET name = ?3, uuid = ?4, time_ms = ?5 WHERE name != ?3 OR uuid != ?4",
        ((*map(storable, name), now_ms) for name in batch.names),
    )


def _add_incidents(db: sqlite3.Connection, incidents: Sequence[Incident]) -> None:
    for kind, start_ms, end_ms, step_ms, detail in incidents:
        row = kind, start_ms, end_ms, step_ms, storable(detail)
        db.execute("INSERT INTO incidents VALUES (NULL, ?, ?, ?, ?, ?)", row)
    for kind in {incident.kind for incident in incidents}:
        db.execute(
            "DELETE FROM incidents WHERE id IN (SELECT id FROM incidents WHERE kind = ?"
            f" ORDER BY id DESC LIMIT -1 OFFSET {KEPT_INCIDENTS})",
            (kind,),
        )


def _add_run(db: sqlite3.Connection) -> None:
    """Mark this opening of the file: two copies that were both written to then differ."""
    db.execute("REPLACE INTO runs SELECT commits + 1, ?, committed_ms FROM store", (files.token(),))
    db.execute(
        "DELETE FROM runs WHERE first_commit <= (SELECT first_commit FROM runs"
        f" ORDER BY first_commit DESC LIMIT 1 OFFSET {KEPT_RUNS})"
    )
