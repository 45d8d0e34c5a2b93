"""What an outage, or a name that changes hands, does to a bill."""

from dataclasses import replace

import pytest

from countermon.config.snmp.targets import SnmpConfig, SnmpTarget
from countermon.sources.poll import Poll
from tests.daemon.rig import SECOND, Rig
from tests.daemon.test_agents import XEN1, agent, mapping, reload
from tests.store.rig import APRIL, DAY, GB, HOUR, MARCH, SLOT, events, report, span, usage, write

WIDE = 1 << 40
"""A counter that is past 32 bits leaves no doubt about wraps."""

ONE, TWO = (f"{n:08x}-0000-4000-8000-000000000005" for n in (1, 2))


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """It starts a day before March ends."""
    made = Rig(tmp_path, monkeypatch)
    made.wall_ns = (APRIL - DAY) * 10**6 - SECOND
    yield made
    if made.engine:
        made.kill()


def month(rig, name, *args):
    if rig.engine:
        rig.persister.commit()
    found = report("usage", rig.config.state_dir, f"--month=2024-{name}", *args)
    return {row["name"]: row for row in found["usage"]}, " ".join(found["warnings"])


def two_days_down(rig, meanwhile):
    rig.tree.set("vif1.0", ifindex=3, rx_bytes=WIDE, tx_bytes=WIDE)
    rig.name(web=(3, "vif1.0"))
    rig.start()
    rig.stop()
    rig.wait(2 * 86400 - 1)
    meanwhile()
    rig.start()
    rig.poll(4)
    rig.stop()
    return month(rig, "03"), month(rig, "04")


def test_an_outage_over_the_months_end_is_split_by_time_with_a_warning(rig):
    months = two_days_down(rig, lambda: rig.tree.set("vif1.0", rx_bytes=WIDE + 120 * GB))
    assert sum(rows["web"]["sent_bytes"] for rows, _ in months) == 120 * GB
    for rows, warnings in months:
        billed = rows["web"]["sent_bytes"]
        assert (billed, rows["web"]["sent_max_bytes"]) == (pytest.approx(60 * GB, 1e-4), 120 * GB)
        assert (rows["web"]["unwatched_slots"], rows["web"]["sent_p95_bits_per_second"]) == (288, 0)
        assert "web moved 120 GB" in warnings and f"60 GB ({billed} bytes) of that" in warnings


@pytest.mark.parametrize("octets", [0, 1000, 120 * GB])
def test_a_name_that_was_given_in_an_outage_begins_after_it(rig, octets):
    def rename():
        rig.tree.set("vif1.0", rx_bytes=WIDE + octets)
        rig.name(bew=(3, "vif1.0"))  # the rig gives the same letters the same UUID

    (march, _), (april, _) = two_days_down(rig, rename)
    assert (list(march), sorted(april)) == (["web"], ["bew", "web"])
    assert march["web"]["sent_bytes"] + april["web"]["sent_bytes"] == octets


def test_a_guest_created_in_an_outage_is_not_billed_before_it_was_seen(rig):
    def create():
        rig.tree.set("vif2.0", ifindex=4, rx_bytes=120 * GB)
        rig.name(web=(3, "vif1.0"), new=(4, "vif2.0"))

    (march, warnings), (april, _) = two_days_down(rig, create)
    assert "new" not in march and "new moved 120 GB" in warnings
    assert april["new"]["sent_bytes"] == 120 * GB
    assert april["new"]["sent_p95_bits_per_second"] == 0


def test_a_guest_first_seen_at_midnight_gets_the_warning_too(tmp_path):
    born = span("new", APRIL, 5, length=0, covered_ms=0, gap_from_ms=APRIL - HOUR)
    write(tmp_path, [born], now=APRIL + DAY)
    for name in "03", "04":
        warnings = report("usage", tmp_path, f"--month=2024-{name}")["warnings"]
        assert any("new moved 5 B" in each for each in warnings)


def test_a_guest_destroyed_in_an_outage_is_in_doubt_throughout(rig):
    a_day_at_max_rate = 86400 * 25 * 10**9 // 8
    for rows, _ in two_days_down(rig, lambda: rig.tree.remove("vif1.0")):
        assert rows["web"]["sent_bytes"] == 0
        assert rows["web"]["sent_max_bytes"] == pytest.approx(a_day_at_max_rate, rel=0.01)


