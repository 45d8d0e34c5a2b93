"""A width that comes from another counter of the same driver."""

import random

import pytest

from countermon.core.reading import SECOND_NS
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from tests.histories import history
from tests.simulator import MBIT, Interface

SETTINGS = Settings(25_000 * MBIT, 300 * SECOND_NS, cache_ns=0)


@pytest.mark.parametrize("seed", range(40))
def test_no_driver_width_changes_a_total_and_its_fall_leaves_no_bound_lower(seed):
    life, rng = history(seed, steps=60), random.Random(seed)
    told, alone = (Tracker(Settings(life.limit, life.interval * SECOND_NS)) for _ in range(2))
    for reading in life.readings:
        if rng.random() < 0.2:
            told.take_driver_width(rng.choice((32, 64, 64, None)))
        told.update(reading)
        alone.update(reading)
        assert told.state.totals == alone.state.totals
    told.take_driver_width(None)
    for ours, theirs in zip(told.state.directions, alone.state.directions, strict=True):
        assert ours.known_width == theirs.known_width
        assert ours.doubt >= theirs.doubt


def after_a_gap(link):
    """Told that its driver is wide, it misses five minutes in which 9.4 GB pass."""
    tracker = Tracker(SETTINGS)
    tracker.take_driver_width(64)
    tracker.update_many([link.reading(), *link.poll(5, 1, 250 * MBIT)])
    tracker.update_many([*link.poll(1, 300, 250 * MBIT, noise=0), *link.poll(7, 1, MBIT)])
    return tracker, tracker.state.directions[0]


def test_a_young_counter_of_a_wide_driver_gathers_no_doubt():
    link = Interface(bits=64)
    tracker, rx = after_a_gap(link)
    assert rx.known_width[:2] == (64, "driver")
    assert tracker.state.byte_totals[0] == link.truth["rx_bytes"]
    assert (rx.possibly_missed, tracker.state.ambiguous) == (0, 0)


@pytest.mark.parametrize("overruled_by", ["the driver", "its own wrap"])
def test_the_doubt_returns_when_a_wide_driver_proves_wrong(overruled_by):
    link = Interface(bits=32)
    tracker, rx = after_a_gap(link)
    assert tracker.state.byte_totals[0] + rx.doubt < link.truth["rx_bytes"]
    if overruled_by == "the driver":
        tracker.take_driver_width(32)
    else:
        tracker.update_many(link.poll(80, 1, 600 * MBIT))
    tracker.finish()
    assert rx.known_width[:2] == (32, "driver" if overruled_by == "the driver" else "wrap")
    total = tracker.state.byte_totals[0]
    assert total < link.truth["rx_bytes"] <= total + rx.possibly_missed


def test_a_reboot_into_a_wide_driver_keeps_the_doubt_from_the_narrow_one():
    link, tracker = Interface(bits=32), Tracker(SETTINGS)
    tracker.take_driver_width(32)
    tracker.update_many([link.reading(), *link.poll(5, 1, 250 * MBIT)])
    tracker.update_many([*link.poll(1, 300, 250 * MBIT, noise=0), *link.poll(7, 1, MBIT)])
    tracker.forget_widths()
    tracker.take_driver_width(64)
    total, rx = tracker.state.byte_totals[0], tracker.state.directions[0]
    assert total < link.truth["rx_bytes"] <= total + rx.doubt
