"""An interface is counted from zero only when it is certainly new."""

from dataclasses import replace

import pytest

from countermon.config.model import StaticGuest
from tests.daemon.test_agents import XEN1, agent

M = 10**6
WEB = (StaticGuest("vif1.0", "web", "xen1"),)


@pytest.fixture
def away(rig):
    """web has sent 1 MB on a vif that now lives in another namespace."""
    rig.name(web=(3, "vif1.0"))
    rig.start()
    rig.set("vif1.0", ifindex=3, rx_bytes=M)
    rig.tree.remove("vif1.0")
    rig.poll()
    return rig


@pytest.mark.parametrize("ifindex", [3, 51])
@pytest.mark.parametrize("seconds", [1, 4000])
@pytest.mark.parametrize("restart", [False, True])
def test_a_vif_that_returns_from_a_namespace_is_not_billed_again(away, ifindex, seconds, restart):
    away.poll(2, seconds)
    if restart:
        away.stop()
    away.tree.set("vif1.0", ifindex=ifindex, rx_bytes=M + 5)
    away.name(web=(ifindex, "vif1.0"))
    if restart:
        away.start()
    away.set("vif1.0", rx_bytes=M + 12)
    assert away.usage() == {"web": M + 12}


@pytest.mark.parametrize("restart", [False, True])
def test_nor_is_one_that_left_and_returned_between_two_polls(rig, restart):
    rig.name(web=(3, "vif1.0"))
    rig.start()
    rig.set("vif1.0", ifindex=3, rx_bytes=M)
    if restart:
        rig.stop()
    rig.name(web=(51, "vif1.0"))
    rig.tree.set("vif1.0", ifindex=51, rx_bytes=M + 5)
    rig.start() if restart else rig.poll(4)
    assert rig.usage() == {"web": M + 5}
    assert rig.usage("sent_max_bytes")["web"] >= 2 * M + 5  # it may have been new after all


def test_an_interface_that_is_older_than_those_we_know_brings_its_past_along(rig):
    rig.tree.set("eth0", ifindex=9)
    rig.start()
    rig.set("vif1.0", ifindex=3, rx_bytes=M)
    assert (rig.usage(), rig.usage("sent_max_bytes")) == ({"vif1.0": 0}, {"vif1.0": M})


def test_one_that_the_config_left_out_is_not_new_under_a_name_that_it_selects(rig):
    rig.tree.set("skip0", ifindex=3, rx_bytes=M)
    rig.start(exclude=("skip*",))
    rig.stop()
    (rig.tree.net / "skip0").rename(rig.tree.net / "eth0")
    rig.start()
    assert rig.received("eth0") == 0


@pytest.mark.parametrize("device", ["vif1.0", "vif2.0"], ids=["a reused name", "a new name"])
def test_nothing_is_booked_to_a_time_before_the_host_booted(rig, device):
    rig.tree.set("vif1.0", ifindex=3, rx_bytes=500)
    rig.start()
    rig.stop()
    rig.tree.remove("vif1.0")
    rig.reboot(seconds=20 * 86_400)
    rig.tree.set(device, ifindex=3, rx_bytes=2000 * M, rx_packets=2 * M)
    rig.name(web=(3, device))
    rig.start()
    rig.poll(4)
    days = [row["sent_bytes"] for row in rig.stored("usage", "web", "--by", "day")]
    assert (sum(days), max(days)) == (2000 * M, 2000 * M)


@pytest.mark.parametrize("missing_polls", [1, 100])
def test_a_row_that_an_agent_leaves_out_for_a_while_is_not_billed_again(rig, missing_polls):
    rig.start(snmp=XEN1, static_guests=WEB)
    agent(rig, ("lo", 1, 0), ("vif1.0", 5, 3000 * M))
    agent(rig, ("lo", 1, 0), ("vif1.0", 5, 3010 * M))
    booted_ns = rig.uptime_ns
    agent(rig, ("lo", 1, 0), booted_ns=booted_ns, polls=missing_polls)
    agent(rig, ("lo", 1, 0), ("vif1.0", 5, 3011 * M), booted_ns=booted_ns, polls=4)
    assert rig.usage() == {"web": 11 * M}


def test_the_first_table_of_an_agent_that_has_just_started_may_be_short(rig):
    rig.start(snmp=XEN1, static_guests=WEB)
    booted_ns = rig.uptime_ns + 4 * 10**9
    agent(rig, ("lo", 1, 0), booted_ns=booted_ns)
    agent(rig, ("lo", 1, 0), ("vif1.0", 5, 3000 * M), booted_ns=booted_ns, polls=4)
    assert rig.usage() == {"web": 0}


def test_a_row_that_the_config_left_out_until_a_restart_is_not_new(rig):
    (target,) = XEN1.targets
    rig.start(snmp=replace(XEN1, targets=(replace(target, exclude=("vif*",)),)), static_guests=WEB)
    agent(rig, ("lo", 1, 0), polls=2)
    rig.stop()
    rig.start(snmp=XEN1)
    agent(rig, ("lo", 1, 0), ("vif1.0", 5, 3000 * M), polls=4)
    assert rig.usage() == {"web": 0}


def test_nothing_is_booked_to_a_time_before_a_polled_host_booted(rig):
    rig.start(snmp=XEN1, static_guests=WEB)
    agent(rig, ("lo", 1, 0), ("vif7.0", 9, 500), polls=2)
    rig.wait(20 * 86_400)
    agent(rig, ("lo", 1, 0), ("vif1.0", 3, 2000 * M), booted_ns=rig.uptime_ns - 60 * 10**9, polls=4)
    days = [row["sent_bytes"] for row in rig.stored("usage", "web", "--by", "day")]
    assert (sum(days), max(days)) == (2000 * M, 2000 * M)
