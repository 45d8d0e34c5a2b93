"""Makes the report on one interface from its tracker."""

import math
from collections.abc import Sequence

from countermon.core.physics import WIDE_BITS
from countermon.core.reading import BYTES, PACKETS, RX, SECOND_NS, TX
from countermon.core.readout import recent_rates
from countermon.core.tracker import Tracker
from countermon.report.findings import judge_interval
from countermon.report.model import CounterReport, InterfaceReport


def interface_report(
    tracker: Tracker,
    *,
    device: str,
    source: str,
    target: str,
    guest: str | None,
    now_ns: int | None = None,
    interval_ns: int | None = None,
    peaks: Sequence[float] | None = None,
) -> InterfaceReport:
    """Judges the tracker's own window, unless given another interval and the peaks over it."""
    state, settings, reconnects = tracker.state, tracker.settings, tracker.state.reconnects
    now_ns = state.time_ns if now_ns is None else now_ns
    peaks = state.rates.peaks(now_ns) if peaks is None else peaks
    rates = recent_rates(tracker, now_ns)
    frequent = reconnects.frequent(now_ns) if settings.memory_ns else reconnects.ever_frequent
    report = InterfaceReport(
        device=device,
        source=source,
        target=target,
        guest=guest,
        interval_seconds=_seconds(interval_ns or settings.window_ns),
        watched_seconds=_seconds(max(now_ns - state.rates.started_ns, 0)),
        max_bytes_per_second=state.limit.bytes_per_second,
        max_rate_raised=state.limit.raised_to > settings.max_bytes_per_second,
        ambiguous_polls=state.ambiguous,
        rejected_readings=state.rejected,
        reconnects=reconnects.count,
        frequent_reconnects=frequent,
        rx_bytes=_counter(tracker, RX, now_ns, rates[RX], peaks[RX]),
        tx_bytes=_counter(tracker, TX, now_ns, rates[TX], peaks[TX]),
    )
    judge_interval(report)
    return report


def _seconds(nanoseconds: int) -> float:
    whole, rest = divmod(nanoseconds, SECOND_NS)
    return nanoseconds / SECOND_NS if rest else whole


def _counter(tracker: Tracker, side: int, now_ns: int, rate: float, peak: float) -> CounterReport:
    state = tracker.state
    direction, total = state.directions[side], state.totals[BYTES + side]
    width, value = direction.width, state.values[BYTES + side]
    memory_ns = tracker.settings.memory_ns or math.inf
    watched_ns, observed_max = now_ns - state.rates.started_ns, state.observed_max(side)
    moved = (state.rates.rx, state.rates.tx)[side]

    bits, basis, queues = direction.known_width

    def recent(time_ns: int | None) -> bool:
        return time_ns is not None and now_ns - time_ns <= memory_ns

    return CounterReport(
        width_bits=bits,
        queues=queues,
        basis=basis,
        evidence=width.evidence if width.narrow else None,
        last_value=value,
        observed_max=None if value is None and not observed_max else observed_max,
        apparent_bits=observed_max.bit_length() or None,
        wraps=direction.wraps,
        resets=state.resets,
        total=total,
        estimate=total + direction.probably_missed,
        total_max=total + direction.doubt,
        packets=None if state.values[PACKETS + side] is None else state.totals[PACKETS + side],
        hidden_wraps=recent(direction.hidden_ns),
        wraps_suspected=recent(direction.suspect_ns) and direction.bits < WIDE_BITS,
        stuck=recent(direction.stuck_ns),
        mean_bytes_per_second=moved * SECOND_NS / watched_ns if watched_ns > 0 else 0,
        bytes_per_second=rate,
        peak_bytes_per_second=peak,
    )
