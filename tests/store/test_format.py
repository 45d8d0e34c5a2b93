"""A store of each released format keeps working. make_fixture.py tells what is in it."""

import gzip
from pathlib import Path

import pytest

from countermon.daemon.persistence import restore
from countermon.store.layout import FORMAT_VERSION
from countermon.store.writer import last_commit
from tests.rigs.sysfs_tree import SysfsTree
from tests.store.make_fixture import run_daemon
from tests.store.rig import DAY, GB, MARCH, events, sent, span, usage, write

TOTALS = {"web1": 270_000_000, "vif2.0": 300, "db1": (288 + sum(range(288))) * GB}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def state(request, tmp_path):
    (tmp_path / "state").mkdir()
    packed = Path(__file__).with_name(f"format-{request.param}.db.gz").read_bytes()
    (tmp_path / "state" / "countermon.db").write_bytes(gzip.decompress(packed))
    return tmp_path / "state"


def test_it_gives_the_usage_and_events_that_were_written(state):
    assert sent(state) == TOTALS
    (web1,) = usage(state, "0b9f2c1e-7d55-4c0a-9e63-5a1f0c2d3e4f")
    assert (web1["name"], web1["received_bytes"], web1["hosts"]) == ("web1", 2000, ["xen1"])
    first, second = usage(state, "db1", "--by=day")
    assert [first[f"received{kind}_bytes"] for kind in ("", "_estimate", "_max")] == [7, 12, 19]
    assert second["sent_p95_bits_per_second"] == 273 * GB * 8 / 300
    assert ("width", 85_032_704) in [(e["kind"], e["after"]["rx_bytes"]) for e in events(state)]


def test_it_takes_more_usage(state):
    write(state, [span("db1", MARCH, 5, length=2 * DAY)])
    assert sent(state) == TOTALS | {"db1": TOTALS["db1"] + 5}


def test_the_daemon_remembers_the_width_that_it_saved(state, tmp_path):
    SysfsTree(tmp_path / "sys").set("vif1.0", ifindex=5, rx_bytes=175_032_704, tx_bytes=3000)
    # A reboot may bring another driver, so a saved width holds only for the boot that saved it.
    boot_id = restore.decode(gzip.decompress(last_commit(state).state)).header.boot_id
    with run_daemon(tmp_path, boot_id) as running:
        assert running.value("countermon_width_info", device="vif1.0", bits="32") == 1
    assert not list(state.glob("damaged-*"))
