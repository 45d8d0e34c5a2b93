"""Ports that follow one another in a log, under a column that countermon does not know."""

import random

import pytest

HEADER = "time,port,rx_bytes\n"


def rows(port, count, first_time, first_value, step=1000):
    return [f"{first_time + 10 * n},{port},{first_value + step * n}\n" for n in range(count)]


@pytest.mark.parametrize("count", [3, 12_000])
@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(
    ("pause", "second_value"),
    [(0, 3 * 10**9), (0, 5), (0, 15 * 10**8), (86_400, 10**9 + 12_000_000)],
)
def test_a_port_that_follows_another_is_named(analyze, count, order, pause, second_value):
    both = rows("a", count, 0, 10**9) + rows("b", count, 10 * count + pause, second_value)
    text = HEADER + "".join(order(both))
    analyze(text)
    assert f"line {count + 2}: the column 'port' changes" in analyze.said
    assert "--columns 'device=port'" in analyze.said
    each = 10 * (count - 1), 1000 * (count - 1), 0
    assert analyze(text, "--columns=device=port") == {"a": each, "b": each}
    assert not analyze.said


def test_a_remark_that_changes_while_the_counter_goes_on_is_no_port(analyze):
    analyze(HEADER + "".join(rows("before", 50, 0, 10**9) + rows("after", 50, 500, 10**9 + 50_000)))
    assert not analyze.said


@pytest.mark.parametrize("every", [1, 5, 360])
def test_bursts_and_wraps_make_no_port_of_a_column_that_counts(analyze, every):
    rng, value, text = random.Random(1), 0, HEADER
    for n in range(10_000):
        value += int(rng.lognormvariate(17, 0.7))
        text += f"{10 * n},{n // every},{value % 2**32}\n"
    analyze(text)
    assert not analyze.said


@pytest.mark.parametrize("seed", range(20))
def test_a_busy_narrow_counter_cannot_show_that_it_goes_on(analyze, seed):
    rng, text = random.Random(seed), HEADER
    for at, port in enumerate("ab"):
        value = rng.randrange(2**32)
        for n in range(20):
            value += rng.randrange(4 * 10**8, 6 * 10**8)
            text += f"{200 * at + 10 * n},{port},{value % 2**32}\n"
    analyze(text)
    assert "line 22: the column 'port' changes" in analyze.said


def test_a_wide_counter_that_falls_breaks_off_whatever_its_low_bits(analyze):
    both = rows("a", 5, 0, 900 * 2**32) + rows("b", 5, 50, 500 * 2**32 + 5000)
    analyze(HEADER + "".join(both))
    assert "line 7: the column 'port' changes just where" in analyze.said
