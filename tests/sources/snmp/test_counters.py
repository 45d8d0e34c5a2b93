"""What agents do to counters, through the source and the real tracker."""

import pytest

from countermon.core.reading import BYTES, values_of
from tests.rigs.snmp_agent import (
    GET,
    IF,
    IFX,
    UPTIME,
    arcs,
    counter32,
    counter64,
    integer,
    object_id,
    octets,
    ticks,
)

G = 2**32


def play(agent, watch, values, uptimes=None):
    for n, rx in enumerate(values):
        agent.set(UPTIME, ticks(uptimes[n] if uptimes else 100_000 + n * watch.seconds * 100))
        agent.port_row(1, "eth0", rx)
        watch.rows()
    return watch.rx("eth0")


def test_every_counter_and_hint_of_a_row_is_read(agent, watching):
    agent.port_row(7, "eth0", 9 * G + 1, 8 * G + 2, packets=(1000, 2000))
    for column, value in {8: 30, 9: 4, 12: 50, 13: 6}.items():
        agent.set(f"{IFX}.{column}.7", counter64(value))
    for column, value in {14: 11, 20: 12, 13: 13, 19: 14}.items():
        agent.set(f"{IF}.{column}.7", counter32(value))
    agent.set(f"{IFX}.19.7", ticks(77))
    _, values, hints, _ = watching().rows()["eth0"].reading
    assert values == values_of(
        rx_bytes=9 * G + 1,
        tx_bytes=8 * G + 2,
        rx_packets=1034,
        tx_packets=2056,
        rx_errors=11,
        tx_errors=12,
        rx_dropped=13,
        tx_dropped=14,
    )
    assert (hints.agent_index, hints.agent_uptime_ticks, hints.ifindex) == (7, 100_000, None)
    assert (hints.discontinuity_ticks, hints.type_bits) == (77, 64)


def test_a_wrap_of_uptime_is_no_reboot(agent, watching):
    values = [4_200_000_000, 4_290_000_000, 85_032_704]
    rx = play(agent, watching(60), values, [4_294_958_296, 4_294_964_296, 3000])
    assert (rx["total"], rx["resets"]) == (180_000_000, 0)


def test_an_agent_that_restarts_while_its_host_does_not_loses_nothing(agent, watching):
    rx = play(agent, watching(60), [9_000_000_000, 9_000_500_000], [8_640_000, 400])
    assert (rx["total"], rx["resets"]) == (500_000, 0)


def test_a_reboot_is_not_billed_as_a_wrap(agent, watching):
    rx = play(agent, watching(60), [500_000_000_000, 5000], [8_640_000, 4000])
    assert (rx["total"], rx["resets"]) == (5000, 1)


def test_a_cached_agent_keeps_all_bytes_and_shows_no_false_rate(agent, watching):
    rx = play(agent, watching(1), [0, 0, 0, 375_000_000])
    assert rx["total"] == 375_000_000
    assert rx["bytes_per_second"] == rx["peak_bytes_per_second"] == 125_000_000


def test_a_counter64_that_holds_32_bits_is_caught(agent, watching):
    rx = play(agent, watching(10), [4_200_000_000, 4_290_000_000, 85_032_704])
    assert (rx["total"], rx["width_bits"], rx["basis"]) == (180_000_000, 32, "wrap")


def test_a_false_jump_of_2_to_the_32_is_not_billed(agent, watching):
    values = [1_000_000 * n + (G if n > 4 else 0) for n in range(1, 10)]
    watch = watching(3)
    for n, rx in enumerate(values, start=1):
        agent.port_row(1, "eth0", rx, packets=(1000 * n, 0))
        watch.rows()
    rx = watch.rx("eth0")
    assert 7_000_000 <= rx["total"] <= 8_000_000 <= rx["total_max"]


def test_an_agent_that_stops_widening_and_jumps_back_invents_nothing(agent, watching):
    raw = [3_000_000_000 + 1_000_000 * n for n in range(8)]
    rx = play(agent, watching(3), [v + (40 * G if n < 4 else 0) for n, v in enumerate(raw)])
    assert 6_000_000 <= rx["total"] <= 7_000_000 <= rx["total_max"]


def test_a_column_that_is_missing_for_one_poll_costs_nothing(agent, watching):
    watch = watching()
    for n in range(5):
        agent.port_row(1, "eth0", 9_000_000_000 + 1000 * n, 77)
        if n == 2:
            agent.set(f"{IFX}.6.1", None)
        assert watch.rows()["eth0"].reading.hints.byte_columns == "ifHCOctets"
    rx = watch.rx("eth0")
    assert (rx["total"], rx["resets"], rx["wraps"]) == (4000, 0, 0)


def test_a_column_that_stays_away_is_replaced_and_never_subtracted_from(agent, watching):
    watch = watching()
    for n in range(10):
        agent.port_row(1, "eth0", 9_000_000_000 + 1000 * n, 77)
        agent.set(f"{IF}.10.1", counter32(3_000_000_000 + 1000 * n))
        if n >= 2:
            agent.set(f"{IFX}.6.1", None)
        hints = watch.rows()["eth0"].reading.hints
    assert (hints.byte_columns, hints.type_bits) == ("ifOctets", 32)
    rx = watch.rx("eth0")
    assert 6000 <= rx["total"] <= 9000 <= rx["total_max"]


