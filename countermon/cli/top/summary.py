"""The sentences around the table."""

from collections import Counter

from countermon.cli.top.feed import Snapshot
from countermon.cli.top.rows import Row
from countermon.cli.top.usage import Cycle
from countermon.config.model import LOCAL
from countermon.report.model import Verdict
from countermon.units import format_bytes, format_rate

WORST_FIRST: tuple[Verdict, ...] = ("affected", "suspect", "unknown", "healthy")


def traffic(snapshot: Snapshot) -> list[str]:
    """Of this host alone, since a target may be this host again, or the switch behind it.

    Each wording is shorter than the one before.
    """
    here = [row for row in snapshot.guests if row.target == LOCAL and not row.uplink]
    if not here:
        return [] if snapshot.by_names else ["No guest here"]
    guests = "1 guest" if len(here) == 1 else f"{len(here)} guests"
    which = f"{guests} {'named' if snapshot.by_names else 'here'}"
    if any(row.both.bytes_per_second is None for row in here):
        return [which]
    sent = format_rate(sum(row.sent.bytes_per_second or 0 for row in here))
    received = format_rate(sum(row.received.bytes_per_second or 0 for row in here))
    verbs = ("last sent", "received") if here[0].old else ("sending", "receiving")
    return [
        f"{which}, {verbs[0]} {sent} and {verbs[1]} {received}",
        f"{guests}: sent {sent}, received {received}",
        which,
    ]


def verdict(snapshot: Snapshot) -> str:
    """Of several hosts, the worst."""
    counts, hosts = Counter(host.verdict for host in snapshot.hosts), len(snapshot.hosts)
    if not hosts:
        return ""
    worst = min(counts, key=WORST_FIRST.index)
    return f"hosts: {counts[worst]} of {hosts} {worst}" if hosts > 1 else f"host: {worst}"


def about(row: Row, cycle: Cycle | None) -> str:
    """What its line has no room for."""
    devices = ", ".join(row.devices)
    facts = [f"{row.title}: {devices}" if row.guest else f"{row.title} has no guest"]
    if cycle and cycle.quota_bytes:
        facts.append(f"{cycle.percent}% of {format_bytes(cycle.quota_bytes)} used")
    facts += ["sent and received are as the host sees them"] * row.uplink
    return "; ".join(facts + [finding.message for finding in row.findings]) + "."
