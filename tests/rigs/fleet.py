"""A fleet's life with known truth, and daemons that watch it as well as its outages let them."""

import random
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from countermon.config.snmp.targets import SnmpConfig, SnmpTarget
from countermon.core.reading import Hints, Reading, values_of
from countermon.guests.names import vif_of
from countermon.sources.poll import Info, Poll, Sample
from tests.daemon.rig import SECOND, Rig

TICK = 60
"""Seconds between polls. Guests move their bytes, and then things happen, once in each."""

HOSTS = ("xen1", "xen2")
NAMES = ("web", "db", "mail", "shop", "ci", "vpn", "dns", "git")
OF_GUESTS = ("create", "create", "destroy", "restart", "rename", "migrate", "reuse", "reboot")
OF_WATCHERS = ("daemon", "daemon", "agent", "agent", "poller", "reload")
MAX_RATE = 2 * 10**7


class Vif(NamedTuple):
    """One domain's interface. A reboot or a migration gives its guest a new one."""

    serial: int
    uuid: str
    name: str
    device: str
    domid: int
    ifindex: int
    octets: int = 0


@dataclass
class Host:
    boot: int = 0
    booted: int = -20  # the tick
    vifs: dict[str, Vif] = field(default_factory=dict)  # by UUID
    mapped: tuple[Vif, ...] | None = ()  # what the helper last wrote in this boot
    domains: int = 0
    back: Counter = field(default_factory=Counter)  # the tick at which each part works again


class Fleet:
    """`states[tick][host]` is what a poll would find; `moved` is the truth."""

    def __init__(self, seed, ticks, happenings, most_a_tick):
        self.chance, self.tick, self.made = random.Random(seed), 0, 0
        self.hosts = {name: Host(boot=100 * (n + 1)) for n, name in enumerate(HOSTS)}
        self.longest, self.last = ticks // 6, ticks - 8  # it ends quietly, with all up
        self.uuids, self.moved, self.states, self.most_a_tick = [], [], [], most_a_tick
        self.own_names = self.chance.random() < 0.5  # `vifname=`
        for name in HOSTS * 2:
            self.create(self.hosts[name])
        for self.tick in range(ticks):
            moved = {}
            for host in self.hosts.values():
                for uuid, vif in host.vifs.items():
                    octets = self.chance.randrange(most_a_tick) * (0 < self.tick < self.last)
                    host.vifs[uuid] = vif._replace(octets=vif.octets + octets)
                    moved[vif.serial, uuid] = octets
            self.moved.append(moved)
            while 2 < self.tick < self.last and self.chance.random() < happenings / ticks:
                self.happen()
            for host in self.hosts.values():
                if host.back["helper"] <= self.tick:
                    host.mapped = tuple(host.vifs.values())
            self.states.append(
                {
                    name: replace(host, vifs=dict(host.vifs), back=host.back.copy())
                    for name, host in self.hosts.items()
                }
            )

    def happen(self):
        chance, host = self.chance, self.chance.choice(list(self.hosts.values()))
        kind = chance.choice(OF_GUESTS + OF_WATCHERS)
        vif = chance.choice([*host.vifs.values()] or [None])
        if host.booted > self.tick:
            return
        if kind in ("daemon", "agent", "poller"):
            host.back[kind] = min(self.tick + chance.randint(2, self.longest), self.last + 2)
        elif kind == "reload":
            host.back["reload"] = self.tick
        elif kind == "reboot":
            leaving = list(host.vifs.values())
            host.boot, host.booted, host.domains = host.boot + 1, self.tick + 1, 0
            host.vifs, host.mapped = {}, None
            host.back["helper"] = self.tick + chance.randint(2, 6)
            chance.shuffle(leaving)
            for each in leaving:
                self.start(host, each.uuid, each.name)
        elif kind == "create" or not vif:
            self.create(host)
        elif kind == "rename":
            host.vifs[vif.uuid] = vif._replace(name=self.free_name() or vif.name)
        else:
            del host.vifs[vif.uuid]
            if kind == "reuse":
                self.create(host, vif.name)
            elif kind != "destroy":
                others = [h for h in self.hosts.values() if h is not host and h.booted <= self.tick]
                self.start(others[0] if kind == "migrate" and others else host, vif.uuid, vif.name)

    def free_name(self):
        taken = {vif.name for host in self.hosts.values() for vif in host.vifs.values()}
        return self.chance.choice([name for name in NAMES if name not in taken] or [None])

    def create(self, host, name=None):
        if name := name or self.free_name():
            self.uuids.append(f"{len(self.uuids) + 1:08x}-0000-4000-8000-000000000005")
            self.start(host, self.uuids[-1], name)

    def start(self, host, uuid, name):
        host.domains += 1
        self.made += 1
        device, taken = f"{name}-eth", {vif.device for vif in host.vifs.values()}
        if not self.own_names or device in taken:
            device = f"vif{host.domains}.0"
        host.vifs[uuid] = Vif(self.made, uuid, name, device, host.domains, host.domains + 2)
        if self.tick and self.chance.random() < 0.3:
            host.back["helper"] = max(host.back["helper"], self.tick + self.chance.randint(1, 3))


