"""The daemon's log: one line a record on stderr, or fields in the journal.

A thread of its own does the writing, so a reader that has stopped reading costs log
records and never a poll. The log says how many records were dropped.
"""

import contextlib
import logging
import os
import queue
import select
import socket
import threading
import time
import traceback
from typing import NamedTuple

from countermon.text import printable

FIELDS = ("event", "device", "target", "guest")
"""Keys of `extra=` that become journal fields, in capitals."""

JOURNAL_SOCKET = "/run/systemd/journal/socket"

MAX_WAITING_RECORDS = 10_000
"""A line about every interface of the largest host at once; a few MB at most."""

MAX_MESSAGE_LENGTH = 4000
"""Holds a traceback. An agent's endless name cannot fill the memory or the journal."""

FLUSH_SECONDS = 2
"""How long an exit waits for a log that nobody reads."""

_STDERR = 2
_PRIORITIES = ((logging.CRITICAL, 2), (logging.ERROR, 3), (logging.WARNING, 4), (logging.INFO, 6))
_DEBUG_PRIORITY = 7


def configure(level: str) -> None:
    """Set up the `countermon` logger. A later call changes only the level."""
    logger = logging.getLogger("countermon")
    logger.setLevel(level.upper())
    logger.propagate = False
    if not any(isinstance(handler, _Handler) for handler in logger.handlers):
        handler = _Handler()
        logger.addHandler(handler)
        # Or a library's record would go to stderr directly, from whichever thread made it.
        logging.lastResort = handler


class _Entry(NamedTuple):
    created: float
    level: int
    message: str
    fields: dict[str, str]


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._waiting: queue.SimpleQueue[_Entry | threading.Event] = queue.SimpleQueue()
        self._dropped = 0  # by `emit`, under the handler's lock
        self._dropped_and_told = 0  # by the writer
        self._journal = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) if _in_journal() else None
        threading.Thread(target=self._write_for_ever, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._waiting.qsize() >= MAX_WAITING_RECORDS:
            self._dropped += 1
            return
        fields = {
            name.upper(): _one_line(str(value))
            for name in FIELDS
            if (value := getattr(record, name, None)) is not None
        }
        self._waiting.put(_Entry(record.created, record.levelno, _message(record), fields))

    def flush(self) -> None:
        """`logging` calls this at exit."""
        written = threading.Event()
        self._waiting.put(written)
        written.wait(FLUSH_SECONDS)

    def _write_for_ever(self) -> None:
        while True:
            item = self._waiting.get()
            if isinstance(item, _Entry):
                self._write(item)
            if self._waiting.qsize() < MAX_WAITING_RECORDS // 2:
                self._tell_of_drops()
            if isinstance(item, threading.Event):
                item.set()

    def _tell_of_drops(self) -> None:
        if count := self._dropped - self._dropped_and_told:
            self._dropped_and_told += count
            message = f"dropped {count} log records, as the log was not being read"
            self._write(_Entry(time.time(), logging.WARNING, message, {"EVENT": "log_overflow"}))

    def _write(self, entry: _Entry) -> None:
        if self._journal is None:
            stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(entry.created))
            _write_line(f"{stamp} {logging.getLevelName(entry.level).lower()}: {entry.message}")
            return
        priority = next((p for level, p in _PRIORITIES if entry.level >= level), _DEBUG_PRIORITY)
        fields = {"MESSAGE": entry.message, "PRIORITY": priority, "SYSLOG_IDENTIFIER": "countermon"}
        # Not systemd-python's `journal.send`: it holds the GIL while it waits for journald,
        # which stops every thread. No value has a line break, so the protocol is this simple.
        datagram = "".join(f"{name}={value}\n" for name, value in (fields | entry.fields).items())
        try:
            self._journal.sendto(datagram.encode(), JOURNAL_SOCKET)
        except OSError:
            _write_line(f"<{priority}>{entry.message}")


def _in_journal() -> bool:
    """Whether stderr itself is the journal, as a child of a service inherits the variable."""
    try:
        stderr = os.fstat(_STDERR)
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"


def _message(record: logging.LogRecord) -> str:
    try:
        message = record.getMessage()
    except Exception:  # a faulty log call must not end the poll that made it
        message = f"{record.msg} (its arguments do not fit)"
    if record.exc_info and (error := record.exc_info[1]):
        frames = reversed(traceback.extract_tb(error.__traceback__))
        places = " < ".join(f"{os.path.basename(f.filename)}:{f.lineno}" for f in frames)
        message += f": {type(error).__name__}: {error} (at {places})"
    return _one_line(message)


def _one_line(text: str) -> str:
    line = printable(text[: MAX_MESSAGE_LENGTH + 1])
    return line if len(line) <= MAX_MESSAGE_LENGTH else line[:MAX_MESSAGE_LENGTH] + "..."


def _write_line(line: str) -> None:
    # Not sys.stderr: a thread stuck inside it would hold its lock against the exit.
    data = f"{line}\n".encode()
    with contextlib.suppress(OSError):  # closed, or a full disk: there is nowhere to say so
        while data:
            try:
                data = data[os.write(_STDERR, data) :]
            except BlockingIOError:
                select.select([], [_STDERR], [])
