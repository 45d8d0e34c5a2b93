"""The few rtnetlink messages that give every interface's counters at once.

Written by hand: at 1000 interfaces pyroute2 takes 629 ms for what takes 2 ms here.
"""

import errno
import os
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from countermon.text import decode_name

NLMSG_ERROR, NLMSG_DONE = 2, 3
RTM_NEWLINK, RTM_DELLINK, RTM_GETLINK, RTM_NEWSTATS, RTM_GETSTATS = 16, 17, 18, 92, 94
_REQUEST, _DUMP = 0x1, 0x300
_IFLA_IFNAME, _IFLA_LINKINFO, _IFLA_IFALIAS, _IFLA_STATS64 = 3, 18, 20, 23
_IFLA_CARRIER, _IFLA_CARRIER_CHANGES = 33, 35
_IFLA_INFO_KIND = _IFLA_STATS_LINK_64 = 1
_TYPE_MASK = 0x3FFF

_HEADER = struct.Struct("=IHHII")
_LINK = struct.Struct("=BxHiII")
_STATS = struct.Struct("=BxxxII")
_ATTRIBUTE = struct.Struct("=HH")
_COUNTERS = struct.Struct("=8Q")
_MISSED = struct.Struct("=120xQ")
_INTEGER = struct.Struct("=i")


class Link(NamedTuple):
    ifindex: int
    name: bytes
    kind: str
    alias: str
    carrier_changes: int | None
    values: tuple[int, ...] | None
    carrier: int | None = None
    removed: bool = False  # this is its last message
    rx_missed_errors: int = 0


def _request(kind: int, flags: int, body: bytes) -> bytes:
    return _HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags, 0, 0) + body


ALL_LINKS = _request(RTM_GETLINK, _DUMP, _LINK.pack(0, 0, 0, 0, 0))
ALL_STATS = _request(RTM_GETSTATS, _DUMP, _STATS.pack(0, 0, 1 << (_IFLA_STATS_LINK_64 - 1)))


def one_link(ifindex: int) -> bytes:
    return _request(RTM_GETLINK, 0, _LINK.pack(0, 0, ifindex, 0, 0))


def _malformed() -> OSError:
    return OSError(errno.EBADMSG, "the kernel sent a netlink message that cannot be read")


def messages(chunk: bytes) -> Iterator[tuple[int, bytes]]:
    """Each message's type and body. Raises OSError for an error message."""
    offset = 0
    while offset < len(chunk):
        if len(chunk) - offset < _HEADER.size:
            raise _malformed()
        length, kind, *_ = _HEADER.unpack_from(chunk, offset)
        if not _HEADER.size <= length <= len(chunk) - offset:
            raise _malformed()
        body = chunk[offset + _HEADER.size : offset + length]
        if kind in (NLMSG_ERROR, NLMSG_DONE) and len(body) >= _INTEGER.size:
            code = -_INTEGER.unpack_from(body)[0]
            if code:
                raise OSError(code, os.strerror(code)) if code in errno.errorcode else _malformed()
        yield kind, body
        offset += (length + 3) & ~3


def ends_dump(chunk: bytes) -> bool:
    """Looks at the chunk's two ends only; old kernels put the end mark behind the last rows."""
    done = _HEADER.size + _INTEGER.size
    for offset in (0, len(chunk) - done):
        if offset >= 0 and len(chunk) >= _HEADER.size:
            length, kind, *_ = _HEADER.unpack_from(chunk, offset)
            if (length, kind) == (done, NLMSG_DONE) or (offset, kind) == (0, NLMSG_ERROR):
                return any(kind == NLMSG_DONE for kind, _ in messages(chunk))
    return False


def _attributes(data: bytes, offset: int = 0) -> dict[int, bytes]:
    found = {}
    while offset + _ATTRIBUTE.size <= len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, offset)
        if not _ATTRIBUTE.size <= length <= len(data) - offset:
            raise _malformed()
        found[kind & _TYPE_MASK] = data[offset + _ATTRIBUTE.size : offset + length]
        offset += (length + 3) & ~3
    return found


def link(body: bytes, removed: bool = False) -> Link | None:
    """None for a bridge's news about its port, which is not about the interface itself."""
    if len(body) < _LINK.size:
        raise _malformed()
    family, _, ifindex, *_ = _LINK.unpack_from(body)
    found = _attributes(body, _LINK.size)
    if family or _IFLA_IFNAME not in found:
        return None
    kind = _attributes(found.get(_IFLA_LINKINFO, b"")).get(_IFLA_INFO_KIND, b"")
    changes, stats = found.get(_IFLA_CARRIER_CHANGES, b""), found.get(_IFLA_STATS64, b"")
    return Link(
        ifindex,
        found[_IFLA_IFNAME].rstrip(b"\0"),
        decode_name(kind.rstrip(b"\0")),
        decode_name(found.get(_IFLA_IFALIAS, b"").rstrip(b"\0")),
        _INTEGER.unpack(changes)[0] % (1 << 32) if len(changes) == _INTEGER.size else None,
        _COUNTERS.unpack_from(stats) if len(stats) >= _COUNTERS.size else None,
        next(iter(found.get(_IFLA_CARRIER, b"")), None),
        removed,
        _MISSED.unpack_from(stats)[0] if len(stats) >= _MISSED.size else 0,
    )


def stats(chunk: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each ifindex and its counters, from a reply to `ALL_STATS`."""
    # One kernel's rows are all alike, so a chunk is read as an array where it can be.
    if len(chunk) >= _HEADER.size + _STATS.size + _ATTRIBUTE.size + _COUNTERS.size:
        length, kind, *_ = _HEADER.unpack_from(chunk)
        size, attribute = _ATTRIBUTE.unpack_from(chunk, _HEADER.size + _STATS.size)
        if (kind, attribute) == (RTM_NEWSTATS, _IFLA_STATS_LINK_64) and _is_array(
            chunk, length, size
        ):
            indexes, counters = _array_layouts(length)
            return zip(
                memoryview(chunk).cast("I")[indexes], counters.iter_unpack(chunk), strict=True
            )
    return _stats_one_by_one(chunk)


def _is_array(chunk: bytes, length: int, attribute_size: int) -> bool:
    whole = length == _HEADER.size + _STATS.size + attribute_size and not length % 4
    roomy = attribute_size >= _ATTRIBUTE.size + _COUNTERS.size
    return whole and roomy and not len(chunk) % length and chunk[-length:][:6] == chunk[:6]


@lru_cache(maxsize=4)
def _array_layouts(length: int) -> tuple[slice, struct.Struct]:
    before = _HEADER.size + _STATS.size + _ATTRIBUTE.size
    after = length - before - _COUNTERS.size
    return slice(_HEADER.size // 4 + 1, None, length // 4), struct.Struct(f"={before}x8Q{after}x")


def _stats_one_by_one(chunk: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    for kind, body in messages(chunk):
        if kind == RTM_NEWSTATS:
            counters = _attributes(body, _STATS.size).get(_IFLA_STATS_LINK_64, b"")
            if len(counters) < _COUNTERS.size:
                raise _malformed()
            yield _STATS.unpack_from(body)[1], _COUNTERS.unpack_from(counters)
