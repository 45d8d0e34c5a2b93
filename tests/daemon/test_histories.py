"""Random lives of guests and of the daemon, against the bytes that were really sent."""

import random
import struct
from collections import Counter
from dataclasses import dataclass, replace

import pytest

from countermon.daemon import local_target
from countermon.sources.kernel.netlink import source as netlink
from countermon.sources.kernel.netlink.messages import Link

SEEDS = [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 150))]
GUEST_ACTS = ("add", "add", "send", "send", "send", "remove", "reconnect", "rename", "name")
DAEMON_ACTS = ("poll", "poll", "pause", "scrape", "scrape", "commit", "reload", "kill", "stop")


@dataclass
class Vif:
    domid: int
    device: str
    named: bool
    octets: int = 0
    carrier_changes: int = 1


class Life:
    def __init__(self, rig, seed):
        self.rig, self.rng = rig, random.Random(seed)
        self.vifs, self.truth, self.scraped, self.domid = {}, Counter(), {}, 0

    def live(self):
        self.publish_names()
        self.rig.start()
        for _ in range(70):
            act, guest = self.rng.choice(GUEST_ACTS + DAEMON_ACTS), self.rng.choice("abc")
            if act in GUEST_ACTS:
                if (act == "add") != (guest in self.vifs):
                    getattr(self, act)(guest, self.vifs.get(guest))
            elif self.rig.engine or act == "poll":
                getattr(self if hasattr(self, act) else self.rig, act)()
        self.poll(12, seconds=4)
        self.scrape()
        usage = self.rig.usage()
        assert sum(self.scraped.values()) == sum(usage.values()) == self.truth.total()
        assert all(usage.get(guest, 0) <= self.truth[guest] for guest in "abc")

    def publish_names(self):
        named = {g: (v.domid, f"vif{v.domid}.0") for g, v in self.vifs.items() if v.named}
        self.rig.name(**named)

    def add(self, guest, _):
        self.domid += 1
        device = f"{guest}0" if self.rng.random() < 0.3 else f"vif{self.domid}.0"
        self.vifs[guest] = Vif(self.domid, device, named=self.rng.random() < 0.5)
        node = {"device/nodename": f"backend/vif/{self.domid}/0"}
        self.rig.tree.set(device, ifindex=self.domid, carrier_changes=1, **node)
        self.publish_names()

    def send(self, guest, vif):
        octets = self.rng.randrange(1, 10**6)
        vif.octets += octets
        self.truth[guest] += octets
        self.rig.tree.set(vif.device, rx_bytes=vif.octets)

    def remove(self, guest, vif):
        self.poll(4)  # or its last bytes could not be had
        self.scrape()
        self.rig.tree.remove(self.vifs.pop(guest).device)
        self.publish_names()

    def reconnect(self, _, vif):
        self.poll(4)
        vif.octets, vif.carrier_changes = 0, vif.carrier_changes + 2
        self.rig.set(vif.device, rx_bytes=0, carrier_changes=vif.carrier_changes)
        self.scrape()

    def rename(self, guest, vif):
        (self.rig.tree.net / vif.device).rename(self.rig.tree.net / f"{guest}0")
        vif.device = f"{guest}0"

    def name(self, _, vif):
        vif.named = True
        self.publish_names()

    def poll(self, count=1, seconds=1):
        if not self.rig.engine:
            self.rig.start()
        self.rig.poll(count, seconds)

    def pause(self):
        self.poll(seconds=self.rng.choice([40, 300]))

    def commit(self):
        self.rig.persister.commit()

    def reload(self):
        self.rig.config = replace(self.rig.config, interval_ns=self.rng.choice([1, 2]) * 10**9)
        self.rig.engine.reload(self.rig.config)

    def scrape(self):
        scrape = self.rig.scrape()
        now = {s.labels["guest"]: s.value for s in scrape.find("countermon_guest_sent_bytes_total")}
        assert all(total <= self.truth[guest] for guest, total in now.items())
        now[None] = scrape.value("countermon_unattributed_bytes_total")
        assert all(now[guest] >= before for guest, before in self.scraped.items())
        self.scraped = now


class TreeKernel:
    """Answers as netlink would, from the rig's tree, so that the bulk path has the rig's clock."""

    def __init__(self, tree):
        self.tree, self.announced = tree, {}

    def links(self):
        links = []
        for folder in self.tree.net.iterdir():
            names = ("ifindex", "carrier_changes", "statistics/rx_bytes")
            ifindex, changes, octets = (int((folder / name).read_text()) for name in names)
            values = (-(-octets // 500), 0, octets, 0, 0, 0, 0, 0)
            links.append(Link(ifindex, folder.name.encode(), "", "", changes, values))
        return links

    def link(self, ifindex):
        return next((link for link in self.links() if link.ifindex == ifindex), None)

    def stats(self):
        row = struct.Struct("=IHHIIBxxxIIHH8Q")
        return [row.pack(96, 92, 0, 0, 0, 0, n.ifindex, 1, 68, 1, *n.values) for n in self.links()]

    def news(self):
        """The messages of a birth are lost."""
        before, self.announced = self.announced, {link.ifindex: link for link in self.links()}
        changed = [n for i, n in self.announced.items() if i in before and before[i][:5] != n[:5]]
        gone = [n._replace(removed=True) for i, n in before.items() if i not in self.announced]
        return gone + changed, before.keys() >= self.announced.keys()


@pytest.mark.parametrize("seed", SEEDS)
def test_every_byte_is_counted_once_from_sysfs(rig, seed):
    Life(rig, seed).live()


@pytest.mark.parametrize("seed", SEEDS)
def test_every_byte_is_counted_once_from_netlink(rig, monkeypatch, seed):
    def vif_of(device):
        return int((rig.tree.net / device / "ifindex").read_text()), 0

    monkeypatch.setattr(netlink, "Kernel", lambda: TreeKernel(rig.tree))
    monkeypatch.setattr(netlink, "links_in", iter)
    monkeypatch.setattr(netlink, "vif_of", vif_of)
    monkeypatch.setattr(netlink.sysfs_device, "number", lambda *_: None)
    monkeypatch.setattr(
        local_target, "open_local", lambda _, wanted: netlink.NetlinkSource(wanted, rig.boot_id)
    )
    rig.config = replace(rig.config, sysfs=None)
    Life(rig, 1000 + seed).live()
