"""SNMP targets in the engine. The polls are made here, so no poller runs."""

import threading
import time
from dataclasses import replace

from countermon.config.model import StaticGuest
from countermon.config.snmp.targets import SnmpConfig, SnmpTarget
from countermon.core.reading import Hints, Reading, values_of
from countermon.guests.names import vif_of
from countermon.sources.poll import Info, Poll, Sample

XEN1 = SnmpConfig(targets=(SnmpTarget("xen1", host="127.0.0.1"),))
BOTH = tuple(StaticGuest("vif1.0", "web", target) for target in ("local", "xen1"))


def agent(rig, *rows, same_host=False, mapping=None, booted_ns=0, polls=1):
    for _ in range(polls):
        rig.poll(seconds=5)
        ticks = (rig.uptime_ns - booted_ns) // 10**7
        samples = [
            Sample(
                device,
                Reading(
                    rig.uptime_ns,
                    values_of(rx_bytes=octets, tx_bytes=0),
                    Hints(agent_index=index, agent_uptime_ticks=ticks),
                ),
                Info(vif=vif_of(device)),
            )
            for device, index, octets in rows
        ]
        rig.deliver(Poll("xen1", samples, 0, None, mapping, same_host))


def reload(rig, **changes):
    rig.config = replace(rig.config, **changes)
    rig.engine.reload(rig.config)


def mapping(boot, guest, device="vif1.0", index=3):
    uuid = f"{sum(guest.encode()):08x}-0000-4000-8000-000000000005"
    nic = f"nic {device} {index} {vif_of(device)[0]} 0 {uuid} 00:16:3e:00:00:01 - {guest}"
    return f"countermon-guests 1 {boot:08x}-0000-4000-8000-000000000005 xl\n{nic}\nend\n"


def guest_total(rig):
    return sum(s.value for s in rig.scrape().find("countermon_guest_sent_bytes_total"))


def both_send(rig, octets):
    rig.set("vif1.0", rx_bytes=octets)
    agent(rig, ("vif1.0", 3, octets), same_host=True, polls=2)


def test_the_status_line_survives_an_agents_first_poll(rig):
    """The poll loop asks for it, from another thread than the agents'."""
    targets = tuple(SnmpTarget(f"x{n}", host="127.0.0.1") for n in range(20))
    rig.start(snmp=SnmpConfig(targets=targets))
    reading = Reading(rig.uptime_ns, values_of(rx_bytes=1, tx_bytes=1))
    samples = [Sample(f"ge{n}", reading) for n in range(500)]
    polls = [Poll(target.name, samples, 0) for target in targets]
    thread = threading.Thread(target=lambda: [rig.deliver(poll) for poll in polls])
    thread.start()
    while thread.is_alive():
        time.sleep(0.001)
        rig.engine.status()
    assert rig.engine.status() == "polling 10000 interfaces; 20 of 20 SNMP targets up"


def test_a_reload_before_the_agents_first_answer_bills_nothing_twice(rig):
    rig.tree.set("vif1.0", ifindex=3)
    rig.start(snmp=XEN1, static_guests=BOTH)
    both_send(rig, 0)
    both_send(rig, 500)
    rig.stop()
    rig.start()
    reload(rig)
    both_send(rig, 800)
    assert (guest_total(rig), sum(r["sent_bytes"] for r in rig.stored("usage"))) == (800, 800)


def test_a_vif_that_sysfs_starts_to_read_is_billed_once(rig):
    rig.tree.set("vif1.0", ifindex=3)
    rig.start(snmp=XEN1, static_guests=BOTH, exclude=("vif*",))
    both_send(rig, 0)
    both_send(rig, 500)
    reload(rig, exclude=())
    rig.poll()
    both_send(rig, 800)
    assert (guest_total(rig), sum(r["sent_bytes"] for r in rig.stored("usage"))) == (800, 800)


def test_a_vif_that_sysfs_stops_reading_is_billed_from_the_agent(rig):
    rig.tree.set("vif1.0", ifindex=3)
    rig.start(snmp=XEN1, static_guests=BOTH)
    both_send(rig, 0)
    both_send(rig, 500)
    reload(rig, exclude=("vif*",))
    agent(rig, ("vif1.0", 3, 500), same_host=True, polls=70)
    both_send(rig, 800)
    assert (guest_total(rig), sum(r["sent_bytes"] for r in rig.stored("usage"))) == (800, 800)


def test_a_row_that_lingers_in_the_agent_is_not_billed_again_after_a_restart(rig):
    rig.tree.set("vif1.0", ifindex=3)
    rig.start(snmp=XEN1, static_guests=BOTH)
    both_send(rig, 0)
    both_send(rig, 500)
    rig.tree.remove("vif1.0")
    rig.poll()
    rig.scrape()
    agent(rig, ("vif1.0", 3, 500), same_host=True, polls=6)  # net-snmp keeps it for 300 s
    rig.stop()
    rig.start()
    agent(rig, ("vif1.0", 3, 500), same_host=True)
    assert guest_total(rig) == 500


