"""`audit` on files and folders, and on servers that are no well-behaved Prometheus."""

import csv
import gzip
import json
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from bench import audit_graphs as graphs
from countermon.cli.audit.login import server as parse_server
from countermon.cli.main import main
from countermon.errors import UserError
from countermon.history.prometheus import client
from examples.regenerate_mrtg import LOG
from tests.rigs import needs
from tests.rigs.processes import countermon


@pytest.fixture
def audit(capsys):
    def run(*args):
        return main(["audit", "--timezone=UTC", *map(str, args)]), *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def rrd(tmp_path_factory):
    """Three days of lost wraps in, and of little traffic out."""
    needs.program("rrdtool")
    rng, path = np.random.default_rng(1), tmp_path_factory.mktemp("rrd") / "port.rrd"
    busy, quiet = (
        graphs.poll(rng, graphs.traffic(rng, graphs.noisy, 3, mbit), 1, slice(None))
        for mbit in (400, 5)
    )
    graphs.write_rrd(path, {"INOCTETS": busy, "OUTOCTETS": quiet, "INUCASTPKTS": busy})
    return path


@pytest.fixture(scope="module")
def dump(rrd):
    return subprocess.check_output(["rrdtool", "dump", rrd], text=True)


def series(out):
    return [{**each, "name": None} for each in json.loads(out)["series"]]


def test_json_and_csv(audit):
    code, out, err = audit(LOG, "--json")
    rx, tx = json.loads(out)["series"]
    assert (code, err, json.loads(out)["schema"]) == (1, "", 1)
    assert (rx["direction"], rx["verdict"], rx["since"][:10]) == ("rx", "suspect", "2026-01-20")
    assert (tx["verdict"], tx["since"], rx["total"], rx["total_max"]) == ("sound", None, None, None)
    assert rx["counted_bytes"] == sum(month["counted_bytes"] for month in rx["months"])
    rows = list(csv.DictReader(audit(LOG, "--csv")[1].splitlines()))
    assert [(row["month"], int(row["suspect_seconds"]), row["total"]) for row in rows] == [
        (month["month"], month["suspect_seconds"], "") for month in rx["months"] + tx["months"]
    ]
    page = (needs.ROOT / "docs/audit.md").read_text()
    assert {*rx, *rx["months"][0], *rx["evidence"]} <= set(re.findall(r"`(\w+)`", page))


def test_a_period_limits_the_figures_and_the_verdict(audit):
    assert audit(LOG, "--to=2026-01-19")[0] == 0
    rx, _ = series(audit(LOG, "--json", "--from=2026-02-03", "--to=2026-02-04")[1])
    assert (rx["since"], len(rx["months"])) == ("2026-02-03T00:00:00+00:00", 1)
    assert 80_000 < rx["suspect_seconds"] <= 86_400
    assert [each["verdict"] for each in series(audit(LOG, "--json", "--to=2020-01-01")[1])] == [
        "unknown"
    ] * 2


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\n" + text + "\n\n").encode("utf-8-sig"),
    ],
)
def test_a_copy_gives_the_same(audit, rrd, dump, tmp_path, save):
    for original, text in ((rrd, dump), (LOG, LOG.read_text())):
        (tmp_path / "copy").write_bytes(save(text))
        expected = series(audit(original, "--json")[1])
        assert [each["verdict"] for each in expected] == ["suspect", "sound"]
        assert series(audit(tmp_path / "copy", "--json")[1]) == expected


def test_standard_input(dump):
    assert countermon("audit", "-", input=dump).returncode == 1


