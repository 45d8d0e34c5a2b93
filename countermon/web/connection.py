"""One client's connection. Nothing here blocks: `advance` does what the socket allows.

    NEW -> HANDSHAKE (TLS only) -> READING -> WORKING -> WRITING -> READING again, or CLOSING

Each state but WORKING waits for the client, and each has a deadline.
"""

import enum
import socket
import time
from collections import deque
from http import HTTPStatus
from selectors import EVENT_READ, EVENT_WRITE
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import h11

from countermon.web.messages import Request, Response, plain

if TYPE_CHECKING:
    from countermon.web.tls import ServerTls

MAX_REQUEST_BYTES = 32 * 1024
"""Request line and headers. Room for a browser's cookies, or a thousand interface names."""

REQUEST_SECONDS = 10.0
"""For the TLS handshake and the whole request. Prometheus's default limit for a whole scrape."""

RESPONSE_SECONDS = 60.0
"""To make the response, and again to send it: 25 MB uncompressed at under 4 Mbit/s."""

IDLE_SECONDS = 130.0
"""Between requests. A scraper with an interval of up to two minutes keeps its connection."""

LINGER_SECONDS = 2.0
"""Closing on unread input resets the connection, and the client may lose our last words."""

READ_BYTES = 16 * 1024
"""A whole TLS record, so that OpenSSL keeps back nothing that the selector cannot see."""

WRITE_BYTES = 1024 * 1024
"""At one turn, so that encrypting a large response does not hold up other clients."""

TLS_HANDSHAKE_RECORD = b"\x16"
NOT_HTTPS = "Client sent an HTTP request to an HTTPS server."


class State(enum.Enum):
    NEW = enum.auto()
    HANDSHAKE = enum.auto()
    READING = enum.auto()
    WORKING = enum.auto()
    WRITING = enum.auto()
    CLOSING = enum.auto()
    DONE = enum.auto()


class Connection:
    state: State
    awaited: int  # the selector event to wait for, or 0

    def __init__(self, client: socket.socket, tls: "ServerTls | None") -> None:
        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.descriptor = client.fileno()
        self.tls = tls
        self.body = b""  # of the response being sent
        self._socket = client
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_REQUEST_BYTES)
        self._unsent: deque[memoryview] = deque()
        self._head_only = self._idle = False
        self._enter(State.NEW if tls else State.READING, EVENT_READ, REQUEST_SECONDS)

    def advance(self) -> Request | None:
        """Go on as far as the socket allows. A request that is returned needs `respond`."""
        try:
            if self.state is State.NEW:
                self._begin_tls()
            if self.state is State.HANDSHAKE:
                self._shake_hands()
            if self.state is State.WRITING:
                self._write()
                # A pipelined request may be waiting in the parser, unseen by the selector.
                return self._parse() if self._idle else None
            if self.state is State.READING:
                return self._read()
            if self.state is State.CLOSING and not self._socket.recv(READ_BYTES):
                self.state = State.DONE
        except BlockingIOError:
            pass
        except OSError as error:
            if self.tls and (awaited := self.tls.awaited_event(error)):
                self.awaited = awaited
            elif self.state is State.HANDSHAKE:
                self._linger()  # so that the alert, which says why, arrives
            else:
                self.state = State.DONE
        return None

    def respond(self, response: Response, *, close: bool = False) -> None:
        headers = [
            ("Content-Type", response.content_type),
            ("Content-Length", str(len(response.body))),
            *response.headers,
        ]
        if close:
            headers.append(("Connection", "close"))
        reason = HTTPStatus(response.status).phrase
        head = h11.Response(status_code=response.status, reason=reason, headers=headers)
        pieces = [self._http.send(head)]
        if not self._head_only:
            self.body = response.body
            pieces += self._http.send_with_data_passthrough(h11.Data(data=self.body)) or []
        self._http.send(h11.EndOfMessage())
        self._unsent.extend(memoryview(piece) for piece in pieces if piece)
        self._enter(State.WRITING, EVENT_WRITE, RESPONSE_SECONDS)

    def close(self) -> None:
        self.state = State.DONE
        self._release_body()
        self._socket.close()

    def _enter(self, state: State, awaited: int, seconds: float) -> None:
        self.state, self.awaited = state, awaited
        self.last_progress = time.monotonic()
        self.deadline = self.last_progress + seconds

    def _begin_tls(self) -> None:
        """Only once the client speaks, so that a silent one costs no TLS buffers."""
        assert self.tls
        first = self._socket.recv(1, socket.MSG_PEEK)
        if not first:
            self.state = State.DONE
        elif first == TLS_HANDSHAKE_RECORD:
            self._socket = self.tls.wrap(self._socket)
            self.state = State.HANDSHAKE
        else:
            self.respond(plain(400, NOT_HTTPS), close=True)

    def _shake_hands(self) -> None:
        assert self.tls
        if self.tls.admits(self._socket):
            self.state, self.awaited = State.READING, EVENT_READ
        else:
            self.respond(plain(403, "The client certificate has no allowed SAN."), close=True)

    def _read(self) -> Request | None:
        received = self._socket.recv(READ_BYTES)
        if not received:
            self.state = State.DONE
            return None
        if self._idle:
            self._idle = False
            self._enter(State.READING, EVENT_READ, REQUEST_SECONDS)
        self.awaited = EVENT_READ
        self._http.receive_data(received)
        return self._parse()

    def _parse(self) -> Request | None:
        try:
            head = self._http.next_event()
            if not isinstance(head, h11.Request):
                return None
            self._head_only = head.method == b"HEAD"
            request = _request(head)
            # Without a body the end follows at once.
            self._http.next_event()
        except h11.RemoteProtocolError as error:
            self._idle = False
            status = error.error_status_hint  # its text may quote a password
            self.respond(plain(status, HTTPStatus(status).phrase), close=True)
            return None
        self._idle = False
        self._enter(State.WORKING, 0, RESPONSE_SECONDS)
        return request

    def _write(self) -> None:
        while self._unsent:
            piece = self._unsent[0]
            sent = self._socket.send(piece[:WRITE_BYTES])
            self.last_progress = time.monotonic()
            if sent < len(piece):
                self._unsent[0] = piece[sent:]
                self.awaited = EVENT_WRITE
                return
            self._unsent.popleft()
        self._release_body()
        if self._http.our_state is h11.DONE and self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
            self._head_only, self._idle = False, True
            self._enter(State.READING, EVENT_READ, IDLE_SECONDS)
        else:
            self._linger()

    def _release_body(self) -> None:
        self.body = b""
        self._unsent.clear()

    def _linger(self) -> None:
        self._enter(State.CLOSING, EVENT_READ, LINGER_SECONDS)
        try:
            self._socket.shutdown(socket.SHUT_WR)
        except OSError:
            self.state = State.DONE


def _request(head: h11.Request) -> Request:
    if len(head.target) + sum(len(n) + len(v) for n, v in head.headers) > MAX_REQUEST_BYTES:
        raise h11.RemoteProtocolError("too large", error_status_hint=431)
    headers: dict[str, str] = {}
    for raw_name, raw_value in head.headers:
        name, value = raw_name.decode(), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    if "transfer-encoding" in headers or headers.get("content-length", "").strip("0"):
        raise h11.RemoteProtocolError("no route takes a body", error_status_hint=413)
    target = head.target.decode()
    path, _, query = target.partition("?")
    if not target.startswith("/"):
        try:
            path = urlsplit(target).path or "/"  # the absolute form, as sent to a proxy
        except ValueError:
            raise h11.RemoteProtocolError("bad target") from None
    return Request(head.method.decode(), path, query, headers)
