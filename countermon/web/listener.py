"""The listening socket, and the one thread that moves bytes for every connection.

h11 parses; only the waiting is ours. Measured on import: aiohttp takes 21 MiB, cheroot 8 and
asyncio alone 7, against h11's 0.3, and waitress has no TLS.
"""

import errno
import logging
import resource
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from countermon.errors import UserError
from countermon.web.connection import Connection, State
from countermon.web.messages import Reply, Request, Response

if TYPE_CHECKING:
    from countermon.web.tls import ServerTls

log = logging.getLogger(__name__)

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
OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class Application(Protocol):
    def tls(self) -> "ServerTls | None":
        """For a new connection. Those made under another get no further response."""

    def handle(self, request: Request, reply: Reply) -> None:
        """Must not block."""


def bind(address: tuple[str, int]) -> socket.socket:
    host, port = address
    try:
        if host in ("", "::") and socket.has_dualstack_ipv6():
            return socket.create_server(
                ("::", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=MAX_CONNECTIONS
            )
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        # As Go does, so that `localhost` means what it means to other exporters.
        family, _, _, _, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(place, family=family, backlog=MAX_CONNECTIONS)
    except (OSError, UnicodeError) as error:
        cause = {
            errno.EADDRINUSE: "the port is in use (is countermon running already?)",
            errno.EADDRNOTAVAIL: "this host has no such address",
            errno.EACCES: "permission denied (a port below 1024 needs privileges)",
        }.get(getattr(error, "errno", 0), str(error))
        raise UserError(
            f"cannot listen on {format_address(address)}: {cause}; "
            "--web.listen-address sets another"
        ) from None


def format_address(address: tuple[str, int]) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Listener:
    def __init__(self, address: tuple[str, int], application: Application) -> None:
        self._socket = bind(address)
        self._socket.setblocking(False)
        self.address: tuple[str, int] = self._socket.getsockname()[:2]
        self._application = application
        self._connections: dict[Connection, int] = {}  # with the event each is registered for
        self._errands: deque[Callable[[], None]] = deque()
        self._bell, self._bell_push = socket.socketpair()
        self._bell_push.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._accept_again_at: float | None = None
        self._starved = self._stopping = False
        self._thread = threading.Thread(target=self._run, name="web", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        if self._thread.ident is None:
            self._close()
        else:
            self._soon(lambda: None)
            self._thread.join(STOP_SECONDS)

    def _soon(self, errand: Callable[[], None]) -> None:
        """Have our thread run `errand`."""
        self._errands.append(errand)
        with suppress(OSError):  # full, so it is ringing already; or closed by `stop`
            self._bell_push.send(b"!")

    def _run(self) -> None:
        while not self._stopping:
            try:
                self._turn()
            except Exception:
                log.exception("the web server failed, and goes on")
                time.sleep(ACCEPT_PAUSE_SECONDS)
        self._close()

    def _turn(self) -> None:
        for key, _ in self._selector.select(self._meet_deadlines()):
            if key.fileobj is self._socket:
                self._accept()
            elif key.fileobj is self._bell:
                self._bell.recv(4096)
            else:
                self._advance(key.data)
        # Not the errands that these add: a pipelining client gets one request a turn.
        for _ in range(len(self._errands)):
            self._errands.popleft()()

    def _meet_deadlines(self) -> float | None:
        """Act on those that have passed, and return the seconds until the next."""
        now = time.monotonic()
        for late in [c for c in self._connections if c.deadline <= now]:
            self._drop(late)
        deadlines = [c.deadline for c in self._connections]
        if self._accept_again_at is not None:
            if self._accept_again_at <= now:
                self._accept_again_at = None
                self._selector.register(self._socket, selectors.EVENT_READ)
            else:
                deadlines.append(self._accept_again_at)
        return min(deadlines) - now if deadlines else None

    def _accept(self) -> None:
        try:
            client, _ = self._socket.accept()
        except OSError as error:
            if error.errno in OUT_OF_RESOURCES and not self._drop_stalest():
                if not self._starved:
                    log.warning("cannot accept connections: %s", error.strerror)
                self._starved = True
                self._selector.unregister(self._socket)
                self._accept_again_at = time.monotonic() + ACCEPT_PAUSE_SECONDS
            return
        self._starved = False
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if len(self._connections) >= min(MAX_CONNECTIONS, descriptors * DESCRIPTOR_SHARE):
            self._drop_stalest()
        try:
            connection = Connection(client, self._application.tls())
        except OSError:
            client.close()
            return
        self._connections[connection] = 0
        self._advance(connection)

    def _advance(self, connection: Connection, response: Response | None = None) -> None:
        if connection not in self._connections:
            return
        try:
            if response:
                connection.respond(response)
            if request := connection.advance():
                self._handle(connection, request)
            self._watch(connection)
        except Exception:
            log.exception("a connection failed")
            self._drop(connection)

    def _handle(self, connection: Connection, request: Request) -> None:
        if connection.tls is not self._application.tls():
            # Admitted under rules that are gone. Clients retry a GET on a new connection.
            connection.state = State.DONE
            return
        self._application.handle(
            request, lambda response: self._soon(lambda: self._respond(connection, response))
        )

    def _respond(self, connection: Connection, response: Response) -> None:
        self._advance(connection, response)
        if connection.body:
            self._limit_unsent()

    def _watch(self, connection: Connection) -> None:
        registered, awaited = self._connections[connection], connection.awaited
        if connection.state is State.DONE:
            self._drop(connection)
        elif awaited != registered:
            if registered:
                self._selector.unregister(connection.descriptor)
            self._connections[connection] = 0
            if awaited:
                self._selector.register(connection.descriptor, awaited, connection)
                self._connections[connection] = awaited

    def _limit_unsent(self) -> None:
        sizes: dict[int, int] = {}  # by identity: clients that asked together share a body
        held_bytes = 0
        holders = [c for c in self._connections if c.body]
        for connection in sorted(holders, key=lambda c: c.last_progress, reverse=True):
            body = connection.body
            if id(body) in sizes:
                continue
            if len(sizes) >= ALWAYS_KEPT_BODIES and held_bytes + len(body) > MAX_UNSENT_BYTES:
                self._drop(connection)
            else:
                sizes[id(body)] = len(body)
                held_bytes += len(body)

    def _drop_stalest(self) -> bool:
        if not self._connections:
            return False
        self._drop(
            min(self._connections, key=lambda c: (c.state is State.WORKING, c.last_progress))
        )
        return True

    def _drop(self, connection: Connection) -> None:
        if self._connections.pop(connection, 0):
            self._selector.unregister(connection.descriptor)
        connection.close()

    def _close(self) -> None:
        for connection in list(self._connections):
            self._drop(connection)
        for thing in (self._selector, self._socket, self._bell, self._bell_push):
            thing.close()
