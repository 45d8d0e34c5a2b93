import errno
import os
import shutil
import time

import pytest

from countermon.daemon.engine import Engine
from countermon.daemon.persistence import backlog
from countermon.errors import UserError
from countermon.store.errors import StoreError
from countermon.store.writer import StoreWriter

G = 2**32


@pytest.fixture
def web(rig):
    """A running daemon that has counted 1000 bytes for the guest `web`."""
    rig.tree.set("vif1.0", ifindex=3, rx_bytes=50, rx_packets=1)
    rig.name(web=(3, "vif1.0"))
    rig.start()
    rig.set("vif1.0", rx_bytes=1050, rx_packets=2)
    return rig


def counts(rig):
    return rig.received("vif1.0"), rig.sent_by("web"), rig.usage()["web"]


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_traffic_during_the_downtime_is_counted_exactly(web, end):
    getattr(web, end)()
    web.tree.set("vif1.0", rx_bytes=1550, rx_packets=3)
    web.tree.set("vif2.0", ifindex=4, rx_bytes=70)
    web.wait(600)
    web.start()
    assert counts(web) == (1500, 1500, 1500)
    assert web.value("receive_possibly_missed_bytes_total", device="vif1.0") == 0
    assert web.received("vif2.0") == 70


def test_after_a_kill_no_total_is_below_one_already_scraped_and_widths_remain(web):
    for step in range(2, 7):
        web.set("vif1.0", rx_bytes=step * 10**9 % G, rx_packets=step * 10**6)
    scraped = web.received("vif1.0")
    web.kill()
    web.tree.set("vif1.0", rx_bytes=9, rx_packets=1)
    web.start()
    web.poll(4)
    assert counts(web) == (scraped + 9,) * 3
    assert scraped == 6 * 10**9 - 50
    assert web.value("width_info", bits="32") == 1


def test_a_guest_that_left_just_before_a_kill_keeps_its_bytes_once(web):
    web.tree.remove("vif1.0")
    web.poll()
    web.scrape()
    for _ in range(2):
        web.kill()
        web.start()
        assert (web.sent_by("web"), web.usage()) == (1000, {"web": 1000})


@pytest.mark.parametrize(("end", "exported"), [("stop", 3000), ("kill", 0)])
def test_a_reboot_is_told_from_a_restart_and_a_power_cut_restarts_the_exports(web, end, exported):
    web.persister.commit()
    getattr(web, end)()
    web.reboot()
    web.tree.set("vif1.0", rx_bytes=2000, rx_packets=5)  # the same ifindex, and no fall
    web.name(web=(3, "vif1.0"))
    web.start()
    assert counts(web) == (exported, exported, 3000)
    web.set("vif1.0", rx_bytes=2007, rx_packets=6)
    assert counts(web) == (exported + 7, exported + 7, 3007)


def test_an_old_copy_put_back_counts_no_byte_twice(web):
    web.persister.commit()
    (store,) = web.config.state_dir.glob("*.db")
    shutil.copy(store, web.folder / "copy")
    web.set("vif1.0", rx_bytes=5050, rx_packets=9)
    web.stop()
    shutil.copy(web.folder / "copy", store)
    web.start()
    assert counts(web) == (0, 0, 5000)


def test_a_corrupt_store_is_set_aside_and_the_exports_restart(web, caplog):
    web.stop()
    (store,) = web.config.state_dir.glob("*.db")
    store.write_bytes(b"garbage" * 1000)
    web.start()
    web.poll()
    assert counts(web) == (0, 0, 0)
    assert [p for p in store.parent.iterdir() if p.is_file() and p.read_bytes()[:7] == b"garbage"]
    assert "corrupt" in caplog.text


def test_a_torn_journal_falls_back_on_the_one_before(web):
    scraped = web.received("vif1.0")
    web.set("vif1.0", rx_bytes=1060, rx_packets=3)
    web.persister.write_journal()
    newest = web.config.state_dir / f"journal.{1 - web.persister._journal.turn}"
    web.kill()
    newest.write_bytes(newest.read_bytes()[:40])
    web.start()
    assert counts(web) == (scraped + 10,) * 3


def fail(error):
    def failing(*_):
        raise error

    return failing


@pytest.mark.parametrize("killed", [False, True])
def test_a_failing_store_shows_and_catches_up(web, monkeypatch, killed):
    monkeypatch.setattr(backlog, "MOST_SPANS", 4)
    with monkeypatch.context() as broken:
        broken.setattr(StoreWriter, "commit", fail(StoreError("the disk is full")))
        for slot in range(1, 6):
            web.tree.set("vif1.0", rx_bytes=1050 + slot, rx_packets=2 + slot)
            web.poll(seconds=300)
            assert not web.persister.commit()
        assert (web.value("store_up"), web.received("vif1.0")) == (0, 1005)
    if killed:
        web.kill()
        web.start()
    assert counts(web) == (1005, 1005, 1005)
    assert web.value("store_up") == 1


def test_totals_served_while_the_journal_fails_restart_at_zero_after_a_kill(web, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(os, "pwrite", fail(OSError(errno.ENOSPC, "No space left on device")))
        assert (web.received("vif1.0"), web.value("store_up")) == (1000, 0)
    web.kill()
    web.start()
    assert counts(web) == (0, 0, 1000)


def test_two_daemons_cannot_share_a_directory(web):
    with pytest.raises(UserError, match="in use by another countermon"):
        Engine(web.config)


def test_another_trees_state_is_not_taken_for_this_ones(web):
    web.stop()
    shutil.copytree(web.tree.root, web.folder / "other")
    web.start(sysfs=web.folder / "other")
    assert web.received("vif1.0") == 0


def test_a_store_that_opens_late_still_gets_the_downtimes_traffic(web, monkeypatch):
    web.stop()
    web.tree.set("vif1.0", rx_bytes=6050, rx_packets=7)
    with monkeypatch.context() as broken:
        broken.setattr(StoreWriter, "_open", fail(StoreError("the disk is full")))
        web.start()
    web.poll()
    assert counts(web) == (6000, 6000, 6000)


def test_a_failing_journal_neither_causes_commits_nor_makes_usage_stale(web, monkeypatch):
    commits, commit = [], StoreWriter.commit
    monkeypatch.setattr(StoreWriter, "commit", lambda *args: commits.append(commit(*args)))
    monkeypatch.setattr(os, "pwrite", fail(OSError(errno.EACCES, "Permission denied")))
    web.scrape()
    assert web.usage() == {"web": 1000}
    commits.clear()
    web.persister.start()
    for _ in range(20):
        web.persister.wake(commit=False)
        time.sleep(0.02)
    assert len(commits) <= 1  # the one at start


def test_the_downtimes_bytes_are_spread_over_it_though_their_reading_was_held(web):
    web.stop()
    web.tree.set("vif1.0", rx_bytes=1050 + 3 * 10**9, rx_packets=3 * 10**6)
    web.wait(3000)
    web.start()
    web.poll(100)
    slots = [row["sent_bytes"] for row in web.stored("usage", "--by", "5m")]
    assert (sum(slots), max(slots)) == (1000 + 3 * 10**9, pytest.approx(3 * 10**8, rel=0.01))
