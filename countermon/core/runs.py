"""The fast path for a recorded series: a run of plain steps is counted at once.

A step is plain if the rules would leave WENT_ON alone for it. Besides growth, that is a wrap of a
counter that has wrapped before, and a step with room for hidden wraps where none would be
estimated. A run ends before any other step, which the rules then judge. It leaves the state as
`booking.py` would, and a property test holds the two to the same results.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, compress, count, repeat
from operator import add, le, lt, ne, not_, rshift, sub, truediv

from countermon.core.estimate import OpenStep, is_unsuspected, packets_suggest_a_wrap
from countermon.core.evidence import SMALL_RISE, STALE_BYTES
from countermon.core.explanations import CHANCE_BYTES
from countermon.core.fast_path import nothing_in_doubt
from countermon.core.minor_counters import MOST_ERRORS
from countermon.core.physics import (
    ETHERNET_FRAME_BYTES,
    LARGEST_PACKET_BYTES,
    LONGEST_CACHE_NS,
    MOST_SKEW_BYTES,
    NARROW_BITS,
    NARROW_MODULUS,
    SKEW_NS,
    SMALLEST_PACKET_BYTES,
    TOP_VALUES,
    UNREACHABLE_VALUE,
    WIDE_BITS,
)
from countermon.core.reading import BYTES, PACKETS, SECOND_NS, SIDES
from countermon.core.series import Series
from countermon.core.settings import Settings
from countermon.core.state import TrackerState
from countermon.core.step import is_cached
from countermon.core.traffic import BURST
from countermon.core.width import LASTING_SHORTAGE

FEWEST_STEPS = 8
"""A shorter run would cost more to set up than it saves."""

UNSUSPECTED_PACKETS = NARROW_MODULUS // ETHERNET_FRAME_BYTES
"""So few packets in a step never suggest that a wrap hid in it."""


def may_run(state: TrackerState, settings: Settings, series: Series) -> bool:
    """Nothing is in doubt, and the series goes on under the same hints, with no cache."""
    values, due_ns = state.values, state.restart_due_ns
    return (
        nothing_in_doubt(state)
        and (due_ns is None or due_ns < state.time_ns)
        and series.hints == state.hints
        and not is_cached(settings, state.reading)
        and [each is None for each in series.columns] == [each is None for each in values]
        and any(values[BYTES + side] is not None for side in SIDES)
        # Packets that stand at zero beside bytes are not being counted at all.
        and not any(values[BYTES + side] and values[PACKETS + side] == 0 for side in SIDES)
    )


def take_run(state: TrackerState, settings: Settings, series: Series, start: int, end: int) -> int:
    """Count the plain steps with which these rows begin. Gives their number."""
    steps = _Steps(state, settings, series, start, end)
    sides = [_Side(steps, side) for side in SIDES if steps.columns[BYTES + side]]
    steps.fill_a_wrap.update(*(side.steps_that_fill_a_wrap() for side in sides))
    for side in sides:
        steps.count = side.learn_while_plain(steps.count)
    steps.count = _steps_confirmed(steps, sides)
    if steps.count:
        _book(steps, sides)
    return steps.count


def _first(flags: "map[bool]", otherwise: int) -> int:
    return min(next(compress(count(), flags), otherwise), otherwise)


def _rises(values: Sequence[int]) -> list[int]:
    return list(map(sub, values[1:], values))


class _Steps:
    """What both directions share. Step n leads from value n of a column to value n + 1."""

    def __init__(
        self, state: TrackerState, settings: Settings, series: Series, start: int, end: int
    ) -> None:
        self.state, self.settings = state, settings
        self.count = end - start  # of the steps that may yet be plain
        self.times_ns = [state.time_ns, *series.times_ns[start:end]]
        self.columns = [
            [value or 0, *column[start:end]] if column else []
            for value, column in zip(state.values, series.columns, strict=True)
        ]
        self.elapsed_ns = _rises(self.times_ns)
        self.shortest_ns, self.longest_ns = min(self.elapsed_ns), max(self.elapsed_ns)
        self.falls: set[int] = set()
        self.fill_a_wrap: set[int] = set()  # together with the next step, in either direction
        minor = dict(enumerate(self.columns))
        for side in SIDES:
            if values := minor.pop(BYTES + side):
                self.falls.update(compress(count(), map(lt, values[1:], values)))
                del minor[PACKETS + side]  # they are weighed against the bytes
        for values in minor.values():
            if values and values.count(values[0]) < len(values):
                sound = map(range(MOST_ERRORS + 1).__contains__, _rises(values))
                self.count = _first(map(ne, sound, repeat(True)), self.count)
        rx, tx = (self.columns[BYTES + side] or [0] * len(self.times_ns) for side in SIDES)
        self.moved = list(map(ne, rx[1:], rx))
        for step in compress(count(), map(not_, self.moved)):
            self.moved[step] = tx[step] != tx[step + 1]
        self.since_ns = self._since_ns()

    def _since_ns(self) -> list[int]:
        """When each step's traffic began. After a repeated value, it may be catching up."""
        moved_ns, times_ns = self.state.moved_ns, self.times_ns
        if self.settings.cache_ns == 0 or (moved_ns == times_ns[0] and all(self.moved)):
            return times_ns
        since_ns = []
        for old_ns, new_ns, moved in zip(times_ns, times_ns[1:], self.moved, strict=False):
            since_ns.append(moved_ns if old_ns - moved_ns <= LONGEST_CACHE_NS else old_ns)
            if moved:
                moved_ns = new_ns
        return since_ns


