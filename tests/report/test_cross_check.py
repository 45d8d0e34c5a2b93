"""Choosing the target and its credentials, and laying the blame."""

import pytest

from countermon.core.reading import SECOND_NS, Hints, Reading, values_of
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.report.cross_check import cross_check
from countermon.report.interface import interface_report

G = 2**32


def entry(value_at, cache_seconds, type_bits=None):
    """Ten seconds of readings, judged for a five-minute poller."""
    tracker = Tracker(
        Settings(25 * 10**9 // 8, 300 * SECOND_NS, cache_ns=cache_seconds * SECOND_NS)
    )
    for second in range(11):
        # The cache is always as stale as it can be at the end.
        seen = second - (second + 1) % cache_seconds if cache_seconds else second
        values = values_of(rx_bytes=value_at(seen), tx_bytes=0)
        tracker.update(Reading((second + 9) * SECOND_NS, values, Hints(type_bits=type_bits)))
    tracker.finish()
    return interface_report(tracker, device="vif1.0", source="", target="", guest=None)


def fast(second):
    return 100 * G - 500_000_000 + 100_000_000 * second


def slow(second):
    return 100 * G + 50_000 + 1000 * second


def late_burst(second):
    return 100 * G + (3_000_000_000 if second >= 9 else 0)


def early_burst(second):
    return 100 * G + (3_000_000_000 if second >= 0 else 0)


def narrow(value_at):
    return lambda second: value_at(second) % G


@pytest.mark.parametrize(
    ("kernel", "agent", "type_bits", "codes", "status"),
    [
        (fast, fast, 64, ["sources_agree"], "ok"),
        (late_burst, late_burst, 64, ["sources_agree"], "ok"),
        (early_burst, early_burst, 64, ["sources_agree"], "ok"),
        (fast, lambda s: fast(s) - 30 * G, 64, ["sources_agree"], "ok"),
        (slow, narrow(slow), 32, ["sources_agree"], "ok"),
        (narrow(fast), narrow(fast), 64, ["fault_in_kernel"], "critical"),
        (narrow(fast), fast, 64, ["fault_in_kernel"], "ok"),
        (fast, narrow(fast), 32, ["fault_in_interval"], "critical"),
        (fast, narrow(fast), 64, ["fault_in_agent"], "critical"),
        (slow, narrow(slow), 64, ["fault_in_agent"], "warning"),
        (fast, lambda s: fast(0), 64, ["fault_in_agent"], "critical"),
        (fast, lambda s: fast(s) + (G if s > 3 else 0), 64, ["fault_in_agent"], "critical"),
        (narrow(fast), lambda s: 7, 64, ["fault_in_kernel", "fault_in_agent"], "critical"),
    ],
    ids=[
        "a cache",
        "a burst that the cache has not seen",
        "a burst just before the watch",
        "an agent that counts from its own start",
        "an honest Counter32 at a safe rate",
        "a narrow kernel",
        "a narrow kernel that the agent widens",
        "an honest Counter32 polled too slowly",
        "an agent that wraps",
        "an agent that cuts, before any wrap",
        "a frozen agent",
        "a false 4 GiB",
        "both",
    ],
)
def test_the_cross_check_says_where_the_fault_lies(kernel, agent, type_bits, codes, status):
    agent_entry = entry(agent, 3, type_bits)
    own = len(agent_entry.findings)
    cross_check(entry(kernel, 0), agent_entry)
    assert [finding.code for finding in agent_entry.findings[own:]] == codes
    assert agent_entry.status == status
