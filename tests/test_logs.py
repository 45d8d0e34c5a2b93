import re
import socket
import subprocess
import sys

import pytest

from tests.rigs.processes import running

PREAMBLE = """
import logging, os, sys
from countermon import logs
log = logging.getLogger("countermon.daemon.test")
"""
IN_JOURNAL = """
logs.JOURNAL_SOCKET = "journal"
os.environ["JOURNAL_STREAM"] = f"{os.fstat(2).st_dev}:{os.fstat(2).st_ino}"
"""
FLOOD = """
logs.for_daemon("info")
for number in range(15_000):
    log.info("record %d %s", number, "x" * 100)
print("went on", flush=True)
"""


def python(code):
    return [sys.executable, "-c", PREAMBLE + code]


def stderr_of(code, **options):
    done = subprocess.run(python(code), capture_output=True, text=True, check=True, **options)
    return re.sub(r"(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ ", "", done.stderr).splitlines()


@pytest.fixture
def journal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("journal")
        listener.settimeout(30)
        yield listener


def test_a_reload_changes_the_level_and_doubles_no_line():
    code = """
os.environ["JOURNAL_STREAM"] = "1:1"  # a parent's
logs.for_daemon("info"); log.debug("a"); log.info("b")
logs.for_daemon("debug"); log.debug("c")
logs.for_daemon("error"); log.warning("d"); log.error("e")
"""
    assert stderr_of(code) == ["info: b", "debug: c", "error: e"]


def test_no_name_exception_or_faulty_call_makes_more_than_one_line():
    code = r"""
logs.for_daemon("info")
log.warning("guest %s", "a\nerror: forged\r\x1b[2J\u2028\udc80")
log.info("%d", "text")
log.info("x" * 1_000_000)
try:
    raise ValueError("two\nlines")
except ValueError:
    log.exception("poll failed")
"""
    name, faulty, endless, exception = stderr_of(code)
    assert name == r"warning: guest a\nerror: forged\r\x1b[2J\u2028\udc80"
    assert faulty == "info: %d (its arguments do not fit)"
    assert len(endless) < 4096  # PIPE_BUF, so no other writer can split it
    assert exception.startswith(r"error: poll failed: ValueError: two\nlines (at <string>:")


def test_a_blocked_stderr_stalls_nothing_and_every_record_is_written_or_counted():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with running(python(FLOOD + "sys.stdin.read()"), text=True, **pipes) as process:
        assert process.stdout.readline() == "went on\n"
        written = dropped = 0
        while written + dropped < 15_000:
            told = re.search(r"dropped (\d+) log records", process.stderr.readline())
            written, dropped = (written, dropped + int(told[1])) if told else (written + 1, dropped)
        assert written + dropped == 15_000
        assert dropped > 0


def test_a_stalled_journal_holds_up_neither_the_loop_nor_the_exit(journal):
    code = IN_JOURNAL + "logs.FLUSH_SECONDS = 0.1" + FLOOD
    assert subprocess.check_output(python(code), timeout=60) == b"went on\n"


def test_the_journal_gets_fields_that_a_name_cannot_add_to(journal):
    code = r"""
logs.for_daemon("info")
log.warning("narrow", extra={"device": "vif1.0", "guest": "a\nPRIORITY=0", "target": None})
"""
    assert stderr_of(IN_JOURNAL + code) == []
    assert sorted(journal.recv(4096).decode().splitlines()) == [
        "DEVICE=vif1.0",
        r"GUEST=a\nPRIORITY=0",
        "MESSAGE=narrow",
        "PRIORITY=4",
        "SYSLOG_IDENTIFIER=countermon",
    ]


def test_without_the_journal_socket_the_line_goes_to_stderr_with_its_priority(tmp_path):
    code = IN_JOURNAL + 'logs.for_daemon("info"); log.error("store failed")'
    assert stderr_of(code, cwd=tmp_path) == ["<3>store failed"]


@pytest.mark.parametrize(
    ("peer", "line"), [("stdout", "<3>store failed"), ("supervisor", "Z error: store failed")]
)
def test_without_journal_stream_the_peer_of_stderr_decides(tmp_path, monkeypatch, peer, line):
    monkeypatch.chdir(tmp_path)
    code = """
logs.JOURNAL_SOCKET, logs.JOURNAL_STREAM_SOCKET = "journal", "stdout"
logs.for_daemon("info"); log.error("store failed")
"""
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as stderr:
        listener.bind(peer)
        listener.listen()
        stderr.connect(peer)
        subprocess.run(python(code), stderr=stderr, check=True)
        with listener.accept()[0] as stream:
            assert stream.recv(4096, socket.MSG_DONTWAIT).decode().endswith(f"{line}\n")
