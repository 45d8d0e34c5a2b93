"""`usage`, `events` and `backup` beside the real daemon."""

import json
import shutil
import signal

import pytest

from tests.rigs.processes import countermon, daemon, eventually
from tests.rigs.sysfs_tree import SysfsTree
from tests.store.rig import cli

CONFIG = """
interval: 50ms
host_name: xen1
guests:
  static:
    - {device: vif1.0, name: web1}
"""


class Host:
    def __init__(self, folder):
        self.state, self.tree = folder / "state", SysfsTree(folder / "sys")
        self.config = folder / "countermon.yml"
        self.config.write_text(CONFIG)
        self.tree.set("vif1.0", ifindex=5, rx_bytes=10**12, tx_bytes=10**12)

    def running(self):
        flags = "--state.dir", self.state, "--path.sysfs", self.tree.root
        return daemon("--config.file", self.config, *flags)

    def reach(self, running, sent):
        self.tree.set("vif1.0", rx_bytes=10**12 + sent, tx_bytes=10**12 + 2 * sent)
        for name, total in (("sent", sent), ("received", 2 * sent)):
            metric = f"countermon_guest_{name}_bytes_total"
            eventually(lambda metric=metric, total=total: running.value(metric) == total)

    def usage(self, *places):
        stores = [f"--state.dir={place}" for place in places or [self.state]]
        result = countermon("usage", "--json", "--from=2020-01-01", *stores)
        assert result.returncode == 0, result.stderr
        found = json.loads(result.stdout)
        (row,) = found["usage"]
        return (row["guest"], row["sent_bytes"], row["received_bytes"]), found["warnings"]


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def test_a_url_is_up_to_the_second_and_a_stopped_daemon_is_an_error(host, monkeypatch):
    with host.running() as running:
        host.reach(running, 1000)
        found = json.loads(cli("usage", "--json", "--from=2020-01-01", "--url", running.url).out)
        assert (found["usage"][0]["sent_bytes"], found["warnings"]) == (1000, [])
        monkeypatch.setattr("countermon.web.remote.FIRST_ANSWER_SECONDS", 0.2)
        running.process.send_signal(signal.SIGSTOP)
        result = cli("usage", "--url", running.url)
        running.process.send_signal(signal.SIGCONT)
        assert result == (3, "", f"countermon: {running.url} did not answer in time\n")


def test_usage_is_up_to_the_second_and_a_restored_backup_counts_no_byte_twice(host, tmp_path):
    backup = tmp_path / "backup.db"
    with host.running() as running:
        host.reach(running, 1000)
        assert countermon("backup", backup, "--state.dir", host.state).returncode == 0
        host.reach(running, 3000)
        assert host.usage() == (("web1", 3000, 6000), [])
    assert host.usage(backup)[0] == ("web1", 1000, 2000)
    totals, (warning,) = host.usage(backup, host.state)
    assert totals == ("web1", 3000, 6000) and "before the period does" in warning
    shutil.copy(backup, host.state / "countermon.db")
    host.tree.set("vif1.0", rx_bytes=10**12 + 7000, tx_bytes=10**12 + 14_000)
    with host.running() as running:
        running.wait_polls(3)
        totals, (warning,) = host.usage(backup, host.state)
        assert totals == ("web1", 7000, 14_000) and "restored" in warning
