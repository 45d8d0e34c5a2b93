"""Runs as root in the lab's dom0: guests reconnect, move and die while they carry traffic.

The driver keeps its counts until the next connect, as Linux 4.4 does. It writes each vif's true
totals to the kernel's log when the vif goes.
"""

import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.rigs.processes import eventually
from tests.xen_lab.scenario import (
    NET,
    PATIENCE_SECONDS,
    STATE,
    let_anyone_run_the_checkout,
    note,
    note_seconds_until_mapped,
    result_of,
    sh,
    start_countermon,
    the_daemon,
    the_helper,
    truth,
)

KEEP = Path("/sys/module/xen_netback/parameters/keep")
MOST_ATTEMPTS = 4


def vif_of(guest):
    return f"vif{sh(f'xl domid {guest}').strip()}.0"


def wait_for_more_traffic(guest):
    device = vif_of(guest)
    before = truth(device)["rx_bytes"]
    eventually(lambda: truth(device)["rx_bytes"] > before + 5_000_000, PATIENCE_SECONDS)


@contextmanager
def under_traffic(guest, both_ways=True):
    command = f"guest send {guest} 100G 2 & "
    command += f"guest receive {guest} 100G 1 & wait" if both_ways else "wait"
    flows = subprocess.Popen(command, shell=True, start_new_session=True)
    try:
        wait_for_more_traffic(guest)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(flows.pid, signal.SIGKILL)
        flows.wait()


def start(guest, options=""):
    sh(f"{options} guest start {guest}")
    note_seconds_until_mapped(f"{guest} mapped", vif_of(guest), guest)


def destroy(guest):
    with under_traffic(guest):
        sh(f"xl destroy {guest}")


def reconnect_four_times(guest):
    for _ in range(4):
        with under_traffic(guest):
            sh(f"guest reconnect {guest}")


def move(guest, command):
    """A new guest is moved under traffic. Gives its key, and its vifs before and after.

    Under emulation a guest may crash when it is suspended, so this tries again with another.
    """
    for attempt in range(1, MOST_ATTEMPTS + 1):
        name = f"{guest}{attempt}"
        start(name, "TYPE=pvh VCPUS=1")
        devices = [vif_of(name)]
        with under_traffic(name, both_ways=False):
            moved = subprocess.run(command.format(name), shell=True, timeout=PATIENCE_SECONDS)
        if moved.returncode == 0:
            devices.append(vif_of(name))
            note_seconds_until_mapped(f"{name} mapped", devices[-1], name)
        sh("xl list | awk 'NR > 2 { print $2 }' | xargs -r -n 1 xl destroy")
        if moved.returncode == 0:
            return name, devices
    raise RuntimeError(f"no guest survived: {command}")


def main():
    let_anyone_run_the_checkout()
    KEEP.write_text("1")
    with the_helper(), the_daemon() as daemon:
        start("flaky")
        guests = {"reconnects": ("flaky", [vif_of("flaky")])}
        reconnect_four_times("flaky")
        destroy("flaky")
        guests["save and restore"] = move("saved", "xl save {} /run/s && xl restore /run/s")
        sh("rm /run/s")
        guests["migration"] = move("moved", "xl migrate -s '' {} 'xl migrate-receive'")

        eventually(lambda: not list(NET.glob("vif*")), PATIENCE_SECONDS)
        time.sleep(2)
        daemon.wait_polls(3)
        logged = re.findall(r"truth (\S+) rx_bytes (\d+) tx_bytes (\d+)", sh("dmesg"))
        note("truth", {device: [int(rx), int(tx)] for device, rx, tx in logged})
        note("guests", guests)
        note("usage", result_of(start_countermon("usage", "--state.dir", STATE)))
        note("events", result_of(start_countermon("events", "--state.dir", STATE)))


if __name__ == "__main__":
    main()
