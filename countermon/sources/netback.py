"""Which interfaces are netback's, and which kernels gave it 32-bit counters."""

import re

from countermon.core.physics import WIDE_BITS
from countermon.sources.poll import Info
from countermon.sources.uname import Kernel

NETBACK_DRIVER = "vif"

FIRST_FAULTY = (3, 16, 0)  # e9ce7cb6b107
FIRST_FIXED = (4, 9, 68)  # ebf692f85ff7, which is in 4.10 and never came to 4.4

_VERSION = r"([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,5}))?"


def is_netback(device: str, info: Info) -> bool:
    """By its name where the driver is not known. A guest's own NIC has a driver `vif` too."""
    if info.vif is None:
        return False
    if info.driver:
        return info.driver == NETBACK_DRIVER
    return device.startswith("vif") and not device.endswith("-emu")


def _version(kernel: Kernel) -> tuple[int, ...] | None:
    """Debian calls every 4.9 kernel 4.9.0, and gives the true version with the build."""
    found = re.search(rf"Debian {_VERSION}", kernel.build) or re.match(_VERSION, kernel.release)
    return tuple(int(part or 0) for part in found.groups()) if found else None


def had_the_fault(kernel: Kernel) -> bool:
    version = _version(kernel)
    xenserver = kernel.release.startswith("3.10.0+")  # it took the queues from 3.16
    return xenserver or (version is not None and FIRST_FAULTY <= version < FIRST_FIXED)


def is_fixed(kernel: Kernel | None) -> bool:
    """Its version has the fix, and it has the 64 bits that the fix needs."""
    if kernel is None or word_bits(kernel) != WIDE_BITS:
        return False
    version = _version(kernel)
    return version is not None and version >= FIRST_FIXED


def word_bits(kernel: Kernel) -> int | None:
    """Those of a long, in which the kernel hands on the sum of the queues."""
    if re.fullmatch(r"i[3-6]86|arm(v[4-8]\w*)?", kernel.machine):
        return 32
    return 64 if kernel.machine in ("x86_64", "amd64", "aarch64", "arm64") else None
