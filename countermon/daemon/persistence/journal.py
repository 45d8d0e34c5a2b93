"""The state as of the last scrape, so that no total is ever found lower after a kill.

It need only outlive the process, not the machine, so it is never synced: the kernel writes
it out about twice a minute however often it changes. Two files take turns, so that a kill
in the middle of one write leaves the one before.
"""

import os
import struct
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from countermon.compression import gunzip

_HEADER = struct.Struct("<I")

MOST_BYTES = 1 << 28
"""Unpacked. 10,000 interfaces take about 13 MB."""


class Journal:
    def __init__(self, directory: Path) -> None:
        self._paths = [directory / f"journal.{turn}" for turn in range(2)]
        self._descriptors: dict[int, int] = {}  # kept, so that it works when there are none left
        self._held: dict[int, list[bytes]] = {}  # by each file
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

    def write(self, members: list[bytes]) -> None:
        """Raises OSError, after which there is no journal rather than an outdated one."""
        length = sum(map(len, members))
        if not self._is_as_written():
            self.close()
        # What the file begins with already is left alone, so the kernel need not write it out.
        pairs = zip(members, self._held.get(self.turn, ()), strict=False)
        same = sum(len(new) for new, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        try:
            for turn, path in enumerate(self._paths):
                if turn not in self._descriptors:
                    self._descriptors[turn] = os.open(path, os.O_WRONLY | os.O_CREAT, 0o640)
            descriptor = self._descriptors[self.turn]
            # In place: ext4 writes a file out at once if it is renamed or cut to nothing.
            _write_at(descriptor, b"".join(members)[same:], _HEADER.size + same)
            _write_at(descriptor, _HEADER.pack(length), 0)
            if os.fstat(descriptor).st_size > 4 * (_HEADER.size + length):
                os.ftruncate(descriptor, _HEADER.size + length)
        except OSError:
            self.discard()
            raise
        self._held[self.turn], self.turn = members, 1 - self.turn

    def _is_as_written(self) -> bool:
        """False if a file has been deleted or cut short since."""
        for turn, descriptor in self._descriptors.items():
            status = os.fstat(descriptor)
            if not status.st_nlink or status.st_size < sum(map(len, self._held.get(turn, ()))):
                return False
        return True

    def discard(self) -> None:
        for turn, path in enumerate(self._paths):
            with suppress(OSError):
                if turn in self._descriptors:
                    os.ftruncate(self._descriptors[turn], 0)
            with suppress(OSError):
                path.unlink()
        self.close()

    def close(self) -> None:
        self._held.clear()
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written:], offset + written)
