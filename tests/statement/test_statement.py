"""What a statement says, against traffic that is known."""

import html
import random
import re
import time
from xml.etree import ElementTree

import pytest

from countermon.store.records import Incident
from tests.billing.test_plans import plans_file
from tests.store.rig import APRIL, DAY, GB, HOUR, MARCH, SLOT, ask, span, usage, write

PLANS = """guest,customer,quota,commit,direction,start
web1,Acme,100GB,2Mbit,sent,
db1,Acme,1GB,,sent,2024-03-02
absent,Acme,1GB,,sent,
stranger,Rival,1GB,,both,
"""
HOSTS = "xen-one.example", "192.0.2.7"
SVG = "{http://www.w3.org/2000/svg}"


def statement(places, *args):
    period = [] if any(str(arg).startswith("--from") for arg in args) else ["--month=2024-03"]
    result = ask("statement", places, "--output=-", *period, *args)
    assert result.code == 0, result.err
    return result.out


def section(page, name):
    return re.search(rf'<section id="{name}".*?</section>', page, re.DOTALL)[0]


def figures(part):
    pairs = re.findall(r'<data class="(\w+)" value="([0-9.]+)">([0-9,.]+)<', part)
    assert all(shown == f"{int(value):,}" for name, value, shown in pairs if "bytes" in name)
    return [(name, float(value) if "." in value else int(value)) for name, value, _ in pairs]


def notes(page):
    return html.unescape(re.sub(r"<[^>]+>", "", section(page, "notes")))


def outage(guest, start, length, sent, **fields):
    return span(guest, start, sent, length=length, covered_ms=0, gap_from_ms=start, **fields)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """web1 moves to a host that is polled by address. There, an outage crosses into April."""
    rng, folder = random.Random(1), tmp_path_factory.mktemp("statement")
    truth = {MARCH + n * SLOT: (rng.randrange(GB), rng.randrange(GB)) for n in range(576)}
    first = [span("web1", slot, *moved) for slot, moved in truth.items() if slot < MARCH + DAY]
    first += [span("db1", MARCH, 3 * GB, length=3 * DAY), span("stranger", MARCH, 9)]
    there = {"target": HOSTS[1]}
    second = [span("web1", at, *moved, **there) for at, moved in truth.items() if at >= MARCH + DAY]
    second += [
        outage(name, APRIL - HOUR, 4 * HOUR, 8 * GB, **there) for name in ("web1", "stranger")
    ]
    incident = Incident("outage", APRIL - HOUR, APRIL + 3 * HOUR, detail=HOSTS[1])
    stores = [
        write(folder / "one", first, host=HOSTS[0], now=APRIL + DAY),
        write(folder / "two", second, host="poller", now=APRIL + DAY, incidents=[incident]),
    ]
    return stores, plans_file(folder, PLANS), truth


def test_its_figures_are_the_truth(fleet):
    stores, plans, truth = fleet
    page = statement(stores, "web1", "--plans", plans)
    found, sent = dict(figures(section(page, "totals"))), [pair[0] for pair in truth.values()]
    assert found["sent_bytes"] == found["billed_bytes"] == sum(sent) + 2 * GB
    assert found["received_bytes"] == sum(received for _, received in truth.values())
    assert found["overage_bytes"] == sum(sent) - 98 * GB
    peak = sorted(sent)[-30] * 8 / 300  # 5% of 576 slots and 12 unwatched ones is 29
    assert found["overage_bits_per_second"] == pytest.approx(peak - 2e6, abs=0.01)
    assert f"{found['sent_bytes'] / 2**30:,.2f} GiB" in page
    *days, whole = [count for name, count in figures(section(page, "days")) if name == "sent_bytes"]
    assert days == [sum(sent[:288]), sum(sent[288:]), *[0] * 28, 2 * GB] and whole == sum(days)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kathmandu"])
@pytest.mark.parametrize(("who", "by"), [("web1", []), ("--customer=Acme", ["--by=customer"])])
def test_its_figures_are_those_of_usage(fleet, zone, who, by):
    stores, plans, _ = fleet
    flags = "--plans", plans, f"--timezone={zone}"
    page = statement(stores, who, *flags)
    (row,) = usage(stores, "web1", "--month=2024-03", *flags, *by)
    found = dict(figures(section(page, "totals")))
    assert found.pop("total_bytes") == row["sent_bytes"] + row["received_bytes"]
    assert len(found) == 11 and found == {name: row[name] for name in found}
    days = re.findall(r'<time datetime="(.*?)".*?value="([0-9]+)"', page, re.DOTALL)
    rows = usage(stores, "web1", "--month=2024-03", *flags, *by, "--by=day")
    assert {day: int(sent) for day, sent in days if sent != "0"} == {
        row["day"]: row["sent_bytes"] for row in rows
    }
    assert zone in page


@pytest.mark.parametrize("who", ["web1", "--customer=Acme"])
def test_it_names_no_host_and_no_stranger(fleet, who):
    stores, plans, _ = fleet
    result = ask("statement", stores, who, "--month=2024-03", "--plans", plans, "--output=-")
    assert HOSTS[1] in result.err and "absent" in result.err
    for secret in (*HOSTS, "poller", "stranger", "Rival", str(plans.parent), "countermon.db"):
        assert secret not in result.out
    assert "its 8 GB is divided by time: 2 GB is counted here" in notes(result.out)


