import codecs
import os
import resource
from dataclasses import asdict, dataclass

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from countermon.config import secret
from countermon.config.nodes import text
from countermon.config.schema import boolean, integer, list_of, parsed, patterns, read_file, section
from countermon.config.secret import Secret
from countermon.config.snmp.schema import AUTH, AUTH_KEYS
from countermon.errors import UserError
from countermon.units import parse_duration_ns
from tests.rigs.processes import countermon

KEYS = {
    "name": text,
    "port": integer(1, 65535),
    "tls": boolean,
    "interval": parsed(parse_duration_ns),
    "tags": patterns,
    "password": AUTH_KEYS["password"],
    "password_file": AUTH_KEYS["password_file"],
}
LOGIN = section(KEYS, has_secrets=True)


@pytest.fixture
def read(tmp_path):
    def read(content, schema=LOGIN):
        file = tmp_path / "test.yml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_file(file, schema)

    return read


def refusal(read, content, schema=LOGIN):
    with pytest.raises(UserError) as caught:
        read(content, schema)
    return str(caught.value)


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.replace("\n", "  \r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace(": ", ":\t").replace("\n", "\t# note\n").encode(),
        lambda text: f"---\n{text}...".encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, save):
    text = "name: café\nport: 99\ntls: yes\ninterval: 2\ntags: [a, b]\npassword: x y\n"
    values = ["café", 99, True, 2 * 10**9, ("a", "b"), Secret("x y")]
    assert list(read(save(text)).values()) == values


@pytest.mark.parametrize("content", [b"", b"\n", codecs.BOM_UTF8, b"# nothing\n", b"---\n", b"{}"])
def test_an_empty_file_gives_the_defaults(read, content):
    assert read(content) == {}


@pytest.mark.parametrize("typed", ["no", "0123", "1e3", "12:30", "2026-13-45", "1.10", "=", "0x"])
def test_text_stays_as_typed_where_yaml_would_see_a_number(read, typed):
    assert read(f"password: {typed}")["password"].reveal() == typed


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("name: a\nintervall: 1s", 2, "did you mean 'interval'?"),
        ("Name: a", 1, "did you mean 'name'?"),
        ("zzz: 1", 1, "the keys here are name, port"),
        ("port: 1\nname: a\n'port': 2", 3, "'port' is repeated from line 1"),
        ("\nport: many", 2, "port: expected a whole number from 1 to 65535"),
        ("port: 0161", 1, "whole number"),
        ("port: true", 1, "whole number"),
        ("port:", 1, "has no value"),
        ("tls: 1", 1, "true or false"),
        ("name: [a]", 1, "found a list"),
        ("tags: a, b", 1, "written [a, b]"),
        ("tags:\n  - a\n  - {b: c}", 3, "tags[1]: expected a single value"),
        ("tags:\n  # - a", 1, "write [] for none"),
        ("tags: [*]", 1, 'needs quotes, like "*"'),
        ("tags: [\u201ca\u201d]", 1, "curly quote"),
        ("tags: [a\nname: b\nport: 1", 1, "lacks a comma or its ]"),
        ("interval: 5M", 1, "like 200ms"),
        ("name: a\ntags:\n\t- a", 3, "use spaces"),
        ("name: a\nport:1\ntls: no", 2, "space after the colon"),
        ("name:\xa0a\nport: 1", 1, "no-break space"),
        ("```yaml\nport: 1\n```", 1, "remove the ```"),
        ("port=1", 1, "key: value"),
        ("name: a\n  port: 1", 2, "indentation"),
        ("name: 'a\nport: 1\n", 1, "quote is not closed"),
        ("name: a\n---\nport: 1", 2, "second document"),
        ("name: !!python/object/apply:os.getpid []", 1, "starts with !"),
        ("tags: &loop [*loop]", 1, "inside its own anchor"),
        ('name: "\\U99999999"', 1, "escape"),
        ('name: "\\ud800"', 1, "escape"),
        ("name: a\n# caf\xe9".encode("latin-1"), 2, "save the file as UTF-8"),
        ("name: a".encode("utf-16-le"), 1, "save the file as UTF-8"),
        ("name: é\n\nport: \0".encode("utf-16"), 3, "control character"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_fix(read, content, line, words):
    message = refusal(read, content)
    assert f"test.yml, line {line}: " in message
    assert words in message


def test_an_error_in_a_merged_key_names_the_line_where_it_is_written(read):
    content = "- name: a\n- <<:\n    name: b\n    port: many\n  tls: on"
    assert "line 4: [1].port: expected" in refusal(read, content, list_of(LOGIN))


def test_null_asks_for_the_default(read):
    assert read("name: null\ntags: ~") == {}


def test_anchors_merge_and_the_nearer_key_wins(read):
    text = "- &a {port: 1, name: a}\n- &b {port: 2, tls: on}\n- {<<: [*a, *b], name: c}"
    assert read(text, list_of(LOGIN))[2] == {"name": "c", "port": 1, "tls": True}


def test_a_pyyaml_built_without_libyaml_serves_too(read, monkeypatch):
    monkeypatch.delattr(yaml, "CSafeLoader")
    assert read("name: café\r\nport: 99".encode("utf-16")) == {"name": "café", "port": 99}
    assert "line 2: not valid YAML: a tab" in refusal(read, "tags:\n\t- a")
    for escape in ("U99999999", "ud800"):
        assert "no character" in refusal(read, f'name: "\\{escape}"')


@pytest.mark.parametrize(
    "form",
    [
        "password: *{}",
        "password: !{}",
        "password: &{}",
        "password: @{}",
        "password: '{}",
        'password: "\\q{}"',
        "password: [{}]",
        "password: {{{}}}",
        "password: a: {}",
        "password {}: x",
        "password:{}",
        "password=x{}: y",
        "pasword: {}",
        "{{password:{}}}",
        "{{password: a,{}}}",
        "{{password: a,{}: b}}",
        "password: {0}\npassword: {0}",
        "password: {}\npassword_file: x",
        "version: 3\n  password:{}",
        "password: {}\x01",
    ],
)
def test_a_mistyped_secret_is_not_repeated(read, form):
    assert "hunter2" not in refusal(read, form.format("hunter2"), AUTH)


@given(st.text("*&!%@`[]{}|>'\"\\:,#?- \tx", max_size=3), st.text("[]{}'\"\\:,# x", max_size=3))
def test_no_punctuation_round_a_secret_brings_it_into_an_error(tmp_path_factory, before, after):
    file = tmp_path_factory.getbasetemp() / "punctuation.yml"
    for form in ("name: a\npassword: {}\nport: 1", "{{name: a, password: {}, port: 1}}"):
        file.write_text(form.format(f"{before}hunter2{after}"))
        try:
            shown = repr(read_file(file, LOGIN))
        except UserError as error:
            shown = str(error)
        assert "hunter2" not in shown


def test_a_secret_cannot_be_printed():
    @dataclass
    class Auth:
        password: Secret

    auth = Auth(Secret("hunter2"))
    assert "hunter2" not in f"{auth} {auth.password} {auth.password!r} {asdict(auth)}"
    assert auth == Auth(Secret("hunter2")) != Auth(Secret("hunter3"))


@pytest.mark.parametrize("content", [b" a b", b" a b\n", codecs.BOM_UTF8 + b" a b\r\n"])
def test_a_secret_file_is_beside_the_config_and_loses_only_its_line_end(read, tmp_path, content):
    (tmp_path / "key").write_bytes(content)
    assert read("password_file: key")["password_file"].reveal() == " a b"


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"\n", "is empty"), ("ab".encode("utf-16"), "UTF-8"), (b"x" * 70_000, "limit of 64 KiB")],
    ids=["empty", "utf-16", "large"],
)
def test_an_unusable_secret_file_is_named(read, tmp_path, content, words):
    (tmp_path / "key").write_bytes(content)
    message = refusal(read, "\npassword_file: key")
    assert f"line 2: password_file: {tmp_path}/key" in message
    assert words in message


