"""Agents that answer badly, or not at all."""

import random
import socket
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.core.reading import BYTES, SECOND_NS
from countermon.sources.snmp import agent as agent_module
from countermon.sources.snmp import client
from countermon.sources.snmp.agent import open_session
from tests.rigs.processes import free_port
from tests.rigs.snmp_agent import (
    GEN_ERR,
    GET,
    GETBULK,
    GETNEXT,
    IF,
    IFX,
    TOO_BIG,
    UPTIME,
    arcs,
    counter32,
    octets,
    ticks,
)
from tests.rigs.snmp_watch import Watch, target_for

IMPATIENT = {"timeout_ns": SECOND_NS // 20, "retries": 10}
ALL_ROWS = {f"eth{n}": 1000 * n for n in range(1, 16)}


@pytest.fixture
def table(agent):
    for n in range(1, 16):
        agent.port_row(n, f"eth{n}", 1000 * n, 7)


def rx_by_name(poll):
    return {sample.device: sample.reading.values[BYTES] for sample in poll.samples}


def test_each_library_serves_the_targets_that_it_can(monkeypatch):
    def kind(*args, **keys):
        return type(open_session(target_for(161, *args, **keys), "127.0.0.1")).__name__

    assert (kind("gufo"), kind("pysnmp")) == ("GufoSession", "CommunitySession")
    target = target_for(161, "gufo")
    monkeypatch.setitem(sys.modules, "gufo", None)
    assert type(open_session(target, "127.0.0.1")).__name__ == "CommunitySession"


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize(
    "meddle",
    [
        pytest.param(lambda r, found: TOO_BIG if r.count > 6 else found, id="tooBig"),
        pytest.param(lambda r, found: found[:4], id="short replies"),
        pytest.param(lambda r, found: GEN_ERR if r.kind == GETBULK else found, id="genErr to bulk"),
        pytest.param(lambda r, found: [] if r.kind == GETBULK else found, id="empty bulk replies"),
    ],
)
def test_every_row_is_read_from_an_agent_that_refuses_large_requests(agent, watching, meddle):
    agent.meddle = meddle
    poll = watching().step()
    assert (rx_by_name(poll), poll.error) == (ALL_ROWS, None)


@pytest.mark.usefixtures("table")
def test_every_row_is_read_from_a_path_that_drops_large_replies(agent, watching):
    agent.garble = lambda reply: reply if len(reply) < 400 else None
    poll = watching(**IMPATIENT).step()
    assert (rx_by_name(poll), poll.error) == (ALL_ROWS, None)


@pytest.mark.usefixtures("table")
def test_an_agent_that_ignores_getbulk_is_walked_by_getnext_from_then_on(agent, watching):
    agent.meddle = lambda request, found: None if request.kind == GETBULK else found
    watch = watching(**IMPATIENT)
    assert rx_by_name(watch.step()) == ALL_ROWS
    agent.requests.clear()
    assert rx_by_name(watch.step()) == ALL_ROWS
    assert {request.kind for request in agent.requests} == {GET, GETNEXT}


@pytest.mark.usefixtures("table")
def test_requests_grow_back_when_the_trouble_is_over(agent, watching):
    agent.meddle = lambda request, found: TOO_BIG if request.count > 20 else found
    watch = watching()
    watch.rows()
    agent.meddle = lambda request, found: found
    watch.rows()
    agent.requests.clear()
    watch.rows()
    for kind in (GET, GETBULK):  # whole rows need not fill a request to the last value
        assert 40 < max(request.count for request in agent.requests if request.kind == kind) <= 50


def test_lost_replies_cost_no_byte_and_do_not_shrink_requests(agent, watching):
    watch, dice = watching(**IMPATIENT), random.Random(4)
    for n in range(6):
        agent.port_row(1, "eth0", 1000 * n + 1)
        watch.rows()
        agent.meddle = lambda request, found: None if dice.random() < 0.3 else found
    assert watch.rx("eth0")["total"] == 5000
    assert [request.count for request in agent.requests if request.kind != GET][-1] == 50


def test_a_late_reply_is_not_taken_for_the_next_one(agent, watching):
    agent.port_row(1, "eth0", 1000)
    agent.port_row(2, "eth1", 2000)
    send, held = agent.socket.sendto, []

    class OneBehind:
        """Before each reply comes the one before it, again."""

        recvfrom, close = agent.socket.recvfrom, agent.socket.close

        def sendto(self, reply, peer):
            for datagram in [*held[-1:], reply]:
                send(datagram, peer)
            held.append(reply)

    watch = watching()
    watch.rows()
    agent.socket = OneBehind()
    assert rx_by_name(watch.step()) == {"eth0": 1000, "eth1": 2000}


@pytest.mark.usefixtures("table")
def test_one_object_that_gives_an_error_spoils_no_other(agent, watching):
    sick = arcs(f"{IF}.14.3")
    agent.meddle = lambda request, found: GEN_ERR if sick in request.oids else found
    poll = watching().step()
    assert (rx_by_name(poll), poll.error) == (ALL_ROWS, None)


@pytest.mark.usefixtures("table")
def test_oids_that_do_not_increase_end_the_walk_and_keep_the_rows_read(agent, watching):
    def stick_at_13(request, found):
        if request.kind == GET:
            return found
        stuck = next((n for n, (oid, _) in enumerate(found) if oid[-1] == 13), len(found))
        return found[:stuck] + found[stuck : stuck + 1] * (len(found) - stuck)

    agent.meddle = stick_at_13
    watch = watching()
    for _ in range(2):
        poll = watch.step()
        assert rx_by_name(poll) == {f"eth{n}": 1000 * n for n in range(1, 14)}
        assert "do not increase" in poll.error


def endless(request, found):
    if request.kind == GET:
        return found
    column, last = arcs(f"{IF}.10"), request.oids[0]
    start = last[-1] if len(last) > len(column) else 0
    return [((*column, start + n + 1), counter32(1)) for n in range(request.count)]


@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (client, "MAX_ROWS", 200, "limit of 200 rows"),
        (client, "MAX_REQUESTS", 8, "limit of 8 requests"),
        (agent_module, "MAX_POLL_SECONDS", 0.05, "the poll is over the limit of 0"),
    ],
)
def test_an_endless_table_ends_at_a_limit(
    agent, watching, monkeypatch, module, limit, value, message
):
    monkeypatch.setattr(module, limit, value)
    agent.meddle = endless
    poll = watching(interval_ns=SECOND_NS // 100, max_repetitions=10).step()
    assert message in poll.error
    assert not poll.samples


@pytest.mark.usefixtures("table")
def test_an_agent_that_falls_silent_gives_the_rows_read_so_far(agent, watching):
    watch = watching(timeout_ns=SECOND_NS // 10, retries=5)
    watch.rows()
    last = arcs(f"{IFX}.6.15")
    agent.meddle = lambda request, found: None if last in request.oids else found
    poll = watch.step()
    assert "no answer" in poll.error
    assert rx_by_name(poll) and rx_by_name(poll).items() < ALL_ROWS.items()


@pytest.mark.usefixtures("table")
def test_rows_read_after_a_restart_in_mid_poll_are_not_given_the_old_names(agent, watching):
    watch = watching()
    watch.rows()

    def restart(request, found):
        if arcs(f"{IFX}.6.1") in request.oids:
            agent.set(UPTIME, ticks(5))
            agent.port_row(15, "other", 99_000)
        return found

    agent.meddle = restart
    poll = watch.step()
    assert "restarted" in poll.error
    assert rx_by_name(poll).items() < ALL_ROWS.items()
    assert rx_by_name(watch.step())["other"] == 99_000


def test_silence_and_a_closed_port_are_told_apart(agent, watching, library):
    agent.meddle = lambda request, found: None
    error = watching(timeout_ns=SECOND_NS // 50).step().error
    assert error.startswith(f"no answer from {agent.address}") and "community" in error
    with Watch(target_for(free_port(socket.SOCK_DGRAM), library)) as watch:
        assert "nothing listens" in watch.step().error


def test_aliases_too_long_for_one_small_datagram_are_read(agent, watching):
    for n in range(1, 21):
        agent.port_row(n, f"{n:0200}", n)
        agent.set(f"{IFX}.18.{n}", octets("a" * 255))
    assert [len(row.info.alias) for row in watching().rows().values()] == [255] * 20


def test_damaged_replies_give_a_clear_error_or_a_poll_and_show_no_secret(agent, watching):
    agent.port_row(1, "eth0", 5 * 2**32, 1, packets=(1, 1))
    watch = watching(timeout_ns=SECOND_NS // 100, retries=1, auth={"community": "s3cret"})

    @given(st.integers(0, 3), st.integers(0, 400), st.integers(0, 4), st.binary(max_size=4))
    def poll_with(which, at, cut, junk):
        agent.requests.clear()

        def damage(reply):
            start = at % len(reply)
            hit = len(agent.requests) == which + 1
            return reply[:start] + junk + reply[start + cut :] if hit else reply

        agent.garble = damage
        error = watch.step().error or ""
        assert "internal" not in error and "s3cret" not in error

    poll_with()


def test_an_agent_that_answers_walks_but_no_get_is_not_called_well(agent, watching):
    agent.port_row(1, "eth0", 1000)
    agent.meddle = lambda request, found: GEN_ERR if request.kind == GET else found
    assert "gives no counter" in watching().step().error
