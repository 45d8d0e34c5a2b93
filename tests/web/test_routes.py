import gzip
import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.openmetrics.exposition import CONTENT_TYPE_LATEST

from countermon.errors import UserError
from countermon.web.server import WebServer
from tests.rigs.needs import ROOT
from tests.web.rig import ROUTES, ask, connect, get, raw, serving

PROMETHEUS_2 = (
    "application/openmetrics-text;version=1.0.0,application/openmetrics-text;version=0.0.1;q=0.75,"
    "text/plain;version=0.0.4;q=0.5,*/*;q=0.1"
)


def test_every_route_answers_get_and_head_on_one_connection(server):
    connection = connect(server)
    connection.connect()
    first_socket = connection.sock
    for path in ROUTES:
        head, full = ask(connection, path, method="HEAD"), ask(connection, path)
        assert (head.status, full.status) == (200, 200)
        assert head.headers["Content-Length"] == str(len(full.body))
    assert connection.sock is first_socket


@pytest.mark.parametrize(
    ("accept", "openmetrics"),
    [
        ("*/*", False),
        (PROMETHEUS_2, True),
        ("Application/OpenMetrics-Text; version=1.0.0", True),
        ("application/openmetrics-text; version=0.0.1,text/plain;version=0.0.4;q=0.5", True),
        ("application/openmetrics-text;version=2.0.0", True),
        ("text/plain;version=1.0.0;q=0.5, application/openmetrics-text;q=0.9", True),
        ("text/plain;version=1.0.0;escaping=allow-utf-8", False),
        ("application/openmetrics-text;q=0", False),
        ("application/openmetrics-text;q=0.2, text/plain;q=0.9", False),
        ("application/openmetrics-text;q=lots", False),
    ],
)
def test_the_format_follows_the_accept_header(server, accept, openmetrics):
    response = get(server, headers={"Accept": accept})
    assert response.body.endswith(b"# EOF\n") == openmetrics
    text = "text/plain; version=0.0.4; charset=utf-8"
    assert response.headers["Content-Type"] == (CONTENT_TYPE_LATEST if openmetrics else text)


@pytest.mark.parametrize(
    ("encoding", "packed"),
    [("gzip", True), ("br, GZIP;q=0.5", True), ("*", True), ("gzip;q=0, *", False), ("br", False)],
)
def test_gzip_is_used_only_when_accepted(server, backend, encoding, packed):
    response = get(server, headers={"Accept-Encoding": encoding})
    assert response.headers["Content-Encoding"] == ("gzip" if packed else None)
    assert (gzip.decompress(response.body) if packed else response.body) == backend.body


def test_gzip_works_where_isal_is_not_built():
    script = (
        "import sys, gzip; sys.modules['isal'] = None; from countermon import compression;"
        "assert gzip.decompress(compression.gzip(b'abc' * 999)) == b'abc' * 999"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_plain_server_loads_nothing_heavy():
    script = (
        "import sys; from countermon.web.server import WebServer;"
        "WebServer(None, ('127.0.0.1', 0), None);"
        "print(*{'bcrypt', 'tornado.web', 'yaml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == []


def test_the_report_gets_its_names_and_interval(server, backend):
    response = get(server, "/api/v1/interfaces?name=vif1.0&name=a%26b+%C3%A9&interval=300")
    assert json.loads(response.body) == backend.document
    assert backend.asked == [(["vif1.0", "a&b é"], 300_000_000_000)]


@pytest.mark.parametrize(
    "query", ["interval=0", "interval=nan", "interval=", "interval=1&interval=2", "device=a"]
)
def test_a_bad_query_is_refused(server, backend, query):
    assert get(server, f"/api/v1/interfaces?{query}").status == 400
    assert backend.asked == []


def test_other_paths_and_methods_are_refused(server):
    assert get(server, "/../setup.cfg").status == 404
    refused = get(server, method="DELETE")
    assert (refused.status, refused.headers["Allow"]) == (405, "GET, HEAD")


def test_health_and_readiness_follow_the_daemon(server, backend):
    backend.well = False
    assert [get(server, path).status for path in ("/-/healthy", "/-/ready")] == [503, 503]


def test_a_fault_in_the_daemon_fails_one_request_only(server, backend, caplog):
    backend.metrics = lambda _: 1 / 0
    assert get(server).status == 500
    assert "cannot answer a request for /metrics" in caplog.text
    del backend.metrics
    assert get(server).body == backend.body


def test_a_report_that_waits_for_the_disk_delays_no_scrape(server, backend):
    began, disk = threading.Event(), threading.Event()

    def slow_report(*_):
        began.set()
        disk.wait()
        return backend.totals()

    backend.report = slow_report
    with ThreadPoolExecutor() as pool:
        report = pool.submit(get, server, "/api/v1/interfaces")
        try:
            assert began.wait(30)
            assert get(server).status == get(server, "/-/healthy").status == 200
        finally:
            disk.set()
        assert report.result().status == 200


def test_a_stuck_report_does_not_keep_the_process_from_exiting():
    script = (
        "import socket, threading; from tests.web.rig import FakeBackend, serving\n"
        "backend, began = FakeBackend(), threading.Event()\n"
        "backend.report = lambda *_: began.set() or threading.Event().wait()\n"
        "with serving(backend) as server, socket.create_connection(server.address) as client:\n"
        "    client.sendall(b'GET /api/v1/interfaces HTTP/1.0\\r\\n\\r\\n'); began.wait()"
    )
    ended = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_pipelined_and_http_1_0_requests_are_answered(server):
    one = b"GET /-/ready HTTP/1.1\r\nHost: x\r\n\r\n"
    assert raw(server, one * 50).count(b"HTTP/1.1 200 OK") == 50
    assert raw(server, b"GET http://x/-/ready HTTP/1.0\r\n\r\n").endswith(b"is ready.\n")


@pytest.mark.parametrize(
    ("listen", "hosts"),
    [("::1", ["::1"]), ("", ["::1", "127.0.0.1"]), ("localhost", ["127.0.0.1"])],
)
def test_ipv6_and_wildcard_addresses_work(listen, hosts):
    if not socket.has_dualstack_ipv6():
        pytest.skip("needs IPv6")
    with serving(host=listen) as server:
        assert [get(server, host=host).status for host in hosts] == [200] * len(hosts)


def test_a_port_in_use_is_one_clear_error(server, backend):
    with pytest.raises(UserError, match=rf"127.0.0.1:{server.address[1]}: the port is in use"):
        WebServer(backend, server.address, None)


def test_the_port_is_free_again_after_a_stop_with_or_without_a_start(backend):
    with serving() as first:
        kept_open = connect(first)
        ask(kept_open)
    WebServer(backend, first.address, None).stop()
    with serving(port=first.address[1]) as second:
        assert get(second).status == 200
