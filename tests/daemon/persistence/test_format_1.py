"""State that was saved in format 1 goes on to the byte.

`format-1-killed.tar.gz` is the state folder of a daemon that was killed after a scrape, some
seconds after its last commit. It had counted these bytes:

| Guest | Interface | Bytes | Raw value | |
|---|---|---|---|---|
| web | vif1.0 | 7000 | 8000 | 5000 of them since the commit, on the fast path |
| db | vif2.0 | 700 | 1,999,995,605 | 5095 below its highest, after a step back |
| | vif3.0 | 300 | | gone since the commit |
| far | vif9.0, over SNMP | 400,000,000 | 100,000,000 | one wrap |
"""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from countermon.config.model import Config, StaticGuest
from tests.daemon.test_agents import XEN1, agent

BOOT_ID = "11111111-1111-4111-8111-111111111111"


@pytest.fixture
def upgraded(rig, monkeypatch):
    rig.config.state_dir.mkdir()
    with tarfile.open(Path(__file__).with_name("format-1-killed.tar.gz")) as archive:
        for member in archive:
            (rig.config.state_dir / member.name).write_bytes(archive.extractfile(member).read())
    monkeypatch.setattr(Config, "sysfs_name", "/sys")
    rig.boot_id = BOOT_ID
    rig.wait(70)
    rig.tree.set("vif1.0", ifindex=3, carrier_changes=1, rx_bytes=8040, rx_packets=17)
    rig.tree.set("vif2.0", ifindex=4, carrier_changes=1, rx_bytes=2 * 10**9 + 703)
    rig.name(web=(3, "vif1.0"), db=(4, "vif2.0"))
    rig.start(snmp=XEN1, static_guests=(StaticGuest("vif9.0", "far", "xen1"),))
    agent(rig, ("vif9.0", 7, 100_000_001), polls=4)
    return rig


def test_the_exported_and_the_stored_totals_go_on(upgraded):
    totals = {"web": 7040, "db": 703, "far": 400_000_001}
    assert {guest: upgraded.sent_by(guest) for guest in totals} == totals
    assert upgraded.value("unattributed_bytes_total", target="local") == 300
    assert upgraded.usage() == totals | {"vif3.0": 300}


def test_what_was_learned_stays(upgraded):
    assert upgraded.value("width_info", device="vif9.0", bits="32", basis="wrap") == 1
    assert upgraded.value("receive_wraps_total", device="vif9.0") == 1


def test_the_first_commit_makes_it_format_2_and_the_next_start_reads_that(upgraded):
    upgraded.stop()
    with closing(sqlite3.connect(upgraded.config.state_dir / "countermon.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    upgraded.start()
    assert upgraded.sent_by("web") == 7040
