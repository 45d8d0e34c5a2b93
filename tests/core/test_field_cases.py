"""Inputs of the kinds that public bug reports against other tools show."""

import csv

import pytest

from tests.core.follow import G, at, every, follow, rx
from tests.rigs import needs


def recorded(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    names = ("rx_bytes", "tx_bytes", "rx_packets", "tx_packets", "ifindex", "carrier_changes")
    return [
        at(
            float(row.get("time") or row["unix_time"]),
            **{n: int(row[n]) for n in names if n in row},
        )
        for row in rows
    ]


def test_a_real_routers_wrap_gives_its_true_total():
    found = rx(recorded(needs.recorded("router-32bit-wrap.csv")))
    assert (found["total"], found["width_bits"], found["wraps"]) == (2_436_451_311, 32, 1)


def test_a_real_netbacks_two_queues_give_their_true_totals():
    entry = follow(recorded(needs.ROOT / "tests/data/netback-2-queues.csv"))
    found = entry["rx_bytes"]
    assert (found["total"], entry["tx_bytes"]["total"]) == (31_174_469_742, 338_021_966)
    assert (found["width_bits"], found["queues"], found["apparent_bits"]) == (32, 2, 33)
    assert (found["wraps"], found["resets"]) == (6, 1)


def test_too_few_bytes_for_the_packets_show_a_wrap_before_we_came():
    first = at(0, 3_875_475_733, rx_packets=2_176_444_334)
    found = rx([first])
    assert (found["width_bits"], found["basis"]) == (32, "packets")
    rising = [
        at(n, 3_875_475_733 + n * 10**9, rx_packets=2_176_444_334 + n * 10**6) for n in range(70)
    ]
    found = rx(rising)
    assert (found["width_bits"], found["basis"]) == (64, "maximum")


def test_a_fall_above_32_bits_is_one_queue_wrapping():
    found = rx(every(10, 9_000_000_000, 4_805_032_704))
    assert (found["total"], found["wraps"], found["width_bits"]) == (100_000_000, 1, 32)


def test_a_counter64_that_holds_32_bits_is_found_out():
    values = (4_200_000_000, 4_290_000_000, 85_032_704)
    found = rx([at(10 * n, value, type_bits=64) for n, value in enumerate(values)])
    assert (found["total"], found["width_bits"]) == (180_000_000, 32)


def test_too_slow_a_poll_gives_a_flagged_lower_bound():
    entry = follow(every(300, 0, 3_140_261_632), mbit=1000, window=300, width_bits=32)
    found = entry["rx_bytes"]
    assert (found["total"], found["total_max"]) == (3_140_261_632, 37_500_000_000)
    assert (entry["status"], entry["ambiguous_polls"]) == ("warning", 1)
    assert "gap" in entry["events"]


@pytest.mark.parametrize(
    "readings",
    [
        [at(0, 450_000_000, ifindex=3), at(10, 5000, ifindex=4)],
        [at(0, 500 * 10**9, agent_uptime_ticks=8_640_000), at(60, 5000, agent_uptime_ticks=4000)],
        [
            at(n, value, carrier_changes=1 + (n > 0))
            for n, value in enumerate([3 * 10**9] * 2 + [0, 5000])
        ],
        every(10, 450_000_000, 5000),
        every(10, 500 * 10**9, 5000),
    ],
    ids=["new ifindex", "reboot", "hint before the zeroing", "no hint", "wide, no hint"],
)
def test_a_restart_is_billed_from_zero(readings):
    found = rx(readings)
    assert (found["total"], found["estimate"], found["resets"], found["wraps"]) == (
        5000,
        5000,
        1,
        0,
    )


@pytest.mark.parametrize("zeros", [1, 2, 3, 20])
def test_passing_zeros_add_nothing(zeros):
    assert rx(every(10, 9 * 10**9, *[0] * zeros, 9_000_001_000))["total"] == 1000


def test_a_stopped_port_adds_nothing_more():
    assert rx(every(10, 3_788_125_760, 3_788_126_799, 3_788_126_799))["total"] == 1039


def test_values_beyond_a_float_keep_their_last_byte():
    assert rx(every(10, 75_381_157_970_094_692, 75_381_157_970_094_693))["total"] == 1


@pytest.mark.parametrize("place", [1, 2, 3])
def test_an_absurd_reading_is_rejected_and_noted_wherever_it_comes(place):
    values = [1000, 2000, 3000]
    values.insert(place, 18_446_744_073_708_309_388)
    entry = follow(every(1, *values))
    assert (entry["rx_bytes"]["total"], entry["events"][0]) == (2000, "rejected")
    assert entry["rx_bytes"]["observed_max"] == 3000


def test_an_absurd_value_that_stays_for_a_while_adds_nothing():
    assert rx(every(10, 2 * 10**9, *[2**64 - 1_243_228] * 9, 2 * 10**9 + 7))["total"] == 7


def test_an_uptime_that_wraps_is_no_reboot():
    readings = [
        at(0, 1000, agent_uptime_ticks=4_294_964_296),
        at(60, 3000, agent_uptime_ticks=3000),
    ]
    found = rx(readings, mbit=100)
    assert (found["total"], found["total_max"], found["resets"]) == (2000, 2000, 0)


def test_an_agent_that_restarts_alone_costs_nothing():
    readings = [
        at(0, 9 * 10**9, agent_uptime_ticks=99_000),
        at(10, 9_000_500_000, agent_uptime_ticks=50),
    ]
    assert (rx(readings)["total"], rx(readings)["resets"]) == (500_000, 0)


def test_a_cached_value_keeps_its_bytes_and_shows_no_spike():
    found = rx(every(1, 0, 0, 0, 375_000_000))
    assert found["total"] == 375_000_000
    assert found["peak_bytes_per_second"] == found["bytes_per_second"] == 125_000_000


def test_values_from_two_columns_are_never_subtracted():
    columns = [(9 * G, "hc"), (77, "32"), (9 * G + 500, "hc"), (600, "32"), (700, "32")]
    readings = [at(n, value, byte_columns=label) for n, (value, label) in enumerate(columns)]
    assert rx(readings)["total"] == 500 + 100
