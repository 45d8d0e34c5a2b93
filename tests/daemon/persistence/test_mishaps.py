"""Whatever befalls the store, the figures are right, or the report, log and metrics say not."""

import json
import os
import shutil
import subprocess
import time

import pytest

from countermon.daemon.persistence import backlog, persister
from countermon.store.errors import StoreError
from countermon.store.writer import StoreWriter
from tests.daemon.persistence.test_restarts import fail
from tests.daemon.rig import SECOND
from tests.rigs import needs
from tests.store.rig import ask, cli

DAY = 86_400 * SECOND


@pytest.fixture
def web(rig, monkeypatch):
    """On 15 January 2027, with 1000 bytes of the guest `web` in the store."""
    monkeypatch.setattr(time, "time", lambda: rig.wall_ns / SECOND)
    monkeypatch.setattr(StoreWriter.__init__, "__defaults__", (time.time,))
    rig.tree.set("vif1.0", ifindex=3, rx_bytes=0)
    rig.name(web=(3, "vif1.0"))
    rig.start()
    rig.set("vif1.0", rx_bytes=1000)
    rig.persister.commit()
    return rig


def month(rig, name="2027-01", *more_stores):
    """The bytes that `web` sent, the most that it can have sent, and the warnings."""
    result = ask("usage", [rig.config.state_dir, *more_stores], f"--month={name}", "--json")
    found = json.loads(result.out)
    row = next((row for row in found["usage"] if row["guest"] == "web"), {})
    return row.get("sent_bytes", 0), row.get("sent_max_bytes", 0), " ".join(found["warnings"])


def errors(caplog):
    return " ".join(record.getMessage() for record in caplog.records if record.levelname == "ERROR")


def replace(path):
    (path.parent / "other").write_text("something else")
    (path.parent / "other").replace(path)


REMOVALS = {
    "deleted": lambda path: path.unlink(),
    "replaced": replace,
    "moved": lambda path: path.rename(path.with_name("elsewhere.db")),
    "its folder emptied": lambda path: [each.unlink() for each in path.parent.iterdir()],
    "its folder deleted": lambda path: shutil.rmtree(path.parent),
    "its folder moved": lambda path: path.parent.rename(path.parent.with_name("elsewhere")),
}


@pytest.mark.parametrize("removal", REMOVALS)
def test_a_store_that_is_taken_from_under_the_daemon_is_put_back_whole(web, caplog, removal):
    REMOVALS[removal](web.config.state_dir / "countermon.db")
    web.set("vif1.0", rx_bytes=1020)
    assert web.persister._was_tampered_with() and web.persister.commit()
    assert not web.persister._was_tampered_with()
    assert month(web) == (1020, 1020, "")
    assert "put back whole" in errors(caplog)
    assert (web.value("store_failures_total"), web.value("store_up")) == (1, 1)
    kept = [path.read_text() for path in web.config.state_dir.glob("replacement-*")]
    assert kept == ["something else"] * (removal == "replaced")
    web.kill()
    web.start()
    assert web.sent_by("web") == 1020


def test_no_second_daemon_gets_a_deleted_folder(web):
    shutil.rmtree(web.config.state_dir)
    flags = f"--state.dir={web.config.state_dir}", f"--path.sysfs={web.tree.root}"
    command = [*needs.COUNTERMON, "run", "--config.file=/dev/null", *flags]
    for _ in range(2):  # before the first one has noticed, and after
        second = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert second.returncode == 3 and "in use by another countermon" in second.stderr
        assert web.persister.commit()


@pytest.mark.parametrize("size", [0, 100, 6 * 8192, -9000])
def test_a_store_that_is_cut_short_is_replaced_and_reports_say_what_is_gone(web, caplog, size):
    path, backup = web.config.state_dir / "countermon.db", web.folder / "backup.db"
    assert cli("backup", backup, "--state.dir", path.parent).code == 0
    os.truncate(path, size if size >= 0 else path.stat().st_size + size)
    web.set("vif1.0", rx_bytes=1020)
    assert web.persister.commit()
    sent, _, warnings = month(web)
    assert sent == 20 and "may lack usage before 2027-01-15" in warnings
    assert "was damaged" in errors(caplog) and web.value("store_failures_total") == 1
    sent, _, warnings = month(web, "2027-01", backup)
    assert sent == 1020 and "may lack usage" not in warnings
    assert month(web, "2027-02") == (0, 0, "")


