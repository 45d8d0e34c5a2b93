"""A quarter of an hour on a dom0, on the test's own clock, with a little of everything."""

from countermon.config.model import StaticGuest
from countermon.config.snmp.targets import SnmpConfig, SnmpTarget
from countermon.core.reading import Hints, Reading, values_of
from countermon.sources.poll import Info, Poll, Sample
from tests.simulator import MBIT, Interface

ODD_NAME = "%3Dsum(1)%20%22a%5C%25%C3%A9"
"""As the helper escapes `=sum(1) "a\\%é`."""

BEYOND_A_FLOAT = 2**53 + 1

CONFIG = {
    "host_name": "xen7",
    "snmp": SnmpConfig((SnmpTarget("switch1"), SnmpTarget("dead", port=1161))),
    "static_guests": (StaticGuest("port1", "colo", "switch1"),),
}

PLANS = "guest,cycle_day,quota,direction\nweb1,10,200GB,sent\ndb1,1,1TB,both\nleft,1,1TB,max\n"


class Host:
    def __init__(self, rig):
        self.rig, self.seconds = rig, 0
        self.links = {
            "vif1.0": (Interface(queues=2, seed=1), 600 * MBIT),
            "vif2.0": (Interface(bits=64, start=10**15, seed=2), 20 * MBIT),
            "vif3.0": (Interface(seed=3), MBIT),
            "vif4.0": (Interface(seed=4), MBIT // 10),  # nobody names it
            "eth0": (Interface(bits=64, seed=5, packets=False), 0),
        }
        self.port = Interface(seed=6)
        for index, (device, (link, _)) in enumerate(self.links.items(), 3):
            rig.tree.set(device, ifindex=index, carrier_changes=1, **link.counters())
        rig.tree.set("vif1.0", ifalias='up"link\\ 5%', rx_errors=0, rx_dropped=0)
        rig.name(web1=(3, "vif1.0"), db1=(4, "vif2.0"), **{ODD_NAME: (5, "vif3.0")})
        rig.start(**CONFIG)

    def move(self, seconds):
        for device, (link, rate) in self.links.items():
            link.run(seconds, rate)
            self.rig.tree.set(device, carrier_changes=link.carrier_changes, **link.counters())

    def run(self, polls, seconds=1):
        for _ in range(polls):
            self.move(seconds)
            self.port.run(seconds, 40 * MBIT)
            self.rig.poll(seconds=seconds)
            self.seconds += seconds
            if self.seconds % 10 == 0:
                self._poll_the_switch()

    def _poll_the_switch(self):
        hints = Hints(agent_index=1, agent_uptime_ticks=10**6 + 100 * self.seconds, type_bits=32)
        reading = Reading(self.rig.uptime_ns, values_of(**self.port.counters()), hints)
        self.rig.deliver(Poll("switch1", [Sample("port1", reading, Info(alias="rack 4"))], 10**7))
        self.rig.deliver(Poll("dead", [], 6 * 10**9, "no answer"))


def eventful_traffic(rig):
    host = Host(rig)
    host.run(100)
    rig.tree.set("vif1.0", rx_errors=3, rx_dropped=7)
    host.links["vif3.0"][0].reconnect()
    host.run(20)
    host.run(1, seconds=240)  # wraps hide
    host.run(10)
    host.run(80, seconds=5)
    del host.links["vif3.0"]
    rig.tree.remove("vif3.0")
    host.run(20)
    return host


def huge_counts(rig):
    """Past the 53 bits of a float."""
    rig.tree.set("vif1.0", ifindex=3, rx_bytes=10**15)
    rig.tree.set("vif2.0", ifindex=4, rx_bytes=10**15)
    rig.name(web1=(3, "vif1.0"))
    rig.start(max_bytes_per_second=10**13)
    for step in range(1, 9):
        for device in ("vif1.0", "vif2.0"):
            rig.tree.set(device, rx_bytes=10**15 + step * BEYOND_A_FLOAT // 7)
        rig.poll(seconds=200)
