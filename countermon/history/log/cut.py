"""Whether a number at the end of an unfinished line has lost digits.

Such a line is often whole: many editors leave out the last line end. But a number that was cut
would read as a fall, so a lower one is believed only on evidence.
"""

COMMON_MODULUS = 2**32

STEADY_WITHIN = 4
"""A step that is within a quarter of the one before it continues the same traffic."""

FAR_STEPS = 10
"""Ten times the step before is too far to be the next reading."""


def may_be_cut(value: int, previous: int, step: int | None, newest_first: bool) -> bool:
    """`previous` is the same counter one row up, and `step` is how much it moved to get there."""
    if value >= previous:
        return False
    shorter = len(str(value)) < len(str(previous))
    if newest_first:
        return shorter and step is not None and previous - value > FAR_STEPS * abs(step)
    missing_rise = _least_rise_with_more_digits(value, previous)
    if not shorter and missing_rise > previous:
        return False
    if step is None:
        return True
    step %= COMMON_MODULUS
    wraps_steadily = abs((value - previous) % COMMON_MODULUS - step) * STEADY_WITHIN <= step
    return not (wraps_steadily and missing_rise > FAR_STEPS * step)


def _least_rise_with_more_digits(value: int, previous: int) -> int:
    scale = 10
    while (value + 1) * scale <= previous:
        scale *= 10
    return max(0, value * scale - previous)