def boot_id(host):
    return f"{host.boot:08x}-0000-4000-8000-00000000000b"


def mapping(host):
    lines = [
        f"nic {v.device} {v.ifindex} {v.domid} 0 {v.uuid} 00:16:3e:00:00:{v.uuid[6:8]} - {v.name}"
        for v in host.mapped or ()
    ]
    text = "\n".join([f"countermon-guests 1 {boot_id(host)} xl", *lines, "end", ""])
    return None if host.mapped is None else text


class Watcher(Rig):
    """One daemon. `read` is each vif's last reading, and `named` those whose guest it was told.

    `past` is what a vif may have had before it came, for all that this daemon could know.
    """

    needs_mapping = False  # to tell a new vif from one that is back

    def __init__(self, folder, monkeypatch, name, start_seconds, modulus):
        super().__init__(folder, monkeypatch)
        self.start_seconds, self.modulus = start_seconds, modulus
        self.read, self.named, self.past = {}, set(), {}
        self.config = replace(
            self.config, host_name=name, interval_ns=TICK * SECOND, max_bytes_per_second=MAX_RATE
        )

    def play(self, fleet):
        self.chance = random.Random(fleet.made)
        for tick, hosts in enumerate(fleet.states):
            self.wall_ns = (self.start_seconds + tick * TICK) * SECOND
            self.step(tick, hosts)
            if self.engine and (tick % 5 == 0 or self.chance.random() < 0.1):
                self.persister.commit()
        if self.engine:
            self.stop()
        return self

    def run(self):
        if self.engine:
            self.engine.local.poll()
        else:
            self.wait(-1)
            self.start()

    def note(self, host):
        mapped = {vif.serial for vif in host.mapped or ()}
        for vif in host.vifs.values():
            self.read[vif.serial] = vif
            self.past.setdefault(
                vif.serial, vif.octets * self.needs_mapping * (vif.serial not in mapped)
            )
            self.named |= {vif.serial} & mapped

    def reload(self):
        self.config = replace(self.config, guest_key=self.chance.choice(["name", "uuid", "mac"]))
        self.engine.reload(self.config)


class OnHost(Watcher):
    shown, mapping_text = {}, None

    def step(self, tick, hosts):
        host = hosts[self.config.host_name]
        down = max(host.back["daemon"], host.booted) > tick
        if self.engine and down:
            self.wall_ns -= TICK * SECOND  # it stopped just after its last poll
            self.stop()
        if down:
            return
        self.uptime_ns, self.boot_id = (tick - host.booted + 1) * TICK * SECOND, boot_id(host)
        shown = {vif.device: vif.serial for vif in host.vifs.values()}
        for device in self.shown:
            if shown.get(device) != self.shown[device]:
                self.tree.remove(device)
        for vif in host.vifs.values():
            new = {"ifindex": vif.ifindex, "device/nodename": f"backend/vif/{vif.domid}/0"}
            new = {} if self.shown.get(vif.device) == vif.serial else new
            self.tree.set(vif.device, rx_bytes=vif.octets % self.modulus, **new)
        self.shown = shown
        if (text := mapping(host)) != self.mapping_text:
            self.mapping_text = text
            self.config.guest_mapping_file.unlink(missing_ok=True)
            if text:
                self.config.guest_mapping_file.write_text(text)
        self.run()
        self.note(host)
        if tick and host.back["reload"] == tick:
            self.reload()


class Poller(Watcher):
    needs_mapping = True

    def step(self, tick, hosts):
        if any(host.back["poller"] > tick for host in hosts.values()):
            if self.engine:
                self.wall_ns -= TICK * SECOND
                self.stop()
            return
        self.uptime_ns = (1000 + tick * TICK) * SECOND
        targets = tuple(SnmpTarget(name, TICK * SECOND, host=f"{name}.test") for name in hosts)
        self.config = replace(self.config, snmp=SnmpConfig(targets=targets))
        self.run()
        for name, host in hosts.items():
            if max(host.back["agent"], host.booted) > tick:
                self.deliver(Poll(name, [], 0, "no answer"))
                continue
            ticks = ((tick - host.booted) * TICK + 30) * 100
            rows = [("eth0", 2, 0), *((v.device, v.ifindex, v.octets) for v in host.vifs.values())]
            samples = [
                Sample(
                    device,
                    Reading(
                        self.uptime_ns,
                        values_of(rx_bytes=octets % self.modulus, tx_bytes=0),
                        Hints(agent_index=index, agent_uptime_ticks=ticks),
                    ),
                    Info(vif=vif_of(device)),
                )
                for device, index, octets in rows
            ]
            self.deliver(Poll(name, samples, 0, None, mapping(host), False))
            self.note(host)
        if tick and any(host.back["reload"] == tick for host in hosts.values()):
            self.reload()
