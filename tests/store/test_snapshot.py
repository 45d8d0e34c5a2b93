import sqlite3
from contextlib import closing

import pytest

from countermon.errors import UserError
from countermon.store.reader import StoreReader
from countermon.store.snapshot import EVERY_DAY, RemoteStore, SnapshotReader, write_snapshot
from tests.store.rig import APRIL, DAY, MARCH, ask, span, write

FIRST = MARCH // DAY - 100


@pytest.fixture
def state(tmp_path):
    """A day's bytes are its number. All but the last are packed."""
    spans = [span("web1", day * DAY, day) for day in range(FIRST, APRIL // DAY)]
    return write(tmp_path / "state", spans)


def fetched(state, days, asked):
    def download(days, file):
        asked.append(days)
        with closing(StoreReader(state)) as store:
            write_snapshot(store, days, file)
        return 0

    return closing(SnapshotReader(RemoteStore("http://xen1", days, download)))


def days_in(store, first, last):
    return [row[0] for row in store.days(1, first, last)]


def test_days_that_were_left_out_are_fetched_once_they_are_read(state):
    asked, wanted = [], range(FIRST + 30, FIRST + 40)
    with fetched(state, wanted, asked) as store:
        assert store.db.execute("SELECT count(*) FROM days").fetchone()[0] < 30
        assert days_in(store, wanted[0], wanted[-1]) == list(wanted)
        assert (store.first_ms(), asked) == (FIRST * DAY, [wanted])
        assert days_in(store, 0, FIRST + 90) == list(range(FIRST, FIRST + 91))
        assert days_in(store, FIRST, FIRST) == [FIRST]
    assert asked == [wanted, EVERY_DAY]


def test_what_is_packed_between_two_fetches_counts_once(state):
    last = APRIL // DAY - 1
    with fetched(state, range(0), []) as store:
        assert [time_ms // DAY for time_ms in store.recent()[1::9]] == [last]
        write(state, [span("web1", APRIL + DAY, 1)], now=APRIL)
        with closing(StoreReader(state)) as now:
            assert days_in(now, last, last) == [last]
            store.runs = now.runs  # a daemon would have done it in one run
        assert days_in(store, 0, last) == list(range(FIRST, last))


def test_a_store_that_is_replaced_between_two_fetches_is_an_error(state):
    with fetched(state, range(0), []) as store:
        (state / "countermon.db").unlink()
        write(state, [span("web1", MARCH, 1)])
        with pytest.raises(UserError, match="http://xen1 changed while it was read"):
            store.days(1, FIRST, FIRST)


@pytest.mark.parametrize("damage", ["UPDATE days SET sent = 5", "DELETE FROM days"])
def test_damage_is_not_hidden_by_the_copy(state, damage):
    with closing(sqlite3.connect(state / "countermon.db")) as db, db:
        db.execute(f"{damage} WHERE day < {FIRST + 20}")
    with (
        fetched(state, range(FIRST + 50, FIRST + 60), []) as store,
        pytest.raises(UserError, match="http://xen1 is damaged"),
        store.reading(),
    ):
        store.days(1, FIRST, FIRST)


def test_a_snapshot_does_not_pass_for_a_backup(state, tmp_path):
    with closing(StoreReader(state)) as store:
        write_snapshot(store, range(0), tmp_path / "saved.db")
    result = ask("usage", tmp_path / "saved.db")
    assert result.code == 3 and "only a part of a store" in result.err