def test_a_credential_comes_from_systemd_or_else_from_where_root_finds_it(
    read, tmp_path, monkeypatch
):
    for folder in ("given", "store"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "key").write_text(folder)
    monkeypatch.setattr(secret, "CREDENTIAL_FOLDERS", (tmp_path / "stopped", tmp_path / "store"))
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "given"))
    assert read("password_file: $CREDENTIALS_DIRECTORY/key")["password_file"].reveal() == "given"
    monkeypatch.delenv("CREDENTIALS_DIRECTORY")
    assert read("password_file: ${CREDENTIALS_DIRECTORY}/key")["password_file"].reveal() == "store"
    assert "LoadCredential=other" in refusal(read, "password_file: $CREDENTIALS_DIRECTORY/other")


def test_what_is_no_config_file_is_one_clear_line(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, words in [("absent", "No such file"), (".", "Is a directory"), ("pipe", "a pipe")]:
        with pytest.raises(UserError, match=f"cannot read {tmp_path}.*{words}"):
            read_file(tmp_path / name, LOGIN)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60)
)
PAST_A_LIMIT = {
    "size": ("#" * (2**20 + 1), "limit of 1024 KiB"),
    "brackets": ("[" * 1_000_000, "limit of 16 levels"),
    "dashes": ("- " * 500_000, "limit of 16 levels"),
    "aliases": (LAUGHS, "aliases expanded"),
    "long aliases": (f"[&a {'x' * 100_000}{', *a' * 50_000}]", "aliases expanded"),
    "values": (f"[{'a,' * 500_000}]", "limit of 100,000 values"),
    "directives": ("".join(f"%TAG !{n}! x\n" for n in range(60_000)) + "---", "limit of 100 %TAG"),
    "mistakes": (f"guests: {{static: [{'a,' * 99_000}]}}", "static[0]: expected"),
    "key": (f"? {'k' * 100_000}\n: 1", "limit of 256 characters"),
}


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_under_a_cap_on_memory_and_cpu(tmp_path, kind):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (300 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    content, words = PAST_A_LIMIT[kind]
    (tmp_path / "big.yml").write_text(content)
    done = countermon("check-config", tmp_path / "big.yml", preexec_fn=cap)
    assert done.returncode == 3
    assert words in done.stderr
    assert len(done.stderr) < 400
