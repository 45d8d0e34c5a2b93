"""Readings from a sysfs tree, file by file."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from countermon.clock import now_ns
from countermon.core.reading import SECOND_NS, Hints, Reading, Values
from countermon.sources.kernel.scan import Scan, Wanted, timed
from countermon.sources.kernel.sysfs import device as sysfs_device
from countermon.sources.poll import Info, Sample
from countermon.text import decode_name

DESCRIBE_EVERY_NS = 5 * SECOND_NS
"""Reading a speed can wake the hardware, and an alias seldom changes."""


class _Known(NamedTuple):
    ifindex: int | None
    info: Info
    described_ns: int


class SysfsSource:
    def __init__(self, root: Path, wanted: Wanted, boot_id: str | None) -> None:
        self._net = str(root / "class" / "net")
        self._wanted, self._boot_id = wanted, boot_id
        self._folders: dict[str, str] = {}
        self._known: dict[str, _Known] = {}  # the wanted ones that have been read
        self._unwanted: dict[str, int | None] = {}  # their ifindexes, to notice a rename
        self._unread_since_birth: dict[str, int] = {}
        self._listed_ns: int | None = None

    def names(self) -> Collection[str]:
        return self._folders

    def select(self, wanted: Wanted) -> None:
        self._wanted = wanted

    def scan(self) -> Scan:
        listed_ns = now_ns()
        with os.scandir(self._net) as entries:
            folders = {decode_name(os.fsencode(e.name)): e.path for e in entries if e.is_dir()}
        wanted = {name for name in folders if self._wanted(name)}
        read = [self._read(name, folders[name]) for name in sorted(wanted)]
        unwanted = {
            name: self._unwanted.get(name) or sysfs_device.number(folder, "ifindex")
            for name, folder in folders.items()
            if name not in wanted
        }
        # Nothing below can fail, so a failed scan leaves what is known as it was.
        if self._listed_ns is not None:
            fresh = dict.fromkeys(wanted - self._folders.keys(), self._listed_ns)
            self._unread_since_birth.update(fresh)
        scan = Scan(now_ns())
        arrived = [found for found in read if found]
        now_at = {sample.device: known.ifindex for sample, known in arrived}
        # An interface has left its name if that is gone, or now has another ifindex.
        left = {
            known.ifindex: name
            for name, known in self._known.items()
            if known.ifindex
            and (name not in wanted or now_at.get(name, known.ifindex) != known.ifindex)
        }
        scan.renamed = [
            (was, sample.device)
            for sample, known in arrived
            if (was := left.get(known.ifindex or 0)) and self._is_renamed(was, sample)
        ]
        self._note_births(scan, [sample for sample, _ in arrived])
        scan.highest_ifindex = max(filter(None, (*now_at.values(), *unwanted.values())), default=0)
        moved_on = {old for old, _ in scan.renamed}
        scan.gone = [name for name in self._known if name not in wanted and name not in moved_on]
        self._known = {name: known for name, known in self._known.items() if name in wanted}
        self._known.update({sample.device: known for sample, known in arrived})
        self._unread_since_birth = {
            n: t for n, t in self._unread_since_birth.items() if n in wanted
        }
        self._folders, self._unwanted, self._listed_ns = folders, unwanted, listed_ns
        return scan

    def _is_renamed(self, was: str, sample: Sample) -> bool:
        already = self._known.get(sample.device)
        vifs = {self._known[was].info.vif, sample.info.vif} - {None}
        return len(vifs) < 2 and not (already and already.ifindex == sample.reading.hints.ifindex)

    def _note_births(self, scan: Scan, samples: list[Sample]) -> None:
        scan.samples, hidden = samples, set(self._unwanted.values()) - {None}
        new_names = {new for _, new in scan.renamed}
        for old, _ in scan.renamed:
            self._unread_since_birth[old] = self._listed_ns or scan.time_ns  # if it is taken again
        for device, reading, _ in samples:
            absent_ns = self._unread_since_birth.pop(device, None)
            if (was := self._known.get(device)) and was.ifindex != reading.hints.ifindex:
                absent_ns = self._listed_ns
            if (
                absent_ns is not None
                and device not in new_names
                and reading.hints.ifindex not in hidden
            ):
                scan.born[device] = absent_ns

    def sample(self, devices: Collection[str]) -> list[Sample]:
        read = (self._read(name, self._folders[name]) for name in devices if name in self._known)
        return [sample for sample, _ in filter(None, read)]

    def _read(self, device: str, folder: str) -> tuple[Sample, _Known] | None:
        def counters_of_one_interface() -> tuple[int | None, Values | None]:
            ifindex, values = sysfs_device.number(folder, "ifindex"), sysfs_device.counters(folder)
            return ifindex, values if ifindex == sysfs_device.number(folder, "ifindex") else None

        time_ns, (ifindex, values) = timed(counters_of_one_interface)
        if values is None:
            return None
        known = self._known.get(device)
        if (
            not known
            or known.ifindex != ifindex
            or time_ns - known.described_ns > DESCRIBE_EVERY_NS
        ):
            known = _Known(ifindex, sysfs_device.describe(folder, device), time_ns)
        # After the counters, so that a zeroing is never seen before its carrier change.
        carrier_changes = sysfs_device.number(folder, "carrier_changes")
        queues = sysfs_device.queues(folder, device, known.info)
        hints = Hints(
            ifindex, self._boot_id, carrier_changes, queues, is_vif=int(bool(known.info.vif))
        )
        return Sample(device, Reading(time_ns, values, hints), known.info), known
