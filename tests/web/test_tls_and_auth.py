import logging
import os
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import bcrypt
import pytest

from countermon.errors import UserError
from tests.web.rig import (
    MUTUAL_TLS,
    ROUTES,
    TLS,
    Site,
    ask,
    connect,
    get,
    login,
    raw,
    serving,
    users,
)


def shown_certificate(server, site):
    connection = connect(server, site.trust())
    connection.connect()
    with connection.sock:
        return connection.sock.getpeercert(binary_form=True)


def test_auth_covers_every_route_and_hides_which_exist(site):
    with serving(web_config_file=site.config(TLS + users(alice="s3cret"))) as server:
        connection = connect(server, site.trust())
        for path in [*ROUTES, "/absent"]:
            refused = ask(connection, path)
            assert refused.status == 401
            assert refused.headers["WWW-Authenticate"].startswith("Basic")
        assert {ask(connection, path, login("alice", "s3cret")).status for path in ROUTES} == {200}


def test_only_a_users_own_password_admits(site):
    long = "é:" * 40
    with serving(web_config_file=site.config(users(alice="one", bob=long))) as server:
        assert get(server, headers=login("alice", "one")).status == 200
        assert get(server, headers=login("bob", long)).status == 200
        wrong = [("bob", "one"), ("eve", "one"), ("alice", ""), ("alice", "one\0"), ("", "")]
        for _ in range(2):  # the second time from memory
            assert {get(server, headers=login(*pair)).status for pair in wrong} == {401}
        for header in ("Basic", "Basic !!", "Basic YWxpY2U=", "Bearer YWxpY2U6b25l", "Basic é"):
            assert get(server, headers={"Authorization": header}).status == 401


def test_a_hash_in_htpasswds_own_spelling_is_accepted(site):
    with serving(web_config_file=site.config(users(a="b").replace("$2b$", "$2y$"))) as server:
        assert get(server, headers=login("a", "b")).status == 200


def test_a_password_is_hashed_once_and_hashing_stalls_nobody_else(site, monkeypatch):
    hashed, guessing, go = [], threading.Event(), threading.Event()
    checkpw = bcrypt.checkpw

    def watched(password, stored):
        hashed.append(password)
        if password == b"guess":
            guessing.set()
            go.wait(30)
        return checkpw(password, stored)

    monkeypatch.setattr(bcrypt, "checkpw", watched)
    path = site.config(users(alice="right"))
    with serving(web_config_file=path) as server, ThreadPoolExecutor() as pool:
        assert get(server, headers=login("alice", "right")).status == 200
        guess = pool.submit(get, server, headers=login("alice", "guess"))
        assert guessing.wait(30)
        server.reload(path)
        assert {get(server, headers=login("alice", "right")).status for _ in range(5)} == {200}
        assert not guess.done()
        go.set()
        assert guess.result().status == get(server, headers=login("alice", "guess")).status == 401
    assert hashed == [b"right", b"guess"]


def test_plain_http_on_the_tls_port_is_told_so(site):
    with serving(web_config_file=site.config(TLS)) as server:
        response = get(server)
        assert response.status == 400
        assert b"HTTPS" in response.body


def test_a_client_certificate_must_come_from_the_ca(site, tmp_path):
    stranger = Site(tmp_path / "stranger")
    for issuer in (site, stranger):
        issuer.issue("client")
    with serving(web_config_file=site.config(MUTUAL_TLS)) as server:
        assert get(server, tls=site.trust(site.folder / "client")).status == 200
        for refused in (site.trust(), site.trust(stranger.folder / "client")):
            with pytest.raises(ssl.SSLError, match="ALERT"):
                get(server, tls=refused)


def test_failed_handshakes_and_bad_requests_are_not_logged(site, caplog):
    caplog.set_level(logging.INFO)
    with serving(web_config_file=site.config(MUTUAL_TLS)) as server:
        raw(server, b"\x16\x03\x01\x00\x02no")
        with pytest.raises(ssl.SSLError):
            get(server, tls=site.trust())
        server.reload(site.config(users(alice="s3cret")))
        raw(server, b"GET / HTTP/1.1\r\nAuthorization: Basic s3cret\0\r\n\r\n")
        raw(server, b"GET /?s3cret\r\n\r\n")
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("allowed", "status"), [("prometheus.example", 200), ("'::1'", 200), ("other.example", 403)]
)
def test_client_allowed_sans_are_enforced(site, allowed, status):
    site.issue("client", dns="prometheus.example")
    path = site.config(f"{MUTUAL_TLS}  client_allowed_sans: [{allowed}]\n")
    with serving(web_config_file=path) as server:
        assert get(server, tls=site.trust(site.folder / "client")).status == status


def test_min_version_is_enforced(site):
    old = site.trust()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    with serving(web_config_file=site.config(TLS)) as server:
        assert get(server, tls=old).status == 200
        server.reload(site.config(TLS + "  min_version: TLS13\n"))
        with pytest.raises(ssl.SSLError):
            get(server, tls=old)


def test_a_renewed_certificate_is_used_once_both_files_are_there(site, caplog):
    first = site.issue("server")
    with serving(web_config_file=site.config(TLS)) as server:
        assert shown_certificate(server, site) == first
        second = site.issue("next")
        os.replace(site.folder / "next.crt", site.folder / "server.crt")
        assert shown_certificate(server, site) == shown_certificate(server, site) == first
        assert caplog.text.count("does not belong to") == 1
        os.replace(site.folder / "next.key", site.folder / "server.key")
        assert shown_certificate(server, site) == second


def test_a_reload_binds_connections_that_are_open_already(site):
    with serving(web_config_file=site.config(users(alice="old"))) as server:
        connection = connect(server)
        assert ask(connection, headers=login("alice", "old")).status == 200
        server.reload(site.config(users(alice="new")))
        assert ask(connection, headers=login("alice", "old")).status == 401
        server.reload(site.config(TLS))
        with pytest.raises(ConnectionError):
            ask(connection)
        assert get(server, tls=site.trust()).status == 200
        server.reload(None)
        assert get(server).status == 200


def test_a_bad_reload_leaves_the_old_config_in_force(site):
    with serving(web_config_file=site.config(TLS + users(alice="pw"))) as server:
        with pytest.raises(UserError, match=r"absent\.key"):
            server.reload(site.config(TLS.replace("server.key", "absent.key")))
        assert get(server, tls=site.trust()).status == 401
        assert get(server, tls=site.trust(), headers=login("alice", "pw")).status == 200


def test_a_web_config_that_protects_nothing_is_warned_of(site, caplog):
    with serving(web_config_file=site.config("")) as server:
        assert get(server).status == 200
    assert "neither TLS nor logins" in caplog.text


def test_configured_headers_join_or_replace_the_defaults(site):
    text = "http_server_config:\n  headers: {X-Frame-Options: deny, Content-Security-Policy: a}\n"
    with serving(web_config_file=site.config(text)) as server:
        headers = get(server, "/").headers
    assert headers["X-Frame-Options"] == "deny"
    assert headers.get_all("Content-Security-Policy") == ["a"]
    assert headers["X-Content-Type-Options"] == "nosniff"
