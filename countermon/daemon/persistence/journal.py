"""The state as of the last scrape, so that no total is ever found lower after a kill.

It need only outlive the process, not the machine, so it is never synced: the kernel writes
it out about twice a minute however often it changes. Two files take turns, so that a kill
in the middle of one write leaves the one before.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path

from countermon.compression import gunzip

_HEADER = struct.Struct("<I")

MOST_BYTES = 1 << 28
"""Unpacked. 10,000 interfaces take about 13 MB."""


class Journal:
    def __init__(self, directory: Path) -> None:
        self._paths = [directory / f"journal.{turn}" for turn in range(2)]
        self._descriptors: dict[int, int] = {}  # kept, so that it works when there are none left
        self.turn = 0

    def read(self) -> list[bytes | None]:
        """What each file holds."""
        found = []
        for path in self._paths:
            try:
                raw = path.read_bytes()
                (length,) = _HEADER.unpack_from(raw)
                found.append(gunzip(raw[_HEADER.size : _HEADER.size + length], MOST_BYTES))
            except (OSError, struct.error):
                found.append(None)
        return found

    def write(self, packed: bytes) -> None:
        """Raises OSError, after which there is no journal rather than an outdated one."""
        record = _HEADER.pack(len(packed)) + packed
        try:
            for turn, path in enumerate(self._paths):
                if turn not in self._descriptors:
                    self._descriptors[turn] = os.open(path, os.O_WRONLY | os.O_CREAT, 0o640)
            descriptor, written = self._descriptors[self.turn], 0
            # In place: ext4 writes a file out at once if it is renamed or cut to nothing.
            while written < len(record):
                written += os.pwrite(descriptor, record[written:], written)
            if os.fstat(descriptor).st_size > 4 * len(record):
                os.ftruncate(descriptor, len(record))
        except OSError:
            self.discard()
            raise
        self.turn = 1 - self.turn

    def discard(self) -> None:
        for turn, path in enumerate(self._paths):
            with suppress(OSError):
                if turn in self._descriptors:
                    os.ftruncate(self._descriptors[turn], 0)
            with suppress(OSError):
                path.unlink()
        self.close()

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
