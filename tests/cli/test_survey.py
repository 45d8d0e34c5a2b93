"""`survey`, and `check` of several agents."""

import json
import os
import re
import socket
import threading
from contextlib import ExitStack

import pytest

from tests.rigs import needs
from tests.rigs.network import Host
from tests.rigs.processes import countermon, free_port
from tests.rigs.snmp_agent import IF, IFX, ScriptedAgent, counter32, counter64, octets
from tests.rigs.snmpd import COMMUNITY, V3, Snmpd
from tests.store.rig import cli

OLD, NEW = "Linux xen 4.4.0+10 #1 SMP x86_64", "Linux xen 4.19.0+1 #1 SMP x86_64"


@pytest.fixture
def agent():
    def start(description=NEW, **row):
        made = stack.enter_context(ScriptedAgent())
        made.set("1.3.6.1.2.1.1.1.0", octets(description))
        made.port_row(3, "vif1.0", **{"rx": 1000, "tx": 1000} | row)
        return made

    with ExitStack() as stack:
        yield start


def survey(*args):
    code, out, err = cli("survey", "--duration=100ms", "--json", *args)
    assert not err
    return code, {host["target"]: host["verdict"] for host in json.loads(out)["hosts"]}


def config(tmp_path, **addresses):
    """Only the target `dead` is given up quickly. No daemon is asked."""
    brief = {"dead": {"timeout": "200ms", "retries": 0}}
    targets = [
        {"name": name, "address": address, "same_host": False, **brief.get(name, {})}
        for name, address in addresses.items()
    ]
    web = {"listen_address": f"127.0.0.1:{free_port()}"}
    (tmp_path / "config.yml").write_text(json.dumps({"snmp": {"targets": targets}, "web": web}))
    return f"--config.file={tmp_path / 'config.yml'}"


def silent(agent):
    agent.meddle = lambda *_: None
    return agent.address


def test_real_agents_get_one_line_each(tmp_path, monkeypatch):
    needs.root()
    monkeypatch.setenv("COUNTERMON_SNMP_COMMUNITY", COMMUNITY)
    with Host() as host, ExitStack() as stack:
        host.add("vif1.0")
        host.send("vif1.0", 10_000)
        with host.dom0.entered():
            index = socket.if_nametoindex("vif1.0")
        lines = {
            "healthy": [f"sysDescr {NEW}"],
            "suspect": [f"sysDescr {OLD}"],
            "affected": [f"sysDescr {NEW}", f"override .{IFX}.11.{index} counter 900000000"],
            "own": [],
        }
        agents = {
            name: stack.enter_context(Snmpd(tmp_path / name, *own, namespace=host.dom0))
            for name, own in lines.items()
        }
        dead = Snmpd(tmp_path / "dead")  # never started
        addresses = [each.address for each in (*agents.values(), dead)]
        done = countermon("survey", "--duration=100ms", *addresses, prefix=host.dom0.prefix)
        (tmp_path / "v3.yml").write_text(json.dumps(V3))
        flags = "--duration=100ms", "--snmp.auth-file", tmp_path / "v3.yml", addresses[0]
        assert countermon("survey", *flags, prefix=host.dom0.prefix).returncode == 0
    rows = [line.split()[:3] for line in done.stdout.splitlines()]
    assert (done.returncode, [row[0] for row in rows]) == (2, addresses)
    assert [row[1:] for row in rows] == [
        ["healthy", "4.19.0+1"],
        ["suspect", "4.4.0+10"],
        ["affected", "4.19.0+1"],
        [rows[3][1], os.uname().release],
        ["unknown", "-"],
    ]


def test_hosts_are_asked_at_the_same_time(agent):
    """Each agent holds back its first answer until all have been asked."""
    everyone, agents = threading.Barrier(50, timeout=30), [agent() for _ in range(50)]

    def wait_once(each):
        def meddle(_, bindings):
            if len(each.requests) == 1:
                everyone.wait()
            return bindings

        return meddle

    for each in agents:
        each.meddle = wait_once(each)
    addresses = [each.address for each in agents]
    assert survey(*addresses) == (0, dict.fromkeys(addresses, "healthy"))


