"""Months and verdicts from raw readings, against the simulator's truth."""

from datetime import timezone

import pytest

from countermon.audit.model import Months
from countermon.audit.readings import Ledger
from countermon.billing.period import Calendar
from countermon.core.settings import Settings
from tests.simulator import MBIT, Interface

FEBRUARY = 1_738_368_000


def start(link, seconds_before):
    link.seconds = FEBRUARY - seconds_before
    return [link.reading()]


def audit(readings, bin_ms=None):
    settings = Settings(25_000 * MBIT, 300 * 10**9, cache_ns=0)
    ledger = Ledger(settings, Months(Calendar(timezone.utc)), bin_ms)
    ledger.add(readings)
    return ledger.finish("vif")[0]


@pytest.mark.parametrize("queues", [1, 2, 4])
@pytest.mark.parametrize("steps", range(1, 25))
def test_each_month_is_exact_wherever_the_wraps_fall(queues, steps):
    link = Interface(queues=queues, seed=steps, start=10**9)
    readings = start(link, 15 * steps) + link.poll(steps, 15, 600 * MBIT)
    in_january = link.truth["rx_bytes"]
    found = audit(readings + link.poll(60, 15, 600 * MBIT), bin_ms=60_000 * (steps % 2))
    assert [month.total for month in found.months] == [
        in_january,
        link.truth["rx_bytes"] - in_january,
    ]
    assert found.verdict == "wrong"


@pytest.mark.parametrize("seed", range(10))
def test_a_wide_counter_that_restarts_is_sound(seed):
    link = Interface(bits=64, seed=seed, start=10**9 * seed**2)
    readings = start(link, 600)
    for _ in range(4):
        readings += link.poll(20, 15, 4 ** (seed % 5) * MBIT)
        link.reconnect()
    found = audit(readings + link.poll(20, 15, MBIT))
    assert (found.verdict, found.since_ms, found.suspect_seconds) == ("sound", None, 0)
    assert found.total <= link.truth["rx_bytes"] <= found.total_max


def test_scrapes_too_slow_for_the_wraps_leave_the_truth_inside_the_bounds():
    link = Interface(queues=2, seed=1)
    found = audit(start(link, 6000) + link.poll(100, 300, 500 * MBIT))
    assert found.verdict in ("wrong", "suspect")
    assert found.total < link.truth["rx_bytes"] <= found.total_max


def test_one_sample_is_too_little():
    found = audit(start(Interface(), 60))
    assert (found.verdict, found.total, found.months) == ("unknown", None, [])
