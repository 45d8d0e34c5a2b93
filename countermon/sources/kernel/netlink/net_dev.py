"""Counters from /proc/net/dev, for kernels without RTM_GETSTATS.

The file has names only, so each line is matched to a link that netlink has told of. The kernel
announces that a link has left its name before another can take it, since both happen under one
lock. So a line is its link's own unless a message about that link waits after the read.
"""

import io
from collections.abc import Sequence
from typing import NamedTuple

from countermon.core.reading import DROPS, RX
from countermon.sources.kernel.netlink.messages import Link

PATHS = ("/proc/thread-self/net/dev", "/proc/net/dev")
"""The first shows the namespace that this thread's sockets are in. Linux 3.17 added it."""

_NEVER_MISS = frozenset(["vif", "tun", "veth"])
"""Drivers that count no rx_missed_errors, which the file adds to the received drops."""

_HEADER_LINES = 2
_COLUMNS = 16
_READ_BYTES = 1 << 16


class Changes(NamedTuple):
    rows: list[tuple[int, tuple[int, ...]]]  # ifindex and counters, as netlink would give them
    unsure: set[int]  # to be asked for by ifindex


class _Row(NamedTuple):
    name: bytes
    rx_dropped: int
    drop_column: int | None  # when `rx_dropped` was read; None if the two are always equal


class NetDev:
    def __init__(self) -> None:
        """Raises OSError if there is no such file."""
        try:
            self._file = io.FileIO(PATHS[0])
        except OSError:
            self._file = io.FileIO(PATHS[1])
        self._rows: dict[int, _Row] = {}
        self._lines: dict[int, bytes] = {}  # as last taken; empty if netlink has been read since

    def note(self, link: Link, driver: str | None) -> None:
        """Call with every link that netlink gives. `driver` is None if it is not wanted."""
        dropped, missed = link.values[DROPS + RX] if link.values else 0, link.rx_missed_errors
        plain = driver is None or (driver in _NEVER_MISS and not missed)
        self._rows[link.ifindex] = _Row(link.name, dropped, None if plain else dropped + missed)
        self._lines[link.ifindex] = b""

    def forget(self, ifindex: int) -> None:
        self._rows.pop(ifindex, None)
        self._lines.pop(ifindex, None)

    def read(self) -> bytes:
        """It comes a page at a time, so a change meanwhile can skip a line or repeat one."""
        self._file.seek(0)
        return b"".join(iter(lambda: self._file.read(_READ_BYTES), b""))

    def changes(self, text: bytes, announced: Sequence[Link]) -> Changes | None:
        """What differs from the last `text`. None if it takes a link dump to tell.

        `announced` holds the messages that wait, fetched after `text` was read.
        """
        lines = set(text.split(b"\n")[_HEADER_LINES:-1])
        if not lines:
            return None
        fresh: dict[bytes, bytes] = {}
        for line in lines.difference(self._lines.values()):
            # An old kernel allows a colon in a name, and puts no space after the last one.
            name = line.rpartition(b":")[0].lstrip(b" ")
            fresh[name] = b"" if name in fresh else line
        changes, waiting = Changes([], set()), {link.ifindex for link in announced}
        for ifindex in [ifindex for ifindex, line in self._lines.items() if line not in lines]:
            row = self._rows[ifindex]
            line = fresh.pop(row.name, b"")
            if ifindex not in waiting and (values := _values(line, row)):
                self._lines[ifindex] = line
                changes.rows.append((ifindex, values))
            else:
                changes.unsure.add(ifindex)
        return None if fresh.keys() - {link.name for link in announced} else changes


def _values(line: bytes, row: _Row) -> tuple[int, ...] | None:
    columns = line.rpartition(b":")[2].split()
    if len(columns) != _COLUMNS:
        return None
    try:
        rx_bytes, rx_packets, rx_errors, rx_drops = map(int, columns[:4])
        tx_bytes, tx_packets, tx_errors, tx_drops = map(int, columns[8:12])
    except ValueError:
        return None
    if row.drop_column is not None:
        if rx_drops != row.drop_column:  # only netlink can tell drops from misses
            return None
        rx_drops = row.rx_dropped
    return rx_packets, tx_packets, rx_bytes, tx_bytes, rx_errors, tx_errors, rx_drops, tx_drops
