"""What one poll of this host hands on."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from countermon.clock import now_ns
from countermon.core.reading import SECOND_NS
from countermon.sources.poll import Sample

T = TypeVar("T")

Wanted = Callable[[str], bool]

STALL_NS = 3 * SECOND_NS // 10
"""A read that took longer was held up somewhere, so its time stamp cannot be trusted."""


@dataclass
class Scan:
    time_ns: int
    samples: list[Sample] = field(default_factory=list)
    renamed: list[tuple[str, str]] = field(default_factory=list)  # old name, new name
    gone: list[str] = field(default_factory=list)
    born: dict[str, int] = field(default_factory=dict)  # name: when it was last absent
    highest_ifindex: int = 0  # of every interface, wanted or not

    # One for each of the kernel's link messages since the last poll. They come before all else.
    news: list["Scan"] = field(default_factory=list)

    # A bulk read leaves out what stood still since `since_ns`, and gives bare values for an
    # interface of which nothing else changed.
    bulk: bool = False
    since_ns: int | None = None
    moved: list[tuple[str, tuple[int, ...]]] = field(default_factory=list)


class LocalSource(Protocol):
    def scan(self) -> Scan:
        """Poll every wanted interface. Raises OSError if none can be read."""

    def sample(self, devices: Collection[str]) -> list[Sample] | None:
        """Read a few interfaces in full, between scans. None if it takes a scan."""

    def names(self) -> Collection[str]:
        """Every interface of the last scan, wanted or not."""

    def select(self, wanted: Wanted) -> None:
        """From the next scan on, poll these."""


def timed(read: Callable[[], T]) -> tuple[int, T]:
    """What `read` gives, and when. A stalled read is made once more."""
    started_ns = now_ns()
    result = read()
    ended_ns = now_ns()
    if ended_ns - started_ns > STALL_NS:
        result = read()
        ended_ns = now_ns()
    return ended_ns, result


def boot_id() -> str | None:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None
