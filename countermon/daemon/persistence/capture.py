"""Turns the targets into saved state, and saved state into targets."""

import time
from collections.abc import Sequence

from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.core.reading import COUNTERS
from countermon.daemon import saved_state
from countermon.daemon.persistence import format_1
from countermon.daemon.saved_state import SavedGrowth, SavedState, SavedTarget, SavedTimes, encode
from countermon.daemon.target import Target
from countermon.store.records import Batch

GROWTH_COLUMNS = ("device", "moved_ns", *COUNTERS)


Lines = tuple[bytes, list[bytes], bytes]
"""The line of a target's times, those that seldom change, and the line of what has grown."""


def capture(target: Target) -> Lines:
    ledger, source = target.ledger, target.save_source()
    if ledger.saved is None:
        ledger.saved = encode(ledger.save())
    if target.saved_source is None or target.saved_source[0] != source:
        target.saved_source = source, encode(source)
    lines, grown = [target.saved_source[1], ledger.saved], []
    for series in (*target.series.values(), *target.gone.values()):
        state = series.tracker.state
        if series.saved is None:
            series.saved, series.saved_values = encode(series.save()), state.values
        elif series.saved_values is not state.values:
            grown.append((series.device, state.moved_ns, *state.values))
        lines.append(series.saved)
    times = SavedTimes(target.name, ledger.wall_offset_ns, target.polled_ns, target.stood_ns)
    return encode(times), lines, encode(SavedGrowth(GROWTH_COLUMNS, grown))


def decode(data: bytes) -> SavedState | None:
    """None if it is of no format that we know."""
    try:
        if data.startswith(format_1.OPENING):
            return format_1.decode(data)
        return saved_state.decode(data.splitlines())
    except (ValueError, TypeError, LookupError, AttributeError):
        return None


def restore_targets(
    targets: Sequence[Target], state: SavedState, same_boot: bool, at_zero: bool
) -> list[Batch]:
    """With `at_zero`, the exported counters restart while the stored usage goes on.

    Gives the last usage of saved targets that are read no more.
    """
    by_name, leftovers = {target.name: target for target in targets}, []
    for saved in state.targets:
        if saved.times.polled_ns is None:
            continue
        target = by_name.get(saved.times.name)
        if target and target.address == saved.source.address:
            _restore(target, saved, same_boot, at_zero)
            target.restore_source(saved.source, same_boot)
        else:
            dropped = Target(saved.times.name, Config(), lambda _: None)
            _restore(dropped, saved, same_boot, at_zero)
            dropped.book()
            leftovers.append(dropped.ledger.take_batch())
    return [batch for batch in leftovers if batch]


def _restore(target: Target, saved: SavedTarget, same_boot: bool, at_zero: bool) -> None:
    times, shift_ns = saved.times, 0
    polled_ns = times.polled_ns or 0
    if not same_boot:
        # Only the wall clock spans a reboot. If it is off, all that we saved is still pre-boot.
        shift_ns = min(times.wall_offset_ns - (time.time_ns() - now_ns()), -polled_ns)
    target.polled_ns = polled_ns + shift_ns
    target.ledger.wall_offset_ns = times.wall_offset_ns - shift_ns
    target.restart_at_zero = at_zero
    if not at_zero:
        target.ledger.restore(saved.accounts, shift_ns)
    grown = {device: (moved_ns, values) for device, moved_ns, *values in saved.grown.rows}
    for fields in saved.series:
        series, state = target.new_series(fields.device), fields.tracker
        if not fields.gone and fields.device in grown:
            moved_ns, values = grown[fields.device]
            state.grow_to(moved_ns, tuple(values))
        state.shift(shift_ns)
        series.restore(fields, shift_ns)
        series.awaiting_zero |= at_zero
        if series.gone_ns is None:
            if times.stood_ns is not None:
                series.tracker.stand_until(times.stood_ns + shift_ns)
            target.series[series.device] = series
            if series.owner:
                target.ledger.join(series, series.owner)
        elif not at_zero:
            target.gone[series.device] = series
