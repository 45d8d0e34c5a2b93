import json
import os
import signal
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from countermon.errors import ArgumentError, UserError
from countermon.report_process import LimitExceeded, Limits, run_report
from countermon.store.records import Batch, Span
from countermon.store.writer import StoreWriter

START_MS = 1_740_787_200_000  # 2025-03-01


@pytest.fixture
def usage(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    day_ms = 86_400_000
    span = Span("local", "wéb", True, "0", START_MS, START_MS + day_ms, day_ms, 7, 9, 0, 0, 0, 0)
    with closing(StoreWriter(tmp_path / "state", "xen1", 1200)) as writer:
        writer.commit([Batch(spans=[span])], b"")
    yield ["usage", f"--state.dir={tmp_path / 'state'}", "--month=2025-03", "--timezone=UTC"]
    assert not list((tmp_path / "scratch").iterdir())


def test_gives_what_the_command_prints(usage):
    (row,) = json.loads(run_report([*usage, "--json"]).read())["usage"]
    assert (row["guest"], row["sent_bytes"], row["received_bytes"]) == ("wéb", 7, 9)


def test_a_bad_argument_is_told_from_other_errors(usage, tmp_path):
    with pytest.raises(ArgumentError, match="--cycle-day"):
        run_report([*usage, "--cycle-day=40"])
    with pytest.raises(UserError, match="there is no store") as raised:
        run_report(["usage", f"--state.dir={tmp_path / 'none'}"])
    assert type(raised.value) is UserError


def test_output_is_limited(usage):
    with pytest.raises(LimitExceeded, match=r"0\.0625 MiB of output"):
        run_report([*usage, "--by=5m", "--json"], Limits(output_bytes=2**16))


def test_memory_is_limited(usage):
    with pytest.raises(UserError):
        run_report([*usage, "--json"], Limits(memory_bytes=2**25))


@pytest.fixture
def stuck(usage, tmp_path):
    """A command that waits for ever to open its input."""
    os.mkfifo(tmp_path / "fifo")
    return ["analyze", str(tmp_path / "fifo")]


def test_time_is_limited(stuck):
    with pytest.raises(LimitExceeded, match="limit of 1 s"):
        run_report(stuck, Limits(seconds=1))


def test_the_child_has_the_lowest_priority_and_can_be_stopped(stuck):
    errors = []

    def run():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})  # as the daemon does
        with pytest.raises(UserError) as raised:
            run_report(stuck)
        errors.append(str(raised.value))

    thread = threading.Thread(target=run)
    thread.start()
    children = Path(f"/proc/self/task/{thread.native_id}/children")
    while not (pid := children.read_text()) or os.getpriority(os.PRIO_PROCESS, int(pid)) != 19:
        time.sleep(0.02)
    os.kill(int(pid), signal.SIGTERM)
    thread.join()
    assert errors == ["the report's process ended early (Terminated)"]
