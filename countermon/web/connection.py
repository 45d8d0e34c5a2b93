"""One client's connection. tornado speaks TLS and HTTP on it; the deadlines are ours.

This is the layer below `tornado.web`, which would copy a shared response for every client.
"""

import asyncio
import re
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from http import HTTPStatus
from typing import Protocol, cast

from tornado.http1connection import HTTP1Connection, HTTP1ConnectionParameters
from tornado.httputil import HTTPHeaders, HTTPMessageDelegate, RequestStartLine, ResponseStartLine
from tornado.iostream import UnsatisfiableReadError

from countermon.report_process import Output
from countermon.web.messages import FILE_PIECE_BYTES, NOT_HTTPS, Request, Response, plain
from countermon.web.stream import hang_up, open_stream, speaks_tls
from countermon.web.tls import ServerTls

MAX_REQUEST_BYTES = 32 * 1024
"""Request line and headers. Room for a browser's cookies, or a thousand interface names."""

MAX_HEADERS = 100
"""Once parsed, thousands of tiny ones would take a megabyte."""

REQUEST_SECONDS = 10.0
"""For the TLS handshake and the first request. Prometheus's default limit for a whole scrape."""

RESPONSE_SECONDS = 60.0
"""To make the response, and again to send it: 25 MB uncompressed at under 4 Mbit/s."""

IDLE_SECONDS = 130.0
"""For each later request. A scraper with an interval of up to two minutes keeps its connection."""

HANG_UP_SECONDS = 2.0
"""For the client to read the last response and close its side."""

WRITE_BYTES = 256 * 1024
"""At one turn, so that encrypting a large response does not hold up other clients."""

_PARAMETERS = HTTP1ConnectionParameters(max_header_size=MAX_REQUEST_BYTES)

# Where tornado would hang up, or wait, without a word.
_TLS_EXPECTED = f"HTTP/1.1 400 Bad Request\r\n\r\n{NOT_HTTPS}\n".encode()
_TLS_UNEXPECTED = b"HTTP/1.1 400 Bad Request\r\n\r\n"
_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\n\r\n"


class Application(Protocol):
    def tls(self) -> ServerTls | None:
        """For a new connection. Those made under another get no further response."""

    def seconds_for(self, path: str) -> float | None:
        """To make the response, where that may take longer than usual."""

    async def respond(self, request: Request) -> Response: ...