def test_a_backup_copied_over_the_running_store_loses_only_the_time_since(web, caplog):
    path, backup = web.config.state_dir / "countermon.db", web.folder / "backup.db"
    assert cli("backup", backup, "--state.dir", path.parent).code == 0
    web.set("vif1.0", rx_bytes=1020)
    web.persister.commit()
    path.write_bytes(backup.read_bytes())
    web.set("vif1.0", rx_bytes=1023)
    sent, _, warnings = month(web)
    assert sent == 1003 and "may lack usage from 2027-01-15T08:00:35" in warnings
    assert "was overwritten" in errors(caplog) and web.value("store_failures_total") == 1
    assert month(web, "2026-12") == (0, 0, "")


@pytest.mark.parametrize("name", ["countermon.db", "countermon.db-wal", "flush.sock", "journal.0"])
def test_what_loses_nothing_raises_no_alarm(web, caplog, name):
    path = web.config.state_dir / name
    os.utime(path, (0, 0)) if name == "countermon.db" else path.unlink()
    web.set("vif1.0", rx_bytes=1020)
    assert web.persister.commit()
    assert (month(web), errors(caplog)) == ((1020, 1020, ""), "")
    web.set("vif1.0", rx_bytes=1023)
    assert web.sent_by("web") == 1023
    web.kill()
    web.start()
    assert web.sent_by("web") == 1023


@pytest.mark.parametrize("killed_meanwhile", [False, True])
def test_state_that_is_read_late_puts_the_downtime_in_the_upper_bound(
    web, monkeypatch, caplog, killed_meanwhile
):
    web.stop()
    web.wait(100)
    web.tree.set("vif1.0", rx_bytes=10**11)
    with monkeypatch.context() as broken:
        broken.setattr(StoreWriter, "_open", fail(StoreError("permission denied")))
        broken.setattr(persister, "last_commit", lambda _: None)
        web.start()
        if killed_meanwhile:
            web.kill()
            web.start()
    web.set("vif1.0", rx_bytes=10**11 + 4)
    assert web.persister.commit()
    sent, most, warnings = month(web)
    assert sent == 1004 and 10**11 + 4 <= most < 10**12
    assert "could not read its saved state" in warnings and "downtime" in errors(caplog)


def warned_months(rig):
    names = ["1970-01", "2026-11", "2026-12", "2027-01", "2027-02", "2027-03", "2027-04"]
    return [name for name in names if "clock stepped" in month(rig, name)[2]]


def step(rig, by_ns, octets):
    rig.wall_ns += by_ns
    rig.set("vif1.0", rx_bytes=octets)


def test_a_clock_that_shows_1970_for_a_while_marks_both_months_and_no_other(web, caplog):
    web.poll(20, seconds=86_400)
    by_ns = web.wall_ns - 100 * SECOND
    step(web, -by_ns, 1020)
    step(web, by_ns, 1024)
    assert warned_months(web) == ["1970-01", "2027-02"]
    assert (month(web, "1970-01")[0], month(web, "2027-02")[0]) == (20, 4)
    assert [event["kind"] for event in web.stored("events", "web")].count("clock_step") == 2
    assert web.value("clock_steps_total") == caplog.text.count("the clock stepped") == 2


def test_a_clock_that_was_wrong_from_the_start_marks_where_its_usage_is_and_belongs(web):
    web.poll(20, seconds=86_400)  # until 4 February
    step(web, 50 * DAY, 1020)  # so it was 6 to 26 March
    assert warned_months(web) == ["2027-01", "2027-02", "2027-03"]


@pytest.mark.parametrize(("seconds_to_february", "months"), [(3, ["2027-01", "2027-02"]), (99, [])])
def test_a_small_step_marks_only_the_months_whose_edge_it_crosses(web, seconds_to_february, months):
    february_ns = 1_801_440_000 * SECOND
    web.poll(seconds=(february_ns - web.wall_ns) / SECOND - seconds_to_february)
    step(web, 10 * SECOND, 1020)
    assert (warned_months(web), web.value("clock_steps_total")) == (months, 1)


