"""Guests named after their interfaces, and uplinks."""

import pytest

from countermon.config.load import load_file
from countermon.errors import UserError
from tests.daemon.test_agents import XEN1, agent, reload

PROXMOX = r"{match: 'tap(\d+)i(\d+)', name: 'vm\1', nic: '\2'}"


def guests(rig, text):
    (rig.folder / "config.yml").write_text(f"guests:\n  {text}\n")
    config = load_file(rig.folder / "config.yml")
    return {"guest_patterns": config.guest_patterns, "static_guests": config.static_guests}


def test_a_pattern_names_guests_as_they_come_and_go(rig):
    rig.tree.set("fwln101i0", ifindex=2)
    static = "static: [{device: tap103i0, name: own}]"
    rig.start(**guests(rig, f"patterns: [{PROXMOX}]\n  {static}"))
    for index, device in enumerate(["tap101i0", "tap101i1", "tap103i0", "tap104i0x"], 3):
        rig.set(device, ifindex=index, rx_bytes=100 * index)
    rig.tree.remove("tap101i0")
    rig.poll()
    rig.set("tap101i0", ifindex=9, rx_bytes=7)
    rig.stop()
    rig.start()
    assert {(r["guest"], r["nic"]): r["sent_bytes"] for r in rig.stored("usage", "--by=nic")} == {
        ("vm101", "0"): 307,
        ("vm101", "1"): 400,
        ("own", "0"): 500,
    }
    reload(rig, guest_patterns=())
    rig.set("tap101i0", rx_bytes=1000)
    assert rig.usage() == {"vm101": 707, "own": 500}


def test_a_guest_that_starts_on_a_polled_host_is_counted_from_zero(rig):
    rig.start(snmp=XEN1, **guests(rig, f"patterns: [{PROXMOX}]"))
    agent(rig, ("tap101i0", 3, 5000), polls=2)
    agent(rig, ("tap101i0", 3, 5100), ("tap102i0", 4, 70), polls=8)
    assert rig.usage() == {"vm101": 100, "vm102": 70}


def test_an_uplink_keeps_the_hosts_directions(rig):
    rig.tree.set("eth0", ifindex=2)
    rig.start(**guests(rig, "static: [{device: eth0, name: up, uplink: true}]"))
    rig.set("eth0", rx_bytes=30, tx_bytes=900)
    rig.stop()
    rig.start()
    rig.set("eth0", rx_bytes=40, tx_bytes=1000)
    rig.tree.remove("eth0")
    rig.poll()
    assert rig.sent_by("up") == 1000
    assert (rig.usage(), rig.usage("received_bytes")) == ({"up": 1000}, {"up": 40})


def test_the_default_plan_is_not_for_an_uplink(rig):
    rig.tree.set("eth0", ifindex=2)
    static = "static: [{device: eth0, name: up, uplink: true}]"
    rig.start(**guests(rig, f"patterns: [{PROXMOX}]\n  {static}"))
    rig.set("tap101i0", ifindex=3, rx_bytes=700)
    rig.set("eth0", tx_bytes=900)
    (plans := rig.folder / "plans.csv").write_text("guest,customer,quota\n*,Acme,1GB\n")
    rows = rig.stored("usage", f"--plans={plans}", "--by=customer")
    assert [(row["customer"], row["billed_bytes"]) for row in rows] == [("Acme", 700), (None, None)]


def test_a_reload_switches_an_uplink_for_later_bytes_only(rig):
    rig.tree.set("eth0", ifindex=2)
    rig.start(**guests(rig, "static: [{device: eth0, name: up}]"))
    rig.set("eth0", rx_bytes=1, tx_bytes=20)
    reload(rig, **guests(rig, "static: [{device: eth0, name: up, uplink: true}]"))
    rig.poll()
    rig.set("eth0", rx_bytes=301, tx_bytes=4020)
    assert rig.sent_by("up") == 4001
    assert (rig.usage(), rig.usage("received_bytes")) == ({"up": 4001}, {"up": 320})


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("match: 'tap(', name: a", "match: .* not a regular expression"),
        ("match: 'tap*', name: a", "match: .* shell pattern"),
        (r"match: 'tap(\d+)', name: 'vm\2'", "name: .* does not fit"),
        (r"match: 'tap(\d+)', name: a, nic: '\g<n>'", "nic: .* does not fit"),
        (r"match: 'tap(\d+)', name: 'vm$1'", "name: write a group as"),
        ("match: tap, name: a, target: nowhere", "no target is called"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_with_its_line(rig, rule, cause):
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        guests(rig, f"patterns: [{{{rule}}}]")
