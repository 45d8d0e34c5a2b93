import json
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.billing import plans as plans_module
from countermon.billing.plans import read_plans
from countermon.errors import UserError
from countermon.store.records import GuestName
from tests.store.rig import APRIL, DAY, GB, MARCH, ask, report, span, usage, write

PLANS = """guest,cycle_day,quota,direction,nics
web1,1,100GB,sent,0
db1,15,1TB,both,
mail,,62GB,max,0+1
gone,1,1TB,received,
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    def daily(guest, sent, received, nic="0"):
        return span(guest, MARCH, 61 * sent * GB, 61 * received * GB, length=61 * DAY, nic=nic)

    spans = [daily("web1", 3, 9), daily("web1", 50, 50, "1"), daily("db-key", 4, 6)]
    spans += [daily("mail", 1, 1), daily("mail", 0, 1, "1"), daily("free", 1, 1)]
    names = [GuestName("local", "db-key", "db1", "")]
    return write(tmp_path_factory.mktemp("plans"), spans, names=names, now=APRIL + 30 * DAY)


def plans_file(folder, text=PLANS):
    (folder / "plans.csv").write_text(text)
    return folder / "plans.csv"


def test_each_guest_is_billed_by_its_own_plan(store, tmp_path):
    found = report("usage", store, "--month=2024-03", "--plans", plans_file(tmp_path))
    assert {
        row["name"]: (row["from"][:10], row["billed_bytes"], row["quota_used_ratio"])
        for row in found["usage"]
    } == {
        "web1": ("2024-03-01", 93 * GB, 0.93),
        "db1": ("2024-03-15", 310 * GB, 0.31),
        "mail": ("2024-03-01", 62 * GB, 1.0),
        "free": ("2024-03-01", None, None),
    }
    assert all(row["projected_bytes"] == row["billed_bytes"] for row in found["usage"])
    assert found["missing_guests"] == ["gone"]
    assert found["warnings"] == ["gone is in the plans, but in no store"]


@pytest.mark.parametrize(
    ("limit", "over"), [("80%", ["mail", "web1"]), ("93", ["mail"]), ("100%", [])]
)
def test_over_lists_those_above_and_exits_1_only_if_there_are_any(store, tmp_path, limit, over):
    args = "--month=2024-03", "--plans", plans_file(tmp_path), "--over", limit
    result = ask("usage", store, *args, "--json")
    assert [row["name"] for row in json.loads(result.out)["usage"]] == over
    assert result.code == ask("usage", store, *args).code == (1 if over else 0)


def test_over_without_any_quota_is_an_error_and_not_an_all_clear(store, tmp_path):
    plans = plans_file(tmp_path, "guest,qouta\nweb1,1GB\n")
    result = ask("usage", store, "--plans", plans, "--over=80%")
    assert result.code == 3 and "ignored: qouta" in result.err


def test_the_projection_goes_on_at_the_guests_mean_rate(tmp_path, monkeypatch):
    now = MARCH + 10 * DAY
    spans = [span("old", MARCH, 10 * GB, length=10 * DAY), span("new", now - DAY, GB, length=DAY)]
    write(tmp_path, spans, now=now)
    monkeypatch.setattr(time, "time", lambda: (now + DAY) / 1000)  # the store is a day old
    plans = plans_file(tmp_path, "guest,quota\nold,62GB\nnew,11GB\n")
    rows = usage(tmp_path, "--month=2024-03", "--plans", plans)
    assert [(r["projected_bytes"], r["projected_ratio"]) for r in rows] == [
        (22 * GB, 2),
        (31 * GB, 0.5),
    ]


def test_a_plan_that_bills_a_nic_the_guest_lacks_gets_a_warning(store, tmp_path):
    plans = plans_file(tmp_path, "guest,nics\nweb1,eth0\n")
    assert "web1 has no NIC eth0" in ask("usage", store, "--plans", plans).err


def test_a_name_is_ambiguous_only_if_two_guests_used_it_in_the_period(tmp_path):
    spans = [span("a", MARCH, 1), span("b", MARCH, 2), span("b", APRIL, 4)]
    write(tmp_path, spans, names=[GuestName("local", key, "web", "") for key in "ab"])
    plans = plans_file(tmp_path, "guest,quota\nweb,1GB\n")
    assert "fits several guests" in ask("usage", tmp_path, "--plans", plans, "--month=2024-03").err
    assert usage(tmp_path, "--plans", plans, "--month=2024-04")[0]["billed_bytes"] == 4


@pytest.mark.parametrize(
    "text",
    [
        "guest,cycle_day,quota,direction,nics\nweb1,15,1.5TB,sent,0 1\n",
        "\ufeffPlans\r\n\r\nVM;Billing day;Quota;Direction;NICs\r\nweb1;15;1,5 TB;Out;0,1\r\n",
        'Guest,Cycle Day,Quota (GB),Direction,NICs,Notes\nweb1,15.0,1500,SENT,"0, 1",paid\n',
        'guest,day,quota,direction,nics\n web1 ,15th,"1,500,000,000,000",sent,0+1\n' * 2,
        "guest,cycle_day,quota,direction,nics\nweb1,1.5E+01,1.5E+12,sent,0 1\n",
        "guest\tcycle_day\tquota\tdirection\tnics\nweb1\t15\t1 500 GB\tegress\t1;0\n",
    ],
)
def test_a_plan_reads_the_same_however_it_was_saved(tmp_path, text):
    (plan,), warnings = read_plans(plans_file(tmp_path, text))
    assert (plan.guest, plan.cycle_day, plan.quota_bytes) == ("web1", 15, 1500 * GB)
    assert (plan.direction, plan.nics, warnings) == ("sent", {"0", "1"}, [])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("web1;0;1TB;sent", "not a cycle day"),
        ("web1;1;1.500 GB;sent", "thousands or a fraction"),
        ("web1;1;1,500 GB;sent", "thousands or a fraction"),
        ("web1;1;500Gb;sent", "unit"),
        ("web1;1;-5GB;sent", "not a quota"),
        ("web1;1;1.09951E+12;sent", "not a quota"),
        ("web1;1;1TB;rx", "as the guest sees it"),
        (";1;1TB;sent", "no guest"),
        ("db1;2;1TB;sent", "another plan on line 2"),
    ],
)
def test_an_unclear_plan_is_refused_with_its_line(tmp_path, row, cause):
    plans = plans_file(tmp_path, f"guest;cycle_day;quota;direction\ndb1;1;1TB;sent\n{row}\n")
    with pytest.raises(UserError, match=f"line 3: .*{cause}"):
        read_plans(plans)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("guest,quota\n#1002,5GB\n# a note, with a comma\n#1 thing\n#######\n", {"#1002": 5 * GB}),
        (
            "no,guest,quota\n#1002,a,5GB\n#N/A,b,6GB\n####,c,7GB\n",
            {"a": 5e9, "b": 6e9, "c": 7e9},
        ),
        ('guest,quota\n"#web",1GB\n## old,2GB\n## 17,3GB\n#guest,quota\n', {"#web": GB}),
        ("guest,quota,\na,500,GB\nb,2,TB\nc,1GB,paid\n", {"a": 5e11, "b": 2e12, "c": 1e9}),
        (
            "guest;unit;quota\na;GB;500\nb;TiB;1\nc;;7GB\nd;GB;\n",
            {"a": 5e11, "b": 2**40, "c": 7e9, "d": None},
        ),
        ("guest,quota,country\na,500000000000,GB\nb,5TB,GB\n", {"a": 5e11, "b": 5e12}),
        ("guest,Quota (GB)\na,1.250\nb,0.500\n", {"a": 1.25e9, "b": 5e8}),
        ("guest,Quota (GB)\na,5E-01\n", {"a": 5e8}),
        ("guest,Quota in TB\na,1.250\n", {"a": 1.25e12}),
    ],
)
def test_cells_that_a_spreadsheet_wrote_are_read_as_meant(tmp_path, text, expected):
    plans, warnings = read_plans(plans_file(tmp_path, text))
    assert {plan.guest: plan.quota_bytes for plan in plans} == expected
    assert not any("skipped" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("guest,quota\n#N/A,1GB\n", "formula that failed"),
        ("guest,quota\n#REF!,#REF!\n", "formula that failed"),
        ("guest,quota\n#N/A\n", "formula that failed"),
        ("guest,quota\n#¿NOMBRE?,1GB\n", "formula that failed"),
        ("guest,quota\n#ÜBERLAUF!,1GB\n", "formula that failed"),
        ("guest,quota,per\na,2,T\n", "another column"),
        ("guest,quota,per\na,500,GB per calendar month\n", "another column"),
        ("guest,quota,per\na,2000000,MB\n", "another column"),
        ("guest,Quota (GB)\na,1.000\nb,2.5\nc,1.000.000\n", "thousands or a fraction"),
        ('guest,Quota (TB)\na,1.000\nb,"1 250,5"\n', "thousands or a fraction"),
        ("guest,Quota (GB),size\na,2,TB\n", "two units"),
        ("guest;quota\n#NV;1GB\n", "formula that failed"),
        ("quota,guest\n#DIV/0!,a\n", "not a quota"),
        ("guest,nics\na,#VALUE!\n", "formula that failed"),
        ("guest,Quota (GB)\na,1.000\n", "thousands or a fraction"),
        ('guest,Quota (GB)\na,1.000\nb,"0,5"\n', "thousands or a fraction"),
        ('guest,Quota (TB)\na,1.000\nb,"0,5"\n', "thousands or a fraction"),
        ("guest,quota\na,2.500 GB\n", "thousands or a fraction"),
        ("guest,quota,nics\na,500,GB\n", "another column"),
        ("guest,size,quota\na,GB/month,500\n", "another column"),
        ("guest,Quota (GB),unit\na,500,TB\n", "two units"),
        ("guest,quota,unit\na,500,Gb\n", "unit"),
    ],
)
def test_cells_that_could_be_misread_are_refused(tmp_path, text, cause):
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        read_plans(plans_file(tmp_path, text))


def test_a_comment_that_may_be_a_plan_gets_a_warning(tmp_path):
    plans, (warning,) = read_plans(plans_file(tmp_path, "guest,quota\n#a,1GB\nb,2GB\n# 7,3GB\n"))
    assert [plan.guest for plan in plans] == ["b"]
    assert "line 2, 4: a plan that starts with # is skipped" in warning


@pytest.mark.parametrize("row", ["#,a,1GB", "#-12,a,1GB", "# Acme,a,1GB", "#17 Acme,a,#N/A"])
def test_no_row_of_a_spreadsheet_is_dropped_in_silence(tmp_path, row):
    text = f"id,guest,quota\n{row}\n## 2,b,1GB\n# old plans, see the wiki, page 2\n"
    plans, warnings = read_plans(plans_file(tmp_path, text))
    assert not plans and "line 2: a plan that starts with # is skipped" in warnings[-1]


def test_a_quota_that_has_lost_its_unit_gets_a_warning(tmp_path):
    _, (warning,) = read_plans(plans_file(tmp_path, "guest,quota,unit\na,500,GB\nb,500,\n"))
    assert "line 3: the quota is under 1 MB" in warning


def test_too_many_plans_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(plans_module, "MAX_PLANS", 3)
    with pytest.raises(UserError, match="line 5: more than 3 plans"):
        read_plans(plans_file(tmp_path))


@given(
    st.sampled_from(
        [
            "cycle_day",
            "quota",
            "quota (GB)",
            "direction",
            "nics",
            "commit",
            "commit (Mbps)",
            "start",
        ]
    ),
    st.text("0123456789.,' +-/:eGTiBb", max_size=14) | st.text(st.characters(codec="utf-8")),
)
def test_any_cell_gives_a_sound_plan_or_a_clear_error(column, cell):
    with tempfile.TemporaryDirectory() as folder:
        try:
            plans, _ = read_plans(plans_file(Path(folder), f"guest;{column}\nweb1;{cell}\n"))
        except UserError as error:
            assert "line" in str(error)
            return
    assert all(plan.quota_bytes != 0 and plan.billed(1, 1) >= 1 for plan in plans)
