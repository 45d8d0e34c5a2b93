"""Where no step is known to be free of hidden wraps, the packet size has to be searched for."""

import random

import pytest

from countermon.core.series import as_series
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from tests.core.follow import SECOND, G, at, report


def followed(wraps, pace_varies, size_varies, steps, size=1000):
    """The report on steps of about `wraps` moduli each, and their true bytes."""
    return followed_kinds([(wraps, size)] * (steps + 1), pace_varies, size_varies)


def followed_kinds(kinds, pace_varies, size_varies):
    rng, octets, packets, readings = random.Random(1), 4 * 10**9, 10**10, []
    for step, (wraps, size) in enumerate(kinds):
        readings.append(at(10 * step, octets % G, rx_packets=packets))
        truth = octets - 4 * 10**9
        sent = int(wraps * G / size * (1 + rng.uniform(-pace_varies, pace_varies)))
        octets += int(sent * size * (1 + rng.uniform(-size_varies, size_varies)))
        packets += sent
    tracker = Tracker(Settings(25 * 125_000_000, 10 * SECOND))
    tracker.update_series(*as_series(readings))
    tracker.finish()
    return report(tracker), truth


@pytest.mark.parametrize("wraps", [0.15, 0.2, 0.3])
@pytest.mark.parametrize("pace_varies", [0.01, 0.05, 0.2, 0.5])
@pytest.mark.parametrize("size_varies", [0.15, 0.4])
def test_packets_of_mixed_sizes_make_up_no_wraps(wraps, pace_varies, size_varies):
    found, truth = followed(wraps, pace_varies, size_varies, steps=3000)
    assert found["rx_bytes"]["estimate"] == truth
    assert found["status"] != "critical"


@pytest.mark.parametrize("wraps", [3.05, 3.5, 5.3])
def test_the_size_that_fits_best_wins_over_smaller_ones(wraps):
    found, truth = followed(wraps, 0.05, 0, steps=200, size=20_000)
    assert 0.85 * truth < found["rx_bytes"]["estimate"] <= truth
    assert found["status"] == "critical"


@pytest.mark.parametrize("wraps", [0.2, 1.2])
def test_where_wraps_and_none_fit_alike_it_warns_and_gives_no_figure(wraps):
    """Both have the same packet count in each step, and remainders of 0.16 to 0.24 moduli."""
    found, truth = followed(wraps, 0.002, 0.04 / wraps, steps=200, size=10_000 * wraps)
    rx = found["rx_bytes"]
    assert rx["estimate"] == rx["total"] <= truth <= rx["total_max"]
    assert (found["status"], rx["wraps_suspected"]) == ("warning", True)


@pytest.mark.parametrize("first", [(0.18, 300), (0.22, 600), (0.3, 1000)])
@pytest.mark.parametrize("second", [(0.42, 1400), (0.35, 9000)])
@pytest.mark.parametrize("pace_varies", [0.005, 0.05])
def test_two_kinds_of_traffic_make_up_no_wraps(first, second, pace_varies):
    found, truth = followed_kinds(([first] * 5 + [second] * 5) * 20, pace_varies, 0.02)
    assert found["rx_bytes"]["estimate"] == truth
    assert found["status"] != "critical"


@pytest.mark.parametrize("wraps", [0.92, 0.94, 0.96, 0.98])
def test_steps_of_about_one_wrap_are_not_estimated_as_two(wraps):
    found, truth = followed(wraps, 0.01, 0.1, steps=100, size=800)
    assert found["rx_bytes"]["estimate"] < 1.1 * truth
