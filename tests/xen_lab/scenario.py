"""Runs as root in the lab's dom0, and notes in $OUT/seen.json what countermon and Xen say.

It judges nothing: test_lab.py does, so that one slow run can show every fault.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.rigs.needs import COUNTERMON, ROOT
from tests.rigs.processes import Daemon, eventually, free_port, running

OUT = Path(os.environ["OUT"])
NET = Path("/sys/class/net")
PRELOAD = Path("/sys/module/xen_netback/parameters/preload")
MAPPING = Path("/run/countermon-guests/mapping")
STATE = Path("/var/lib/countermon-lab")
RECORDS = Path("/var/lib/countermon-lab-records")
PORT = 19232
PATIENCE_SECONDS = 300  # everything is emulated

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "HOME=/none"]
AS_IN_ITS_UNIT = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]

seen = {}


def note(name, value):
    seen[name] = value
    (OUT / "seen.json").write_text(json.dumps(seen, indent=1))
    print(f"{time.monotonic():4.0f} s: {name}", flush=True)


def sh(command):
    return subprocess.check_output(command, shell=True, text=True, timeout=PATIENCE_SECONDS)


def start_countermon(*args):
    command = [*AS_NOBODY, *COUNTERMON, *map(str, args), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def result_of(process):
    output, errors = process.communicate(timeout=PATIENCE_SECONDS)
    return {"code": process.returncode, "errors": errors, "json": json.loads(output or "null")}


def truth(device):
    names = ("rx_bytes", "tx_bytes", "rx_wraps", "tx_wraps")
    return {name: int((NET / device / "truth" / name).read_text()) for name in names}


def idle_truth(device):
    """Waits out the ARP probe that follows traffic by 5 s."""
    while True:
        before = truth(device)
        time.sleep(7)
        if truth(device) == before:
            return before


def note_totals(stage, daemon, device):
    while True:
        true = idle_truth(device)
        daemon.wait_polls(3)
        samples = [s[:3] for s in daemon.scrape().samples]
        if truth(device) == true:
            return note(stage, {"truth": true, "samples": samples})


def note_seconds_until_mapped(stage, *words):
    start = time.monotonic()

    def mapped():
        return any(set(words) <= set(line.split()) for line in MAPPING.read_text().splitlines())

    eventually(mapped, PATIENCE_SECONDS)
    note(stage, time.monotonic() - start)


def traffic(size):
    sh(f"guest send web1 {size} && guest receive web1 {size}")


def through_a_wrap(daemon):
    records = {name: RECORDS / f"{name}.csv" for name in ("vif1.0", "web1")}
    # Away from the daemon, whose findings `check` would otherwise borrow.
    options = ("--duration=20m", f"--web.listen-address=127.0.0.1:{free_port()}")
    checks = {
        name: start_countermon("check", name, *options, "--record", record)
        for name, record in records.items()
    }
    for name, record in records.items():
        eventually(lambda n=name, r=record: checks[n].poll() is not None or r.stat().st_size, 120)
    time.sleep(3)
    traffic("100M")
    time.sleep(5)
    for name, check in checks.items():
        check.send_signal(signal.SIGINT)  # it reports what it has seen so far
        note(f"check {name}", result_of(check))
    note_totals("wrap", daemon, "vif1.0")


def through_changes(daemon):
    sh("guest reconnect web1")
    traffic("10M")
    note_totals("reconnect", daemon, "vif1.0")

    sh("xl reboot web1")
    eventually((NET / "vif2.0").exists, PATIENCE_SECONDS)
    sh("guest wait web1")
    traffic("20M")
    note_totals("reboot", daemon, "vif2.0")

    sh("xl destroy web1 && guest start web1 vifname=shop")
    note_seconds_until_mapped("vifname mapped", "shop", "web1")
    traffic("30M")
    note_totals("vifname", daemon, "shop")


def let_anyone_run_the_checkout():
    """The lab keeps these changes in memory."""
    for path in (ROOT / "countermon", Path(sys.prefix, "bin"), Path(sys.executable).resolve()):
        for folder in path.parents:
            folder.chmod(folder.stat().st_mode | 0o001)
    for folder in (STATE, RECORDS):
        folder.mkdir()
        os.chown(folder, 65534, 65534)


@contextmanager
def the_helper():
    command = [*AS_IN_ITS_UNIT, ROOT / "sbin/countermon-guests"]
    with open(OUT / "helper.log", "w") as log, running(command, stderr=log):
        yield


@contextmanager
def the_daemon():
    command = [*AS_NOBODY, *COUNTERMON, "run", f"--state.dir={STATE}"]
    with open(OUT / "daemon.log", "w") as log, running(command, stderr=log) as process:
        daemon = Daemon(process, PORT, OUT / "daemon.log")
        eventually(lambda: process.poll() is not None or daemon.get("/-/ready"), 120)
        assert process.poll() is None, daemon.log()
        yield daemon


def main():
    let_anyone_run_the_checkout()
    PRELOAD.write_text(str(2**32 - 20_000_000))
    sh("guest start web1")
    PRELOAD.write_text("0")  # From here on, the counters restart as a real netback's do.
    note("uuid", json.loads(sh("xl list -l web1"))[0]["config"]["c_info"]["uuid"])
    note("permissions", sh("xenstore-ls -f -p /local/domain"))

    with the_helper():
        note_seconds_until_mapped("running guest mapped", "vif1.0", "web1")
        note("start", idle_truth("vif1.0"))
        with the_daemon() as daemon:
            note("daemon status", Path(f"/proc/{daemon.process.pid}/status").read_text())
            through_a_wrap(daemon)
            through_changes(daemon)
            note("usage", result_of(start_countermon("usage", "--state.dir", STATE)))
            note("events", result_of(start_countermon("events", "--state.dir", STATE)))
            sh("xl rename web1 mail")
            note_seconds_until_mapped("rename mapped", "shop", "mail")
            note_totals("rename", daemon, "shop")


if __name__ == "__main__":
    main()
