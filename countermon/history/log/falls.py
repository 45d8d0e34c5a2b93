"""Tells a column of rates or differences from a counter, by how it falls."""

from collections import Counter, defaultdict
from itertools import pairwise

from countermon.core.physics import MOST_QUEUES, NARROW_MODULUS
from countermon.core.reading import BYTES, COUNTERS, NO_HINTS, PACKETS, SIDES
from countermon.core.series import Series
from countermon.core.traffic import SAME_PACE
from countermon.errors import UserError

RATE_LIKE = 0.3, 0.8
"""Rates fall in about half of their steps. Steady hidden wraps can fall in every one."""

FEW_STEPS = 12
"""In so few, two bad readings reach that share. But the counter then ends at its highest."""

UNLIKELY = 0.001
"""The chance below which values are not taken for those of a counter that wraps."""

MOST_IN_TURN = 16
"""Interfaces that are looked for in one column."""

UNLESS = "If these are raw counters after all, add --trust-counters"

Counts = list[tuple[int, int]]
"""Bytes and packets, without repeats. The packets are 0 where the log has none."""


class Falls:
    """Counts over all devices, so that one guest that keeps restarting does not stop a log."""

    def __init__(self) -> None:
        self._counts: list[dict[str, Counts]] = [defaultdict(list) for _ in SIDES]

    def add(self, device: str, series: Series) -> None:
        hints = series.hints._replace(byte_columns=None, type_bits=None)
        if hints._replace(agent_index=None, ifindex=None) != NO_HINTS:
            return  # only a recorder of raw counters writes these
        for side in SIDES:
            counts, octets = self._counts[side][device], series.columns[BYTES + side] or ()
            packets = series.columns[PACKETS + side] or [0] * len(octets)
            for pair in zip(octets, packets, strict=False):
                # A zero may be a failed read.
                if pair[0] and (not counts or pair[0] != counts[-1][0]):
                    counts.append(pair)

    def check(self, log_name: str) -> list[str]:
        """Refuses a column that is no counter. Gives a warning for one that may not be."""
        warnings = []
        for side in SIDES:
            tally = sum(map(_tally, self._counts[side].values()), Counter[str]())
            steps, falls, odd = tally["steps"], tally["falls"], tally["odd"]
            if falls < 2 or (steps < FEW_STEPS and not tally["below_top"]):
                continue
            seen = f"{log_name}: {COUNTERS[BYTES + side]} falls in {falls:,} of {steps:,} steps"
            if odd > 1 and RATE_LIKE[0] <= odd / steps <= RATE_LIKE[1]:
                raise UserError(
                    f"{seen} with no sign of a wrap, so it holds rates or differences, or several "
                    f"interfaces in turn; countermon needs each one's raw counter. {UNLESS}"
                )
            if max(odd, tally["erratic"]) / steps >= RATE_LIKE[0]:
                warnings.append(
                    f"{seen}. It is read as a raw counter; if it holds rates or differences, "
                    "this report is wrong"
                )
            elif tally["in_turn"]:
                warnings.append(
                    f"{seen}, each time to just above an earlier value. If it holds several "
                    "interfaces or hosts in turn, this report is wrong; give each its own file"
                )
        return warnings


def _tally(counts: Counts) -> Counter[str]:
    """No wrap explains an `odd` fall. An `erratic` one has no packets or pace to bear it out."""
    octets = [value for value, _ in counts]
    falls = [(old, new) for old, new in pairwise(counts) if new[0] < old[0]]
    tally = Counter(steps=max(len(counts) - 1, 0), falls=len(falls))
    if not falls:
        return tally
    tally["below_top"] = octets[-1] < max(octets)
    tally["in_turn"] = _are_in_turn(octets)
    erratic = not _has_pace(octets)
    confined = erratic and _chance_of_gap(octets, len(falls)) < UNLIKELY
    for (old, old_packets), (new, packets) in falls:
        if old_packets:
            tally["odd"] += packets < old_packets
        else:
            tally["odd"] += confined or _no_wrap_explains(old, new)
            tally["erratic"] += erratic
    return tally


def _no_wrap_explains(old: int, new: int) -> bool:
    """Wraps at any speed give such a fall in one step of twelve at most."""
    may_wrap = NARROW_MODULUS // 4 <= old < MOST_QUEUES * NARROW_MODULUS
    return old - new < NARROW_MODULUS // 16 or not may_wrap


def _are_in_turn(octets: list[int]) -> bool:
    """Every nth value makes a slow counter. A steady one that wraps each n steps can do so too."""
    return any(
        all(
            0 <= new - old < NARROW_MODULUS // 16
            for old, new in zip(octets, octets[n:], strict=False)
        )
        for n in range(2, min(MOST_IN_TURN, len(octets) // 3) + 1)
    )


def _has_pace(octets: list[int]) -> bool:
    """With each fall taken for a wrap, most steps are about as large as the one before."""
    gains = [(new - old) % NARROW_MODULUS for old, new in pairwise(octets)]
    alike = sum(max(pair) <= SAME_PACE * min(pair) for pair in pairwise(gains))
    return 2 * alike >= len(gains)


def _chance_of_gap(octets: list[int], wraps: int) -> float:
    """That so many wraps at an uneven pace leave as much of the 32-bit range unvisited."""
    places = sorted(value % NARROW_MODULUS for value in octets)
    gap = max(b - a for a, b in pairwise([*places, places[0] + NARROW_MODULUS]))
    return wraps * (1 - gap / NARROW_MODULUS) ** (wraps - 1)
