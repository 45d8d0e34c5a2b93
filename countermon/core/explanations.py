"""Decides what a reading adds to the total and to the upper bound. The promise rests on this file.

A reading has one of five explanations:

    WENT_ON    The counters went on. A fall is then a wrap, and `Change.gain` is the true rise.
    RESTARTED  They started again from zero.
    RETURNED   They are back at a level that they left earlier, in what proves a long fault.
    SHIFTED    They moved to a new level, and no traffic took them there.
    bad        The reading is wrong, and a later one goes on from the one before it.

Each rule below is true if it rules its explanation out, and is named for the assumption that lets
it. The total gains the least that any survivor allows, and the upper bound the most. So the truth
lies between them as long as the true explanation survives. The file has three parts: the rules,
what each explanation allows, and bad readings, which only `readings_to_wait` keeps open at all.

`evidence.py` says what it takes for a step to be borne out. docs/correction.md lists the
assumptions, and a test holds that list to the rules here.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from countermon.core.evidence import CLOSE, NONE, ROUGH, Change, Support, is_stale
from countermon.core.minor_counters import minor_counters_are_sound
from countermon.core.physics import LARGEST_PACKET_BYTES, NARROW_BITS, NARROW_MODULUS, TOP_VALUES
from countermon.core.signals import Signal
from countermon.core.step import Step
from countermon.core.traffic import SAME_PACE, SAME_SIZE

MOST_WAITING = 5
"""A doubtful reading waits for this many later ones. A real router's dip took five to end."""

STEPS_TO_FILL = 16
"""Any value is near some power of two. A width such as 40 bits is believed from the rate alone
only if it takes this many steps to fill."""

STUCK_STEPS = 3
"""Bytes that stand still through this many steps with packets are stuck."""

TORN_BYTES = 1 << 20
"""Behind a cache, bytes may run this far ahead of their packets and still be bound by them."""

CHANCE_BYTES = NARROW_MODULUS // 4
"""A burst that passes 2^32 lands this far above its start by chance, one time in four."""

BURST_STEPS = 3
"""A burst proves itself in this many steps. One bad reading can spoil only two."""

STEADY_TRAFFIC_STEPS = MOST_WAITING + 1
"""One pace for this long needs no usual packet size to be compared with."""


class Explanation(Enum):
    WENT_ON = "went on"
    RESTARTED = "restarted"
    RETURNED = "returned"
    SHIFTED = "shifted"


WENT_ON, RESTARTED, RETURNED, SHIFTED = Explanation


class Case:
    """A step, the evidence on each of its directions, and the explanations that survive."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.changes = [Change(step, side, *p) for side, p in enumerate(step.byte_pairs) if p]
        self.fallen = [change for change in self.changes if change.fell]
        self.packets_fell = any(change.packets_fell for change in self.changes)
        self.misread = any(change.misread for change in self.changes)
        self.hinted = step.signal is not Signal.NONE or step.hint_nearby(
            [change.side for change in self.fallen]
        )
        self.survivors: list[Explanation] = []
        for explanation, rules in RULES.items():  # a rule may ask which survived before its own
            if not any(rule(self) for rule in rules):
                self.survivors.append(explanation)

    @property
    def narrow(self) -> bool:
        return any(direction.width.narrow for direction in self.step.state.directions)

    @property
    def sound(self) -> bool:
        """No counter is missing, and the errors and drops make sense."""
        return self.step.complete and minor_counters_are_sound(self.step)

    @property
    def possible(self) -> bool:
        """A source without faults could have shown this."""
        return WENT_ON in self.survivors or RESTARTED in self.survivors

    @property
    def restart_announced(self) -> bool:
        """A hint says so. A stall gives one too, so the fall must not look like anything else."""
        if self.step.signal is Signal.NEW_INTERFACE:
            return True
        return self.hinted and any(
            not is_stale(change.old, change.new)
            and (self.step.cached or not change.packets_carry_on)
            for change in self.changes
            if change.fell or (change.packets_fell and not self.step.cached)
        )

    @property
    def restart_borne_out(self) -> bool:
        """By a hint, or because every counter is as low as one step's traffic would leave it."""
        fell = bool(self.fallen) or (self.packets_fell and not self.step.cached)
        return self.restart_announced or (fell and all(change.regrew for change in self.changes))

    @property
    def likeliest(self) -> Explanation:
        """What the step is reported as, and learned from."""
        if self.survivors == [WENT_ON, RESTARTED]:
            return RESTARTED if self.fallen and self.restart_borne_out else WENT_ON
        return RETURNED if RETURNED in self.survivors else self.survivors[-1]


