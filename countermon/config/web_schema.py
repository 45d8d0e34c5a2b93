"""The schema of the web config file, in the format of Prometheus's exporter-toolkit.

What the toolkit has and we lack is refused: ignoring it could leave the server more open
than its operator believes.
"""

import re

from voluptuous import All, In, Invalid, Match, Required, Strip
from yaml import Node

from countermon.config.nodes import MAX_KEY_LENGTH, mapping, text
from countermon.config.schema import (
    Keys,
    boolean,
    choice,
    each_value,
    list_of,
    not_blank,
    path,
    section,
)

MAX_BCRYPT_COST = 16
"""About 4 s a hash, and each step doubles it: higher, and a first scrape times out."""

_BCRYPT_HASH = re.compile(r"\$2[aby]\$([0-9]{2})\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")
_MIN_BCRYPT_COST = 4

_NO_CLIENT_CERT = "NoClientCert"
_REQUIRE_CLIENT_CERT = "RequireAndVerifyClientCert"
_CLIENT_AUTH_TYPES = (_NO_CLIENT_CERT, "VerifyClientCertIfGiven", _REQUIRE_CLIENT_CERT)
_TLS_VERSIONS = ("TLS12", "TLS13")
_TLS_DEFAULTS: Keys = {
    "client_auth_type": _NO_CLIENT_CERT,
    "client_ca_file": None,
    "client_allowed_sans": (),
    "min_version": _TLS_VERSIONS[0],
    "max_version": _TLS_VERSIONS[-1],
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


def _tls(given: Keys) -> Keys:
    keys = _TLS_DEFAULTS | given
    needs_policy = f"needs `client_auth_type: {_REQUIRE_CLIENT_CERT}`"
    if "client_ca_file" in given and keys["client_auth_type"] == _NO_CLIENT_CERT:
        raise Invalid(needs_policy, ["client_ca_file"])
    if "client_ca_file" not in given and keys["client_auth_type"] != _NO_CLIENT_CERT:
        raise Invalid("needs client_ca_file", ["client_auth_type"])
    if "client_allowed_sans" in given and keys["client_auth_type"] != _REQUIRE_CLIENT_CERT:
        raise Invalid(needs_policy, ["client_allowed_sans"])
    if "client_allowed_sans" in given and not keys["client_allowed_sans"]:
        raise Invalid("is empty; remove it to allow every name", ["client_allowed_sans"])
    if keys["min_version"] > keys["max_version"]:
        raise Invalid("is below min_version", ["max_version"])
    return keys


def _user_names(users: dict[str, Node]) -> dict[str, Node]:
    if any(not name or ":" in name for name in users):
        raise Invalid("a user's name cannot be empty or hold a colon")
    return users


def _bcrypt_hash(typed: str) -> str:
    match = _BCRYPT_HASH.fullmatch(typed)
    if not match:
        raise Invalid("is not a bcrypt hash; `htpasswd -nBC 10 USER` makes one")
    if not _MIN_BCRYPT_COST <= int(match[1]) <= MAX_BCRYPT_COST:
        raise Invalid(f"the cost must be from {_MIN_BCRYPT_COST} to {MAX_BCRYPT_COST}")
    return typed


def _header(*choices: str) -> All:
    """With the values that it may have, where the toolkit limits them."""

    def allowed(value: str) -> str:
        if value and choices and value.lower() not in choices:
            raise Invalid(f"{value[:MAX_KEY_LENGTH]!r} is not one of {', '.join(choices)}")
        return value

    return All(text, Strip, Match(r"[ -~]*\Z", msg="must be one line of ASCII"), allowed)


TLS_KEYS = {
    Required("cert_file"): path,
    Required("key_file"): path,
    "client_auth_type": choice(_CLIENT_AUTH_TYPES),
    "client_ca_file": path,
    "client_allowed_sans": All(not_blank, list_of(text)),
    "min_version": choice(_TLS_VERSIONS),
    "max_version": choice(_TLS_VERSIONS),
}

HEADERS = {
    "Content-Security-Policy": _header(),
    "Strict-Transport-Security": _header(),
    "X-Content-Type-Options": _header("nosniff"),
    "X-Frame-Options": _header("deny", "sameorigin"),
    "X-XSS-Protection": _header(),
}

HTTP_KEYS = {
    "http2": All(boolean, In([False], msg="countermon does not support HTTP/2; remove the key")),
    "headers": section(HEADERS),
}

TOP_KEYS = {
    "tls_server_config": All(section(TLS_KEYS, _UNSUPPORTED_IN_TLS.get), _tls),
    "http_server_config": section(HTTP_KEYS),
    "basic_auth_users": All(mapping, _user_names, each_value(All(text, Strip, _bcrypt_hash))),
}
_UNSUPPORTED_AT_TOP = {
    "rate_limit": "countermon does not support it, and has fixed limits of its own",
    **dict.fromkeys(map(str, TLS_KEYS), "indent it under tls_server_config"),
}
WEB_CONFIG = section(TOP_KEYS, _UNSUPPORTED_AT_TOP.get)
