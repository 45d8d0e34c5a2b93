"""Talks to the kernel's routing netlink. Needs no privilege."""

import errno
import socket
import struct
from collections.abc import Iterator

from countermon.sources.kernel.netlink import messages as wire
from countermon.sources.kernel.netlink.messages import Link

_LINK_NEWS = 1
_CHUNK_BYTES = 1 << 16
"""The kernel fills at most 32 kB at a time, unless a single message is larger."""

_NEWS_BUFFER_BYTES = 1 << 22
_MOST_NEWS = 20_000
"""Per poll. Past this, listing the links afresh is quicker."""

_ANSWER_SECONDS = 5


class Kernel:
    def __init__(self) -> None:
        self._news = _listen()
        self._asks: socket.socket | None = None

    def _ask(self, request: bytes, dump: bool) -> list[bytes]:
        if self._asks is None:
            self._asks = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
            # The kernel's own timeout: Python's would add a poll(2) to every read.
            timeout = struct.pack("ll", _ANSWER_SECONDS, 0)
            self._asks.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeout)
        try:
            self._asks.send(request)
            chunks = [self._asks.recv(_CHUNK_BYTES)]
            while dump and not wire.ends_dump(chunks[-1]):
                chunks.append(self._asks.recv(_CHUNK_BYTES))
        except OSError:
            # What is left of this answer must not be taken for the next one.
            self._asks.close()
            self._asks = None
            raise
        return chunks

    def stats(self) -> list[bytes]:
        """Chunks for `netlink_messages.stats`. Linux 4.7 and later."""
        return self._ask(wire.ALL_STATS, dump=True)

    def links(self) -> list[bytes]:
        """Chunks for `links_in`."""
        return self._ask(wire.ALL_LINKS, dump=True)

    def link(self, ifindex: int) -> Link | None:
        """None if there is no such interface."""
        try:
            return next(links_in(self._ask(wire.one_link(ifindex), dump=False)), None)
        except OSError as error:
            if error.errno == errno.ENODEV:
                return None
            raise

    def news(self) -> tuple[list[Link], bool]:
        """The link messages since the last call, and whether that is all of them."""
        links: list[Link] = []
        whole = True
        for _ in range(_MOST_NEWS):
            try:
                chunk = self._news.recv(_CHUNK_BYTES)
            except BlockingIOError:
                return links, whole
            except OSError:
                whole = False
            else:
                links += links_in([chunk])
        # What is left would be older than the readings that follow.
        unread, self._news = self._news, _listen()
        unread.close()
        return links, False


def _listen() -> socket.socket:
    news = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    news.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _NEWS_BUFFER_BYTES)
    news.bind((0, _LINK_NEWS))
    news.setblocking(False)
    return news


def links_in(chunks: list[bytes]) -> Iterator[Link]:
    for chunk in chunks:
        for kind, body in wire.messages(chunk):
            if kind in (wire.RTM_NEWLINK, wire.RTM_DELLINK) and (
                link := wire.link(body, removed=kind == wire.RTM_DELLINK)
            ):
                yield link