# Rules against WENT_ON.


def traffic_stays_under_max_rate(case: Case) -> bool:
    """An absurd value is no traffic. Packets or the steps around may still prove a faster link."""
    return any(change.gain > case.step.reach and not change.support for change in case.changes)


def bytes_come_in_packets(case: Case) -> bool:
    """A stale value on an idle link would be a wrap of 4 GiB in no packets at all.

    A rise at the usual rate is excused, for the packet count may have stopped. So is any step
    behind a cache, which may refresh the two at different times.
    """
    return not case.step.cached and any(
        change.has_packets
        and change.gain > change.packet_room(change.packets)
        and (change.fell or (change.known.traffic.packets and not change.by_rate(change.gain)))
        for change in case.changes
    )


def packet_counts_do_not_leap(case: Case) -> bool:
    """After a restart the packet count seems to have wrapped, by billions of packets."""
    return any(change.packets_leap for change in case.changes)


def wide_counters_wrap_only_at_their_top(case: Case) -> bool:
    """Any fall of a 64-bit counter could pass for a wrap at a lower width, so that takes proof.

    It happens with a 40-bit counter, with more queues than were assumed, and with an agent that
    stops widening a sum.
    """

    def proven(change: Change) -> bool:
        if change.bits > NARROW_BITS:
            seldom = change.gain * STEPS_TO_FILL <= 1 << change.bits
            return bool(change.support) and (change.packets_carry_on or seldom)
        one_queue = change.old - change.new < NARROW_MODULUS and not change.regrew
        return change.support is CLOSE and (one_queue or change.by_packets(change.gain) is CLOSE)

    return any(c.bits < c.known.width.bits and not proven(c) for c in case.fallen)


def new_interfaces_start_at_zero(case: Case) -> bool:
    """Unless it has only risen, to more than it can have counted. Then it is the old one."""
    new = case.step.signal is Signal.NEW_INTERFACE
    return new and (bool(case.fallen) or not regrowth_stays_under_max_rate(case))


def a_hint_and_a_fall_are_a_restart(case: Case) -> bool:
    """A wrap that nothing bears out does not also happen to meet a hint.

    It stays if the restart would bill more, and nothing bears that much out either.
    """
    unexplained = any(
        not (change.support or change.packets_carry_on)
        and (change.new <= change.gain or change.regrew)
        for change in case.fallen
    )
    return case.hinted and unexplained and not regrowth_stays_under_max_rate(case)


# Rules against RESTARTED.


def restarts_show(case: Case) -> bool:
    """As a fall of the bytes or the packets, or as a hint. A carrier change is one for a vif."""
    only_flapped = case.step.carrier_changes and case.step.new.hints.is_vif == 0
    return not (case.fallen or case.packets_fell or (case.hinted and not only_flapped))


def regrowth_stays_under_max_rate(case: Case) -> bool:
    """A restart zeroes every counter, so each must have been counted within the step."""
    step = case.step
    return any(
        change.new > step.reach and not change.known.traffic.usual_rate(change.new, step.traffic_ns)
        for change in case.changes
    )


def regrowth_comes_in_packets(case: Case) -> bool:
    """Old bytes beside packets of zero were read just before the zeroing, not counted since."""
    return not case.step.cached and any(
        change.has_packets and change.new > change.new_packets * LARGEST_PACKET_BYTES
        for change in case.changes
        if not change.fell
    )


