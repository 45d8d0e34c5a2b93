from dataclasses import replace

import pytest

from countermon.config.model import StaticGuest
from tests.daemon.rig import Rig

GB = 10**9


def send(rig, device, gigabytes):
    for step in range(1, gigabytes + 1):
        rig.set(device, rx_bytes=step * GB)


def test_a_total_follows_the_guest_and_not_the_reused_name(rig):
    rig.start()
    rig.tree.set("vif7.0", ifindex=7)
    rig.name(first=(7, "vif7.0"))
    send(rig, "vif7.0", 5)
    rig.tree.remove("vif7.0")
    rig.tree.set("vif9.0", ifindex=9)
    rig.name(first=(9, "vif9.0"))
    send(rig, "vif9.0", 1)
    rig.tree.set("vif7.0", ifindex=11)
    rig.name(first=(9, "vif9.0"), second=(11, "vif7.0"))
    rig.poll()
    assert (rig.sent_by("first"), rig.sent_by("second"), rig.received("vif7.0")) == (6 * GB, 0, 0)
    assert rig.usage() == {"first": 6 * GB, "second": 0}
    assert rig.value("unattributed_bytes_total") == 0


def test_a_name_that_changes_hands_between_two_polls_bills_each_guest_its_own(rig):
    rig.tree.set("vif7.0", ifindex=7)
    rig.name(first=(7, "vif7.0"))
    rig.start()
    rig.set("vif7.0", rx_bytes=9000)
    rig.set("vif7.0", rx_bytes=50, ifindex=8)
    rig.name(second=(8, "vif7.0"))
    rig.poll()
    assert (rig.sent_by("first"), rig.sent_by("second")) == (9000, 50)
    assert rig.usage("sent_max_bytes") == {"first": 9000 + 3_125_000_000 - 50, "second": 50}


def test_a_name_that_comes_a_little_late_gets_every_byte(rig):
    rig.name()
    rig.start()
    rig.set("vif1.0", rx_bytes=100, tx_bytes=7, ifindex=3)
    assert rig.value("unattributed_bytes_total") == 0
    rig.name(web=(3, "vif1.0"))
    rig.poll()
    assert (rig.sent_by("web"), rig.value("guest_received_bytes_total")) == (100, 7)


def test_a_name_that_comes_very_late_counts_no_byte_twice_and_still_gets_the_bill(rig):
    rig.start()
    rig.set("vif1.0", rx_bytes=100, ifindex=3, **{"device/nodename": "backend/vif/1/0"})
    rig.poll(12, seconds=4)
    assert (rig.value("unattributed_bytes_total"), rig.usage()) == (100, {"vif1.0": 100})
    (rig.tree.net / "vif1.0").rename(rig.tree.net / "web0")
    rig.set("web0", rx_bytes=110)
    rig.name(web=(3, "web0"))
    rig.poll()
    rig.set("web0", rx_bytes=130)
    assert (rig.value("unattributed_bytes_total"), rig.sent_by("web")) == (110, 20)
    assert rig.usage() == {"web": 130}


def test_a_renamed_guest_goes_on_under_its_new_key(rig):
    rig.tree.set("vif1.0", ifindex=3)
    rig.name(old=(3, "vif1.0"))
    rig.start()
    rig.set("vif1.0", rx_bytes=100)
    rig.name(new=(3, "vif1.0"))
    rig.poll()
    rig.set("vif1.0", rx_bytes=130)
    assert (rig.sent_by("old"), rig.sent_by("new")) == (100, 30)
    assert rig.usage() == {"old": 100, "new": 30}


