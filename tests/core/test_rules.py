"""Each rule has a case that needs it: right with the rule, and wrong without it."""

import re

import pytest

from countermon.core import explanations
from tests.core.follow import G, follow, log
from tests.rigs.needs import ROOT

M, B = 10**6, 10**9
ANY = None

# Readings ten seconds apart, the bytes received that they prove, and the upper bound if it matters.
CASES = {
    "traffic_stays_under_max_rate": (log(rx_bytes=[1000, 2000, 10**14, 10**14 + 500]), 1500, ANY),
    "bytes_come_in_packets": (
        log(rx_bytes=[B, B + M, 2 * B], rx_packets=[M, M + 1000, M + 2000]),
        M,
        ANY,
    ),
    "packet_counts_do_not_leap": (
        log(rx_bytes=[100 * M, 101 * M, G + 1000], rx_packets=[100_000, 101_000, G + 1]),
        M,
        ANY,
    ),
    "wide_counters_wrap_only_at_their_top": (  # a bundle loses a port of 100 wraps and a bit
        log(rx_bytes=[300 * G - 200 * M, 300 * G, 200 * G + 500 * M]),
        200 * M,
        ANY,
    ),
    "new_interfaces_start_at_zero": (log(rx_bytes=[1000, 5000], ifindex=[3, 4]), 5000, ANY),
    "a_hint_and_a_fall_are_a_restart": (
        log(
            rx_bytes=[8300 * M, 8800 * M, 500 * M],
            tx_bytes=[B, 1100 * M, 100 * M],
            carrier_changes=[2, 2, 4],
        ),
        B,
        ANY,
    ),
    "restarts_show": (log(rx_bytes=[0, B, 3 * B], rx_packets=[0, 20_000, 60_000]), 3 * B, 3 * B),
    "regrowth_stays_under_max_rate": (
        log(rx_bytes=[10**12, 10**12 + M], carrier_changes=[1, 3]),
        M,
        M,
    ),
    "regrowth_comes_in_packets": (  # the bytes were read just before the zeroing
        log(rx_bytes=[100 * M, 100 * M + 900], rx_packets=[100_000, 0], carrier_changes=[1, 2]),
        900,
        ANY,
    ),
    "a_wrap_that_is_borne_out_is_no_restart": (
        log(rx_bytes=[4200 * M, 4290 * M, 4380 * M - G]),
        180 * M,
        ANY,
    ),
    "nothing_regrows_without_carrier": (
        log(rx_bytes=[1000, 3000], rx_packets=[1, 3], carrier_changes=[1, 2], carrier=[1, 0]),
        2000,
        2000,
    ),
    "reboots_do_not_land_on_the_old_level": (
        log(rx_bytes=[9 * B, 9 * B + M], rx_packets=[M, M + 900], agent_uptime_ticks=[99_000, 50]),
        M,
        M,
    ),
    "faults_end_soon": (  # a sum loses a member, and in time grows past its old level
        log(rx_bytes=[B, B + 2 * M, *range(900 * M, 1021 * M, 2 * M)]),
        122 * M,
        ANY,
    ),
    "what_is_borne_out_is_no_fault": (log(rx_bytes=[450 * M, 5000]), 5000, ANY),
    "growth_is_its_own_evidence": (log(rx_bytes=[10**12, 10**12 + M, 10**12 + B]), B, B),
    "bad_readings_end_at_the_old_level": (
        log(rx_bytes=[9 * B, 9 * B + M, 10**15, 3 * B, 9 * B + 4 * M]),
        4 * M,
        ANY,
    ),
    "readings_on_the_way_are_good": (
        log(
            rx_bytes=[(4 * B + step * M) % G for step in (100, 200, 360, 400, 500)],
            tx_bytes=[10**12] * 5,
        ),
        400 * M,
        ANY,
    ),
    "restarts_are_no_bad_readings": (
        log(rx_bytes=[3 * B, 4 * B, 0, 1700 * M, 2700 * M], carrier_changes=[1] * 5),
        3700 * M,
        ANY,
    ),
    "bad_readings_do_not_end_at_another": (
        log(rx_bytes=[6 * B, 6100 * M, 2**64 - 1, 2**64 - 5, 6600 * M - G, 6500 * M, 6600 * M]),
        600 * M,
        ANY,
    ),
    "ordinary_steps_are_no_bad_readings": (  # a young counter restarts, and passes its old value
        log(
            rx_bytes=[0, 40 * M, 5 * M, 45 * M, 85 * M],
            rx_packets=[0, 40_000, 5000, 45_000, 85_000],
        ),
        125 * M,
        ANY,
    ),
    "bursts_are_no_bad_readings": (
        log(rx_bytes=[1000 * M, 1100 * M, 2600 * M, 4400 * M - G, 5700 * M - G, 5800 * M - G]),
        4800 * M,
        ANY,
    ),
    "lasting_bursts_are_no_bad_readings": (  # 500 MB a step in small packets, then 2,800 in large
        log(
            rx_bytes=[n * M % G for n in (3000, 3500, 4000, 4500, 5000, 7800, 10_600, 13_400)],
            rx_packets=[n * M for n in (100, 102, 104, 106, 108, 110, 112, 114)],
        ),
        10_400 * M,
        ANY,
    ),
    "steady_traffic_is_no_bad_readings": (  # 2,170 MB a step in large packets, from the start
        log(
            rx_bytes=[(B + n * 2170 * M) % G for n in range(9)],
            rx_packets=[M + n * 72_000 for n in range(9)],
        ),
        17_360 * M,
        ANY,
    ),
    "a_return_ends_the_doubt": (
        log(rx_bytes=[10**12, 10**12 + M, 0, 10**12 + 3 * M]),
        3 * M,
        3 * M,
    ),
}

RULES = [
    *(rule for rules in explanations.RULES.values() for rule in rules),
    *explanations.BAD_READING_RULES,
    explanations.a_return_ends_the_doubt,
]


def outcome(readings):
    entry = follow(readings)
    return entry["rx_bytes"]["total"], entry["rx_bytes"]["total_max"], entry["events"]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.__name__)
def test_the_rule_is_needed(rule, monkeypatch):
    """Without it the total is wrong, the bound is looser, or good readings are called bad."""
    readings, truth, bound = CASES[rule.__name__]
    total, most, events = outcome(readings)
    assert total == truth
    assert bound in (ANY, most)
    monkeypatch.setattr(rule, "__code__", (lambda _: False).__code__)
    total_without, most_without, events_without = outcome(readings)
    rejected = events_without.count("rejected") - events.count("rejected")
    assert total_without != truth or most_without > most or rejected > 0


def test_the_manual_lists_every_rule_and_no_other():
    section = (ROOT / "docs/correction.md").read_text().split("## The assumptions")[1]
    listed = re.findall(r"`(\w+)` \|$", section.split("\n## ")[0], re.MULTILINE)
    assert sorted(listed) == sorted(rule.__name__ for rule in RULES)
