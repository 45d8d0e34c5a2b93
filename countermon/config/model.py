"""The configuration, once it has been checked."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from countermon.config.snmp.targets import SnmpConfig
from countermon.core.reading import SECOND_NS

LOCAL = "local"
"""The `target` of this host's own interfaces."""


@dataclass(frozen=True)
class Override:
    """What the operator knows about the interfaces that match. The first match wins."""

    match: str
    target: str = "*"
    width_bits: int | None = None
    queues: int | None = None
    max_bytes_per_second: int | None = None


@dataclass(frozen=True)
class StaticGuest:
    """The owner of an interface, where xenstore cannot say."""

    device: str
    name: str
    target: str = LOCAL
    nic: str | None = None  # by default the N of vifD.N, else 0
    uuid: str = ""
    mac: str = ""
    uplink: bool = False  # it is no guest's, and keeps the host's own directions


@dataclass(frozen=True)
class GuestPattern:
    """Guests named after their interfaces. `name` and `nic` may use the groups of `match`."""

    match: re.Pattern[str]
    name: str
    nic: str | None = None
    target: str = "*"


@dataclass(frozen=True)
class Config:
    interval_ns: int = SECOND_NS
    max_bytes_per_second: int = 25_000_000_000 // 8
    guest_key: str = "auto"
    include: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ("lo",)
    overrides: tuple[Override, ...] = ()
    guest_mapping_file: Path = Path("/run/countermon-guests/mapping")
    static_guests: tuple[StaticGuest, ...] = ()
    guest_patterns: tuple[GuestPattern, ...] = ()
    listen_address: tuple[str, int] = ("127.0.0.1", 19232)  # an empty host is every address
    web_config_file: Path | None = None
    sysfs: Path | None = None  # None is the kernel's own /sys
    state_dir: Path | None = None  # None is systemd's StateDirectory, else the XDG folder
    retention_months: int = 13
    host_name: str | None = None  # None is the kernel's
    log_level: str = "info"
    snmp: SnmpConfig = field(default_factory=SnmpConfig)
    web_usage: str = "auto"  # or "true" or "false"
    plans_file: Path | None = None

    @property
    def sysfs_name(self) -> str:
        """The same for any two processes that read the same tree."""
        return str(self.sysfs.resolve()) if self.sysfs else "/sys"

    def static_guests_of(self, target: str) -> list[StaticGuest]:
        return [guest for guest in self.static_guests if guest.target == target]

    def guest_patterns_of(self, target: str) -> list[GuestPattern]:
        return [pattern for pattern in self.guest_patterns if fnmatchcase(target, pattern.target)]

    def override_for(self, target: str, device: str) -> Override | None:
        for override in self.overrides:
            if fnmatchcase(device, override.match) and fnmatchcase(target, override.target):
                return override
        return None
