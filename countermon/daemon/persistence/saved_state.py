"""What the daemon saves, in the store and in the journal: format 2.

It is JSON Lines. Each line is an object with one key, which names the record below that it holds.
The lines after a `target` or its `times` belong to that target. A field that has its default value
is left out. The lines that seldom change come first, so that they need not be written again.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import cattrs
from cattrs.cols import (
    is_namedtuple,
    namedtuple_dict_structure_factory,
    namedtuple_dict_unstructure_factory,
)

from countermon.core.state import TrackerState
from countermon.daemon.accounts import Account
from countermon.daemon.host import HostMemory
from countermon.daemon.identity import SourceMemory
from countermon.daemon.share import Share
from countermon.daemon.week_peaks import SavedPeak
from countermon.sources.poll import Info
from countermon.store.records import Batch

FORMAT = 2


NO_INFO, NO_SOURCE = Info(), SourceMemory("")


@dataclass
class SavedHeader:
    format: int
    lineage: str  # the same for as long as no total may have been lost
    number: int  # of this capture
    after: int  # the number of the last commit
    boot_id: str | None
    stopped: bool


@dataclass
class SavedName:
    name: str


@dataclass
class SavedTimes:
    name: str
    wall_offset_ns: int
    polled_ns: int | None
    stood_ns: int | None  # until when the interfaces that are not listed as grown stood still
    clock_steady_since_ns: int | None = None
    added_ms: int | None = None  # of a target that has never answered
    silent: bool = False


@dataclass
class SavedAccounts:
    unattributed: int
    accounts: list[Account]


@dataclass
class SavedInterface:
    device: str
    epoch: str
    tracker: TrackerState
    share: Share
    info: Info = NO_INFO
    gone: bool = False
    awaiting_zero: bool = False
    peaks: list[SavedPeak] = field(default_factory=list)


@dataclass
class SavedGrowth:
    """The interfaces that have only grown since their own line was made, as a table."""

    columns: tuple[str, ...]  # `device`, `moved_ns`, and then the counters
    rows: list[Any]


@dataclass
class SavedBatch:
    number: int
    batch: Batch


@dataclass
class SavedTarget:
    times: SavedTimes
    source: SourceMemory = NO_SOURCE
    accounts: SavedAccounts = field(default_factory=lambda: SavedAccounts(0, []))
    interfaces: list[SavedInterface] = field(default_factory=list)
    grown: SavedGrowth = field(default_factory=lambda: SavedGrowth((), []))
    host: HostMemory = field(default_factory=HostMemory)


@dataclass
class SavedState:
    header: SavedHeader
    targets: list[SavedTarget] = field(default_factory=list)
    pending: list[SavedBatch] = field(default_factory=list)  # not in the store yet


_RECORDS: dict[str, type] = {
    "header": SavedHeader,
    "target": SavedName,
    "times": SavedTimes,
    "source": SourceMemory,
    "host": HostMemory,
    "accounts": SavedAccounts,
    "interface": SavedInterface,
    "grown": SavedGrowth,
    "pending": SavedBatch,
}
_KEYS = {kind: key for key, kind in _RECORDS.items()}

_converter = cattrs.Converter(omit_if_default=True, detailed_validation=False)
_converter.register_unstructure_hook_factory(
    is_namedtuple, lambda kind: namedtuple_dict_unstructure_factory(kind, _converter, True)
)
_converter.register_structure_hook_factory(
    is_namedtuple, lambda kind: namedtuple_dict_structure_factory(kind, _converter)
)
_converter.register_unstructure_hook(SavedGrowth, vars)  # plain already, and large
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode(record: object) -> bytes:
    """One line."""
    return _to_json({_KEYS[type(record)]: _converter.unstructure(record)}).encode() + b"\n"


def decode(lines: Iterable[bytes]) -> SavedState:
    """Raises ValueError, TypeError, LookupError or AttributeError for any other format."""
    records: list[tuple[str, Any]] = [
        (key, _converter.structure(fields, _RECORDS[key]))
        for line in lines
        for key, fields in json.loads(line).items()
    ]
    (header,) = (record for key, record in records if key == "header")
    if header.format != FORMAT:
        raise ValueError(f"format {header.format}")
    targets = {record.name: SavedTarget(record) for key, record in records if key == "times"}
    state = SavedState(header, list(targets.values()))
    target = SavedTarget(SavedTimes("", 0, None, None))  # for stray lines
    for key, record in records:
        if key in ("target", "times"):
            target = targets[record.name]
        elif key == "interface":
            target.interfaces.append(record)
        elif key == "pending":
            state.pending.append(record)
        elif key != "header":
            setattr(target, key, record)
    return state
