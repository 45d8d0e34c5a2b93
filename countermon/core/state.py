"""All that a tracker knows. It is plain data with named fields, and is saved as it stands."""

from dataclasses import dataclass, field
from operator import add, neg, sub

from countermon.core.estimate import Estimator
from countermon.core.physics import NARROW_BITS, WIDE_BITS
from countermon.core.rate_limit import RateLimit
from countermon.core.rates import Rates
from countermon.core.reading import BYTES, RX, SIDES, TX, Hints, Reading, Values
from countermon.core.reconnects import Reconnects
from countermon.core.traffic import TrafficModel
from countermon.core.width import KnownWidth, Width

Counts = tuple[int, ...]
"""One number for each of `COUNTERS`."""


@dataclass(slots=True)
class FormerLevel:
    """Where a direction stood before a restart or a shift that may yet prove a bad reading."""

    reading: Reading
    totals: Counts
    possibly_missed: int
    steps_left: int  # until it is forgotten; the last one must be an ordinary step

    @property
    def left_without_a_reason(self) -> bool:
        """Not by a restart, and the counter has not come back yet."""
        return self.steps_left > 1


@dataclass(slots=True)
class Direction:
    width: Width = field(default_factory=Width)  # by its own evidence, which alone the rules see
    driver_bits: int | None = None  # as other counters of the same driver prove
    traffic: TrafficModel = field(default_factory=TrafficModel)
    only_detours_to: int | None = None  # each step of `traffic` to this value left readings out
    estimator: Estimator = field(default_factory=Estimator)
    former_levels: list[FormerLevel] = field(default_factory=list)
    present: bool = False  # the source has shown this direction's bytes
    packets_usable: bool = True  # false while the packet count does not keep up with the bytes
    wraps: int = 0
    probably_missed: int = 0  # the estimate less the total
    possibly_missed: int = 0  # the upper bound less the total; it never falls
    possibly_if_narrow: int = 0  # the part of that which only a narrow counter can have missed
    waived: int = 0  # wraps' bytes that are left out of the upper bound while it is taken for wide
    frozen_steps: int = 0  # with packets but no bytes, since the bytes last moved
    stuck: bool = False
    hidden_ns: int | None = None  # when wraps last passed unseen
    suspect_ns: int | None = None  # when the packets last suggested that they did
    stuck_ns: int | None = None  # when the counter was last stuck

    def add_estimate(self, octets: int, time_ns: int) -> None:
        if octets:
            self.probably_missed += octets
            self.hidden_ns = time_ns

    @property
    def known_width(self) -> KnownWidth:
        """Its own, or else the driver's."""
        own, bits = self.width.finding, self.driver_bits
        if own.bits or not bits:
            return own
        return KnownWidth(bits, "driver", self.width.queues_at(bits, own.queues))

    @property
    def bits(self) -> int:
        """For bounds and risks: 32 while no width is known."""
        return self.width.finding.bits or self.driver_bits or NARROW_BITS

    def review_waiver(self) -> None:
        """Once it is not taken for wide, the wraps that were waived may have passed after all."""
        if self.waived and self.bits < WIDE_BITS:
            self.possibly_missed += self.waived
            self.possibly_if_narrow += self.waived
            for level in self.former_levels:
                level.possibly_missed += self.waived
            self.waived = 0

    @property
    def doubt(self) -> int:
        """The upper bound less the total. It drops once the counter is known to be wide."""
        withdrawn = self.possibly_if_narrow if self.bits > NARROW_BITS else 0
        return max(self.possibly_missed - withdrawn, self.probably_missed)


@dataclass(slots=True)
class TrackerState:
    # The last reading that was counted.
    time_ns: int
    values: Values
    hints: Hints
    offsets: Counts  # each total less its raw value, so that plain growth changes `values` alone
    moved_ns: int  # when its bytes were first seen
    limit: RateLimit
    rates: Rates
    age_ns: int = 0
    believed: bool = True  # false if nothing explains it
    before_move_ns: int | None = None  # the last poll that showed other bytes

    waiting: list[Reading] = field(default_factory=list)  # readings since, not yet counted
    directions: tuple[Direction, Direction] = field(
        default_factory=lambda: (Direction(), Direction())
    )
    last_seen: dict[int, int] = field(default_factory=dict)  # of minor counters that went missing
    restart_due_ns: int | None = None  # a sign came early: the counters may fall until then
    moves_without_carrier: bool = False  # seen since the carrier last changed

    ambiguous: int = 0
    in_gap: bool = False  # the last step was ambiguous
    resets: int = 0
    resets_when_new: int = 0  # a new interface's zeros show no disconnect
    rejected: int = 0
    reconnects: Reconnects = field(default_factory=Reconnects)

    @property
    def reading(self) -> Reading:
        return Reading(self.time_ns, self.values, self.hints, self.age_ns)

    @property
    def former_levels(self) -> list[FormerLevel]:
        return self.directions[0].former_levels + self.directions[1].former_levels

    @property
    def totals(self) -> Counts:
        values = self.values
        if None in values:
            values = numbers(values)
        return tuple(map(add, values, self.offsets))

    @property
    def byte_totals(self) -> tuple[int, int]:
        values, offsets = self.values, self.offsets
        rx, tx = BYTES + RX, BYTES + TX
        return (values[rx] or 0) + offsets[rx], (values[tx] or 0) + offsets[tx]

    def grow_to(self, moved_ns: int, values: Values) -> None:
        """Take values that are known to have come by plain growth."""
        rx, tx = (
            numbers(values)[BYTES + side] - numbers(self.values)[BYTES + side] for side in SIDES
        )
        self.rates.rx, self.rates.tx = self.rates.rx + rx, self.rates.tx + tx
        self.time_ns, self.moved_ns, self.values = max(self.time_ns, moved_ns), moved_ns, values

    def zero_totals(self) -> None:
        """Count from nothing again, and keep all that was learned."""
        for level in self.former_levels:
            level.totals = tuple(map(sub, level.totals, self.totals))
        self.offsets = tuple(map(neg, numbers(self.values)))
        self.resets_when_new -= self.resets
        self.ambiguous = self.resets = self.rejected = self.reconnects.count = 0
        for each in self.directions:
            for level in each.former_levels:
                level.possibly_missed -= each.possibly_missed
            each.wraps = each.probably_missed = each.possibly_missed = each.possibly_if_narrow = 0
            each.waived = 0

    def shift(self, by_ns: int) -> None:
        """Move every time to another clock, as after a reboot."""

        def moved(time_ns: int | None) -> int | None:
            return None if time_ns is None else time_ns + by_ns

        self.time_ns, self.moved_ns = self.time_ns + by_ns, self.moved_ns + by_ns
        self.before_move_ns, self.restart_due_ns = map(
            moved, (self.before_move_ns, self.restart_due_ns)
        )
        self.waiting = [each._replace(time_ns=each.time_ns + by_ns) for each in self.waiting]
        self.reconnects.times_ns = [time_ns + by_ns for time_ns in self.reconnects.times_ns]
        self.rates.shift(by_ns)
        for level in self.former_levels:
            level.reading = level.reading._replace(time_ns=level.reading.time_ns + by_ns)
        for each in self.directions:
            times = each.hidden_ns, each.suspect_ns, each.stuck_ns
            each.hidden_ns, each.suspect_ns, each.stuck_ns = map(moved, times)

    def observed_max(self, side: int) -> int:
        last = self.values[BYTES + side] if self.believed else None
        return max(self.directions[side].width.observed_max, last or 0)


def numbers(values: Values) -> Counts:
    """With 0 for each counter that the source does not have."""
    return tuple([value or 0 for value in values])
