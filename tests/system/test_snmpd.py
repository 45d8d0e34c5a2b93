"""The SNMP source against Debian's snmpd, through the shipped snmpd.conf."""

import shutil
import socket

import pytest

from countermon.core.reading import BYTES, SECOND_NS
from countermon.guests import mapping
from tests.rigs import needs
from tests.rigs.network import Host
from tests.rigs.processes import eventually
from tests.rigs.snmp_agent import Relay
from tests.rigs.snmp_watch import LIBRARIES, Watch, target_for
from tests.rigs.snmpd import COMMUNITY, V2, V3, Snmpd

PASSWORD, PRIV_PASSWORD = "pässword-one", "password-two"

# The config's names for the protocols, and net-snmp's.
USERS = {
    ("MD5", "DES"): ("MD5", "DES"),
    ("SHA", "AES"): ("SHA", "AES"),
    ("SHA", "AES192C"): ("SHA", "AES-192-C"),
    ("SHA", "AES256C"): ("SHA", "AES-256-C"),
    ("SHA224", "AES256"): ("SHA-224", "AES-256"),
    ("SHA384", "AES192"): ("SHA-384", "AES-192"),
    ("SHA512", "AES"): ("SHA-512", "AES"),
}
BRIEFLY = {"timeout_ns": SECOND_NS // 2, "retries": 0}


@pytest.fixture(scope="module")
def snmpd(tmp_path_factory):
    lines = [
        f"createUser plain\ncreateUser signer SHA {PASSWORD}",
        "rouser plain noauth -V countermon\nrouser signer auth -V countermon",
        "view systemonly included .1.3.6.1.2.1.1\nview systemonly included .1.3.6.1.2.1.25.1",
        "rocommunity debian 127.0.0.1 -V systemonly",
    ]
    for n, (auth, priv) in enumerate(USERS.values()):
        lines += [f"createUser u{n} {auth} {PASSWORD} {priv} {PRIV_PASSWORD}"]
        lines += [f"rouser u{n} priv -V countermon"]
    with Snmpd(tmp_path_factory.mktemp("agent"), *lines, ipv6=has_ipv6()) as agent:
        yield agent


def has_ipv6():
    try:
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.bind(("::1", 0))
    except OSError:
        return False
    return True


def poll_once(port, auth, library="pysnmp", **keys):
    with Watch(target_for(port, library, auth, include=("lo",), **keys)) as watch:
        return watch.step()


def assert_reads_loopback(poll):
    assert poll.error is None
    assert [sample.device for sample in poll.samples] == ["lo"]
    assert poll.samples[0].reading.values[BYTES] is not None


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_communities_work_over_both_ip_versions(snmpd, library, version, host):
    if host == "::1" and not has_ipv6():
        pytest.skip("needs IPv6 on loopback")
    assert_reads_loopback(poll_once(snmpd.port, V2 | {"version": version}, library, host=host))


@pytest.mark.parametrize(("number", "protocols"), list(enumerate(USERS)), ids=str)
def test_each_v3_protocol_works(snmpd, number, protocols):
    auth = {"version": 3, "username": f"u{number}", "password": PASSWORD}
    auth |= {"auth_protocol": protocols[0], "priv_protocol": protocols[1]}
    assert_reads_loopback(poll_once(snmpd.port, auth | {"priv_password": PRIV_PASSWORD}))


@pytest.mark.parametrize(
    "keys",
    [{"username": "plain"}, {"username": "signer", "auth_protocol": "SHA", "password": PASSWORD}],
)
def test_the_lower_security_levels_work(snmpd, keys):
    host = "::1" if has_ipv6() else "127.0.0.1"
    assert_reads_loopback(poll_once(snmpd.port, {"version": 3} | keys, "gufo", host=host))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("auth", "cause"),
    [
        (V3 | {"username": "nobody"}, "unknown user"),
        (V3 | {"password": "not-the-s3cret"}, "wrong password"),
        (V3 | {"priv_password": "not-the-s3cret"}, "wrong privacy password"),
        ({k: v for k, v in V3.items() if k != "priv_password"}, "security_level"),
        (V2 | {"community": "not-the-s3cret"}, "no answer"),
        (V2 | {"community": "debian"}, "view systemonly included .1.3.6.1.2.1.31"),
        ({"version": 1, "community": "debian"}, "view systemonly included .1.3.6.1.2.1.2"),
    ],
    ids=["user", "password", "privacy", "level", "community", "view", "v1 view"],
)
def test_an_error_names_its_cause_and_no_secret(snmpd, library, auth, cause):
    def named():
        error = poll_once(snmpd.port, auth, library, **BRIEFLY).error
        return cause in error and error

    error = eventually(named)  # on a busy machine, any answer may come too late
    for secret in ("s3cret", COMMUNITY, V3["password"], V3["priv_password"]):
        assert secret not in error


