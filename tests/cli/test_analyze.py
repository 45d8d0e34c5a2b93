import gzip
import json
import os
import pty
import select
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.cli import analyze
from countermon.cli.analyze import progress
from countermon.cli.main import main
from countermon.history.log.reader import open_log
from countermon.report.plot import panels
from examples import regenerate
from tests.rigs import needs
from tests.simulator import MBIT, Interface

HEADER = "time,device,rx_bytes,tx_bytes,rx_packets,tx_packets\n"


def simulate(device, *stretches, **shape):
    """Rows for stretches of (polls, seconds, Mbit/s), and the true bytes received."""
    vif, rows = Interface(**shape), []
    for polls, seconds, mbit in [(1, 0, 0), *stretches]:
        for _ in range(polls):
            vif.poll(1, seconds, mbit * MBIT)
            cells = [f"{1.7e9 + vif.seconds:.3f}", device, *vif.counters().values()]
            rows.append(",".join(map(str, cells)) + "\n")
    return rows, vif.truth["rx_bytes"]


@pytest.fixture
def log_of(tmp_path):
    def log_of(rows, header=HEADER):
        (path := tmp_path / "log.csv").write_text(header + "".join(rows))
        return path

    return log_of


@pytest.fixture
def report(capsys):
    def report(path, *flags):
        code = main(["analyze", str(path), "--json", *map(str, flags)])
        return code, json.loads(capsys.readouterr().out)["interfaces"]

    return report


def test_each_device_is_judged_at_its_own_step(log_of, report):
    fast, fast_truth = simulate("vif1.0", (100, 10, 500), queues=2)
    slow, slow_truth = simulate("eth0", (20, 300, 500), bits=64, start=10**13)
    code, entries = report(log_of(sorted(fast + slow)), "--max-rate", "1Gbit")
    assert code == 0
    assert {
        e["device"]: (e["source"], e["interval_seconds"], e["rx_bytes"]["total"]) for e in entries
    } == {"vif1.0": ("log", 10, fast_truth), "eth0": ("log", 300, slow_truth)}


@pytest.mark.parametrize(("interval", "code"), [("10s", 0), ("50s", 1), ("5m", 2)])
def test_the_exit_code_judges_the_given_interval(log_of, report, interval, code):
    rows, _ = simulate("vif1.0", (100, 10, 500), queues=2)
    assert report(log_of(rows), "--interval", interval, "--max-rate", "1Gbit")[0] == code


def test_the_usual_step_is_that_of_the_whole_log_without_its_jitter(log_of, report, monkeypatch):
    monkeypatch.setattr(analyze, "PREVIEW_ROWS", 20)
    rows, truth = simulate("vif1.0", (30, 1, 50), (300, 59.7, 50), (1, 200, 50))
    (entry,) = report(log_of(rows))[1]
    assert (entry["interval_seconds"], entry["rx_bytes"]["total"]) == (60, truth)


def test_gzip_through_a_pipe_newest_first_gives_the_same_report(log_of, report):
    rows, _ = simulate("vif1.0", (100, 10, 500), queues=2)
    piped = subprocess.run(
        [*needs.COUNTERMON, "analyze", "-", "--json"],
        input=gzip.compress((HEADER + "".join(rows[::-1])).encode("utf-16")),
        capture_output=True,
    )
    assert (piped.returncode, json.loads(piped.stdout)["interfaces"]) == report(log_of(rows))
    assert piped.stderr == b""


def test_a_cut_last_line_is_reported_and_is_no_reset(log_of, capsys):
    path = log_of(["1,3000000000\n", "2,3000001000\n", "3,30000"], "time,tx_bytes\n")
    assert main(["analyze", str(path), "--json"]) == 0
    out, err = capsys.readouterr()
    counter = json.loads(out)["interfaces"][0]["tx_bytes"]
    assert (counter["total"], counter["wraps"], counter["resets"]) == (1000, 0, 0)
    assert "line 4: left out" in err


@pytest.mark.parametrize(
    ("rows", "message"),
    [([], "no readings"), (["45352.41667,5\n", "45352.42014,6\n"], "spreadsheet's day numbers")],
)
def test_a_log_that_cannot_be_judged_exits_3(log_of, capsys, rows, message):
    assert main(["analyze", str(log_of(rows, "time,rx_bytes\n"))]) == 3
    assert message in capsys.readouterr().err


def test_a_real_routers_wrap_is_corrected(report):
    (entry,) = report(needs.recorded("router-32bit-wrap.csv"))[1]
    assert (entry["rx_bytes"]["total"], entry["rx_bytes"]["width_bits"]) == (2_436_451_311, 32)


