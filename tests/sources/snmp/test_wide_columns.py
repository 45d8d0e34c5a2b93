"""64-bit columns that stand still or are no numbers, through the source and the real tracker."""

import pytest

from countermon.core.reading import BYTES
from tests.rigs.snmp_agent import GET, IF, IFX, arcs, counter32, counter64, octets

G = 2**32
STEP = 1_000_000


def string(raw):
    return bytes([4, len(raw)]) + raw


def serve(agent, wide, narrow=(None, None)):
    agent.port_row(1, "eth0")
    for oid, value in zip(
        (f"{IFX}.6", f"{IFX}.10", f"{IF}.10", f"{IF}.16"), (*wide, *narrow), strict=True
    ):
        agent.set(f"{oid}.1", value)


def play(agent, watch, wide_at, polls=10):
    """STEP bytes pass each way between polls, and the 32-bit columns wrap. Gives the columns."""
    used = []
    for n in range(polls):
        narrow = counter32((G - 5 * STEP - 7 + n * STEP) % G)
        serve(agent, map(counter64, wide_at(n)), (narrow, narrow))
        used.append(watch.rows()["eth0"].reading.hints.byte_columns)
    return used


@pytest.mark.parametrize(
    ("wide_at", "steps_lost"),
    [
        (lambda n: (0, 29_898), 0),
        (lambda n: (29_898, 0), 0),
        (lambda n: (9 * G + n * STEP, 0), 0),
        (lambda n: (777, 29_898), 2),
        (lambda n: (2**64 - 1, 2**64 - 1), 2),
        (lambda n: (9 * G + n * STEP, 29_898), 2),
    ],
    ids=["in zero", "out zero", "in counts, out zero", "none zero", "all ones", "in counts"],
)
def test_wide_columns_that_stand_still_give_way_to_the_narrow_ones(
    agent, watching, wide_at, steps_lost
):
    watch = watching()
    assert set(play(agent, watch, wide_at)[steps_lost:]) == {"ifOctets"}
    for side in ("rx_bytes", "tx_bytes"):
        figures = watch.report("eth0")[side]
        assert (9 - steps_lost) * STEP <= figures["total"] <= 9 * STEP <= figures["total_max"]


def test_the_upper_bound_covers_every_poll_of_a_dead_column_on_a_full_link(agent, watching):
    watch, step = watching(), 3_000_000_000  # a second at 24 Gbit/s
    for n in range(3):
        serve(agent, (counter64(777),) * 2, (counter32(n * step % G),) * 2)
        watch.rows()
    assert watch.rx("eth0")["total_max"] >= 2 * step


def test_wide_columns_that_are_one_poll_late_are_kept_and_lose_nothing(agent, watching):
    watch = watching()
    used = play(agent, watch, lambda n: (9 * G + (n != 1) * n * STEP,) * 2)
    assert (set(used), watch.rx("eth0")["total"]) == ({"ifHCOctets"}, 9 * STEP)


def test_a_narrow_column_that_catches_up_accuses_no_wide_one(agent, watching):
    """net-snmp can refresh its cache between two values of one request."""
    watch, wide = watching(), (counter64(9 * G + STEP),) * 2
    for narrow in (0, STEP, STEP, STEP):  # and then the port is idle
        serve(agent, wide, (counter32(narrow),) * 2)
        reading = watch.rows()["eth0"].reading
        assert (reading.hints.byte_columns, reading.values[BYTES]) == ("ifHCOctets", 9 * G + STEP)


def test_slow_wide_columns_are_taken_back_for_good(agent, watching):
    watch = watching()
    used = play(agent, watch, lambda n: (9 * G + n // 4 * 4 * STEP,) * 2, polls=13)
    assert used == ["ifHCOctets"] * 2 + ["ifOctets"] * 2 + ["ifHCOctets"] * 9
    assert watch.rx("eth0")["total"] <= 12 * STEP <= watch.rx("eth0")["total_max"]


def test_the_narrow_columns_are_not_asked_for_once_the_wide_ones_count(agent, watching):
    watch = watching()
    play(agent, watch, lambda n: (9 * G + n * STEP,) * 2, polls=2)
    agent.requests.clear()
    watch.rows()
    asked = {oid for request in agent.requests if request.kind == GET for oid in request.oids}
    assert arcs(f"{IFX}.6.1") in asked
    assert asked.isdisjoint([arcs(f"{IF}.10.1"), arcs(f"{IF}.16.1")])


@pytest.mark.parametrize("start", [0, 9 * G])
def test_a_counter_that_is_sent_as_8_bytes_is_read(agent, watching, start):
    watch = watching()
    for n in range(6):
        serve(agent, [string((start + k * n * STEP).to_bytes(8, "big")) for k in (1, 2)])
        watch.rows()
    report = watch.report("eth0")
    assert (report["rx_bytes"]["total"], report["tx_bytes"]["total"]) == (5 * STEP, 10 * STEP)


def test_narrow_numbers_are_preferred_to_wide_strings(agent, watching):
    serve(agent, (string(bytes(7) + b"\1"),) * 2, (counter32(5), counter32(6)))
    assert watching().rows()["eth0"].reading.values[BYTES : BYTES + 2] == (5, 6)


@pytest.mark.parametrize("sent", [octets("12345678"), octets("12"), string(bytes(9))])
def test_a_port_whose_bytes_are_no_number_is_named_and_the_others_are_read(
    agent, watching, caplog, sent
):
    serve(agent, (sent, sent))
    agent.port_row(2, "mgmt", 5327)
    agent.port_row(3, "eth1")
    for column, value in {f"{IFX}.6": sent, f"{IFX}.10": sent, f"{IF}.10": None}.items():
        agent.set(f"{column}.3", value)
    agent.set(f"{IF}.16.3", None)
    watch = watching()
    for _ in range(2):
        poll = watch.step()
        assert "sends no number for the bytes of eth0" in poll.error
        read = {sample.device: sample.reading.values[BYTES] for sample in poll.samples}
        assert read == {"mgmt": 5327}
    assert [caplog.text.count(f"the bytes of {name}") for name in ("eth0", "eth1")] == [0, 1]


def test_a_column_that_is_held_back_is_no_error_though_the_agent_has_no_other(agent, watching):
    watch = watching()
    for n in range(4):
        serve(agent, (counter64(777),) * 2, (counter32(n * STEP),) * 2)
        for column in (13, 14, 19, 20):
            agent.set(f"{IF}.{column}.1", None)
        assert watch.step().error is None
