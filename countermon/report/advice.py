"""An interface's report in words: the evidence for its verdict, and the remedy."""

import time
from collections.abc import Iterator, Sequence

from countermon.core import risk
from countermon.core.physics import LATE_VALUE_NS, NARROW_BITS, WIDE_BITS
from countermon.core.reading import SECOND_NS, SIDE_NAMES
from countermon.report.model import CounterReport, DaemonDetails, InterfaceReport
from countermon.units import format_duration, format_rate


def evidence(entry: InterfaceReport) -> Iterator[str]:
    for name, counter in entry.shown_counters:
        yield from _width_evidence(name, counter)
    if _wide_columns_broken(entry):
        yield "The agent has the 64-bit ifHC columns too, but they hold no 64-bit count."
    for finding in entry.findings:
        if finding.code != "narrow_counter":
            message = finding.message
            named = message.startswith((*SIDE_NAMES, "sysfs"))
            yield (message if named else message[0].upper() + message[1:]).rstrip(".") + "."
    yield from _peak_evidence(entry)
    name, worst = max(entry.shown_counters, key=lambda pair: pair[1].missed_share or 0)
    if worst.narrow:
        poller = f"A poller every {format_duration(entry.interval_seconds)}"
        if worst.missed_share:
            rate = format_rate(worst.peak_bytes_per_second)
            share = f"{worst.missed_share:.0%} of the {name} traffic at {rate}"
            yield f"{poller} misses {share}, even if it corrects each wrap that it sees."
        elif entry.status != "critical" and not _wraps_suspected(entry):
            yield f"{poller} misses nothing at this rate, if it corrects each wrap."
    yield from _room_for_a_higher_peak(entry)


def _wraps_suspected(entry: InterfaceReport) -> bool:
    return any(counter.wraps_suspected for counter in entry.counters)


def _room_for_a_higher_peak(entry: InterfaceReport) -> Iterator[str]:
    """The risk and the advised interval rest on the peak, which hidden wraps make look lower."""
    widths = [c.width_bits or NARROW_BITS for c in _at_risk(entry) if c.total_max > c.total]
    if steps := entry.ambiguous_polls if widths else 0:
        seconds = risk.safe_interval_seconds(min(widths), entry.max_bytes_per_second)
        yield (
            f"The true peak may be higher, since {steps:,} step{'s' * (steps > 1)} had room for a "
            f"hidden wrap. One can pass in {format_duration(seconds)} at the max_rate of "
            f"{format_rate(entry.max_bytes_per_second)}."
        )


def _wide_columns_broken(entry: InterfaceReport) -> bool:
    return bool(entry.details and entry.details.wide_columns_broken)


def _peak_evidence(entry: InterfaceReport) -> Iterator[str]:
    for name, counter in entry.shown_counters:
        if counter.peak_timestamp_seconds is not None:
            when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(counter.peak_timestamp_seconds))
            rate = format_rate(counter.peak_bytes_per_second)
            yield f"The week's highest {name} peak was {rate}, at {when}."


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
    elif basis == "driver":
        yield f"{name} has {bits} bits, as another netback counter of this host shows."
    elif basis is None:
        yield f"{name} has neither wrapped nor grown too high to be narrow."
    if bits and counter.narrow and (counter.apparent_bits or 0) > bits:
        yield (
            f"{name} looks like {counter.apparent_bits} bits, but it is the sum of "
            f"{counter.queues} queues that each wrap at {bits}."
        )


def remedies(entry: InterfaceReport) -> Iterator[str]:
    at_risk = _at_risk(entry)
    narrow = [counter for counter in at_risk if counter.narrow]
    codes = {finding.code for finding in entry.findings}
    if entry.status != "ok":
        yield from _shorter_interval(entry, at_risk)
    if "unknown_width" in codes and not narrow:
        yield "Watch for longer (--duration) to learn the width, or pin it in the config."
    if any(counter.basis == "type" for counter in narrow):
        if _wide_columns_broken(entry):
            yield _corrected_counters(entry, narrow)
        else:
            yield "Read the 64-bit ifHC columns (SNMP v2c or v3), if the agent has them."
    elif "fault_in_agent" in codes and "fault_in_kernel" not in codes:
        yield "Have snmpd serve the kernel's own counts, through `countermon snmp-pass`."
    elif narrow:
        yield _corrected_counters(entry, narrow)
        kernel_cleared = codes & {"sources_agree", "fault_in_interval"}
        if not kernel_cleared and any(counter.width_bits == NARROW_BITS for counter in narrow):
            yield from _kernel_upgrade(entry)


def advised_interval_seconds(entry: InterfaceReport) -> float | None:
    """None if any will do."""
    safe = _burst_safe_seconds(entry) or _safe_seconds(_at_risk(entry))
    return safe and risk.advised_interval_seconds(safe)


def _at_risk(entry: InterfaceReport) -> list[CounterReport]:
    return [counter for _, counter in entry.shown_counters if counter.width_bits != WIDE_BITS]


def _safe_seconds(counters: Sequence[CounterReport]) -> float | None:
    return min(filter(None, (counter.safe_interval_seconds for counter in counters)), default=None)


def _burst_safe_seconds(entry: InterfaceReport) -> float | None:
    details = entry.details
    return details.burst_safe_interval_seconds if isinstance(details, DaemonDetails) else None


def _shorter_interval(entry: InterfaceReport, at_risk: Sequence[CounterReport]) -> Iterator[str]:
    safe = _safe_seconds(at_risk)
    if not safe:
        return
    if any(counter.hidden_wraps for counter in at_risk) and safe > entry.interval_seconds:
        yield "Close the gaps between readings."
    if safe * risk.WARNING_RISK >= entry.interval_seconds:
        return
    allows = f"the peak allows {format_duration(safe)}"
    if in_bursts := _burst_safe_seconds(entry):
        safe, allows = in_bursts, f"shorter bursts allow only {format_duration(in_bursts)}"
    if entry.source == "snmp" and safe <= LATE_VALUE_NS / SECOND_NS:
        yield f"Run `countermon run` on that host: {allows}, and snmpd caches for 3 s."
    else:
        advised = risk.advised_interval_seconds(safe)
        yield f"Poll every {format_duration(advised)} or faster; {allows}."


def _corrected_counters(entry: InterfaceReport, narrow: Sequence[CounterReport]) -> str:
    if any((counter.queues or 1) > 1 for counter in narrow):
        why = "Most pollers misread a sum of queues, however often they poll"
    else:
        why = "Prometheus and others take each wrap for a restart"
    # snmp-pass needs the daemon on the polled host, which may be a switch.
    on_a_host = entry.source != "snmp" or (entry.details and entry.details.netback)
    where = "its /metrics, or `countermon snmp-pass` in snmpd" if on_a_host else "its /metrics"
    return f"{why}. Give them the corrected counters of `countermon run`: {where}."


def _kernel_upgrade(entry: InterfaceReport) -> Iterator[str]:
    details = entry.details
    if details and details.netback and details.kernel_fixed:
        over_snmp = entry.source == "snmp"
        cause = (
            "snmpd, which `countermon check` in dom0 can tell" if over_snmp else "a vendor's patch"
        )
        yield f"dom0's kernel version has netback's fix, so suspect {cause}."
    elif details and details.netback:
        yield (
            "To end netback's fault, upgrade dom0's kernel to a 64-bit build of Linux 4.10 "
            "or later, or of 4.9.68 (ebf692f85ff7)."
        )
    elif not (details and details.driver):
        yield "If this is Xen's netback: Linux 4.10 and 4.9.68 have 64-bit counters (ebf692f85ff7)."
