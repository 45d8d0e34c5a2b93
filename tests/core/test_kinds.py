"""Kinds of faults that other tools bill for. Each is tried in several shapes."""

import pytest

from tests.core.follow import G, follow, log, rx
from tests.simulator import MBIT, Interface

M, B = 10**6, 10**9


def codes(entry):
    return {finding["code"] for finding in entry["findings"]}


def within_bounds(found, truth):
    return found["total"] <= truth <= found["total_max"]


@pytest.mark.parametrize("stale", [1, 2, 5, 12])
@pytest.mark.parametrize("packets", [True, False])
def test_stale_readings_in_a_row_bill_an_idle_link_nothing(stale, packets):
    level = 1_529_314_612
    values = [level, level, *(level - 5095 * n for n in range(1, stale + 1)), level, level]
    counts = {"rx_packets": [value // 1000 for value in values]} if packets else {}
    found = rx(log(5, rx_bytes=values, **counts))
    assert (found["total"], found["width_bits"]) == (0, None)


def test_a_real_routers_dip_and_climb_bill_what_passed():
    """The figures of etingof/pysnmp issue 124."""
    values = [5313014778254, 5313105547239, 965716331125, 4824519220661, 5264938818724]
    values += [5308399139081, 5313028574933, 5313571239526]
    assert rx(log(300, rx_bytes=values))["total"] == 556_461_272


@pytest.mark.parametrize("level", [3 * B, 40 * B, 5 * 10**12])
@pytest.mark.parametrize("climb", [1, 3, 5, 9])
def test_a_value_that_dips_and_climbs_back_is_not_billed_again(level, climb):
    before = [level + 10 * M * n for n in range(6)]
    dip = [level // 2 + level // 2 * n // climb for n in range(climb)]
    after = [level + 10 * M * (6 + climb + n) for n in range(3)]
    found = rx(log(60, rx_bytes=before + dip + after))
    assert (found["total"], found["wraps"]) == (after[-1] - level, 0)


@pytest.mark.parametrize("rest", [500 * M, 8 * B, 10**13])
@pytest.mark.parametrize("member", [700 * M, 20 * B, 10**13])
@pytest.mark.parametrize("packets", [True, False])
def test_a_sum_that_loses_a_member_goes_on_from_its_new_level(rest, member, packets):
    values = [rest + 2 * M * n + member * (n < 5) for n in range(40)]
    counts = {"rx_packets": [value // 1250 for value in values]} if packets else {}
    found = rx(log(rx_bytes=values, **counts))
    assert (found["total"], found["resets"], found["wraps"]) == (76 * M, 0, 0)
    assert found["total_max"] >= 78 * M


def test_traffic_that_grows_after_a_member_left_is_billed_again_in_time():
    values = [10**13 + 100 * M * n for n in range(5)] + [10**12 + B * n for n in range(100)]
    assert within_bounds(found := rx(log(rx_bytes=values)), 100_400 * M)
    assert found["total"] > 80 * B


@pytest.mark.parametrize("regrowth", [0.3, 0.9, 1.1, 3])
def test_a_young_counter_that_restarts_and_regrows_is_no_wrap(regrowth):
    """The bytes regrow to this share of where they were. The packets are fewer."""
    regrown = int(400 * M * regrowth)
    values = [100 * M, 400 * M, regrown, regrown + 300 * M]
    entry = follow(log(60, rx_bytes=values, rx_packets=[100_000, 400_000, 250_000, 550_000]))
    assert within_bounds(entry["rx_bytes"], 600 * M + regrown)
    assert entry["rx_bytes"]["width_bits"] is None


@pytest.mark.parametrize("queues", [1, 2])
def test_bytes_and_packets_may_wrap_in_the_same_step(queues):
    device = Interface(32, queues, start=G - 550 * M)
    device.held["rx_packets"] = [G - 550 * M // 1200] * queues
    readings = [device.reading(), *device.poll(12 * queues, 1, 800 * MBIT)]
    found = rx(readings)
    assert (found["total"], found["resets"]) == (device.truth["rx_bytes"], 0)


@pytest.mark.parametrize("top", [2**31 - 1, G - 1, 2 * (G - 1), 2**64 - 1])
@pytest.mark.parametrize("packets", [True, False])
def test_a_counter_that_is_stuck_at_its_top_is_never_ok(top, packets):
    true_values = [top - 800 * M + 300 * M * n for n in range(12)]
    counts = {"rx_packets": [220_000 * n + M for n in range(12)]} if packets else {}
    entry = follow(log(60, rx_bytes=[min(value, top) for value in true_values], **counts), mbit=100)
    assert within_bounds(entry["rx_bytes"], 3300 * M)
    assert (entry["status"], "stuck_counter" in codes(entry)) == ("critical", True)
    assert entry["events"].count("stuck") == 1


@pytest.mark.parametrize("times", [1.2, 4, 30])
def test_a_wide_counter_above_max_rate_is_exact_from_its_first_step(times):
    device = Interface(64, start=10**12)
    readings = [device.reading(), *device.poll(3, 10, times * 1000 * MBIT)]
    found = rx(readings, mbit=1000)
    assert found["total"] == found["total_max"] == device.truth["rx_bytes"]


@pytest.mark.parametrize("cache", [3, 15, 30])
@pytest.mark.parametrize("packets_ahead", [0, 1, -1])
def test_an_agents_cache_may_hide_a_wrap_and_refresh_the_packets_apart(cache, packets_ahead):
    def cached(second, rate, ahead=0):
        return B + rate * ((second + ahead) // cache * cache)

    seconds, rate = range(1, 3 * cache + 2), 300 * M
    readings = log(
        1,
        rx_bytes=[cached(second, rate) % G for second in seconds],
        rx_packets=[cached(second, rate // 1500, packets_ahead) for second in seconds],
        agent_uptime_ticks=[10**6 + 100 * second for second in seconds],
    )
    found, truth = rx(readings, mbit=2500), 3 * cache * rate
    assert within_bounds(found, truth)
    assert found["total"] == truth or cache * rate > G


def test_packets_that_refresh_before_the_bytes_raise_no_alarm():
    entry = follow(
        log(
            rx_bytes=[10**12, 10**12, 10**12 + 81 * M],
            rx_packets=[3 * B, 3 * B + 99_000, 3 * B + 175_000],
            agent_uptime_ticks=[1_002_000, 1_003_000, 1_004_000],
        )
    )
    assert (entry["status"], entry["rx_bytes"]["total_max"]) == ("ok", 81 * M)


def test_hidden_wraps_among_mixed_packet_sizes_get_a_finding_and_no_estimate():
    device = Interface(32, queues=2)
    readings = [device.reading()]
    for size in [1400, 300, 9000, 700, 5000, 200, 1500, 48_000] * 6:
        readings += device.poll(1, 300, 400 * MBIT, size)
    entry = follow(readings, mbit=1000, window=300)
    assert entry["rx_bytes"]["estimate"] == entry["rx_bytes"]["total"]
    assert within_bounds(entry["rx_bytes"], device.truth["rx_bytes"])
    assert "wraps_suspected" in codes(entry)


@pytest.mark.parametrize("at_step", range(4, 12))
@pytest.mark.parametrize("fault", ["stale", "zero", "two zeros"])
def test_a_bad_reading_beside_a_wrap_is_no_restart_if_the_packets_carry_on(fault, at_step):
    passed = [B + 850 * M * n for n in range(16)]
    shown = [(octets % G, 10 * M + octets // 1000) for octets in passed]
    bad = {"stale": [shown[at_step - 2]], "zero": [(0, 0)], "two zeros": [(0, 0)] * 2}[fault]
    shown[at_step : at_step + len(bad)] = bad
    octets, packets = zip(*shown, strict=True)
    found = rx(log(rx_bytes=octets, rx_packets=packets), mbit=1000)
    assert (found["total"], found["resets"]) == (15 * 850 * M, 0)


@pytest.mark.parametrize("zeros", [3, 5])
def test_the_bounds_hold_when_a_run_of_zeros_hides_a_wrap(zeros):
    passed = [400 * M + 650 * M * n for n in range(12)]
    shown = [(octets % G, 10 * M + octets // 1000) for octets in passed]
    shown[5 : 5 + zeros] = [(0, 0)] * zeros
    octets, packets = zip(*shown, strict=True)
    assert within_bounds(rx(log(rx_bytes=octets, rx_packets=packets), mbit=1000), 11 * 650 * M)


@pytest.mark.parametrize("member", range(3000 * M, 4001 * M, 200 * M))
def test_a_member_of_nearly_a_wrap_that_leaves_is_not_averaged_into_one(member):
    values = [900 * B + 500 * M * n - member * (n > 5) for n in range(14)]
    assert within_bounds(rx(log(rx_bytes=values), mbit=1000), 13 * 500 * M)


def test_an_agent_that_restarts_in_the_step_of_a_wrap_bills_the_cheaper_way():
    passed = [8000 * M, 8010 * M, 8020 * M, 8030 * M, 8230 * M, 8240 * M, 8250 * M]
    values = passed[:4] + [octets - G for octets in passed[4:]]
    uptimes = [1_000_000, 1_030_000, 1_060_000, 1_090_000, 500, 30_500, 60_500]
    assert rx(log(300, rx_bytes=values, agent_uptime_ticks=uptimes), mbit=1000)["total"] == 250 * M


@pytest.mark.parametrize("start", range(0, G, 430 * M))
@pytest.mark.parametrize("at_step", [5, 7])
@pytest.mark.parametrize("run", [1, 2])
def test_stale_readings_on_a_full_link_cost_no_good_ones(start, at_step, run):
    passed = [start + 1100 * M * n for n in range(14)]
    shown = [(octets % G, 5 * M + octets // 1000) for octets in passed]
    shown[at_step : at_step + run] = [shown[at_step - 2]] * run
    octets, packets = zip(*shown, strict=True)
    assert rx(log(rx_bytes=octets, rx_packets=packets), mbit=1000)["total"] == 13 * 1100 * M


@pytest.mark.parametrize("start", range(0, G, 215 * M))
def test_a_stale_reading_on_a_full_link_is_not_two_wraps_even_without_packets(start):
    shown = [(start + 1100 * M * n) % G for n in range(14)]
    shown[5] = shown[3]
    assert within_bounds(rx(log(rx_bytes=shown), mbit=1000), 13 * 1100 * M)
