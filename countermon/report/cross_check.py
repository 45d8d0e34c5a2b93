"""Compares what the kernel and an agent said of one interface over the same time.

The kernel is the authority. An agent is blamed only for what its cache cannot explain.
"""

from countermon.core.physics import NARROW_MODULUS
from countermon.core.rates import MARK_NS
from countermon.core.reading import SECOND_NS, SIDE_NAMES
from countermon.report.findings import add_finding
from countermon.report.model import CounterReport, InterfaceReport, Status

RECENT_SECONDS = 2 * MARK_NS / SECOND_NS
"""The recent rate is a mean over this long at most, and over more than the agent's 3 s cache.
So their product bounds what the agent has not seen yet, even if it came in one burst."""

SKEW_SECONDS = 1
SKEW_BYTES = 1_000_000
"""The two sources are not read at the same moment."""


def cross_check(kernel: InterfaceReport, agent: InterfaceReport) -> None:
    """Add a finding to `agent` that says where the fault lies, or two if it lies in both."""
    for status, code, message in _blame(kernel, agent):
        add_finding(agent, status, code, message)


def _blame(kernel: InterfaceReport, agent: InterfaceReport) -> list[tuple[Status, str, str]]:
    every = zip(SIDE_NAMES, kernel.counters, agent.counters, strict=True)
    sides = [(name, ours, theirs) for name, ours, theirs in every if ours.last_value is not None]
    findings: list[tuple[Status, str, str]] = []
    if narrow := [name for name, ours, _ in sides if ours.narrow]:
        message = f"the fault lies in the kernel: sysfs itself shows a narrow {narrow[0]} counter"
        findings.append(("ok", "fault_in_kernel", message))
    faults = (_agent_fault(name, ours, theirs) for name, ours, theirs in sides)
    if fault := min(filter(None, faults), default=None):  # critical sorts before warning
        status, problem = fault
        findings.append((status, "fault_in_agent", f"the fault lies in the agent: {problem}"))
    if findings:
        return findings
    if agent.status == "ok":
        return [("ok", "sources_agree", "the kernel and the agent agree")]
    if any(theirs.narrow and theirs.basis in ("wrap", "packets") for *_, theirs in sides):
        message = "the fault lies in the kernel: the agent serves its values, and they have wrapped"
        return [("ok", "fault_in_kernel", message)]
    seconds = min(theirs.safe_interval_seconds or float("inf") for *_, theirs in sides)
    message = (
        "the kernel and the agent agree; the fault lies only in the polling interval, "
        f"which must stay under {seconds:,.1f} s for a 32-bit counter"
    )
    return [("ok", "fault_in_interval", message)]


def _agent_fault(
    name: str, ours: CounterReport, theirs: CounterReport
) -> tuple[Status, str] | None:
    if theirs.last_value is None:
        return "warning", f"it gives no current value for {name}"
    lag = (
        ours.bytes_per_second * RECENT_SECONDS
        + ours.mean_bytes_per_second * SKEW_SECONDS
        + SKEW_BYTES
    )
    totals = f"it counted {theirs.total:,} {name} bytes where the kernel counted {ours.total:,}"
    if theirs.estimate + lag < ours.total and not ours.resets:
        return "critical", totals
    behind = (ours.last_value or 0) - theirs.last_value
    if not ours.narrow and (cut := _cut_short(name, ours, theirs, behind, lag)):
        return "warning", cut
    # Its first value may be from before a burst that we did not see, so a surplus counts only
    # where the last values differ too.
    if theirs.total > ours.total_max + lag and abs(behind) > lag:
        return "critical", totals
    if theirs.resets > ours.resets and abs(behind) > lag:
        return "warning", f"its {name} counter jumped, and the kernel's did not"
    return None


def _cut_short(
    name: str, ours: CounterReport, theirs: CounterReport, behind: int, lag: float
) -> str | None:
    """A Counter32 is honest about its width; a Counter64 that holds 32 bits is not."""
    if theirs.basis in ("type", "configured"):
        return None
    if theirs.narrow and (theirs.wraps or behind > lag) and behind > 0:
        return f"its {name} counter wraps at 32 bits, and the kernel's does not"
    truncated = (theirs.last_value or 0) < NARROW_MODULUS <= (ours.last_value or 0) and behind > lag
    if truncated and (behind + SKEW_BYTES) % NARROW_MODULUS <= lag + SKEW_BYTES:
        return f"it serves only the low 32 bits of the kernel's {name} counter"
    return None
