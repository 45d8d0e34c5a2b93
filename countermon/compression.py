"""The cheapest gzip to be had."""

import zlib
from collections.abc import Callable

LEVEL = 1
"""Metrics and saved state shrink tenfold or more at the cheapest level already."""

FRAMING = 16 + zlib.MAX_WBITS

_compressor: Callable[[int, int, int], "zlib._Compress"]
try:
    # Nine times faster than zlib on a scrape, for 0.5 MiB. Not built for every processor.
    from isal.isal_zlib import compressobj as _compressor  # type: ignore[assignment]
except ImportError:
    _compressor = zlib.compressobj


def gzip(*parts: bytes) -> bytes:
    compressor = _compressor(LEVEL, zlib.DEFLATED, FRAMING)
    return b"".join([*map(compressor.compress, parts), compressor.flush()])


def gunzip(packed: bytes, most_bytes: int) -> bytes | None:
    """None if it is damaged, cut short or too large."""
    parts, room = [], most_bytes
    while packed:  # one member after another
        reader = zlib.decompressobj(32 + zlib.MAX_WBITS)  # either framing
        try:
            parts.append(reader.decompress(packed, room))
        except zlib.error:
            return None
        packed, room = reader.unused_data, room - len(parts[-1])
        if not reader.eof or room <= 0:
            return None
    return b"".join(parts)
