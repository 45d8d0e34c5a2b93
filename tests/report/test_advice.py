import pytest

from countermon.core.reading import SECOND_NS
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.report.advice import evidence, remedies
from countermon.report.findings import add_finding
from countermon.report.interface import interface_report
from countermon.report.model import WatchDetails
from tests.simulator import MBIT, Interface


def remedy(source="sysfs", queues=1, rate=600 * MBIT, bits=32, code="", **details):
    link = Interface(bits=bits, queues=queues, start=2**bits - 10**9 if bits == 32 else 10**15)
    tracker = Tracker(Settings(25_000 * MBIT, 300 * SECOND_NS))
    tracker.update_many([link.reading(), *link.poll(400, 0.1, rate, noise=0)])
    tracker.finish()
    entry = interface_report(tracker, device="x", source=source, target="xen1", guest=None)
    details = {"driver": "vif", "netback": True} | details
    entry.details = WatchDetails(ifindex=1, guest_name=None, **details)
    if code:
        add_finding(entry, "ok", code, "")
    return "\n".join(remedies(entry))


@pytest.mark.parametrize(
    ("case", "said", "unsaid"),
    [
        ({}, ["Poll every 15 s", "snmp-pass", "upgrade dom0's kernel"], ["If this", "queues"]),
        ({"kernel_fixed": True}, ["a vendor's patch"], ["upgrade", "suspect snmpd"]),
        ({"kernel_fixed": True, "source": "snmp"}, ["suspect snmpd"], ["upgrade"]),
        ({"queues": 2}, ["sum of queues, however often"], []),
        ({"driver": "e1000", "netback": False}, ["Poll every 15 s"], ["netback", "Linux"]),
        ({"driver": "", "netback": False, "source": "snmp"}, ["If this is Xen's"], ["snmp-pass"]),
        ({"source": "snmp", "rate": 20_000 * MBIT}, ["on that host"], ["Poll every"]),
        ({"source": "snmp", "code": "sources_agree"}, ["snmp-pass"], ["upgrade"]),
        ({"source": "snmp", "code": "fault_in_agent"}, ["kernel's own counts"], ["upgrade"]),
    ],
)
def test_the_remedy_fits_the_case(case, said, unsaid):
    text = remedy(**case)
    assert [words for words in said + unsaid if words in text] == said


def test_a_wide_counter_needs_none():
    assert remedy(bits=64) == ""


@pytest.mark.parametrize(("limit", "has_room"), [(1000 * MBIT, False), (25_000 * MBIT, True)])
def test_a_peak_that_hidden_wraps_could_have_lowered_is_not_given_as_certain(limit, has_room):
    """2^32 bytes take 34.4 s at 1 Gbit/s, and 1.37 s at 25 Gbit/s."""
    link, tracker = (
        Interface(bits=32, start=2**32 - 10**9),
        Tracker(Settings(limit, 10 * SECOND_NS)),
    )
    tracker.update_many([link.reading(), *link.poll(40, 10, 300 * MBIT, noise=0)])
    tracker.finish()
    entry = interface_report(tracker, device="x", source="log", target="local", guest=None)
    text = " ".join(evidence(entry))
    assert "misses nothing at this rate" in text
    assert ("40 steps had room for a hidden wrap. One can pass in 1.37 s" in text) == has_room
    assert ("may be higher" in text) == has_room
