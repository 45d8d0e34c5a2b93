import gc
import logging
import tracemalloc
from dataclasses import replace

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as openmetrics

from countermon.config.model import Override
from countermon.daemon.service import next_due_ns
from tests.rigs.processes import Scrape

G = 2**32


def test_an_old_interface_starts_at_zero_and_a_new_one_at_its_own_zero(rig):
    rig.tree.set("eth0", rx_bytes=777)
    rig.start()
    rig.set("vif1.0", rx_bytes=5000)
    rig.set("eth1", rx_bytes=10**13)  # made elsewhere, and moved here
    assert [rig.received(device) for device in ("eth0", "vif1.0", "eth1")] == [0, 5000, 0]


def test_an_interface_made_anew_under_its_name_restarts(rig):
    rig.tree.set("vif1.0", rx_bytes=450_000_000, ifindex=3)
    rig.start()
    rig.set("vif1.0", rx_bytes=5000, ifindex=4)
    assert (rig.received("vif1.0"), rig.value("resets_total")) == (5000, 1)


def test_a_renamed_interface_keeps_its_total(rig):
    rig.start()
    rig.set("eth0", rx_bytes=100, ifindex=3)
    (rig.tree.net / "eth0").rename(rig.tree.net / "wan")
    rig.set("wan", rx_bytes=150)
    assert (rig.received("eth0"), rig.received("wan")) == (None, 150)


def test_an_interface_that_was_only_away_is_not_counted_again(rig):
    rig.tree.set("eth0", rx_bytes=5000, ifindex=3)
    rig.start()
    rig.tree.remove("eth0")
    rig.poll()
    rig.set("eth0", rx_bytes=5100, ifindex=3)
    assert rig.received("eth0") == 100


def test_a_dead_series_stays_until_it_has_been_scraped(rig):
    rig.start()
    rig.set("vif1.0", rx_bytes=100)
    rig.tree.remove("vif1.0")
    rig.poll(100)
    assert rig.received("vif1.0") == 100
    assert rig.value("receive_possibly_missed_bytes_total") == 25e9 / 8
    rig.poll()
    assert rig.received("vif1.0") is None


def test_churn_leaves_neither_series_nor_memory_behind(rig):
    def churn(first):
        for domid in range(first, first + 150):
            rig.tree.set(f"vif{domid}.0", rx_bytes=9, ifindex=domid)
        rig.poll()
        for domid in range(first, first + 150):
            rig.tree.remove(f"vif{domid}.0")
        rig.poll()
        rig.engine.metrics(False)
        rig.poll(2, seconds=10)
        rig.persister.commit()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    for domid in range(1, 61):
        rig.tree.set(f"vif{domid}.0", ifindex=domid)
    rig.start()
    tracemalloc.start()
    try:
        sizes = [churn(first) for first in (100, 300, 500, 700)]
    finally:
        tracemalloc.stop()
    assert len(rig.scrape().find("countermon_receive_bytes_total")) == 60
    # An interface takes some 10 kB. In any one round, a table of Python's own may double.
    assert min(sizes[2] - sizes[1], sizes[3] - sizes[2]) < 150 * 1000


def test_a_counter_near_its_limit_is_polled_faster_and_slower_again(rig, caplog):
    caplog.set_level(logging.INFO, "countermon")
    rig.tree.set("vif1.0", rx_packets=0)
    rig.start()
    for step in range(1, 9):
        rig.tree.set("vif1.0", rx_bytes=step * 3 * 10**9 % G, rx_packets=step * 2 * 10**6)
        rig.poll()
    assert rig.value("safe_interval_seconds") == pytest.approx(G / 3e9, rel=1e-4)
    assert rig.value("poll_interval_seconds") < 0.5
    assert rig.value("wrap_risk_ratio") < 0.5
    assert rig.value("width_info", bits="32", basis="wrap") == 1
    rig.poll(70)
    assert rig.value("poll_interval_seconds") == 1
    assert sorted(record.event for record in caplog.records) == ["risk", "width"]


def test_a_reload_changes_patterns_and_pins_without_losing_a_byte(rig):
    rig.tree.set("eth0")
    rig.tree.set("eth1", rx_bytes=500)
    rig.start(exclude=("eth1",))
    rig.tree.set("eth0", rx_bytes=100)
    rig.engine.reload(replace(rig.config, exclude=(), overrides=(Override("eth0", width_bits=40),)))
    rig.poll()
    assert (rig.received("eth0"), rig.received("eth1")) == (100, 0)
    assert rig.value("width_info", device="eth0", bits="40", basis="configured") == 1


def test_a_tree_that_goes_away_shows_as_a_failing_source_and_loses_nothing(rig):
    rig.tree.set("eth0")
    rig.start()
    rig.tree.net.rename(rig.folder / "away")
    rig.poll(2)
    assert (rig.value("source_up"), rig.value("poll_failures_total")) == (0, 2)
    (rig.folder / "away").rename(rig.tree.net)
    rig.set("eth0", rx_bytes=100)
    assert (rig.value("source_up"), rig.received("eth0")) == (1, 100)


def test_odd_names_stay_text_and_both_formats_say_the_same(rig):
    name = 'a"b\n%s{x}é'
    rig.start()
    rig.set(name, rx_bytes=7, ifalias='} 1\n# "')
    plain = Scrape(rig.engine.metrics(False).decode())
    strict = [
        s for family in openmetrics(rig.engine.metrics(True).decode()) for s in family.samples
    ]
    assert plain.value("countermon_receive_bytes_total", device=name) == 7
    assert [s[:3] for s in strict if s.name.startswith("countermon")] == [
        s[:3] for s in plain.samples if s.name.startswith("countermon")
    ]


def test_the_schedule_neither_drifts_nor_bursts():
    assert next_due_ns(1000, 100, 1003) == 1100
    assert next_due_ns(1000, 100, 1780) == 1800
