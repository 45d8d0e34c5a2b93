"""The schema of the config file, which reads it into a `Config`."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from voluptuous import All, Invalid, Lower, Match, Required

from countermon.config import values
from countermon.config.model import LOCAL, Config, GuestPattern, Override, StaticGuest
from countermon.config.nodes import text
from countermon.config.patterns import MAX_PATTERNS, check_template, parse_regex
from countermon.config.schema import (
    Keys,
    boolean,
    choice,
    fields,
    integer,
    list_of,
    parsed,
    path,
    pattern,
    patterns,
    read_file,
    section,
    unique,
)
from countermon.config.snmp.schema import SNMP, SNMP_KEYS
from countermon.config.snmp.targets import SnmpConfig
from countermon.errors import UserError

MAX_QUEUES = 1024
"""netback has at most a queue for each CPU of dom0."""

MAX_RETENTION_MONTHS = 1200
"""A century, for those who want to keep everything."""

_KEY_OF_FLAG = {"poll": "interval", "path": "sysfs", "state": "state_dir", "log": "log_level"}


def load_file(file: Path, *, with_snmp: bool = True) -> Config:
    """Without `with_snmp` that section is not read, so its secrets need not be within reach."""
    if with_snmp:
        schema = All(section(TOP_KEYS, _advice_at_top), _config, _targets_exist)
    else:
        schema = All(section(TOP_KEYS | {"snmp": lambda _: SnmpConfig()}, _advice_at_top), _config)
    config: Config = read_file(file, schema)
    return config


def _config(keys: Keys) -> Config:
    for name in ("interfaces", "guests", "web"):
        keys |= keys.pop(name, {})
    return Config(**fields(keys))


def _targets_exist(config: Config) -> Config:
    names = {LOCAL, *(target.name for target in config.snmp.targets)}
    problem = f"no target is called {{!r}}; use {LOCAL} or one of snmp.targets".format
    for place, targets in (
        (("interfaces", "overrides"), [each.target for each in config.overrides]),
        (("guests", "patterns"), [each.target for each in config.guest_patterns]),
    ):
        for index, target in enumerate(targets):
            if not any(fnmatchcase(name, target) for name in names):
                raise Invalid(problem(target), [*place, index, "target"])
    for index, guest in enumerate(config.static_guests):
        if guest.target not in names:
            raise Invalid(problem(guest.target), ["guests", "static", index, "target"])
    return config


def _advice(key: str) -> str | None:
    """For a key that is real, but at the wrong indentation."""
    for parent, keys in SECTIONS.items():
        if key in keys:
            return f"it belongs under `{parent}:`" if parent else "it belongs at the top level"
    return None


def _advice_at_top(key: str) -> str | None:
    return f"did you mean {_KEY_OF_FLAG[key]!r}?" if key in _KEY_OF_FLAG else _advice(key)


def _shaped(shape: str, example: str) -> All:
    return All(text, Lower, Match(rf"({shape})?\Z", msg=f"write it like {example}"))


_NAME = All(
    text,
    Match(
        rf"[^\x00-\x1f\x7f-\x9f]{{1,{values.MAX_NAME_LENGTH}}}\Z",
        msg=f"a name has 1 to {values.MAX_NAME_LENGTH} printable characters",
    ),
)

OVERRIDE_KEYS = {
    Required("match"): pattern,
    "target": pattern,
    "width": integer(32, 64),
    "queues": integer(1, MAX_QUEUES),
    "max_rate": parsed(values.parse_max_rate),
}
_OVERRIDE = All(section(OVERRIDE_KEYS, _advice), lambda keys: Override(**fields(keys)))

INTERFACES_KEYS = {
    "include": patterns,
    "exclude": patterns,
    "overrides": list_of(_OVERRIDE, MAX_PATTERNS),
}

STATIC_GUEST_KEYS = {
    Required("device"): _NAME,
    Required("name"): _NAME,
    "target": _NAME,
    "nic": _NAME,
    "uuid": _shaped(
        "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "6f1c0e52-8a3b-4c7d-9e10-2b4a6c8d0e1f"
    ),
    "mac": _shaped("[0-9a-f]{2}(:[0-9a-f]{2}){5}", "00:16:3e:0a:1b:2c"),
    "uplink": boolean,
}
_STATIC_GUEST = All(section(STATIC_GUEST_KEYS, _advice), lambda keys: StaticGuest(**keys))
_ONE_OWNER_EACH = unique(
    lambda guest: (guest.target, guest.device),
    lambda guest: f"{guest.device!r} already has an owner, on",
)

GUEST_PATTERN_KEYS = {
    Required("match"): parsed(parse_regex),
    Required("name"): _NAME,
    "nic": _NAME,
    "target": pattern,
}


def _guest_pattern(keys: Keys) -> GuestPattern:
    for key in ("name", "nic"):
        try:
            check_template(keys["match"], keys.get(key, ""))
        except UserError as error:
            raise Invalid(str(error), [key]) from None
    return GuestPattern(**keys)


GUESTS_KEYS = {
    "mapping_file": path,
    "static": All(list_of(_STATIC_GUEST), _ONE_OWNER_EACH),
    "patterns": list_of(All(section(GUEST_PATTERN_KEYS, _advice), _guest_pattern), MAX_PATTERNS),
}

WEB_KEYS = {
    "listen_address": parsed(values.parse_listen_address),
    "config_file": path,
    "usage": choice(("auto", "true", "false")),
}

TOP_KEYS = {
    "interval": parsed(values.parse_poll_interval_ns),
    "max_rate": parsed(values.parse_max_rate),
    "guest_key": choice(("auto", "uuid", "name", "mac")),
    "state_dir": path,
    "retention_months": integer(1, MAX_RETENTION_MONTHS),
    "plans_file": path,
    "host_name": _NAME,
    "sysfs": path,
    "log_level": parsed(values.parse_log_level),
    "interfaces": section(INTERFACES_KEYS, _advice),
    "guests": section(GUESTS_KEYS, _advice),
    "web": section(WEB_KEYS, _advice),
    "snmp": SNMP,
}

SECTIONS: dict[str, dict[Any, Any]] = {
    "": TOP_KEYS,
    "interfaces": INTERFACES_KEYS,
    "interfaces.overrides": OVERRIDE_KEYS,
    "guests": GUESTS_KEYS,
    "guests.static": STATIC_GUEST_KEYS,
    "guests.patterns": GUEST_PATTERN_KEYS,
    "web": WEB_KEYS,
    "snmp": SNMP_KEYS,
}
