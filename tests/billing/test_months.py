"""A fleet's months with known truth, through real daemons, their stores and `usage`."""

import os
from collections import Counter

import pytest

from tests.rigs.fleet import HOSTS, TICK, Fleet, OnHost, Poller
from tests.store.rig import at, report

MARCH_SECONDS = at("2024-03-01T00:00") // 1000
DAY_TICKS = 86400 // TICK
MOST_A_TICK = 10**9
COLUMNS = ("sent_bytes", "sent_max_bytes")


def bill(watchers, plans, *period):
    stores = [watcher.config.state_dir for watcher in watchers]
    found = report("usage", stores, "--plans", plans, *period)
    rows = {"low": Counter(), "high": Counter()}
    for row in found["usage"]:
        assert row["received_bytes"] == 0
        assert row["known"] == (row["billed_bytes"] is not None), row  # each guest has a plan
        for side, column in zip(rows.values(), COLUMNS, strict=True):
            side[row["uuid"] if row["known"] else None] += row[column]
    return rows["low"], rows["high"], " ".join(found["warnings"])


def truth(fleet, ticks, vifs=None):
    moved = Counter()
    for tick in ticks:
        for (serial, uuid), octets in fleet.moved[tick].items():
            moved[uuid] += octets * (vifs is None or serial in vifs)
    return moved


def check(fleet, watchers, months, plans, wraps):
    everything = range(len(fleet.states))
    named = {serial for watcher in watchers for serial in watcher.named}
    low, high, warnings = bill(watchers, plans)
    moved, seen = truth(fleet, everything), truth(fleet, everything, named)
    # Where one store takes over from another, a wrap that waits may be on either side of the edge.
    slack = MOST_A_TICK * (wraps and len(watchers) > len(HOSTS))
    assert len(watchers) > len(HOSTS) or low.total() <= moved.total()
    for uuid in fleet.uuids:
        assert low[uuid] <= moved[uuid] + slack, f"{uuid} is billed for bytes that are not its own"
        assert high[uuid] + high[None] >= seen[uuid] - slack, f"{uuid} moved more than its bound"
    if not wraps:
        least = Counter()
        for serial in named:
            readers = [each for each in watchers if serial in each.named]
            read = (each.read[serial].octets - each.past[serial] for each in readers)
            least[readers[0].read[serial].uuid] += min(read)
        unbilled = least - low
        # A poll that one of two observers lost can pass for its lag, and then goes to the bound.
        in_bound = fleet.most_a_tick * (len(watchers) > len(HOSTS))
        assert unbilled.total() <= low[None] + in_bound, (
            f"{min(unbilled)} is not billed for bytes that were read"
        )

    added = Counter()
    for month, ticks in months.items():
        low_here, high_here, warnings = bill(watchers, plans, f"--month={month}")
        moved, seen = truth(fleet, ticks), truth(fleet, ticks, named)
        edges = (edge + step for edge in (ticks.start, ticks.stop) for step in range(-2, 2))
        near = truth(fleet, (tick for tick in edges if 2 < tick < len(everything)))
        added += low_here
        for uuid in fleet.uuids:
            # A reading that waits for the next is spread over both steps.
            off = max(low_here[uuid] - moved[uuid], seen[uuid] - high_here[uuid] - high_here[None])
            if off > near[uuid] + slack:
                assert "crosses" in warnings, f"{uuid} is wrong in {month}, with no word of why"
    assert added == low


def play(tmp_path, monkeypatch, seed, months, happenings):
    """`months` gives the ticks of each. The first ends as March begins."""
    wraps = seed % 3 == 0
    ticks = max(each.stop for each in months.values())
    fleet = Fleet(seed, ticks, happenings, MOST_A_TICK if wraps else MOST_A_TICK // ticks)
    start = MARCH_SECONDS - (next(iter(months.values())).stop - 1) * TICK
    *own, poller = (
        kind(tmp_path / name, monkeypatch, name, start, 2**32 if wraps else 2**64).play(fleet)
        for kind, name in [*((OnHost, host) for host in HOSTS), (Poller, "monitor")]
    )
    plans = tmp_path / "plans.csv"
    plans.write_text("\n".join(["guest", *fleet.uuids]))
    for watchers in own, [poller], [*own, poller]:
        check(fleet, watchers, months, plans, wraps)


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


QUICK = [*range(4), 271, 399]
SOAK = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(400) if seed not in QUICK]


@pytest.mark.parametrize("seed", [*QUICK, *SOAK])
def test_the_hours_round_a_months_end(tmp_path, monkeypatch, seed):
    play(tmp_path, monkeypatch, seed, {"2024-02": range(91), "2024-03": range(91, 180)}, 25)


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("seed", [1, 3])
def test_a_whole_month_and_its_neighbours(tmp_path, monkeypatch, seed):
    march, april = DAY_TICKS + 1, 32 * DAY_TICKS + 1
    months = {
        "2024-02": range(march),
        "2024-03": range(march, april),
        "2024-04": range(april, april + DAY_TICKS),
    }
    play(tmp_path, monkeypatch, seed, months, 60)
