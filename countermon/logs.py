"""Where the records of `logging` go. Nothing else warns the user, in a command or in the daemon.

A command prints them on stderr. The daemon queues them for a thread that writes to stderr or to
the journal, so a reader that has stopped reading costs log records and never a poll.
"""

import logging
import os
import queue
import select
import socket
import syslog
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener

from countermon.text import printable

FIELDS = ("event", "device", "target", "guest")
"""Keys of `extra=` that become journal fields, in capitals."""

JOURNAL_SOCKET = "/run/systemd/journal/socket"
JOURNAL_STREAM_SOCKET = "/run/systemd/journal/stdout"

MAX_WAITING_RECORDS = 10_000
"""A line about every interface of the largest host at once."""

MAX_HELD_RECORDS = 20

MAX_MESSAGE_LENGTH = 4000
"""Holds a traceback. An agent's endless name cannot fill the memory or the journal."""

FLUSH_SECONDS = 2
"""How long an exit waits for a log that nobody reads."""

_STDERR = 2
_PRIORITIES = ((logging.CRITICAL, 2), (logging.ERROR, 3), (logging.WARNING, 4), (logging.INFO, 6))
_DEBUG_PRIORITY = 7

_logger = logging.getLogger("countermon")


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        try:
            message = record.getMessage()
        except Exception:  # a faulty log call must not end the poll that made it
            message = f"{record.msg} (its arguments do not fit)"
        if record.exc_info and (error := record.exc_info[1]):
            frames = reversed(traceback.extract_tb(error.__traceback__))
            places = " < ".join(f"{os.path.basename(f.filename)}:{f.lineno}" for f in frames)
            message += f": {type(error).__name__}: {error} (at {places})"
        record.message = _one_line(message)
        return self.formatMessage(record)


@contextmanager
def for_command() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("countermon: %(message)s"))
    _logger.addHandler(handler)
    try:
        yield
    finally:
        _logger.removeHandler(handler)


@contextmanager
def held_back() -> Iterator[deque[logging.LogRecord]]:
    """While a command draws on the terminal. It gets the last records, which are printed after."""
    records: deque[logging.LogRecord] = deque(maxlen=MAX_HELD_RECORDS)
    handlers, _logger.handlers = _logger.handlers, [_Holder(records)]
    try:
        yield records
    finally:
        _logger.handlers = handlers
        for record in list(records):
            _logger.handle(record)


class _Holder(logging.Handler):
    def __init__(self, records: deque[logging.LogRecord]) -> None:
        super().__init__()
        self._records = records

    def emit(self, record: logging.LogRecord) -> None:
        self._records.append(record)


@contextmanager
def only_errors(*loggers: logging.Logger) -> Iterator[None]:
    levels = {logger: logger.level for logger in loggers}
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def for_snmpd() -> None:
    """To syslog too, unless it is run by hand."""
    if not os.isatty(_STDERR):
        if os.path.sameopenfile(1, _STDERR):  # snmpd would read a warning as an answer
            _logger.handlers.clear()
        _logger.addHandler(_Syslog())


class _Syslog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        syslog.openlog("countermon-snmp-pass", syslog.LOG_PID, syslog.LOG_DAEMON)
        syslog.syslog(syslog.LOG_WARNING, _OneLine().format(record))


def for_daemon(level: str) -> None:
    """A later call changes only the level."""
    _logger.setLevel(level.upper())
    if not any(isinstance(handler, _Queue) for handler in _logger.handlers):
        handler = _Queue()
        _logger.handlers, _logger.propagate = [handler], False
        # Or a library's record would go to stderr directly, from whichever thread made it.
        logging.lastResort = handler
        _Writer(handler).start()


class _Queue(QueueHandler):
    def __init__(self) -> None:
        self.records: queue.Queue[logging.LogRecord] = queue.Queue(MAX_WAITING_RECORDS)
        self.dropped = 0
        super().__init__(self.records)
        self.setFormatter(_OneLine())

    def enqueue(self, record: logging.LogRecord) -> None:
        try:
            self.records.put_nowait(record)
        except queue.Full:
            self.dropped += 1

    def flush(self) -> None:
        """`logging` calls this at exit."""
        done = self.records.all_tasks_done
        with done:
            done.wait_for(lambda: not self.records.unfinished_tasks, FLUSH_SECONDS)


class _Writer(QueueListener):
    """It has no handler of its own, since `logging` would wait at exit for one that is stuck."""

    def __init__(self, source: _Queue) -> None:
        super().__init__(source.records)
        self._source, self._drops_told = source, 0
        self._journal = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) if _in_journal() else None

    def handle(self, record: logging.LogRecord) -> None:
        fields = {
            name.upper(): _one_line(str(value))
            for name in FIELDS
            if (value := getattr(record, name, None)) is not None
        }
        self._write(record.created, record.levelno, record.message, fields)
        count = self._source.dropped - self._drops_told
        if count and self._source.records.qsize() < MAX_WAITING_RECORDS // 2:
            self._drops_told += count
            message = f"dropped {count} log records, as the log was not being read"
            self._write(time.time(), logging.WARNING, message, {"EVENT": "log_overflow"})

    def _write(self, created: float, level: int, message: str, fields: dict[str, str]) -> None:
        if self._journal is None:
            stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(created))
            _write_line(f"{stamp} {logging.getLevelName(level).lower()}: {message}")
            return
        priority = next((p for least, p in _PRIORITIES if level >= least), _DEBUG_PRIORITY)
        usual = {"MESSAGE": message, "PRIORITY": priority, "SYSLOG_IDENTIFIER": "countermon"}
        # Not systemd-python's `journal.send`: it holds the GIL while it waits for journald,
        # which stops every thread. No value has a line break, so the protocol is this simple.
        datagram = "".join(f"{name}={value}\n" for name, value in (usual | fields).items())
        try:
            self._journal.sendto(datagram.encode(), JOURNAL_SOCKET)
        except OSError:
            _write_line(f"<{priority}>{message}")


def _in_journal() -> bool:
    """Whether stderr itself is the journal, as a child of a service inherits the variable."""
    try:
        stderr = os.fstat(_STDERR)
    except OSError:
        return False
    named = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    return named or _stderr_leads_to_journald()


def _stderr_leads_to_journald() -> bool:
    """systemd before 231 sets no JOURNAL_STREAM."""
    try:
        with socket.fromfd(_STDERR, socket.AF_UNIX, socket.SOCK_STREAM) as stream:
            return bool(stream.getpeername() == JOURNAL_STREAM_SOCKET)
    except OSError:  # not a socket
        return False


def _one_line(text: str) -> str:
    line = printable(text[: MAX_MESSAGE_LENGTH + 1])
    return line if len(line) <= MAX_MESSAGE_LENGTH else line[:MAX_MESSAGE_LENGTH] + "..."


def _write_line(line: str) -> None:
    # Not sys.stderr: a thread stuck inside it would hold its lock against the exit.
    data = f"{line}\n".encode()
    with suppress(OSError):  # closed, or a full disk: there is nowhere to say so
        while data:
            try:
                data = data[os.write(_STDERR, data) :]
            except BlockingIOError:
                select.select([], [_STDERR], [])
