"""The SNMP agents to poll, and their addresses."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address

from countermon.config.snmp.auth import Auth
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError

DEFAULT_PORT = 161

DEFAULT_INTERVAL_NS = 10 * SECOND_NS
"""Safe for a 32-bit counter up to 3.4 Gbit/s, and well above net-snmp's 3 s cache."""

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
