"""Damage either changes no report, or the report says so and `backup` refuses the file."""

import random
import sqlite3
from contextlib import closing

import pytest

from countermon.store.checksums import COLUMNS
from countermon.store.records import Batch, Claim, GuestName, Incident
from countermon.store.writer import StoreWriter
from tests.store.rig import DAY, HOUR, MARCH, SLOT, Clock, ask, cli, event, report, span


@pytest.fixture
def state(tmp_path):
    """A store with rows in every table, written by every kind of statement."""
    chance, clock = random.Random(1), Clock(MARCH)
    with closing(StoreWriter(tmp_path / "state", "xen1", 0, clock)) as writer:
        for day in range(40):
            clock.time_ms = start = MARCH + day * DAY
            spans = [
                span(f"g{n}", start + n * HOUR, chance.getrandbits(40), n, length=length)
                for n in range(3)
                for length in (SLOT, 2 * HOUR)
            ]
            spans += [span("idle", start, length=DAY), span("vif7.0", start, 5, known=False)]
            spans += [span("g2", start + 9 * HOUR, 77, covered_ms=0, gap_from_ms=start + 9 * HOUR)]
            batch = Batch(
                names=[GuestName("local", "g1", f"web{day}", "")],
                spans=spans,
                claims=[Claim("local", "vif7.0", start - DAY, "late", "0", start - 1)],
                events=[event(start + n, "g1") for n in range(60 if day == 30 else 1)],
                incidents=[Incident("loss", start, start + 1)] if day == 35 else [],
            )
            writer.commit([batch], b"state")
    return tmp_path / "state"


def reports(state):
    return [
        ask("usage", state, "--by=day", "--json"),
        ask("usage", state, "--to=2024-05-01", "--json"),
        ask("events", state, "--json"),
    ]


def back_up(state):
    return cli("backup", state / "copy.db", "--state.dir", state)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("flips", [60, pytest.param(3000, marks=pytest.mark.slow)])
def test_no_flipped_bit_changes_a_report_without_a_word(state, flips, capsys):
    path, right = state / "countermon.db", reports(state)
    assert [result.code for result in right] == [0, 0, 0] and back_up(state).code == 0
    whole, chance, mattered = path.read_bytes(), random.Random(flips), 0
    used = [at for at in range(len(whole)) if any(whole[max(at - 1, 0) : at + 2])]
    for at in chance.sample(used, flips):
        bit = 1 << chance.randrange(8)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :])
        changed = [got for got, before in zip(reports(state), right, strict=True) if got != before]
        assert all(result.code == 3 for result in changed), (at, bit)
        if changed:
            mattered += 1
            assert back_up(state).code == 3, (at, bit)
    assert mattered > flips // 4
    with capsys.disabled():
        print(f"\n{mattered} of {flips} flips stopped a report" * (flips > 100), end="")


@pytest.mark.parametrize("table", sorted({*COLUMNS, "days", "week_sums"} - {"store", "run_days"}))
def test_a_missing_row_is_noticed(state, table):
    with closing(sqlite3.connect(state / "countermon.db")) as db, db:
        columns = ", ".join(row[1] for row in db.execute(f"PRAGMA table_info({table})"))
        first = f"SELECT {columns} FROM {table} LIMIT 1"
        assert db.execute(f"DELETE FROM {table} WHERE ({columns}) = ({first})").rowcount == 1
    assert 3 in [result.code for result in reports(state)]
    assert back_up(state).code == 3


@pytest.mark.parametrize("table", ["recent", "days"])
def test_the_daemon_sets_a_changed_amount_aside_and_that_file_can_still_be_read(state, table):
    with closing(sqlite3.connect(state / "countermon.db")) as db, db:
        db.execute(f"UPDATE {table} SET sent_possible = 1 WHERE id = (SELECT max(id) FROM {table})")
    with closing(StoreWriter(state, "xen1", 13)) as writer:
        writer.commit([], b"")
    assert "fails its checksum" in writer.mishaps[0]
    assert writer.set_aside.name in report("usage", state)["warnings"][-1]
    both = report("usage", [state, writer.set_aside])
    assert len(both["usage"]) > 3 and "its figures may be wrong" in both["warnings"][-1]


def test_packing_does_not_give_a_damaged_amount_a_good_checksum(state):
    with closing(StoreWriter(state, "xen1", 0, Clock(MARCH + 39 * DAY))) as writer:
        writer.commit([], b"")
        # As if the disk had changed it: no trigger runs, and the file's time stays.
        writer._file.db.executescript(
            "DROP TRIGGER recent_UPDATE; UPDATE recent SET sent = sent + 1"
        )
        writer.commit([Batch(spans=[span("g1", MARCH + 41 * DAY, 1)])], b"")
        assert writer.set_aside
