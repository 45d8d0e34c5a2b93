"""Turns one interface's readings into totals.

Plain growth takes the fast path. Any other reading is judged by `explanations.py`. If it may be
bad, it waits for later readings: until the counters go on as if it had not been, or until enough
have come to judge it by. `run`, `check` and `analyze` all use this class, so they cannot disagree.

Only `update` and its like change a tracker. Reading `state` never does.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from operator import neg, sub

from countermon.core.booking import Booking, BoundsOf
from countermon.core.events import CountedStep, Event
from countermon.core.explanations import (
    STEADY_TRAFFIC_STEPS,
    WENT_ON,
    Case,
    Detour,
    a_return_ends_the_doubt,
    bounds,
    readings_to_wait,
)
from countermon.core.fast_path import FastPath
from countermon.core.learning import observe_widths
from countermon.core.physics import LATE_VALUE_NS, LONGEST_CACHE_NS, NARROW_BITS, TOP_VALUES
from countermon.core.rate_limit import RateLimit
from countermon.core.rates import new_rates
from countermon.core.reading import BYTES, ERRORS, Reading, Values
from countermon.core.runs import FEWEST_STEPS, may_run, take_run
from countermon.core.series import Series
from countermon.core.settings import Settings
from countermon.core.signals import Signal, restart_signal
from countermon.core.state import TrackerState, numbers
from countermon.core.step import Step, is_cached
from countermon.core.width import Width

REPEATS = 2
"""A doubtful value is judged once it has repeated this often: more of it would tell nothing."""

MOST_REPEATS = 40
"""Behind a cache the repeats must also outlast it, or be this many."""


class Tracker:
    __slots__ = (
        "_driver_bits",
        "_fast",
        "_on_step",
        "settings",
        "started",
        "state",
    )

    state: TrackerState  # once it has started

    def __init__(
        self, settings: Settings, on_step: Callable[[CountedStep], None] | None = None
    ) -> None:
        self.settings, self._on_step = settings, on_step
        self.started = False
        self._driver_bits: int | None = None  # until it has started
        self._fast: FastPath | None = None

    @property
    def latest(self) -> Reading:
        """The last reading that it was given."""
        state = self.state
        return state.waiting[-1] if state.waiting else state.reading

    @property
    def needs_repeats(self) -> bool:
        """It must be given every reading, even one that repeats the last."""
        state = self.state
        return bool(state.waiting) or not TOP_VALUES.isdisjoint(state.values[BYTES:ERRORS])

    # Readings.

    def update(self, reading: Reading) -> Sequence[Event]:
        if self._fast and self._fast.take_reading(reading):
            return ()
        if not self.started:
            return self._start(reading)
        if reading.time_ns < self.latest.time_ns:
            reading = reading._replace(time_ns=self.latest.time_ns)
        self.state.waiting.append(reading)
        return self._settle(finish=False)

    def update_many(self, readings: Iterable[Reading]) -> list[Event]:
        return [event for reading in readings for event in self.update(reading)]

    def update_series(self, series: Series) -> None:
        """A cheaper `update_many`, for a caller that needs no events."""
        row, rows, reach = 0, len(series.times_ns), len(series.times_ns)
        while row < rows:
            end, taken = min(row + reach, rows), 0
            may_try = end - row >= FEWEST_STEPS and self.started and not self._on_step
            if may_try and may_run(self.state, self.settings, series):
                if taken := take_run(self.state, self.settings, series, row, end):
                    self._open_fast_path()
                # Where runs are short, look less far ahead; where they fail, try less often.
                reach = 4 * taken + FEWEST_STEPS
                alone = 1 if taken >= FEWEST_STEPS else FEWEST_STEPS
            else:
                alone = 1
            row += taken
            for _ in range(min(alone, rows - row) if row < end else 0):
                self.update(series.reading(row))
                row += 1

    def grow(self, stood_until_ns: int, time_ns: int, values: Values) -> bool:
        """A cheaper `stand_until` and `update`, for all the counters under the same hints.

        False if that was more than plain growth, and then nothing has changed.
        """
        fast = self._fast
        return fast is not None and fast.take(stood_until_ns, time_ns, values)

    def stand_until(self, time_ns: int) -> None:
        """Every poll up to `time_ns` showed the last values again. Not while `needs_repeats`."""
        state = self.state
        if time_ns > state.time_ns and not self.needs_repeats:
            state.time_ns, state.age_ns = time_ns, 0

    def start_from(self, values: Values, absent_ns: int, reading: Reading) -> Sequence[Event]:
        """The first reading of an interface that came after `absent_ns`, with at most `values`.

        It may have come with less, so those are in the upper bound.
        """
        limit, elapsed_ns = (
            RateLimit(self.settings.max_bytes_per_second),
            reading.time_ns - absent_ns,
        )
        if max(map(sub, numbers(reading.values), numbers(values))) > limit.reach(elapsed_ns):
            values = reading.values  # it was made elsewhere
        hints = reading.hints._replace(carrier=None)
        events = [*self._start(Reading(absent_ns, values, hints)), *self.update(reading)]
        most = limit.bytes_in(elapsed_ns)
        self.add_doubt([min(octets, most) for octets in numbers(values)[BYTES:ERRORS]])
        return events

    def finish(self) -> Sequence[Event]:
        """No reading follows: judge those that wait."""
        if not self.started:
            return ()
        events = self._settle(finish=True)
        for direction in self.state.directions:
            if direction.estimator.open:
                hidden = direction.estimator.finish(direction.traffic)
                direction.add_estimate(hidden, self.state.time_ns)
        return events

    def vanish(self, time_ns: int) -> Sequence[Event]:
        """The interface was gone by `time_ns`. What it moved after its last reading is unknown."""
        events = self.finish()
        if not self.read_to_the_end:
            most = self.most_unread(time_ns - self.state.time_ns)
            self.add_doubt((most, most))
        return events

    def most_unread(self, elapsed_ns: int) -> int:
        """What a direction can have moved beyond the last counted reading, that long after it."""
        state = self.state
        stale_ns = LONGEST_CACHE_NS if is_cached(self.settings, state.reading) else state.age_ns
        return state.limit.bytes_in(max(elapsed_ns, 0) + stale_ns)

    def replace(self, reading: Reading) -> Sequence[Event]:
        """`update`, for the first reading of a new interface that its hints may not show as new."""
        state = self.state
        if restart_signal(state.hints, reading.hints, 0) is Signal.NEW_INTERFACE:
            events = self.update(reading)
        else:
            state.hints, self._fast = state.hints._replace(boot_id="before"), None
            events = self.update(reading._replace(hints=reading.hints._replace(boot_id="after")))
            events = [*events, *self._settle(finish=True)]  # later readings would not bear the mark
        state.resets_when_new = state.resets
        return events

    @property
    def read_to_the_end(self) -> bool:
        """The link was off at the last reading, so nothing passed after it."""
        state = self.state
        if state.hints.carrier is None:  # netback shows zeros from its disconnect until it goes
            return state.resets > state.resets_when_new and not any(state.values)
        return state.hints.carrier == 0 and not state.moves_without_carrier

    def add_doubt(self, octets: Sequence[int]) -> None:
        """By side, bytes that may have passed outside any step."""
        for direction, most in zip(self.state.directions, octets, strict=True):
            direction.possibly_missed += most * direction.present

    def _start(self, reading: Reading) -> Sequence[Event]:
        settings, (time_ns, values, hints, age_ns) = self.settings, reading
        state = self.state = TrackerState(
            time_ns,
            values,
            hints,
            offsets=tuple(map(neg, numbers(values))),
            moved_ns=time_ns,
            limit=RateLimit(settings.max_bytes_per_second),
            rates=new_rates(time_ns, settings.window_ns, settings.memory_ns),
            age_ns=age_ns,
        )
        self.started = True
        for direction in state.directions:
            direction.driver_bits = self._driver_bits
            direction.width.conclude(settings)
        events = observe_widths(state, settings, reading, reading)
        self._open_fast_path()
        return events

    def _open_fast_path(self) -> None:
        self._fast = None if self._on_step else FastPath.open(self.state, self.settings)

    # Waiting readings.

    def _settle(self, finish: bool) -> list[Event]:
        state, events = self.state, []
        waiting = state.waiting
        while waiting:
            case = self._case(state.reading, waiting[0])
            if wait := readings_to_wait(case):
                over = finish or self._has_waited(wait)
                if detour := self._detour(with_later=False) or (over and self._detour(True)):
                    if detour.needs_more_readings and not finish:
                        break
                    events += self._pass_over(detour)
                    continue
                if not over:
                    break
                case = self._case(state.reading, waiting[0], waiting[1:])
            del waiting[0]
            events += self._book(case, partial(bounds, case), case.survivors == [WENT_ON])
        self._open_fast_path()
        return events

    def _case(self, old: Reading, new: Reading, later: Sequence[Reading] = ()) -> Case:
        return Case(Step(self.state, self.settings, old, new, later))

    def _has_waited(self, readings: int) -> bool:
        waiting = self.state.waiting
        changes = [n for n in range(1, len(waiting)) if waiting[n].values != waiting[n - 1].values]
        repeats = waiting[changes[-1] if changes else 0 :]
        outlasted = repeats[-1].time_ns - repeats[0].time_ns > LATE_VALUE_NS
        fresh = outlasted or len(repeats) > MOST_REPEATS or not is_cached(self.settings, waiting[0])
        return len(changes) >= readings or (len(repeats) > REPEATS and fresh)

    def _detour(self, with_later: bool) -> Detour | None:
        """The first waiting reading, if any, that shows those before it to have been bad."""
        path = [self.state.reading, *self.state.waiting]
        from_third = [self._case(*pair) for pair in pairwise(path[2 : STEADY_TRAFFIC_STEPS + 1])]
        for end in range(2, len(path) - with_later):
            if path[end].values == path[end - 1].values:
                continue
            straight = self._case(path[0], path[end], path[end + 1 :] if with_later else ())
            through = [self._case(old, new) for old, new in pairwise(path[: end + 1])]
            models = {change.side: change.models for change in straight.changes}
            for change in (change for case in through for change in case.changes):
                change.models = models.get(change.side, change.models)  # the same yardstick
            opening = through[:STEADY_TRAFFIC_STEPS] + from_third[end - 2 :]
            if (detour := Detour(straight, through, opening)).were_bad:
                return detour
        return None

    def _pass_over(self, detour: Detour) -> list[Event]:
        state, (straight, (first, *rest), _), events = self.state, detour, []
        del state.waiting[: 1 + len(rest)]
        for change in straight.changes:
            if change.packets and not change.usual_is_confirmed:
                change.known.only_detours_to = change.new
        # One that only lacks a counter, or whose packets came late, was not wrong.
        late = first.step.byte_pairs == straight.step.byte_pairs and first.sound
        if first.step.complete and not (late and not first.packets_fell):
            state.rejected += 1
            message = "the counters went on as if this reading had not been"
            events.append(Event("rejected", message, first.step.old, first.step.new))
        certain = straight.survivors == [WENT_ON] and a_return_ends_the_doubt(detour)
        return events + self._book(straight, detour.bounds, certain)

    def _book(self, case: Case, bounds_of: BoundsOf, certain: bool) -> list[Event]:
        booking = Booking(case, bounds_of, certain)
        booking.enter()
        if self._on_step:
            self._on_step(booking.counted)
        return booking.events

    # Changes from outside.

    def reconfigure(self, settings: Settings) -> None:
        self.settings = settings
        if self.started:
            self.restore(self.state)

    def take_driver_width(self, bits: int | None) -> bool:
        """What other counters of its driver prove, or None. True if that is news to its state.

        No rule sees this width, so it cannot change a total: only the upper bound and the risk.
        """
        self._driver_bits = bits
        if not self.started or self.state.directions[0].driver_bits == bits:
            return False
        for direction in self.state.directions:
            direction.driver_bits = bits
            direction.review_waiver()
        return True

    def forget_widths(self) -> None:
        """The driver may be another from here on, and says nothing of wraps under the old one."""
        state = self.state
        for direction in state.directions:
            if direction.bits <= NARROW_BITS:
                direction.possibly_if_narrow = 0
            direction.width = Width(observed_max=direction.width.observed_max)
            direction.width.conclude(self.settings)
            direction.waived = 0
        if state.believed and not state.waiting:
            observe_widths(state, self.settings, state.reading, state.reading)
        self._open_fast_path()

    def zero_totals(self) -> None:
        self.state.zero_totals()

    def restore(self, state: TrackerState) -> None:
        """Go on from a state, under this tracker's settings."""
        settings, self.state, self.started = self.settings, state, True
        state.limit.configured = settings.max_bytes_per_second
        state.rates.set_window(settings.window_ns, settings.memory_ns)
        for direction in state.directions:
            direction.width.conclude(settings)
        self._open_fast_path()