class _Side:
    """One direction of the steps. It changes no state until `book`."""

    def __init__(self, steps: _Steps, side: int) -> None:
        state = steps.state
        self._steps, self.side = steps, side
        self._known = state.directions[side]
        self._values, self._counts = steps.columns[BYTES + side], steps.columns[PACKETS + side]
        self.gains = _rises(self._values)
        self._packets = _rises(self._counts) or [0] * len(self.gains)
        self._wraps = sorted(step for step in steps.falls if self.gains[step] < 0)
        for step in self._wraps:
            self.gains[step] %= NARROW_MODULUS
        # Where the extremes settle a question, no step needs a look of its own.
        self._least_gain, self.most_gain = min(self.gains), max(self.gains)
        self._fewest_packets, self._most_packets = min(self._packets), max(self._packets)
        self._learned = 0
        self._traffic, self._estimator = self._known.traffic, self._known.estimator
        self._suspect_ns = self._known.suspect_ns
        self.unexpected: list[int] = []  # steps that would wait for one more reading
        self.hidden = self._room_for_wraps()
        steps.count = self._steps_within_physics(self._steps_of_usual_values(steps.count))

    def _steps_of_usual_values(self, most: int) -> int:
        """Up to a value that could be a failed read, or could teach something of the width."""
        values, counts, width = self._values, self._counts, self._known.width
        news = width.next_news(values[0], counts[0] if counts else 0, self._steps.settings)
        ceiling = min(news, UNREACHABLE_VALUE)
        if values[0] >= ceiling or values[0] in TOP_VALUES:
            return 0
        if max(values) >= ceiling or not TOP_VALUES.isdisjoint(values):
            odd = (value >= ceiling or value in TOP_VALUES for value in values[1:])
            most = _first(map(bool, odd), most)
        wraps_again = width.wrap_bits == width.bits == NARROW_BITS and not width.proven_wide
        least_per_packet = SMALLEST_PACKET_BYTES * (width.shortages < LASTING_SHORTAGE)
        for step in self._wraps:
            old, new = values[step : step + 2]
            least = counts[step + 1] * least_per_packet if counts else 0
            if not (wraps_again and least < new < old - STALE_BYTES and self.gains[step]):
                return min(step, most)
        return most

    def _steps_within_physics(self, most: int) -> int:
        """Up to one that is too fast, or whose bytes do not fit its packets."""
        per_ns = self._steps.state.limit.bytes_per_second / SECOND_NS
        gains, counts, times_ns = self.gains, self._packets, self._steps.elapsed_ns

        def fits(gain: int, packets: int, elapsed_ns: int) -> bool:
            return (
                gain + 1 <= per_ns * elapsed_ns
                and 0 <= packets * SMALLEST_PACKET_BYTES <= gain
                and (gain <= packets * LARGEST_PACKET_BYTES or not self._counts)
            )

        extremes = (self.most_gain, self._fewest_packets), (self._least_gain, self._most_packets)
        if all(fits(gain, packets, self._steps.shortest_ns) for gain, packets in extremes):
            return most
        return _first(map(not_, map(fits, gains, counts, times_ns)), most)

    def _room_for_wraps(self) -> list[int]:
        """How many could hide in each step, if it is plain."""
        steps, limit, bits = self._steps, self._steps.state.limit, self._known.width.bits
        if not limit.bytes_in(steps.longest_ns) >> bits:
            return [0] * len(self.gains)
        rate = limit.bytes_per_second  # for `bytes_in`, with no call
        room_in = {each: -(-rate * each // SECOND_NS) for each in set(steps.elapsed_ns)}
        rooms = map(room_in.__getitem__, steps.elapsed_ns)
        if not self._counts or self._fewest_packets * LARGEST_PACKET_BYTES >= max(room_in.values()):
            return list(map(rshift, map(sub, rooms, self.gains), repeat(bits)))
        skew = min(limit.bytes_in(SKEW_NS), MOST_SKEW_BYTES)
        return [
            ((held if (held := packets * LARGEST_PACKET_BYTES + skew) < room else room) - gain)
            >> bits
            for room, gain, packets in zip(rooms, self.gains, self._packets, strict=True)
        ]

    def steps_that_fill_a_wrap(self) -> Iterable[int]:
        if 2 * self.most_gain < NARROW_MODULUS or not self._counts:
            return ()
        pairs = map(add, self.gains, self.gains[1:])
        return compress(count(), map(le, repeat(NARROW_MODULUS), pairs))

    def _all_unsuspected(self) -> bool:
        if self._known.estimator.open:
            return False
        if not (self._most_packets and any(self.hidden)):
            return True
        # The model's size is a mean of these, so it stays between them.
        sizes = map(truediv, compress(self.gains, self._packets), filter(None, self._packets))
        size = max(self._known.traffic.packet_bytes, max(sizes))
        return is_unsuspected(self.most_gain, self._most_packets, NARROW_MODULUS, size)

    def learn_while_plain(self, most: int) -> int:
        """Let copies of the traffic model and estimator see the plain steps. Gives their number."""
        steps, width = self._steps, self._known.width
        traffic = self._traffic = replace(self._known.traffic)
        estimator = self._estimator = replace(self._known.estimator)
        self.unexpected, self._suspect_ns = [], self._known.suspect_ns
        narrow, modulus = width.narrow, 1 << width.bits
        learn, falls, fill_a_wrap = traffic.learn, steps.falls, steps.fill_a_wrap
        wide = width.bits == WIDE_BITS and width.proven_wide
        large = UNREACHABLE_VALUE if wide else CHANCE_BYTES
        spans_ns = steps.elapsed_ns
        if steps.since_ns is not steps.times_ns:
            spans_ns = list(map(sub, steps.times_ns[1:], steps.since_ns))
        to_check = repeat(0) if self._all_unsuspected() else self.hidden
        rows = zip(range(most), self.gains, self._packets, to_check, spans_ns, strict=False)
        for step, gain, packets, hidden, span_ns in rows:
            if gain > SMALL_RISE and gain > BURST * traffic.peak_rate * span_ns:
                break
            if (step in falls or gain > large) and not self._is_borne_out(step, span_ns):
                break
            if step in fill_a_wrap and self._may_end_at_a_bad_reading(step, span_ns):
                break
            if hidden and packets and gain >= NARROW_MODULUS:
                break
            if (
                hidden
                and packets > UNSUSPECTED_PACKETS
                and packets_suggest_a_wrap(packets, modulus, traffic)
            ):
                self._suspect_ns = steps.times_ns[step + 1]
            if (hidden or estimator.open) and narrow and packets:
                open_step = OpenStep(gain, packets, span_ns, modulus, hidden)
                now, earlier, suspected = estimator.add(open_step, traffic)
                if now or earlier:
                    self._learned = step + 1  # one too many, so `book` learns them again
                    return step
                if suspected:
                    self._suspect_ns = steps.times_ns[step + 1]
            elif gain:
                learn(gain, packets, span_ns)
        else:
            step = most
        self._learned = step
        return step

    def _is_borne_out(self, step: int, span_ns: int) -> bool:
        """For a large step, or one in which either direction fell."""
        traffic, gain, packets = self._traffic, self.gains[step], self._packets[step]
        if gain >= NARROW_MODULUS and not self._known.width.proven_wide:
            return False  # it may hold a false wrap
        same_size = traffic.same_size(gain, packets)
        if not gain or (same_size and traffic.steady):
            return True
        if (same_size or not self._counts) and traffic.same_pace(gain, span_ns):
            return True
        # It is not just what was expected. Then only packets that go on rule out a restart.
        self.unexpected.append(step)
        return bool(self._counts) and traffic.usual_rate(gain, span_ns)

    def _may_end_at_a_bad_reading(self, step: int, span_ns: int) -> bool:
        """Left out, its reading would take a wrap along. That way must look no more ordinary."""
        traffic, next_ns = self._traffic, self._steps.elapsed_ns[step + 1]
        gain, next_gain = self.gains[step : step + 2]
        straight = gain + next_gain - NARROW_MODULUS
        if not straight or traffic.same_pace(straight, span_ns + next_ns):
            return True
        return not (
            (traffic.usual_rate(gain, span_ns) or traffic.usual_size(gain, self._packets[step]))
            and (
                traffic.usual_rate(next_gain, next_ns)
                or traffic.usual_size(next_gain, self._packets[step + 1])
            )
        )

    def book(self, taken: int) -> int:
        """Enter the first steps. Gives what their wraps add to the total."""
        known, values = self._known, self._values
        if taken != self._learned:
            self.learn_while_plain(taken)
        known.traffic, known.estimator = self._traffic, self._estimator
        known.suspect_ns = self._suspect_ns
        known.width.note_value(max(values[: taken + 1]))
        lost = sum(self.gains[:taken]) - (values[taken] - values[0])
        known.wraps += lost >> NARROW_BITS
        for step in self._wraps:
            if step < taken:
                known.width.note_wrap(NARROW_BITS, values[step], values[step + 1])
        doubt = sum(self.hidden[:taken]) << known.width.bits
        if_narrow = known.width.bits == NARROW_BITS and not known.width.narrow
        if if_narrow and known.driver_bits == WIDE_BITS:
            known.waived += doubt
            self.hidden = []  # so no step counts as a gap
        else:
            known.possibly_missed += doubt
            known.possibly_if_narrow += doubt * if_narrow
        return lost


def _steps_confirmed(steps: _Steps, sides: list[_Side]) -> int:
    """The reading after an unexpected one must go on from it."""
    have_packets = all(steps.columns[PACKETS + side.side] for side in sides)
    for step in sorted(chain.from_iterable(side.unexpected for side in sides)):
        if not (have_packets and step + 1 < steps.count and steps.moved[step + 1]):
            return min(step, steps.count)
    return steps.count


def _book(steps: _Steps, sides: list[_Side]) -> None:
    state, taken = steps.state, steps.count
    offsets, gains = list(state.offsets), [[0] * taken] * len(SIDES)
    for side in sides:
        offsets[BYTES + side.side] += side.book(taken)
        gains[side.side] = side.gains
    if steps.since_ns is steps.times_ns and all(steps.moved):
        state.rates.add_many(steps.times_ns[: taken + 1], steps.elapsed_ns[:taken], *gains)
        state.moved_ns = steps.times_ns[taken]
    else:
        moves = zip(steps.since_ns, steps.times_ns[1 : taken + 1], *gains, strict=False)
        for since_ns, time_ns, rx, tx in compress(moves, steps.moved):
            state.rates.add(since_ns, time_ns, rx, tx)
            state.moved_ns = time_ns

    def values_at(row: int) -> tuple[int | None, ...]:
        return tuple([column[row] if column else None for column in steps.columns])

    gaps = set[int]().union(*(compress(range(taken), side.hidden) for side in sides))
    state.ambiguous += len(gaps)
    for step in reversed(range(taken)) if gaps or state.in_gap else ():
        if step in gaps or values_at(step) != values_at(step + 1):
            state.in_gap = step in gaps
            break
    state.time_ns, state.values = steps.times_ns[taken], values_at(taken)
    state.offsets = tuple(offsets)
