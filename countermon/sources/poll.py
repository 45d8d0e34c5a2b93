"""What one poll of a source hands on."""

from collections.abc import Sequence
from typing import NamedTuple

from countermon.core.reading import Reading
from countermon.sources.uname import Kernel


class Info(NamedTuple):
    """Slow-changing facts about an interface. Empty or None is "not known"."""

    driver: str = ""
    alias: str = ""
    vif: tuple[int, int] | None = None  # domain id and NIC number, read from the device
    speed_bits_per_second: int | None = None  # a claim, never used to discard bytes
    wide_columns_broken: bool = False  # an agent has 64-bit columns, but no 64-bit count in them


class Sample(NamedTuple):
    device: str
    reading: Reading
    info: Info = Info()


class Poll(NamedTuple):
    """One poll of one SNMP target."""

    target: str
    samples: Sequence[Sample]
    duration_ns: int
    error: str | None = None  # why rows may be missing; None if the table was read whole
    guest_mapping: str | None = None  # the root helper's text, if the agent serves it
    same_host: bool = False  # the agent runs on the host that we run on
    kernel: Kernel | None = None  # of a host with vifs, if its agent tells
