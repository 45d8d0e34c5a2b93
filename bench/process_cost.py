"""What another process has cost."""

import os
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, living or not, to the nanosecond."""
    return time.clock_gettime((~pid << 3) | 2)  # Linux's CPU clock of another process


def children_cpu_seconds(pid: int) -> float:
    """Of those that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def written_bytes(pid: int) -> int:
    """What it has caused to be sent to a disk."""
    fields = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(fields["write_bytes"])