def a_wrap_that_is_borne_out_is_no_restart(case: Case) -> bool:
    """Otherwise no wrap would be exact. The more that speaks for a restart, the more it takes."""
    wrapped = WENT_ON in case.survivors and (case.fallen or case.packets_fell)
    if not wrapped or not all(change.support for change in case.fallen):
        return False
    if case.hinted:  # it may be a stall in the step of a wrap
        by_size = all(change.by_packets(change.gain) is CLOSE for change in case.fallen)
        return bool(case.fallen) and by_size and not case.restart_borne_out
    if case.packets_fell:
        return all(change.packets_wrapped for change in case.changes if change.packets_fell)
    would_hint = case.step.new.hints.carrier_changes is not None
    would_show = would_hint or (case.narrow and all(change.has_packets for change in case.fallen))
    if would_show and not case.misread:
        return True
    if all(change.support is CLOSE for change in case.changes):
        return True
    if len(case.fallen) > 1 and not any(change.carries_on for change in case.changes):
        return False
    return not case.restart_borne_out or all(c.modest_wrap for c in case.changes if c.old)


def nothing_regrows_without_carrier(case: Case) -> bool:
    """A link that has just gone off shows its old count or zero, and zero is nothing to lose."""
    step = case.step
    if step.carrier_changes != 1 or not any(change.new for change in case.changes):
        return False
    went_off = step.new.hints.carrier == 0 and not case.fallen
    return went_off or not any(change.old for change in case.changes)


def reboots_do_not_land_on_the_old_level(case: Case) -> bool:
    """An agent that restarts alone leaves a large counter within 1% above where it was.

    A guest can aim for that, so a carrier change gets no such credit.
    """
    return (
        case.step.signal is Signal.AGENT
        and case.survivors == [WENT_ON]
        and not (case.fallen or case.packets_fell)
        and any(change.old >= 1 << 30 and change.gain * 100 < change.old for change in case.changes)
    )


# The rule against RETURNED.


def faults_end_soon(case: Case) -> bool:
    """A former level is forgotten once the counter has moved on from the new one for a while."""
    return not any(change.way_back for change in case.changes)


# Rules against SHIFTED, which is always possible and bills next to nothing.


def what_is_borne_out_is_no_fault(case: Case) -> bool:
    """A fault does not pass for an ordinary wrap, return or restart."""
    onward = WENT_ON in case.survivors or RETURNED in case.survivors
    if onward and all(change.support or change.way_back for change in case.changes):
        return True
    shown = case.hinted or case.packets_fell or not any(change.packets for change in case.fallen)
    return RESTARTED in case.survivors and shown and case.restart_borne_out


def growth_is_its_own_evidence(case: Case) -> bool:
    """A burst needs no more proof, unless it may be the climb out of a dip or a failed read."""
    return WENT_ON in case.survivors and all(
        change.support or not (change.fell or change.dip or change.misread or change.false_wrap)
        for change in case.changes
    )


RULES: dict[Explanation, tuple[Callable[[Case], bool], ...]] = {
    WENT_ON: (
        traffic_stays_under_max_rate,
        bytes_come_in_packets,
        packet_counts_do_not_leap,
        wide_counters_wrap_only_at_their_top,
        new_interfaces_start_at_zero,
        a_hint_and_a_fall_are_a_restart,
    ),
    RESTARTED: (
        restarts_show,
        regrowth_stays_under_max_rate,
        regrowth_comes_in_packets,
        a_wrap_that_is_borne_out_is_no_restart,
        nothing_regrows_without_carrier,
        reboots_do_not_land_on_the_old_level,
    ),
    RETURNED: (faults_end_soon,),
    SHIFTED: (what_is_borne_out_is_no_fault, growth_is_its_own_evidence),
}


# What each explanation allows in one direction: the least bytes, and the most.

Bounds = tuple[int, int]


def bounds(case: Case, change: Change) -> Bounds:
    """The cheapest survivor gives the total, and the dearest the upper bound."""
    lows, highs = zip(*(_ALLOWED[each](case, change) for each in case.survivors), strict=True)
    return min(lows), max(*lows, *highs)


def _went_on(_: Case, change: Change) -> Bounds:
    if is_stuck(change):
        return change.gain, _room(change, change.gain, change.packets)
    return change.gain, change.gain + (hidden_wraps(change) << change.bits)


def _restarted(case: Case, change: Change) -> Bounds:
    # A direction that does not show the restart may have been read before it.
    shows_it = (change.fell or case.hinted or case.packets_fell) and not change.carries_on
    shows_it = shows_it or (case.step.signal is Signal.NEW_INTERFACE and not case.fallen)
    least = change.new if shows_it else min(change.new, change.gain)
    if not case.step.silent_before:
        return least, case.step.cap  # what passed before the zeroing is lost
    room = _room(change, change.new, change.new_packets) if change.new else 0
    return least, change.new + (max(room - change.new, 0) >> change.bits << change.bits)


