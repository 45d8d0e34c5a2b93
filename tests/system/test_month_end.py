"""Real daemons with plans: the CSV, the API, the metrics and the statement tell one truth."""

import csv
import json
import signal
from contextlib import ExitStack
from datetime import date, timedelta
from urllib.error import HTTPError

import pytest

from tests.rigs.processes import countermon, daemon, eventually
from tests.rigs.sysfs_tree import SysfsTree

BILLED, QUOTA = "countermon_guest_cycle_billed_bytes", "countermon_guest_quota_bytes"
RELOADED = "countermon_config_last_reload_successful"
CONFIG = r"""
interval: 50ms
max_rate: 100Gbit  # a step in one interval is 32 Gbit/s
plans_file: ../plans.csv
interfaces: {overrides: [{match: "tap*", width: 32}]}
guests:
  patterns: [{match: 'tap(\d+)i(\d+)', name: 'vm\1', nic: '\2'}]
"""
STEP = 200_000_003


class Host:
    def __init__(self, stack, folder):
        self.tree = SysfsTree(folder / "sys")
        self.tree.set("eth0", ifindex=2)
        (folder / "config.yml").write_text(f"{CONFIG}host_name: {folder.name}\n")
        flags = f"--config.file={folder}/config.yml", f"--state.dir={folder}/state"
        self.daemon = stack.enter_context(daemon(*flags, f"--path.sysfs={self.tree.root}"))
        self.daemon.wait_polls()

    def run_guest(self, number, steps):
        """It sends that many steps, on a counter of 32 bits, and receives a tenth of each."""
        for step in range(steps + 1):
            sent, received = step * STEP, step * (STEP // 10)
            # Without packets, a wrap in a lone burst between uneven polls is only in the bound.
            packets = {"rx_packets": sent // 1400, "tx_packets": received // 1400}
            octets = {"rx_bytes": sent % 2**32, "tx_bytes": received}
            self.tree.set(f"tap{number}i0", ifindex=number, **packets, **octets)
            self.reach("countermon_guest_sent_bytes_total", sent, guest=f"vm{number}")
            self.daemon.wait_polls(1)

    def reach(self, metric, value, **labels):
        eventually(lambda: self.daemon.value(metric, **labels) == value)

    def reload(self):
        self.daemon.process.send_signal(signal.SIGHUP)

    def usage(self, query=""):
        return json.loads(self.daemon.get(f"/api/v1/usage?{query}"))["usage"]


def test_a_guest_that_moves_is_billed_to_the_byte_by_every_means(tmp_path):
    (plans := tmp_path / "plans.csv").write_text("guest,quota,direction\nvm101,5GB,sent\n*,,\n")
    with ExitStack() as stack:
        old, new = (Host(stack, tmp_path / name) for name in ("xen1", "xen2"))
        old.run_guest(101, 23)
        old.tree.remove("tap101i0")
        new.run_guest(102, 2)
        new.run_guest(101, 7)
        sent, received = 30 * STEP, 30 * (STEP // 10)

        (hosts := tmp_path / "hosts").write_text(f"{old.daemon.url}\n{new.daemon.url}\n")
        flags = f"--hosts={hosts}", f"--plans={plans}", f"--from={date.today() - timedelta(1)}"
        moved, other = csv.DictReader(countermon("usage", "--csv", *flags).stdout.splitlines())
        columns = "sent_bytes", "received_bytes", "billed_bytes", "overage_bytes"
        assert [int(moved[name]) for name in columns] == [sent, received, sent, sent - 5 * 10**9]
        assert (moved["hosts"], int(other["sent_bytes"])) == ("xen1 xen2", 2 * STEP)

        parts = [host.usage("guest=vm101&from=2020-01-01")[0] for host in (old, new)]
        assert [part["billed_bytes"] for part in parts] == [23 * STEP, 7 * STEP]

        for host in (old, new):
            host.reload()
            host.reach(BILLED, host.usage("guest=vm101")[0]["billed_bytes"], guest="vm101")
            assert host.daemon.value(QUOTA, guest="vm101") == 5 * 10**9
        assert new.daemon.value(QUOTA, guest="vm102") is None

        page = countermon("statement", "vm101", "--output=-", *flags).stdout
        assert all(f"{each:,}" in page for each in (sent, received, sent - 5 * 10**9))
        assert not any(word in page for word in ("vm102", "xen1", "127.0.0.1"))
    result = countermon("usage", *flags)
    assert (result.returncode, result.stdout) == (3, "") and old.daemon.url in result.stderr


def test_bad_plans_stop_no_start_and_replace_no_good_ones(tmp_path):
    bad, plans = "guest,quota\nvm101,lots\n", tmp_path / "plans.csv"
    plans.write_text(bad)
    with ExitStack() as stack:
        host = Host(stack, tmp_path / "xen1")
        host.run_guest(101, 1)
        assert [host.daemon.value(name) for name in (RELOADED, "countermon_plans_up")] == [0, 0]
        with pytest.raises(HTTPError) as refusal:
            host.usage()
        assert b"line 2" in refusal.value.read()

        plans.write_text("guest,quota\nvm101,1GB\n")
        host.reload()
        host.reach(QUOTA, 10**9)
        assert [host.daemon.value(name) for name in (RELOADED, "countermon_plans_up")] == [1, 1]

        plans.write_text(bad)
        host.reload()
        host.reach(RELOADED, 0)
        eventually(lambda: "the old plans stay in force" in host.daemon.log())
        assert host.daemon.value(QUOTA) == host.usage()[0]["quota_bytes"] == 10**9
    checked = countermon("check-config", tmp_path / "xen1/config.yml")
    assert checked.returncode == 3 and "../plans.csv, line 2" in checked.stderr
