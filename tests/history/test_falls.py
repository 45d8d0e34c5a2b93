import math
import random
from itertools import accumulate

import pytest

from tests.history.logs import START, G


def table(values):
    return "time,rx_bytes\n" + "".join(f"{START + 300 * n},{v}\n" for n, v in enumerate(values))


def noise(mean, spread, count=100):
    rng = random.Random(1)
    return [int(mean * rng.uniform(1 - spread, 1 + spread)) for _ in range(count)]


@pytest.mark.parametrize(
    "values",
    [
        noise(1e6, 0.9),
        noise(2e9, 0.5),
        noise(3e9, 0.2),
        noise(9e9, 0.002),
        noise(1e12, 0.5),
        [int(1e6 * (2 + math.sin(n / 9))) for n in range(100)],
    ],
)
def test_differences_are_refused_unless_the_user_knows_better(analyze, values):
    assert "rates or differences" in analyze.refusal(table(values))
    assert list(analyze(table(values), "--trust-counters")) == ["unnamed"]


@pytest.mark.parametrize("values", [noise(9e9, 0.3), noise(2e9, 0.5, 8), range(9000, 0, -100)])
def test_what_could_be_either_is_read_with_a_warning(analyze, values):
    analyze(table(values))
    assert "if it holds rates or differences, this report is wrong" in analyze.said


@pytest.mark.parametrize(
    "gains",
    [
        [G // 3] * 100,
        noise(1.5e9, 0.1),
        noise(3e9, 0.2),
        noise(2e9, 0.9),
        [3_750_000_000 if n % 5 < 3 else 20_000 for n in range(100)],
    ],
)
def test_a_counter_that_wraps_in_every_other_step_is_read(analyze, gains):
    values = [total % G for total in accumulate(gains, initial=12_345)]
    (_, total, _) = analyze(table(values), "--max-rate=110Mbit")["unnamed"]
    assert 0.85 * sum(gains) <= total <= sum(gains)
