"""Lets a report ask the running daemon to commit first.

The connection is the request, so the daemon reads nothing from a client. It answers one line.
"""

import logging
import os
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path

from countermon.store.errors import StoreError

SOCKET_NAME = "flush.sock"
ANSWER_SECONDS = 5.0
"""Far above a commit's time on slow flash, and short enough to wait at a prompt."""

_BACKLOG = 64
_PAUSE_SECONDS = 0.1
"""Between commits, so that a loop of reports cannot keep the daemon writing."""

_DONE, _FAILED = b"ok\n", b"failed\n"

log = logging.getLogger(__name__)


class Flush(Enum):
    DONE = "done"
    NO_DAEMON = "no daemon"
    NO_ANSWER = "no answer"  # also a commit that failed, or no right to ask


@contextmanager
def _address(directory: Path) -> Iterator[str]:
    """A socket's path has at most 107 bytes; one through a descriptor is always short."""
    descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET_NAME}"
    finally:
        os.close(descriptor)


class FlushListener:
    """Calls `flush` on a thread of its own. It should return once committed, or raise.

    Take the DirectoryLock first. Raises StoreError if the socket cannot be made.
    """

    def __init__(self, directory: Path, flush: Callable[[], None]) -> None:
        self._path = directory / SOCKET_NAME
        self._flush = flush
        self._closed = threading.Event()
        try:
            self._socket = _listen(directory)
        except OSError as error:
            raise StoreError(f"cannot listen on {self._path}: {error.strerror}") from error
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        self._thread = threading.Thread(
            target=self._serve, args=[poller], name="flush", daemon=True
        )
        self._thread.start()

    def is_reachable(self) -> bool:
        """False once its socket has been deleted."""
        return self._path.is_socket()

    def close(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        with suppress(OSError):
            self._path.unlink()
        self._socket.shutdown(socket.SHUT_RDWR)  # wakes the thread
        if self._thread is not threading.current_thread():
            self._thread.join(ANSWER_SECONDS)
        self._socket.close()

    def _serve(self, poller: "select.poll") -> None:
        while poller.poll() and not self._closed.is_set():
            self._answer(self._waiting_clients())
            if self._closed.wait(_PAUSE_SECONDS):
                return

    def _waiting_clients(self) -> list[socket.socket]:
        clients: list[socket.socket] = []
        with suppress(OSError):  # none left, or no descriptor to take one
            while len(clients) < _BACKLOG:
                clients.append(self._socket.accept()[0])
        return clients

    def _answer(self, clients: list[socket.socket]) -> None:
        if not clients:
            return
        try:
            self._flush()
            answer = _DONE
        except Exception as error:
            log.debug("a requested commit failed: %r", error)
            answer = _FAILED
        for client in clients:
            with client, suppress(OSError):
                client.send(answer, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)


def _listen(directory: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        (directory / SOCKET_NAME).unlink(missing_ok=True)
        with _address(directory) as address:
            listener.bind(address)
        listener.listen(_BACKLOG)
        listener.setblocking(False)
    except OSError:
        listener.close()
        raise
    return listener


def request_flush(directory: Path, timeout_seconds: float = ANSWER_SECONDS) -> Flush:
    """Ask the daemon that owns `directory`, if there is one, to commit what it has."""
    try:
        with socket.socket(socket.AF_UNIX) as client, _address(directory) as address:
            client.settimeout(timeout_seconds)
            client.connect(address)
            return Flush.DONE if client.recv(len(_FAILED)) == _DONE else Flush.NO_ANSWER
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        return Flush.NO_DAEMON
    except OSError:
        return Flush.NO_ANSWER
