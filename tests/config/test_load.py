import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from countermon.config.load import SECTIONS, load_file
from countermon.config.model import Config, GuestPattern, Override, StaticGuest
from countermon.config.snmp.schema import AUTH_KEYS, TARGET_KEYS
from countermon.config.snmp.targets import SnmpTarget
from countermon.errors import UserError
from tests.rigs.needs import ROOT

SAMPLE = ROOT / "etc" / "countermon.yml"
PAGE = ROOT / "docs" / "configuration.md"
ALL_SECTIONS = SECTIONS | {"snmp.targets": TARGET_KEYS}

EVERY_KEY = """
interval: 10ms
max_rate: 10 Gbit/s
guest_key: UUID
state_dir: state
retention_months: 24
plans_file: plans.csv
host_name: xen7
sysfs: /host/sys
log_level: warn
interfaces:
  include: ["vif*", eth0]
  exclude: []
  overrides:
    - {match: "vif*", target: "xen?", width: 32, queues: 2, max_rate: 1Gbit}
    - {match: eth0}
guests:
  mapping_file: /run/names
  static:
    - device: vif1.0
      name: 007
      target: xen1
      nic: 1
      uuid: 6F1C0E52-8A3B-4C7D-9E10-2B4A6C8D0E1F
      mac: 00:16:3E:00:00:01
    - {device: vif1.0, name: no, uplink: true}
  patterns:
    - {match: 'tap(.)', name: vm, nic: '1', target: xen*}
web:
  listen_address: :9100
  config_file: tls/web.yml
  usage: False
snmp:
  auths:
    dom0: {version: 2, community: public}
  targets:
    - {name: xen1, address: "127.0.0.1:161", auth: dom0, interval: 10s}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "countermon.yml").write_text(text)
        return load_file(tmp_path / "countermon.yml", **options)

    return load


def test_every_key_reaches_its_field(load, tmp_path):
    config = load(EVERY_KEY)
    assert [(t.name, t.interval_ns) for t in config.snmp.targets] == [("xen1", 10_000_000_000)]
    uuid = "6f1c0e52-8a3b-4c7d-9e10-2b4a6c8d0e1f"
    assert config == Config(
        interval_ns=10_000_000,
        max_bytes_per_second=1_250_000_000,
        guest_key="uuid",
        state_dir=tmp_path / "state",
        retention_months=24,
        plans_file=tmp_path / "plans.csv",
        host_name="xen7",
        sysfs=Path("/host/sys"),
        log_level="warning",
        include=("vif*", "eth0"),
        exclude=(),
        overrides=(Override("vif*", "xen?", 32, 2, 125_000_000), Override("eth0")),
        guest_mapping_file=Path("/run/names"),
        static_guests=(
            StaticGuest("vif1.0", "007", "xen1", "1", uuid, "00:16:3e:00:00:01"),
            StaticGuest("vif1.0", "no", uplink=True),
        ),
        guest_patterns=(GuestPattern(re.compile("tap(.)", re.ASCII), "vm", "1", "xen*"),),
        listen_address=("", 9100),
        web_config_file=tmp_path / "tls" / "web.yml",
        web_usage="false",
        snmp=config.snmp,
    )
    for field in dataclasses.fields(Config):
        assert getattr(config, field.name) != getattr(Config(), field.name), field.name


def test_the_sample_and_an_empty_file_are_the_defaults(load):
    assert load_file(SAMPLE) == load("") == Config()


def test_the_sample_shows_every_key_and_its_examples_work(load):
    uncommented = re.sub(r"(?m)^(    )# ", r"\1", SAMPLE.read_text())
    config = load(uncommented)
    assert config.overrides and config.static_guests
    assert config.snmp.targets == (SnmpTarget("xen1"),)
    auths = yaml.safe_load(uncommented)["snmp"]["auths"]
    assert {key for auth in auths.values() for key in auth} == {
        key for key in AUTH_KEYS if not key.endswith("_file")
    }
    for section, keys in ALL_SECTIONS.items():
        shown = yaml.safe_load(uncommented)
        for name in filter(None, section.split(".")):
            shown = shown[name]
        assert set(shown[0] if isinstance(shown, list) else shown) == set(keys)


def test_the_manual_has_a_row_for_every_key():
    rows = set(re.findall(r"(?m)^\| `([\w.\[\]]+)` \|", PAGE.read_text().replace("[]", "")))
    wanted = {f"{name}.{key}".lstrip(".") for name, keys in ALL_SECTIONS.items() for key in keys}
    wanted |= {f"snmp.auths.NAME.{key}" for key in AUTH_KEYS}
    assert rows == wanted - {"interfaces", "guests", "web", "snmp"}


def test_the_examples_in_the_manual_load(load):
    examples = re.findall(r"(?s)```yaml\n(.*?)```", PAGE.read_text())
    assert examples
    for example in examples:
        assert load(example) != Config()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("interval: 9ms", "line 1: interval: '9ms' is out of range"),
        ("interval: 2h", "from 10ms to 1h"),
        ("max_rate: 25G", "like 600Mbit"),
        ("max_rate: 25bit", "from 1kbit to 100Tbit"),
        ("max-rate: 1Gbit", "did you mean 'max_rate'?"),
        ("guest_key: id", "auto, uuid, name, mac"),
        ("state_dir: ~/state", "write the path in full"),
        ("state_dir: ''", "expected a path"),
        ("poll:\n  interval: 1s", "did you mean 'interval'?"),
        ("interfaces:\ninclude: [eth0]", "line 2: 'include' is not a key here; it belongs under"),
        ("interfaces:\n  interval: 1s", "it belongs at the top level"),
        ("targets: []", "under `snmp:`"),
        ("interfaces: [eth0]", "found a list"),
        ("interfaces: {include: ['^vif.*']}", "regular expression"),
        (f"interfaces: {{include: [{'a,' * 1001}]}}", "limit of 1000"),
        ("interfaces: {overrides: [{width: 32}]}", "overrides[0].match: is required"),
        ("interfaces: {overrides: [{match: a, width: 16}]}", "from 32 to 64"),
        ("interfaces: {overrides: [{match: a, target: xen9}]}", "no target is called 'xen9'"),
        ("guests: {static: [{device: a, name: b, target: xen9}]}", "no target is called"),
        ("guests: {static: [{device: a, name: b, mac: 00163e}]}", "like 00:16:3e"),
        ('guests: {static: [{device: a, name: "b\\n"}]}', "printable"),
        ("guests:\n static:\n - {device: a, name: b}\n - {device: a, name: c}", "on line 3"),
        ("web: {listen_address: 19232}", "like 127.0.0.1:19232"),
        ("web:\n  listen_address: [::1]:19232", "quotes"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_refused_with_its_fix(load, text, words):
    with pytest.raises(UserError, match=re.escape(words)):
        load(text)


def test_a_name_may_hold_the_joiners_of_emoji_and_of_persian(load):
    assert load("host_name: a\u200d\u200cb").host_name == "a\u200d\u200cb"


def test_a_command_that_polls_no_agent_needs_none_of_the_secrets(load):
    text = EVERY_KEY.replace("community: public", "community_file: absent")
    assert load(text, with_snmp=False).host_name == "xen7"
    with pytest.raises(UserError, match="cannot read"):
        load(text)


def test_settings_that_come_from_no_file_load_neither_yaml_nor_voluptuous():
    code = (
        "import sys, countermon.cli.run, countermon.config.model, countermon.web.config\n"
        "from countermon.config.snmp.auth import auth_from_environment\n"
        "auth_from_environment({'COUNTERMON_SNMP_VERSION': '1'})\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"yaml", "voluptuous"} & set(loaded)


def loads_or_says_where(folder, data):
    file = folder / "fuzzed.yml"
    file.write_bytes(data)
    try:
        assert isinstance(load_file(file), Config)
    except UserError as error:
        assert re.match(rf"{re.escape(str(file))}, line \d+: \S", str(error))


SYNTAX = [*"[]{},:-?#&*!|>'\"%@\\\t\n\r \0\x85\ufeff~", ": ", "<<: ", "&a ", "*a", "---", "!!map "]
EDITS = st.tuples(st.integers(0, len(EVERY_KEY)), st.integers(0, 12), st.sampled_from(SYNTAX))


@given(st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_config_loads_or_says_where_it_is_wrong(tmp_path_factory, edits):
    text = EVERY_KEY
    for start, length, inserted in edits:
        text = text[:start] + inserted + text[start + length :]
    loads_or_says_where(tmp_path_factory.getbasetemp(), text.encode())


@given(st.binary() | st.lists(st.sampled_from(SYNTAX)).map(lambda parts: "".join(parts).encode()))
def test_any_bytes_load_or_say_where_they_are_wrong(tmp_path_factory, data):
    loads_or_says_where(tmp_path_factory.getbasetemp(), data)


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


ANY_VALUE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


@given(st.data(), ANY_VALUE)
def test_any_value_under_any_key_loads_or_says_where_it_is_wrong(tmp_path_factory, data, value):
    tree = yaml.safe_load(EVERY_KEY)
    parent, key = data.draw(st.sampled_from(list(places(tree))))
    parent[key] = value
    loads_or_says_where(tmp_path_factory.getbasetemp(), yaml.safe_dump(tree).encode())
