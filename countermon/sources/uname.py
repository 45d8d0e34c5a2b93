"""A host's kernel, as uname gives it here and as snmpd's sysDescr gives it elsewhere."""

import os
import re
from typing import NamedTuple

_SYS_DESCR = re.compile(r"Linux \S+ (?P<release>[0-9]\S*)(?: (?P<build>.*))? (?P<machine>\S+)")
_MOST_DESCRIPTION_LENGTH = 255


class Kernel(NamedTuple):
    release: str
    machine: str
    build: str = ""


def own_kernel() -> Kernel:
    uname = os.uname()
    return Kernel(uname.release, uname.machine, uname.version)


def kernel_in(description: str) -> Kernel | None:
    """None unless it has net-snmp's default form, which is that of `uname -snrvm`."""
    found = _SYS_DESCR.fullmatch(description[:_MOST_DESCRIPTION_LENGTH].strip())
    return Kernel(found["release"], found["machine"], found["build"] or "") if found else None
