"""Keeps the daemon's memory on disk, from a thread of its own so that no poll waits for it.

A commit puts usage and the state that goes with it in the store, in one transaction, so
nothing is counted twice. The journal carries on from the last commit, and is written before
each scrape is answered. If the two do not fit together at start, something may have been lost,
and the exported counters restart at zero.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from countermon.clock import now_ns
from countermon.compression import gunzip, gzip
from countermon.daemon.outbox import MILLISECOND_NS
from countermon.daemon.persistence import journal, restore
from countermon.daemon.persistence.backlog import Backlog
from countermon.daemon.persistence.capture import Capture, Lines
from countermon.daemon.persistence.saved_state import FORMAT, SavedHeader, SavedState, encode
from countermon.daemon.target import Target
from countermon.daemon.wall_clock import wall_offset_ns
from countermon.errors import UserError
from countermon.sources.kernel.scan import boot_id
from countermon.store.errors import StoreError
from countermon.store.files import LastCommit
from countermon.store.flush import FlushListener
from countermon.store.lock import DirectoryLock
from countermon.store.records import SLOT_SECONDS, Batch, Incident, Silence
from countermon.store.writer import StoreWriter, last_commit

log = logging.getLogger(__name__)

_EVENT = {"event": "store"}

RETRY_SECONDS = 5.0
WATCH_SECONDS = 5.0
"""How often it looks whether its files are still there."""

OVERDUE_SECONDS = SLOT_SECONDS + 10
"""The local poll asks for a commit in each slot, unless it is failing or very slow."""

JOURNAL_PAUSE_SECONDS = 0.25
JOURNAL_COST_SHARE = 0.005
"""Writes of the journal that no scrape asked for take at most this share of the time."""

MOST_JOURNALLED_RECORDS = 100_000
"""A longer backlog would make every scrape slow, so the journal is given up until it clears."""


class Persister:
    def __init__(
        self,
        directory: Path,
        host: str,
        retention_months: int,
        targets: Callable[[], Sequence[Target]],
    ) -> None:
        """Raises UserError if the directory is another daemon's, or the store too new."""
        self._directory, self._targets = directory, targets
        self.host, self.retention_months = host, retention_months
        self.failures = 0
        self._errors: dict[str, str] = {}
        self._lock: DirectoryLock | None = None
        self._writer: StoreWriter | None = None
        self._listener: FlushListener | None = None
        self._journal = journal.Journal(directory)
        self._backlog = Backlog()
        self._boot_id, self._lineage = boot_id(), os.urandom(8).hex()
        self._captured = self._committed = 0  # the numbers of the last capture and commit
        self._captures: dict[Target, Capture] = {}
        self._journalled: object = None
        self._read_at_start: LastCommit | None = None
        self._started_ns, self._knows_stored_state = now_ns(), False
        self._packed: list[tuple[list[bytes], bytes]] = []  # by target
        self._capturing, self._committing = threading.Lock(), threading.Lock()
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._commit_due, self._tried_at = True, 0.0
        self._thread = threading.Thread(target=self._work, name="persister", daemon=True)
        try:
            self._open()
        except StoreError as error:
            self._note("store", error)

    @property
    def error(self) -> str | None:
        return next(iter(list(self._errors.values())), None)

    def _open(self) -> StoreWriter:
        self._lock = self._lock or DirectoryLock(self._directory)
        if not self._lock.is_held():
            self._lock.renew()
            with self._capturing:
                self._journal.close()
                self._journalled = None
        self._writer = self._writer or StoreWriter(
            self._directory, self.host, self.retention_months, expected=self._read_at_start
        )
        self._writer.host, self._writer.retention_months = self.host, self.retention_months
        return self._writer

    def _note(self, part: str, error: Exception | None) -> None:
        if error is not None:
            self.failures += 1
            if part not in self._errors:
                log.error(
                    "%s; polling goes on, and the store catches up if mended before a stop",
                    error,
                    extra=_EVENT,
                )
            self._errors[part] = str(error)
        elif self._errors.pop(part, None) and not self._errors:
            log.info("the store works again", extra=_EVENT)

    # Starting.

    def restore(self) -> None:
        """Give the targets what was saved. Call it before the first poll."""
        last = self._writer.last_commit if self._writer else last_commit(self._directory)
        committed = _decode(last.state) if last and last.state else None
        self._read_at_start = last
        self._knows_stored_state = committed is not None
        noted = self._newest_journal()
        self._committed = committed.header.number if committed else 0
        fits = noted is not None and noted.header.after <= self._committed
        if noted and committed:
            fits = fits and noted.header.lineage == committed.header.lineage
        if last and noted and not fits and not (self._writer and self._writer.mishaps):
            self._note_outdated_store(last, noted)
        state = noted if noted and fits and noted.header.number > self._committed else committed
        if state is None:
            return
        same_boot = state.header.boot_id == self._boot_id
        whole = fits and (same_boot or state.header.stopped)
        if whole:
            self._lineage = state.header.lineage
        else:
            log.warning("the last totals may be lost, so the exported counters restart at zero")
        self._captured = max(state.header.number, noted.header.number if noted else 0)
        for pending in state.pending:
            if pending.number > self._committed:
                self._backlog.add(pending.number, pending.batch)
        for batch in restore.restore_targets(self._targets(), state, same_boot, not whole):
            self._backlog.add(self._captured + 1, batch)

    def _note_outdated_store(self, last: LastCommit, journal: SavedState) -> None:
        """The journal is of a daemon that had counted more than the store holds."""
        polls = (each.times for each in journal.targets)
        until_ns = max(((t.polled_ns or 0) + t.wall_offset_ns for t in polls), default=0)
        since_ms = last.time_ms if last.state else 0
        if since_ms < until_ns // MILLISECOND_NS:
            cause = "its file was deleted, restored or unreadable, and is older than the journal"
            self._note_loss(Incident("loss", since_ms, until_ns // MILLISECOND_NS, detail=cause))

    def _note_loss(self, loss: Incident) -> None:
        with self._capturing:
            self._backlog.add(self._captured + 1, Batch(incidents=[loss]))
        self.failures += 1
        log.error("the store may lack usage, because %s", loss.detail, extra=_EVENT)

    def _newest_journal(self) -> SavedState | None:
        states = [restore.decode(data or b"") for data in self._journal.read()]
        numbers = [state.header.number if state else -1 for state in states]
        newest = numbers.index(max(numbers))
        self._journal.turn = 1 - newest
        self._captured = max(*numbers, 0)
        return states[newest]

    def start(self) -> None:
        self._woken.set()
        self._thread.start()

    # Running.

    def wake(self, commit: bool) -> None:
        self._commit_due |= commit
        if not self._woken.is_set():
            self._woken.set()

    def _work(self) -> None:
        retry_at = 0.0
        while not self._stopping.is_set():
            woken = self._woken.wait(WATCH_SECONDS)
            overdue = time.monotonic() - self._tried_at >= OVERDUE_SECONDS
            self._commit_due |= overdue or self._was_tampered_with()
            if not (woken or self._commit_due or self._errors):
                continue
            self._woken.clear()
            if self._stopping.is_set():
                return
            started = time.thread_time()
            try:
                if self._commit_due and time.monotonic() >= retry_at:
                    self._commit_due = False
                    if not self.commit():
                        self._commit_due, retry_at = True, time.monotonic() + RETRY_SECONDS
                    continue
                self.write_journal()
            except Exception as error:  # a dead persister would look like a healthy one
                self._commit_due, retry_at = True, time.monotonic() + RETRY_SECONDS
                self._note("store", StoreError(f"internal error in the store: {error!r}"))
            cost = time.thread_time() - started
            self._stopping.wait(max(JOURNAL_PAUSE_SECONDS, cost / JOURNAL_COST_SHARE))

    def adopt(self, target: Target) -> None:
        """Take the last records of a target that is being dropped."""
        with self._capturing, target.lock:
            self._captured += 1
            if batch := target.outbox.take():
                self._backlog.add(self._captured, batch)

    def _capture(self, book: bool) -> tuple[list[Lines], Silence]:
        self._captured += 1
        self._captures = {t: self._captures.get(t) or Capture(t) for t in self._targets()}
        encoded, silences = [], []
        for target, capture in self._captures.items():
            with target.lock:
                if book:
                    target.book()
                    silences.append(target.silence())
                if batch := target.outbox.take():
                    self._backlog.add(self._captured, batch)
                encoded.append(capture.lines())
        incidents = [incident for each in silences for incident in each.incidents]
        return encoded, Silence(incidents, [gap for each in silences for gap in each.gaps])

    def _header(self, stopped: bool) -> bytes:
        numbers = self._captured, self._committed
        return encode(SavedHeader(FORMAT, self._lineage, *numbers, self._boot_id, stopped))

    def _pack(
        self, header: bytes, targets: Sequence[Lines], pending: Sequence[bytes]
    ) -> list[bytes]:
        """As gzip members, so that the lines that have not changed are not compressed again."""
        known, self._packed = self._packed, []
        for number, (settled, _, _) in enumerate(targets):
            same = number < len(known) and known[number][0] == settled
            self._packed.append((settled, known[number][1] if same else gzip(*settled)))
        latest = [line for each in targets for line in (each.times, each.grown)]
        return [*(packed for _, packed in self._packed), gzip(header, *latest, *pending)]

    def write_journal(self, stopped: bool = False) -> None:
        if self._lock is None:
            return
        if not self._lock.is_held():  # the directory may be another daemon's by now
            self.wake(commit=True)
            return
        with self._capturing:
            targets, _ = self._capture(book=False)
            content = (
                [(each.settled, each.grown) for each in targets],
                self._committed,
                self._backlog.records,
                stopped,
            )
            if content == self._journalled:
                return
            self._journalled = None
            if self._backlog.records > MOST_JOURNALLED_RECORDS:
                self._journal.discard()
                return
            try:
                pending = self._backlog.encoded()
                self._journal.write(self._pack(self._header(stopped), targets, pending))
            except OSError as error:
                self._note("journal", StoreError(f"cannot write in {self._directory}: {error}"))
            else:
                self._journalled = content
                self._note("journal", None)

    def commit(self, stopped: bool = False) -> bool:
        with self._committing:
            self._tried_at, writer = time.monotonic(), None
            book = "store" not in self._errors or stopped
            with self._noting_errors():
                writer = self._open()
                self._close_late_state(writer)
            with self._capturing:
                targets, silence = self._capture(book)
                self._backlog.bound()
                number, batches = self._captured, self._backlog.batches()
                packed = b"".join(self._pack(self._header(stopped), targets, ()))
            with self._noting_errors():
                if writer:
                    writer.commit(batches, packed, silence)
                    with self._capturing:
                        self._backlog.drop_through(number)
                        self._committed = number
                    self._note("store", None)
                    self._listen()
            self._note_mishaps()
            self.write_journal(stopped)
            return "store" not in self._errors

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (StoreError, UserError) as error:
            self._note("store", error)
            self.wake(commit=True)

    def _close_late_state(self, writer: StoreWriter) -> None:
        """If the store holds state that we did not start from, the downtime was never counted."""
        last = None if self._knows_stored_state else writer.last_commit
        self._knows_stored_state = True
        if last is None or last.state is None:
            return
        cause = "the daemon could not read its saved state, and so missed its own downtime"
        started_ms = (self._started_ns + wall_offset_ns()) // MILLISECOND_NS
        self._note_loss(Incident("loss", last.time_ms, started_ms, detail=cause))
        if state := _decode(last.state):
            same_boot = state.header.boot_id == self._boot_id
            with self._capturing:
                for batch in restore.close_late_state(state, same_boot, self._started_ns):
                    self._backlog.add(self._captured + 1, batch)

    def _was_tampered_with(self) -> bool:
        with self._committing, self._noting_errors():
            return bool(
                (self._lock and not self._lock.is_held())
                or (self._writer and self._writer.was_tampered_with())
                or (self._listener and not self._listener.is_reachable())
            )
        return True

    def _note_mishaps(self) -> None:
        if self._writer and (mishaps := self._writer.mishaps):
            self._writer.mishaps = []
            self.failures += len(mishaps)
            for mishap in mishaps:
                log.error("%s", mishap, extra=_EVENT)
            for target in self._targets():
                with target.lock:
                    target.accounts.repeat_names()
            self.wake(commit=True)

    def _listen(self) -> None:
        if self._listener and not self._listener.is_reachable():
            self._listener.close()
            self._listener = None
        if self._listener is None and not self._stopping.is_set():
            try:
                self._listener = FlushListener(self._directory, self._flush)
            except StoreError as error:
                log.debug("%s", error)  # reports then show the last commit, and say so

    def _flush(self) -> None:
        if self._stopping.is_set() or not self.commit():
            raise StoreError(self.error or "the daemon is stopping")

    def stop(self) -> None:
        """Call it after the last poll and the last scrape."""
        self._stopping.set()
        self._woken.set()
        if self._listener:
            self._listener.close()
        if self._thread.ident:
            self._thread.join()
            if not self.commit(stopped=True):
                log.error("stopping with usage that is not in the store", extra=_EVENT)
        self._journal.close()
        if self._writer:
            self._writer.close()
        if self._lock:
            self._lock.close()


def _decode(packed: bytes) -> SavedState | None:
    return restore.decode(gunzip(packed, journal.MOST_BYTES) or b"")
