import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest

from countermon.config.model import Config
from countermon.errors import UserError
from countermon.web import client
from countermon.web.client import NoDaemon, fetch
from tests.web.rig import MUTUAL_TLS, TLS, Site, serving, users

REPORT = "/api/v1/interfaces"


@pytest.fixture(autouse=True)
def _no_credentials(monkeypatch):
    for name in (client.USER, client.PASSWORD, client.PASSWORD_FILE, client.CERT_FILE):
        monkeypatch.delenv(name, raising=False)


def report(server, path=None):
    return fetch(Config(listen_address=server.address, web_config_file=path), REPORT)


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # bound, so nobody else gets it, but not listening
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()


@pytest.mark.parametrize("host", ["", "0.0.0.0", "127.0.0.1"])
def test_a_wildcard_means_loopback_and_no_proxy_is_used(
    server, backend, monkeypatch, closed_port, host
):
    monkeypatch.setenv("http_proxy", "http://{}:{}".format(*closed_port))
    config = Config(listen_address=(host, server.address[1]))
    query = [("name", "a&b é"), ("interval", "5")]
    assert fetch(config, REPORT, query) == backend.document
    assert backend.asked == [(["a&b é"], 5_000_000_000)]


def test_nothing_listening_is_told_apart(closed_port, tmp_path):
    with pytest.raises(NoDaemon, match=str(closed_port[1])):
        fetch(Config(listen_address=closed_port, web_config_file=tmp_path / "absent"), REPORT)


def test_it_passes_tls_a_client_certificate_and_a_login(site, backend, monkeypatch):
    site.issue("client")
    (site.folder / "password").write_text("s3cret\n")
    path = site.config(MUTUAL_TLS + users(alice="s3cret", bob="other"))
    with serving(backend, path) as server:
        with pytest.raises(UserError, match="needs a login: set COUNTERMON_WEB_USER"):
            report(server, path)
        monkeypatch.setenv(client.USER, "bob")
        monkeypatch.setenv(client.PASSWORD_FILE, str(site.folder / "password"))
        with pytest.raises(UserError, match="needs a client certificate: set"):
            report(server, path)
        monkeypatch.setenv(client.CERT_FILE, str(site.folder / "client.crt"))
        monkeypatch.setenv(client.KEY_FILE, str(site.folder / "client.key"))
        with pytest.raises(UserError, match="refused the login") as refusal:
            report(server, path)
        assert "s3cret" not in str(refusal.value)
        monkeypatch.setenv(client.USER, "alice")
        assert report(server, path) == backend.document


def test_the_only_user_need_not_be_named(site, backend, monkeypatch):
    monkeypatch.setenv(client.PASSWORD, "pw")
    with serving(backend, path := site.config(users(alice="pw"))) as server:
        assert report(server, path) == backend.document


def test_a_refused_client_certificate_is_named_as_the_cause(site, tmp_path, monkeypatch):
    stranger = Site(tmp_path / "stranger")
    monkeypatch.setenv(client.CERT_FILE, str(stranger.folder / "server.crt"))
    monkeypatch.setenv(client.KEY_FILE, str(stranger.folder / "server.key"))
    path = site.config(MUTUAL_TLS)
    with serving(web_config_file=path) as server, pytest.raises(UserError, match="not accept the"):
        report(server, path)


def test_a_server_with_another_certificate_is_asked_nothing(site, backend, tmp_path):
    with serving(backend, Site(tmp_path / "other").config(TLS)) as server:
        with pytest.raises(UserError, match="does not show the certificate"):
            report(server, site.config(TLS))
        assert backend.asked == []


@pytest.mark.parametrize(
    ("served", "complaint"), [(TLS, "speaks TLS"), (users(a="b"), "needs a login")], ids=["", ""]
)
def test_a_web_config_that_only_the_daemon_knows_is_explained(site, served, complaint):
    with (
        serving(web_config_file=site.config(served)) as server,
        pytest.raises(UserError, match=f"{complaint}; name its web config"),
    ):
        report(server)


def test_a_web_config_that_the_daemon_has_not_read_is_explained(server, site):
    with pytest.raises(UserError, match="does not speak TLS"):
        report(server, site.config(TLS))


def test_a_daemon_that_hangs_times_out():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        config = Config(listen_address=deaf.getsockname())
        with pytest.raises(UserError, match=r"did not answer within 0\.2 s"):
            fetch(config, REPORT, timeout_seconds=0.2)


def test_dripping_an_answer_does_not_extend_its_time():
    def drip():
        with slow.accept()[0] as peer, suppress(OSError):
            while peer.send(b"H"):
                time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as slow:
        threading.Thread(target=drip, daemon=True).start()
        with pytest.raises(UserError, match=r"did not answer within 0\.2 s"):
            fetch(Config(listen_address=slow.getsockname()), REPORT, timeout_seconds=0.2)


@pytest.mark.parametrize("module", ["cli.check.daemon", "snmp_pass.columns"])
def test_the_commands_that_ask_load_no_server(module):
    script = f"import sys, countermon.{module}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "countermon.web.client" in loaded
    assert not {"tornado", "asyncio", "prometheus_client"} & loaded


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n",
        b"HTTP/1.0 200 OK\r\n\r\n<html>",
        b"HTTP/1.0 200 OK\r\n\r\n[]",
        b"HTTP/1.0 200 OK\r\n\r\n" + b"[" * 100_000,
        b'HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\n{"schema": 1}',
    ],
    ids=range(6),
)
def test_another_program_on_the_port_is_a_clear_error(answer):
    def serve():
        with other.accept()[0] as peer:
            peer.recv(4096)
            peer.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as other:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(UserError, match="whatever listens"):
            fetch(Config(listen_address=other.getsockname()), REPORT)