def test_a_guest_that_reconnects_often_is_flagged_and_leaves_evidence(rig):
    rig.tree.set("vif1.0", ifindex=3, carrier_changes=1)
    rig.name(web=(3, "vif1.0"))
    rig.start()
    for reconnect in range(1, 6):
        assert rig.value("guest_reconnecting") == 0
        rig.set("vif1.0", rx_bytes=1000)
        rig.set("vif1.0", rx_bytes=0, carrier_changes=1 + 2 * reconnect)
    assert (rig.value("guest_reconnecting"), rig.sent_by("web")) == (1, 5000)
    assert rig.engine.report(["web"], None).interfaces[0].status == "warning"
    assert sorted(e["kind"] for e in rig.stored("events")) == ["reconnects"] + ["reset"] * 5


def test_a_step_across_a_slots_edge_is_split_by_time(rig):
    rig.tree.set("vif1.0")
    rig.start()  # 31 s into the slot
    rig.set("vif1.0", rx_bytes=7)
    rig.poll(66, seconds=4)
    rig.tree.set("vif1.0", rx_bytes=7 + 400)
    rig.poll(seconds=4)
    rig.set("vif1.0", rx_bytes=7 + 400 + 20)
    assert [row["sent_bytes"] for row in rig.stored("usage", "--by", "5m")] == [7 + 100, 300 + 20]


def test_a_wall_clock_stepped_either_way_neither_loses_nor_doubles_bytes(rig):
    rig.tree.set("vif1.0")
    rig.start()
    for step, seconds in enumerate((86_400, -2 * 86_400, 100, -100), start=1):
        rig.wall_ns += seconds * 10**9
        rig.set("vif1.0", rx_bytes=1000 * step)
    assert (rig.received("vif1.0"), rig.usage()) == (4000, {"vif1.0": 4000})
    assert rig.value("receive_possibly_missed_bytes_total") == 0


def test_a_guest_taken_out_of_the_config_is_billed_no_more(rig):
    rig.tree.set("eth1", ifindex=3)
    rig.start(static_guests=(StaticGuest("eth1", "web", "local"),))
    rig.set("eth1", rx_bytes=100)
    rig.config = replace(rig.config, static_guests=())
    rig.engine.reload(rig.config)
    rig.stop()
    rig.start()
    rig.set("eth1", rx_bytes=900)
    assert rig.usage() == {"web": 100}


@pytest.mark.parametrize("down", [False, True])
def test_a_renamed_interface_whose_old_name_is_reused_is_counted_once(rig, down):
    rig.tree.set("vif1.0", ifindex=3, **{"device/nodename": "backend/vif/1/0"})
    rig.name(web=(3, "vif1.0"))
    rig.start()
    rig.set("vif1.0", rx_bytes=1000)
    if down:
        rig.stop()
    (rig.tree.net / "vif1.0").rename(rig.tree.net / "web0")
    rig.tree.set("vif1.0", ifindex=4)
    if down:
        rig.start()
    rig.poll(4)
    assert (rig.sent_by("web"), rig.usage()["web"]) == (1000, 1000)


def test_a_late_name_survives_a_restart_of_the_daemon(rig):
    rig.name()
    rig.start()
    rig.set("vif1.0", rx_bytes=100, ifindex=3)
    rig.stop()
    rig.name(web=(3, "vif1.0"))
    rig.start()
    assert (rig.sent_by("web"), rig.value("unattributed_bytes_total")) == (100, 0)


@pytest.mark.parametrize("late_seconds", [5, 28, 32, 90])
def test_scrapes_change_no_account(tmp_path, monkeypatch, late_seconds):
    def totals(scraped):
        (folder := tmp_path / str(scraped)).mkdir()
        rig = Rig(folder, monkeypatch)
        rig.name()
        rig.start()
        for second in range(late_seconds):
            rig.tree.set("vif7.0", ifindex=7, rx_bytes=1000 * second)
            rig.poll()
            if scraped:
                rig.scrape()
        rig.name(web=(7, "vif7.0"))
        rig.poll()
        found = rig.sent_by("web"), rig.value("unattributed_bytes_total")
        rig.kill()
        return found

    sent = 1000 * (late_seconds - 1)
    assert totals(True) == totals(False) == ((sent, 0) if late_seconds < 30 else (0, sent))
