"""Reads one interface's folder in sysfs."""

import errno
import os
import re

from countermon.core.reading import BYTES, COUNTERS, SIDES, Values
from countermon.guests.names import vif_of
from countermon.sources.netback import NETBACK_DRIVER
from countermon.sources.poll import Info
from countermon.text import decode_name

_NODENAME = re.compile(rb"backend/vif/([0-9]{1,9})/([0-9]{1,9})")
_NO_SPEED = (0, 10, 65_535, 4_294_967_295)
"""What drivers say when they do not know. A tap claims 10 Mbit/s."""

_MOST_BYTES = 512
"""An alias has at most 256."""

_OUR_TROUBLE = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
"""These say nothing about the interface, so they must not read as a missing file."""

_BYTES_FIRST = sorted(range(len(COUNTERS)), key=lambda index: index - BYTES not in SIDES)


def _text(path: str) -> bytes | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.read(descriptor, _MOST_BYTES).strip()
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno in _OUR_TROUBLE:
            raise
        return None


def number(folder: str, name: str) -> int | None:
    text = _text(f"{folder}/{name}")
    return int(text) if text and text.isdigit() and len(text) <= len(str(1 << 64)) else None


def counters(folder: str) -> Values | None:
    """None if either byte count cannot be read, as when the interface is going away."""
    values: list[int | None] = [None] * len(COUNTERS)
    for index in _BYTES_FIRST:
        values[index] = number(folder, f"statistics/{COUNTERS[index]}")
        if values[index] is None and index - BYTES in SIDES:
            return None
    return tuple(values)


def describe(folder: str, device: str) -> Info:
    try:
        driver = os.path.basename(os.readlink(f"{folder}/device/driver"))
    except OSError:
        driver = ""
    node = _NODENAME.fullmatch(_text(f"{folder}/device/nodename") or b"")
    megabits = number(folder, "speed")
    return Info(
        driver=NETBACK_DRIVER if node else decode_name(os.fsencode(driver)),
        alias=decode_name(_text(f"{folder}/ifalias") or b""),
        vif=(int(node[1]), int(node[2])) if node else vif_of(device),
        speed_bits_per_second=None if megabits in (None, *_NO_SPEED) else (megabits or 0) * 10**6,
    )


def queues(folder: str, device: str, info: Info) -> int | None:
    """How many counters netback sums. Other drivers' queues say nothing about that."""
    by_name = not info.driver and device.startswith("vif") and vif_of(device)
    if info.driver != NETBACK_DRIVER and not by_name:
        return None
    try:
        return sum(name.startswith("rx-") for name in os.listdir(f"{folder}/queues")) or None
    except OSError:
        return None
