import pytest

from countermon.core.reading import SECOND_NS
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.report.advice import remedies
from countermon.report.findings import add_finding
from countermon.report.interface import interface_report
from countermon.report.model import WatchDetails
from tests.simulator import MBIT, Interface


def remedy(driver="vif", netback=True, source="sysfs", queues=1, rate=600 * MBIT, bits=32, code=""):
    link = Interface(bits=bits, queues=queues, start=2**bits - 10**9 if bits == 32 else 10**15)
    tracker = Tracker(Settings(25_000 * MBIT, 300 * SECOND_NS))
    tracker.update_many([link.reading(), *link.poll(400, 0.1, rate, noise=0)])
    tracker.finish()
    entry = interface_report(tracker, device="x", source=source, target="xen1", guest=None)
    entry.details = WatchDetails(ifindex=1, driver=driver, netback=netback, guest_name=None)
    if code:
        add_finding(entry, "ok", code, "")
    return "\n".join(remedies(entry))


@pytest.mark.parametrize(
    ("case", "said", "unsaid"),
    [
        ({}, ["Poll every 15 s", "snmp-pass", "upgrade dom0's kernel"], ["If this", "queues"]),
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
