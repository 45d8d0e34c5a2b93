import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.core import tracker as tracker_module
from countermon.core.reading import Hints, Reading
from countermon.core.series import as_series
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from tests.core.follow import SECOND, G, at, report
from tests.core.test_properties import plays

GBIT = 125_000_000


def wrapping(seed):
    """Long stretches of wraps, steady or not, with now and then something that ends a run."""
    rng = random.Random(seed)
    queues, seconds = rng.choice((1, 1, 2, 4)), rng.choice((1, 10, 60))
    bits, faults = rng.choice((32, 32, 32, 64)), rng.choice((0, 0.01, 0.05))
    shown = rng.choice(("01234567", "0123", "0123", "0123", "23", "2", "3", "02", "023", "12"))
    hints = rng.choice((Hints(), Hints(), Hints(ifindex=3, carrier_changes=1, queues=queues)))
    hints = hints._replace(carrier=rng.choice((None, 1)))
    jitter, mixed = rng.choice((0, 0.1, 0.5, 0.9)), rng.choice((0, 0.05, 0.5))
    paces = [rng.choice((0, 1e4, 3e7, 3e8, 9e8, 2e9, 3.5e9)) for _ in range(2)]
    octets = [[rng.randrange(G) for _ in range(queues)] for _ in range(2)]
    packets, drops = [rng.choice((1, 10**6, 10**9))] * 2, 0
    readings, time_ns, even_packets = [], 0, rng.random() < 0.3
    for _ in range(150):
        time_ns += seconds * SECOND + rng.choice((0, rng.randrange(SECOND // 10)))
        fault = rng.randrange(9) if rng.random() < faults else None
        for side in (0, 1) if fault != 0 else ():
            gain = int(paces[side] * (1 + jitter * rng.uniform(-1, 1)) * (5 if fault == 1 else 1))
            carried = paces[side] if even_packets else gain
            packets[side] += int(carried / (1000 * (1 + mixed * rng.uniform(-1, 1))))
            octets[side][rng.randrange(queues)] += gain
        if fault == 2:
            octets, packets = [[rng.randrange(10**6)] * queues for _ in range(2)], [900, 900]
        elif fault == 3:
            paces[rng.randrange(2)] = rng.choice((0, 1e4, 3e8, 2e9))
        drops += rng.choice((0, 1)) if fault != 4 else 2**31
        values = [*packets, *(sum(n % 2**bits for n in side) for side in octets), 0, 0, drops, 0]
        if fault == 5:
            values[rng.randrange(4)] = rng.choice((0, G - 1, rng.randrange(G), None))
        values = tuple(value if str(n) in shown else None for n, value in enumerate(values))
        if fault == 6 and readings:
            values = rng.choice(readings[-3:]).values
        if fault == 7 and hints.carrier_changes:
            hints = hints._replace(carrier_changes=hints.carrier_changes + 1)
        readings.append(Reading(time_ns, values, hints))
    limit = rng.choice((25 * GBIT, 4 * 10**9 // seconds))
    window_ns = rng.choice((seconds, 300)) * SECOND
    return readings, Settings(limit, window_ns, cache_ns=rng.choice((None, None, 0)))


def known(followed):
    """All of the state, but the highest value, which the fast path notes late."""
    state = followed.state
    directions = [
        replace(each, width=replace(each.width, top=0, observed_max=state.observed_max(side)))
        for side, each in enumerate(state.directions)
    ]
    return replace(state, directions=directions), report(followed)


@given(seed=st.integers(0, 10**6), make=st.sampled_from([wrapping, wrapping, plays]))
def test_runs_leave_the_state_that_the_rules_leave_row_by_row(seed, make):
    readings, settings = make(seed)
    in_runs, every_step_judged = Tracker(settings), Tracker(settings, on_step=lambda _: None)
    size, rng = 20 + seed % 130, random.Random(seed)
    for start in range(0, len(readings), size):
        driver_bits = rng.choice((None, None, 32, 64))
        in_runs.take_driver_width(driver_bits)
        every_step_judged.take_driver_width(driver_bits)
        for series in as_series(readings[start : start + size]):
            in_runs.update_series(series)
        every_step_judged.update_many(readings[start : start + size])
        assert known(in_runs) == known(every_step_judged)


def test_the_property_compares_runs_with_the_rules(monkeypatch):
    """It would hold of itself if no run were taken, or if both trackers took a short cut."""
    taken, take_run = Counter(), tracker_module.take_run

    def tally(state):
        wraps = sum(each.wraps for each in state.directions)
        return Counter(wraps=wraps, gaps=state.ambiguous)

    def counting(state, *arguments):
        before, steps = tally(state), take_run(state, *arguments)
        taken.update(tally(state) - before, steps=steps)
        return steps

    monkeypatch.setattr(tracker_module, "take_run", counting)
    for seed in range(20):
        readings, settings = wrapping(seed)
        in_runs, judged = Tracker(settings), Tracker(settings, on_step=lambda _: None)
        for series in as_series(readings):
            in_runs.update_series(series)
        for reading in readings:
            judged.update(reading)
            assert judged._fast is None
    assert taken["steps"] > 20 * 150 / 2
    assert min(taken["wraps"], taken["gaps"]) > 100


def test_a_run_doubts_no_wrap_while_the_driver_is_wide():
    """In 10 s at 10 Gbit/s, 12.5 GB can pass: the megabyte that shows, and two wraps."""
    readings = [
        Reading(10 * n * SECOND, (None, None, 10**6 * (n + 1), *[None] * 5)) for n in range(101)
    ]
    followed = Tracker(Settings(10 * GBIT, 10 * SECOND, cache_ns=0))
    followed.take_driver_width(64)
    followed.update_series(*as_series(readings))
    assert report(followed)["rx_bytes"]["total_max"] == 10**8
    assert followed.state.ambiguous == 0
    followed.take_driver_width(None)
    assert report(followed)["rx_bytes"]["total_max"] == 10**8 + 100 * 2 * G


@pytest.fixture
def judged(monkeypatch):
    """The steps that the rules judged one by one."""
    steps, case = [], tracker_module.Case
    monkeypatch.setattr(tracker_module, "Case", lambda step: steps.append(step) or case(step))
    return steps


def rx_of_series(readings, settings):
    followed = Tracker(settings)
    followed.update_series(*as_series(readings))
    followed.finish()
    return report(followed)["rx_bytes"]


def test_wraps_of_uneven_traffic_are_counted_in_runs(judged):
    rng, octets, packets, readings = random.Random(1), 0, 10**9, []
    for second in range(2000):
        readings.append(at(second, octets % G, rx_packets=packets))
        truth, gain = octets, rng.randrange(3 * 10**8, 8 * 10**8)
        octets, packets = octets + gain, packets + gain // rng.randrange(500, 1500)
    found = rx_of_series(readings, Settings(10 * GBIT, SECOND))
    assert (found["total"], found["total_max"], found["wraps"]) == (truth, truth, truth // G)
    assert len(judged) < 100


def test_room_for_hidden_wraps_alone_does_not_end_a_run(judged):
    """25 Gbit/s for 10 s has room for seven wraps, but these packets point to none."""
    rng, octets, packets, readings = random.Random(1), 0, 10**9, []
    for step in range(2000):
        readings.append(at(10 * step, octets % G, rx_packets=packets))
        truth, gain = octets, rng.randrange(2 * 10**8, 5 * 10**8)
        octets, packets = octets + gain, packets + gain // rng.randrange(600, 1500)
    found = rx_of_series(readings, Settings(25 * GBIT, 10 * SECOND))
    assert (found["total"], found["estimate"]) == (truth, truth)
    assert found["total_max"] > truth + 1999 * G
    assert len(judged) < 100


@pytest.mark.parametrize("remainders", [(0.05, 0.45), (0.15, 0.35), (0.55, 0.95)])
def test_a_steady_rate_hides_wraps_wherever_its_remainders_cluster(remainders):
    rng, octets, packets, readings = random.Random(1), 4 * 10**9, 10**5, []
    for step in range(101):
        readings.append(at(300 * step, octets % G, rx_packets=packets))
        truth, sent = octets - 4 * 10**9, int((3 + rng.uniform(*remainders)) * G / 40_000)
        octets, packets = octets + sent * 40_000, packets + sent
    found = rx_of_series(readings, Settings(GBIT, 300 * SECOND))
    assert found["total"] < truth / 2 < found["estimate"] <= truth <= found["total_max"]


def test_steps_that_fill_a_wrap_in_pairs_are_counted_in_runs(judged):
    rng, octets, packets, readings = random.Random(1), 0, 10**9, []
    for step in range(2000):
        readings.append(at(30 * step, octets % G, rx_packets=packets))
        truth, gain = octets, rng.randrange(20 * 10**8, 33 * 10**8)
        octets, packets = octets + gain, packets + gain // rng.randrange(600, 1500)
    assert rx_of_series(readings, Settings(25 * GBIT, 30 * SECOND))["total"] == truth
    assert len(judged) < 100
