"""The schedule: no target holds up another, and a reload disturbs none that it leaves alone."""

import socket
import threading
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace

import pytest

from countermon.config.snmp.targets import SnmpConfig
from countermon.core.reading import SECOND_NS
from countermon.sources.snmp import poller as poller_module
from countermon.sources.snmp import resolver
from countermon.sources.snmp.poller import SnmpPoller, next_poll_at
from tests.rigs.processes import eventually
from tests.rigs.snmp_agent import IFX, ScriptedAgent
from tests.rigs.snmp_watch import Watch, target_for

OFTEN = {"interval_ns": SECOND_NS // 20}
FOR_EVER = {"timeout_ns": 3600 * SECOND_NS}


@pytest.fixture
def polls():
    return defaultdict(list)


@pytest.fixture
def poller(polls, agent):
    agent.port_row(1, "eth0", 1000)
    started = SnmpPoller(lambda poll: polls[poll.target].append(poll))
    yield started
    started.stop()
    assert "snmp" not in [thread.name for thread in threading.enumerate()]


@pytest.fixture
def silent_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        yield silent.getsockname()[1]


def test_a_live_target_is_polled_while_100_others_wait_for_an_answer(
    agent, library, poller, polls, silent_port
):
    dead = [target_for(silent_port, library, name=f"d{n}", **OFTEN, **FOR_EVER) for n in range(100)]
    poller.configure(SnmpConfig((*dead, target_for(agent.port, library, **OFTEN))))
    eventually(lambda: len(polls["xen1"]) >= 5)
    assert list(polls) == ["xen1"]
    assert {poll.error for poll in polls["xen1"]} == {None}


def test_names_that_hang_or_do_not_resolve_hold_up_no_other_target(
    agent, poller, polls, monkeypatch
):
    release, real = threading.Event(), socket.getaddrinfo

    def look_up(host, *args, **options):
        if host.startswith("hung"):
            release.wait()
        if host.endswith(".invalid"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    hosts = [*(f"hung{n}.invalid" for n in range(40)), "gone.invalid", "live.test"]
    targets = [target_for(agent.port, name=host, host=host, **OFTEN) for host in hosts]
    poller.configure(SnmpConfig(tuple(targets)))
    try:
        eventually(lambda: polls["gone.invalid"] and len(polls["live.test"]) >= 2)
    finally:
        release.set()
    assert polls["live.test"][0].error is None
    assert (
        polls["gone.invalid"][0].error == "cannot resolve gone.invalid: Name or service not known"
    )


def test_each_address_of_a_name_is_tried(agent, library, monkeypatch):
    async def addresses(_):
        return ["127.0.0.2", "127.0.0.1"]

    monkeypatch.setattr(resolver.Resolver, "addresses", addresses)
    agent.port_row(1, "eth0", 1000)
    with Watch(target_for(agent.port, library)) as watch:
        assert list(watch.rows()) == ["eth0"]


def test_only_so_many_polls_are_open_at_once(polls, monkeypatch):
    monkeypatch.setattr(poller_module, "MAX_OPEN_POLLS", 3)
    with ExitStack() as stack:
        mute = stack.enter_context(ScriptedAgent())
        asked_before_any_gave_up = []
        mute.meddle = lambda request, _: None if polls else asked_before_any_gave_up.append(request)
        started = SnmpPoller(lambda poll: polls[poll.target].append(poll))
        stack.callback(started.stop)
        keys = {"timeout_ns": SECOND_NS // 5, "retries": 0, **OFTEN}
        targets = (target_for(mute.port, name=f"t{n}", **keys) for n in range(9))
        started.configure(SnmpConfig(tuple(targets)))
        eventually(lambda: len(polls) == 9)
    assert 1 <= len(asked_before_any_gave_up) <= 3


def test_a_reload_leaves_unchanged_targets_alone_and_drops_removed_ones(agent, poller, polls):
    with ScriptedAgent() as other:
        other.port_row(1, "eth1", 5)
        kept, removed = (
            target_for(agent.port, **OFTEN),
            target_for(other.port, name="removed", **OFTEN),
        )
        poller.configure(SnmpConfig((kept, removed)))
        eventually(lambda: polls["xen1"] and polls["removed"])
        agent.requests.clear()
        poller.configure(SnmpConfig((replace(kept), replace(removed, name="added"))))
        eventually(lambda: polls["added"])
        counts = {name: len(delivered) for name, delivered in polls.items()}
        eventually(lambda: len(polls["xen1"]) > counts["xen1"] + 2)
    assert len(polls["removed"]) == counts["removed"]
    assert not any(request.asks_for(f"{IFX}.1") for request in agent.requests)


def test_a_target_recovers_unaided(agent, library, poller, polls):
    agent.meddle = lambda request, found: None
    target = target_for(agent.port, library, timeout_ns=SECOND_NS // 10, retries=0, **OFTEN)
    poller.configure(SnmpConfig((target,)))
    eventually(lambda: len(polls["xen1"]) >= 2)
    agent.meddle = lambda request, found: found
    eventually(lambda: polls["xen1"][-1].error is None)
    assert "no answer" in polls["xen1"][0].error


def test_a_receiver_that_fails_does_not_end_the_polling(agent):
    agent.port_row(1, "eth0", 1000)
    calls = []
    started = SnmpPoller(lambda poll: calls.append(poll) or 1 / 0)
    try:
        started.configure(SnmpConfig((target_for(agent.port, **OFTEN),)))
        eventually(lambda: len(calls) >= 2)
    finally:
        started.stop()
    assert calls[1].samples


@pytest.mark.parametrize(
    ("now", "silent_seconds", "expected"),
    [
        (100.2, 0, 110),  # on time
        (95, 0, 100),  # the first poll came before its place in the stagger
        (127, 0, 130),  # a slow poll skips turns, and never overlaps the next
        (106, 30, 110),  # a short outage costs no extra wait
        (106, 120, 130),
        (106, 86_400, 160),  # a dead target is still tried each minute
    ],
)
def test_the_next_poll_keeps_its_phase_and_backs_off(now, silent_seconds, expected):
    assert next_poll_at(now, 100, 10, silent_seconds) == expected
