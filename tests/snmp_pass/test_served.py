import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.errors import UserError
from countermon.snmp_pass import served as served_module
from countermon.snmp_pass.served import Totals


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.json"


def served(path, count, device="vif1.0", ifindex=5, epoch="a"):
    """Each call opens the file anew, as after a restart of snmpd."""
    with served_module.opened(path) as book:
        given_out = book.advance([Totals(device, ifindex, epoch, {"rx_bytes": count})])
    return given_out[device]["rx_bytes"]


def test_a_first_start_serves_the_daemons_own_totals(path):
    assert [served(path, count) for count in (700, 900)] == [700, 900]


@pytest.mark.parametrize(
    "change", [{}, {"ifindex": 6}, {"device": "vif2.0"}], ids=["daemon", "re-created", "reused"]
)
def test_after_a_restart_only_new_traffic_shows(path, change):
    served(path, 9000)
    assert [served(path, count, epoch="b", **change) for count in (0, 40)] == [9000, 9040]


def test_a_restart_is_noticed_even_if_the_new_total_is_higher(path):
    served(path, 100)
    assert served(path, 500, epoch="b") == 600


def test_a_rename_adds_nothing(path):
    served(path, 9000)
    assert served(path, 9001, device="web1") == 9001


def test_a_store_put_back_from_a_backup_makes_no_fall(path):
    assert [served(path, count) for count in (9000, 4000, 4010)] == [9000, 9000, 9010]


def test_an_interface_that_was_away_goes_on(path):
    served(path, 9000)
    assert served(path, 1, device="eth0", ifindex=2) == 1
    assert served(path, 5, ifindex=9, epoch="b") == 9005


def test_interfaces_long_gone_are_forgotten(path):
    with served_module.opened(path) as book:
        for batch in range(10):
            numbers = range(batch * 1000, batch * 1000 + 1000)
            book.advance([Totals(f"vif{n}.0", n, "a", {"rx_bytes": 1}) for n in numbers])
    kept = json.loads(path.read_text())["interfaces"]
    assert set(kept) == {f"vif{n}.0" for n in range(7000, 10_000)}


@pytest.mark.parametrize("text", ["", "[]", '{"schema": 2, "interfaces": {}}'])
def test_a_damaged_file_is_named_and_left_alone(path, text):
    path.write_text(text)
    with pytest.raises(UserError, match=r"ledger\.json is damaged"):
        served(path, 1)
    assert path.read_text() == text


def test_any_file_is_used_or_refused_clearly(path):
    leaf = st.none() | st.integers() | st.text(max_size=2) | st.floats()
    cell = leaf | st.dictionaries(st.just("rx_bytes"), leaf) | st.lists(leaf, max_size=1)

    @given(st.lists(cell, min_size=3, max_size=5) | cell)
    def survives(row):
        path.write_text(json.dumps({"schema": 1, "interfaces": {"vif1.0": row}}))
        with suppress(UserError):
            assert served(path, 1) >= 0

    survives()