@pytest.mark.parametrize("rebooted", [False, True])
@pytest.mark.parametrize(("by_ns", "months"), [(0, []), (-30 * DAY, ["2026-12", "2027-01"])])
def test_a_start_at_a_time_before_the_last_commit_is_a_step(web, rebooted, by_ns, months):
    web.stop()
    if rebooted:
        web.reboot()
    web.wall_ns += by_ns
    web.start()
    assert (warned_months(web), web.value("clock_steps_total")) == (months, bool(by_ns))


@pytest.mark.parametrize("most_spans", [4, 1000])
@pytest.mark.parametrize("second_named", [False, True])
def test_a_name_used_again_while_the_store_is_down_bills_each_guest_its_own(
    web, monkeypatch, most_spans, second_named
):
    monkeypatch.setattr(backlog, "MOST_SPANS", most_spans)

    def send(ifindex, octets):
        for part in range(1, 4):
            web.tree.set("vif7.0", ifindex=ifindex, rx_bytes=octets * part // 3)
            web.poll(60, seconds=5)
            assert not web.persister.commit()

    with monkeypatch.context() as broken:
        broken.setattr(StoreWriter, "commit", fail(StoreError("the disk is full")))
        send(7, 600)
        web.name(first=(7, "vif7.0"))
        web.poll()
        send(8, 90)
        if second_named:
            web.name(second=(8, "vif7.0"))
            web.poll()
    web.persister.commit()
    found = {guest: octets for guest, octets in web.usage().items() if octets}
    assert found == {"web": 1000, "first": 600, "second" if second_named else "vif7.0": 90}
    assert ("its times are less exact" in month(web)[2]) == (most_spans == 4)


@pytest.mark.parametrize("mend", ["an older copy", "deletion"])
def test_a_store_that_could_only_be_read_and_is_then_swapped_warns(web, monkeypatch, mend):
    path, backup = web.config.state_dir / "countermon.db", web.folder / "backup.db"
    assert cli("backup", backup, "--state.dir", path.parent).code == 0
    web.set("vif1.0", rx_bytes=1020)
    web.stop()
    with monkeypatch.context() as broken:
        broken.setattr(StoreWriter, "_open", fail(StoreError("permission denied")))
        web.start()
    path.unlink() if mend == "deletion" else shutil.copy(backup, path)
    assert web.persister.commit()
    assert "may lack usage" in month(web)[2]


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_store_deleted_while_no_daemon_ran_is_missed_at_the_next_start(web, caplog, end):
    getattr(web, end)()
    (web.config.state_dir / "countermon.db").unlink()
    web.start()
    assert "may lack usage before 2027-01-15" in month(web)[2]
    assert "older than the journal" in errors(caplog) and web.value("store_failures_total") == 1


def test_damage_found_while_the_clock_shows_1970_still_marks_the_lost_months(web):
    web.stop()
    os.truncate(path := web.config.state_dir / "countermon.db", 100)
    os.utime(path, ns=(web.wall_ns, web.wall_ns))
    web.wall_ns = 100 * SECOND
    web.start()
    assert "may lack usage before 2027-01-15" in month(web)[2]


def test_damage_that_leaves_the_files_time_alone_is_found_at_the_next_commit(web, caplog):
    path = web.config.state_dir / "countermon.db"
    before = path.stat()
    with path.open("r+b") as file:
        data = file.read().replace(b"localweb", b"localwex")
        file.seek(0)
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert web.persister.commit()
    assert "was damaged" in errors(caplog) and web.value("store_failures_total") == 1


@pytest.mark.parametrize("steps", [[-20], [3600, -3600], [-3600]])
def test_a_late_name_gets_every_byte_though_the_clock_stepped(web, steps):
    web.tree.set("vif7.0", ifindex=7, rx_bytes=0)
    for number, seconds in enumerate([0, *steps], 1):
        web.wall_ns += seconds * SECOND
        web.set("vif7.0", rx_bytes=100 * number)
        web.persister.commit()
    web.name(late=(7, "vif7.0"))
    web.poll()
    assert web.usage()["late"] == 100 * (1 + len(steps))
