"""The Nth operation failing, for every N: SQL statements, and real system calls."""

import gzip
import os
import re
import sqlite3
import subprocess
import sys
import textwrap
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from countermon.store.layout import is_upgraded
from countermon.store.reader import StoreReader
from countermon.store.writer import StoreWriter
from tests.rigs import needs
from tests.store import faulty_run
from tests.store.rig import MARCH, events, sent, span, write

WRITING_CALLS = ("pwrite64", "fsync", "fdatasync", "ftruncate", "unlink", "rename")


def assert_complete(directory):
    assert sent(directory) == {"web1": 111}
    assert len(events(directory)) == 1
    assert not list(directory.glob("damaged-*"))


def test_whichever_statement_fails_a_retry_counts_every_byte_once(tmp_path, monkeypatch):
    left = 0

    def failing(method):
        def call(*args):
            nonlocal left
            left -= 1
            if left == 0:
                raise sqlite3.OperationalError("disk I/O error")
            return method(*args)

        return call

    class Failing(sqlite3.Connection):
        execute = failing(sqlite3.Connection.execute)
        executemany = failing(sqlite3.Connection.executemany)
        executescript = failing(sqlite3.Connection.executescript)

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, factory=Failing, **k))
    for nth in count(1):
        left = nth
        faulty_run.run(tmp_path / str(nth))
        if left > 0:
            break
        assert_complete(tmp_path / str(nth))
    assert nth > 60


def traced(directory, *options, program=("-m", "tests.store.faulty_run")):
    log = directory.with_suffix(".log")
    strace = [needs.program("strace"), "-o", log, "-e", f"trace=/^({'|'.join(WRITING_CALLS)})"]
    command = [sys.executable, "-B", *program, directory]
    result = subprocess.run([*strace, *options, *command], cwd=needs.ROOT, capture_output=True)
    return result, log.read_text()


@pytest.mark.parametrize("stride", [29, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", ["error=ENOSPC", "error=EIO", "signal=KILL"])
def test_whichever_system_call_fails_the_store_opens_and_no_total_falls(tmp_path, fault, stride):
    clean, log = traced(tmp_path / "clean")
    assert clean.returncode == 0, clean.stderr
    calls = Counter(re.findall(r"^(\w+)\(", log, re.MULTILINE))
    cases = [(call, nth) for call, times in calls.items() for nth in range(1, times + 1)]
    assert len(cases) > 100
    for call, nth in cases[len(fault) % stride :: stride]:
        directory = tmp_path / f"{call}-{nth}"
        result, log = traced(directory, "-e", f"inject={call}:{fault}:when={nth}")
        if fault == "signal=KILL":
            assert "killed by SIGKILL" in log
            stored = sum(sent(directory).values()) if result.stdout else None
            with closing(StoreWriter(directory, "xen1", 13)) as writer:
                steps = int(writer.state() or 0)
            assert steps >= len(result.stdout.split())
            assert sum(sent(directory).values()) == [0, 1, 11, 111][steps]
            assert stored in (None, [0, 1, 11, 111][steps])
            faulty_run.run(directory)
        else:
            assert "INJECTED" in log and result.returncode == 0, (call, nth, result.stderr)
        assert_complete(directory)


@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.slow)])
def test_an_upgrade_killed_at_any_write_leaves_one_whole_format(tmp_path, stride):
    code = "import sys, pathlib, tests.store.rig as rig; rig.write(pathlib.Path(sys.argv[1]))"

    def format_1(name):
        (tmp_path / name).mkdir()
        packed = Path(__file__).with_name("format-1.db.gz").read_bytes()
        (tmp_path / name / "countermon.db").write_bytes(gzip.decompress(packed))
        return tmp_path / name

    totals, formats = sent(format_1("untouched")), set()
    _, log = traced(format_1("clean"), program=("-c", code))
    calls = Counter(re.findall(r"^(\w+)\(", log, re.MULTILINE))
    cases = [(call, nth) for call, times in calls.items() for nth in range(1, times + 1)]
    for call, nth in cases[::stride]:
        directory = format_1(f"{call}-{nth}")
        kill = "-e", f"inject={call}:signal=KILL:when={nth}"
        assert "killed by SIGKILL" in traced(directory, *kill, program=("-c", code))[1]
        with closing(StoreReader(directory)) as store:
            (version,) = store.db.execute("PRAGMA user_version").fetchone()
            formats.add((version, is_upgraded(store.db)))
        assert sent(directory) == sent(write(directory)) == totals
        assert not list(directory.glob("damaged-*"))
    assert formats == {(1, False), (2, True)}


