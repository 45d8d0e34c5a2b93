"""How near a poller is to losing wraps. One modulus in one interval is the limit."""

import math

CRITICAL_RISK = 1.0
WARNING_RISK = 0.5

USUAL_INTERVALS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300)
"""Seconds that pollers are set to."""


def wrap_bytes_per_second(width_bits: int, interval_seconds: float) -> float:
    """The rate that wraps the counter once per interval."""
    return (1 << width_bits) / interval_seconds


def risk_ratio(width_bits: int, interval_seconds: float, bytes_per_second: float) -> float:
    return bytes_per_second * interval_seconds / (1 << width_bits)


def safe_interval_seconds(width_bits: int, bytes_per_second: float) -> float:
    return (1 << width_bits) / bytes_per_second if bytes_per_second else math.inf


def advised_interval_seconds(safe_seconds: float) -> float:
    """The longest usual interval that earns no warning."""
    longest = safe_seconds * WARNING_RISK
    return max((each for each in USUAL_INTERVALS if each <= longest), default=longest)


def missed_share(risk: float) -> float:
    """The part of steady traffic that a poller loses though it corrects each wrap it sees."""
    return math.floor(risk) / risk if risk >= CRITICAL_RISK else 0.0
