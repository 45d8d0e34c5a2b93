import csv
import io
import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.billing.period import Calendar, parse_cycle_day, parse_month, parse_zone
from countermon.cli.usage import parse_percent
from countermon.errors import UserError
from countermon.store.records import GuestName
from tests.store.rig import (
    APRIL,
    DAY,
    GB,
    HOUR,
    MARCH,
    SLOT,
    ask,
    at,
    cli,
    contents,
    event,
    events,
    report,
    sent,
    span,
    usage,
    write,
)

MBIT_SLOT = 37_500_000
"""The bytes of five minutes at 1 Mbit/s."""
UUID = "0b9f2c1e-7d55-4c0a-9e63-5a1f0c2d3e4f"


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    """A byte a second, through all of 2024 and a little more."""
    year = span("web1", at("2023-12-30T00:00"), 370 * 86_400, length=370 * DAY)
    return write(tmp_path_factory.mktemp("steady"), [year], now=at("2025-01-03T00:00"))


def test_two_nics_are_added_per_slot_and_then_ranked(tmp_path):
    write(
        tmp_path,
        [span("web1", MARCH + n * SLOT, 100 * MBIT_SLOT, nic=i) for n in range(40) for i in "01"],
    )
    (row,) = usage(tmp_path, "--from=2024-03-01", "--to=2024-03-01T06:40")
    assert (row["sent_p95_bits_per_second"], row["coverage_ratio"]) == (200e6, 0.5)
    assert usage(tmp_path, "--nic=1")[0]["sent_p95_bits_per_second"] == 100e6
    assert sent(tmp_path, "--by=nic", by="nic") == {"0": 150 * GB, "1": 150 * GB}


def test_the_sums_percentile_is_not_the_sum_of_the_percentiles(tmp_path):
    rates = [(n, 101 - n) for n in range(1, 101)]
    write(tmp_path, [span("a", MARCH + s * SLOT, s * MBIT_SLOT, r * MBIT_SLOT) for s, r in rates])
    (row,) = usage(tmp_path, "--month=2024-03")
    peaks = [row[f"{side}_p95_bits_per_second"] for side in ("sent", "received", "sum")]
    assert (row["slots"], peaks) == (100, [95e6, 95e6, 101e6])


@pytest.mark.parametrize(("slots", "rank"), [(1, 1), (19, 19), (20, 19), (21, 20), (8640, 8208)])
def test_the_percentile_is_the_nearest_rank(tmp_path, slots, rank):
    rates = random.Random(slots).sample(range(1, slots + 1), slots)
    write(tmp_path, [span("a", MARCH + n * SLOT, r * MBIT_SLOT) for n, r in enumerate(rates)])
    assert usage(tmp_path)[0]["sent_p95_bits_per_second"] == rank * 1e6


@pytest.mark.parametrize(
    "rate_in",
    [
        lambda slot: 7,
        lambda slot: slot % 3,
        lambda slot: slot,
        lambda slot: slot if slot % 23 == 0 else slot % 5,
        lambda slot: 0 if slot % 23 == 0 else slot,
        lambda slot: 9000 if slot % 288 < 14 else slot % 11,
    ],
)
def test_the_percentile_of_flat_and_periodic_traffic_is_that_of_a_full_sort(tmp_path, rate_in):
    rates = [rate_in(slot) for slot in range(3000)]
    write(tmp_path, [span("a", MARCH + n * SLOT, r * MBIT_SLOT) for n, r in enumerate(rates)])
    assert usage(tmp_path)[0]["sent_p95_bits_per_second"] == sorted(rates)[2849] * 1e6


def test_idle_slots_that_were_watched_are_ranked(tmp_path):
    write(tmp_path, [span("a", MARCH + n * SLOT, GB if n < 5 else 0) for n in range(100)])
    assert usage(tmp_path)[0]["sent_p95_bits_per_second"] == 0


def test_the_estimate_and_the_bound_stand_beside_the_total(tmp_path):
    doubt = {
        "sent_probably_missed": 10,
        "sent_possibly_missed": 30,
        "received_possibly_missed": 7,
    }
    write(tmp_path, [span("web1", MARCH, 100, 200, **doubt)])
    (row,) = usage(tmp_path)
    assert [row[f"sent{kind}_bytes"] for kind in ("", "_estimate", "_max")] == [100, 110, 130]
    assert [row[f"received{kind}_bytes"] for kind in ("", "_estimate", "_max")] == [200, 200, 207]
    assert "AT MOST" in ask("usage", tmp_path).out


