"""`audit` on a real Prometheus, which was backfilled with counters whose truth is known."""

import csv
import json
import subprocess
import urllib.request
from collections import defaultdict
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest

from countermon.cli.main import main
from tests.rigs import needs
from tests.rigs.processes import eventually, fetch, free_port, running
from tests.simulator import MBIT, SIDES, Interface
from tests.web.rig import MUTUAL_TLS, Site, login, users

FEBRUARY = 1_738_368_000
START = FEBRUARY - 2 * 3600
STEPS = 4 * 240
PASSWORD = "s3cret/@ word"
ODD_NAME = '=a"b\\.(ü'


def node(counter):
    side, unit = counter.split("_")
    return [f"node_network_{'receive' if side == 'rx' else 'transmit'}_{unit}_total"]


def snmp(counter, prefix="ifHC"):
    way = "In" if counter.startswith("rx") else "Out"
    columns = ["Octets"] if "bytes" in counter else ["UcastPkts", "MulticastPkts", "BroadcastPkts"]
    return [f"{prefix}{way}{column}" for column in columns]


class Recording:
    def __init__(self):
        self.lines, self.truth = defaultdict(list), {}

    def add(self, name, metrics, labels, link, mbit, *, every=15, mishap=None):
        """`truth[name, side]` is the bytes that passed by the end of January, and in all."""
        labels = ",".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in labels.items())
        for step in range(STEPS * 15 // every + 1):
            if step:
                link.poll(1, every, mbit * MBIT)
            shown = (mishap(step, link) if mishap else None) or link.counters()
            time = START + step * every
            for counter, value in shown.items():
                for part, metric in enumerate(metrics(counter)):
                    self.lines[metric].append(f"{metric}{{{labels}}} {0 if part else value} {time}")
            for side in SIDES if time in (FEBRUARY, START + 15 * STEPS) else ():
                self.truth.setdefault((name, side), []).append(link.truth[f"{side}_bytes"])


def reboot(step, link):
    if step == 500:
        link.reconnect()
        link.run(0.001, 10_000 * MBIT)


def zero(step, link):
    return dict.fromkeys(link.counters(), 0) if step == 50 else None


@pytest.fixture(scope="module")
def recording():
    made = Recording()

    def guest(device, link, mbit, job="node", **options):
        labels = {"instance": "xen1", "job": job, "device": device}
        twin = f" job={job}" if device == ODD_NAME else ""
        made.add(f"xen1 {device}{twin}", node, labels, link, mbit, **options)

    def port(index, link, mbit, metrics=snmp, **options):
        labels = {"instance": "sw1", "job": "snmp", "ifIndex": str(index), "ifName": f"Gi{index}"}
        made.add(f"sw1 Gi{index}", metrics, labels, link, mbit, every=60, **options)

    guest("vif1.0", Interface(queues=2, seed=1, start=10**9), 600)
    guest("vif2.0", Interface(queues=1, seed=2), 100)
    guest("vif3.0", Interface(queues=8, seed=3, start=3 * 10**9), 1500)
    guest("eth0", Interface(bits=64, start=10**14, seed=4), 3000)
    guest("eth1", Interface(bits=64, start=10**12, seed=5), 50, mishap=reboot)
    guest(ODD_NAME, Interface(bits=64, seed=6), 1)
    guest(ODD_NAME, Interface(bits=64, seed=7), 1, job="other")
    port(1, Interface(queues=2, seed=8), 200)
    port(2, Interface(bits=64, start=10**13, seed=9), 20, mishap=zero)
    port(3, Interface(seed=10), 80, metrics=lambda counter: snmp(counter, "if"))
    port(4, Interface(seed=11), 80, metrics=lambda counter: snmp(counter, "if"))
    del made.truth["sw1 Gi4", "rx"], made.truth["sw1 Gi4", "tx"]  # it has wide columns too
    port(4, Interface(bits=64, start=10**13, seed=11), 80)
    return made


@contextmanager
def prometheus(
    folder, recording, *flags, is_ready=lambda port: fetch(f"http://127.0.0.1:{port}/-/ready")
):
    lines = [line for lines in recording.lines.values() for line in lines]
    (folder / "samples").write_text("\n".join([*lines, "# EOF\n"]), "utf-8")
    backfill = [needs.program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "samples"]
    subprocess.run(backfill, cwd=folder, check=True, capture_output=True)
    (folder / "prometheus.yml").write_text("")
    port = free_port()
    command = [needs.program("prometheus"), f"--web.listen-address=127.0.0.1:{port}", *flags]
    command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with running([*command, "--storage.tsdb.retention.time=100y", "--log.level=error"], cwd=folder):
        eventually(lambda: is_ready(port), 120)
        yield f"127.0.0.1:{port}"


@pytest.fixture(scope="module")
def url(tmp_path_factory, recording):
    """It refuses a query of ten minutes of xen1."""
    with prometheus(
        tmp_path_factory.mktemp("open"), recording, "--query.max-samples=900"
    ) as address:
        yield f"http://{address}"


@pytest.fixture
def audit(capsys):
    def run(url, *flags):
        code = main(["audit", "--prometheus", url, "--timezone=UTC", *map(str, flags)])
        return code, *capsys.readouterr()

    return run


def by_name(out):
    return {(each["name"], each["direction"]): each for each in json.loads(out)["series"]}


def test_every_total_comes_out_to_the_byte(url, recording, audit):
    code, out, err = audit(url, "--json")
    series = by_name(out)
    assert (code, err) == (2, "")
    assert series.keys() == recording.truth.keys()
    for (name, side), (in_january, in_all) in recording.truth.items():
        found = series[name, side]
        january, february = found["months"]
        assert (january["month"], february["month"]) == ("2025-01", "2025-02")
        assert january["total"] == in_january, name
        if name == "xen1 eth1":  # what it moved just before its reboot is lost
            assert found["total"] < in_all <= found["total_max"]
        else:
            assert found["total"] == in_all <= found["total_max"], name
    wrong = {name for (name, _), each in series.items() if each["verdict"] != "sound"}
    assert wrong == {"xen1 vif1.0", "xen1 vif2.0", "xen1 vif3.0", "sw1 Gi1", "sw1 Gi2", "sw1 Gi3"}
    assert {series[name, "rx"]["verdict"] for name in wrong} == {"wrong"}
    assert series["sw1 Gi2", "rx"]["evidence"] == ["bad_reading"]
    assert series["sw1 Gi2", "rx"]["since"].startswith("2025-01-31T22:5")
    assert series["xen1 eth0", "rx"]["total_max"] == series["xen1 eth0", "rx"]["counted_bytes"]
    errors = [abs(each["counted_bytes"] - each["total"]) for each in series.values()]
    assert errors == sorted(errors, reverse=True)


def test_counted_is_what_prometheus_counts_and_since_is_its_first_reset(url, audit):
    selector = 'node_network_receive_bytes_total{device="vif1.0"}'

    def ask(function, seconds):
        query = {"query": f"{function}({selector}[{seconds}s1ms])", "time": START + seconds}
        answer = json.loads(fetch(f"{url}/api/v1/query?{urlencode(query)}"))
        return float(answer["data"]["result"][0]["value"][1])

    _, out, _ = audit(url, "--json", "--match", selector, "--to", START + 3600)
    (found,) = by_name(out).values()
    assert found["counted_bytes"] == pytest.approx(ask("increase", 3600), rel=1e-6)
    first = next(seconds for seconds in range(15, 600, 15) if ask("resets", seconds))
    assert found["since"] == f"2025-01-31T22:{first // 60:02}:{first % 60:02}+00:00"


def test_the_period_the_zone_and_the_rate_limit(url, recording, audit):
    in_january, in_all = recording.truth["xen1 vif1.0", "rx"]
    _, out, _ = audit(url, "--json", "--match=vif1.*", "--from=2025-02-01", "--max-rate=1Gbit")
    found = by_name(out)["xen1 vif1.0", "rx"]
    assert found["total"] == found["total_max"] == in_all - in_january
    _, out, _ = audit(url, "--json", "--match=vif1.*", "--timezone=America/New_York")
    (month,) = by_name(out)["xen1 vif1.0", "rx"]["months"]
    assert (month["month"], month["total"]) == ("2025-01", in_all)


def test_text_csv_and_plot(url, audit, tmp_path):
    code, out, _ = audit(url, "--match=vif1.0", "--plot", tmp_path / "plot.svg")
    assert (code, out.splitlines()[0]) == (2, "2 series: 2 wrong")
    assert all(
        word in (tmp_path / "plot.svg").read_text() for word in ("corrected", "suspect time")
    )
    code, out, _ = audit(url, "--csv", '--match={job="other"}')
    rows = list(csv.DictReader(out.splitlines()))
    assert code == 0
    assert [(row["name"], row["month"]) for row in rows[:2]] == [
        (f"xen1 {ODD_NAME}", "2025-01"),
        (f"xen1 {ODD_NAME}", "2025-02"),
    ]


@pytest.mark.parametrize(
    ("path", "flags", "message"),
    [
        ("/other", [], "does not serve its API there"),
        ("", ["--match={job=node}"], "parse error"),
        ("", ["--match=up{}"], "does not read up"),
        ("/graph?g0.expr=up", ["--match=nothing"], "no byte counter"),
        ("", ["--to=2024-01-01"], "in that period"),
    ],
)
def test_refusals(url, audit, path, flags, message):
    code, out, err = audit(url + path, *flags)
    assert (code, out) == (3, "")
    assert message in err


def test_tls_and_logins(tmp_path, audit, monkeypatch):
    site, recording = Site(tmp_path), Recording()
    site.issue("client")
    recording.add("vif", node, {"device": "vif"}, Interface(queues=2), 100, every=60)

    def is_ready(port):
        request = urllib.request.Request(f"https://127.0.0.1:{port}/-/ready", headers=headers)
        tls = urllib.request.HTTPSHandler(context=site.trust(tmp_path / "client"))
        return (
            urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(request).read()
        )

    def attempt(url, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"COUNTERMON_PROMETHEUS_{name}", str(value))
        code, out, err = audit(url)
        assert "s3cret" not in out + err
        return err if code == 3 else code

    headers = login("ann", PASSWORD)
    (tmp_path / "password").write_text(PASSWORD + "\n")
    flag = f"--web.config.file={site.config(MUTUAL_TLS + users(ann=PASSWORD))}"
    with prometheus(tmp_path, recording, flag, is_ready=is_ready) as address:
        url = f"https://{address}"
        assert "HTTPS server" in attempt(address)
        assert "cannot trust" in attempt(url)
        assert address in attempt(url, CA_FILE=tmp_path / "ca.crt")
        files = {"CERT_FILE": tmp_path / "client.crt", "KEY_FILE": tmp_path / "client.key"}
        assert "needs a login" in attempt(url, **files)
        assert "refused the login" in attempt(f"https://ann:s3cret@{address}")
        assert attempt(f"https://ann:s3cret%2F%40%20word@{address}") == 2
        assert attempt(url, USER="ann", PASSWORD_FILE=tmp_path / "password") == 2
