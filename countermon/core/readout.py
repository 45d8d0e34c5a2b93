"""A tracker's figures at one moment. Nothing here changes it."""

import math

from countermon.core.physics import LONGEST_CACHE_NS, WIDE_BITS
from countermon.core.reading import RX, TX
from countermon.core.tracker import Tracker
from countermon.core.width import KnownWidth


def recent_rates(tracker: Tracker, now_ns: int) -> tuple[int, int]:
    """Bytes per second by side, estimates included. `now_ns` is the time of the last poll."""
    state, cache_ns = tracker.state, tracker.settings.cache_ns
    # A value that waits or may be cached says nothing yet about the time since the last move.
    if cache_ns == 0:
        now_ns = state.time_ns if state.waiting else now_ns
    elif state.waiting or now_ns - state.moved_ns <= LONGEST_CACHE_NS:
        now_ns = state.moved_ns
    return state.rates.recent(state.moved_ns, now_ns, cache_ns or 0)


def safe_interval_seconds(tracker: Tracker, now_ns: int) -> float:
    """Of the worse direction, at its recent peak."""
    rx, tx = tracker.state.directions
    return seconds_to_wrap(tracker.state.rates.peaks(now_ns), rx.bits, tx.bits)


def seconds_to_wrap(rates: tuple[float, float], rx_bits: int, tx_bits: int) -> float:
    """Of the direction that wraps sooner, at these bytes per second."""
    rx, tx = math.ldexp(rates[RX], -rx_bits), math.ldexp(rates[TX], -tx_bits)
    return 1 / (rx if rx > tx else tx) if rx or tx else math.inf


def narrower_width(tracker: Tracker) -> KnownWidth:
    """The narrower of the two directions' widths; unknown only if both are."""
    rx, tx = (direction.known_width for direction in tracker.state.directions)
    return min(
        rx,
        tx,
        key=lambda found: (
            found.bits or WIDE_BITS + 1,
            found.basis == "driver",
            -(found.queues or 0),
        ),
    )
