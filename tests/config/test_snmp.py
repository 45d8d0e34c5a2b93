import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.config.load import load_file
from countermon.config.secret import Secret
from countermon.config.snmp.auth import Auth, auth_from_environment
from countermon.config.snmp.schema import AUTH_KEYS, TARGET_KEYS
from countermon.config.snmp.targets import SnmpTarget, parse_address
from countermon.errors import UserError
from tests.rigs.needs import ROOT

PAGE = ROOT / "docs" / "snmp.md"


@pytest.fixture
def load(tmp_path):
    def read(text):
        (tmp_path / "countermon.yml").write_text(text)
        return load_file(tmp_path / "countermon.yml").snmp

    return read


def with_auth(auth, target="name: x, address: h, auth: a"):
    return f"snmp:\n  auths:\n    a: {{{auth}}}\n  targets:\n    - {{{target}}}\n"


def test_every_key_of_a_target_is_read(load):
    keys = (
        'name: xen1, address: "[2001:db8::1]:1161", auth: a, interval: 5s, max_rate: 8Gbit, '
        'include: ["vif*"], exclude: ["*-emu"], timeout: 500ms, retries: 4, max_repetitions: 9, '
        "same_host: false, library: pysnmp"
    )
    assert load(with_auth("version: 1, community: 007", keys)).targets == (
        SnmpTarget(
            name="xen1",
            host="2001:db8::1",
            port=1161,
            auth=Auth(1, Secret("007")),
            interval_ns=5 * 10**9,
            max_bytes_per_second=10**9,
            include=("vif*",),
            exclude=("*-emu",),
            timeout_ns=5 * 10**8,
            retries=4,
            max_repetitions=9,
            same_host=False,
            library="pysnmp",
        ),
    )


def test_secrets_come_from_files_and_are_never_printed(load, tmp_path):
    (tmp_path / "one").write_text("s3cret-one\n")
    (tmp_path / "two").write_text("s3cret-two\r\n")
    config = load(
        with_auth(
            "version: 3, username: u, password_file: one, priv_password_file: two, "
            "auth_protocol: sha256, priv_protocol: AES256C, context_name: c"
        )
    )
    auth = config.targets[0].auth
    assert (auth.password.reveal(), auth.priv_password.reveal()) == ("s3cret-one", "s3cret-two")
    assert (auth.auth_protocol, auth.priv_protocol, auth.context_name) == ("SHA256", "AES256C", "c")
    assert "s3cret" not in repr(config)


def test_an_auth_as_snmp_exporters_generator_writes_it_is_understood(load):
    written = (
        "community: public, security_level: noAuthNoPriv, auth_protocol: MD5, priv_protocol: DES"
    )
    assert load(with_auth(written + ", version: 2")).targets[0].auth == Auth(2, Secret("public"))


def test_a_stated_security_level_overrules_the_passwords_given(load):
    keys = "version: 3, username: u, password: 12345678, priv_password: 12345678"
    auth = load(with_auth(keys + ", security_level: authNoPriv")).targets[0].auth
    assert (auth.password, auth.priv_password) == (Secret("12345678"), None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_auth("username: u, password: s3cret-word"), "need version 3"),
        (with_auth("version: 3"), "needs a username"),
        (with_auth("version: 3, username: u, password: s3cret"), "from 8 to 255 bytes"),
        (with_auth("version: 3, username: u, priv_password: s3cret-word"), "needs password"),
        (with_auth("version: 4"), "not one of"),
        (with_auth("community_file: absent"), "absent"),
        (with_auth("community: s3cret,\n community_file: countermon.yml"), "also given, on line 3"),
        (with_auth("", "auth: a"), "line 5: snmp.targets[0].address: is required"),
        (with_auth("", "name: local, address: h, auth: a"), "choose another name"),
        (with_auth("", "name: x, address: h, auth: s3cret"), "entry of snmp.auths (a)"),
        (with_auth("", "name: x, address: h"), "auth: is required"),
        (with_auth("", "name: x, address: s3cret@h, auth: a"), "not the address"),
        (with_auth("", "name: x, address: h, community: s3cret"), "go under `snmp.auths`"),
        (with_auth("", "name: x, address: h, auth: a, timeout: 1h"), "10ms to 30s"),
        (with_auth("") + "    - {name: x, address: g, auth: a}", "repeated from line 5"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_without_the_secret(load, text, message):
    with pytest.raises(UserError, match=r"line \d") as raised:
        load(text)
    assert message in str(raised.value)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("xen1.example.net", ("xen1.example.net", 161)),
        ("192.0.2.1:1161", ("192.0.2.1", 1161)),
        ("udp://192.0.2.1:161", ("192.0.2.1", 161)),
        ("udp6:[::1]:1161", ("::1", 1161)),
        ("2001:db8::161", ("2001:db8::161", 161)),
        ("[fe80::1%eth0]", ("fe80::1%eth0", 161)),
    ],
)
def test_addresses_are_read_as_people_write_them(text, expected):
    assert parse_address(text) == expected


@pytest.mark.parametrize("text", ["", "10.1", "h:0", "h:70000", "tcp://h:161", "a..b", "h:snmp"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(UserError):
        parse_address(text)


@given(st.text(alphabet="[]:.%/udp6a1-_ é\0", max_size=300))
def test_any_text_is_an_address_or_a_clear_error(text):
    with suppress(UserError):
        host, port = parse_address(text)
        assert host.isascii() and host in text and 0 < port < 65536


def test_credentials_can_come_from_the_environment():
    assert auth_from_environment({"HOME": "/root"}) is None
    given = {"VERSION": "3", "USERNAME": "u", "PASSWORD": "12345678", "AUTH_PROTOCOL": "sha"}
    auth = auth_from_environment({f"COUNTERMON_SNMP_{key}": text for key, text in given.items()})
    assert auth == Auth(3, username="u", auth_protocol="SHA", password=Secret("12345678"))
    with pytest.raises(UserError, match=r"COUNTERMON_SNMP_\*: version is not one of"):
        auth_from_environment({"COUNTERMON_SNMP_VERSION": "4"})


def test_the_manual_has_a_row_for_every_key_and_for_no_other():
    section = PAGE.read_text().partition("\n## Keys\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?`) \|", section, re.MULTILINE)
    documented = {key for cell in cells for key in re.findall("`(.*?)`", cell)}
    assert documented == {*TARGET_KEYS, *AUTH_KEYS}


def test_the_manuals_example_loads(load, tmp_path):
    (example,) = re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    for name in re.findall(r"_file: (\S+)", example):
        (tmp_path / name).write_text("a long password\n")
    assert [target.name for target in load(example).targets] == ["xen1", "switch1"]