def _returned(case: Case, change: Change) -> Bounds:
    step, back = case.step, change.way_back
    if back is None:  # the fault was the other direction's
        return (_went_on if WENT_ON in case.survivors else _shifted)(case, change)
    return back.unbilled, max(step.cap, back.unbounded)


def _shifted(case: Case, change: Change) -> Bounds:
    """An ordinary rise still counts: the fault is the other direction's, or only took some away."""
    if change.way_back:
        return _returned(case, change)
    if change.false_wrap:
        return change.gain - NARROW_MODULUS, case.step.cap
    ordinary = (change.unremarkable or change.support is CLOSE) and not change.misread
    leapt = change.gain > case.step.reach or (change.packets_leap and not change.packets_fell)
    return change.gain if ordinary and not (change.fell or leapt) else 0, case.step.cap


_ALLOWED = {WENT_ON: _went_on, RESTARTED: _restarted, RETURNED: _returned, SHIFTED: _shifted}


def hidden_wraps(change: Change) -> int:
    """How many more wraps the step has room for, if the counter went on."""
    return max(_room(change, change.gain, change.packets) - change.gain, 0) >> change.bits


def _room(change: Change, octets: int, packets: int) -> int:
    """The rate limit bounds a step. So do its packets, where they are in step with its bytes."""
    step, by_packets = change.step, change.packet_room(packets)
    if not step.cached:
        in_step = octets <= by_packets
    elif octets or packets:
        in_step = change.known.traffic.usual_size(octets - TORN_BYTES, packets)
    else:
        return 0  # the step that catches up has room for this time too
    return min(step.cap, by_packets) if change.has_packets and in_step else step.cap


def is_stuck(change: Change) -> bool:
    """It stopped instead of wrapping, so any number of bytes may be missing."""
    frozen = change.packets and not change.gain and change.known.frozen_steps + 1 >= STUCK_STEPS
    return bool(frozen) or (change.new in TOP_VALUES and not change.fell)


# The fifth explanation: bad readings.


def readings_to_wait(case: Case) -> int:
    """For how many later readings it stays open that this one is bad."""
    if SHIFTED in case.survivors or not case.step.complete:
        return MOST_WAITING
    if case.step.faithful or (case.restart_announced and RESTARTED in case.survivors):
        return 0
    if WENT_ON not in case.survivors or case.misread:
        return MOST_WAITING
    first_wrap = case.fallen and not (case.narrow and case.survivors == [WENT_ON])
    if first_wrap or not all(change.support for change in case.changes):
        return MOST_WAITING
    expected = all(map(_is_expected, case.changes))
    return 0 if expected and minor_counters_are_sound(case.step) else 1


def _is_expected(change: Change) -> bool:
    """A large burst on a narrow counter is not: it may be a stale value from before a wrap."""
    large = change.gain > CHANCE_BYTES and change.bits <= NARROW_BITS
    burst = large and not change.by_rate(2 * change.gain)
    return change.support is CLOSE or (bool(change.unremarkable) and not (change.fell or burst))


