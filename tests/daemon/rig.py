"""The engine, polled by hand on a sysfs tree and a clock of the test's own."""

import json
import time
from dataclasses import replace

from countermon.cli.check import follow
from countermon.config.model import Config
from countermon.daemon import local_target
from countermon.daemon.engine import Engine
from countermon.daemon.persistence import persister
from countermon.sources.kernel import choice
from countermon.sources.kernel.scan import boot_id
from countermon.sources.uname import Kernel
from tests.rigs.processes import Scrape, countermon
from tests.rigs.sysfs_tree import SysfsTree

SECOND = 10**9


class Rig:
    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.tree = SysfsTree(folder / "sys")
        self.config = Config(
            sysfs=self.tree.root, state_dir=folder / "state", guest_mapping_file=folder / "mapping"
        )
        self.engine = None
        self.uptime_ns = 1000 * SECOND
        self.wall_ns = 1_800_000_030 * SECOND  # 30 s into a slot
        self.boot_id = boot_id()
        self.kernel = Kernel("4.4.60", "x86_64")
        for module in (local_target, follow):
            monkeypatch.setattr(module, "own_kernel", lambda: self.kernel)
        monkeypatch.setattr(time, "clock_gettime_ns", lambda _: self.uptime_ns)
        monkeypatch.setattr(time, "time_ns", lambda: self.wall_ns)
        monkeypatch.setattr(Engine, "_point_poller", lambda _: None)
        for module in (persister, local_target, choice):
            monkeypatch.setattr(module, "boot_id", lambda: self.boot_id)

    def wait(self, seconds):
        self.uptime_ns += round(seconds * SECOND)
        self.wall_ns += round(seconds * SECOND)

    def start(self, **changes):
        """With no thread of the persister's, so that the test says when things reach the disk."""
        self.config = replace(self.config, **changes)
        self.wait(1)
        self.engine = Engine(self.config)
        self.persister = self.engine._persister
        self.engine.local.poll()
        self.persister.commit()

    def poll(self, count=1, seconds=1):
        for _ in range(count):
            self.wait(seconds)
            self.engine.local.poll()

    def deliver(self, poll):
        """An SNMP target's poll. No poller runs."""
        self.engine._deliver(poll)

    def set(self, device, **values):
        """New values, and polls enough to settle them."""
        self.tree.set(device, **values)
        self.poll(4)

    def kill(self):
        self.persister.stop()  # its thread never ran, so this only closes files
        self.engine = None

    def stop(self):
        self.persister.commit(stopped=True)
        self.kill()

    def reboot(self, seconds=60):
        self.wait(seconds)
        self.uptime_ns, self.boot_id = 20 * SECOND, "0" * 8 + self.boot_id[8:-1] + "f"

    def name(self, **ifindex_and_device_by_guest):
        lines = [f"countermon-guests 1 {self.boot_id} xl"]
        for guest, (ifindex, device) in ifindex_and_device_by_guest.items():
            uuid = f"{sum(guest.encode()):08x}-0000-4000-8000-000000000005"
            domid = device[3:].split(".")[0] if device.startswith("vif") else 1
            lines.append(f"nic {device} {ifindex} {domid} 0 {uuid} 00:16:3e:00:00:01 - {guest}")
        scratch = self.folder / "mapping.new"
        scratch.write_text("\n".join([*lines, "end", ""]))
        scratch.replace(self.config.guest_mapping_file)

    def scrape(self):
        return Scrape(self.engine.metrics(False).decode())

    def value(self, name, /, **labels):
        return self.scrape().value(f"countermon_{name}", **labels)

    def received(self, device):
        return self.value("receive_bytes_total", device=device)

    def sent_by(self, guest):
        return self.value("guest_sent_bytes_total", guest=guest)

    def stored(self, command, *args):
        if self.engine:
            self.persister.commit()
        period = ("--from", "2027-01-01", "--to", "2027-03-01", "--timezone", "UTC")
        done = countermon(command, "--state.dir", self.config.state_dir, "--json", *period, *args)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)[command]

    def usage(self, column="sent_bytes"):
        return {row["guest"]: row[column] for row in self.stored("usage")}
