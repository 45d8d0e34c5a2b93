"""SNMP credentials, under the keys and with the defaults of snmp_exporter's `auths`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from countermon.config.secret import Secret
from countermon.errors import UserError

KEYS = ("version", "security_level", "username", "auth_protocol", "priv_protocol", "context_name")
SECRETS = ("community", "password", "priv_password")

ENVIRONMENT_PREFIX = "COUNTERMON_SNMP_"

CHOICES = {
    "version": ("1", "2", "2c", "3", "v1", "v2c", "v3"),
    "security_level": ("noAuthNoPriv", "authNoPriv", "authPriv"),
    "auth_protocol": ("MD5", "SHA", "SHA224", "SHA256", "SHA384", "SHA512"),
    "priv_protocol": ("DES", "AES", "AES192", "AES192C", "AES256", "AES256C"),
}

MAX_NAME_BYTES = 32
"""Of a user or a context (RFC 3414, RFC 3415)."""

MIN_PASSWORD_BYTES = 8
"""RFC 3414, section 11.2. Agents refuse to create a user with less."""

MAX_SECRET_BYTES = 255
"""The most that net-snmp takes for a community, and pysnmp for a password."""


@dataclass(frozen=True)
class Auth:
    """Under version 3, which passwords are set gives the security level."""

    version: int = 2
    community: Secret = field(default_factory=lambda: Secret("public"))
    username: str = ""
    auth_protocol: str = "MD5"
    password: Secret | None = None
    priv_protocol: str = "DES"
    priv_password: Secret | None = None
    context_name: str = ""


def auth_from_environment(environment: Mapping[str, str]) -> Auth | None:
    """From COUNTERMON_SNMP_COMMUNITY and the like; None if none of them is set."""
    given: dict[str, Any] = {
        key: Secret(text) if key in SECRETS else text
        for key in KEYS + SECRETS
        if (text := environment.get(ENVIRONMENT_PREFIX + key.upper()))
    }
    if not given:
        return None
    try:
        for key in given.keys() & CHOICES.keys():
            spellings = {choice.lower(): choice for choice in CHOICES[key]}
            if given[key].lower() not in spellings:
                raise UserError(f"{key} is not one of {', '.join(CHOICES[key])}")
            given[key] = spellings[given[key].lower()]
        return build_auth(given)
    except UserError as error:
        raise UserError(f"in the variables {ENVIRONMENT_PREFIX}*: {error}") from None


def build_auth(keys: Mapping[str, Any]) -> Auth:
    """From `KEYS` as text and `SECRETS` as `Secret`s, if they fit together."""
    for key in SECRETS:
        if key in keys:
            least = 1 if key == "community" else MIN_PASSWORD_BYTES
            _check_length(key, keys[key].reveal(), least, MAX_SECRET_BYTES)
    version = int(keys.get("version", "2").strip("vc"))
    if version == 3:
        return _build_v3(keys)
    # Going on would send the community "public" in the clear where privacy was meant.
    if keys.keys() & {"username", "password", "priv_password"}:
        raise UserError("a username and passwords need version 3")
    if keys.get("context_name"):
        raise UserError("context_name needs version 3")
    return Auth(version, keys.get("community", Auth().community))


def _build_v3(keys: Mapping[str, Any]) -> Auth:
    if not keys.get("username"):
        raise UserError("version 3 needs a username")
    for key in ("username", "context_name"):
        _check_length(key, keys.get(key, ""), 0, MAX_NAME_BYTES)
    levels = CHOICES["security_level"]
    implied = levels[2 if "priv_password" in keys else 1 if "password" in keys else 0]
    level = keys.get("security_level", implied)
    passwords = ("password", "priv_password")[: levels.index(level)]
    for key in passwords:
        if key not in keys:
            raise UserError(f"security_level {level} needs {key} or {key}_file")
    used = ("username", "auth_protocol", "priv_protocol", "context_name", *passwords)
    return Auth(version=3, **{key: keys[key] for key in used if key in keys})


def _check_length(key: str, text: str, least: int, most: int) -> None:
    try:
        length = len(text.encode())
    except UnicodeEncodeError:
        raise UserError(f"{key} is not UTF-8 text") from None
    if not least <= length <= most:
        raise UserError(f"{key} must be from {least} to {most} bytes long")
