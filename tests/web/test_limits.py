"""Clients that are slow, silent, many or malformed."""

import errno
import gc
import logging
import os
import socket
import threading
import tracemalloc
from contextlib import ExitStack, suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from countermon.web import connection, listener, worker
from tests.rigs.processes import eventually
from tests.web.rig import ROUTES, TLS, ask, connect, get, raw, serving

SCRAPE = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"
LARGER_THAN_SOCKET_BUFFERS = 12_000_000


@pytest.fixture
def dial():
    with ExitStack() as stack:

        def opened(server, sent=b"", tls=None):
            client = socket.create_connection(server.address, timeout=30)
            if tls:
                client = tls.wrap_socket(client, server_hostname="localhost")
            client.sendall(sent)
            return stack.enter_context(client)

        yield opened


def is_closed(client):
    client.setblocking(False)
    try:
        return socket.socket.recv(client, 1, socket.MSG_PEEK) == b""
    except BlockingIOError:
        return False
    except ConnectionResetError:
        return True


def drained(client):
    """How many bytes came before the server hung up."""
    count = 0
    with suppress(ConnectionResetError):
        while received := client.recv(1 << 20):
            count += len(received)
    return count


@pytest.mark.parametrize("secure", [False, True])
def test_a_scrape_passes_200_silent_or_slow_connections(site, dial, monkeypatch, secure):
    # Had the scrape waited for any of them, it would wait for ever.
    monkeypatch.setattr(connection, "REQUEST_SECONDS", 3600)
    tls = site.trust() if secure else None
    with serving(web_config_file=site.config(TLS if secure else "")) as server:
        idlers = [dial(server) for _ in range(100)]
        idlers += [dial(server, b"\x16\x03\x01\x02" if secure else b"GE") for _ in range(50)]
        idlers += [dial(server, SCRAPE[:-2], tls) for _ in range(50)]
        assert get(server, tls=tls).status == 200
        assert not any(map(is_closed, idlers))


@pytest.mark.parametrize("secure", [False, True])
def test_a_scrape_passes_clients_that_do_not_read(site, backend, dial, secure):
    backend.body = bytes(range(250)) * (LARGER_THAN_SOCKET_BUFFERS // 250)
    tls = site.trust() if secure else None
    with serving(backend, site.config(TLS if secure else "")) as server:
        for _ in range(10):
            dial(server, SCRAPE, tls)
        assert get(server, tls=tls).body == backend.body


def test_responses_that_nobody_reads_do_not_pile_up(server, backend, dial):
    backend.metrics = lambda _: bytes(LARGER_THAN_SOCKET_BUFFERS)
    stalled = []
    for _ in range(8):
        stalled.append(dial(server, SCRAPE.replace(b"1.1", b"1.0")))
        stalled[-1].recv(1, socket.MSG_PEEK)
    get(server, "/-/ready")
    whole = [drained(client) > LARGER_THAN_SOCKET_BUFFERS for client in stalled]
    assert whole.count(True) == 3
    assert whole[-1]


def test_a_response_that_is_given_up_is_freed_at_once(server, backend, dial):
    backend.metrics = lambda _: bytes(LARGER_THAN_SOCKET_BUFFERS)
    with ExitStack() as stack:
        gc.disable()
        stack.callback(gc.enable)
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        stalled = []
        for _ in range(8):
            stalled.append(dial(server, SCRAPE))
            stalled[-1].recv(1, socket.MSG_PEEK)
        eventually(lambda: tracemalloc.get_traced_memory()[0] < 4 * LARGER_THAN_SOCKET_BUFFERS)
        for client in stalled:
            client.close()
        for _ in range(3):
            dial(server, SCRAPE).close()  # gone before the response is made
        get(server)
        eventually(lambda: tracemalloc.get_traced_memory()[0] < LARGER_THAN_SOCKET_BUFFERS)


def test_scrapes_that_wait_together_share_one_rendering(server, backend, dial):
    renderings, go = [], threading.Event()
    backend.metrics = lambda _: renderings.append(1) or (go.wait() and b"up 1\n")
    first = dial(server, SCRAPE)
    eventually(lambda: renderings)
    others = [dial(server, SCRAPE) for _ in range(50)]
    get(server, "/-/ready")
    go.set()
    assert all(client.recv(12) == b"HTTP/1.1 200" for client in [first, *others])
    assert len(renderings) == 2


def test_too_many_waiting_reports_are_turned_away(server, backend, dial):
    go = threading.Event()
    backend.report = lambda *_: go.wait() and backend.totals()
    for number in range(worker.MAX_WAITING_QUESTIONS + 2):
        dial(server, b"GET /api/v1/interfaces?name=%d HTTP/1.0\r\n\r\n" % number)
    try:
        assert get(server, "/api/v1/interfaces").status == 503
        assert get(server).status == 200
    finally:
        go.set()


def test_at_the_limit_the_oldest_connection_makes_room(server, dial, monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 10)
    idlers = [dial(server) for _ in range(15)]
    assert get(server).status == 200
    assert [is_closed(client) for client in idlers] == [True] * 6 + [False] * 9


def test_closing_one_waiting_scrape_leaves_the_others_their_answer(
    server, backend, dial, monkeypatch
):
    began, go = threading.Event(), threading.Event()
    backend.metrics = lambda _: began.set() or (go.wait() and b"up 1\n")
    first = dial(server, SCRAPE)
    assert began.wait(30)
    with monkeypatch.context() as patch:
        patch.setattr(connection, "RESPONSE_SECONDS", 0.1)
        impatient = dial(server, SCRAPE)
        assert impatient.recv(1) == b""
    patient = dial(server, SCRAPE)
    go.set()
    assert first.recv(12) == patient.recv(12) == b"HTTP/1.1 200"


def test_running_out_of_descriptors_is_logged_once_and_passes(server, monkeypatch, caplog):
    accept, failures = socket.socket.accept, [errno.EMFILE] * 3

    def starved(listening):
        if failures:
            raise OSError(failures.pop(), os.strerror(errno.EMFILE))
        return accept(listening)

    monkeypatch.setattr(socket.socket, "accept", starved)
    assert get(server).status == 200
    assert caplog.messages == ["cannot accept connections: Too many open files"]


def test_dripping_a_request_does_not_extend_its_time(server, dial, monkeypatch):
    monkeypatch.setattr(connection, "REQUEST_SECONDS", 0.3)
    client = dial(server, b"GET /")

    def hung_up():
        with suppress(OSError):
            client.send(b"a")
        return is_closed(client)

    eventually(hung_up)


def test_an_idle_connection_is_closed_in_the_end(server, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.1)
    client = connect(server)
    ask(client)
    assert client.sock.recv(1) == b""


def test_a_response_that_is_never_read_is_given_up(server, backend, dial, monkeypatch):
    monkeypatch.setattr(connection, "RESPONSE_SECONDS", 0.2)
    backend.body = bytes(LARGER_THAN_SOCKET_BUFFERS)
    client = dial(server, SCRAPE)
    monkeypatch.setattr(connection, "REQUEST_SECONDS", 1.0)
    assert dial(server).recv(1) == b""  # a clock that runs in the server's own thread
    assert drained(client) < LARGER_THAN_SOCKET_BUFFERS


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET /" + b"a" * 33_000 + b" HTTP/1.1\r\nHost: x\r\n\r\n", 431),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 200_000, 431),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 101 + b"\r\n", 431),
        (b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 99999999999\r\n\r\n", 413),
        (b"GET / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n" + SCRAPE, 413),
        (b"HEAD / HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\n\r\n", 413),
        (b"GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n-1\r\n", 413),
        (b"GET /\r\n\r\n", 400),
        (b"\x16\x03\x01\x02\x00", 400),
    ],
    ids=range(9),
)
def test_a_request_past_a_limit_gets_one_refusal(server, sent, status):
    answer = raw(server, sent)
    assert answer.startswith(b"HTTP/1.1 %d " % status)
    assert answer.count(b"HTTP/1.1") == 1


