"""A guest's reconnects, in recordings from Linux 4.4 and in the shapes that other kernels give."""

import json
from copy import deepcopy

import pytest

from tests.core.follow import SECOND, at, follow, log, report, tracker
from tests.rigs.needs import ROOT
from tests.rigs.processes import countermon

M = 10**6


def analyzed(name):
    done = countermon("analyze", ROOT / "tests/data" / name, "--json")
    return {entry["device"]: entry for entry in json.loads(done.stdout)["interfaces"]}


def test_seven_reconnects_on_linux_4_4_are_counted_and_bounded_though_no_poll_saw_a_zero():
    entry = analyzed("linux-4.4-reconnects.csv")["vif1.0"]
    assert entry["rx_bytes"]["total"] <= 170_664_184 <= entry["rx_bytes"]["total_max"]
    assert (entry["reconnects"], entry["status"]) == (7, "warning")
    assert "frequent_reconnects" in [finding["code"] for finding in entry["findings"]]


def test_the_link_messages_of_linux_4_4_give_the_true_totals():
    totals = {
        device: entry["rx_bytes"]["total"]
        for device, entry in analyzed("linux-4.4-link-messages.csv").items()
    }
    truth = {"vif1.0": 29_190_492, "vif1.1": 12_651_382, "vif2.0": 14_841_024, "vif3.1": 11_150_798}
    assert truth.items() <= totals.items()
    assert totals["vif3.0"] == 4_691_440_837 - 2**32  # a wrap passed between two messages


def netback(*rows):
    """Rows of bytes, carrier changes and carrier, a second apart."""
    octets, changes, carrier = zip(*rows, strict=True)
    packets, queues = [value // 1000 for value in octets], [2] * len(rows)
    columns = {"carrier_changes": changes, "carrier": carrier, "queues": queues}
    return log(1, rx_bytes=octets, rx_packets=packets, **columns)


KEEPS_ITS_COUNT = [(0, 1, 1), (5 * M, 1, 1), (9 * M, 2, 0), (0, 3, 1), (10 * M, 3, 1)]
ZEROES_LATER = [(0, 1, 1), (5 * M, 1, 1), (9 * M, 2, 0), (0, 2, 0), (0, 3, 1), (10 * M, 3, 1)]
MESSAGE_CAME_LATE = [(0, 1, 1), (5 * M, 1, 1), (0, 2, 0), (0, 3, 1), (10 * M, 3, 1)]


@pytest.mark.parametrize("rows", [KEEPS_ITS_COUNT, ZEROES_LATER], ids=["4.4", "6.1"])
def test_a_final_value_makes_a_reconnect_exact(rows):
    entry = follow(netback(*rows), cache_ns=0)
    assert entry["rx_bytes"]["total"] == entry["rx_bytes"]["total_max"] == 19 * M
    assert (entry["reconnects"], entry["events"]) == (1, ["reset"])


def test_without_the_final_value_the_bound_gains_one_poll():
    entry = follow(netback(*MESSAGE_CAME_LATE), cache_ns=0, mbit=800)
    found = entry["rx_bytes"]
    assert (found["total"], found["total_max"], entry["reconnects"]) == (15 * M, 115 * M, 1)


def test_a_guest_that_sends_while_its_carrier_is_off_has_no_final_value():
    rows = [(0, 1, 1), (5 * M, 2, 0), (9 * M, 2, 0), (0, 3, 1)]
    found = follow(netback(*rows), cache_ns=0, mbit=800)["rx_bytes"]
    assert (found["total"], found["total_max"]) == (9 * M, 109 * M)


@pytest.mark.parametrize("connection", [1100 * M, 1105 * M, 2000 * M])
def test_a_reconnect_that_shows_only_in_the_carrier_is_bounded_and_never_billed(connection):
    values = [0, 1100 * M, 1100 * M, connection]
    entry = follow(log(1, rx_bytes=values, carrier_changes=[1, 1, 2, 3]))
    found = entry["rx_bytes"]
    assert found["total"] == connection  # which is right for a stall
    assert found["total_max"] >= 1100 * M + connection
    assert (entry["reconnects"], found["resets"], entry["events"]) == (1, 0, ["reconnect"])


def test_a_link_that_flaps_under_a_large_count_is_no_reconnect():
    values, changes = [10**12 + n * M for n in range(20)], range(1, 41, 2)
    entry = follow(log(1, rx_bytes=values, carrier_changes=changes))
    assert (entry["reconnects"], entry["rx_bytes"]["total_max"]) == (0, 19 * M)


def test_nor_is_a_bridge_that_loses_its_carrier_with_its_last_guest():
    entry = follow(log(1, rx_bytes=range(20), carrier_changes=range(20), is_vif=[0] * 20))
    assert (entry["reconnects"], entry["events"], entry["rx_bytes"]["total_max"]) == (0, [], 19)


def test_frequent_reconnects_are_forgotten_after_an_hour():
    followed = tracker(memory_ns=60 * SECOND)
    followed.update_many(log(1, rx_bytes=[M] * 7, carrier_changes=range(1, 15, 2)))
    assert report(followed)["frequent_reconnects"]
    assert not report(followed, now_ns=3700 * SECOND)["frequent_reconnects"]


def sysfs_reading(second, octets, ifindex):
    packets = {"rx_packets": octets // 1000, "tx_packets": octets // 1000}
    return at(second, octets, tx_bytes=octets, ifindex=ifindex, **packets)


def replaced_vif():
    followed = tracker(mbit=1000)
    followed.update(sysfs_reading(0, M, 5))
    followed.update(sysfs_reading(1, 2 * M, 5))
    followed.replace(sysfs_reading(2, 0, 6))
    return followed


def test_a_new_vifs_zeros_are_no_disconnect_after_a_restart_of_the_daemon():
    restored = tracker(mbit=1000)
    restored.restore(deepcopy(replaced_vif().state))
    restored.finish()
    assert not restored.read_to_the_end


def test_a_disconnect_is_seen_after_the_totals_were_zeroed():
    followed = replaced_vif()
    followed.update(sysfs_reading(3, M, 6))
    followed.zero_totals()
    followed.update(sysfs_reading(4, 2 * M, 6))
    followed.update(sysfs_reading(5, 0, 6))
    followed.finish()
    assert followed.read_to_the_end
