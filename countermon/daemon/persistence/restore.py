"""Gives saved state back to the targets."""

import time
from collections.abc import Sequence
from dataclasses import replace

from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.core.tracker import Tracker
from countermon.daemon.interface import Interface
from countermon.daemon.outages import most_since
from countermon.daemon.persistence import format_1, saved_state
from countermon.daemon.persistence.saved_state import SavedInterface, SavedState, SavedTarget
from countermon.daemon.target import Target
from countermon.daemon.week_peaks import WeekPeaks
from countermon.store.records import Batch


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
        target = by_name.get(saved.times.name)
        wanted = target and (saved.times.polled_ns is None or target.can_resume(saved.source))
        target = target if target and wanted else _stand_in(saved)
        target.outages.silent = saved.times.silent
        target.outages.added_ms = saved.times.added_ms or target.outages.added_ms
        if saved.times.polled_ns is not None:
            _restore(target, saved, same_boot, at_zero)
            if wanted:
                target.restore_source(saved.source, same_boot)
                target.host.restore(saved.host, target.interfaces.present.values())
        if not wanted:
            target.drop()
            leftovers.append(target.outbox.take())
    return [batch for batch in leftovers if batch]


def _stand_in(saved: SavedTarget) -> Target:
    """For a saved target that only has to be booked to its end."""
    config = Config()
    if rates := [each.tracker.limit.configured for each in saved.interfaces]:
        config = replace(config, max_bytes_per_second=max(rates) or config.max_bytes_per_second)
    return Target(saved.times.name, config, lambda _: None)


def close_late_state(state: SavedState, same_boot: bool, until_ns: int) -> list[Batch]:
    """For state that could be read only after the targets had started afresh, at `until_ns`.

    Gives its last usage, and puts all that can have passed since then into the upper bounds.
    """
    batches = []
    for saved in state.targets:
        if saved.times.polled_ns is None:
            continue
        old = _stand_in(saved)
        _restore(old, saved, same_boot, at_zero=False)
        old.book()
        for interface in old.interfaces.present.values():
            tracker = interface.tracker
            tracker.finish()
            last_ns = min(tracker.state.time_ns, until_ns)
            old.accounts.book(interface, last_ns)
            if interface.share.billed:
                doubt = most_since(interface, last_ns, until_ns)
                old.accounts.enter(interface, last_ns, until_ns, doubt, last_ns)
        batches.append(old.outbox.take())
    return [batch for batch in batches if batch]


def _restore(target: Target, saved: SavedTarget, same_boot: bool, at_zero: bool) -> None:
    times, polled_ns, shift_ns = saved.times, saved.times.polled_ns or 0, 0
    if not same_boot:
        # Only the wall clock spans a reboot. If it is off, all that we saved is still pre-boot.
        shift_ns = min(times.wall_offset_ns - (time.time_ns() - now_ns()), -polled_ns)
    target.schedule.polled_ns = polled_ns + shift_ns
    target.outbox.wall_offset_ns = times.wall_offset_ns - shift_ns
    target.restart_at_zero = at_zero
    target.clock_steady_since_ns = times.clock_steady_since_ns if same_boot else None
    if not at_zero:
        target.accounts.former_unattributed = saved.accounts.unattributed
        for account in saved.accounts.accounts:
            account.left_ns += shift_ns
            target.accounts.by_key[account.owner.guest, account.owner.nic] = account
    grown = {device: (moved_ns, tuple(values)) for device, moved_ns, *values in saved.grown.rows}
    for fields in saved.interfaces:
        if not fields.gone and fields.device in grown:
            fields.tracker.grow_to(*grown[fields.device])
        interface = _interface(fields, Tracker(target.settings_for(fields.device)), shift_ns)
        interface.awaiting_zero |= at_zero
        if not fields.gone:
            if times.stood_ns is not None:
                interface.tracker.stand_until(times.stood_ns + shift_ns)
            target.interfaces.add(interface)
            target.accounts.resume(interface)
        elif not at_zero:
            target.interfaces.gone[interface.device] = interface


def _interface(saved: SavedInterface, tracker: Tracker, shift_ns: int) -> Interface:
    """`shift_ns` turns the saved times into today's."""
    state, share = saved.tracker, saved.share
    state.shift(shift_ns)
    tracker.restore(state)
    share.booked_ns += shift_ns
    if share.name_due_ns is not None:
        share.name_due_ns += shift_ns
    if share.arrived_ns is not None:
        share.arrived_ns += shift_ns
    share.gaps_from_ns = tuple(each + shift_ns for each in share.gaps_from_ns)
    interface = Interface(
        device=saved.device,
        tracker=tracker,
        share=share,
        hints=tracker.latest.hints,
        info=saved.info,
        epoch=saved.epoch,
        week=WeekPeaks(saved.peaks) if saved.peaks else None,
        awaiting_zero=saved.awaiting_zero,
        gone_ns=state.time_ns if saved.gone else None,
    )
    interface.history.add(*interface.mark(state.time_ns))
    return interface
