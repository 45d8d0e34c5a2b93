"""The `snmp:` section."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address
from typing import TYPE_CHECKING

from countermon.config import values
from countermon.config.patterns import parse_pattern
from countermon.config.snmp.auth import Auth, parse_auth
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError
from countermon.units import parse_duration_ns

if TYPE_CHECKING:
    from countermon.config.strict import Value

KEYS = ("auths", "targets")
TARGET_KEYS = (
    "name",
    "address",
    "auth",
    "interval",
    "max_rate",
    "include",
    "exclude",
    "timeout",
    "retries",
    "max_repetitions",
    "same_host",
    "library",
)

DEFAULT_PORT = 161

DEFAULT_INTERVAL_NS = 10 * SECOND_NS
"""Safe for a 32-bit counter up to 3.4 Gbit/s, and well above net-snmp's 3 s cache."""

MAX_TARGETS = 5000
"""More than one process can poll; split a larger fleet across daemons."""

MAX_PATTERNS = 1000
"""In one list. Each interface is tried against all of them."""

MAX_NAME_LENGTH = 255

TIMEOUTS_NS = (SECOND_NS // 100, 30 * SECOND_NS)
"""An agent that is slower than this cannot finish a poll in time."""

MAX_RETRIES = 10

MAX_REPETITIONS = 120
"""That many counters fill the 4080 bytes that gufo-snmp can receive."""

_ADDRESS_HELP = "write it like xen1.example.net, 192.0.2.1:161 or [2001:db8::1]:161"


@dataclass(frozen=True)
class SnmpTarget:
    name: str
    interval_ns: int = DEFAULT_INTERVAL_NS
    max_bytes_per_second: int | None = None  # None is the global max_rate
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    auth: Auth = field(default_factory=Auth)
    include: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ()
    timeout_ns: int = 2 * SECOND_NS
    retries: int = 2
    max_repetitions: int = 50  # a reply of that many counters fits one Ethernet frame
    same_host: bool | None = None  # None is "work it out"
    library: str = "auto"

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class SnmpConfig:
    targets: tuple[SnmpTarget, ...] = ()
    auths: Mapping[str, Auth] = field(default_factory=dict)


def parse_snmp(section: "Value") -> SnmpConfig:
    keys = section.section(*KEYS)
    auths = {name: parse_auth(value) for name, value in keys["auths"].entries().items()}
    items = keys["targets"].items()
    if len(items) > MAX_TARGETS:
        raise keys["targets"].error(f"has more than the limit of {MAX_TARGETS} targets")
    targets = []
    line_of_name: dict[str, int] = {}
    for item in items:
        target = _target(item, auths)
        if line := line_of_name.get(target.name):
            raise item.error(f"the name {target.name!r} is repeated from line {line}")
        line_of_name[target.name] = item.line
        targets.append(target)
    return SnmpConfig(tuple(targets), auths)


def parse_address(text: str) -> tuple[str, int]:
    """HOST, HOST:PORT, IPV6 or [IPV6]:PORT. The text is not repeated: it may hold a community."""
    text = re.sub(r"^udp6?:(?://)?(?![0-9]+$)", "", text.strip())
    match = (
        re.fullmatch(r"([\w.-]{1,253})(?::([0-9]{1,5}))?", text, re.ASCII)
        or re.fullmatch(r"\[([\w:.%-]{2,80})\](?::([0-9]{1,5}))?", text, re.ASCII)
        or re.fullmatch(r"([\w:.%-]{2,80})()", text, re.ASCII)
    )
    if not match or not _is_host(match[1]):
        raise UserError(f"this is not the address of an agent on UDP; {_ADDRESS_HELP}")
    port = int(match[2] or DEFAULT_PORT)
    if not 1 <= port <= 65535:
        raise UserError(f"port {port} is out of range; a port is from 1 to 65535")
    return match[1], port


def _is_host(host: str) -> bool:
    try:
        if ":" in host:
            IPv6Address(host)
        elif re.fullmatch(r"[0-9.]+", host):  # the resolver would read 10.1 as 10.0.0.1
            IPv4Address(host)
        else:
            return bool(re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", host))
    except ValueError:
        return False
    return True


def _target(item: "Value", auths: Mapping[str, Auth]) -> SnmpTarget:
    advice = dict.fromkeys(
        ("community", "version", "username", "password"),
        "credentials go under `snmp.auths`, and `auth` names them",
    )
    keys = item.section(*TARGET_KEYS, advice=advice | {"port": "add it to the address"})
    host, port = keys["address"].parse(parse_address)
    return SnmpTarget(
        name=keys["name"].parse(_parse_name),
        host=host,
        port=port,
        auth=_auth(keys["auth"], auths),
        interval_ns=keys["interval"].parse(values.parse_poll_interval_ns, SnmpTarget.interval_ns),
        max_bytes_per_second=keys["max_rate"].parse(values.parse_max_rate, None),
        include=_patterns(keys["include"], SnmpTarget.include),
        exclude=_patterns(keys["exclude"], SnmpTarget.exclude),
        timeout_ns=keys["timeout"].parse(_parse_timeout_ns, SnmpTarget.timeout_ns),
        retries=keys["retries"].integer(0, MAX_RETRIES, SnmpTarget.retries),
        max_repetitions=keys["max_repetitions"].integer(
            1, MAX_REPETITIONS, SnmpTarget.max_repetitions
        ),
        same_host=keys["same_host"].boolean(None),
        library=keys["library"].choice(("auto", "pysnmp"), SnmpTarget.library),
    )


def _auth(value: "Value", auths: Mapping[str, Auth]) -> Auth:
    if not value.present and not auths:
        return Auth()
    if value.text() not in auths:
        # The value is not repeated, as people put the community itself here.
        known = ", ".join(list(auths)[:10]) or "none yet"
        raise value.error(f"must name an entry of snmp.auths ({known})")
    return auths[value.text()]


def _patterns(value: "Value", default: tuple[str, ...]) -> tuple[str, ...]:
    texts = value.texts(None)
    if texts is None:
        return default
    if len(texts) > MAX_PATTERNS:
        raise value.error(f"has more than the limit of {MAX_PATTERNS} entries; use wildcards")
    return tuple(item.parse(parse_pattern) for item in value.items())


def _parse_name(text: str) -> str:
    if not 0 < len(text) <= MAX_NAME_LENGTH or not text.isprintable():
        raise UserError(f"a name has 1 to {MAX_NAME_LENGTH} printable characters")
    if text == "local":
        raise UserError("`local` stands for this host's own interfaces; choose another name")
    return text


def _parse_timeout_ns(text: str) -> int:
    timeout_ns = parse_duration_ns(text)
    if not TIMEOUTS_NS[0] <= timeout_ns <= TIMEOUTS_NS[1]:
        raise UserError(f"{text!r} is out of range; a timeout is from 10ms to 30s")
    return timeout_ns
