"""Overage, commits, customers, the default plan and `start`, against traffic that is known."""

import csv
import io
import random
import time
from datetime import datetime, timezone

import pytest

from countermon.billing.plans import read_plans
from countermon.errors import UserError
from countermon.store.records import Incident
from tests.billing.test_plans import plans_file
from tests.store.rig import APRIL, DAY, GB, HOUR, MARCH, SLOT, ask, at, report, span, usage, write

MBIT = 37_500_000
"""The bytes of a slot at 1 Mbit/s."""


def bills(store, folder, plans, *args):
    period = (
        [] if any(arg.startswith(("--month", "--from")) for arg in args) else ["--month=2024-03"]
    )
    rows = usage(store, "--plans", plans_file(folder, plans), *period, *args)
    return {row["name"] or row["customer"]: row for row in rows}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """On 1 March, `day` sends 10 Mbit/s until noon, and `night` 6 from then on.

    Each receives 1 Mbit/s all day. `late` sends a GB each day of March.
    """
    spans = [
        span(guest, MARCH + half * 12 * HOUR, 144 * rate * MBIT, 144 * MBIT, length=12 * HOUR)
        for guest, rates in {"day": (10, 0), "night": (0, 6)}.items()
        for half, rate in enumerate(rates)
    ]
    spans += [span("late", MARCH + day * DAY, GB, length=DAY) for day in range(31)]
    spans += [span("eth0", MARCH, 5, known=False), span("gone", MARCH - 9 * DAY, 5)]
    return write(tmp_path_factory.mktemp("bills"), spans)


def test_overage_is_what_exceeds_the_quota(store, tmp_path):
    rows = bills(store, tmp_path, "guest,quota,direction\nday,50GB,sent\nnight,50GB,\nlate,,\n")
    assert {name: row["overage_bytes"] for name, row in rows.items()} == {
        "day": 4 * GB,
        "night": 0,
        "late": None,
        "eth0": None,
    }


@pytest.mark.parametrize(
    ("direction", "billed", "overage"),
    [("sent", 10e6, 7.5e6), ("received", 1e6, 0), ("both", 11e6, 8.5e6), ("max", 10e6, 7.5e6)],
)
def test_a_commit_is_held_against_the_billed_percentile(
    store, tmp_path, direction, billed, overage
):
    row = bills(store, tmp_path, f"guest,commit,direction\nday,2.5Mbit,{direction}\n")["day"]
    assert row["commit_bits_per_second"] == 2_500_000
    assert (row["billed_p95_bits_per_second"], row["overage_bits_per_second"]) == (billed, overage)


POOL = (
    "guest,customer,quota,commit,direction\nday,Acme,40GB,4Mbit,sent\nnight,Acme,40GB,4Mbit,sent\n"
)


def test_a_customers_percentile_is_that_of_the_sum(store, tmp_path):
    rows = bills(store, tmp_path, POOL, "--by=customer")
    acme = rows["Acme"]
    assert list(rows) == ["Acme", "late", "eth0"] and acme["guest"] == ""
    assert (acme["billed_bytes"], acme["quota_bytes"]) == (86_400_000_000, 80 * GB)
    assert acme["overage_bytes"] == 6_400_000_000
    assert (acme["billed_p95_bits_per_second"], acme["overage_bits_per_second"]) == (10e6, 2e6)
    assert acme["coverage_ratio"] == 1 / 31
    assert bills(store, tmp_path, POOL, "--by=customer", "night") == {"Acme": acme}


def test_over_judges_the_pool(store, tmp_path):
    assert list(bills_over(store, tmp_path, "120%")) == ["day"]
    assert list(bills_over(store, tmp_path, "120%", "--by=customer")) == []
    assert list(bills_over(store, tmp_path, "100%", "--by=customer")) == ["Acme"]


def bills_over(store, folder, share, *args):
    plans = plans_file(folder, POOL)
    out = ask("usage", store, "--month=2024-03", "--plans", plans, "--over", share, "--csv", *args)
    return [row["name"] or row["customer"] for row in csv.DictReader(io.StringIO(out.out))]


@pytest.mark.parametrize(
    ("line", "quota"),
    [
        ("night,Acme,,", 40 * GB),
        ("night,Acme,unlimited,", None),
        ("absent,Acme,5GB,", 45 * GB),
        ("absent,Acme,5GB,2024-04-01", 40 * GB),
        ("night,Acme,5GB,2024-04-01", 40 * GB),
        ("*,Acme,1GB,", 42 * GB),
    ],
)
def test_what_a_guest_adds_to_its_customers_quota(store, tmp_path, line, quota):
    plans = f"guest,customer,quota,start\nday,Acme,40GB,\n{line}\n"
    assert bills(store, tmp_path, plans, "--by=customer")["Acme"]["quota_bytes"] == quota


