import json
import random
from itertools import pairwise

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from countermon.core.reading import Hints, Reading
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.daemon.persistence.saved_state import (
    FORMAT,
    SavedHeader,
    SavedInterface,
    SavedTimes,
    decode,
    encode,
)
from countermon.daemon.share import Share
from countermon.metrics.interface_rows import InterfaceRows
from countermon.sources.poll import Info
from tests.core.follow import SECOND, G, follow, report, tracker
from tests.histories import history, replay
from tests.simulator import MBIT, SIDES, Interface

traffic = st.tuples(st.integers(0, G - 1), st.integers(60, 65_550))
"""Bytes in one step, and the size of their packets."""


def carry(device, seconds, both_ways):
    device.seconds += seconds
    for side, (octets, size) in zip(SIDES, both_ways, strict=True):
        device.carry(side, octets, -(-octets // size))


@given(
    queues=st.integers(1, 16),
    start=st.integers(0, G - 1),
    steps=st.lists(st.tuples(traffic, traffic), min_size=1, max_size=25),
)
def test_any_traffic_on_netback_within_the_safe_interval_gives_the_true_total(queues, start, steps):
    device = Interface(32, queues, start=start)
    readings = [device.reading()]
    for step in steps:
        before = device.counters()
        carry(device, 1.38, step)  # 25 Gbit/s fills 32 bits in this time
        for name in ("rx_bytes", "tx_bytes"):
            # A wrap to exactly zero, or to just under the last value, is a bad reading's shape.
            fall = before[name] - device.counters()[name]
            assume(not 0 < fall < G // 64 and (fall <= 0 or device.counters()[name]))
        readings.append(device.reading())
    as_netback = Hints(queues=queues, carrier=1, carrier_changes=1)
    entry = follow([reading._replace(hints=as_netback) for reading in readings])
    assert [entry[name]["total"] for name in ("rx_bytes", "tx_bytes")] == [
        device.truth["rx_bytes"],
        device.truth["tx_bytes"],
    ]


def check_bounds(life):
    """Asserts the promise, and tells whether the totals are exact."""
    entry, totals = replay(life)
    exact = True
    for index, name in ((2, "rx_bytes"), (3, "tx_bytes")):
        counted, found = [step[index] for step in totals], entry[name]
        assert counted == sorted(counted)
        assert found["total"] <= found["estimate"] <= found["total_max"]
        if life.within_the_assumptions:
            assert all(
                total <= truth[name] for total, truth in zip(counted, life.truths, strict=True)
            )
            assert found["total"] <= life.interface.truth[name] <= found["total_max"]
        exact &= found["total"] == life.interface.truth[name]
    return exact


@given(seed=st.integers(0, 10**6))
def test_the_truth_stays_within_the_bounds_and_the_total_never_falls(seed):
    check_bounds(history(seed))


@given(seed=st.integers(0, 10**6), queues=st.integers(1, 16), mbit=st.integers(0, 20_000))
def test_the_bounds_meet_where_nothing_can_hide(seed, queues, mbit):
    device = Interface(32, queues, seed, start=seed * 4001)
    readings = [device.reading(), *device.poll(60, 1, mbit * MBIT)]
    found = follow(readings)["rx_bytes"]
    assert found["total"] == found["estimate"] == found["total_max"] == device.truth["rx_bytes"]


def plays(seed):
    """A history as one of three sources would show it, with errors and drops."""
    life, rng = history(seed, steps=60), random.Random(seed)
    cache_ns, drops = rng.choice((0, 3 * SECOND, None)), rng.choice((None, 0, 1))
    readings = []
    for number, (time_ns, values, hints, _) in enumerate(life.readings):
        minor = (None,) * 4 if drops is None else (0, 0, number * drops, 0)
        if cache_ns:
            hints = Hints(agent_index=hints.ifindex, agent_uptime_ticks=10**6 + time_ns // 10**7)
        readings.append(Reading(time_ns, (*values[:4], *minor), hints))
    window_ns = rng.choice((life.interval, 300)) * SECOND
    return readings, Settings(life.limit, window_ns, cache_ns=cache_ns, memory_ns=4 * window_ns)


def reports(followed, readings, between=lambda followed: followed):
    """The events and the report after each reading."""
    seen = []
    for reading in readings:
        events = followed.update(reading)
        seen.append(([event[:2] for event in events], report(followed)))
        followed = between(followed)
    followed.finish()
    return [*seen, report(followed)]


@given(seed=st.integers(0, 10**6))
def test_the_fast_path_changes_no_result(seed):
    readings, settings = plays(seed)
    every_step_judged = Tracker(settings, on_step=lambda _: None)
    assert reports(Tracker(settings), readings) == reports(every_step_judged, readings)


@given(seed=st.integers(0, 10**6))
def test_a_scrape_or_a_report_changes_nothing(seed):
    readings, settings = plays(seed)
    followed, unwatched, rows = Tracker(settings), Tracker(settings), InterfaceRows()
    for reading in readings:
        followed.update(reading)
        rows.update_labels(followed, "a", "b", "c", Info(), "")
        rows.update_doubt(followed)
        rows.update_traffic(followed, reading.time_ns + seed * SECOND, SECOND)
        report(followed, now_ns=reading.time_ns + seed * SECOND)
    unwatched.update_many(readings)
    assert followed.state == unwatched.state


def saved_and_restored(followed):
    lines = [
        encode(SavedHeader(FORMAT, "", 1, 0, None, False)),
        encode(SavedTimes("local", 0, 0, None)),
        encode(SavedInterface("vif1.0", "", followed.state, Share(0))),
    ]
    restored = Tracker(followed.settings)
    restored.restore(decode(lines).targets[0].interfaces[0].tracker)
    return restored


@given(seed=st.integers(0, 10**6))
def test_saving_and_restoring_changes_no_later_result(seed):
    readings, settings = plays(seed)
    restored_each_time = reports(Tracker(settings), readings, saved_and_restored)
    assert restored_each_time == reports(Tracker(settings), readings)


@given(seed=st.integers(0, 10**6))
def test_a_new_clock_after_a_reboot_changes_no_later_result(seed):
    readings, settings = plays(seed)
    by_ns, cut = -(10**15), 1 + seed % (len(readings) - 1)
    followed, shifted = Tracker(settings), Tracker(settings)
    followed.update_many(readings[:cut])
    shifted.update_many(readings[:cut])
    shifted.state.shift(by_ns)
    later = [reading._replace(time_ns=reading.time_ns + by_ns) for reading in readings[cut:]]
    assert reports(shifted, later) == reports(followed, readings[cut:])


@given(seed=st.integers(0, 10**6))
def test_a_bulk_read_that_leaves_out_idle_polls_changes_no_total(seed):
    device = Interface(32, 1 + seed % 4, seed, start=G - seed * 1000, hints=True)
    readings = [device.reading()]
    for mbit in (1, 0, 300, 0, 9000, 20):
        readings += device.poll(15, 1, mbit * MBIT)
    readings = [reading._replace(values=(*reading.values[:4], 0, 0, 0, 0)) for reading in readings]
    followed, grown = tracker(cache_ns=0), 0
    followed.update(readings[0])
    for before, reading in pairwise(readings):
        if reading.values == before.values and not followed.needs_repeats:
            continue
        if followed.grow(before.time_ns, reading.time_ns, reading.values):
            grown += 1
        else:
            followed.stand_until(before.time_ns)
            followed.update(reading)
    followed.finish()
    found = report(followed)["rx_bytes"]
    assert grown > 30
    assert found["total"] == found["total_max"] == device.truth["rx_bytes"]


any_value = st.none() | st.integers(0, 2**64 - 1) | st.integers(0, 2 * G) | st.integers(0, 3)


@given(
    st.lists(
        st.tuples(st.integers(0, 10**12), st.tuples(*[any_value] * 8)), min_size=1, max_size=30
    )
)
def test_no_readings_whatever_break_the_tracker_or_lower_a_total(steps):
    followed, time_ns, before = tracker(), 0, (0,) * 8
    for elapsed_ns, values in steps:
        time_ns += elapsed_ns - SECOND
        followed.update(Reading(time_ns, values))
        assert all(now >= then for now, then in zip(followed.state.totals, before, strict=True))
        before = followed.state.totals
    followed.finish()
    found = json.loads(json.dumps(report(followed), allow_nan=False))["rx_bytes"]
    assert found["total"] <= found["estimate"] <= found["total_max"]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_ten_thousand_histories_keep_the_promise(capsys):
    exact, misled = {"all": [], "with nothing lost or hidden": []}, 0
    for seed in range(10_000):
        life = history(seed)
        try:
            right = check_bounds(life)
        except AssertionError:
            # Different bad values in a row can look like traffic, which breaks an assumption.
            assert ("bad reading", "bad reading") in pairwise(life.faults), seed
            right, misled = False, misled + 1
        exact["all"].append(right)
        moved = zip(life.truths, life.truths[1:], strict=False)
        hidden = any(b["rx_bytes"] - a["rx_bytes"] >= 2**life.interface.bits for a, b in moved)
        if not hidden and "reset" not in life.faults:
            exact["with nothing lost or hidden"].append(right)
    assert misled <= 10
    with capsys.disabled():
        print(f"\nmisled by bad readings in a row: {misled} histories")
        for kind, results in exact.items():
            print(f"\nexact: {sum(results)} of {len(results)} histories, {kind}")