@pytest.mark.parametrize(
    "targets", [XEN1.targets, (SnmpTarget("xen1", host="127.0.0.2"),), ()], ids=str
)
def test_a_silent_target_is_named_and_bounded_whatever_becomes_of_it(rig, targets):
    rig.start(snmp=XEN1)
    agent(rig, ("vif1.0", 3, WIDE), mapping=mapping(1, "web"), polls=2)
    for _ in range(10):
        rig.poll(seconds=3600)
        rig.deliver(Poll("xen1", [], 0, "no answer"))
    reload(rig, snmp=SnmpConfig(targets=targets))
    rig.poll()
    rows, warnings = month(rig, "03")
    assert rows["web"]["sent_max_bytes"] >= 10 * 3600 * 25 * 10**9 // 8
    assert "xen1 was not watched" in warnings
    assert "silent" in [event["kind"] for event in events(rig.config.state_dir, "web")]


def test_a_name_of_a_vif_that_changes_hands_unseen_is_billed_to_its_new_guest(rig):
    def serve(guest, domid, octets):
        text = mapping(1, guest, f"vif{domid}.0", domid + 2).replace(f"vif{domid}.0", "cust")
        agent(rig, ("cust", domid + 2, octets), mapping=text, polls=4)

    rig.start(snmp=XEN1)
    serve("old", 1, 50 * GB)
    rig.wait(3600)
    serve("new", 2, 70 * GB)
    rows, _ = month(rig, "03")
    assert (rows["old"]["sent_bytes"], rows["new"]["sent_bytes"]) == (0, 70 * GB)


def test_a_vif_that_left_just_before_a_reboot_is_not_taken_to_be_back(rig):
    rig.start(snmp=XEN1)
    agent(rig, ("eth0", 2, 0), ("vif1.0", 3, 1 * GB), mapping=mapping(1, "old"), polls=2)
    agent(rig, ("eth0", 2, 0), mapping=mapping(1, "old"))
    rig.wait(3600)
    rows, booted_ns = (("eth0", 2, 0), ("vif1.0", 3, 3 * GB)), rig.uptime_ns - 3000 * SECOND
    agent(rig, *rows, mapping=mapping(2, "new"), booted_ns=booted_ns, polls=6)
    assert month(rig, "03")[0]["new"]["sent_bytes"] == 3 * GB


def test_watched_time_wins_from_whichever_store(tmp_path):
    def hours(target, *spans):
        return [each._replace(target=target) for each in spans]

    quiet, burst = span("web", MARCH, 12, length=HOUR), span("web", MARCH + HOUR, 500 * GB)
    rest = span("web", MARCH + HOUR + SLOT, 11, length=HOUR - SLOT)
    down = span("web", MARCH + HOUR, length=HOUR, covered_ms=0, gap_from_ms=MARCH + HOUR)
    polled = write(tmp_path / "poller", hours("xen1", quiet, burst, rest), host="monitor")
    rebooted = down._replace(sent=20 * GB, sent_possibly_missed=900 * GB)
    for name, gap in {"whole": down._replace(sent=500 * GB + 11), "rebooted": rebooted}.items():
        own = write(tmp_path / name, [quiet, gap])
        (row,) = usage([own, polled])
        assert (row["sent_bytes"], row["sent_max_bytes"]) == (500 * GB + 23,) * 2
        assert row["unwatched_slots"] == 0
        assert max(each["sent_bytes"] for each in usage([polled, own], "--by=5m")) == 500 * GB


def test_a_closed_month_keeps_its_owner_when_the_name_goes_to_another(tmp_path):
    last_day = span("web", APRIL - DAY, 5, length=DAY, name="web", uuid=ONE)
    write(tmp_path, [last_day, span("web", APRIL, 7, name="web", uuid=TWO)], now=APRIL + DAY)
    (tmp_path / "plans.csv").write_text(f"guest\n{TWO}\n")
    plans = "--plans", tmp_path / "plans.csv"
    (march,) = usage(tmp_path, "--month=2024-03", *plans)
    assert (march["uuid"], march["sent_bytes"], march["billed_bytes"]) == (ONE, 5, None)
    assert usage(tmp_path, "--month=2024-04", *plans)[0]["billed_bytes"] == 7
    assert any("stood for 2 UUIDs" in each for each in report("usage", tmp_path)["warnings"])


