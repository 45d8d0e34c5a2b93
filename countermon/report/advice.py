"""An interface's report in words: the evidence for its verdict, and the remedy."""

from collections.abc import Iterator

from countermon.core import risk
from countermon.core.physics import NARROW_BITS, WIDE_BITS
from countermon.core.reading import SIDE_NAMES
from countermon.report.model import CounterReport, InterfaceReport
from countermon.units import format_duration, format_rate

USUAL_INTERVALS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300)
"""Seconds that pollers are set to."""


def evidence(entry: InterfaceReport) -> Iterator[str]:
    for name, counter in entry.shown_counters:
        yield from _width_evidence(name, counter)
    for finding in entry.findings:
        if finding.code != "narrow_counter":
            message = finding.message
            named = message.startswith((*SIDE_NAMES, "sysfs"))
            yield (message if named else message[0].upper() + message[1:]).rstrip(".") + "."
    name, worst = max(entry.shown_counters, key=lambda pair: pair[1].missed_share or 0)
    if worst.narrow:
        poller = f"A poller every {format_duration(entry.interval_seconds)}"
        if worst.missed_share:
            rate = format_rate(worst.peak_bytes_per_second)
            share = f"{worst.missed_share:.0%} of the {name} traffic at {rate}"
            yield f"{poller} misses {share}, even if it corrects each wrap that it sees."
        elif entry.status != "critical":
            yield f"{poller} misses nothing at this rate, if it corrects each wrap."


def _width_evidence(name: str, counter: CounterReport) -> Iterator[str]:
    bits, basis, seen = counter.width_bits, counter.basis, counter.evidence
    if basis == "wrap" and seen:
        yield f"{name} fell from {seen[0]:,} to {seen[1]:,}: a wrap at {bits} bits."
    elif basis == "packets" and seen:
        yield f"{name} showed {seen[0]:,} bytes for {seen[1]:,} packets, so it has wrapped."
    elif basis == "maximum":
        yield f"{name} is too high for a sum of 32-bit queues, so it is wide."
    elif basis == "type":
        yield f"The agent serves {name} as a Counter32."
    elif basis == "configured":
        yield f"The config says that {name} is {bits} bits wide."
    elif basis is None:
        yield f"{name} has neither wrapped nor grown too high to be narrow."
    if bits and counter.narrow and (counter.apparent_bits or 0) > bits:
        yield (
            f"{name} looks like {counter.apparent_bits} bits, but it is the sum of "
            f"{counter.queues} queues that each wrap at {bits}."
        )


def remedies(entry: InterfaceReport) -> Iterator[str]:
    at_risk = [counter for _, counter in entry.shown_counters if counter.width_bits != WIDE_BITS]
    safe = min(filter(None, (c.safe_interval_seconds for c in at_risk)), default=None)
    if entry.status != "ok" and safe:
        if any(counter.hidden_wraps for counter in at_risk) and safe > entry.interval_seconds:
            yield "Close the gaps between readings."
        usual = [seconds for seconds in USUAL_INTERVALS if seconds <= safe * risk.WARNING_RISK]
        advised = format_duration(max(usual, default=safe * risk.WARNING_RISK))
        if safe * risk.WARNING_RISK < entry.interval_seconds:
            yield f"Poll every {advised} or faster; the peak allows {format_duration(safe)}."
    if entry.status != "ok" and not any(counter.narrow for counter in at_risk):
        if any(finding.code == "unknown_width" for finding in entry.findings):
            yield "Watch for longer (--duration) to learn the width, or pin it in the config."
    elif any(counter.basis == "type" for counter in at_risk):
        yield "Read the 64-bit ifHC columns (SNMP v2c or v3), if the agent has them."
    elif any(counter.width_bits == NARROW_BITS for counter in at_risk):
        yield "If this is Xen's netback: Linux 4.10 and 4.9.68 have 64-bit counters (ebf692f85ff7)."
        yield "Until then bill from `countermon run`: other pollers misread these wraps."
