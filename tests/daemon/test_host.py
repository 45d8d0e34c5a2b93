"""The width that a host's vifs share, and the host's verdict."""

import pytest

from countermon.config.snmp.targets import SnmpConfig, SnmpTarget
from countermon.sources.uname import Kernel
from tests.daemon.test_agents import XEN1, agent, reload
from tests.simulator import MBIT, Interface

WRAPPED = {"rx_bytes": 10**6, "rx_packets": 10**9}
WIDE = {"rx_bytes": 10**15}


def verdict(rig, target="local"):
    (host,) = (each for each in rig.engine.report([], None).hosts if each.target == target)
    names = ("affected", "suspect", "healthy", "unknown")
    scrape = rig.scrape()
    shown = [n for n in names if scrape.value("countermon_host_verdict", target=target, verdict=n)]
    assert shown == [host.verdict]
    return host.verdict, host.basis


def width(rig, device):
    (entry,) = rig.engine.report([device], None).interfaces
    return entry.tx_bytes.width_bits, entry.tx_bytes.basis


def start(rig, **first):
    rig.tree.set("vif1.0", ifindex=3, **first)
    rig.tree.set("vif2.0", ifindex=4, rx_bytes=500, rx_packets=1)
    rig.start()
    rig.poll(2)


def test_a_wrap_gives_its_width_to_every_vif_and_to_nothing_else(rig):
    link = Interface(queues=2, start=2**32 - 10**9)
    for index, device in enumerate(("eth0", "vif2.0-emu", "tap2.0"), 5):
        rig.tree.set(device, ifindex=index)
    start(rig, **link.counters())
    assert (verdict(rig), width(rig, "vif2.0")) == (("suspect", "kernel"), (None, None))
    for _ in range(45):
        link.run(1, 600 * MBIT)
        rig.tree.set("vif1.0", **link.counters())
        rig.poll()
    rig.set("vif3.0", ifindex=9)
    assert verdict(rig) == ("affected", "wrap")
    assert {width(rig, f"vif{n}.0") for n in (1, 2, 3)} == {(32, "driver")}
    assert {width(rig, name) for name in ("eth0", "vif2.0-emu", "tap2.0")} == {(None, None)}
    assert rig.value("width_info", device="vif2.0", bits="32", basis="driver") == 1


def test_another_drivers_counter_proves_nothing(rig):
    rig.tree.set("eth0", ifindex=2, **WRAPPED)
    rig.kernel = Kernel("6.1.0", "x86_64")
    start(rig)
    assert (verdict(rig), width(rig, "vif2.0")) == (("healthy", "kernel"), (None, None))


def test_the_verdict_and_the_width_fall_with_a_torn_reading(rig):
    rig.tree.set("vif1.0", ifindex=3, rx_bytes=10**6, rx_packets=10**5)
    rig.tree.set("vif2.0", ifindex=4)
    rig.start()
    assert (verdict(rig), width(rig, "vif2.0")) == (("affected", "packets"), (32, "driver"))
    rig.set("vif1.0", rx_bytes=6 * 10**7)
    assert (verdict(rig), width(rig, "vif2.0")) == (("suspect", "kernel"), (None, None))


def test_narrow_wins_the_host_but_not_a_counter_with_its_own_evidence(rig):
    rig.tree.set("vif3.0", ifindex=5, tx_bytes=10**15)
    start(rig, **WRAPPED)
    assert verdict(rig) == ("affected", "packets")
    assert (width(rig, "vif2.0"), width(rig, "vif3.0")) == ((32, "driver"), (64, "maximum"))


@pytest.mark.parametrize(
    ("first", "expected", "bits"),
    [(WRAPPED, ("affected", "packets"), 32), (WIDE, ("healthy", "maximum"), 64)],
)
def test_the_proof_outlasts_its_guest_and_the_daemon(rig, first, expected, bits):
    start(rig, **first)
    rig.tree.remove("vif1.0")
    rig.poll(2)
    rig.stop()
    rig.start()
    assert (verdict(rig), width(rig, "vif2.0")) == (expected, (bits, "driver"))


def test_a_young_counter_on_a_healthy_host_gathers_no_doubt_while_the_daemon_is_down(rig):
    start(rig, **WIDE)
    rig.stop()
    rig.wait(200)
    rig.tree.set("vif2.0", rx_bytes=10**9, rx_packets=10**6)
    rig.start()
    rig.poll(6)
    assert rig.received("vif2.0") == 10**9 - 500
    assert rig.value("receive_possibly_missed_bytes_total", device="vif2.0") == 0
    rig.set("vif3.0", ifindex=9, **WRAPPED)
    assert rig.value("receive_possibly_missed_bytes_total", device="vif2.0") >= 2**32


def test_a_reboot_into_a_fixed_kernel_ends_the_verdict(rig):
    start(rig, **WRAPPED)
    rig.stop()
    rig.reboot()
    rig.kernel = Kernel("4.19.0+1", "x86_64")
    rig.tree.set("vif1.0", rx_bytes=5000, rx_packets=10)
    rig.start()
    rig.poll(6)
    assert verdict(rig) == ("healthy", "kernel")
    assert width(rig, "vif1.0") == width(rig, "vif2.0") == (None, None)


def test_over_snmp_a_wide_value_spreads_nothing(rig):
    rig.start(snmp=XEN1)
    agent(rig, ("vif1.0", 3, 10**15), ("vif2.0", 4, 500), polls=2)
    assert (verdict(rig, "xen1"), width(rig, "vif2.0")) == (("unknown", None), (None, None))


def test_over_snmp_a_wrap_spreads_on_its_own_host(rig):
    rig.tree.set("vif7.0", ifindex=3)
    rig.start(snmp=XEN1)
    for step in range(30):
        agent(rig, ("vif1.0", 3, step * 3 * 10**8 % 2**32), ("vif2.0", 4, 500))
    assert (verdict(rig, "xen1"), width(rig, "vif2.0")) == (("affected", "wrap"), (32, "driver"))
    assert (verdict(rig), width(rig, "vif7.0")) == (("suspect", "kernel"), (None, None))


def test_a_lasting_proof_falls_when_its_own_counter_proves_wide(rig):
    start(rig, **WRAPPED | {"rx_bytes": 15 * 2**32, "rx_packets": 10**10})
    assert (verdict(rig), width(rig, "vif2.0")) == (("affected", "packets"), (32, "driver"))
    for step in range(1, 10):
        rig.set("vif1.0", rx_bytes=15 * 2**32 + step * 10**9, rx_packets=10**10 + step * 10**6)
    assert (verdict(rig), width(rig, "vif2.0")) == (("healthy", "maximum"), (64, "driver"))


def test_a_target_that_moves_to_another_address_starts_with_no_verdict(rig):
    rig.start(snmp=XEN1)
    for step in range(30):
        agent(rig, ("vif1.0", 3, step * 3 * 10**8 % 2**32))
    assert verdict(rig, "xen1") == ("affected", "wrap")
    reload(rig, snmp=SnmpConfig((SnmpTarget("xen1", host="127.0.0.2"),)))
    agent(rig, ("vif1.0", 3, 500), polls=2)
    assert (verdict(rig, "xen1"), width(rig, "vif1.0")) == (("unknown", None), (None, None))