def test_a_partial_poll_that_forgets_it_is_the_same_host_bills_nothing_twice(rig):
    rig.tree.set("vif1.0", ifindex=3)
    rig.start(snmp=XEN1, static_guests=BOTH)
    both_send(rig, 0)
    both_send(rig, 500)
    agent(rig, ("vif1.0", 3, 500), same_host=False)
    both_send(rig, 800)
    assert (guest_total(rig), sum(r["sent_bytes"] for r in rig.stored("usage"))) == (800, 800)


def test_an_agents_vif_made_while_the_daemon_was_down_is_counted_or_bounded(rig):
    rig.start(snmp=XEN1, static_guests=(StaticGuest("vif2.0", "web", "xen1"),))
    agent(rig, ("eth0", 2, 0), polls=2)
    rig.stop()
    rig.wait(600)
    rig.start()
    agent(rig, ("eth0", 2, 0), ("vif2.0", 4, 10**9), polls=4)
    assert rig.usage("sent_max_bytes")["web"] >= 10**9


def test_vifs_made_after_the_agents_host_reboots_are_counted_or_bounded(rig):
    rig.start(snmp=XEN1, static_guests=(StaticGuest("vif2.0", "web", "xen1"),))
    agent(rig, ("eth0", 2, 0), ("vif90.0", 95, 0), polls=2)
    rig.wait(100)
    booted_ns = rig.uptime_ns - 20 * 10**9
    agent(rig, ("eth0", 2, 0), booted_ns=booted_ns, polls=20)
    agent(rig, ("eth0", 2, 0), ("vif2.0", 4, 10**9), booted_ns=booted_ns, polls=4)
    assert rig.usage("sent_max_bytes")["web"] >= 10**9


def test_after_the_agents_host_reboots_a_vif_is_not_billed_to_its_former_guest(rig):
    rig.start(snmp=XEN1)
    agent(rig, ("vif1.0", 3, 0), mapping=mapping(1, "first"))
    agent(rig, ("vif1.0", 3, 9 * 10**8), mapping=mapping(1, "first"), polls=3)
    rig.wait(100)
    booted_ns = rig.uptime_ns - 60 * 10**9
    agent(rig, ("vif1.0", 3, 5000), mapping=mapping(2, "second"), booted_ns=booted_ns, polls=4)
    assert rig.usage() == {"first": 9 * 10**8, "second": 5000}


def test_a_target_pointed_at_another_host_is_not_subtracted_from_the_first(rig):
    rig.start(snmp=XEN1)
    agent(rig, ("eth0", 2, 10**12), polls=3)
    reload(rig, snmp=SnmpConfig(targets=(SnmpTarget("xen1", host="127.0.0.2"),)))
    agent(rig, ("eth0", 2, 10**12 + 3 * 10**9), booted_ns=-(10**15), polls=4)
    assert rig.received("eth0") == 0


def test_a_target_dropped_from_the_config_after_a_kill_keeps_its_scraped_bytes(rig):
    rig.start(snmp=XEN1, static_guests=BOTH[1:])
    agent(rig, ("vif1.0", 3, 0))
    agent(rig, ("vif1.0", 3, 500), polls=2)
    assert rig.sent_by("web") == 500
    rig.kill()
    rig.start(snmp=SnmpConfig(), static_guests=())
    assert rig.usage().get("web") == 500


def test_a_host_read_by_both_sysfs_and_snmp_is_billed_once(rig):
    rig.tree.set("vif1.0")
    rig.start(snmp=XEN1, static_guests=BOTH)
    both_send(rig, 0)
    both_send(rig, 500)
    assert [s.value for s in rig.scrape().find("countermon_receive_bytes_total")] == [500, 500]
    assert (guest_total(rig), rig.usage()) == (500, {"web": 500})


def test_a_port_keeps_its_total_through_renumbering_and_renaming(rig):
    rig.start(snmp=XEN1)
    for row in (("ge1", 1313, 10**12), ("ge1", 29, 10**12 + 5), ("up", 29, 10**12 + 9)):
        agent(rig, row)
    assert (rig.received("ge1"), rig.received("up")) == (None, 9)


def test_a_counter_near_its_limit_asks_for_quicker_polls(rig):
    rig.start(snmp=XEN1)
    for step in range(8):
        agent(rig, ("eth0", 2, step * 2 * 10**9 % 2**32))
    assert rig.value("poll_interval_seconds", source="snmp") < 5
