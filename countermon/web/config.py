"""The web config file, in the format of Prometheus's exporter-toolkit.

What the toolkit has and we lack is refused: ignoring it could leave the server more open
than its operator believes.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from countermon.config.strict import Value

MAX_BCRYPT_COST = 16
"""About 4 s a hash, and each step doubles it: higher, and a first scrape times out."""

_BCRYPT_HASH = re.compile(r"\$2[aby]\$([0-9]{2})\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")
_MIN_BCRYPT_COST = 4

_NO_CLIENT_CERT = "NoClientCert"
_REQUIRE_CLIENT_CERT = "RequireAndVerifyClientCert"
_CLIENT_AUTH_TYPES = (_NO_CLIENT_CERT, "VerifyClientCertIfGiven", _REQUIRE_CLIENT_CERT)
_TLS_VERSIONS = ("TLS12", "TLS13")

TOP_KEYS = ("tls_server_config", "http_server_config", "basic_auth_users")
TLS_KEYS = (
    "cert_file",
    "key_file",
    "client_auth_type",
    "client_ca_file",
    "client_allowed_sans",
    "min_version",
    "max_version",
)
HTTP_KEYS = ("http2", "headers")
HEADERS = {  # with the values that each may have, where the toolkit limits them
    "Content-Security-Policy": (),
    "Strict-Transport-Security": (),
    "X-Content-Type-Options": ("nosniff",),
    "X-Frame-Options": ("deny", "sameorigin"),
    "X-XSS-Protection": (),
}

_UNSUPPORTED_AT_TOP = {
    "rate_limit": "countermon does not support it, and has fixed limits of its own",
    **dict.fromkeys(TLS_KEYS, "indent it under tls_server_config"),
}
_UNSUPPORTED_IN_TLS = {
    **{
        key: f"countermon does not support inline PEM, so use {key}_file"
        for key in ("cert", "key", "client_ca")
    },
    **dict.fromkeys(
        ("cipher_suites", "curve_preferences", "prefer_server_cipher_suites"),
        "countermon does not support it; `min_version: TLS13` allows only modern ciphers",
    ),
}


@dataclass(frozen=True)
class TlsConfig:
    cert_file: Path
    key_file: Path
    client_auth_type: str
    client_ca_file: Path | None
    client_allowed_sans: tuple[str, ...]
    min_version: str
    max_version: str

    @property
    def requires_client_cert(self) -> bool:
        return self.client_auth_type == _REQUIRE_CLIENT_CERT


@dataclass(frozen=True)
class WebConfig:
    tls: TlsConfig | None = None
    users: Mapping[str, str] = field(default_factory=dict, repr=False)  # name -> bcrypt hash
    headers: Mapping[str, str] = field(default_factory=dict)


def read_web_config(path: Path) -> WebConfig:
    """The file alone: a client need not be able to read the server's key."""
    from countermon.config.strict import read_file  # a daemon with no files needs no YAML

    top = read_file(path).section(*TOP_KEYS, advice=_UNSUPPORTED_AT_TOP)
    return WebConfig(
        _tls(top["tls_server_config"]),
        _users(top["basic_auth_users"]),
        _headers(top["http_server_config"]),
    )


def _tls(value: "Value") -> TlsConfig | None:
    if not value.present:
        return None
    section = value.section(*TLS_KEYS, advice=_UNSUPPORTED_IN_TLS)
    config = TlsConfig(
        cert_file=section["cert_file"].path(),
        key_file=section["key_file"].path(),
        client_auth_type=section["client_auth_type"].choice(_CLIENT_AUTH_TYPES, _NO_CLIENT_CERT),
        client_ca_file=section["client_ca_file"].path(None),
        client_allowed_sans=section["client_allowed_sans"].texts(()),
        min_version=section["min_version"].choice(_TLS_VERSIONS, _TLS_VERSIONS[0]),
        max_version=section["max_version"].choice(_TLS_VERSIONS, _TLS_VERSIONS[-1]),
    )
    needs_policy = f"needs `client_auth_type: {_REQUIRE_CLIENT_CERT}`"
    if config.client_ca_file and config.client_auth_type == _NO_CLIENT_CERT:
        raise section["client_ca_file"].error(needs_policy)
    if config.client_auth_type != _NO_CLIENT_CERT and not config.client_ca_file:
        raise section["client_auth_type"].error("needs client_ca_file")
    if "client_allowed_sans" in section and not config.requires_client_cert:
        raise section["client_allowed_sans"].error(needs_policy)
    if "client_allowed_sans" in section and not config.client_allowed_sans:
        raise section["client_allowed_sans"].error("is empty; remove it to allow every name")
    if config.min_version > config.max_version:
        raise section["max_version"].error("is below min_version")
    return config


def _users(value: "Value") -> dict[str, str]:
    users = {}
    for name, entry in value.entries().items():
        if not name or ":" in name:
            raise value.error("a user's name cannot be empty or hold a colon")
        users[name] = entry.text().strip()
        match = _BCRYPT_HASH.fullmatch(users[name])
        if not match:
            raise entry.error("is not a bcrypt hash; `htpasswd -nBC 10 USER` makes one")
        if not _MIN_BCRYPT_COST <= int(match[1]) <= MAX_BCRYPT_COST:
            raise entry.error(f"the cost must be from {_MIN_BCRYPT_COST} to {MAX_BCRYPT_COST}")
    return users


def _headers(value: "Value") -> dict[str, str]:
    section = value.section(*HTTP_KEYS)
    if section["http2"].boolean(False):
        raise section["http2"].error("countermon does not support HTTP/2; remove the key")
    given = section["headers"].section(*HEADERS)
    headers = {}
    for name, choices in HEADERS.items():
        if name in given:
            text = headers[name] = given[name].text().strip()
            if not (text.isascii() and text.isprintable()):
                raise given[name].error("must be one line of ASCII")
            if text and choices:
                given[name].choice(choices)
    return headers
