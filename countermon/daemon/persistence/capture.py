"""Turns a target into the lines of saved state. Most stay as they were, so their text is kept."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from countermon.core.reading import COUNTERS, Values
from countermon.daemon.interface import Interface
from countermon.daemon.persistence.saved_state import (
    SavedAccounts,
    SavedGrowth,
    SavedInterface,
    SavedName,
    SavedTimes,
    encode,
)
from countermon.daemon.share import Tally
from countermon.daemon.target import Target

GROWTH_COLUMNS = ("device", "moved_ns", *COUNTERS)


class Lines(NamedTuple):
    settled: list[bytes]  # these seldom change
    times: bytes
    grown: bytes


class _Line(NamedTuple):
    """An interface's, and what it was made from."""

    text: bytes
    revision: int
    booked: Tally
    values: Values


class Capture:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._interfaces: dict[Interface, _Line] = {}
        self._others: dict[str, tuple[Hashable, bytes]] = {}

    def lines(self) -> Lines:
        """Call it under the target's lock."""
        target, accounts, memory = self._target, self._target.accounts, self._target.source_memory()
        settled = [
            self._line("target", target.name, lambda: SavedName(target.name)),
            self._line("source", memory, lambda: memory),
            self._line("host", target.host.memory, lambda: target.host.memory),
            self._line(
                "accounts",
                accounts.revision,
                lambda: SavedAccounts(accounts.former_unattributed, list(accounts.by_key.values())),
            ),
        ]
        before, self._interfaces, grown = self._interfaces, {}, []
        for interface in (*target.interfaces.present.values(), *target.interfaces.gone.values()):
            line, share, state = before.get(interface), interface.share, interface.tracker.state
            if (
                line is None
                or line.revision != interface.revision
                or line.booked is not share.booked
            ):
                text = encode(_saved(interface))
                line = _Line(text, interface.revision, share.booked, state.values)
            elif line.values is not state.values:
                grown.append((interface.device, state.moved_ns, *state.values))
            self._interfaces[interface] = line
            settled.append(line.text)
        times = SavedTimes(
            name=target.name,
            wall_offset_ns=target.outbox.wall_offset_ns,
            polled_ns=target.schedule.polled_ns,
            stood_ns=target.schedule.stood_ns,
            clock_steady_since_ns=target.clock_steady_since_ns,
            added_ms=target.outages.added_ms if target.schedule.polled_ns is None else None,
            silent=target.outages.silent,
        )
        return Lines(settled, encode(times), encode(SavedGrowth(GROWTH_COLUMNS, grown)))

    def _line(self, name: str, version: Hashable, record: Callable[[], object]) -> bytes:
        if name not in self._others or self._others[name][0] != version:
            self._others[name] = version, encode(record())
        return self._others[name][1]


def _saved(interface: Interface) -> SavedInterface:
    return SavedInterface(
        device=interface.device,
        epoch=interface.epoch,
        tracker=interface.tracker.state,
        share=interface.share,
        info=interface.info,
        gone=interface.gone_ns is not None,
        awaiting_zero=interface.awaiting_zero,
        peaks=interface.week.saved() if interface.week else [],
    )
