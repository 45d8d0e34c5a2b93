"""The sentences around the table."""

from collections import Counter

from countermon.cli.top.feed import Snapshot
from countermon.cli.top.rows import Row
from countermon.cli.top.usage import Cycle
from countermon.config.model import LOCAL
from countermon.report.model import VERDICTS
from countermon.units import format_bytes, format_rate


def traffic(snapshot: Snapshot) -> str:
    """Of this host alone, since a target may be this host again, or the switch behind it."""
    here = [row for row in snapshot.guests if row.target == LOCAL and not row.uplink]
    if not here:
        return "No guest here"
    sent = sum(row.sent.bytes_per_second or 0 for row in here)
    received = sum(row.received.bytes_per_second or 0 for row in here)
    guests = "1 guest" if len(here) == 1 else f"{len(here)} guests"
    if all(row.both.bytes_per_second is None for row in here):
        return f"{guests} here"
    verbs = ("last sent", "received") if here[0].old else ("sending", "receiving")
    return f"{guests} here, {verbs[0]} {format_rate(sent)} and {verbs[1]} {format_rate(received)}"


def verdicts(snapshot: Snapshot) -> str:
    counts = Counter(host.verdict for host in snapshot.hosts)
    if len(snapshot.hosts) == 1:
        return f"host: {snapshot.hosts[0].verdict}"
    return "hosts: " + (", ".join(f"{counts[v]} {v}" for v in VERDICTS if counts[v]) or "none")


def about(row: Row, cycle: Cycle | None) -> str:
    """What its line has no room for."""
    devices = ", ".join(row.devices)
    facts = [f"{row.title}: {devices}" if row.guest else f"{row.title} has no guest"]
    if cycle and cycle.quota_bytes:
        facts.append(f"{cycle.percent}% of {format_bytes(cycle.quota_bytes)} used")
    facts += ["sent and received are as the host sees them"] * row.uplink
    return "; ".join(facts + [finding.message for finding in row.findings]) + "."
