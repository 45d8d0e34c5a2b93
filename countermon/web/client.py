"""Asks the daemon on this host, through whatever TLS and auth its web config sets."""

import base64
import http.client
import json
import os
import re
import socket
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from countermon.config.model import Config
from countermon.config.secret import read_secret_file
from countermon.errors import UserError
from countermon.web.address import format_address
from countermon.web.config import TlsConfig, WebConfig, read_web_config
from countermon.web.messages import NOT_HTTPS
from countermon.web.tls import load_key_pair, require_readable

USER = "COUNTERMON_WEB_USER"
PASSWORD = "COUNTERMON_WEB_PASSWORD"
PASSWORD_FILE = "COUNTERMON_WEB_PASSWORD_FILE"
CERT_FILE = "COUNTERMON_WEB_CERT_FILE"
KEY_FILE = "COUNTERMON_WEB_KEY_FILE"

TIMEOUT_SECONDS = 5.0
"""For the whole exchange. Nagios gives a check 10 s."""

MAX_RESPONSE_BYTES = 256 * 1024 * 1024
"""The report of over 100,000 interfaces."""

NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
"""OpenSSL's reasons when the other side speaks plain HTTP."""

_PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----")
_TELL_WEB_CONFIG = "name its web config in the config file, so that this command reads it too"


class NoDaemon(UserError):
    """Nothing listens at the daemon's address."""


class Refused(UserError):
    """The daemon answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def fetch(
    config: Config,
    path: str,
    query: Sequence[tuple[str, str]] = (),
    *,
    timeout_seconds: float = TIMEOUT_SECONDS,
) -> dict[str, Any]:
    """The JSON that the daemon serves at `path`."""
    host, port = config.listen_address
    address = ({"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)
    where = format_address(address)
    target = f"{path}?{urlencode(query, errors='surrogateescape')}" if query else path
    connection = _connect(address, timeout_seconds)
    try:
        with closing(connection), deadline(connection.sock, timeout_seconds):
            # Only now: with no daemon, an unreadable web config is of no interest.
            web = read_web_config(config.web_config_file) if config.web_config_file else WebConfig()
            headers = {"Authorization": authorization(list(web.users))} if web.users else {}
            if web.tls:
                connection.sock = _secure(connection.sock, web.tls, where)
            status, body = _get(connection, target, headers)
    except TimeoutError:
        raise UserError(
            f"the daemon at {where} did not answer within {timeout_seconds:g} s"
        ) from None
    except http.client.HTTPException:
        raise UserError(f"whatever listens at {where} gave no whole HTTP response") from None
    except OSError as error:
        raise UserError(f"cannot talk to the daemon at {where}: {cause(error)}") from None
    if status != 200:
        raise Refused(f"the daemon at {where} {_refusal(status, body, bool(web.users))}", status)
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("schema") != 1:
        raise UserError(f"whatever listens at {where} is not a countermon that this one knows")
    return document


def _connect(address: tuple[str, int], timeout_seconds: float) -> http.client.HTTPConnection:
    try:
        connection = http.client.HTTPConnection(*address, timeout=timeout_seconds)
        connection.connect()
    except ConnectionRefusedError:
        raise NoDaemon(f"no daemon listens at {format_address(address)}") from None
    except (OSError, UnicodeError, http.client.InvalidURL) as error:
        raise UserError(f"cannot reach the daemon at {format_address(address)}: {error}") from None
    return connection


@contextmanager
def deadline(channel: socket.socket, seconds: float) -> Iterator[None]:
    """Hangs up after `seconds`. A socket's own timeout starts again with each byte."""
    expired = threading.Event()

    def hang_up() -> None:
        expired.set()
        with suppress(OSError):
            duplicate.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=os.dup(channel.fileno())) as duplicate:  # TLS owns the original
        timer = threading.Timer(seconds, hang_up)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if expired.is_set():
                raise TimeoutError


def authorization(known_users: list[str]) -> bytes:
    user = os.environ.get(USER) or (known_users[0] if len(known_users) == 1 else None)
    password = os.environ.get(PASSWORD)
    if file := os.environ.get(PASSWORD_FILE):
        if password:
            raise UserError(f"{PASSWORD} and {PASSWORD_FILE} are both set; keep one")
        password = read_secret_file(Path(file)).reveal()
    if not user or not password:
        raise UserError(f"the daemon needs a login: set {USER}, and {PASSWORD_FILE} or {PASSWORD}")
    return b"Basic " + base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape"))


def _secure(channel: socket.socket, config: TlsConfig, where: str) -> socket.socket:
    """The daemon must show the very certificate in its cert_file.

    That is stricter than a CA's word, and needs no name for loopback in the certificate.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    if cert_file := os.environ.get(CERT_FILE):
        load_key_pair(context, Path(cert_file), Path(os.environ.get(KEY_FILE) or cert_file))
    elif config.requires_client_cert:
        raise UserError(f"the daemon needs a client certificate: set {CERT_FILE} and {KEY_FILE}")
    require_readable(config.cert_file)
    expected = _PEM_CERTIFICATE.search(config.cert_file.read_bytes())
    secured = context.wrap_socket(channel)
    shown = base64.b64encode(secured.getpeercert(binary_form=True) or b"")
    if not expected or b"".join(expected[1].split()) != shown:
        secured.close()
        raise UserError(
            f"whatever listens at {where} does not show the certificate in {config.cert_file}; "
            "if that was just renewed, see the daemon's log"
        )
    return secured


def _get(
    connection: http.client.HTTPConnection, target: str, headers: dict[str, bytes]
) -> tuple[int, bytes]:
    connection.request("GET", target, headers=headers)
    with connection.getresponse() as response:
        body = response.read(MAX_RESPONSE_BYTES + 1)
        if len(body) > MAX_RESPONSE_BYTES:
            raise OSError("its response is too large")
        if response.length:  # what is left of Content-Length
            raise http.client.IncompleteRead(body)
        return response.status, body


def cause(error: OSError) -> str:
    reason = getattr(error, "reason", None) or ""
    if re.search("ALERT.*(CERTIFICATE|UNKNOWN_CA|DECRYPT_ERROR)", reason):
        return f"it does not accept the client certificate in {CERT_FILE}"
    if reason in NOT_TLS:
        return "it does not speak TLS, though its web config says so; has it been reloaded?"
    return reason.lower().replace("_", " ") or error.strerror or str(error)


def _refusal(status: int, body: bytes, logged_in: bool) -> str:
    text = body[:200].decode(errors="replace").strip()
    if status == 401 and logged_in:
        return f"refused the login; check {USER}, and {PASSWORD_FILE} or {PASSWORD}"
    if status == 401:
        return f"needs a login; {_TELL_WEB_CONFIG}"
    if text == NOT_HTTPS:
        return f"speaks TLS; {_TELL_WEB_CONFIG}"
    return f"answered {status}: {text}"
