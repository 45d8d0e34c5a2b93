"""`--url` and `--hosts`, against real web servers that run the real child processes."""

import json
import random
import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest

from countermon.web import remote
from tests.rigs import needs
from tests.rigs.network import Namespace
from tests.rigs.processes import free_port
from tests.store.rig import DAY, MARCH, SLOT, ask, cli, event, sent, span, write
from tests.web.rig import MUTUAL_TLS, TLS, FakeBackend, Site, serving, users

SLOTS = random.Random(4).sample(range(10**9), 1000)
MOVE = 400


def url_of(server, scheme="http"):
    return f"{scheme}://127.0.0.1:{server.address[1]}"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """web1 moves from xen1 to xen2 in March, and has traffic in the months around it."""
    folder = tmp_path_factory.mktemp("fleet")
    march = [span("web1", MARCH + n * SLOT, amount) for n, amount in enumerate(SLOTS)]
    before, after = (
        [span("web1", MARCH + day * DAY, 1) for day in days]
        for days in (range(-90, 0), range(31, 90))
    )
    now = MARCH + 90 * DAY
    return [
        write(folder / "xen1", before + march[:MOVE], events=[event(MARCH - 80 * DAY)], now=now),
        write(folder / "xen2", march[MOVE:] + after, host="xen2", events=[event(MARCH)], now=now),
    ]


@pytest.fixture(scope="module")
def urls(stores):
    with ExitStack() as stack:
        yield [url_of(stack.enter_context(serving(FakeBackend(state_dir=s)))) for s in stores]


@pytest.fixture
def hosts(urls, tmp_path):
    """As Notepad saves it."""
    text = f"# our fleet\r\n{urls[0]}/  # rack 1\r\n\r\n {urls[1].upper()}\r\n{urls[0]}"
    (tmp_path / "hosts").write_text(text, encoding="utf-16")
    return f"--hosts={tmp_path / 'hosts'}"


def test_a_migrated_guest_has_its_true_total_and_percentile(stores, hosts):
    result = ask("usage", [], hosts, "--month=2024-03", "--json")
    (row,) = json.loads(result.out)["usage"]
    assert (row["sent_bytes"], row["hosts"]) == (sum(SLOTS), ["xen1", "xen2"])
    assert row["sent_p95_bits_per_second"] == pytest.approx(sorted(SLOTS)[949] * 8 / 300, abs=0.01)
    assert result == ask("usage", stores, "--month=2024-03", "--json")


@pytest.mark.parametrize("command", ["usage", "events"])
def test_urls_and_folders_mix_and_a_store_counts_once(stores, urls, command):
    flags = "--to=2024-03-20", "--csv"
    mixed = ask(command, stores[1], f"--url={urls[0]}", f"--url={urls[1]}", *flags)
    assert mixed == ask(command, stores, *flags) and "web1" in mixed.out


def test_a_warning_names_the_url(urls):
    assert f"the store of xen1 ({urls[0]}) ends at" in ask("usage", [], f"--url={urls[0]}").err


@contextmanager
def answering(*replies):
    """Gives each connection the next reply. None is silence."""

    def serve():
        for reply in replies:
            with listener.accept()[0] as client:
                client.recv(4096)
                client.recv(1) if reply is None else client.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def reply(status, body=b"", length=None, kind="application/vnd.sqlite3"):
    head = f"HTTP/1.1 {status} X\r\nContent-Type: {kind}\r\nConnection: close\r\n"
    return f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body


def test_every_host_that_fails_is_named_and_there_is_no_bill(urls, monkeypatch):
    monkeypatch.setattr(remote, "FIRST_ANSWER_SECONDS", 1)
    monkeypatch.setattr(remote, "BUSY_PAUSES_SECONDS", [0])
    ready = reply(200)
    replies = {
        "did not answer in time": [None],
        "gave no whole HTTP response": [ready, reply(200, b"SQLite", length=99)],
        "is damaged": [ready, reply(200, b"not SQLite")],
        "is not a countermon daemon": [ready, reply(200, b"<p>", kind="text/html")],
        "does not serve its store": [ready, reply(404)],
        "answered 302": [ready, reply(302)],
        "answered 503: still busy": [ready, reply(503), reply(503, b"still busy")],
    }
    with ExitStack() as stack:
        bad = {stack.enter_context(answering(*each)): text for text, each in replies.items()}
        dead = f"http://127.0.0.1:{free_port()}"
        result = ask("usage", [], *(f"--url={url}" for url in (urls[0], dead, *bad)), "--csv")
    assert (result.code, result.out) == (3, "")
    assert f"cannot read {dead}: Connection refused" in result.err and urls[0] not in result.err
    for url, text in bad.items():
        assert f"{url} {text}" in result.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# none yet\n", "lists no URL"),
        ("\nxen1:19232\n", "line 2 of"),
        ("ftp://127.0.0.1", "write it like https://"),
        ("http://127.0.0.1:99999", "write it like https://"),
        ("http://127.0.0.1:1 http://127.0.0.1:2", "write it like https://"),
        ("http://me:hunter2@127.0.0.1:1", "cannot hold a login"),
        ("http://me:hunter2#x@127.0.0.1:1", "line 1 of"),
    ],
)
def test_a_bad_hosts_file_is_refused(tmp_path, text, message):
    (tmp_path / "hosts").write_text(text)
    result = cli("usage", "--hosts", tmp_path / "hosts")
    assert result.code == 3 and message in result.err and "hunter2" not in result.err


