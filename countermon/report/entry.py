"""The verdict on one interface, as an entry of the JSON report."""

import math
from collections.abc import Sequence
from typing import Any

from countermon.core import risk
from countermon.core.physics import NARROW_BITS, WIDE_BITS
from countermon.core.reading import BYTES, PACKETS, SECOND_NS, SIDE_NAMES, SIDES
from countermon.core.readout import recent_rates
from countermon.core.tracker import Tracker
from countermon.text import printable

SCHEMA = 1
STATUSES = ("ok", "warning", "critical")
BYTE_KEYS = ("rx_bytes", "tx_bytes")

Entry = dict[str, Any]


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
) -> Entry:
    """Judges the tracker's own window, unless given another interval and the peaks over it."""
    state, memory_ns = tracker.state, tracker.settings.memory_ns
    now_ns = state.time_ns if now_ns is None else now_ns
    if peaks is None:
        peaks = state.rates.peaks(now_ns)
    reconnects = state.reconnects
    entry: Entry = {
        "device": device,
        "source": source,
        "target": target,
        "guest": guest,
        "interval_seconds": _seconds(interval_ns or tracker.settings.window_ns),
        "status": "ok",
        "findings": [],
        "watched_seconds": _seconds(max(now_ns - state.rates.started_ns, 0)),
        "max_bytes_per_second": state.limit.bytes_per_second,
        "max_rate_raised": state.limit.raised_to > tracker.settings.max_bytes_per_second,
        "ambiguous_polls": state.ambiguous,
        "rejected_readings": state.rejected,
        "reconnects": reconnects.count,
        "frequent_reconnects": reconnects.frequent(now_ns)
        if memory_ns
        else reconnects.ever_frequent,
    }
    rates = recent_rates(tracker, now_ns)
    for side in SIDES:
        counter = _counter(tracker, side, now_ns)
        counter.update(bytes_per_second=rates[side], peak_bytes_per_second=peaks[side])
        entry[BYTE_KEYS[side]] = counter
    judge_interval(entry)
    return entry


def _seconds(nanoseconds: int) -> float:
    whole, rest = divmod(nanoseconds, SECOND_NS)
    return nanoseconds / SECOND_NS if rest else whole


def _counter(tracker: Tracker, index: int, now_ns: int) -> Entry:
    state = tracker.state
    side, total = state.directions[index], state.totals[BYTES + index]
    width, value = side.width, state.values[BYTES + index]
    memory_ns = tracker.settings.memory_ns or math.inf
    watched_ns, observed_max = now_ns - state.rates.started_ns, state.observed_max(index)

    def recent(time_ns: int | None) -> bool:
        return time_ns is not None and now_ns - time_ns <= memory_ns

    return {
        "width_bits": width.finding.bits,
        "queues": width.finding.queues,
        "basis": width.finding.basis,
        "evidence": list(width.evidence) if width.narrow and width.evidence else None,
        "last_value": value,
        "observed_max": None if value is None and not observed_max else observed_max,
        "apparent_bits": observed_max.bit_length() or None,
        "wraps": side.wraps,
        "resets": state.resets,
        "total": total,
        "estimate": total + side.probably_missed,
        "total_max": total + side.doubt,
        "packets": None if state.values[PACKETS + index] is None else state.totals[PACKETS + index],
        "hidden_wraps": recent(side.hidden_ns),
        "wraps_suspected": recent(side.suspect_ns) and width.bits < WIDE_BITS,
        "stuck": recent(side.stuck_ns),
        "mean_bytes_per_second": (state.rates.rx, state.rates.tx)[index] * SECOND_NS / watched_ns
        if watched_ns > 0
        else 0,
    }


