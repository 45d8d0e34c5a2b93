"""The quick way through plain growth, which nearly every step is.

It takes a step only where the rules would leave WENT_ON alone, at once, with no room for a hidden
wrap. It then does just what `booking.py` would do, at a twentieth of the cost. A property test
holds the two to the same results.
"""

from functools import lru_cache
from typing import cast

from countermon.core.evidence import SMALL_RISE
from countermon.core.minor_counters import MOST_ERRORS
from countermon.core.physics import (
    ETHERNET_FRAME_BYTES,
    LARGEST_PACKET_BYTES,
    LONGEST_CACHE_NS,
    MOST_SKEW_BYTES,
    NARROW_MODULUS,
    SMALLEST_PACKET_BYTES,
    TOP_VALUES,
    WIDE_BITS,
)
from countermon.core.rates import FOR_EVER_NS
from countermon.core.reading import BYTES, PACKETS, SECOND_NS, SIDES, Reading, Values
from countermon.core.settings import Settings
from countermon.core.signals import only_uptime_went_on
from countermon.core.state import Counts, TrackerState, numbers
from countermon.core.step import is_cached

MOST_BYTES = NARROW_MODULUS // 8
"""A counter that may be narrow goes only this far, so that the daemon looks at a hot one often."""

FEW_PACKETS = (NARROW_MODULUS - MOST_SKEW_BYTES) // LARGEST_PACKET_BYTES
"""So few packets cannot hold a wrap, however long the step."""


def nothing_in_doubt(state: TrackerState) -> bool:
    if state.waiting or state.former_levels:
        return False
    if state.limit.exceeded or state.age_ns or state.hints.carrier == 0:
        return False
    for direction, value in zip(state.directions, state.values[BYTES:], strict=False):
        if direction.frozen_steps or not direction.packets_usable:
            return False
        if value is None and direction.present:
            return False
    return state.believed