@pytest.mark.parametrize(
    ("line", "cause"),
    [("night,Acme,15,", "cycle_day"), ("night,Acme,,sent", "direction"), ("night,ACME,,", "one")],
)
def test_guests_that_disagree_are_not_pooled(store, tmp_path, line, cause):
    plans = plans_file(tmp_path, f"guest,customer,cycle_day,direction\nday,Acme,1,\n{line}\n")
    args = "--month=2024-03", "--plans", plans
    pooled, apart = ask("usage", store, *args, "--by=customer"), ask("usage", store, *args)
    assert (pooled.code, pooled.out, apart.code) == (3, "", 0)
    assert all("lines 2 and 3" in each.err and cause in each.err for each in (pooled, apart))


def test_the_default_plan_is_for_guests_that_ran_and_have_no_other(store, tmp_path):
    plans = "guest,quota,cycle_day\n*,7GB,10\nday,,\n"
    rows = bills(store, tmp_path, plans, "--month=2024-03")
    assert {name: (row["quota_bytes"], row["sent_bytes"]) for name, row in rows.items()} == {
        "day": (None, 54 * GB),
        "late": (7 * GB, 22 * GB),
        "eth0": (None, 5),
    }


def test_a_guest_without_the_default_plans_nics_gets_a_warning(store, tmp_path):
    plans = plans_file(tmp_path, "guest,nics\n*,1\n")
    warnings = report("usage", store, "--month=2024-03", "--plans", plans)["warnings"]
    assert [warning.split()[0] for warning in warnings] == ["day", "late", "night"]


@pytest.mark.parametrize(
    ("start", "days"),
    [("2023-01-01", 31), ("2024-03-22", 10), ("2024-04-01", 0), ("2030-01-01", 0)],
)
def test_start_leaves_out_earlier_traffic_and_keeps_the_quota(store, tmp_path, start, days):
    row = bills(store, tmp_path, f"guest,quota,start\nlate,8GB,{start}\n")["late"]
    assert (row["billed_bytes"], row["quota_bytes"], row["slots"]) == (
        days * GB,
        8 * GB,
        days * 288,
    )
    assert (at(row["from"]), row["coverage_ratio"]) == (APRIL - days * DAY, bool(days))


def test_start_is_in_the_reports_zone_and_never_bills_an_earlier_byte(store, tmp_path):
    plans = "guest,start\nlate,2024-03-22\nday,2024-03-01 12:51\nnight,2024-03-01T12:00Z\n"
    rows = bills(store, tmp_path, plans, "--timezone=Europe/Berlin")
    assert at(rows["late"]["from"]) == at("2024-03-21T23:00")
    assert (rows["day"]["sent_bytes"], rows["night"]["received_bytes"]) == (10 * MBIT, 144 * MBIT)


def test_a_pool_equals_its_guests_slot_by_slot(tmp_path):
    """They have different days, hosts and starts, and one has an outage across its start."""
    rng, truth, spans = random.Random(1), {}, {"xen1": [], "xen2": []}
    for guest, host, days in [("a", "xen1", (0, 2)), ("b", "xen2", (2, 5)), ("c", "xen2", (0, 5))]:
        for slot in (MARCH + day * DAY + n * SLOT for day in days for n in range(288)):
            spans[host].append(span(guest, slot, sent := rng.randrange(GB)))
            if guest != "c" or slot >= MARCH + 2 * DAY:
                truth[slot] = truth.get(slot, 0) + sent
    outage = {"length": 2 * HOUR, "covered_ms": 0, "gap_from_ms": MARCH + 2 * DAY - HOUR}
    spans["xen2"].append(span("c", outage["gap_from_ms"], 24_000, **outage))
    stores = [write(tmp_path / host, each, host=host) for host, each in spans.items()]
    plans = "guest,customer,start\na,Acme,\nb,Acme,\nc,Acme,2024-03-03\n"
    guests = bills(stores, tmp_path, plans).values()
    (pool,) = bills(stores, tmp_path, plans, "--by=customer").values()
    assert pool["sent_bytes"] == sum(truth.values()) + 12_000
    assert pool["sent_max_bytes"] == sum(row["sent_max_bytes"] for row in guests)
    assert (pool["slots"], pool["unwatched_slots"], pool["hosts"]) == (864, 12, ["xen1", "xen2"])
    assert pool["sent_p95_bits_per_second"] == round(sorted(truth.values())[-44] * 8 / 300, 2)
    for by in ("customer,5m", "customer,day,host", "nic,customer"):
        rows = usage(stores, "--month=2024-03", "--plans", tmp_path / "plans.csv", "--by", by)
        assert sum(row["sent_bytes"] for row in rows) == pool["sent_bytes"]
        assert {row["customer"] for row in rows} == {"Acme"} and "quota_bytes" not in rows[0]