junk = st.binary(max_size=30)
header = st.builds(
    b"%s: %s\r\n".__mod__,
    st.tuples(
        st.sampled_from(
            b"Accept Accept-Encoding Authorization Connection Content-Length Expect Host "
            b"Transfer-Encoding Upgrade".split()
        ),
        junk | st.sampled_from(b"close 0 00 100-continue chunked h2c gzip;q=nan Basic".split()),
    ),
)
request = st.builds(
    b"%s %s%s HTTP/%s\r\nHost: x\r\n%s\r\n".__mod__,
    st.tuples(
        st.sampled_from([b"GET", b"GET", b"HEAD", b"POST", b"CONNECT", b"OPTIONS", b"PRI"]),
        st.sampled_from([*(path.encode() for path in ROUTES), b"*", b"x:1"]),
        st.just(b"") | st.from_regex(rb"\?(name|interval)=[!-~]{0,12}", fullmatch=True) | junk,
        st.sampled_from([b"1.1", b"1.1", b"1.0", b"2.0", b"0.9"]),
        st.lists(header, max_size=3).map(b"".join),
    ),
)


def test_no_bytes_make_the_server_fail_or_hang(server, caplog):
    @given(st.lists(request | junk, max_size=4).map(b"".join))
    @example(b"CONNECT x:1 HTTP/1.1\r\nHost: x\r\n\r\n" + SCRAPE)
    @example(b"GET / HTTP/1.1\r\nHost: x\r\nUpgrade: h2c\r\n\r\n" + SCRAPE)
    @example(b"HEAD / HTTP/1.1\r\nHost: x\r\n\r\nHEAD / HTTP/1.1\r\n\r\n")
    def survives(sent):
        answer = raw(server, sent)
        assert answer == b"" or answer.startswith(b"HTTP/1.1 ")
        assert not [record for record in caplog.records if record.levelno >= logging.WARNING]

    survives()
    assert get(server).status == 200


def test_a_client_that_closes_its_side_after_the_request_gets_the_whole_response(server, backend):
    backend.body = b"some_total 1\n" * 1_000_000
    for _ in range(10):
        with socket.create_connection(server.address, timeout=30) as client:
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost: xen1\r\n\r\n")
            client.shutdown(socket.SHUT_WR)
            with client.makefile("rb") as response:
                assert len(response.read().partition(b"\r\n\r\n")[2]) == len(backend.body)
