"""The history's own peaks are those that a tracker would have found."""

from itertools import accumulate

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx, mark

from countermon.core.rates import new_rates
from countermon.daemon.rate_history import RateHistory

SECOND = 10**9
OCTETS = st.sampled_from([0, 0, 1500, 10**8, 3 * 10**10])
STEPS = st.lists(st.tuples(st.sampled_from([20, 20, 21, 45, 400]), OCTETS, OCTETS), min_size=1)


def history_of(steps):
    seconds, rx, tx = (list(accumulate(column, initial=0)) for column in zip(*steps, strict=True))
    *marks, latest = zip([each * SECOND for each in seconds], rx, tx, strict=True)
    history = RateHistory()
    for each in marks:
        history.add(*each)
    return history, latest


def test_a_burst_is_spread_over_the_window():
    history, latest = history_of([(20, 0, 0)] * 20 + [(20, 6000, 300)] + [(20, 0, 0)] * 3)
    assert history.peaks(latest, 300 * SECOND) == approx((20, 1))
    assert history.rates(latest) == [0] * 20 + [315, 0, 0, 0]


def test_less_than_a_window_gives_the_mean_of_it_all():
    history, latest = history_of([(20, 4200, 0), (400, 0, 840)])
    assert history.peaks(latest, 600 * SECOND) == approx((10, 2))


@mark.parametrize("window", [900, 3600])
def test_a_long_window_holds_a_whole_burst_and_no_more(window):
    """The second burst begins just as a window that holds all of the first has ended."""
    burst, step = [(20, window * 1000, 0)], (window - 20) // 20
    quiet = [(step, 0, 1)] * 20
    history, latest = history_of(burst + quiet + burst + quiet[:3])
    assert history.peaks(latest, window * SECOND)[0] == approx(1000)


@given(STEPS, st.sampled_from([5, 22, 60, 300]))
def test_the_peaks_are_a_trackers(steps, window):
    steps = [(seconds, rx + 1, tx) for seconds, rx, tx in steps[:60]]  # idle steps are merged
    history, latest = history_of(steps)
    rates, start = new_rates(0, window * SECOND, None), 0
    for seconds, rx, tx in steps:
        rates.add(start, start := start + seconds * SECOND, rx, tx)
    assert history.peaks(latest, window * SECOND) == approx(rates.peaks(start), abs=1e-3)