@pytest.mark.parametrize(
    ("zone", "month", "odd_day", "hours"),
    [
        ("Europe/Berlin", "2024-03", "2024-03-31", 23),
        ("europe/berlin", "2024-10", "2024-10-27", 25),
        ("America/Santiago", "2024-09", "2024-09-08", 23),  # midnight is skipped
        ("America/Havana", "2024-11", "2024-11-03", 25),  # midnight comes twice
        ("Australia/Lord_Howe", "2024-10", "2024-10-06", 23.5),
        ("Asia/Kathmandu", "2024-02", "2024-02-29", 24),
    ],
)
def test_days_follow_daylight_saving_and_add_up_to_their_month(steady, zone, month, odd_day, hours):
    period = f"--timezone={zone}", f"--month={month}"
    days = sent(steady, *period, "--by=day", by="day")
    assert sum(days.values()) == sent(steady, *period)["web1"]
    assert days.pop(odd_day) == hours * 3600
    assert set(days.values()) == {86_400}


def test_the_default_zone_is_the_machines(steady, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        result = cli("usage", "--state.dir", steady, "--month=2024-03", "--csv")
    time.tzset()
    assert "2024-03-01T00:00:00+01:00,2024-04-01T00:00:00+02:00,2674800," in result.out


@pytest.mark.parametrize(
    ("month", "day", "start", "end"),
    [
        ("2024-03", 15, "2024-03-15", "2024-04-15"),
        ("2024-01", 31, "2024-01-31", "2024-02-29"),
        ("2024-02", 30, "2024-02-29", "2024-03-30"),
        ("2024-12", 2, "2024-12-02", "2025-01-02"),
    ],
)
def test_a_cycle_starts_in_the_named_month(steady, month, day, start, end):
    (row,) = usage(steady, f"--month={month}", f"--cycle-day={day}")
    assert (row["from"][:10], row["to"][:10]) == (start, end)
    assert row["sent_bytes"] == (at(f"{end}T00:00") - at(f"{start}T00:00")) // 1000


def test_the_default_period_is_the_cycle_under_way(steady, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: at("2024-03-10T00:00") / 1000)
    ask_now = "usage", "--state.dir", steady, "--timezone=UTC"
    assert "from 2024-03-01T00:00:00+00:00 to 2024-04-01" in cli(*ask_now).out
    assert "from 2024-02-15T00:00:00+00:00 to 2024-03-15" in cli(*ask_now, "--cycle-day=15").out


def test_coverage_is_a_share_of_the_time_that_has_passed(tmp_path, monkeypatch):
    write(tmp_path, [span("web1", MARCH, 1, length=DAY)])
    monkeypatch.setattr(time, "time", lambda: (MARCH + 4 * DAY) / 1000)
    assert usage(tmp_path, "--month=2024-03")[0]["coverage_ratio"] == 0.25


def test_a_period_inside_slots_is_widened_and_says_so(steady):
    found = report("usage", steady, "--from=2024-03-01 10:02", "--to=2024-03-01T11:06+01:00")
    assert found["usage"][0]["sent_bytes"] == 600
    assert "from 2024-03-01T10:00:00+00:00 to 2024-03-01T10:10:00+00:00" in found["warnings"][0]
    assert sent(steady, f"--from={MARCH // 1000}", "--to=2024-03-02") == {"web1": 86_400}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--month=2024-13"], "not a month"),
        (["--from=01/02/2024"], "not a time"),
        (["--from=2024-03-02", "--to=2024-03-02"], "is empty"),
        (["--month=2024-03", "--from=2024-03-02"], "cannot be combined"),
        (["--cycle-day=32"], "1 to 31"),
        (["--timezone=Mars/Olympus"], "not a time zone"),
        (["--timezone=Europe"], "not a time zone"),
        (["--timezone=Europe/Berlin", "--from=2024-10-27T02:30"], "add its offset"),
        (["--over=80%"], "needs --plans"),
        (["--csv", "--json"], "not allowed"),
        (["web2"], "'web2'"),
        (["--state.dir=/no/such/place"], "no store at /no/such/place"),
        ([f"--state.dir={__file__}"], "not a store"),
    ],
)
def test_a_mistake_exits_3_and_names_its_cause(steady, args, cause):
    result = ask("usage", steady, *args)
    assert (result.code, result.out) == (3, "")
    assert cause in result.err


@given(st.text("0123456789-:+TWZ.% /e\0\N{ARABIC-INDIC DIGIT ONE}", max_size=26) | st.text())
def test_any_typed_value_is_understood_or_refused(text):
    for parse in (Calendar(None).parse_time, parse_month, parse_cycle_day, parse_percent):
        try:
            assert parse(text) is not None
        except UserError as error:
            assert str(error)