class FastPath:
    __slots__ = (
        "_absent",
        "_cached",
        "_few_packets",
        "_from_kernel",
        "_largest_packet",
        "_last",
        "_limit",
        "_no_packets",
        "_rx_ceiling",
        "_rx_chatter",
        "_rx_traffic",
        "_safe_ns",
        "_small_rise_ns",
        "_state",
        "_tx_ceiling",
        "_tx_chatter",
        "_tx_traffic",
    )

    @classmethod
    def open(cls, state: TrackerState, settings: Settings) -> "FastPath | None":
        """None while anything is in doubt."""
        rx, tx = state.directions
        wraps_may_hide = state.in_gap or rx.estimator.open or tx.estimator.open
        return cls(state, settings) if not wraps_may_hide and nothing_in_doubt(state) else None

    def __init__(self, state: TrackerState, settings: Settings) -> None:
        values = state.values
        self._state, self._from_kernel = state, settings.cache_ns == 0
        self._absent = tuple([value is None for value in values]) if None in values else None
        self._last = numbers(values) if self._absent else cast(Counts, values)
        self._rx_traffic, self._tx_traffic = (each.traffic for each in state.directions)
        self._rx_chatter, self._tx_chatter = self._rx_traffic.chatter, self._tx_traffic.chatter
        self._rx_ceiling, self._tx_ceiling = (_ceiling(state, settings, side) for side in SIDES)
        sides = [side for side in SIDES if values[BYTES + side] is not None]
        self._no_packets = all(values[PACKETS + side] is None for side in sides)
        counted = all(values[PACKETS + side] or not values[BYTES + side] for side in sides)
        self._few_packets = FEW_PACKETS if counted and not self._no_packets else 0
        self._limit = state.limit.bytes_per_second / SECOND_NS
        self._small_rise_ns = _ns_to_pass(2 * SMALL_RISE, state.limit.bytes_per_second)
        wide = all(state.directions[side].width.bits == WIDE_BITS for side in sides)
        self._cached = is_cached(settings, state.reading)
        stale_ns = LONGEST_CACHE_NS if self._cached else 0
        wrap_ns = _ns_to_pass(NARROW_MODULUS - 2, state.limit.bytes_per_second, 1 + stale_ns)
        self._safe_ns = FOR_EVER_NS if wide else wrap_ns
        # Behind a cache, only packets of a usual size are known to be in step with the bytes.
        bound_by_packets = self._cached and not wide
        self._largest_packet = ETHERNET_FRAME_BYTES if bound_by_packets else LARGEST_PACKET_BYTES

    def take_reading(self, reading: Reading) -> bool:
        """False if it cannot, and then nothing has changed."""
        state, (time_ns, values, hints, age_ns) = self._state, reading
        if age_ns or (self._absent is None and None in values):
            return False
        if hints != state.hints and not only_uptime_went_on(
            state.hints, hints, time_ns - state.time_ns
        ):
            return False
        taken = self.take(state.time_ns, time_ns, values)
        if taken:
            state.hints = hints
        return taken

    def take(self, since_ns: int, time_ns: int, values: Values) -> bool:
        """Count `values`, the last ones having stood until `since_ns`. False if it cannot."""
        # Spelled out, since this runs for every busy interface at every poll.
        new: Counts = values  # type: ignore[assignment]
        if self._absent:
            if tuple([value is None for value in values]) != self._absent:
                return False
            new = numbers(values)
        rx_count, tx_count, rx_value, tx_value, rx_errors, tx_errors, rx_drops, tx_drops = new
        last = self._last
        state = self._state
        rx_packets, tx_packets = rx_count - last[0], tx_count - last[1]
        rx, tx = rx_value - last[2], tx_value - last[3]
        if since_ns < state.time_ns:
            since_ns = state.time_ns
        elapsed_ns = time_ns - since_ns
        largest = self._largest_packet
        if not (
            0 <= rx_packets * SMALLEST_PACKET_BYTES <= rx
            and 0 <= tx_packets * SMALLEST_PACKET_BYTES <= tx
            and ((rx <= rx_packets * largest and tx <= tx_packets * largest) or self._no_packets)
            and (
                (rx <= SMALL_RISE and tx <= SMALL_RISE and elapsed_ns >= self._small_rise_ns)
                or self._at_usual_rate(rx, tx, elapsed_ns)
            )
            and 0 <= rx_errors - last[4] <= MOST_ERRORS
            and 0 <= tx_errors - last[5] <= MOST_ERRORS
            and 0 <= rx_drops - last[6] <= MOST_ERRORS
            and 0 <= tx_drops - last[7] <= MOST_ERRORS
            and rx_value < self._rx_ceiling
            and tx_value < self._tx_ceiling
            and (elapsed_ns <= self._safe_ns or rx_packets + tx_packets < self._few_packets)
        ):
            return False
        if rx or tx:
            if not self._from_kernel:
                if self._cached:
                    state.before_move_ns = since_ns
                if since_ns - state.moved_ns <= LONGEST_CACHE_NS:  # it may be catching up
                    since_ns, elapsed_ns = state.moved_ns, time_ns - state.moved_ns
            if rx and not 0 < rx_packets <= self._rx_chatter:
                self._rx_traffic.learn(rx, rx_packets, elapsed_ns)
                self._rx_chatter = self._rx_traffic.chatter
            if tx and not 0 < tx_packets <= self._tx_chatter:
                self._tx_traffic.learn(tx, tx_packets, elapsed_ns)
                self._tx_chatter = self._tx_traffic.chatter
            state.rates.add(since_ns, time_ns, rx, tx)
            state.moved_ns = time_ns
        state.time_ns, state.values, self._last = time_ns, values, new
        return True

    def _at_usual_rate(self, rx: int, tx: int, elapsed_ns: int) -> bool:
        most = int(self._limit * elapsed_ns)
        return (
            rx < most
            and tx < most
            and (rx <= SMALL_RISE or self._rx_traffic.usual_rate(rx, elapsed_ns))
            and (tx <= SMALL_RISE or self._tx_traffic.usual_rate(tx, elapsed_ns))
        )


@lru_cache(maxsize=64)
def _ns_to_pass(octets: int, bytes_per_second: int, less_ns: int = 0) -> int:
    """Cached so that interfaces share one object, which keeps it in the processor's cache."""
    return octets * SECOND_NS // bytes_per_second - less_ns


def _ceiling(state: TrackerState, settings: Settings, side: int) -> int:
    """The least value at which the rules or the width must have a look."""
    width, value = state.directions[side].width, state.values[BYTES + side]
    if value is None:
        return 1
    news = width.next_news(value, state.values[PACKETS + side] or 0, settings)
    top = min((top for top in TOP_VALUES if top >= value), default=0)
    return min(news, top, news if width.bits == WIDE_BITS else value + MOST_BYTES)