PRELUDE = """
import os, subprocess, sys
from pathlib import Path
import pytest
from countermon.store.flush import *
from countermon.store.lock import DirectoryLock
from countermon.store.layout import is_upgraded
from countermon.store.reader import StoreReader
from countermon.store.writer import StoreError
from tests.store.rig import *
here = Path(sys.argv[1])
def mount(*args): subprocess.run(["mount", *args, here], check=True)
def batch(n): return [Batch(spans=[span(f"web{n}", MARCH, 1)])]
"""


def run_script(script, directory, *prefix):
    needs.root()
    command = [*prefix, sys.executable, "-c", PRELUDE + textwrap.dedent(script), directory]
    result = subprocess.run(command, cwd=needs.ROOT, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


def test_on_a_full_disk_commits_fail_reports_work_and_the_store_catches_up(tmp_path):
    script = """
        mount("-t", "tmpfs", "-o", "size=1m", "tmpfs")
        writer = StoreWriter(here, "xen1", 13)
        writer.commit(batch(1), b"1")
        with pytest.raises(OSError):
            (here / "filler").write_bytes(bytes(2**20))
        with pytest.raises(StoreError, match="full"):
            writer.commit(batch(2), b"2")
        with pytest.raises(StoreError):
            StoreWriter(here / "other", "xen1", 13)
        assert cli("backup", here / "copy", "--state.dir", here).code == 3
        assert (sent(here), writer.state()) == ({"web1": 1}, b"1")
        (here / "filler").unlink()
        writer.commit(batch(2) + batch(3), b"3")
        assert sent(here) == {"web1": 1, "web2": 1, "web3": 1}
        assert StoreWriter(here / "other", "xen1", 13).set_aside is None
        assert not list(here.glob("copy*")) + list(here.glob(".*"))
    """
    run_script(script, tmp_path, needs.program("unshare"), "--mount")


@pytest.mark.parametrize("killed", [False, True])
def test_on_a_read_only_disk_the_lock_and_reports_work_and_the_writer_waits(tmp_path, killed):
    script = f"""
        from countermon.store.reader import StoreReader
        if os.fork() == 0:
            writer = StoreWriter(here, "xen1", 13)
            report_under_way = StoreReader(here) if {killed} else None  # keeps the log full
            writer.commit(batch(1), b"1")
            {killed} or writer.close()
            os._exit(0)
        os.wait()
        cli("backup", here / "copy", "--state.dir", here)
        mount("--bind", "-o", "ro", here)
        DirectoryLock(here)
        assert sent(here) == sent(here / "copy") == {{"web1": 1}}
        with pytest.raises(StoreError, match="Read-only"):
            StoreWriter(here, "xen1", 13)
        with pytest.raises(StoreError, match="Read-only"):
            FlushListener(here, print)
        mount("-o", "remount,bind,rw")
        assert StoreWriter(here, "xen1", 13).state() == b"1"
    """
    run_script(script, tmp_path, needs.program("unshare"), "--mount")


@pytest.mark.parametrize("ending", ["writer.close()", "None"])
def test_reports_run_by_root_leave_the_unprivileged_daemon_able_to_write(tmp_path, ending):
    needs.root()
    state = write(tmp_path / "state", [span("web0", MARCH, 1)])
    for path in (state, *state.iterdir()):
        os.chown(path, 65534, 65534)
    script = f"""
        for n in (1, 2):
            if os.fork() == 0:
                os.chroot(here.parent)  # pytest's folders above it are root's alone
                os.chmod("/", 0o755), os.setgid(65534), os.setuid(65534)
                writer = StoreWriter(Path("/state"), "xen1", 13)
                writer.commit(batch(n), b"")
                {ending}
                os._exit(0)
            assert os.wait()[1] == 0
            assert len(sent(here)) == n + 1 and events(here) == []
            assert cli("backup", here.parent / "copy", "--state.dir", here).code == 0
            assert {{path.stat().st_uid for path in here.iterdir()}} == {{65534}}
    """
    run_script(script, state)
