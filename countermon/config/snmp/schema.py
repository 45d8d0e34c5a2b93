"""The schema of the `snmp:` section, and of a file that holds one of its auths."""

from pathlib import Path

from voluptuous import All, Coerce, Invalid, Required
from yaml import Node

from countermon.config import values
from countermon.config.nodes import mapping, text
from countermon.config.schema import (
    Conflict,
    Keys,
    boolean,
    choice,
    each_value,
    fields,
    integer,
    list_of,
    parsed,
    path,
    patterns,
    read_file,
    section,
    unique,
    validator,
)
from countermon.config.secret import Secret, read_secret_file
from countermon.config.snmp.auth import CHOICES, KEYS, SECRETS, Auth, build_auth
from countermon.config.snmp.targets import SnmpConfig, SnmpTarget, parse_address
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError
from countermon.units import parse_duration_ns

MAX_TARGETS = 5000
"""More than one process can poll; split a larger fleet across daemons."""

TIMEOUTS_NS = (SECOND_NS // 100, 30 * SECOND_NS)
"""An agent that is slower than this cannot finish a poll in time."""

MAX_RETRIES = 10

MAX_REPETITIONS = 120
"""That many counters fill the 4080 bytes that gufo-snmp can receive."""

_TARGET_ADVICE = {
    "port": "add it to the address",
    **dict.fromkeys(
        ("community", "version", "username", "password"),
        "credentials go under `snmp.auths`, and `auth` names them",
    ),
}


def load_auth_file(file: Path) -> Auth:
    def not_empty(root: Node) -> Node:
        if not mapping(root):
            raise UserError(f"{file} is empty; write `community: ...` in it")
        return root

    auth: Auth = read_file(file, All(not_empty, AUTH))
    return auth


def _auth(keys: Keys) -> Auth:
    for key in SECRETS:
        if from_file := keys.pop(f"{key}_file", None):
            if key in keys:
                raise Conflict(f"{key} is also given, on", f"{key}_file", key)
            keys[key] = from_file
    return build_auth(keys)


def _snmp(keys: Keys) -> SnmpConfig:
    auths = keys.get("auths", {})
    targets = []
    for index, target in enumerate(keys.get("targets", ())):
        target["host"], target["port"] = target.pop("address")
        if "auth" in target or auths:
            if target.get("auth") not in auths:
                # The value is not repeated, as people put the community itself here.
                known = ", ".join(list(auths)[:10]) or "none yet"
                problem = f"must name an entry of snmp.auths ({known})"
                where = ["targets", index, "auth"]
                raise Invalid(problem if "auth" in target else "is required", where)
            target["auth"] = auths[target["auth"]]
        targets.append(SnmpTarget(**fields(target)))
    return SnmpConfig(tuple(targets), auths)


def _parse_name(name: str) -> str:
    if not 0 < len(name) <= values.MAX_NAME_LENGTH or not name.isprintable():
        raise UserError(f"a name has 1 to {values.MAX_NAME_LENGTH} printable characters")
    if name == "local":
        raise UserError("`local` stands for this host's own interfaces; choose another name")
    return name


def _parse_timeout_ns(typed: str) -> int:
    timeout_ns = parse_duration_ns(typed)
    if not TIMEOUTS_NS[0] <= timeout_ns <= TIMEOUTS_NS[1]:
        raise UserError(f"{typed!r} is out of range; a timeout is from 10ms to 30s")
    return timeout_ns


AUTH_KEYS = {
    **{key: choice(CHOICES[key]) if key in CHOICES else text for key in KEYS},
    **{key: All(text, Coerce(Secret)) for key in SECRETS},
    **{f"{key}_file": All(path, validator(read_secret_file)) for key in SECRETS},
}
AUTH = All(section(AUTH_KEYS, has_secrets=True), validator(_auth))

TARGET_KEYS = {
    Required("name"): parsed(_parse_name),
    Required("address"): parsed(parse_address),
    "auth": text,
    "interval": parsed(values.parse_poll_interval_ns),
    "max_rate": parsed(values.parse_max_rate),
    "include": patterns,
    "exclude": patterns,
    "timeout": parsed(_parse_timeout_ns),
    "retries": integer(0, MAX_RETRIES),
    "max_repetitions": integer(1, MAX_REPETITIONS),
    "same_host": boolean,
    "library": choice(("auto", "pysnmp")),
}

SNMP_KEYS = {
    "auths": All(mapping, each_value(AUTH)),
    "targets": All(
        list_of(section(TARGET_KEYS, _TARGET_ADVICE.get), MAX_TARGETS, "targets"),
        unique(
            lambda keys: keys["name"], lambda keys: f"the name {keys['name']!r} is repeated from"
        ),
    ),
}
SNMP = All(section(SNMP_KEYS), _snmp)