def judge_interval(entry: Entry) -> None:
    """Fill in the risks, findings and status from the entry's widths and peaks."""
    entry["status"], entry["findings"] = "ok", []
    for name, key in zip(SIDE_NAMES, BYTE_KEYS, strict=True):
        counter = entry[key]
        bits, peak = counter["width_bits"] or NARROW_BITS, counter["peak_bytes_per_second"]
        counter["risk_ratio"] = risk.risk_ratio(bits, entry["interval_seconds"], peak)
        counter["safe_interval_seconds"] = risk.safe_interval_seconds(bits, peak) if peak else None
        known = counter["width_bits"] is not None
        counter["missed_share"] = risk.missed_share(counter["risk_ratio"]) if known else None
        _judge_counter(entry, name, counter)
    if resets := entry["rx_bytes"]["resets"]:
        add_finding(entry, "ok", "resets", f"the counters restarted {_times(resets)}")
    if entry.get("frequent_reconnects"):
        message = "the guest restarts its NIC unusually often, and can lose bytes each time"
        add_finding(entry, "warning", "frequent_reconnects", message)
    if rejected := entry["rejected_readings"]:
        add_finding(entry, "ok", "rejected_readings", f"a reading was rejected {_times(rejected)}")
    if entry["max_rate_raised"]:
        message = "traffic ran above max_rate; it was counted, and the limit was raised"
        add_finding(entry, "ok", "over_max_rate", message)


def _judge_counter(entry: Entry, name: str, counter: Entry) -> None:
    bits, ratio = counter["width_bits"], counter["risk_ratio"]
    polls = f"polls every {entry['interval_seconds']:g} s"
    fills = f"fills {bits or NARROW_BITS} bits in {counter['safe_interval_seconds'] or 0:,.1f} s"
    if bits is None:
        if ratio >= risk.CRITICAL_RISK:
            message = f"{name} has shown no width yet; it {fills}, too fast for {polls} if narrow"
            add_finding(entry, "warning", "unknown_width", message)
    elif bits < WIDE_BITS:
        queues = counter["queues"]
        shape = f"a sum of {queues} {bits}-bit queues" if queues > 1 else f"{bits} bits wide"
        add_finding(entry, "ok", "narrow_counter", f"{name} is {shape}")
        if ratio >= risk.CRITICAL_RISK:
            message = f"{name} {fills} at its peak, so {polls} lose wraps"
            add_finding(entry, "critical", "unsafe_interval", message)
        elif ratio >= risk.WARNING_RISK:
            message = f"{name} {fills} at its peak, so {polls} are near the limit"
            add_finding(entry, "warning", "near_limit", message)
    _judge_missing_bytes(entry, name, counter)


def _judge_missing_bytes(entry: Entry, name: str, counter: Entry) -> None:
    """An older daemon's entry lacks the newer keys."""
    missed, doubt = (counter[key] - counter["total"] for key in ("estimate", "total_max"))
    at_most = f"up to {doubt:,} {name} bytes may be missing"
    if counter.get("stuck"):
        add_finding(entry, "critical", "stuck_counter", f"{name} stopped counting; {at_most}")
    elif counter["hidden_wraps"]:
        amount = f"about {missed:,} bytes are missing" if missed else at_most
        message = f"{name} wrapped unseen between readings; {amount}"
        add_finding(entry, "critical", "hidden_wraps", message)
    elif doubt:
        if counter.get("wraps_suspected"):
            message = f"{name} may have wrapped unseen: the readings are too far apart to tell"
            add_finding(entry, "warning", "wraps_suspected", message)
        add_finding(entry, "ok", "uncertain_bytes", at_most)


def add_finding(entry: Entry, status: str, code: str, message: str) -> None:
    entry["findings"].append({"code": code, "status": status, "message": message})
    entry["status"] = max(entry["status"], status, key=STATUSES.index)


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def severity(entry: Entry) -> tuple[int, float]:
    """Higher is worse."""
    return STATUSES.index(entry["status"]), max(entry[key]["risk_ratio"] for key in BYTE_KEYS)


def title(entry: Entry) -> str:
    """The interface, and whatever else it takes to tell it apart."""
    where = f" on {entry['target']}" if entry["source"] == "snmp" else ""
    guest = entry.get("guest_name") or entry["guest"]
    return printable(entry["device"] + where + (f" ({guest})" if guest else ""))
