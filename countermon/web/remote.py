"""Downloads a copy of the store from a daemon that a URL names. No proxy, and no redirect."""

import http.client
import os
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from countermon.errors import UserError
from countermon.web import client
from countermon.web.address import DaemonUrl, is_loopback
from countermon.web.client import CERT_FILE, KEY_FILE, PASSWORD, PASSWORD_FILE, USER
from countermon.web.messages import FILE_PIECE_BYTES, NOT_HTTPS
from countermon.web.report_routes import REPORT_ROUTES, WARNINGS_HEADER
from countermon.web.tls import load_key_pair, require_readable

CA_FILE = "COUNTERMON_WEB_CA_FILE"

FIRST_ANSWER_SECONDS = 10.0
"""To connect, and again for a first small answer. Only a live daemon is given longer."""

PIECE_SECONDS = 60.0
BUSY_PAUSES_SECONDS = (1, 2, 4)

_MESSAGE_BYTES = 1000


class Downloaded(NamedTuple):
    answered_ms: int
    has_warnings: bool


def download_snapshot(url: DaemonUrl, days: range, file: Path) -> int:
    query = f"?from-day={days.start}&to-day={days.stop}"
    return download(url, "/api/v1/snapshot", query, file).answered_ms


def download(url: DaemonUrl, path: str, query: str, file: Path) -> Downloaded:
    try:
        with closing(_Session(url)) as session:
            return session.download(path, query, file)
    except TimeoutError:
        raise UserError(f"{url} did not answer in time") from None
    except http.client.HTTPException:
        raise UserError(f"{url} gave no whole HTTP response") from None
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot read {url}: {_cause(url, error)}") from None


class _Session:
    def __init__(self, url: DaemonUrl) -> None:
        self._url = url
        self._http = (
            http.client.HTTPSConnection(url.host, url.port or 443, context=_tls_context())
            if url.is_tls
            else http.client.HTTPConnection(url.host, url.port or 80)
        )
        self._http.timeout = FIRST_ANSWER_SECONDS
        self._may_log_in = False

    def close(self) -> None:
        self._http.close()

    def download(self, path: str, query: str, file: Path) -> Downloaded:
        with self._get("/-/ready", FIRST_ANSWER_SECONDS):
            pass  # the answer does not matter, only that there is one
        pauses = list(BUSY_PAUSES_SECONDS)
        while True:
            with self._get(path + query, REPORT_ROUTES[path].longest_seconds) as response:
                if response.status == 200:
                    warnings = response.getheader(WARNINGS_HEADER)
                    answered_ms = int(time.time() * 1000)
                    self._save(response, file)
                    return Downloaded(answered_ms, warnings not in (None, "0"))
                if response.status != 503 or not pauses:
                    raise UserError(f"{self._url} {self._refusal(response)}")
            time.sleep(pauses.pop(0))

    @contextmanager
    def _get(self, target: str, seconds: float) -> Iterator[http.client.HTTPResponse]:
        """On a connection of its own, whose peer is known before a login is sent."""
        with closing(self._http):
            self._http.connect()
            self._channel = channel = self._http.sock
            self._may_log_in = self._url.is_tls or is_loopback(channel.getpeername()[0])
            has_login = os.environ.get(PASSWORD) or os.environ.get(PASSWORD_FILE)
            login = client.authorization([]) if has_login and self._may_log_in else None
            channel.settimeout(seconds)
            with client.deadline(channel, seconds):
                headers = {"Authorization": login} if login else {}
                self._http.request("GET", self._url.prefix + target, headers=headers)
                response = self._http.getresponse()
            with response:
                yield response

    def _save(self, response: http.client.HTTPResponse, file: Path) -> None:
        if response.getheader("Content-Type") != "application/vnd.sqlite3":
            raise UserError(f"{self._url} is not a countermon daemon")
        file.touch(0o600)
        with file.open("wb") as out:
            while piece := self._read(response, FILE_PIECE_BYTES):
                out.write(piece)
        if response.length:  # what is left of Content-Length
            raise http.client.IncompleteRead(b"")

    def _read(self, response: http.client.HTTPResponse, count: int) -> bytes:
        if response.isclosed():
            return b""
        with client.deadline(self._channel, PIECE_SECONDS):
            return response.read(count)

    def _refusal(self, response: http.client.HTTPResponse) -> str:
        text = self._read(response, _MESSAGE_BYTES).decode(errors="replace").strip()
        if response.status == 401 and not self._may_log_in:
            return "needs a login, which is sent only over TLS or to loopback; use https://"
        if response.status == 401:
            return f"needs a valid login; check {USER}, and {PASSWORD_FILE} or {PASSWORD}"
        if response.status == 404:
            return "does not serve its store: its countermon is too old, or that is not its URL"
        if text == NOT_HTTPS:
            return "speaks TLS; use https://"
        return f"answered {response.status}: {text or response.reason}"


def _tls_context() -> ssl.SSLContext:
    ca_file, cert_file, key_file = map(os.environ.get, (CA_FILE, CERT_FILE, KEY_FILE))
    if ca_file:
        require_readable(Path(ca_file))
    try:
        context = ssl.create_default_context(cafile=ca_file or None)
    except ssl.SSLError:
        raise UserError(f"{CA_FILE}: {ca_file} holds no PEM certificate") from None
    # As in Go and curl: any certificate in the file is trusted, and a home-made CA will do.
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    if cert_file:
        load_key_pair(context, Path(cert_file), Path(key_file or cert_file))
    return context


def _cause(url: DaemonUrl, error: OSError | UnicodeError) -> str:
    if isinstance(error, UnicodeError):
        return "that is not a host's name"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); see {CA_FILE}"
    if isinstance(error, ConnectionRefusedError) and not url.port:
        return "nothing listens there; a daemon's usual port is 19232"
    if "CERTIFICATE_REQUIRED" in str(error):
        return f"it needs a client certificate; set {CERT_FILE} and {KEY_FILE}"
    if getattr(error, "reason", None) in client.NOT_TLS:
        return "it does not speak TLS"
    return client.cause(error)