def test_new_columns_follow_the_released_ones(store, tmp_path):
    out = ask("usage", store, "--csv", "--plans", plans_file(tmp_path, POOL)).out
    assert out.splitlines()[0].endswith(
        ",projected_ratio,unwatched_slots,customer,overage_bytes,commit_bits_per_second,"
        "billed_p95_bits_per_second,overage_bits_per_second"
    )


@pytest.mark.parametrize(
    ("zone", "day", "hours", "third"),
    [
        ("Europe/Berlin", "2024-10-27", 25, "2024-10-27T02:00:00+02:00"),
        ("Europe/Berlin", "2024-03-31", 23, "2024-03-31T03:00:00+02:00"),
        ("Asia/Kathmandu", "2024-03-31", 24, "2024-03-31T02:00:00+05:45"),
        ("Australia/Lord_Howe", "2024-04-07", 25, "2024-04-07T01:30:00+10:30"),
        ("Australia/Lord_Howe", "2024-10-06", 24, "2024-10-06T02:30:00+11:00"),
    ],
)
def test_hours_follow_the_local_clock(tmp_path, zone, day, hours, third):
    start = at(f"{day}T00:00") - DAY
    write(tmp_path, [span("a", start, 3 * 1440, length=3 * DAY)], now=start + 3 * DAY)
    rows = usage(tmp_path, "--by=day,hour", f"--timezone={zone}")
    rows = [row for row in rows if row["day"] == day]
    assert (len({row["hour"] for row in rows}), len(rows), rows[2]["hour"]) == (hours, hours, third)
    for row in rows:  # a byte a minute
        start, end = (datetime.fromisoformat(row[edge]) for edge in ("from", "to"))
        assert row["sent_bytes"] * 60 == (end - start).total_seconds()
    assert [row["to"] for row in rows[:-1]] == [row["from"] for row in rows[1:]]


def test_several_splits_at_once(tmp_path):
    one = [span("a", APRIL - HOUR, 1), span("a", APRIL - HOUR, 2, nic="1"), span("a", MARCH, 4)]
    stores = [write(tmp_path / "1", one), write(tmp_path / "2", [span("a", MARCH, 8)], host="xen2")]
    rows = usage(stores, "--by=month,host", "--by=nic", "--timezone=Europe/Berlin")
    assert [(row["host"], row["nic"], row["month"], row["sent_bytes"]) for row in rows] == [
        ("xen1", "0", "2024-03", 4),
        ("xen1", "0", "2024-04", 1),
        ("xen1", "1", "2024-04", 2),
        ("xen2", "0", "2024-03", 8),
    ]
    assert "MONTH    HOST" in ask("usage", stores, "--by=month,host").out


@pytest.mark.parametrize(
    ("by", "cause"), [("week", "'week'"), ("day,", "''"), ("customer", "--plans")]
)
def test_a_bad_split_is_named(store, by, cause):
    result = ask("usage", store, "--by", by)
    assert result.code == 3 and cause in result.err


def test_last_is_each_guests_latest_cycle_that_has_ended(store, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: (APRIL + 2 * DAY) / 1000)
    rows = bills(store, tmp_path, "guest,cycle_day\nday,15\nnight,3\nlate,\n", "--month=last")
    starts = [rows[name]["from"][:10] for name in ("day", "night", "late")]
    assert starts == ["2024-02-15", "2024-03-03", "2024-03-01"]


@pytest.mark.parametrize("args", [["usage"], ["usage", "--by=5m"], ["usage", "--by=hour"]])
def test_strict_prints_no_row_of_an_incomplete_report(tmp_path, args):
    outage = Incident("outage", MARCH + DAY, MARCH + 2 * DAY, detail="local")
    write(tmp_path, [span("a", MARCH, 1)], incidents=[outage])
    command, *flags = *args, "--strict", "--csv"
    refused = ask(command, tmp_path, *flags, "--month=2024-03")
    assert (refused.code, refused.out) == (3, "") and "xen1 was not watched" in refused.err
    widened = ask(command, tmp_path, *flags, "--from=2024-03-01T00:01", "--to=2024-03-02")
    assert (widened.code, len(widened.out.splitlines())) == (0, 2) and "slots" in widened.err


