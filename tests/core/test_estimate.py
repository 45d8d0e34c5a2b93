"""Where no step is known to be free of hidden wraps, the packet size has to be searched for."""

import random

import pytest

from countermon.core.series import as_series
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from tests.core.follow import SECOND, G, at, report


def followed(wraps, pace_varies, size_varies, steps, size=1000):
    """The report on steps of about `wraps` moduli each, and their true bytes."""
    rng, octets, packets, readings = random.Random(1), 4 * 10**9, 10**10, []
    for step in range(steps + 1):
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