def test_tls_a_login_and_a_client_certificate(stores, tmp_path, monkeypatch):
    site = Site(tmp_path / "site")
    site.issue("panel")
    config = site.config(MUTUAL_TLS + users(panel="pw"))
    monkeypatch.setenv("COUNTERMON_WEB_USER", "panel")
    with serving(FakeBackend(state_dir=stores[0]), config) as server:
        flags = f"--url={url_of(server, 'https')}", "--month=2024-03"
        monkeypatch.setenv("COUNTERMON_WEB_KEY_FILE", str(site.folder / "panel.key"))
        assert "speaks TLS" in ask("usage", [], f"--url={url_of(server)}").err
        for variable, value in [
            ("COUNTERMON_WEB_CA_FILE", site.folder / "ca.crt"),
            ("COUNTERMON_WEB_CERT_FILE", site.folder / "panel.crt"),
            ("COUNTERMON_WEB_PASSWORD", "pw"),
        ]:
            result = ask("usage", [], *flags)
            assert result.code == 3 and variable in result.err
            monkeypatch.setenv(variable, str(value))
        assert sent([], *flags) == {"web1": sum(SLOTS[:MOVE])}


def test_a_certificate_for_another_name_is_refused(tmp_path, monkeypatch):
    site = Site(tmp_path / "site")
    site.issue("server", dns="xen9.example")
    monkeypatch.setenv("COUNTERMON_WEB_CA_FILE", str(site.folder / "ca.crt"))
    with serving(web_config_file=site.config(TLS)) as server:
        result = cli("usage", f"--url=https://localhost:{server.address[1]}")
    assert result.code == 3 and "Hostname mismatch" in result.err


def test_without_tls_a_login_goes_to_loopback_alone(stores, tmp_path, monkeypatch):
    needs.root()
    needs.program("ip")
    monkeypatch.setenv("COUNTERMON_WEB_USER", "panel")
    monkeypatch.setenv("COUNTERMON_WEB_PASSWORD", "pw")
    config = Site(tmp_path / "site").config(users(panel="pw"))
    with Namespace() as network, network.entered():
        network.ip("address add 192.0.2.1/32 dev lo")
        with serving(FakeBackend(state_dir=stores[0]), config, "0.0.0.0") as server:
            assert cli("events", f"--url={url_of(server)}").code == 0
            result = cli("events", f"--url=http://192.0.2.1:{server.address[1]}")
    assert result.code == 3 and "only over TLS or to loopback" in result.err


def test_a_backup_of_one_url_is_a_file_and_is_guarded(stores, urls, tmp_path):
    file = tmp_path / "xen1.db"
    assert "the store of xen1" in cli("backup", file, "--url", urls[0]).out
    assert sent(file) == {"web1": 90 + sum(SLOTS[:MOVE])}
    kept = file.read_bytes()
    with serving(FakeBackend(state_dir=stores[1], web_usage="false")) as server:
        result = cli("backup", file, "--url", url_of(server))
    assert result.code == 3 and "web.usage" in result.err
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], kept)


def test_several_hosts_get_a_file_each_though_one_is_down(stores, urls, tmp_path):
    dead, folder = f"http://127.0.0.1:{free_port()}", tmp_path / "backups"
    result = cli("backup", folder, "--url", dead, "--url", urls[1], "--state.dir", stores[0])
    assert result.code == 3 and f"1 of 3 backups failed: cannot read {dead}" in result.err
    files = sorted(folder.iterdir())
    assert [file.name for file in files] == [f"127.0.0.1_{urls[1].split(':')[2]}.db", "xen1.db"]
    assert sent(files, "--month=2024-03") == {"web1": sum(SLOTS)}


def test_a_statement_has_both_hosts_bytes_and_no_address(hosts):
    flags = "web1", "--month=2024-03", "--output=-"
    page = ask("statement", [], hosts, *flags).out
    assert f"{sum(SLOTS) / 1e9:.2f}" in page and "127.0.0.1" not in page
