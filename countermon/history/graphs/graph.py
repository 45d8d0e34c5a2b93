"""One direction's stored rates."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

LAST_SECOND = 2**33
"""In the year 2242. A later time is damage."""

_WORDS_OF_DIRECTION = {
    "rx": re.compile(r"(if)?(hc)?in(octets|bytes|bound|coming|put)?|rx(bytes)?|rec(eived?|v)|ds0"),
    "tx": re.compile(r"(if)?(hc)?out(octets|bytes|bound|going|put)?|tx(bytes)?|transmit|sent|ds1"),
}


@dataclass(frozen=True, slots=True)
class Graph:
    """Rows in the order of time, each from the finest archive that has it. NaN is unknown."""

    name: str
    direction: str | None
    step: int  # seconds between polls
    starts: Floats  # Unix seconds
    ends: Floats
    polls: Floats  # how many were consolidated into the row
    means: Floats  # bytes a second
    peaks: Floats  # of one poll
    last_reading: int | None = None  # the raw counter
    answered: Flags | None = None  # rows in which another source shows that the poll worked
    is_aligned: bool = False  # polled on the rows' boundaries, where a failed poll spoils two rows
    max_rate: float = np.inf  # a faster row is unknown


def direction_of(name: str) -> str | None:
    """From a name such as `traffic_in`, `OUTOCTETS` or `rx`."""
    words = re.split(r"[^a-z0-9]+", name.lower())
    found = [way for way, known in _WORDS_OF_DIRECTION.items() if any(map(known.fullmatch, words))]
    return found[0] if len(found) == 1 else None
