"""Readings that once were billed wrongly, ten seconds apart."""

import random
from itertools import accumulate

import pytest

from tests.core.follow import G, follow, log, rx
from tests.simulator import MBIT, Interface

M, B, ABSURD = 10**6, 10**9, 18_446_744_073_708_309_388


CASES = {
    "the packets step back": (
        2 * M,
        {
            "rx_bytes": [2000 * M, 2001 * M, 2002 * M],
            "rx_packets": [2 * M, 2 * M + 1000, 2 * M + 900],
        },
    ),
    "the first reading is absurd": (1000, {"rx_bytes": [ABSURD, 2 * B, 2 * B + 1000]}),
    "the same, before small values": (1000, {"rx_bytes": [ABSURD, 2000, 3000]}),
    "the first reading is far too high": (
        M,
        {
            "rx_bytes": [10**12 + 50 * B, 50 * B + M, 50 * B + 2 * M],
            "rx_packets": [M, M + 20_000, M + 40_000],
        },
    ),
    "the same, with packets": (
        25 * M,
        {"rx_bytes": [ABSURD, 700 * M, 725 * M], "rx_packets": [980_000, M, 1_020_000]},
    ),
    "all ones, twice": (
        2 * M,
        {
            "rx_bytes": [1000 * M, 1001 * M, G - 1, G - 1, 1002 * M],
            "rx_packets": [M, M + 1000, M + 1000, M + 1000, M + 2000],
        },
    ),
    "one direction reads zero for long": (
        2 * M,
        {
            "rx_bytes": [2000 * M, 2001 * M, 0, 0, 0, 0, 0, 2002 * M],
            "tx_bytes": range(B, B + 8000, 1000),
        },
    ),
    "one reading is 2^32 too high": (
        4 * M,
        {"rx_bytes": [1000 * M, 1001 * M, 1002 * M + G, 1003 * M, 1004 * M]},
    ),
    "the same, as the second reading": (
        2 * M,
        {"rx_bytes": [B, B + M + G, B + 2 * M], "rx_packets": [M, M + 1000, M + 2000]},
    ),
    "both directions stop at zero": (
        B,
        {
            "rx_bytes": [3 * B, 3500 * M, 4 * B, 0, 0],
            "tx_bytes": [3800 * M, 3950 * M, 4100 * M, 0, 0],
        },
    ),
    "a hinted restart of two queues": (
        1500 * M,
        {
            "rx_bytes": [8300 * M, 8800 * M, 500 * M, B],
            "tx_bytes": [B, 1100 * M, 100 * M, 200 * M],
            "carrier_changes": [2, 2, 4, 4],
        },
    ),
    "a wrap from the very top": (1500, {"rx_bytes": [G - 1000, 500]}),
    "a restart beside packets that never move": (
        M + 6000,
        {"rx_bytes": [450 * M, 451 * M, 5000, 6000], "rx_packets": [1000] * 4},
    ),
    "the packets are read late": (
        3 * B,
        {"rx_bytes": [3 * B, 6 * B - G, 6 * B - G], "rx_packets": [3 * M, 3 * M, 6 * M]},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_total_is_what_really_passed(case):
    truth, columns = CASES[case]
    assert rx(log(**columns))["total"] == truth


def test_an_absurd_packet_count_is_no_evidence_of_a_wrap():
    assert (
        rx(log(rx_bytes=[B, B + M, B + 2 * M], rx_packets=[M, M + 1000, ABSURD]))["basis"] is None
    )


def test_a_jump_does_not_carry_the_upper_bound_past_the_rate_limit():
    assert rx(log(rx_bytes=[B, B + M, 10**12]), mbit=1000)["total_max"] == M + 1250 * M


@pytest.mark.parametrize("seed", range(10))
def test_traffic_of_mixed_packet_sizes_is_not_taken_for_hidden_wraps(seed):
    rng, device = random.Random(seed), Interface(32, queues=2, seed=seed)
    readings = [device.reading()]
    for _ in range(200):
        mbit, size = rng.choice([(0, 1200), (10, 60), (170, 1400), (500, 48_000)])
        readings += device.poll(1, 10, mbit * MBIT, size)
    entry = follow(readings, window=10)
    assert (entry["status"], entry["rx_bytes"]["estimate"]) == ("ok", device.truth["rx_bytes"])


def passed(traffic, start):
    """The bytes of these steps, each a gain and a packet size, and the report on them."""
    octets = list(accumulate((gain for gain, _ in traffic), initial=start))
    packets = accumulate((gain // size for gain, size in traffic), initial=B)
    readings = log(rx_bytes=[each % G for each in octets], rx_packets=list(packets))
    return octets[-1] - start, follow(readings)


def bursts(burst, steps):
    traffic = ([(500 * M, 200)] * 8 + [(burst, 1400)] * steps) * 3 + [(500 * M, 200)] * 3
    return passed(traffic, start=3 * B)


@pytest.mark.parametrize("steps", range(3, 9))
@pytest.mark.parametrize("burst", [2300 * M, 2600 * M, 2700 * M, 3000 * M])
def test_a_burst_of_just_over_half_a_wrap_a_step_is_counted_whole(burst, steps):
    truth, entry = bursts(burst, steps)
    assert (entry["rx_bytes"]["total"], entry["rejected_readings"]) == (truth, 0)


@pytest.mark.parametrize("light_steps", [0, 8])
@pytest.mark.parametrize("size", [1500, 9000, 30_000, 60_000])
def test_steady_traffic_is_counted_whole_at_any_pace(size, light_steps):
    """Near a half, a third or a fifth of a wrap, some later reading lands by the first."""
    for pace in (G * percent // 100 + more for percent in range(5, 96) for more in (0, 3 * M)):
        truth, entry = passed([(100 * M, 700)] * light_steps + [(pace, size)] * 20, start=B)
        assert entry["rx_bytes"]["total"] == truth, pace


@pytest.mark.parametrize("empty", range(1, 8))
def test_steady_traffic_is_not_left_out_for_good_after_an_empty_cell(empty):
    """Past the cell, light traffic in small packets is all that shows, and is learned as usual."""
    octets = [None if n == empty else (B + n * 2170 * M) % G for n in range(61)]
    entry = rx(log(rx_bytes=octets, rx_packets=[M + n * 72_000 for n in range(61)]))
    assert 48 * 2170 * M < entry["total"] <= 60 * 2170 * M <= entry["total_max"]


def test_two_wrong_values_that_make_three_even_steps_in_huge_packets_are_no_burst():
    octets = [(B + n * 100 * M) % G for n in range(17)]
    octets[9:11] = [(octets[8] + n * (2 * G + 300 * M) // 3) % G for n in (1, 2)]
    packets = accumulate([100_000] * 8 + [170_000] * 8, initial=M)
    assert rx(log(rx_bytes=octets, rx_packets=list(packets)))["total"] == 16 * 100 * M


@pytest.mark.parametrize("steps", range(3, 9))
def test_a_burst_that_reads_just_like_bad_values_stays_within_the_bounds(steps):
    """Less a wrap, two of its steps have packets of 197 bytes, and 200 are usual."""
    truth, entry = bursts(2500 * M, steps)
    assert entry["rx_bytes"]["total"] <= truth <= entry["rx_bytes"]["total_max"]


@pytest.mark.parametrize("packets_after", [2 * M, 400_000])
def test_a_value_that_is_half_a_wrap_off_is_no_burst(packets_after):
    """Its two steps agree with each other. The third has their packet size at most."""
    octets = [(3 * B + n * 500 * M) % G for n in range(12)]
    octets[7] ^= G // 2
    packets = accumulate([2 * M] * 8 + [packets_after] * 3, initial=B)
    assert rx(log(rx_bytes=octets, rx_packets=list(packets)))["total"] == 5500 * M


@pytest.mark.parametrize("turns", [2, 3, 6, 30])
@pytest.mark.parametrize("empty", [(), (5, 7, 9)])
def test_values_that_are_half_a_wrap_off_by_turns_are_no_burst(turns, empty):
    bad = range(11, 11 + 2 * turns, 2)
    octets = [(B + n * 800 * M) % G ^ (G // 2 if n in bad else 0) for n in range(81)]
    octets = [None if n in empty else value for n, value in enumerate(octets)]
    packets = [M + n * 1_150_000 for n in range(81)]
    assert rx(log(rx_bytes=octets, rx_packets=packets))["total"] == 80 * 800 * M


def test_the_first_packet_one_way_does_not_discredit_what_is_usual_the_other_way():
    bad = range(11, 31, 2)
    octets = [(B + n * 100 * M) % G ^ (G // 2 if n in bad else 0) for n in range(41)]
    packets = [M + n * 140_000 for n in range(41)]
    sent = [int(n >= 11) for n in range(41)]
    readings = log(
        rx_bytes=octets, rx_packets=packets, tx_bytes=[60 * n for n in sent], tx_packets=sent
    )
    assert rx(readings)["total"] == 40 * 100 * M


def test_one_wrong_value_that_keeps_coming_is_no_steady_traffic():
    octets = [3 * B + 100 * M if n in (1, 3, 5, 7) else B + n * 30 * M for n in range(17)]
    packets = [M + n * 100_000 for n in range(17)]
    assert rx(log(rx_bytes=octets, rx_packets=packets))["total"] == 16 * 30 * M


def test_bad_values_by_turns_are_no_burst_before_a_packet_size_is_known():
    """Other rules may still bill them this early; with these values none does."""
    octets = [(3 * B + n * 800 * M) % G ^ (G // 2 if n in (1, 3) else 0) for n in range(17)]
    packets = [M + n * 1_150_000 for n in range(17)]
    entry = rx(log(rx_bytes=octets, rx_packets=packets))
    assert entry["total"] <= 16 * 800 * M <= entry["total_max"]