def test_strict_refuses_a_missing_guest_and_a_store_that_ends_early(store, tmp_path):
    plans = plans_file(tmp_path, "guest\nabsent\n")
    assert ask("usage", store, "--strict", "--month=2024-03").code == 0
    assert ask("usage", store, "--strict", "--month=2024-03", "--plans", plans).code == 3
    assert ask("events", store, "--strict", "--month=2024-04")[:2] == (3, "")


@pytest.mark.parametrize(
    "text",
    [
        "guest,customer,commit,start\na,Acme Ltd,1.5Gbit,2024-03-15\n",
        "VM;Customer name;Commit (Mbit/s);Start date\na; Acme Ltd ;1 500;15.03.2024\n",
        "guest;customer;commit;start\na;Acme Ltd;1,5 Gbit/s;15/03/2024 00:00\n",
        "guest,customer,commit_mbps,start\na,Acme Ltd,1500.0,3/15/24\n",
        "GUEST,CUSTOMER,COMMIT (GBPS),START\na,'Acme Ltd,1.5,15 March 2024\n",
        "guest,customer,commit_bits_per_second,start\na,Acme Ltd,1.5E+09,20240315\n",
        'guest,customer,Commit in MB/s,start\na,Acme Ltd,187.5,"Mar 15, 2024"\n',
    ],
)
def test_the_new_cells_read_the_same_however_they_were_saved(tmp_path, text):
    (plan,), warnings = read_plans(plans_file(tmp_path, text))
    assert (plan.customer, plan.commit_bits_per_second) == ("Acme Ltd", 1_500_000_000)
    assert (plan.start, warnings) == (datetime(2024, 3, 15), [])


def test_one_start_shows_how_the_others_are_written(tmp_path):
    text = "guest,start\na,01/02/2024\nb,13/02/2024\nc,2024-02-01 10:00 +01:00\n"
    assert [plan.start for plan in read_plans(plans_file(tmp_path, text))[0]] == [
        datetime(2024, 2, 1),
        datetime(2024, 2, 13),
        datetime(2024, 2, 1, 9, tzinfo=timezone.utc),
    ]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("commit", "100", "has no unit"),
        ("commit", "100M", "bits or bytes"),
        ("commit", "1.000 Mbit", "thousands or a fraction"),
        ("commit", "#N/A", "not a commit"),
        ("start", "01/02/2024", "day first or month first"),
        ("start", "45366", "not a date"),
        ("start", "2024-02-30", "write the start like"),
        ("customer", "#REF!", "formula that failed"),
    ],
)
def test_an_unclear_new_cell_is_refused(tmp_path, column, cell, cause):
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        read_plans(plans_file(tmp_path, f"guest;{column}\na;{cell}\n"))


@pytest.mark.parametrize("title", ["comit", "Commit (95th)", "custommer", "start of plan"])
def test_a_column_that_is_nearly_ours_gets_a_warning(tmp_path, title):
    text = f"guest,cycle_day,quota,direction,nics,notes,{title}\na\n"
    assert read_plans(plans_file(tmp_path, text))[1][0].endswith(f"as written: {title}")


def test_uplinks_of_one_name_add_up_against_the_transit_commit(tmp_path):
    def uplink(rate):
        return [span("transit", MARCH, 288 * rate * MBIT, length=DAY, uplink=True)]

    stores = [write(tmp_path / f"xen{rate}", uplink(rate), host=f"xen{rate}") for rate in (3, 4)]
    rows = bills(stores, tmp_path, "guest,commit,direction\ntransit,5Mbit,sent\n", "--strict")
    assert rows["transit"]["overage_bits_per_second"] == 2e6


def test_a_period_in_which_uplink_was_switched_is_in_doubt(tmp_path):
    store = write(tmp_path, [span("up", MARCH, 5), span("up", MARCH + DAY, 7, uplink=True)])
    result = ask("usage", store, "--month=2024-03", "--strict")
    assert result.code == 3 and "mixes sent and received" in result.err
    assert ask("usage", store, "--from=2024-03-02", "--to=2024-04-01", "--strict").code == 0


def test_the_default_plan_goes_by_what_a_name_was_in_the_period(tmp_path):
    spans = [span("up", MARCH - DAY, 5, uplink=True), span("up", MARCH, 7)]
    store, plans = write(tmp_path / "store", spans), "guest,quota\n*,1GB\n"
    assert bills(store, tmp_path, plans, "--month=2024-02")["up"]["quota_bytes"] is None
    assert bills(store, tmp_path, plans)["up"]["quota_bytes"] == GB
