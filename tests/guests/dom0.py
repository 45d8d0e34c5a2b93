"""A folder that stands for a dom0, with xenstore commands that answer from files in it."""

import os
import shutil
import subprocess

from countermon.guests.owners import Directory
from tests.rigs.needs import ROOT

HELPER = ROOT / "sbin" / "countermon-guests"
BOOT_ID = "5f0c1a52-9d5e-4a58-8d0b-0e7f3c1d2a44"

# As in Xen 4.17, a read prints the keys before the first missing one, and then fails.
COMMANDS = {
    "xenstore-read": """shift
        for key; do
            echo "$key" >>"$COUNTERMON_GUESTS_ROOT/reads"
            IFS= read -r value <"$COUNTERMON_GUESTS_ROOT/xenstore$key" || exit 1
            printf '%s: %s\\n' "$key" "$value"
        done""",
    "xenstore-list": 'ls "$COUNTERMON_GUESTS_ROOT/xenstore$1"',
    "xenstore-watch": """echo $$ >"$COUNTERMON_GUESTS_ROOT/watcher"
        exec tail -n 0 -s 0.1 -f "$COUNTERMON_GUESTS_ROOT/events" """,
}


def uuid(number):
    return f"{number:08x}-aaaa-4bbb-8ccc-dddddddddddd"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


class Dom0:
    def __init__(self, root):
        self.root, self.net = root, root / "sys/class/net"
        self.mapping = root / "run/countermon-guests/mapping"
        self.env = {
            "PATH": f"{root}/bin:{os.environ['PATH']}",
            "COUNTERMON_GUESTS_ROOT": str(root),
        }
        self._last_ifindex = 0
        for name, body in COMMANDS.items():
            write(root / "bin" / name, f"#!/bin/sh\n{body}")
            (root / "bin" / name).chmod(0o755)
        write(root / "proc/sys/kernel/random/boot_id", BOOT_ID)
        write(root / "events", "")
        self.set("/local/domain/0/name", "Domain-0")
        self.add_interface("eth0")

    def use_xapi(self):
        write(self.root / "etc/xensource-inventory", "PRODUCT_BRAND='XCP-ng'")

    def set(self, key, value):
        """`value` is as xenstore-read prints it, escapes and all."""
        write(self.root / f"xenstore{key}", value)
        with open(self.root / "events", "a") as events:
            print(key, file=events)

    def add_interface(self, device):
        self._last_ifindex += 1
        write(self.net / device / "ifindex", str(self._last_ifindex))

    def start(self, domid, name, its_uuid=None, mac=None):
        self.set(f"/local/domain/{domid}/name", name)
        self.set(f"/local/domain/{domid}/vm", f"/vm/{its_uuid or uuid(domid)}")
        self.plug(domid, 0, mac)

    def plug(self, domid, nic, mac=None):
        mac = mac or f"02:00:00:{domid >> 8:02x}:{domid & 255:02x}:{nic:02x}"
        self.set(f"/local/domain/0/backend/vif/{domid}/{nic}/mac", mac)
        write(self.net / f"vif{domid}.{nic}/device/nodename", f"backend/vif/{domid}/{nic}")
        self.add_interface(f"vif{domid}.{nic}")

    def unplug(self, device):
        shutil.rmtree(self.net / device)

    def rename_interface(self, old, new):
        (self.net / old).rename(self.net / new)

    def ifindex(self, device):
        return int((self.net / device / "ifindex").read_text())

    def run_helper(self):
        command = [HELPER, "--once"]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60)

    def refresh(self):
        result = self.run_helper()
        assert (result.returncode, result.stderr) == (0, "")

    def owners(self, guest_key="auto"):
        """What a daemon that starts now makes of the mapping as it stands."""
        directory = Directory(guest_key, ())
        directory.load(self.mapping.read_text())
        found = {d: directory.owner(d, None, self.ifindex(d)) for d in os.listdir(self.net)}
        return {device: owner for device, owner in found.items() if owner}

    def keys(self, guest_key="auto"):
        self.refresh()
        return {device: owner.guest for device, owner in self.owners(guest_key).items()}
