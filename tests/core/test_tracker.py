import pytest

from countermon.core.readout import recent_rates
from tests.core.follow import SECOND, G, at, every, follow, report, rx, tracker
from tests.simulator import MBIT, Interface


def polled(device, *phases):
    """Each phase is the arguments of `Interface.poll`."""
    return [device.reading()] + [reading for phase in phases for reading in device.poll(*phase)]


@pytest.mark.parametrize("bits", [32, 37, 40, 48, 63, 64])
def test_a_wrap_gives_the_width(bits):
    device = Interface(bits, start=2**bits - 3 * 10**9)
    found = rx(polled(device, (20, 1, 4000 * MBIT)))
    assert (found["width_bits"], found["basis"]) == (bits, "wrap")
    assert found["total"] == found["total_max"] == device.truth["rx_bytes"]


def test_34_bits_pass_for_queues_unless_the_config_says_otherwise():
    readings = polled(Interface(34), (40, 1, 8000 * MBIT))
    assert (rx(readings)["width_bits"], rx(readings)["queues"]) == (32, 4)
    pinned = rx(readings, width_bits=34)
    assert (pinned["width_bits"], pinned["basis"], pinned["total"]) == (
        34,
        "configured",
        rx(readings)["total"],
    )


def test_more_queues_than_assumed_revise_a_finding_of_64_bits():
    device = Interface(32, queues=40)
    readings = polled(device, (250, 1, 8000 * MBIT))
    assert rx(readings[:100])["width_bits"] == 64
    assert (rx(readings)["width_bits"], rx(readings)["total"]) == (32, device.truth["rx_bytes"])


def test_the_sources_queue_count_proves_a_wide_counter_sooner():
    assert rx([at(0, 9 * 10**9)])["width_bits"] is None
    assert rx([at(0, 9 * 10**9, queues=2)])["width_bits"] == 64
    assert rx([at(0, 9 * 10**9, queues=2**63)])["queues"] is None


def test_a_fixed_kernel_overrules_an_old_wrap():
    narrow, wide = Interface(32, hints=True), Interface(64, hints=True)
    readings = polled(narrow, (10, 1, 8000 * MBIT))
    wide.seconds, wide.ifindex = narrow.seconds, 9
    found = rx(readings + wide.poll(100, 1, 8000 * MBIT))
    assert (found["width_bits"], found["basis"]) == (64, "maximum")
    assert found["total"] == narrow.truth["rx_bytes"] + wide.truth["rx_bytes"]


def test_proof_of_a_wide_counter_takes_back_earlier_doubt():
    device = Interface(64)
    found = rx(polled(device, (20, 60, 900 * MBIT)), mbit=10_000)
    assert found["total"] == found["total_max"] == device.truth["rx_bytes"]


@pytest.mark.parametrize("packets", [True, False])
def test_a_wrap_in_the_very_second_step_is_counted(packets):
    device = Interface(32, packets=packets)
    readings = [device.reading()]
    for _ in range(4):
        device.run(1, 3 * 10**9, tx_share=0)
        readings.append(device.reading())
    assert rx(readings)["total"] == 12 * 10**9


def test_a_step_back_that_stays_is_not_counted_twice():
    assert rx(every(10, 2 * 10**9, 2 * 10**9 - 5095, 2 * 10**9 - 95, 2 * 10**9 + 7))["total"] == 7


def test_a_reading_torn_by_the_zeroing_is_not_billed_again():
    readings = [
        at(0, 10**8, rx_packets=10**5, carrier_changes=1),
        at(1, 10**8 + 900, rx_packets=0, carrier_changes=2),
        at(2, 0, rx_packets=0, carrier_changes=2),
        at(3, 5000, rx_packets=5, carrier_changes=3),
    ]
    assert (rx(readings)["total"], rx(readings)["resets"]) == (900 + 5000, 1)


def test_a_link_that_flaps_during_a_wrap_is_no_restart():
    device = Interface(32, hints=True, start=G - 10**9)
    readings = polled(device, (7, 1, 1000 * MBIT, 1200, 0))
    device.carrier_changes += 2
    found = rx(readings + device.poll(5, 1, 1000 * MBIT, 1200, 0))
    assert (found["total"], found["resets"]) == (device.truth["rx_bytes"], 0)


def test_an_agents_false_2_to_the_32_is_not_billed():
    device = Interface(64)
    readings = polled(device, (5, 10, 100 * MBIT))
    device.held["rx_bytes"][0] += G
    found = rx(readings + device.poll(5, 10, 100 * MBIT), cache_ns=3 * SECOND)
    assert found["total"] == device.truth["rx_bytes"]


def test_an_agent_that_stops_widening_loses_nothing():
    device = Interface(64, start=300 * G + 5)
    readings = polled(device, (5, 10, 100 * MBIT))
    device.bits = 32
    found = rx(readings + device.poll(5, 10, 100 * MBIT), cache_ns=3 * SECOND)
    assert (found["total"], found["width_bits"], found["queues"]) == (
        device.truth["rx_bytes"],
        32,
        1,
    )


def test_a_reset_that_an_agent_widened_invents_no_traffic():
    values = [(10**8, 10**5), (10**8 + 9000, 10**5 + 9), (G + 1000, G + 1), (G + 3000, G + 3)]
    readings = [
        at(10 * n, octets, rx_packets=packets) for n, (octets, packets) in enumerate(values)
    ]
    assert 11_000 <= rx(readings, cache_ns=3 * SECOND)["total"] <= 12_000


