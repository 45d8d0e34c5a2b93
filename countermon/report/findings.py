"""Judges a report's figures: its risks, its findings and its status."""

from countermon.core import risk
from countermon.core.physics import NARROW_BITS, WIDE_BITS
from countermon.core.reading import SIDE_NAMES
from countermon.report.model import (
    STATUSES,
    CounterReport,
    DaemonVerdict,
    Finding,
    InterfaceReport,
    Status,
)


def add_finding(
    report: InterfaceReport | DaemonVerdict, status: Status, code: str, message: str
) -> None:
    report.findings.append(Finding(code, status, message))
    report.status = max(report.status, status, key=STATUSES.index)


def judge_interval(report: InterfaceReport) -> None:
    """Work all of them out afresh, from the widths and the peaks."""
    report.status, report.findings = "ok", []
    for name, counter in zip(SIDE_NAMES, report.counters, strict=True):
        bits, peak = counter.width_bits or NARROW_BITS, counter.peak_bytes_per_second
        counter.risk_ratio = risk.risk_ratio(bits, report.interval_seconds, peak)
        counter.safe_interval_seconds = risk.safe_interval_seconds(bits, peak) if peak else None
        counter.missed_share = risk.missed_share(counter.risk_ratio) if counter.width_bits else None
        _judge_risk(report, name, counter)
        _judge_missing_bytes(report, name, counter)
    if resets := report.rx_bytes.resets:
        add_finding(report, "ok", "resets", f"the counters restarted {_times(resets)}")
    if report.frequent_reconnects:
        message = "the guest restarts its NIC unusually often, and can lose bytes each time"
        add_finding(report, "warning", "frequent_reconnects", message)
    if rejected := report.rejected_readings:
        add_finding(report, "ok", "rejected_readings", f"a reading was rejected {_times(rejected)}")
    if report.max_rate_raised:
        message = "traffic ran above max_rate; it was counted, and the limit was raised"
        add_finding(report, "ok", "over_max_rate", message)


def _judge_risk(report: InterfaceReport, name: str, counter: CounterReport) -> None:
    bits, queues, ratio = counter.width_bits, counter.queues or 1, counter.risk_ratio
    polls = f"polls every {report.interval_seconds:g} s"
    fills = f"fills {bits or NARROW_BITS} bits in {counter.safe_interval_seconds or 0:,.1f} s"
    if bits is None:
        if ratio >= risk.CRITICAL_RISK:
            message = f"{name} has shown no width yet; it {fills}, too fast for {polls} if narrow"
            add_finding(report, "warning", "unknown_width", message)
    elif bits < WIDE_BITS:
        shape = f"a sum of {queues} {bits}-bit queues" if queues > 1 else f"{bits} bits wide"
        add_finding(report, "ok", "narrow_counter", f"{name} is {shape}")
        if ratio >= risk.CRITICAL_RISK:
            message = f"{name} {fills} at its peak, so {polls} lose wraps"
            add_finding(report, "critical", "unsafe_interval", message)
        elif ratio >= risk.WARNING_RISK:
            message = f"{name} {fills} at its peak, so {polls} are near the limit"
            add_finding(report, "warning", "near_limit", message)


def _judge_missing_bytes(report: InterfaceReport, name: str, counter: CounterReport) -> None:
    missed, doubt = counter.estimate - counter.total, counter.total_max - counter.total
    at_most = f"up to {doubt:,} {name} bytes may be missing"
    if counter.stuck:
        add_finding(report, "critical", "stuck_counter", f"{name} stopped counting; {at_most}")
    elif counter.hidden_wraps:
        amount = f"about {missed:,} bytes are missing" if missed else at_most
        message = f"{name} wrapped unseen between readings; {amount}"
        add_finding(report, "critical", "hidden_wraps", message)
    elif doubt:
        if counter.wraps_suspected:
            message = f"{name} may have wrapped unseen: the readings are too far apart to tell"
            add_finding(report, "warning", "wraps_suspected", message)
        add_finding(report, "ok", "uncertain_bytes", at_most)


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
