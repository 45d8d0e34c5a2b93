"""SNMP credentials, under the keys and with the defaults of snmp_exporter's `auths`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from countermon.config.secret import Secret
from countermon.errors import UserError

if TYPE_CHECKING:
    from countermon.config.strict import Value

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


def parse_auth(value: "Value") -> Auth:
    keys = value.section(*KEYS, secrets=SECRETS)
    words = {
        key: keys[key].choice(CHOICES[key]) if key in CHOICES else keys[key].text()
        for key in KEYS
        if key in keys
    }
    secrets = {key: secret for key in SECRETS if (secret := keys.secret(key))}
    try:
        return _checked(words, secrets)
    except UserError as error:
        raise value.error(str(error)) from None


def auth_from_environment(environment: Mapping[str, str]) -> Auth | None:
    """From COUNTERMON_SNMP_COMMUNITY and the like; None if none of them is set."""
    given = {
        key: text
        for key in KEYS + SECRETS
        if (text := environment.get(ENVIRONMENT_PREFIX + key.upper()))
    }
    if not given:
        return None
    secrets = {key: Secret(given.pop(key)) for key in SECRETS if key in given}
    try:
        for key in given.keys() & CHOICES.keys():
            spellings = {choice.lower(): choice for choice in CHOICES[key]}
            if given[key].lower() not in spellings:
                raise UserError(f"{key} is not one of {', '.join(CHOICES[key])}")
            given[key] = spellings[given[key].lower()]
        return _checked(given, secrets)
    except UserError as error:
        raise UserError(f"in the variables {ENVIRONMENT_PREFIX}*: {error}") from None


def _checked(words: Mapping[str, str], secrets: Mapping[str, Secret]) -> Auth:
    for key, secret in secrets.items():
        least = 1 if key == "community" else MIN_PASSWORD_BYTES
        _check_length(key, secret.reveal(), least, MAX_SECRET_BYTES)
    version = int(words.get("version", "2").strip("vc"))
    if version == 3:
        return _checked_v3(words, secrets)
    # Going on would send the community "public" in the clear where privacy was meant.
    if "username" in words or "password" in secrets or "priv_password" in secrets:
        raise UserError("a username and passwords need version 3")
    if words.get("context_name"):
        raise UserError("context_name needs version 3")
    return Auth(version, secrets.get("community", Auth().community))


def _checked_v3(words: Mapping[str, str], secrets: Mapping[str, Secret]) -> Auth:
    if not words.get("username"):
        raise UserError("version 3 needs a username")
    for key in ("username", "context_name"):
        _check_length(key, words.get(key, ""), 0, MAX_NAME_BYTES)
    levels = CHOICES["security_level"]
    implied = levels[2 if "priv_password" in secrets else 1 if "password" in secrets else 0]
    level = words.get("security_level", implied)
    needed = ("password", "priv_password")[: levels.index(level)]
    for key in needed:
        if key not in secrets:
            raise UserError(f"security_level {level} needs {key} or {key}_file")
    return Auth(
        version=3,
        username=words["username"],
        auth_protocol=words.get("auth_protocol", Auth.auth_protocol),
        password=secrets["password"] if "password" in needed else None,
        priv_protocol=words.get("priv_protocol", Auth.priv_protocol),
        priv_password=secrets["priv_password"] if "priv_password" in needed else None,
        context_name=words.get("context_name", ""),
    )


def _check_length(key: str, text: str, least: int, most: int) -> None:
    try:
        length = len(text.encode())
    except UnicodeEncodeError:
        raise UserError(f"{key} is not UTF-8 text") from None
    if not least <= length <= most:
        raise UserError(f"{key} must be from {least} to {most} bytes long")
