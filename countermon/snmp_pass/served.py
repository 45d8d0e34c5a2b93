"""What was served before, so that a served counter never falls.

rrdtool takes any fall for a wrap, and graphs 2^32 or 2^64 bytes that never passed. So when
an interface's totals restart, its counters go on from the values last served. Those are kept
in a file, which outlives snmpd and is shared by the processes that it starts, one a column.
"""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from countermon.errors import UserError

MAX_GONE_INTERFACES = 2000
"""Remembered in case the name or the index returns: two reboots of each of 1000 guests."""

_SCHEMA = 1


class Totals(NamedTuple):
    device: str
    ifindex: int
    epoch: str
    counts: Mapping[str, int]


class _Entry(NamedTuple):
    ifindex: int
    epoch: str
    counts: dict[str, int]  # as the daemon last gave them
    served: dict[str, int]


class ServedCounters:
    def __init__(self, entries: dict[str, _Entry]) -> None:
        self.entries = entries  # by device, the most recently seen last

    def advance(self, interfaces: Sequence[Totals]) -> dict[str, Mapping[str, int]]:
        """The counters to serve now, by device."""
        by_index = {entry.ifindex: entry for entry in self.entries.values()}
        # Pollers follow a name through a new index, or an index through a new name.
        present = {
            now.device: _advanced(self.entries.get(now.device) or by_index.get(now.ifindex), now)
            for now in interfaces
        }
        gone = [pair for pair in self.entries.items() if pair[0] not in present]
        self.entries = dict(gone[-MAX_GONE_INTERFACES:]) | present
        return {device: entry.served for device, entry in present.items()}


def _advanced(before: _Entry | None, now: Totals) -> _Entry:
    before = before or _Entry(now.ifindex, now.epoch, {}, {})
    counts = dict(before.counts) if before.epoch == now.epoch else {}
    served = dict(before.served)
    for name, count in now.counts.items():
        # Within an epoch a total falls only if the daemon's store was put back from a backup.
        served[name] = served.get(name, 0) + max(0, count - counts.get(name, 0))
        counts[name] = count
    return _Entry(now.ifindex, now.epoch, counts, served)


@contextmanager
def opened(path: Path) -> Iterator[ServedCounters]:
    """Locked meanwhile, and on the disk before anything that it gave out is served."""
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        entries = _read(path)
        counters = ServedCounters(entries)
        yield counters
        if counters.entries != entries:
            _write(path, counters.entries)
            os.fsync(folder)
    finally:
        os.close(folder)


def _read(path: Path) -> dict[str, _Entry]:
    try:
        document = json.loads(path.read_bytes())
        entries = {device: _Entry(*row) for device, row in document["interfaces"].items()}
        if document["schema"] == _SCHEMA and all(
            isinstance(number, int) and number >= 0
            for entry in entries.values()
            for number in (entry.ifindex, *entry.counts.values(), *entry.served.values())
        ):
            return entries
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise UserError(f"{path} is damaged; delete it, and pollers may see the counters fall once")


def _write(path: Path, entries: dict[str, _Entry]) -> None:
    scratch = path.with_suffix(".new")
    scratch.unlink(missing_ok=True)
    with scratch.open("x") as file:
        os.fchmod(file.fileno(), 0o644)  # root's trial run must not lock snmpd's user out
        file.write(json.dumps({"schema": _SCHEMA, "interfaces": entries}, separators=(",", ":")))
        file.flush()
        os.fsync(file.fileno())
    scratch.replace(path)
