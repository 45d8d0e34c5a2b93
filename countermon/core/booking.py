"""Enters a judged step into the state. It decides nothing about the bytes."""

from collections.abc import Callable
from operator import add, sub

from countermon.core.events import CountedStep, Event
from countermon.core.evidence import Change
from countermon.core.explanations import (
    RESTARTED,
    RETURNED,
    SHIFTED,
    WENT_ON,
    Bounds,
    Case,
    hidden_wraps,
    is_stuck,
)
from countermon.core.former_levels import revise_levels
from countermon.core.learning import learn_traffic, observe_widths
from countermon.core.minor_counters import count_minor_counters
from countermon.core.physics import (
    HINT_LEAD_NS,
    LONGEST_CACHE_NS,
    NARROW_BITS,
    SMALLEST_PACKET_BYTES,
    WIDE_BITS,
)
from countermon.core.reading import BYTES, ERRORS, PACKETS, SIDE_NAMES, SIDES
from countermon.core.signals import Signal
from countermon.core.state import numbers
from countermon.core.width import Width

BoundsOf = Callable[[Change], Bounds]


class Booking:
    def __init__(self, case: Case, bounds_of: BoundsOf, certain: bool) -> None:
        """`certain`: that the counters went on is the only explanation left."""
        self._case, self._step, self._state = case, case.step, case.step.state
        self._likeliest, self._certain = case.likeliest, certain
        self.events: list[Event] = []
        # Anything may have passed in a direction that could not be read.
        self._least = [0] * len(SIDES)
        self._most = [case.step.cap * direction.present for direction in self._state.directions]
        for change in case.changes:
            self._least[change.side], self._most[change.side] = bounds_of(change)
        self._estimates = self._least.copy()
        self._wrapped = [False] * len(SIDES)

    @property
    def counted(self) -> CountedStep:
        step, restarted = self._step, self._likeliest is RESTARTED
        return CountedStep(step.old, step.new, restarted, (*self._wrapped,), (*self._estimates,))

    def enter(self) -> None:
        case, step, state = self._case, self._step, self._state
        before, counts = state.totals, self._counts()
        self._revise_widths()
        if self._likeliest is WENT_ON:
            self._note_ambiguity([self._learn(change) for change in case.changes])
        moved = [change for change in case.changes if change.old != change.new]
        if moved:
            self._note_movement(moved)
        if state.former_levels or self._likeliest is not WENT_ON:
            unbilled = [change for change in moved if change.fell or not self._is_billed(change)]
            revise_levels(case, before, unbilled)
        for side, direction in enumerate(state.directions):
            direction.possibly_missed += self._most[side] - self._least[side]
            direction.review_waiver()
        if case.survivors != [WENT_ON] or step.signal is not Signal.NONE:
            self._note_break()
            self._count_reconnects()
        if step.carrier_changes or step.new.hints.carrier != 0:
            state.moves_without_carrier = False
        elif moved and step.old.hints.carrier == 0 and self._likeliest is WENT_ON:
            state.moves_without_carrier = True
        state.time_ns, state.values, state.hints, state.age_ns = step.new
        state.offsets = tuple(map(sub, map(add, before, counts), numbers(step.new.values)))

    def _note(self, kind: str, message: str) -> None:
        self.events.append(Event(kind, message, self._step.old, self._step.new))

    def _is_billed(self, change: Change) -> bool:
        return self._least[change.side] == change.gain

    def _counts(self) -> list[int]:
        levels = {c.side: c.way_back.level for c in self._case.changes if c.way_back}
        counts = count_minor_counters(self._step, self._likeliest is RESTARTED, levels)
        counts[BYTES:ERRORS] = self._least
        for side in SIDES if self._likeliest is SHIFTED else ():
            if counts[PACKETS + side] * SMALLEST_PACKET_BYTES > counts[BYTES + side]:
                counts[PACKETS + side] = 0
        return counts

    def _revise_widths(self) -> None:
        step, state = self._step, self._state
        if step.old.hints.byte_columns != step.new.hints.byte_columns:
            for direction in state.directions:
                direction.width = Width()
        for change in self._case.changes:
            known = change.known
            if state.believed:
                known.width.note_value(change.old)  # the fast path does not
            if change.fell and self._likeliest is SHIFTED and not known.traffic.peak_rate:
                known.width = Width()  # with no step to vouch for it, the first value may be wrong
                known.width.conclude(step.settings)
            elif change.fell and self._likeliest is WENT_ON and self._is_billed(change):
                known.wraps += (change.old + change.gain - change.new) >> change.bits
                self._wrapped[change.side] = True
                if self._certain:
                    known.width.note_wrap(change.bits, change.old, change.new)
        # A value that nothing explains is no evidence, until the counter goes on from it.
        state.believed = self._likeliest is not SHIFTED
        if state.believed:
            self.events += observe_widths(state, step.settings, step.old, step.new)

    def _learn(self, change: Change) -> int:
        """From a direction that went on. Gives the number of wraps that may hide in it."""
        known, hidden, stuck = change.known, hidden_wraps(change), is_stuck(change)
        if stuck and not change.gain:
            if not known.stuck:
                self._note("stuck", f"{SIDE_NAMES[change.side]}_bytes is stuck at {change.new}")
            known.stuck, known.stuck_ns = True, self._step.new.time_ns
        known.frozen_steps += bool(change.packets and not change.gain)
        if self._is_billed(change):
            self._estimates[change.side] += learn_traffic(change, hidden)
        if self._certain and not stuck and change.bits == NARROW_BITS and not known.width.narrow:
            if known.driver_bits == WIDE_BITS:
                known.waived += hidden << NARROW_BITS
                self._most[change.side] -= hidden << NARROW_BITS
                return 0
            known.possibly_if_narrow += hidden << NARROW_BITS
        return hidden

    def _note_ambiguity(self, hidden: list[int]) -> None:
        state, most = self._state, max(hidden, default=0)
        if most:
            state.ambiguous += 1
            if not state.in_gap:
                self._note("gap", f"up to {most} wraps may hide between two readings")
        if most or self._step.old.values != self._step.new.values:
            state.in_gap = bool(most)

    def _note_movement(self, moved: list[Change]) -> None:
        case, step, state = self._case, self._step, self._state
        state.rates.add(step.new.time_ns - step.traffic_ns, step.new.time_ns, *self._estimates)
        state.moved_ns = step.new.time_ns
        if step.cached:
            state.before_move_ns = step.old.time_ns
        went_on = self._likeliest is WENT_ON
        if went_on and state.limit.learn(max(self._least), step.traffic_ns, step.cap):
            self._note("over_rate", "traffic is above max_rate; the limit was raised")
        for change in moved:
            change.known.frozen_steps, change.known.stuck = 0, False
            # A fall that was too doubtful to bill may yet have been a wrap at full speed.
            maybe = change.fell and WENT_ON in case.survivors and not self._is_billed(change)
            unrefuted = SHIFTED in case.survivors or (change.packets and not case.hinted)
            if maybe and unrefuted and 2 * change.gain > 1 << change.bits:
                change.known.suspect_ns = step.new.time_ns

    def _note_break(self) -> None:
        case, step, state = self._case, self._step, self._state
        if self._likeliest is RESTARTED:
            state.resets += 1
            state.restart_due_ns = None
            self._note("reset", "the counters started again from zero")
        elif step.carrier_changes % 2:  # it may have gone off, with the zeroing still to come
            state.restart_due_ns = step.new.time_ns + HINT_LEAD_NS
        elif step.cached and (case.hinted or (case.packets_fell and WENT_ON not in case.survivors)):
            state.restart_due_ns = step.new.time_ns + LONGEST_CACHE_NS
        if self._likeliest is SHIFTED:
            state.rejected += 1
            self._note("rejected", "a jump that no traffic explains was not counted")
        elif self._likeliest is RETURNED:
            self._note("rejected", "the counters are back at an old level, which was not counted")

    def _count_reconnects(self) -> None:
        case, step, reconnects = self._case, self._step, self._state.reconnects
        had_bytes = any(change.old for change in case.changes) or not step.silent_before
        by_hint_alone = bool(step.carrier_changes and RESTARTED in case.survivors and had_bytes)
        if not by_hint_alone and self._likeliest is not RESTARTED:
            reconnects.note_harmless(step.carrier_changes)
            return
        time_ns, flagged = step.new.time_ns, reconnects.frequent(step.new.time_ns)
        hinted_before = case.hinted and step.signal is Signal.NONE and not step.cached
        if not reconnects.note(time_ns, step.carrier_changes, hinted_before):
            return
        if self._likeliest is not RESTARTED:
            self._note("reconnect", "the carrier changed; a reconnect may have zeroed the counters")
        if not flagged and reconnects.frequent(time_ns):
            message = "restarts unusually often, and each restart can lose a poll's bytes"
            self._note("reconnects", message)
