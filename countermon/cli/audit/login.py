"""How to reach Prometheus: its URL, and the login and certificates in the environment."""

import base64
import ipaddress
import os
import re
import ssl
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from countermon.config.secret import Secret, read_secret_file
from countermon.errors import UserError
from countermon.history.prometheus.client import Server
from countermon.web.tls import load_key_pair, require_readable

PREFIX = "COUNTERMON_PROMETHEUS_"

HELP = (
    f"set {PREFIX}USER and {PREFIX}PASSWORD_FILE, or {PREFIX}TOKEN_FILE, for a login; "
    f"{PREFIX}CA_FILE for who signs its certificate; "
    f"{PREFIX}CERT_FILE and {PREFIX}KEY_FILE for a client certificate"
)


def server(text: str) -> Server:
    url = _parse_url(text)
    authorization = _authorization(url)
    if authorization and url.scheme == "http" and not _is_loopback(url.hostname or ""):
        raise UserError("a login goes only over https or to loopback; use an https URL or a tunnel")
    # People paste the address of the API, or of the page that they have open.
    path = re.sub(r"/(api/v1(/.*)?|graph|query)?/*$", "", url.path)
    shown = SplitResult(url.scheme, url.netloc.rpartition("@")[2], quote(path, "/%"), "", "")
    return Server(shown, _tls() if url.scheme == "https" else None, authorization, HELP)


def _parse_url(text: str) -> SplitResult:
    """No message repeats the text, which may hold a password."""
    try:
        url = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
        # A `/`, `?` or `#` in a password would make the user a host, and the rest a path.
        is_whole = "@" not in url.path + url.query + url.fragment and url.port != 0
        if (
            url.scheme in ("http", "https")
            and re.fullmatch(r"\S+", url.hostname or "")
            and is_whole
        ):
            return url
    except ValueError:
        pass
    raise UserError("--prometheus takes a URL such as http://localhost:9090")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _secret(name: str) -> str | None:
    text, file = os.environ.get(PREFIX + name), os.environ.get(f"{PREFIX}{name}_FILE")
    if text and file:
        raise UserError(f"{PREFIX}{name} and {PREFIX}{name}_FILE are both set; keep one")
    return read_secret_file(Path(file)).reveal() if file else text


def _authorization(url: SplitResult) -> Secret | None:
    user = unquote(url.username or "") or os.environ.get(f"{PREFIX}USER")
    password = unquote(url.password or "") or _secret("PASSWORD")
    if token := _secret("TOKEN"):
        if user or password:
            raise UserError("Prometheus has both a token and a user or password; keep one")
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise UserError("the token for Prometheus must be one word of ASCII")
        return Secret(f"Bearer {token.strip()}")
    if not user and not password:
        return None
    if not user or not password:
        raise UserError(
            f"a login needs {PREFIX}USER, and {PREFIX}PASSWORD_FILE or {PREFIX}PASSWORD"
        )
    pair = f"{user}:{password}".encode(errors="surrogateescape")
    return Secret(f"Basic {base64.b64encode(pair).decode()}")


def _tls() -> ssl.SSLContext:
    if ca_file := os.environ.get(f"{PREFIX}CA_FILE"):
        require_readable(Path(ca_file))
    try:
        context = ssl.create_default_context(cafile=ca_file or None)
    except OSError:
        raise UserError(f"{ca_file} holds no PEM certificate") from None
    if cert_file := os.environ.get(f"{PREFIX}CERT_FILE"):
        key_file = os.environ.get(f"{PREFIX}KEY_FILE") or cert_file
        load_key_pair(context, Path(cert_file), Path(key_file))
    return context
