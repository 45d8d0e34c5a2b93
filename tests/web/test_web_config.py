from contextlib import suppress

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from hypothesis import given
from hypothesis import strategies as st

from countermon.config import web_schema
from countermon.errors import UserError
from countermon.web.config import WebConfig
from countermon.web.tls import load_web_config
from tests.rigs.needs import ROOT
from tests.web.rig import MUTUAL_TLS, TLS, users

KEYS = [*web_schema.TOP_KEYS, *web_schema.TLS_KEYS, *web_schema.HTTP_KEYS, *web_schema.HEADERS]


def test_paths_are_relative_to_the_file(site, monkeypatch):
    path = site.config(MUTUAL_TLS)
    monkeypatch.chdir("/")
    assert load_web_config(path).tls.client_ca_file == site.folder / "ca.crt"


def test_an_empty_file_means_plain_http(site):
    assert load_web_config(site.config("# nothing yet\n")) == WebConfig()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("tls_server_config:\n  cert_file: server.crt\n", "key_file: is required"),
        ("tls_server_config:\n  key_file: server.key\n", "cert_file: is required"),
        ("tls_server_config:\n", "cert_file: is required"),
        ("tls_server_config:\ncert_file: server.crt\n", "indent it"),
        ("tls_config: {}\n", "did you mean 'tls_server_config'"),
        ("rate_limit: {burst: 1}\n", "does not support"),
        (TLS + "  cipher_suites: [TLS_AES_128_GCM_SHA256]\n", "line 4.*does not support"),
        (TLS + "  key: hunter2\n", "use key_file"),
        (TLS + "  client_ca_file: ca.crt\n", "needs `client_auth_type"),
        (TLS + "  client_auth_type: RequireAndVerifyClientCert\n", "needs client_ca_file"),
        (TLS + "  client_auth_type: RequireAnyClientCert\n", "is not one of"),
        (TLS + "  client_allowed_sans: [a]\n", "needs `client_auth_type"),
        (MUTUAL_TLS + "  client_allowed_sans: []\n", "is empty"),
        (TLS + "  min_version: TLS10\n", "is not one of TLS12, TLS13"),
        (TLS + "  min_version: TLS13\n  max_version: TLS12\n", "below min_version"),
        (TLS.replace("server.crt", "absent.crt"), "absent.crt: No such file"),
        (TLS.replace("server.crt", "."), "is not a file"),
        (TLS.replace("server.crt", "a" * 300), "too long"),
        (TLS.replace("server.crt", "web.yml"), "PEM"),
        (TLS.replace("server.key", "ca.key"), "does not belong to"),
        (MUTUAL_TLS.replace("ca.crt", "ca.key"), "holds no PEM certificate"),
        ("basic_auth_users:\n  alice: hunter2\n", "not a bcrypt hash"),
        ("basic_auth_users:\n  alice:hunter2\n", "space after each colon"),
        ("basic_auth_users:\n  alice:\n", "has no value"),
        ("basic_auth_users:\nalice: hunter2\n", "unknown key 'alice'"),
        (users(alice="x").replace("$04$", "$31$"), "cost must be"),
        ("http_server_config: {http2: true}\n", "does not support HTTP/2"),
        ("http_server_config: {headers: {Server: x}}\n", "unknown key"),
        ("http_server_config: {headers: {X-Frame-Options: x}}\n", "is not one of"),
        ('http_server_config: {headers: {X-XSS-Protection: "a\\r\\nB: c"}}\n', "one line"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_config_that_cannot_be_honoured_is_refused(site, text, complaint):
    with pytest.raises(UserError, match=complaint) as refusal:
        load_web_config(site.config(text))
    assert "hunter2" not in str(refusal.value)


def test_an_encrypted_key_is_refused_without_a_prompt(site):
    file = site.folder / "server.key"
    file.write_bytes(
        serialization.load_pem_private_key(file.read_bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"x"),
        )
    )
    with pytest.raises(UserError, match="is encrypted"):
        load_web_config(site.config(TLS))


def test_hashes_are_not_shown(site):
    assert "$2b$" not in repr(load_web_config(site.config(users(alice="x"))))


def test_any_document_loads_or_is_refused_clearly(site):
    words = ["server.crt", "ca.crt", "TLS13", "RequireAndVerifyClientCert", "deny"]
    leaves = (
        st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.sampled_from(words)
    )
    values = leaves | st.lists(leaves, max_size=2)

    def section(keys, inner=values):
        return st.dictionaries(st.sampled_from(list(map(str, keys))), inner, max_size=3)

    whole_pair = {"cert_file": "server.crt", "key_file": "server.key"}
    sections = {
        "tls_server_config": section(web_schema.TLS_KEYS).map(whole_pair.__or__) | values,
        "http_server_config": section(web_schema.HTTP_KEYS, section(web_schema.HEADERS) | values),
        "basic_auth_users": st.dictionaries(leaves, values, max_size=2) | values,
    }

    @given(st.fixed_dictionaries({}, optional=sections))
    def loads(document):
        with suppress(UserError):
            loaded = load_web_config(site.config(yaml.safe_dump(document)))
            assert bool(loaded.tls) == (document.get("tls_server_config") is not None)

    loads()


@pytest.mark.parametrize("key", [str(key) for key in KEYS])
def test_every_key_is_in_the_manual(key):
    assert f"`{key}`" in (ROOT / "docs/web.md").read_text()
