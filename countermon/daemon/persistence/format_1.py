"""Reads the state that was saved in format 1: one JSON object, whose records are lists."""

import json
from collections.abc import Sequence
from operator import sub
from typing import Any

from countermon.core.former_levels import DIP_STEPS
from countermon.core.rate_limit import RateLimit
from countermon.core.rates import Rates
from countermon.core.reading import BYTES, Hints, Reading
from countermon.core.state import Direction, FormerLevel, TrackerState, numbers
from countermon.core.traffic import TrafficModel
from countermon.core.width import Width
from countermon.daemon.accounts import Account
from countermon.daemon.identity import SourceMemory
from countermon.daemon.persistence.saved_state import (
    FORMAT,
    SavedAccounts,
    SavedBatch,
    SavedHeader,
    SavedInterface,
    SavedState,
    SavedTarget,
    SavedTimes,
)
from countermon.daemon.share import Listing, Share, Tally
from countermon.guests.owners import Owner
from countermon.sources.poll import Info
from countermon.store.records import FOREVER_MS, Batch, Claim, GuestName, Span, StoredEvent

Record = Sequence[Any]

OPENING = b'{"format":1,'

STEADY_SPREAD = 0.05
STEADY_STEPS = 8
"""Format 1 kept the mean deviation of the packet size. One this small had held for a while."""


def decode(data: bytes) -> SavedState:
    old = json.loads(data)
    header = SavedHeader(
        FORMAT, *(old[key] for key in ("lineage", "number", "after", "boot_id", "stopped"))
    )
    pending = [SavedBatch(number, _batch(*parts)) for number, parts in old["pending"]]
    return SavedState(header, [_target(*target) for target in old["targets"]], pending)


def _batch(names: Record, spans: Record, claims: Record, events: Record) -> Batch:
    return Batch(
        [GuestName(*row) for row in names],
        [Span(*row) for row in spans],
        [Claim(*row) for row in claims],
        [StoredEvent(*row) for row in events],
    )


def _target(times: Record, about: Record, totals: Record, records: Record) -> SavedTarget:
    name, wall_offset_ns, polled_ns, stood_ns = times
    identity, memory = about
    unattributed, accounts = totals
    interfaces = [_interface(stood_ns, *fields) for fields in records]
    if isinstance(identity, list):
        same_host, highest_index, host_boot_id = memory
        address = " ".join(map(str, identity))
        # It did not note which rows were selected, so they are taken to be the same.
        source = SourceMemory(address, (), (), highest_index, (), same_host, host_boot_id)
    else:
        include, exclude = memory
        highest = max((each.tracker.hints.ifindex or 0 for each in interfaces), default=0)
        source = SourceMemory(str(identity), tuple(include), tuple(exclude), highest)
    saved_accounts = [
        Account(Owner(*owner), left_ns, sent, received)
        for owner, (sent, received), left_ns in accounts
    ]
    return SavedTarget(
        SavedTimes(name, wall_offset_ns, polled_ns, stood_ns=None),
        source,
        SavedAccounts(unattributed, saved_accounts),
        interfaces,
    )


def _interface(
    stood_ns: int | None,
    device: str,
    info: Record,
    epoch: str,
    gone: bool,
    awaiting_zero: bool,
    billed: bool,
    owner: Record | None,
    base: Record,
    listed_as: Record,
    booked: Record,
    booked_ns: int,
    billed_elsewhere: bool | None,
    static: bool,
    name_due_ns: int | None,
    tracker: Record,
    grown_to: Record | None,
) -> SavedInterface:
    driver, alias, vif, speed = info
    share = Share(
        booked_ns=booked_ns,
        booked=Tally(*booked),
        billed=billed,
        billed_elsewhere=billed_elsewhere,
        owner=Owner(*owner) if owner else None,
        static=static,
        base_rx=base[0],
        base_tx=base[1],
        name_due_ns=name_due_ns,
        listed_as=tuple(Listing(name, since_ms, FOREVER_MS) for name, since_ms in listed_as),
    )
    return SavedInterface(
        device=device,
        epoch=epoch,
        tracker=_tracker(tracker, grown_to, stood_ns),
        share=share,
        info=Info(driver, alias, (vif[0], vif[1]) if vif else None, speed),
        gone=gone,
        awaiting_zero=awaiting_zero,
    )


def _tracker(saved: Record, grown_to: Record | None, stood_ns: int | None) -> TrackerState:
    time_ns, values, hints, totals, (ambiguous, resets, rejected, raised_to, owed, rx, tx) = saved
    offsets = tuple(map(sub, totals, numbers(values)))
    if grown_to:
        time_ns, values = max(time_ns, stood_ns or time_ns), grown_to
    state = TrackerState(
        time_ns,
        tuple(values),
        Hints(*hints),
        offsets,
        moved_ns=time_ns,
        limit=RateLimit(raised_to=raised_to),
        rates=Rates(time_ns),
        directions=(_direction(*rx), _direction(*tx)),
        ambiguous=ambiguous,
        resets=resets,
        rejected=rejected,
    )
    for side, direction in enumerate(state.directions):
        direction.present = values[BYTES + side] is not None
        if owed and owed[BYTES + side]:  # a step back, which growth had yet to make up
            debts = zip(values, owed, strict=True)
            level = Reading(
                time_ns, tuple(v if v is None else v - debt for v, debt in debts), state.hints
            )
            direction.former_levels = [
                FormerLevel(level, state.totals, direction.possibly_missed, DIP_STEPS)
            ]
    return state


def _direction(
    wraps: int, probably: int, possibly: int, if_narrow: int, _: int, width: Record, habits: Record
) -> Direction:
    learned = Width(*width)
    learned.evidence = learned.evidence and (learned.evidence[0], learned.evidence[1])
    _, peak_rate, _, _, _, octets, packets, spread, packets_usable = habits
    steady_steps = STEADY_STEPS if packets and spread <= STEADY_SPREAD else 0
    return Direction(
        width=learned,
        traffic=TrafficModel(peak_rate, peak_rate, octets, packets, steady_steps),
        packets_usable=packets_usable,
        wraps=wraps,
        probably_missed=probably,
        possibly_missed=possibly,
        possibly_if_narrow=if_narrow,
    )