class Detour(NamedTuple):
    """Two ways to a later reading: straight, as if those between were bad, or through them."""

    straight: Case
    through: Sequence[Case]
    opening: Sequence[Case]  # the first STEADY_TRAFFIC_STEPS of the way through and on, if known

    @property
    def were_bad(self) -> bool:
        return not any(rule(self) for rule in BAD_READING_RULES)

    @property
    def needs_more_readings(self) -> bool:
        """So far it may be the start of steady traffic."""
        return len(self.opening) < STEADY_TRAFFIC_STEPS and self.keeps_pace(len(self.opening))

    @property
    def disputed(self) -> list[Change]:
        """The straight way, in the directions where the way through adds a wrap."""
        return [change for change in self.straight.changes if self.extra_bytes(change)]

    def first_steps(self, count: int, side: int) -> list[Change]:
        return [c for case in self.opening[:count] for c in case.changes if c.side == side]

    def keeps_pace(self, steps: int) -> bool:
        """In each disputed direction, the way through begins with so many steps at one pace."""
        runs = [self.first_steps(steps, change.side) for change in self.disputed]
        return bool(runs) and all(len(run) == steps and _is_steady_traffic(run) for run in runs)

    def bounds(self, change: Change) -> Bounds:
        """If they were bad. The way through stays in the upper bound for as long as it survives."""
        least, most = bounds(self.straight, change)
        if not a_return_ends_the_doubt(self):
            highs = (bounds(case, c)[1] for case, c in self._steps_of(change.side))
            most = max(most, min(sum(highs), self.straight.step.cap))
        return least, most

    def extra_bytes(self, change: Change) -> int | None:
        """What the way through adds if the counters went on all along; None if they cannot have."""
        if not all(WENT_ON in case.survivors and case.sound for case in self.through):
            return None
        return sum(c.gain for _, c in self._steps_of(change.side)) - change.gain

    def _steps_of(self, side: int) -> list[tuple[Case, Change]]:
        return [(case, c) for case in self.through for c in case.changes if c.side == side]


def bad_readings_end_at_the_old_level(detour: Detour) -> bool:
    """The counters go on from the last good reading, as if the bad ones had not been."""
    straight = detour.straight
    return not (straight.likeliest is WENT_ON and straight.changes and straight.sound)


def readings_on_the_way_are_good(detour: Detour) -> bool:
    """Leaving them out would change nothing."""
    same = all(detour.extra_bytes(change) == 0 for change in detour.straight.changes)
    return same and not detour.through[0].misread


def restarts_are_no_bad_readings(detour: Detour) -> bool:
    """Straight past a real restart, the counter seems to have wrapped. That would bill 4 GiB.

    But after a real restart the packets are not back on their old line. Nor does the counter fall
    again at once, to just where its old pace would have taken it.
    """
    fallen, fell_again = detour.straight.fallen, {c.side for c in detour.through[-1].fallen}
    back_in_line = all(
        c.packets_back_in_line
        or (not c.has_packets and c.side in fell_again and c.support is CLOSE)
        for c in fallen
    )
    return bool(fallen) and any(
        RESTARTED in case.survivors
        and (case.hinted or (not back_in_line and (case.packets_fell or case.restart_borne_out)))
        for case in takewhile(lambda case: case.possible, detour.through)
    )


def bad_readings_do_not_end_at_another(detour: Detour) -> bool:
    """A second bad value can lie where a wrap would put the counter.

    So can a counter that goes on from a new level: over enough steps, any wrap has the usual pace.
    """
    straight, (first, *rest), _ = detour
    plainly_bad = first.misread or WENT_ON not in first.survivors
    just_one = len(rest) == 1 and (plainly_bad or straight.narrow)
    goes_on = {c.side for c in rest[-1].changes if c.old < c.new and c.by_rate(c.gain) is CLOSE}
    return any(
        c.misread or not (c.support is CLOSE or just_one) or (c.side in goes_on and not c.packets)
        for c in straight.fallen
    )


def ordinary_steps_are_no_bad_readings(detour: Detour) -> bool:
    """The straight way must be more ordinary than the step away, or than the step back.

    If only the step back is odd, its own reading may be the bad one. It is if the steps before it
    were just as expected, and there were several or it merely repeats the old values.
    """
    straight, (first, *between, last), _ = detour
    if not first.sound or (SHIFTED in first.survivors and WENT_ON not in first.survivors):
        return False
    support = min(change.unremarkable for change in straight.changes)
    if first.misread and all(change.support for change in straight.changes):
        support = max(support, ROUGH)
    ordinary = partial(_ordinary, by_packets=not first.packets_fell)
    if between or straight.step.new.values == straight.step.old.values:
        ahead = (first, *between)
        if all(ordinary(case) is CLOSE and all(c.gain for c in case.changes) for case in ahead):
            return True
    return support <= min(ordinary(first), ordinary(last))