class Connection(HTTPMessageDelegate):
    def __init__(
        self, client: socket.socket, application: Application, on_stall: Callable[[], None]
    ) -> None:
        """Serves `client` in a task of its own, and calls `on_stall` when it is slow to read."""
        self.unsent_body = b""
        self.awaits_response = self._closed = False
        self.last_progress = time.monotonic()
        self._socket, self._application, self._on_stall = client, application, on_stall
        self._tls = application.tls()
        self._deadline = asyncio.get_running_loop().call_later(REQUEST_SECONDS, self.close)
        self.task = asyncio.create_task(self._serve())
        self.task.add_done_callback(self._release)

    def close(self) -> None:
        self._closed = True  # tornado may swallow the cancellation
        self.task.cancel()

    async def _serve(self) -> None:
        with suppress(OSError):
            # Only once the client speaks, so that a silent one costs no TLS buffers.
            if await speaks_tls(self._socket) == bool(self._tls):
                await self._serve_requests()
            else:
                self._socket.send(_TLS_EXPECTED if self._tls else _TLS_UNEXPECTED)
            if not self._closed:
                self._set_deadline(HANG_UP_SECONDS)
                await hang_up(self._socket)

    async def _serve_requests(self) -> None:
        self._stream = open_stream(self._socket, self._tls.context if self._tls else None)
        self._socket = self._stream.socket
        with closing(self._stream), suppress(Exception):  # tornado raises many kinds for bad input
            while not self._stream.closed() and await self._serve_request():
                self._set_deadline(IDLE_SECONDS)
        if error := self._stream.error:
            error.__traceback__ = None  # a cycle, which would hold the response until a full GC
        if isinstance(error, UnsatisfiableReadError):
            self._socket.send(_TOO_LARGE)

    async def _serve_request(self) -> bool:
        self._http = HTTP1Connection(self._stream, is_client=False, params=_PARAMETERS)
        # Despite its name this reads a request. It calls `headers_received`, then `finish`.
        return await self._http.read_response(self)

    async def headers_received(
        self, start_line: RequestStartLine | ResponseStartLine, headers: HTTPHeaders
    ) -> None:
        method, target, _ = cast(RequestStartLine, start_line)
        if self._tls is not self._application.tls():
            # Admitted under rules that are gone. Clients retry a GET on a new connection.
            self._http.detach()
        elif refusal := self._refusal(headers):
            await self._send(refusal, method)
            self._http.detach()  # ends the connection with any body unread
        else:
            # A request meant for a proxy has the scheme and the host in front.
            path, _, query = re.sub(r"^https?://[^/?]*", "", target).partition("?")
            self._set_deadline(self._application.seconds_for(path) or RESPONSE_SECONDS)
            self.awaits_response = True
            response = await self._application.respond(Request(method, path or "/", query, headers))
            self.awaits_response = False
            try:
                await self._send(response, method)
            finally:
                if response.file:
                    response.file.close()

    def finish(self) -> None:
        self._http.finish()

    def _refusal(self, headers: HTTPHeaders) -> Response | None:
        close = ("Connection", "close")
        if self._tls and not self._tls.admits(cast(ssl.SSLSocket, self._socket)):
            return plain(403, "The client certificate has no allowed SAN.", close)
        if len(list(headers.get_all())) > MAX_HEADERS:
            return plain(431, "Too many headers.", close)
        if "Transfer-Encoding" in headers or headers.get("Content-Length", "").strip("0"):
            return plain(413, "No route takes a body.", close)
        return None

    async def _send(self, response: Response, method: str) -> None:
        self._set_deadline(RESPONSE_SECONDS)
        headers = HTTPHeaders(dict(response.headers))
        headers["Content-Type"] = response.content_type
        headers["Content-Length"] = str(response.file.size if response.file else len(response.body))
        status = ResponseStartLine("HTTP/1.1", response.status, HTTPStatus(response.status).phrase)
        body = b"" if method == "HEAD" else response.body
        self._stream.sending = True
        await self._wait_for_client(self._http.write_headers(status, headers), body)
        for start in range(0, len(body), WRITE_BYTES):
            piece = cast(bytes, memoryview(body)[start : start + WRITE_BYTES])
            await self._wait_for_client(self._http.write(piece), body)
        if response.file and method != "HEAD":
            await self._send_file(response.file)
        self.unsent_body, self._stream.sending = b"", False

    async def _send_file(self, file: Output) -> None:
        for start in range(0, file.size, WRITE_BYTES):
            if self._stream.closed():
                return
            if start % FILE_PIECE_BYTES == 0:
                self._set_deadline(RESPONSE_SECONDS)
            await self._http.write(file.read(start, WRITE_BYTES))
            self.last_progress = time.monotonic()
            await asyncio.sleep(0)  # a fast reader must not keep a scrape waiting

    async def _wait_for_client(self, write: Awaitable[None], body: bytes) -> None:
        if self._stream.writing():
            self.unsent_body = body
            self._on_stall()
        if not self._stream.closed():  # or the exception would make a cycle that holds `body`
            await write
        self.last_progress = time.monotonic()

    def _set_deadline(self, seconds: float) -> None:
        self.last_progress = time.monotonic()
        self._deadline.cancel()
        self._deadline = asyncio.get_running_loop().call_later(seconds, self.close)

    def _release(self, _: object) -> None:
        self._deadline.cancel()
        self.unsent_body = b""
        self._socket.close()
