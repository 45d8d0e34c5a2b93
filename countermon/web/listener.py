"""The thread that accepts connections, and the limits on what they may hold together.

tornado's own `HTTPServer` has no such limits, and spins when descriptors run out.
"""

import asyncio
import logging
import resource
import threading
from concurrent.futures import Future
from typing import Any

from countermon.web.address import bind
from countermon.web.connection import Application, Connection
from countermon.web.stream import readable

log = logging.getLogger(__name__)

# tornado logs a client's every mistake, at times with a traceback or the Authorization header.
logging.getLogger("tornado").setLevel(logging.CRITICAL)

MAX_CONNECTIONS = 512
"""One more closes the one that has kept us waiting longest, so a scrape always gets in."""

DESCRIPTOR_SHARE = 0.5
"""Clients get no more of the process's descriptors: the poll and the store need theirs."""

MAX_UNSENT_BYTES = 16 * 1024 * 1024
"""Held for clients that read slowly. Past it, the longest stalled are closed."""

ALWAYS_KEPT_BODIES = 3
"""Whatever their size, so that a pair of Prometheus servers can scrape a very large host."""

ACCEPT_PAUSE_SECONDS = 0.2
"""With no descriptor to be had, the listener stays readable; retrying at once would spin."""

STOP_SECONDS = 5.0


class Listener:
    def __init__(self, address: tuple[str, int], application: Application) -> None:
        self._socket = bind(address)
        self._socket.setblocking(False)
        self.address: tuple[str, int] = self._socket.getsockname()[:2]
        self._application = application
        self._connections: set[Connection] = set()
        self._stopping: Future[None] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run()), name="web", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._stopping.cancel()
            self._thread.join(STOP_SECONDS)
        self._socket.close()

    async def _run(self) -> None:
        asyncio.get_running_loop().set_exception_handler(_log_fault)
        accepting = asyncio.create_task(self._accept_for_ever())
        await asyncio.wait([asyncio.wrap_future(self._stopping)])
        accepting.cancel()
        for connection in self._connections:
            connection.close()

    async def _accept_for_ever(self) -> None:
        failing = False
        while True:
            await readable(self._socket)
            try:
                self._accept()
                failing = False
            except (BlockingIOError, ConnectionError):
                pass  # the client has left already
            except OSError as error:
                if not (failing or self._connections):
                    log.warning("cannot accept connections: %s", error.strerror)
                    failing = True
                self._close_stalest()
                await asyncio.sleep(ACCEPT_PAUSE_SECONDS)

    def _accept(self) -> None:
        client, _ = self._socket.accept()
        client.setblocking(False)
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if len(self._connections) >= min(MAX_CONNECTIONS, descriptors * DESCRIPTOR_SHARE):
            self._close_stalest()
        connection = Connection(client, self._application, self._limit_unsent)
        self._connections.add(connection)
        connection.task.add_done_callback(lambda _: self._connections.discard(connection))

    def _close_stalest(self) -> None:
        if self._connections:
            self._close(min(self._connections, key=lambda c: (c.awaits_response, c.last_progress)))

    def _limit_unsent(self) -> None:
        kept: set[int] = set()  # by identity: clients that asked together share a body
        kept_bytes = 0
        senders = [c for c in self._connections if c.unsent_body]
        for connection in sorted(senders, key=lambda c: c.last_progress, reverse=True):
            body = connection.unsent_body
            if id(body) in kept:
                continue
            if len(kept) >= ALWAYS_KEPT_BODIES and kept_bytes + len(body) > MAX_UNSENT_BYTES:
                self._close(connection)
            else:
                kept.add(id(body))
                kept_bytes += len(body)

    def _close(self, connection: Connection) -> None:
        self._connections.remove(connection)
        connection.close()


def _log_fault(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    if not isinstance(error, OSError | asyncio.CancelledError):  # those are lost connections
        log.error("the web server failed, and goes on", exc_info=error)