def test_a_closed_month_gets_no_warning_about_its_names_next_owner(tmp_path):
    march = [span(n, MARCH, 5, name=n, uuid=uuid) for n, uuid in (("web", ONE), ("new", TWO))]
    write(tmp_path, [*march, span("web", APRIL, 7, name="web", uuid=TWO)], now=APRIL + DAY)
    (tmp_path / "plans.csv").write_text("guest\nweb\n")
    found = report("usage", tmp_path, "--month=2024-03", "--plans", tmp_path / "plans.csv")
    assert {row["uuid"]: row["billed_bytes"] for row in found["usage"]} == {ONE: 5, TWO: None}
    assert not found["warnings"]


@pytest.mark.parametrize("keys", [("web", "web"), (ONE, TWO)])
def test_the_old_customers_plan_leaves_the_name_to_the_new_one(tmp_path, keys):
    old = span(keys[0], APRIL - HOUR, 8, length=2 * HOUR, name="web", uuid=ONE)
    new = span(keys[1], APRIL + HOUR, 7, name="web", uuid=TWO)
    write(tmp_path, [old, new], now=APRIL + DAY)
    (tmp_path / "plans.csv").write_text(f"guest\nweb\n{ONE}\n")
    for name, billed in {"03": {ONE: 4}, "04": {ONE: 4, TWO: 7}}.items():
        rows = usage(tmp_path, f"--month=2024-{name}", "--plans", tmp_path / "plans.csv")
        assert {row["uuid"]: row["billed_bytes"] for row in rows} == billed


def test_a_name_that_two_keys_had_in_turn_bills_the_later_with_a_warning(tmp_path):
    old = span(TWO, MARCH, 8, length=HOUR, name="web", uuid=TWO)
    write(tmp_path, [old, span(ONE, MARCH + HOUR, 7, name="web", uuid=ONE)])
    (tmp_path / "plans.csv").write_text("guest\nweb\n")
    found = report("usage", tmp_path, "--month=2024-03", "--plans", tmp_path / "plans.csv")
    assert {row["uuid"]: row["billed_bytes"] for row in found["usage"]} == {ONE: 7, TWO: None}
    assert "web stood for 2 UUIDs" in found["warnings"][0]


def test_a_plan_follows_its_guest_through_a_change_of_guest_key(rig):
    rig.tree.set("vif1.0", ifindex=3)
    rig.name(web=(3, "vif1.0"))
    rig.start()
    rig.set("vif1.0", rx_bytes=500)
    rig.config = replace(rig.config, guest_key="uuid")
    rig.engine.reload(rig.config)
    rig.set("vif1.0", rx_bytes=800)
    rig.poll(9, seconds=10000)
    rig.set("vif1.0", rx_bytes=1800)
    (rig.folder / "plans.csv").write_text("guest\nweb\n")
    billed = [month(rig, m, "--plans", rig.folder / "plans.csv")[0]["web"] for m in ("03", "04")]
    assert [row["billed_bytes"] for row in billed] == [800, 1000]


def test_an_outage_over_a_nightly_backup_does_not_raise_the_percentile(rig):
    rig.tree.set("vif1.0", ifindex=3, rx_bytes=WIDE, tx_bytes=WIDE)
    rig.name(web=(3, "vif1.0"))
    rig.start(interval_ns=300 * SECOND)
    moved, one_mbit_slot = 0, 10**6 * 300 // 8
    for slot in range(280):
        moved += one_mbit_slot * (1000 if 24 <= slot < 36 else 1)
        rig.wait(300)
        if not 10 <= slot < 10 + 8 * 12:
            rig.tree.set("vif1.0", rx_bytes=WIDE + moved)
            rig.poll(seconds=0)
    rows, warnings = month(rig, "03")
    assert (rows["web"]["sent_bytes"], rows["web"]["sent_p95_bits_per_second"]) == (moved, 10**6)
    assert rows["web"]["unwatched_slots"] > 8 * 12 and "that took 97 slots" in warnings