@pytest.mark.parametrize("packets", [True, False])
@pytest.mark.parametrize("times", [2, 10, 100])
def test_traffic_that_stays_above_the_limit_is_counted_and_reported(packets, times):
    device = Interface(64, packets=packets)
    entry = follow(polled(device, (20, 5, times * 100 * MBIT)), mbit=100)
    assert entry["rx_bytes"]["total"] == device.truth["rx_bytes"]
    assert entry["max_bytes_per_second"] > times * 100 * MBIT
    assert "over_max_rate" in [finding["code"] for finding in entry["findings"]]


def test_a_lasting_jump_is_not_traffic():
    assert rx(every(10, 1000, 2000, 10**14, 10**14 + 500, 10**14 + 900))["total"] == 1900


def test_errors_and_drops_are_corrected_like_bytes():
    counts = [(G - 2, 1), (3, 1), (0, 1), (5, 1), (2, 2)]
    followed = tracker()
    for n, (errors, ifindex) in enumerate(counts):
        followed.update(
            at(n, 1000 * (n + 1) % 5000, rx_errors=errors, tx_dropped=errors, ifindex=ifindex)
        )
    assert followed.state.totals[4] == followed.state.totals[7] == 5 + 2 + 2


def test_a_counter_that_is_absent_for_a_while_loses_nothing():
    readings = [at(n, rx, tx_bytes=5 + n) for n, rx in enumerate([1000, None, None, 4000])]
    entry = follow(readings)
    assert (entry["rx_bytes"]["total"], entry["tx_bytes"]["total"]) == (3000, 3)
    readings = [at(n, 1000 * n, rx_packets=None if n in (1, 2) else n) for n in range(5)]
    assert rx(readings)["packets"] == 4


def test_a_counter_that_is_absent_for_long_leaves_doubt_and_the_other_direction_whole():
    readings = [at(n, 10**13 + 1000 * n, tx_bytes=None if 0 < n < 40 else n) for n in range(42)]
    entry = follow(readings, mbit=8)
    assert entry["rx_bytes"]["total"] == entry["rx_bytes"]["total_max"] == 41_000
    assert entry["tx_bytes"]["total_max"] >= 40 * 10**6


def test_hidden_wraps_enter_the_estimate_but_not_the_total():
    device = Interface(32, queues=2)
    entry = follow(polled(device, (200, 1, 700 * MBIT), (1, 240, 700 * MBIT), (9, 1, 700 * MBIT)))
    found = entry["rx_bytes"]
    assert found["total"] < found["estimate"] == device.truth["rx_bytes"] <= found["total_max"]
    assert entry["status"] == "critical"


def test_the_packet_size_is_found_though_every_step_hides_wraps():
    device = Interface(32, start=G // 3)
    entry = follow(polled(device, (100, 300, 500 * MBIT)), mbit=1000, window=300)
    assert entry["rx_bytes"]["estimate"] == pytest.approx(device.truth["rx_bytes"], rel=0.02)
    assert entry["status"] == "critical"


@pytest.mark.parametrize(("before", "after"), [(1200, 64), (64, 1200), (9000, 700), (1200, 500)])
def test_a_change_of_packet_size_is_not_taken_for_hidden_wraps(before, after):
    device = Interface(32, queues=2)
    found = rx(polled(device, (60, 10, 900 * MBIT, before), (60, 10, 900 * MBIT, after)))
    assert found["total"] == found["estimate"] == device.truth["rx_bytes"]


def test_a_one_second_burst_is_no_risk_to_a_five_minute_poller():
    device = Interface(32, start=G - 10**8)
    readings = polled(device, (400, 1, 0), (1, 1, 8000 * MBIT, 1200, 0), (400, 1, 0))
    assert rx(readings, window=300)["risk_ratio"] == pytest.approx(10**9 / G, rel=0.05)
    assert follow(readings, window=300)["status"] == "ok"


@pytest.mark.parametrize(
    ("start", "mbit", "status"),
    [
        (G - 10**6, 50, "ok"),
        (G - 10**6, 60, "warning"),
        (G - 10**6, 120, "critical"),
        (0, 0, "ok"),
        (0, 110, "ok"),
        (0, 120, "warning"),
    ],
)
def test_the_status_follows_the_limit_of_114_megabits(start, mbit, status):
    readings = polled(Interface(32, start=start), (10, 1, mbit * MBIT, 1200, 0))
    assert follow(readings, window=300)["status"] == status


def test_the_rate_shows_no_spike_at_a_wrap_a_reset_or_a_bad_reading():
    device, followed, rates = Interface(32, queues=2), tracker(cache_ns=0), []
    for n in range(200):
        if n == 120:
            device.reconnect()
        device.run(1, 800 * MBIT)
        reading = device.reading(**{60: {"rx_bytes": 0}, 90: {"rx_bytes": 2**63}}.get(n, {}))
        followed.update(reading)
        rates.append(recent_rates(followed, reading.time_ns)[0])
    assert report(followed)["rx_bytes"]["wraps"] > 0
    assert rates[2:] == pytest.approx([800 * MBIT] * 198, rel=0.01)


def test_the_rate_returns_to_zero():
    assert rx(polled(Interface(), (5, 1, MBIT), (10, 1, 0)), cache_ns=0)["bytes_per_second"] == 0


def test_an_interface_that_vanishes_leaves_one_polls_doubt():
    followed = tracker(mbit=8)
    for reading in every(1, 100, 300):
        followed.update(reading)
    followed.vanish(3 * SECOND)
    found = report(followed)["rx_bytes"]
    assert (found["total"], found["total_max"]) == (200, 2_000_200)