def test_progress_shows_on_a_terminal_and_stays_out_of_the_report(log_of, report, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        assert report(log_of(simulate("a", (5, 1, 1))[0]))[0] == 0
        shown = b""
        while b"Reading" not in shown:  # a terminal hands text over in pieces
            assert select.select([screen], [], [], 30)[0]
            shown += os.read(screen, 65536)
    os.close(screen)


@pytest.mark.parametrize("step", [1, -1])
def test_reading_keeps_no_rows(log_of, step):
    header = "time,rx_bytes\n"

    def peak(count):
        path = log_of([f"{1_700_000_000 + n},{10**9 + n}\n" for n in range(count)][::step], header)
        tracemalloc.start()
        try:
            with open_log(path) as log:
                assert log.read(lambda readings: sum(1 for _ in readings)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(18_000) < 1.3 * peak(6_000)


EDGES = [0, 1, 10**9, 2**32 - 1, 2**32, 9 * 10**9, 2**63, 2**64 - 1, ""]
ROW = st.tuples(st.sampled_from([0, 1e-6, 1, 300, 10**8]), *[st.sampled_from(EDGES)] * 4)


@given(st.lists(ROW, max_size=8))
def test_any_numbers_give_a_report_or_a_clear_error(log_of, capsys, rows):
    now, lines = 10**9, []
    for seconds, *cells in rows:
        now += seconds
        lines.append(",".join(map(str, [f"{now:.6f}", *cells])) + "\n")
    code = main(
        ["analyze", str(log_of(lines, "time,rx_bytes,rx_packets,queues,ifindex\n")), "--json"]
    )
    out, err = capsys.readouterr()
    assert "internal error" not in err
    if code != 3:
        counter = json.loads(out)["interfaces"][0]["rx_bytes"]
        assert 0 <= counter["total"] <= counter["estimate"] <= counter["total_max"]


def panel_of(path):
    with open_log(path) as log:
        devices = analyze.follow(log, 1000 * MBIT, None)
        subjects = [
            analyze._subject(analyze._entry(name, device), devices)
            for name, device in devices.items()
        ]
        return log.read(lambda readings: panels.trace(readings, subjects))[0]


def test_the_plot_shows_all_traffic_and_what_slow_pollers_lose_in_few_points(log_of, monkeypatch):
    monkeypatch.setattr(panels, "SLICES", 50)
    rows, truth = simulate("vif1.0", (600, 10, 200))
    panel = panel_of(log_of(rows))
    edges, rates = panel.corrected.edges_ns, panel.corrected.bytes_per_second
    area = sum(rate * (edges[n + 1] - edges[n]) / 1e9 for n, rate in enumerate(rates))
    assert area == pytest.approx(truth)
    # 200 Mbit/s is 7.5 GB in 5 minutes: one wrap is lost in each of the 20 polls.
    assert [poller.rates.total for poller in panel.pollers] == [truth, truth - 20 * 2**32]
    assert len(rates) <= 51
    assert len(panel.raw_points()) <= 102


def test_no_poller_is_drawn_that_is_faster_than_the_log(log_of):
    panel = panel_of(log_of(simulate("vif1.0", (10, 300, 20))[0]))
    assert [poller.interval_ns for poller in panel.pollers] == [300 * 10**9]


def test_odd_names_single_readings_and_many_devices_are_drawn(log_of, tmp_path, capsys):
    rows = [f"1,{name},5\n" for name in ("$\\bad{$", "名", "c", "d", "e")]
    path = log_of(rows, "time,device,tx_bytes\n")
    assert main(["analyze", str(path), "--plot", str(tmp_path / "p.svg")]) == 0
    assert "worst 4 of 5" in capsys.readouterr().err
    assert "$\\bad{$ tx_bytes" in (tmp_path / "p.svg").read_text()


@pytest.mark.parametrize(("name", "message"), [("p.csv", "must end in"), ("no/p.png", "folder")])
def test_a_bad_plot_file_is_refused_before_the_log_is_opened(tmp_path, capsys, name, message):
    assert main(["analyze", "absent.csv", "--plot", str(tmp_path / name)]) == 3
    assert message in capsys.readouterr().err


def test_without_matplotlib_the_message_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main(["analyze", "absent.csv", "--plot", "p.png"]) == 3
    assert "pip install '.[plot]'" in capsys.readouterr().err


def test_the_example_is_what_the_simulator_makes_and_is_diagnosed(report):
    assert regenerate.LOG.read_text() == regenerate.log_text(), "python -m examples.regenerate"
    code, (entry,) = report(regenerate.LOG, *regenerate.FLAGS)
    counter, truth = entry["rx_bytes"], int(regenerate.log_text().split(",")[-2])
    assert (code, counter["width_bits"], counter["apparent_bits"]) == (2, 32, 33)
    assert (counter["queues"], counter["total"], counter["total_max"]) == (2, truth, truth)


def test_the_examples_picture_is_current(tmp_path):
    import numpy
    from PIL import Image

    regenerate.draw(tmp_path / "fresh.png")
    with Image.open(regenerate.PLOT) as shipped, Image.open(tmp_path / "fresh.png") as fresh:
        assert shipped.info["Source"] == regenerate.log_digest(), "python -m examples.regenerate"
        # Another release of matplotlib lays the same picture out a little differently.
        if shipped.info["Software"] == fresh.info["Software"]:
            assert (numpy.asarray(shipped) != numpy.asarray(fresh)).mean() < 0.002