def bursts_are_no_bad_readings(detour: Detour) -> bool:
    """After a burst, a wrap or a restart may bring the counter near its old level by chance.

    A bad run goes down and comes back up, or the other way. And it ends nearer than chance would.
    """
    first, *between, last = detour.through
    if first.misread or not first.sound or not first.possible:
        return False
    by_chance = any(change.gain > CHANCE_BYTES for change in detour.disputed)
    return not (first.fallen or last.fallen or first.packets_fell) or (bool(between) and by_chance)


def lasting_bursts_are_no_bad_readings(detour: Detour) -> bool:
    """Two steps of just over half a wrap look like a bad reading in light traffic.

    But a bad value would hardly give its two steps, and a third, one pace and one packet size.
    Two by turns might, so the straight way must be known to lack the usual size.
    """
    return detour.keeps_pace(BURST_STEPS) and all(
        _have_one_usual_size(detour.first_steps(BURST_STEPS, c.side))
        and c.known.traffic.packets
        and not c.known.traffic.same_size(c.gain, c.packets)
        for c in detour.disputed
    )


def steady_traffic_is_no_bad_readings(detour: Detour) -> bool:
    """Bad values hardly keep one pace through all the readings that may be waited for.

    Single ones by turns can, if they are half a wrap off; without them the traffic is as before.
    """
    _, *between, _ = detour.through
    as_before = any(c.usual_is_confirmed and _is_as_before(c) for c in detour.disputed)
    by_turns = as_before and not between
    return detour.keeps_pace(STEADY_TRAFFIC_STEPS) and not by_turns


BAD_READING_RULES: tuple[Callable[[Detour], bool], ...] = (
    bad_readings_end_at_the_old_level,
    readings_on_the_way_are_good,
    restarts_are_no_bad_readings,
    bad_readings_do_not_end_at_another,
    ordinary_steps_are_no_bad_readings,
    bursts_are_no_bad_readings,
    lasting_bursts_are_no_bad_readings,
    steady_traffic_is_no_bad_readings,
)


def a_return_ends_the_doubt(detour: Detour) -> bool:
    """This one is against the way through, where only bad readings explain it.

    It stays if it may be a sum that lost a small member, or if a restart may lie among them.
    """
    straight, (first, *between, last), _ = detour
    left_first = first.fallen and not first.misread and _ordinary(last, by_packets=False)
    left_last = between and first.possible and last.fallen and not last.misread
    restart_between = between and not regrowth_stays_under_max_rate(straight)
    possible = (first.possible and last.possible) or left_first or left_last or restart_between
    return not (possible and first.step.complete)


def _is_steady_traffic(changes: Sequence[Change]) -> bool:
    """The steps have one pace, and packets that can hold their bytes."""
    sound = all(c.packets and c.carried and not (c.packets_fell or c.misread) for c in changes)
    # A wrong value may come again. Traffic brings one back only in exactly equal steps.
    all_new = len({changes[0].old, *(c.new for c in changes)}) > len(changes)
    equal = len({c.gain for c in changes}) == 1
    rates = [c.gain / max(c.step.traffic_ns, 1) for c in changes]
    return sound and (all_new or equal) and max(rates) < SAME_PACE * min(rates)


def _have_one_usual_size(changes: Sequence[Change]) -> bool:
    sizes = [c.gain / c.packets for c in changes]
    return all(c.by_packets(c.gain) for c in changes) and max(sizes) < (1 + SAME_SIZE) * min(sizes)


def _is_as_before(change: Change) -> bool:
    """It has the pace of the steps before it, and their packet size as far as they had one."""
    usual, octets, packets = change.known.traffic, change.gain, change.packets
    roughly = usual.fills(octets, packets) and usual.usual_size(octets, packets)
    sized = usual.same_size(octets, packets) if usual.steady else roughly
    return sized and usual.same_pace(octets, change.step.traffic_ns)


def _ordinary(case: Case, by_packets: bool) -> Support:
    """How ordinary a step from or to a doubtful reading is."""
    if case.sound and RESTARTED in case.survivors and case.restart_borne_out:
        return ROUGH
    if not case.sound or WENT_ON not in case.survivors or case.misread:
        return NONE

    def ordinary(change: Change) -> Support:
        vouched = change.fell or (by_packets and change.by_packets(change.gain))
        return max(change.by_rate(change.gain), change.support if vouched else NONE)

    return min(map(ordinary, case.changes), default=NONE)
