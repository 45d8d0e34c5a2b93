"""What the daemon saves, in the store and in the journal: format 2.

It is JSON Lines. Each line is an object with one key, which names the record below that it holds.
The lines after a `target` belong to it. A field that has its default value is left out. One line
for each record lets the daemon keep the text of those that have not changed.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cattrs
from cattrs.cols import (
    is_namedtuple,
    namedtuple_dict_structure_factory,
    namedtuple_dict_unstructure_factory,
)

from countermon.core.state import TrackerState
from countermon.daemon.newcomers import Departed
from countermon.guests.owners import Owner
from countermon.sources.poll import Info
from countermon.store.records import Batch

FORMAT = 2


class Tally(NamedTuple):
    """An interface's bytes, in the order of a `Span`."""

    rx: int = 0
    tx: int = 0
    rx_probably_missed: int = 0
    tx_probably_missed: int = 0
    rx_possibly_missed: int = 0
    tx_possibly_missed: int = 0


NO_TALLY, NO_INFO = Tally(), Info()


class Listing(NamedTuple):
    """A name under which usage stands in the store, for want of a guest."""

    device: str
    since_ms: int


@dataclass
class SavedHeader:
    format: int
    lineage: str  # the same for as long as no total may have been lost
    number: int  # of this capture
    after: int  # the number of the last commit
    boot_id: str | None
    stopped: bool


@dataclass
class SavedTimes:
    name: str
    wall_offset_ns: int
    polled_ns: int | None
    stood_ns: int | None  # until when the interfaces that are not listed as grown stood still


@dataclass(frozen=True)
class SavedSource:
    """What a target must know of its source after a restart."""

    address: str  # saved series are of use only while this stays the same
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    highest_index: int | None = None
    departed: tuple[Departed, ...] = ()
    same_host: bool = False
    host_boot_id: str | None = None


@dataclass
class SavedAccount:
    owner: Owner
    left_ns: int
    sent: int = 0  # by interfaces that it has no more
    received: int = 0


@dataclass
class SavedAccounts:
    unattributed: int
    accounts: list[SavedAccount]


@dataclass
class SavedSeries:
    device: str
    epoch: str
    tracker: TrackerState
    booked_ns: int
    info: Info = NO_INFO
    gone: bool = False
    awaiting_zero: bool = False
    billed: bool = False
    billed_elsewhere: bool | None = False
    owner: Owner | None = None
    static: bool = False
    base_rx: int = 0
    base_tx: int = 0
    booked: Tally = NO_TALLY
    listed_as: tuple[Listing, ...] = ()
    name_due_ns: int | None = None


@dataclass
class SavedGrowth:
    """The series that have only grown since their own line was made, as a table."""

    columns: tuple[str, ...]  # `device`, `moved_ns`, and then the counters
    rows: list[Any]


@dataclass
class SavedBatch:
    number: int
    batch: Batch


@dataclass
class SavedTarget:
    times: SavedTimes
    source: SavedSource = SavedSource("")
    accounts: SavedAccounts = field(default_factory=lambda: SavedAccounts(0, []))
    series: list[SavedSeries] = field(default_factory=list)
    grown: SavedGrowth = field(default_factory=lambda: SavedGrowth((), []))


@dataclass
class SavedState:
    header: SavedHeader
    targets: list[SavedTarget] = field(default_factory=list)
    pending: list[SavedBatch] = field(default_factory=list)  # not in the store yet


_RECORDS: dict[str, type] = {
    "header": SavedHeader,
    "target": SavedTimes,
    "source": SavedSource,
    "accounts": SavedAccounts,
    "series": SavedSeries,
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
    state = SavedState(records.pop(0)[1])
    if state.header.format != FORMAT:
        raise ValueError(f"format {state.header.format}")
    for key, record in records:
        if key == "pending":
            state.pending.append(record)
        elif key == "target":
            state.targets.append(SavedTarget(record))
        elif key == "series":
            state.targets[-1].series.append(record)
        else:
            setattr(state.targets[-1], key, record)
    return state