def test_the_lines_that_the_error_gives_reveal_the_table(snmpd, tmp_path):
    error = poll_once(snmpd.port, V2 | {"community": "debian"}).error
    fix = error.split("`")[1::2]
    default = [
        "view systemonly included .1.3.6.1.2.1.1",
        "rocommunity debian default -V systemonly",
    ]
    with Snmpd(tmp_path, *default, *fix) as fixed:
        assert_reads_loopback(poll_once(fixed.port, V2 | {"community": "debian"}))


def test_the_shipped_view_shows_nothing_else(snmpd):
    allowed = ("1.3.6.1.2.1.1.", "1.3.6.1.2.1.2.", "1.3.6.1.2.1.31.1.", "1.3.6.1.4.1.8072.1.3.2.")
    shown = snmpd.walk("1.3")
    assert shown and all(oid.startswith(allowed) for oid in shown)


def test_a_damaged_v3_reply_is_not_believed_even_with_gufo_installed(snmpd):
    with (
        Relay(snmpd.port, lambda reply: reply) as relay,
        Watch(target_for(relay.port, "gufo", V3, include=("lo",), **BRIEFLY)) as watch,
    ):
        eventually(lambda: watch.step().error is None)
        relay.change = lambda reply: reply[:-1] + bytes([reply[-1] ^ 1])
        poll = watch.step()
    assert poll.error and not poll.samples


@pytest.mark.parametrize("new_engine_id", [False, True])
def test_the_first_poll_after_a_v3_agent_restarts_succeeds(tmp_path, new_engine_id):
    with Snmpd(tmp_path) as agent, Watch(target_for(agent.port, auth=V3, include=("lo",))) as watch:
        assert_reads_loopback(watch.step())
        agent.stop()
        if new_engine_id:
            shutil.rmtree(agent.state)
        agent.start()
        assert_reads_loopback(watch.step())


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_guest_mapping_arrives_through_extend(snmpd, tmp_path, library):
    uuid = "6f1c0e52-8a3b-4c7d-9e10-{:012x}"
    lines = [
        f"countermon-guests 1 {uuid.format(0)} xl",
        *(
            f"nic vif{n}.0 {n} {n} 0 {uuid.format(n)} 00:16:3e:00:00:01 - web{n}"
            for n in range(300)
        ),
        "end\n",
    ]
    assert poll_once(snmpd.port, V2, library).guest_mapping is None
    with Snmpd(tmp_path) as agent:
        agent.mapping_file.write_text("\n".join(lines))
        text = poll_once(agent.port, V2, library).guest_mapping
    assert text == "\n".join(lines)
    assert mapping.parse(text).nics[299].name == "web299"


def test_a_recreated_interface_is_followed_and_a_renamed_one_is_reported(tmp_path):
    needs.root()
    with Host() as host:
        host.add("vif1.0")
        host.send("vif1.0", 100_000)
        with (
            Snmpd(tmp_path, namespace=host.dom0) as agent,
            host.dom0.entered(),
            Watch(target_for(agent.port, auth=V2, exclude=("lo",))) as watch,
        ):
            old_index = watch.rows()["vif1.0"].reading.hints.agent_index
            host.dom0.ip("link del vif1.0")
            host.add("vif1.0")
            host.add("vif2.0")
            host.send("vif1.0", 5000)
            moved = host.dom0.counters("vif1.0")["rx_bytes"]

            def settled():
                rows = {sample.device: sample.reading for sample in watch.step().samples}
                return "vif2.0" in rows and rows["vif1.0"].values[BYTES] == moved and rows

            rows = eventually(settled)
            assert list(rows) == ["vif1.0", "vif2.0"]
            assert rows["vif1.0"].hints.agent_index != old_index
            assert (watch.rx("vif1.0")["total"], watch.rx("vif1.0")["resets"]) == (moved, 1)

            host.dom0.ip("link set vif2.0 down", "link set vif2.0 name web2", "link set web2 up")
            poll = eventually(lambda: (poll := watch.step()).error and poll)
            assert "stopped counting vif2.0 when it was renamed to web2" in poll.error
            assert [sample.reading.values[BYTES] for sample in poll.samples] == [moved, None]
            agent.restart()
            assert list(watch.rows()) == ["vif1.0", "web2"]
