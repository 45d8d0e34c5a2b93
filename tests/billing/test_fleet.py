import math
import random
import shutil
from itertools import permutations

import pytest

from countermon.store.records import GuestName
from tests.store.rig import (
    APRIL,
    DAY,
    HOUR,
    MARCH,
    SLOT,
    ask,
    cli,
    event,
    events,
    report,
    sent,
    span,
    usage,
    write,
)


def back_up(directory, path):
    assert cli("backup", path, "--state.dir", directory).code == 0
    return path


def test_a_guest_that_moves_twice_has_the_true_total_and_percentile(tmp_path):
    chance = random.Random(8)
    minutes = [(chance.getrandbits(32), chance.getrandbits(30)) for _ in range(3 * 1440)]
    moves = [0, 1002, 2503, len(minutes)]  # both in mid-slot
    for move in moves[1:3]:  # neither half of these slots would reach the top 5% alone
        minutes[move // 5 * 5 : move // 5 * 5 + 5] = [(2**32, 2**30)] * 5
    stores = [
        write(
            tmp_path / f"xen{n}",
            [span("web1", MARCH + m * 60_000, *minutes[m], length=60_000) for m in stay],
            host=f"xen{n}",
        )
        for n, stay in enumerate(map(range, moves, moves[1:]))
    ]
    found = report("usage", stores, "--from=2024-03-01", "--to=2024-03-04")
    (row,) = found["usage"]
    for side, pick in (("sent", lambda m: m[0]), ("received", lambda m: m[1]), ("sum", sum)):
        slots = sorted(sum(map(pick, minutes[n : n + 5])) for n in range(0, len(minutes), 5))
        truth = slots[math.ceil(0.95 * len(slots)) - 1] * 8 / 300
        assert row[f"{side}_p95_bits_per_second"] == pytest.approx(truth, abs=0.01)
    assert [row["sent_bytes"], row["received_bytes"]] == list(map(sum, zip(*minutes, strict=True)))
    assert (row["coverage_ratio"], row["hosts"]) == (1, ["xen0", "xen1", "xen2"])
    assert found["warnings"] == []
    assert sent(stores, "--by=host", by="host")["xen1"] == sum(m[0] for m in minutes[1002:2503])


def test_a_store_given_twice_or_beside_its_backups_counts_once(tmp_path):
    state = write(tmp_path / "state", [span("web1", MARCH, 100)], events=[event(MARCH)], now=MARCH)
    old = back_up(state, tmp_path / "old.db")
    write(state, [span("web1", MARCH + DAY, 20)], host="renamed")
    new = back_up(state, tmp_path / "new.db")
    for places in ([state, state / "countermon.db"], [old, new], [new, old], [old, state, new]):
        assert sent(places) == {"web1": 120}
        assert len(events(places)) == 1
        assert report("usage", places, "--month=2024-03")["warnings"] == []


def test_the_newer_copy_is_known_even_if_the_clock_went_back(tmp_path):
    old = back_up(write(tmp_path / "state", [span("web1", MARCH, 100)]), tmp_path / "old.db")
    write(tmp_path / "state", [span("web1", MARCH, 20)], now=MARCH)
    assert sent([old, tmp_path / "state"]) == {"web1": 120}


def test_a_restored_store_beside_the_one_it_replaced_counts_no_byte_twice(tmp_path):
    state = write(tmp_path / "state", [span("web1", MARCH, 100)], now=MARCH + SLOT)
    old = back_up(state, tmp_path / "old.db")
    for hour in (1, 2):
        write(state, [span("web1", MARCH + hour * HOUR, 10)], now=MARCH + 3 * HOUR)
    lost = back_up(state, tmp_path / "lost.db")
    shutil.copy(old, state / "countermon.db")
    write(state, [span("web1", MARCH + SLOT, 23, length=DAY, covered_ms=0)])  # the downtime
    found = report("usage", [old, lost, state], "--month=2024-03")
    assert found["usage"][0]["sent_bytes"] == 123
    assert "lost.db" in found["warnings"][0] and "separate ways" in found["warnings"][0]


def test_hosts_cloned_from_one_image_both_count_and_their_shared_past_counts_once(tmp_path):
    one = write(tmp_path / "one", [span("web1", MARCH, 100)], now=MARCH + SLOT)
    two = shutil.copytree(one, tmp_path / "two")
    write(one, [span("web1", MARCH + DAY, 20)])
    write(two, [span("db1", MARCH + DAY, 3)], host="xen2")
    assert sent([one, two]) == sent([two, one]) == {"web1": 120, "db1": 3}


def test_a_store_that_ends_before_the_period_does_is_named(tmp_path):
    stores = [write(tmp_path / "a"), write(tmp_path / "b", host="xen2", now=APRIL - HOUR)]
    for command in ("usage", "events"):
        result = ask(command, stores, "--month=2024-03", "--csv")
        assert result.code == 0 and "xen1" not in result.err
        assert f"xen2 ({stores[1]}/countermon.db) ends at 2024-03-31T23:00:00" in result.err


@pytest.mark.parametrize("second_host", ["xen2", "xen1"])
def test_interface_names_never_merge_across_hosts_or_with_a_guest(tmp_path, second_host):
    stores = [
        write(tmp_path / "a", [span("vif1.0", MARCH, 1, known=False), span("vif1.0", MARCH, 4)]),
        write(tmp_path / "b", [span("vif1.0", MARCH, 2, known=False)], host=second_host),
    ]
    rows = usage(stores)
    assert sorted((r["sent_bytes"], r["known"]) for r in rows) == [
        (1, False),
        (2, False),
        (4, True),
    ]
    assert len({row["hosts"][0] for row in rows}) == 2


def test_snmp_targets_are_hosts_and_only_fill_the_gaps_in_a_hosts_own_store(tmp_path):
    polled = [span("web1", MARCH + n * SLOT, 100 - n // 2, target="xen1") for n in range(3)]
    polled.append(span("web1", MARCH + HOUR, 7, target="xen2"))
    gap = span("web1", MARCH + 2 * SLOT, covered_ms=0, sent_possibly_missed=10**9)
    stores = [
        write(tmp_path / "poller", polled, host="monitor"),
        write(tmp_path / "spare", polled, host="spare-monitor"),
        write(tmp_path / "own", [span("web1", MARCH, 100), span("web1", MARCH + SLOT, 100), gap]),
    ]
    assert sent(stores, "--by=host", by="host") == {"xen1": 299, "xen2": 7}
    assert usage(stores)[0]["sent_max_bytes"] == 306


def test_a_poller_with_another_guest_key_gets_a_warning(tmp_path):
    own = write(tmp_path / "a", [span("web1", MARCH, 5, name="web1", uuid="u-1")])
    polled = [span("u-1", MARCH, 5, name="web1", uuid="u-1", target="xen1")]
    stores = [own, write(tmp_path / "b", polled, host="monitor")]
    warnings = report("usage", stores, "--month=2024-03")["warnings"]
    assert sum("under different keys (u-1, web1)" in each for each in warnings) == 1
    (plans := tmp_path / "plans.csv").write_text("guest\nu-1\n")
    found = report("usage", stores, "--month=2024-03", "--plans", plans)
    assert ([row["sent_bytes"] for row in found["usage"]], found["warnings"]) == ([5], [])


def test_one_key_on_two_hosts_at_once_gets_a_warning(tmp_path):
    stores = [write(tmp_path / h, [span("web1", MARCH, 5, length=DAY)], host=h) for h in "ab"]
    found = report("usage", stores, "--month=2024-03")
    assert "may be two guests" in found["warnings"][0]
    assert found["usage"][0]["coverage_ratio"] == 1 / 31


def test_the_latest_name_of_a_migrated_guest_is_shown(tmp_path):
    stores = [
        write(tmp_path / n, [span("k", MARCH, 1)], names=[GuestName("local", "k", n, "")], now=now)
        for n, now in (("new", APRIL), ("old", MARCH))
    ]
    assert sent(stores, "old", by="name") == {"new": 2}


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("names", [("a", "b", "c"), ("c", "b", "a")])
def test_clones_that_part_within_a_slot_each_keep_their_own_bytes(tmp_path, known, names):
    def minute(guest, number, octets):
        return [span(guest, MARCH + number * 60_000, octets, length=60_000, known=known)]

    one = write(tmp_path / names[0], minute("web1", 0, 100), host="xen5", now=MARCH + 60_000)
    two, three = (shutil.copytree(one, tmp_path / name) for name in names[1:])
    write(one, minute("web1", 1, 20), host="xen5")
    write(two, minute("db1", 1, 500), host="xen2")
    write(three, minute("mail", 2, 7), host="xen9")
    reports = [usage(list(order), "--month=2024-03") for order in permutations([one, two, three])]
    assert all(each == reports[0] for each in reports)
    found = {(row["guest"], row["sent_bytes"]) for row in reports[0] if row["sent_bytes"]}
    assert found == {("web1", 120), ("db1", 500), ("mail", 7)}
    by_host = sent([one, two, three], "web1", "--by=host", by="host")
    assert by_host["xen5"] == sum(by_host.values()) == 120


def test_a_guest_that_runs_on_both_clones_is_within_its_bounds(tmp_path):
    one = write(tmp_path / "one", [span("web1", MARCH, 100, length=1000)], now=MARCH + 1000)
    two = shutil.copytree(one, tmp_path / "two")
    write(one, [span("web1", MARCH + 1000, 20, length=1000)])
    write(two, [span("web1", MARCH + 1000, 30, length=1000)], host="xen2")
    (row,) = usage([one, two])
    assert 130 == row["sent_bytes"] < 150 <= row["sent_max_bytes"]
    assert "was cloned" in ask("usage", [one, two]).err