def test_bad_files_in_a_folder_are_named_and_stop_nothing(rrd, dump, tmp_path):
    (tmp_path / "host").mkdir()
    for number in range(10):
        shutil.copy(rrd, tmp_path / "host" / f"={number}\x1b.rrd")
    binary, lines = rrd.read_bytes(), LOG.read_text().splitlines(keepends=True)
    bad = {
        "cut.rrd": (binary[:5000], "rrdtool cannot read it"),
        "foreign.rrd": (binary[:16] + binary[23:15:-1] + binary[24:], "another architecture"),
        "cut.xml": (dump[:9000].encode(), "cut short"),
        "number.xml": (dump.replace("<v>NaN", "<v>many", 1).encode(), "bad number"),
        "value.xml": (dump.replace("<v>NaN</v>", "", 1).encode(), "number of values"),
        "other.xml": (b"<html/>", "not what `rrdtool dump` writes"),
        "empty.log": (b"", "no rates"),
        "cacti.log": (b"POLLER: done\n", "no RRD file, XML dump or MRTG log"),
        "twice.log": ("".join(lines + lines[1:]).encode(), f"line {len(lines) + 1}"),
        "cut.xml.gz": (gzip.compress(dump.encode())[:99], "gzip"),
    }
    for name, (content, _) in bad.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "index.html").write_text("MRTG's page")
    done = countermon("audit", ".", "host", cwd=tmp_path)
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "20 series: 10 suspect, 10 sound")
    assert "\x1b" not in done.stdout
    warnings = dict(re.findall(r"warning: \./(\S+): (.*)", done.stderr))
    assert warnings.keys() == bad.keys()
    assert all(cause in warnings[name] for name, (_, cause) in bad.items()), warnings
    done = countermon(
        "audit", "--csv", "=3\x1b.rrd", "=4\x1b.rrd", "--match==3*", cwd=tmp_path / "host"
    )
    assert {row["name"] for row in csv.DictReader(done.stdout.splitlines())} == {"'=3\\x1b.rrd"}


def test_without_rrdtool_one_message_says_what_to_do(audit, rrd, tmp_path, monkeypatch):
    shutil.copy(rrd, tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    code, _, err = audit(rrd, tmp_path, LOG)
    assert (code, err.count("\n")) == (1, 1)
    assert "and 1 more: RRD files need rrdtool" in err
    assert audit(rrd)[0] == 3


def test_the_plot_marks_the_suspect_time(audit, tmp_path):
    assert audit(LOG, "--plot", tmp_path / "plot.svg")[0] == 1
    drawn = (tmp_path / "plot.svg").read_text()
    assert (drawn.count("suspect time"), "corrected" in drawn) == (1, False)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "either"),
        (["missing.rrd"], "missing.rrd: No such file"),
        ([LOG, "--match=other*"], "fits --match"),
        ([LOG, "--match={a='b'}"], "only with --prometheus"),
        ([LOG, "--from=2026-02-01", "--to=2026-01-01"], "before --to"),
        (["http://ann:s3cret@127.0.0.1"], "must follow --prometheus"),
        (["--prometheus=http://ann:s3cret/x@127.0.0.1"], "takes a URL"),
        (["--prometheus=http://ann:12/s3cret@127.0.0.1"], "takes a URL"),
    ],
)
def test_refusals(audit, args, message):
    code, out, err = audit(*args)
    assert (code, out) == (3, "")
    assert message in err
    assert "s3cret" not in err


def test_a_login_goes_only_over_tls_or_to_loopback():
    with pytest.raises(UserError, match="only over https"):
        parse_server("http://ann:s3cret@prometheus.invalid")
    assert "s3cret" not in repr(parse_server("https://ann:s3cret@prometheus.invalid"))


@contextmanager
def answering(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"--prometheus=127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda request: (302, ""), "redirects elsewhere"),
        (lambda request: (200, "<html>"), "does not serve its API"),
        (lambda request: (200, '{"status": "success", "data": [1]}'), "unknown form"),
        (lambda request: (500, request.headers["Authorization"]), "500: Bearer <secret>"),
    ],
)
def test_other_servers(audit, monkeypatch, answer, message):
    monkeypatch.setenv("COUNTERMON_PROMETHEUS_TOKEN", "s3cret")
    with answering(answer) as flag:
        code, _, err = audit(flag)
    assert code == 3
    assert message in err


def test_a_busy_server_is_asked_again_and_its_warnings_are_shown(audit, monkeypatch):
    monkeypatch.setattr(client, "RETRY_SECONDS", (0, 0))
    metric, refusals = {"__name__": "ifHCInOctets", "ifName": "Gi1"}, [429, 503]
    values = [[100, "1000"], [160, "NaN"], [220, "4000"]]

    def answer(request):
        if "/query?" in request.path and refusals:
            return refusals.pop(), "later"
        data = {"result": [{"metric": metric, "values": values}]}
        data = data if "/query?" in request.path else [metric]
        return 200, json.dumps({"status": "success", "data": data, "warnings": ["a store is down"]})

    with answering(answer) as flag:
        code, out, err = audit(flag, "--json", "--to=1970-01-02")
    assert (code, refusals, [each["total"] for each in series(out)]) == (0, [], [3000])
    assert "a store is down" in err