def test_each_row_falls_back_on_its_own(agent, watching):
    agent.port_row(1, "wide", 5 * G + 1)
    agent.port_row(2, "narrow", 5 * G + 2)
    agent.set(f"{IFX}.6.2", None)
    agent.set(f"{IFX}.10.2", None)
    watch = watching()
    rows = watch.rows()
    assert [rows[name].reading.values[BYTES] for name in ("wide", "narrow")] == [5 * G + 1, 2]
    assert (watch.rx("narrow")["width_bits"], watch.rx("narrow")["basis"]) == (32, "type")


def test_a_counter32_in_a_wide_column_is_reported_for_that_row_alone(agent, watching):
    agent.port_row(1, "honest", 1000)
    agent.port_row(2, "liar", 1000)
    agent.set(f"{IFX}.6.2", counter32(1000))
    agent.set(f"{IFX}.10.2", counter32(0))
    rows = watching().rows()
    assert [rows[name].reading.hints.type_bits for name in ("honest", "liar")] == [64, 32]


def test_wide_columns_that_stay_zero_are_left_when_the_narrow_ones_move(agent, watching):
    watch = watching()
    for rx in (0, 0, 1000, 2000, 3000):
        agent.port_row(1, "eth0")
        agent.set(f"{IF}.10.1", counter32(rx))
        assert watch.rows()["eth0"].reading.values[BYTES] == rx
    rx = watch.rx("eth0")
    assert 2000 <= rx["total"] <= 3000 <= rx["total_max"]


def test_an_idle_port_beside_dead_wide_columns_is_counted_from_its_first_byte(agent, watching):
    watch = watching()
    for rx in (0, 1000, 2000):
        agent.port_row(1, "busy")
        agent.port_row(2, "idle")
        agent.set(f"{IF}.10.1", counter32(5555))
        agent.set(f"{IF}.10.2", counter32(rx))
        watch.rows()
    assert watch.rx("idle")["total"] == 2000


def test_an_idle_port_with_sound_wide_columns_is_counted_from_its_first_byte(agent, watching):
    assert play(agent, watching(), [0, 0, 1000, 2000])["total"] == 2000


def test_a_wide_column_that_passes_through_zero_is_kept(agent, watching):
    watch = watching()
    for rx in (9_000_000_000, 0, 9_000_001_000):
        agent.port_row(1, "eth0", rx)
        agent.set(f"{IF}.10.1", counter32(410_065_408))
        watch.rows()
    assert watch.rx("eth0")["total"] == 1000


@pytest.mark.parametrize(
    ("sent", "meant"),
    [("4104F02126D0", 4_028_704_464), ("4101F0", 240), ("4608FF00000000000001", 255 * 2**56 + 1)],
)
def test_an_unsigned_value_without_padding_is_read_as_meant(agent, watching, sent, meant):
    agent.port_row(1, "eth0")
    agent.set(f"{IFX}.6.1", bytes.fromhex(sent))
    assert watching().rows()["eth0"].reading.values[BYTES] == meant


@pytest.mark.parametrize("nonsense", [octets("12"), integer(-5), b"\x05\x00"])
def test_a_value_that_is_no_counter_is_unknown(agent, watching, nonsense):
    agent.port_row(1, "eth0", 1000, 2000)
    watch = watching()
    watch.rows()
    agent.set(f"{IFX}.6.1", nonsense)
    assert watch.rows()["eth0"].reading.values[BYTES : BYTES + 2] == (None, 2000)


def test_packets_are_unknown_unless_every_kind_is_counted(agent, watching):
    agent.port_row(1, "unicast-only", 1000, 1000, packets=(5, 5))
    agent.set(f"{IFX}.9.1", None)
    agent.port_row(2, "old", 1000, 1000)
    for column, value in {11: G - 1, 12: 3, 17: 5, 18: 6}.items():
        agent.set(f"{IF}.{column}.2", counter32(value))
    agent.port_row(3, "uncounted", 1000, 1000, packets=(0, 0))
    packets = {name: row.reading.values[:2] for name, row in watching().rows().items()}
    assert packets == {"unicast-only": (None, None), "old": (2, 11), "uncounted": (None, None)}


def test_packets_that_a_fresh_snmpd_has_not_worked_out_yet_are_unknown(agent, watching):
    agent.set("1.3.6.1.2.1.1.2.0", object_id(arcs("1.3.6.1.4.1.8072.3.2.10")))
    watch, seen = watching(), []
    for unicast in (0, 26):
        agent.port_row(1, "eth0", 1_001_724, 1460, packets=(unicast, 22))
        agent.set(f"{IFX}.8.1", counter64(4))
        seen.append(watch.rows()["eth0"].reading.values[:2])
    assert seen == [(None, 22), (30, 22)]


def test_the_bytes_and_packets_of_a_row_come_in_one_reply(agent, watching):
    for index in range(1, 12):
        agent.port_row(index, f"eth{index}", 1000, 1000, packets=(5, 5))
    watch = watching()
    watch.rows()
    agent.requests.clear()
    watch.rows()
    gets = [set(request.oids) for request in agent.requests if request.kind == GET]
    for index in range(1, 12):
        row = {arcs(f"{IFX}.{column}.{index}") for column in range(6, 14)}
        assert any(row <= oids for oids in gets)


def test_version_1_reads_the_narrow_columns(agent, watching):
    watch = watching(10, auth={"version": 1})
    for rx in (9 * G - 500, 9 * G + 500, 9 * G + 1500):
        agent.port_row(1, "eth0", rx)
        agent.port_row(2, "eth1", 5)
        agent.set(f"{IF}.14.2", None)
        assert watch.rows()["eth1"].reading.values[BYTES] == 5
    rx = watch.rx("eth0")
    assert (rx["total"], rx["wraps"], rx["basis"]) == (2000, 1, "type")
