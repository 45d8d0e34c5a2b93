import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from countermon.errors import UserError
from countermon.store import files
from countermon.store.lock import DirectoryLock
from countermon.store.reader import StoreReader
from countermon.store.records import Batch
from countermon.store.writer import StoreWriter
from tests.store.rig import DAY, MARCH, SLOT, ask, cli, contents, event, report, sent, span, write


def open_writer(directory):
    return closing(StoreWriter(directory, "xen1", 13))


def spoil_table(path, table):
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", [table]
        ).fetchone()
        (size,) = db.execute("PRAGMA page_size").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def test_the_state_of_the_last_commit_outlives_the_writer(tmp_path):
    directory = tmp_path / "a ?#%20 b" / "state"
    with open_writer(directory) as writer:
        assert (writer.state(), writer.set_aside) == (None, None)
        writer.commit([], b"first")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(writer.commit, [], b"\0second").result()
    with open_writer(directory) as writer:
        assert writer.state() == b"\0second"


def test_two_daemons_cannot_share_a_directory(tmp_path):
    with DirectoryLock(tmp_path / "new"), pytest.raises(UserError, match="in use by another"):
        DirectoryLock(tmp_path / "new")
    DirectoryLock(tmp_path / "new").close()
    assert list((tmp_path / "new").iterdir()) == []


def test_a_file_in_place_of_the_directory_is_the_users_mistake(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="not a directory"):
        StoreWriter(tmp_path / "file", "xen1", 13)


def test_a_newer_format_is_refused_and_left_untouched(tmp_path):
    write(tmp_path)
    with closing(sqlite3.connect(tmp_path / "countermon.db")) as db:
        db.executescript("PRAGMA user_version = 3; DROP TABLE days")
    before = contents(tmp_path)
    with pytest.raises(UserError, match="store format 3"):
        StoreWriter(tmp_path, "xen1", 13)
    result = ask("usage", tmp_path)
    assert result.code == 3 and "newer countermon" in result.err
    assert contents(tmp_path) == before


def run_sql(script):
    def spoil(path):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)

    return spoil


DAMAGE = {
    "garbage": lambda path: path.write_bytes(b"not a database" * 999),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:20_000]),
    "a bad page": lambda path: spoil_table(path, "recent"),
    "a missing table": run_sql("DROP TABLE recent"),
    "another program's": run_sql("PRAGMA application_id = 7"),
    "a changed state": run_sql("UPDATE store SET state = x'00'"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_set_aside_and_never_overwritten(tmp_path, damage):
    kept = {}
    for _ in range(2):
        write(tmp_path, [span("web1", MARCH, 1)])
        DAMAGE[damage](tmp_path / "countermon.db")
        damaged = (tmp_path / "countermon.db").read_bytes()
        with open_writer(tmp_path) as writer:
            assert writer.state() is None
            kept[writer.set_aside] = damaged
            writer.commit([Batch(spans=[span("web1", MARCH, 7)])], b"")
        assert sent(tmp_path) == {"web1": 7}
    assert len(kept) == 2
    assert {path: path.read_bytes() for path in kept} == kept


def test_damage_met_in_a_commit_moves_the_commit_to_a_new_store(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHECK_AT_START_BYTES", 0)
    write(tmp_path, [span("web1", MARCH, 100)])
    spoil_table(tmp_path / "countermon.db", "events_by_subject")
    with open_writer(tmp_path) as writer:
        assert writer.set_aside is None
        batch = Batch(spans=[span("web1", MARCH + SLOT, 7)], events=[event(MARCH)])
        writer.commit([batch], b"new")
    assert sent(tmp_path) == {"web1": 7}
    assert writer.set_aside.name in " ".join(report("usage", tmp_path)["warnings"])
    assert sent([tmp_path, writer.set_aside]) == {"web1": 107}


def test_a_report_in_progress_neither_blocks_a_commit_nor_sees_it(tmp_path):
    with open_writer(tmp_path) as writer:
        writer.commit([Batch(spans=[span("web1", MARCH, 100)])], b"")
        with closing(StoreReader(tmp_path)) as slow:
            writer.commit([Batch(spans=[span("db1", MARCH + DAY, 7)])], b"")
            assert [series.guest for series in slow.series()] == ["web1"]
            assert sent(tmp_path) == {"db1": 7, "web1": 100}


def test_a_restored_backup_is_not_mixed_with_the_log_of_the_store_it_replaced(tmp_path):
    live, crashed, backup = tmp_path / "live", tmp_path / "crashed", tmp_path / "backup.db"
    write(live, [span("web1", MARCH, 100)], state=b"old")
    assert cli("backup", backup, "--state.dir", live).code == 0
    with open_writer(live) as writer, closing(StoreReader(live)):  # the report keeps the log
        writer.commit([Batch(spans=[span("web1", MARCH + SLOT, 20)])], b"new")
        shutil.copytree(live, crashed)
    assert sent(crashed) == {"web1": 120}
    (crashed / "countermon.db-shm").rename(tmp_path / "shm")
    before = contents(crashed)
    assert sent(crashed) == {"web1": 120}
    assert contents(crashed) == before
    (tmp_path / "shm").rename(crashed / "countermon.db-shm")
    shutil.copy(backup, crashed / "countermon.db")
    assert sent(crashed) == {"web1": 100}
    with open_writer(crashed) as writer:
        assert (writer.state(), writer.set_aside) == (b"old", None)
        assert sent(crashed) == {"web1": 100}


def test_the_daemons_side_of_the_store_does_not_import_numpy():
    code = "import sys, countermon.store.writer, countermon.store.flush; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "sqlite3" in modules and "numpy" not in modules
