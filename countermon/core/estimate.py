"""Estimates the wraps that passed unseen. Nothing here enters the total or the upper bound.

Packets wrap far more slowly than bytes, so packets times their size says how many bytes a step
held. That works only while the size holds, so a step is estimated only if, with its wraps put
back, it has the same packet size as the steps around it.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from countermon.core.physics import ETHERNET_FRAME_BYTES
from countermon.core.traffic import SAME_SIZE, TrafficModel

STEADY_STEPS = 6
"""The packet size must have held for so many steps before the first wrap is put back."""

USUAL_RATE = 2
"""A step is estimated at once if that gives no more than this many times the recent peak."""

CHANCE = 0.35
"""Steps at an unusual rate are estimated only if other traffic would fit less often than this."""

SEARCH_STEPS = 16
MOST_SEARCHED_WRAPS = 64

MOST_MISFIT = 0.135
"""Of the modulus. Sixteen unrelated steps fit this well about once in 25,000 sizes tried."""

BETTER_FIT = 2
"""A size must fit this many times better than any that needs fewer wraps, or none."""

EXACT_FIT = 1e-4
"""Of the modulus. A size that fits this well is no accident, whatever else fits."""

SEARCH_TIE = 1.1
"""Wraps are suspected if their misfit is within this factor of that without them."""

MOST_OPEN = 64
"""Older open steps are given up. The upper bound still holds them."""

SMALL_REMAINDER = 1 / 8
"""Of the modulus. Steps that show less are not searched: they look like plain light traffic."""


def is_unsuspected(octets: int, packets: int, modulus: int, packet_bytes: float) -> bool:
    """Nothing points to a hidden wrap, though there may be room for one.

    The packets fill no wrap, at this size or as full frames, and the bytes are too few to search.
    At a steady rate remainders cluster, so a run of larger ones may all hide wraps.
    """
    largest = max((1 + SAME_SIZE) * packet_bytes, ETHERNET_FRAME_BYTES)
    return packets * largest <= modulus and octets < SMALL_REMAINDER * modulus


def packets_suggest_a_wrap(packets: int, modulus: int, traffic: TrafficModel) -> bool:
    size = min(traffic.packet_bytes or ETHERNET_FRAME_BYTES, ETHERNET_FRAME_BYTES)
    return packets * size > modulus


def _steady_size(traffic: TrafficModel) -> float:
    """0 if there is none."""
    return traffic.packet_bytes if traffic.same_size_steps >= STEADY_STEPS else 0.0


class OpenStep(NamedTuple):
    """A step in which wraps may hide."""

    octets: int
    packets: int
    elapsed_ns: int
    modulus: int
    most_wraps: int

    def octets_at(self, packet_bytes: float) -> int:
        """With as many wraps put back as comes nearest to this packet size."""
        wraps = round((self.packets * packet_bytes - self.octets) / self.modulus)
        return self.octets + min(max(wraps, 0), self.most_wraps) * self.modulus

    def is_unsuspected(self, packet_bytes: float) -> bool:
        return is_unsuspected(self.octets, self.packets, self.modulus, packet_bytes)

    def fits(self, packet_bytes: float) -> bool:
        expected = self.packets * packet_bytes
        return abs(self.octets_at(packet_bytes) - expected) < SAME_SIZE * expected


class Hidden(NamedTuple):
    """The bytes that probably hid."""

    now: int = 0  # in the step just added
    earlier: int = 0
    suspected: bool = False  # there is no estimate, but wraps explain the steps as well as none


NOTHING = Hidden()


@dataclass(slots=True)
class Estimator:
    open: list[OpenStep] = field(default_factory=list)  # in a row, and not estimated yet
    size_before: float = 0.0  # the steady packet size that they all fit, or 0
    unsearched: int = 0

    def add(self, step: OpenStep, traffic: TrafficModel) -> Hidden:
        """`traffic` learns from the step."""
        size = self.size_before or _steady_size(traffic)
        if size and step.fits(size):
            octets = step.octets_at(size)
            if octets == step.octets:  # the size is the same after the open steps as before
                return Hidden(earlier=self._close(size, traffic, step))
            if not self.open and octets <= USUAL_RATE * traffic.peak_rate * step.elapsed_ns:
                traffic.learn(octets, step.packets, step.elapsed_ns)
                return Hidden(now=octets - step.octets)
            # A flood of small packets would look the same, so later steps must decide.
            self.open = self.open if self.size_before else []
            self.size_before = size
        else:
            self.size_before = 0.0
        is_open = step.most_wraps and (self.open or not step.is_unsuspected(size))
        self.open = [*self.open[1 - MOST_OPEN :], step] if is_open else []
        traffic.learn(step.octets, step.packets, step.elapsed_ns)
        return self._search(traffic)

    def finish(self, traffic: TrafficModel) -> int:
        """No step follows. Gives the bytes probably hidden in the open ones."""
        steps, size = self.open, self.size_before
        self.open, self.size_before, self.unsearched = [], 0.0, 0
        if size and len(steps) > 1 and _chance(steps, size) <= CHANCE**4:
            return _put_back(steps, size, traffic)
        return 0

    def _close(self, size: float, traffic: TrafficModel, last: OpenStep) -> int:
        steps, fitted = self.open, self.size_before
        self.open, self.size_before, self.unsearched = [], 0.0, 0
        hidden = 0
        if fitted and _chance(steps, size) <= CHANCE:
            hidden = _put_back(steps, size, traffic)
        traffic.learn(last.octets, last.packets, last.elapsed_ns)
        return hidden

    def _search(self, traffic: TrafficModel) -> Hidden:
        """With no clean step to learn from, look for the one size that explains many steps."""
        self.unsearched = self.unsearched + 1 if self.open else 0
        if len(self.open) < SEARCH_STEPS or self.unsearched < SEARCH_STEPS:
            return NOTHING
        self.unsearched = 0
        recent, size = self.open[-SEARCH_STEPS:], self.size_before
        if not size or _misfit(recent, size) > MOST_MISFIT:
            size, possible = _common_size(recent)
            if not size:
                if all(step.is_unsuspected(0) for step in recent):
                    self.open, self.size_before = [], 0.0
                return Hidden(suspected=possible)
        steps, self.open, self.size_before = self.open, [], 0.0
        while not all(step.fits(size) for step in steps[:-SEARCH_STEPS]):
            del steps[0]
        return Hidden(earlier=_put_back(steps, size, traffic))


def _chance(steps: list[OpenStep], size: float) -> float:
    """That steps of any other sizes would fit this one too."""
    return math.prod(min(2 * SAME_SIZE * s.packets * size / s.modulus, 1) for s in steps)


def _put_back(steps: list[OpenStep], size: float, traffic: TrafficModel) -> int:
    traffic.octets = traffic.packets = 0.0  # they were learned without their wraps
    for step in steps:
        traffic.learn(step.octets_at(size), step.packets, step.elapsed_ns)
    traffic.same_size_steps = max(traffic.same_size_steps, STEADY_STEPS)
    return sum(step.octets_at(size) - step.octets for step in steps)


def _common_size(steps: list[OpenStep]) -> tuple[float, bool]:
    """The size that shows wraps in these steps, or 0; and whether such a size could be true."""
    octets, counts, _, moduli, _ = zip(*steps, strict=True)
    # Hidden wraps leave a remainder that may be anything up to the modulus.
    if sum(octets) < SMALL_REMAINDER * sum(moduli):
        return 0.0, False
    packets, most = sum(counts), steps[counts.index(max(counts))]
    plain_size = sum(octets) / packets
    without_wraps = _misfit_without_wraps(steps)
    allowed = min(MOST_MISFIT, SEARCH_TIE * without_wraps)
    # A size at which a step holds next to nothing would fit that step for no good reason.
    smallest, fits = most.modulus / 4 / min(counts), []
    # The step with the most packets may hide none while others do.
    for wraps in range(min(most.most_wraps, MOST_SEARCHED_WRAPS) + 1):
        size = (most.octets + wraps * most.modulus) / most.packets
        if size > smallest and _fits_roughly(steps, size, allowed):
            size = sum(step.octets_at(size) for step in steps) / packets
            if size > plain_size:
                fits.append((size, _misfit(steps, size)))
    least = min((misfit for _, misfit in fits), default=math.inf)
    if least >= min(allowed, without_wraps / BETTER_FIT):
        return 0.0, least < allowed
    # Two kinds of traffic are only two points, and one of many sizes will pass through both.
    if least > max(_misfit_of_two_sizes(steps), EXACT_FIT):
        return 0.0, True
    return next(size for size, misfit in fits if misfit <= min(BETTER_FIT * least, allowed)), True


def _misfit_without_wraps(*kinds: list[OpenStep]) -> float:
    """The root mean square, if each kind of step has its own packet size and none hides a wrap."""
    misses: list[float] = []
    for steps in kinds:
        size = sum([step.octets for step in steps]) / sum([step.packets for step in steps])
        misses += [(step.octets - step.packets * size) / step.modulus for step in steps]
    return math.hypot(*misses) / math.sqrt(len(misses))


def _misfit_of_two_sizes(steps: list[OpenStep]) -> float:
    by_size = sorted(steps, key=lambda step: step.octets / step.packets)
    return min(_misfit_without_wraps(by_size[:n], by_size[n:]) for n in range(1, len(steps)))


def _fits_roughly(steps: list[OpenStep], size: float, misfit: float) -> bool:
    """For a size taken from one step, whose own error doubles the squares. Most fail early."""
    spare = 2 * len(steps) * misfit**2
    for octets, packets, _, modulus, _ in steps:
        spare -= math.remainder((packets * size - octets) / modulus, 1) ** 2
        if spare < 0:
            return False
    return True


def _misfit(steps: list[OpenStep], size: float) -> float:
    """How far the steps' bytes are from `size` a packet, wraps put back: the root mean square."""
    misses = [(step.octets_at(size) - step.packets * size) / step.modulus for step in steps]
    return math.hypot(*misses) / math.sqrt(len(steps))