def test_a_customers_lists_its_servers(fleet):
    stores, plans, _ = fleet
    page = statement(stores, "--customer=Acme", "--plans", plans)
    assert re.findall("<bdi>(.*?)<", section(page, "servers")) == ["db1", "web1"]
    assert figures(section(page, "servers"))[0] == ("sent_bytes", 2 * GB)
    assert "no readings for 1 of the servers" in notes(page)
    assert "is pooled" in statement(stores, "web1", "--plans", plans)
    assert "is pooled" not in statement(stores, "stranger", "--plans", plans)


def test_the_graph_puts_the_percentile_at_its_level(tmp_path):
    rates = [40] * 10 + [30] * 10 + [10] * 268  # Mbit/s
    write(tmp_path, [span("a", MARCH + n * SLOT, r * 37_500_000) for n, r in enumerate(rates)])
    page = statement(tmp_path, "a", "--from=2024-03-01", "--to=2024-03-02")
    graph = ElementTree.fromstring(re.findall("<svg xmlns.*</svg>", page)[1])
    levels = {text.text: text.get("y") for text in graph.iter(f"{SVG}text")}
    (mark,) = (line for line in graph.iter(f"{SVG}line") if line.get("stroke-dasharray"))
    assert mark.get("y1") == levels["30"] and {"Mbit/s", "00:00", "12:00"} <= set(levels)
    tips = [title.text for title in graph.iter(f"{SVG}title")]
    assert (len(tips), tips[12]) == (288, "1 Mar 2024, 01:00: Sent 30 Mbit/s, Received 0 bit/s")


MORNING = span("a", MARCH, GB, length=12 * HOUR)
EVENING = span("a", MARCH + 14 * HOUR, GB, length=10 * HOUR)
BETWEEN = span("a", MARCH + 12 * HOUR, GB, length=2 * HOUR)
NOON = MARCH + 12 * HOUR


@pytest.mark.parametrize(
    ("spans", "incidents", "said"),
    [
        ([BETWEEN], [], ["The whole period was watched"]),
        ([], [], ["Time without readings", "1 Mar 2024, 12:00 to 14:00 (2 h)."]),
        ([], [Incident("loss", NOON, NOON + 2 * HOUR, detail="x")], ["missing from our records"]),
        (
            [outage("a", NOON, 2 * HOUR, GB), outage("a", NOON, 2 * HOUR, GB, nic="1")],
            [],
            ["was not watched", "12:00 to 14:00 (2 h). 2 GB is counted for it."],
        ),
        (
            [BETWEEN, span("a", NOON, covered_ms=0, sent_possibly_missed=3 * GB)],
            [],
            ["at most 3 GB sent and 0 B received", "12:00 to 12:05: at most 3 GB."],
        ),
        ([BETWEEN._replace(covered_ms=2 * HOUR - 60_000)], [], ["Short breaks"]),
        ([BETWEEN], [Incident("clock_step", MARCH, NOON, HOUR)], ["Our clock was corrected"]),
    ],
)
def test_each_doubt_is_explained_and_no_other(tmp_path, spans, incidents, said):
    write(tmp_path, [MORNING, *spans, EVENING], incidents=incidents)
    page = statement(tmp_path, "a", "--from=2024-03-01", "--to=2024-03-02")
    assert all(words in notes(page) for words in said) and page.count("<h3>") <= 1


def test_the_future_is_not_missing_but_a_store_that_ends_early_is(tmp_path, monkeypatch):
    write(tmp_path, [MORNING], now=NOON)
    monkeypatch.setattr(time, "time", lambda: (NOON + HOUR) / 1000)
    page = statement(tmp_path, "a")
    assert re.findall("<h3>(.*)</h3>|<li>([0-9].*?)</li>", page) == [
        ("The period is not over", ""),
        ("Time missing from our records", ""),
        ("", "1 Mar 2024, 12:00 to 13:00 (1 h)."),
    ]
    assert page.count("<time ") == 1


def test_a_long_period_and_an_idle_guest_make_a_small_file(tmp_path):
    write(tmp_path, [span("a", MARCH + day * DAY, 0) for day in range(0, 30, 2)])
    page = statement(tmp_path, "a", "--from=2022-01-01", "--to=2024-12-31")
    assert len(page) < 10**6 and "And 4 smaller." in page


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--month=2024-03"], "GUEST --customer is required"),
        (["nobody"], "no guest in the store"),
        (["--customer=Nobody", "--plans"], "customer 'Nobody'"),
        (["--customer=Acme"], "needs --plans"),
        (["db1", "--month=2024-02", "--plans"], "its plan starts later"),
        (["web1", "--from=2001-01-01"], "at most 1100 days"),
        (["web1", "--month=2024-03", "--strict"], "was not watched"),
    ],
)
def test_an_error_names_its_cause_and_writes_nothing(fleet, tmp_path, args, cause):
    stores, plans, _ = fleet
    args = args + [plans] * (args[-1] == "--plans")
    result = ask("statement", stores, *args, "--output", tmp_path / "out.html")
    assert result.code == 3 and cause in result.err and not list(tmp_path.iterdir())


def test_two_guests_of_one_name_never_share_a_statement(tmp_path):
    write(tmp_path, [span(key, MARCH, 1, name="web", uuid=key) for key in ("u1", "u2")])
    result = ask("statement", tmp_path, "web", "--month=2024-03", "--output=-")
    assert (result.code, result.out) == (3, "") and "(u1, u2)" in result.err


def test_it_replaces_only_html(fleet, tmp_path):
    stores, plans, _ = fleet
    codes = [
        ask("statement", stores, "web1", "--month=2024-03", "--output", path).code
        for path in (tmp_path / "a.html", tmp_path / "a.html", plans, tmp_path / "no/a.html")
    ]
    assert codes == [0, 0, 3, 3] and plans.read_text() == PLANS
