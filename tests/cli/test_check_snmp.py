"""Choosing the target and its credentials, and laying the blame."""

import argparse
from contextlib import contextmanager

import pytest

from countermon.cli.check import snmp as check_snmp
from countermon.cli.check.follow import Watch
from countermon.config.model import Config
from countermon.config.secret import Secret
from countermon.config.snmp.auth import Auth
from countermon.config.snmp.targets import SnmpConfig, SnmpTarget
from countermon.errors import UserError
from tests.rigs.snmp_agent import GEN_ERR, GET, IF, IFX, ScriptedAgent, octets
from tests.rigs.snmp_watch import target_for

OURS, OTHER = Auth(2, Secret("ours")), Auth(2, Secret("other"))
CONFIG = Config(
    snmp=SnmpConfig((SnmpTarget("xen1", host="192.0.2.1", auth=OURS),), {"other": OTHER})
)


def target_of(*words):
    parser = argparse.ArgumentParser()
    check_snmp.add_arguments(parser)
    args = parser.parse_args(["--snmp", *map(str, words)])
    (target,) = check_snmp.find_targets([(args.snmp[0], "--snmp")], args, CONFIG)
    return target


def test_a_configured_target_is_found_by_name_or_address():
    assert target_of("xen1") == target_of("192.0.2.1:161") == CONFIG.snmp.targets[0]


def test_a_configured_secret_goes_to_a_new_address_only_when_named():
    assert target_of("192.0.2.9").auth == Auth(2, Secret("public"))
    assert target_of("192.0.2.9", "--snmp.auth=other").auth == OTHER


def test_a_file_comes_before_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("COUNTERMON_SNMP_COMMUNITY", "from-environment")
    assert target_of("192.0.2.9").auth.community.reveal() == "from-environment"
    assert target_of("xen1").auth == OURS
    (tmp_path / "auth.yml").write_text("version: 1\ncommunity: from-file\n")
    auth = target_of("192.0.2.9", "--snmp.auth-file", tmp_path / "auth.yml").auth
    assert auth == Auth(1, Secret("from-file"))


@pytest.mark.parametrize("text", ["", "s3cret\n", "community s3cret\n", "s3cret: 1\n"])
def test_a_file_that_is_no_auth_is_refused_and_not_quoted(tmp_path, text):
    (tmp_path / "auth").write_text(text)
    with pytest.raises(UserError, match="auth") as raised:
        target_of("192.0.2.9", "--snmp.auth-file", tmp_path / "auth")
    assert "s3cret" not in str(raised.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("words", [("s3cret@xen1",), ("xen1", "--snmp.auth=s3cret")])
def test_a_secret_in_the_wrong_place_is_not_repeated(words):
    with pytest.raises(UserError) as raised:
        target_of(*words)
    assert "s3cret" not in str(raised.value)


@contextmanager
def polling(agent):
    """Gives a function that polls as `check` does."""
    target = target_for(agent.port)
    watch = Watch(target, Config(), 300 * 10**9, None)

    def poll():
        (done,) = agents.poll()
        watch.take_poll(done)
        return done

    with check_snmp.Agents([target]) as agents:
        yield poll


def test_a_port_that_cannot_be_read_is_told_of_once_while_the_others_are_checked(caplog):
    with ScriptedAgent() as agent, polling(agent) as poll:
        agent.port_row(1, "uplink")
        agent.port_row(2, "mgmt")
        for column in (f"{IF}.10", f"{IF}.16", f"{IFX}.6", f"{IFX}.10"):
            agent.set(f"{column}.1", octets("n/a"))
        for _ in range(3):
            assert [sample.device for sample in poll().samples] == ["mgmt"]
    assert caplog.text.count("no number for the bytes of uplink") == 1


def test_polls_that_fail_after_the_first_are_told_of_once(caplog):
    with ScriptedAgent() as agent, polling(agent) as poll:
        agent.port_row(1, "eth0", 1000)
        poll()
        assert caplog.messages == []
        agent.meddle = lambda request, found: GEN_ERR if request.kind == GET else found
        poll()
        poll()
    assert caplog.text.count("gives no counter") == 1