@pytest.mark.parametrize(
    "name", ["", "../etc/passwd", "/etc/hostname", "a\0", "x" * 999, "zone.tab"]
)
def test_an_odd_zone_name_is_refused(name):
    with pytest.raises(UserError, match="not a time zone"):
        parse_zone(name)


def test_a_guest_is_chosen_by_key_name_or_uuid(tmp_path):
    spans = [span("00:16:3e:00:00:01", MARCH, 5), span("db1", MARCH, 9)]
    write(tmp_path, spans, names=[GuestName("local", spans[0].guest, "old", UUID)])
    write(
        tmp_path,
        names=[GuestName("local", spans[0].guest, "web1", UUID)],
        events=[event(MARCH, spans[0].guest), event(MARCH, "db1", "vif2.0")],
    )
    for word in (spans[0].guest, "web1", UUID.upper()):
        assert sent(tmp_path, word, by="name") == {"web1": 5}
        assert [row["name"] for row in events(tmp_path, word)] == ["web1"]
    assert [row["name"] for row in events(tmp_path, "vif2.0")] == ["db1"]
    assert "nobody is no guest" in ask("events", tmp_path, "nobody").err
    assert sent(tmp_path, "db1", "--month=2023-01") == {"db1": 0}
    assert sent(tmp_path, "--month=2023-01") == {}


def test_a_reused_interface_name_does_not_mix_two_guests(tmp_path):
    write(tmp_path, [span("web1", MARCH, 5 * GB)])
    write(tmp_path, [span("web1", MARCH + HOUR, GB), span("db1", MARCH + HOUR)])
    assert sent(tmp_path) == {"web1": 6 * GB, "db1": 0}


@pytest.mark.parametrize("command", ["usage", "events"])
def test_names_stay_text_in_spreadsheets_and_terminals(tmp_path, command):
    names = ["=1+1", "@SUM(A1)", "-2", "\t=1", 'a,"b"\n\x1b[2J', "[bold]日本"]
    write(
        tmp_path,
        [span(name, MARCH, 1, nic="=2") for name in names],
        host="=host",
        events=[event(MARCH, name, name, message=name) for name in names],
    )
    split = ["--by=nic"] * (command == "usage")
    rows = list(csv.reader(io.StringIO(ask(command, tmp_path, "--csv", *split).out)))
    assert len(rows) == 1 + len(names) and any("'=1+1" in row for row in rows)
    assert not any(cell.startswith(("=", "@", "+", "-", "\t")) for row in rows for cell in row)
    text = ask(command, tmp_path).out
    assert "\x1b" not in text and "[bold]日本" in text
    assert {row["guest"] for row in report(command, tmp_path)[command]} == set(names)


@pytest.mark.parametrize("by", [[], ["--by=day"], ["--by=5m"], ["--by=nic"], ["--by=host"]])
def test_table_csv_and_json_tell_the_same(tmp_path, by):
    write(tmp_path, [span(UUID, MARCH, 2 * GB)], names=[GuestName("local", UUID, "web1", UUID)])
    (row,) = usage(tmp_path, *by)
    (cells,) = csv.DictReader(io.StringIO(ask("usage", tmp_path, "--csv", *by).out))
    assert list(cells) == list(row)
    assert (cells["guest"], cells["sent_bytes"]) == (UUID, "2000000000")
    assert cells["sent_p95_bits_per_second"] == "53333333.33"
    assert " 2 GB " in ask("usage", tmp_path, *by).out


def test_events_give_the_raw_values_in_every_format(tmp_path):
    before, after = {"rx_bytes": 450_000_000}, {"rx_bytes": 18446744073708309388}
    found = [event(MARCH + 1500, kind="rejected", before=before, after=after), event(APRIL)]
    write(tmp_path, events=found)
    (row,) = events(tmp_path, "--month=2024-03")
    assert (row["time"], row["host"]) == ("2024-03-01T00:00:01.500+00:00", "xen1")
    assert (row["kind"], row["before"], row["after"]) == ("rejected", before, after)
    assert "450000000 -> 18446744073708309388" in ask("events", tmp_path).out
    assert "rx_bytes=18446744073708309388" in ask("events", tmp_path, "--csv").out


def test_reading_a_stopped_store_changes_nothing_in_its_directory(tmp_path):
    before = contents(write(tmp_path / "state", [span("web1", MARCH, 1)]))
    assert sent(tmp_path / "state") == {"web1": 1} and events(tmp_path / "state") == []
    assert cli("backup", tmp_path / "copy", "--state.dir", tmp_path / "state").code == 0
    assert contents(tmp_path / "state") == before
