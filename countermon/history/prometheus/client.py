"""Prometheus's HTTP API. No redirect is followed, so a login reaches only the named host."""

import gzip
import http.client
import json
import ssl
import time
import zlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult, urlencode

from countermon.config.secret import Secret
from countermon.errors import UserError

TIMEOUT_SECONDS = 150
"""Of silence. Prometheus gives a query up after 120 s."""

MAX_RESPONSE_BYTES = 64 * 1024 * 1024
"""Some two million samples, or the labels of 300,000 series."""

RETRY_SECONDS = (1, 4, 15)
"""The waits when the server is busy or restarts, so that a long audit survives it."""

_BUSY = (429, 502, 503)
_WORDS_OF_A_LIMIT = ("too many", "limit", "exceed", "timed out", "timeout")


class TooLarge(UserError):
    """The query passed a limit, the server's or ours. A smaller one may not."""


class _Busy(UserError):
    """The same query may work later."""


@dataclass(frozen=True)
class Server:
    url: SplitResult  # with no login in it
    tls: ssl.SSLContext | None
    authorization: Secret | None
    login_help: str


class Client:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.name = f"Prometheus at {server.url.geturl()}"
        self.warnings: set[str] = set()
        """The server's own, such as that a remote store did not answer."""
        self._has_answered = False

    def get(self, path: str, query: Sequence[tuple[str, str]]) -> Any:
        """The `data` of the answer."""
        for seconds in RETRY_SECONDS:
            try:
                return self._get(path, query)
            except _Busy:
                if not self._has_answered:
                    raise
                time.sleep(seconds)
        return self._get(path, query)

    def _get(self, path: str, query: Sequence[tuple[str, str]]) -> Any:
        try:
            status, body = self._exchange(f"/api/v1/{path}?{urlencode(query, errors='replace')}")
        except ssl.SSLCertVerificationError as error:
            raise UserError(
                f"cannot trust {self.name}: {error.verify_message}; {self._server.login_help}"
            ) from None
        except ssl.SSLError as error:
            cause = (error.reason or "it was cut off").lower().replace("_", " ")
            raise UserError(
                f"TLS with {self.name} failed: {cause}; {self._server.login_help}"
            ) from None
        except TimeoutError:
            raise UserError(f"{self.name} did not answer within {TIMEOUT_SECONDS} s") from None
        except (http.client.HTTPException, EOFError, zlib.error):
            raise _Busy(f"{self.name} gave no whole HTTP response") from None
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise _Busy(f"cannot reach {self.name}: {cause}") from None
        try:
            document = dict(json.loads(body))
        except (ValueError, TypeError, RecursionError):
            document = {}
        if status != 200 or document.get("status") != "success":
            raise self._refusal(status, document, body)
        self._has_answered = True
        self.warnings.update(map(self._quote, document.get("warnings") or ()))
        return document.get("data")

    def _exchange(self, target: str) -> tuple[int, bytes]:
        url, tls, authorization = self._server.url, self._server.tls, self._server.authorization
        headers = {"Accept-Encoding": "gzip"}
        if authorization:
            headers["Authorization"] = authorization.reveal()
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=TIMEOUT_SECONDS, context=tls)
            if tls
            else http.client.HTTPConnection(url.netloc, timeout=TIMEOUT_SECONDS)
        )
        with closing(connection):
            connection.request("GET", url.path + target, headers=headers)
            with connection.getresponse() as response:
                packed = response.getheader("Content-Encoding") == "gzip"
                stream = gzip.GzipFile(fileobj=response) if packed else response
                body = stream.read(MAX_RESPONSE_BYTES + 1)
                if len(body) > MAX_RESPONSE_BYTES:
                    raise TooLarge(f"{self.name} answered with over {MAX_RESPONSE_BYTES >> 20} MiB")
                if response.length:  # what is left of Content-Length
                    raise http.client.IncompleteRead(body)
                return response.status, body

    def _refusal(self, status: int, document: dict[str, Any], body: bytes) -> UserError:
        if status in (401, 403):
            what = "refused the login" if self._server.authorization else "needs a login"
            return UserError(f"{self.name} {what}; {self._server.login_help}")
        if status < 400 or status == 404:
            what = "redirects elsewhere" if status // 100 == 3 else "does not serve its API there"
            return UserError(f"{self.name} {what}; check the URL's scheme, port and path")
        cause = self._quote(document.get("error") or body.decode(errors="replace"))
        message = f"{self.name} answered {status}: {cause}"
        if status != 429 and (status == 504 or any(w in cause.lower() for w in _WORDS_OF_A_LIMIT)):
            return TooLarge(message)
        return _Busy(message) if status in _BUSY else UserError(message)

    def _quote(self, said: object) -> str:
        """A proxy's error page may repeat the request's headers."""
        text = str(said)
        if self._server.authorization:
            text = text.replace(self._server.authorization.reveal().partition(" ")[2], "<secret>")
        return text.strip()[:200]
