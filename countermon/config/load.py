"""The config file, read into a `Config`."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from countermon.config import values
from countermon.config.model import LOCAL, Config, Override, StaticGuest
from countermon.config.patterns import parse_pattern
from countermon.config.snmp.targets import parse_snmp
from countermon.config.strict import Section, Value, read_file
from countermon.errors import UserError

KEYS = {
    "": (
        "interval",
        "max_rate",
        "guest_key",
        "state_dir",
        "retention_months",
        "host_name",
        "sysfs",
        "log_level",
        "interfaces",
        "guests",
        "web",
        "snmp",
    ),
    "interfaces": ("include", "exclude", "overrides"),
    "interfaces.overrides": ("match", "target", "width", "queues", "max_rate"),
    "guests": ("mapping_file", "static"),
    "guests.static": ("device", "name", "target", "nic", "uuid", "mac"),
    "web": ("listen_address", "config_file"),
}
"""Each section's keys, but for those of `snmp`."""

GUEST_KEYS = ("auto", "uuid", "name", "mac")

MAX_PATTERNS = 1000
"""In one list. Each new interface is tried against all of them."""

MAX_QUEUES = 1024
"""netback has at most a queue for each CPU of dom0."""

MAX_RETENTION_MONTHS = 1200
"""A century, for those who want to keep everything."""

MAX_NAME_LENGTH = 255
"""The longest ifDescr or host name."""

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_MAC = r"[0-9a-f]{2}(:[0-9a-f]{2}){5}"
_KEY_OF_FLAG = {"poll": "interval", "path": "sysfs", "state": "state_dir", "log": "log_level"}


def load_file(file: Path, *, with_snmp: bool = True) -> Config:
    """Without `with_snmp` that section is not read, so its secrets need not be within reach."""
    top = _section(read_file(file), "")
    interfaces = _section(top["interfaces"], "interfaces")
    guests = _section(top["guests"], "guests")
    web = _section(top["web"], "web")
    default = Config()
    snmp = parse_snmp(top["snmp"]) if with_snmp else default.snmp
    targets = [LOCAL, *(target.name for target in snmp.targets)] if with_snmp else None
    return Config(
        interval_ns=top["interval"].parse(values.parse_poll_interval_ns, default.interval_ns),
        max_bytes_per_second=top["max_rate"].parse(
            values.parse_max_rate, default.max_bytes_per_second
        ),
        guest_key=top["guest_key"].choice(GUEST_KEYS, default.guest_key),
        state_dir=top["state_dir"].path(None),
        retention_months=top["retention_months"].integer(
            1, MAX_RETENTION_MONTHS, default.retention_months
        ),
        host_name=top["host_name"].parse(_parse_name, None),
        sysfs=top["sysfs"].path(None),
        log_level=top["log_level"].parse(values.parse_log_level, default.log_level),
        include=_patterns(interfaces["include"], default.include),
        exclude=_patterns(interfaces["exclude"], default.exclude),
        overrides=tuple(_override(item, targets) for item in _few(interfaces["overrides"])),
        guest_mapping_file=guests["mapping_file"].path(default.guest_mapping_file),
        static_guests=_static_guests(guests["static"], targets),
        listen_address=web["listen_address"].parse(
            values.parse_listen_address, default.listen_address
        ),
        web_config_file=web["config_file"].path(None),
        snmp=snmp,
    )


def _section(value: Value, name: str) -> Section:
    """With advice for a key that is real, but at the wrong indentation or spelled as a flag."""
    advice: dict[str, str] = {}
    for parent, keys in reversed(KEYS.items()):
        place = f"under `{parent}:`" if parent else "at the top level"
        advice |= dict.fromkeys(keys, f"it belongs {place}")
    advice |= dict.fromkeys(("auths", "targets"), "it belongs under `snmp:`")
    advice |= {word: f"did you mean {key!r}?" for word, key in _KEY_OF_FLAG.items() if not name}
    return value.section(*KEYS[name], advice=advice)


def _few(value: Value) -> list[Value]:
    items = value.items()
    if len(items) > MAX_PATTERNS:
        raise value.error(f"has more than the limit of {MAX_PATTERNS} entries; use wildcards")
    return items


def _patterns(value: Value, default: tuple[str, ...]) -> tuple[str, ...]:
    if value.texts(None) is None:
        return default
    return tuple(item.parse(parse_pattern) for item in _few(value))


def _override(item: Value, targets: Collection[str] | None) -> Override:
    keys = _section(item, "interfaces.overrides")
    override = Override(
        match=keys["match"].parse(parse_pattern),
        target=keys["target"].parse(parse_pattern, "*"),
        width_bits=keys["width"].integer(32, 64, None),
        queues=keys["queues"].integer(1, MAX_QUEUES, None),
        max_bytes_per_second=keys["max_rate"].parse(values.parse_max_rate, None),
    )
    if targets and not any(fnmatchcase(name, override.target) for name in targets):
        raise _no_such_target(keys["target"])
    return override


def _static_guests(value: Value, targets: Collection[str] | None) -> tuple[StaticGuest, ...]:
    guests = []
    known_targets = set(targets or ())
    line_of_interface: dict[tuple[str, str], int] = {}
    for item in value.items():
        keys = _section(item, "guests.static")
        guest = StaticGuest(
            device=keys["device"].parse(_parse_name),
            name=keys["name"].parse(_parse_name),
            target=keys["target"].parse(_parse_name, LOCAL),
            nic=keys["nic"].parse(_parse_name, None),
            uuid=_shaped(keys["uuid"], _UUID, "6f1c0e52-8a3b-4c7d-9e10-2b4a6c8d0e1f"),
            mac=_shaped(keys["mac"], _MAC, "00:16:3e:0a:1b:2c"),
        )
        if known_targets and guest.target not in known_targets:
            raise _no_such_target(keys["target"])
        interface = (guest.target, guest.device)
        if line := line_of_interface.get(interface):
            raise item.error(f"{guest.device!r} already has an owner, on line {line}; keep one")
        line_of_interface[interface] = item.line
        guests.append(guest)
    return tuple(guests)


def _no_such_target(value: Value) -> UserError:
    return value.error(f"no target is called {value.text()!r}; use {LOCAL} or one of snmp.targets")


def _shaped(value: Value, shape: str, example: str) -> str:
    text = value.text("").lower()
    if text and not re.fullmatch(shape, text):
        raise value.error(f"write it like {example}")
    return text


def _parse_name(text: str) -> str:
    if not 0 < len(text) <= MAX_NAME_LENGTH or re.search(r"[\x00-\x1f\x7f-\x9f]", text):
        raise UserError(f"a name has 1 to {MAX_NAME_LENGTH} printable characters")
    return text