def test_the_default_is_every_configured_target_and_a_dead_one_is_unknown(agent, tmp_path):
    flag = config(tmp_path, xen1=agent().address, dead=silent(agent()))
    assert survey(flag) == (1, {"xen1": "healthy", "dead": "unknown"})
    assert survey(flag, "xen1") == (0, {"xen1": "healthy"})


def test_a_wide_value_alone_makes_no_host_healthy(agent):
    old, nameless = agent(OLD, rx=10**15).address, agent("a host", rx=10**15).address
    assert survey(old, nameless) == (1, {old: "suspect", nameless: "unknown"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_and_arguments_add_up(agent, tmp_path, encoding, newline):
    a, b, c = (agent().address for _ in range(3))
    (tmp_path / "one").write_bytes(f"{a}  # é{newline}{newline}\t{b} ".encode(encoding))
    (tmp_path / "two").write_text(f"# again\n{a}\n")
    files = f"--hosts={tmp_path / 'one'}", f"--hosts={tmp_path / 'two'}"
    assert survey(c, *files) == (0, dict.fromkeys((a, b, c), "healthy"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"# none\n", "no host"), (b"\ns3cret@xen1\n", "line 2 of"), (b"a\xe9\xe9b", "not text")],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "hosts").write_bytes(content)
    code, out, err = cli("survey", "--hosts", tmp_path / "hosts", config(tmp_path))
    assert (code, out, cause in err, "s3cret" in err) == (3, "", True, False)


def test_check_reads_every_agent_that_it_is_given(agent, tmp_path):
    wrapped = agent(packets=(10**9, 1))
    wrapped.port_row(4, "vif2.0", rx=10, tx=10)
    flags = config(tmp_path, a=wrapped.address, b=agent().address), "--duration=100ms", "--json"
    _, out, err = cli("check", *flags, "--snmp=a", "--snmp=b", "--snmp=a")
    report = json.loads(out)
    assert {(e["target"], e["device"], e["rx_bytes"]["basis"]) for e in report["interfaces"]} == {
        ("a", "vif1.0", "packets"),
        ("a", "vif2.0", "driver"),
        ("b", "vif1.0", None),
    }
    assert ([host["verdict"] for host in report["hosts"]], err) == (["affected", "healthy"], "")
    (entry,) = json.loads(cli("check", *flags, "--snmp=a", "--snmp=b", "vif2.0").out)["interfaces"]
    assert (entry["target"], entry["tx_bytes"]["basis"]) == ("a", "driver")


def test_check_does_not_pass_over_an_agent_that_is_dead(agent, tmp_path):
    flags = config(tmp_path, a=agent().address, dead=silent(agent())), "--duration=100ms"
    code, out, _ = cli("check", *flags, "--snmp=dead", "--snmp=a", "--nagios")
    assert code == 2
    assert re.match("COUNTERMON CRITICAL - agents: dead: no answer", out)
    assert cli("check", *flags, "--snmp=dead").code == 3


@pytest.mark.parametrize(
    ("wide", "advised"),
    [(None, True), (counter64(0), False), (counter32(5000), False), (octets("n/a"), False)],
    ids=["absent", "dead", "Counter32", "text"],
)
def test_the_64_bit_columns_are_not_advised_when_they_are_broken(agent, tmp_path, wide, advised):
    switch = agent()
    for narrow_column, wide_column in ((10, 6), (16, 10)):
        switch.set(f"{IF}.{narrow_column}.3", counter32(5000))
        switch.set(f"{IFX}.{wide_column}.3", wide)
    flags = config(tmp_path, a=switch.address), "--duration=100ms", "--snmp=a"
    text = " ".join(cli("check", *flags, "vif1.0").out.split())
    assert "serves rx as a Counter32" in text
    assert ("Read the 64-bit" in text, "corrected counters" in text) == (advised, not advised)
