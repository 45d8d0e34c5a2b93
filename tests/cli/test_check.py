import json
import os
import pty
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from tests.rigs import needs
from tests.rigs.processes import countermon, daemon, eventually, free_port, running
from tests.rigs.sysfs_tree import SysfsTree

G = 2**32


@pytest.fixture
def tree(tmp_path):
    return SysfsTree(tmp_path / "sys")


def flags(tree, port=None):
    return ["--path.sysfs", tree.root, "--web.listen-address", f"127.0.0.1:{port or free_port()}"]


def check(tree, *args, port=None, duration="300ms"):
    return countermon("check", *flags(tree, port), "--duration", duration, *args)


@contextmanager
def busy(tree, device, bytes_per_second):
    """Two queues that wrapped before we came: the packets show it."""
    stop, started = threading.Event(), time.monotonic()

    def write():
        moved = int((time.monotonic() - started) * bytes_per_second)
        total = (G - 10**9 + moved // 2) % G + (10**9 + moved // 2) % G + 10**9
        tree.set(device, rx_bytes=total, rx_packets=10**9 + moved // 1000)

    def keep_writing():
        while not stop.wait(0.01):
            write()

    write()
    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


def test_a_busy_narrow_vif_gets_a_verdict_its_evidence_and_a_remedy_in_80_columns(tree):
    with busy(tree, "vif1.0", 75_000_000):
        done = check(tree, "vif1.0", duration="1s")
    assert done.returncode == 2
    assert done.stdout.startswith("vif1.0: CRITICAL for a poller every 5 min")
    # What it says of netback's fault or fix depends on the kernel that runs the test.
    for words in ("32 bits x 2", "looks like 33 bits", "misses", "Poll every", "netback's f"):
        assert words in " ".join(done.stdout.split())
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_the_same_vif_is_fine_for_a_quick_poller(tree):
    with busy(tree, "vif1.0", 75_000_000):
        done = check(tree, "vif1.0", "--interval", "5s", "--json")
    (entry,) = json.loads(done.stdout)["interfaces"]
    assert (done.returncode, entry["status"], entry["interval_seconds"]) == (0, "ok", 5)
    assert (entry["rx_bytes"]["width_bits"], entry["rx_bytes"]["basis"]) == (32, "packets")


def test_with_no_name_all_interfaces_are_listed_worst_first(tree):
    for device in ("eth0", "lo", "zz"):
        tree.set(device)
    with busy(tree, "vif1.0", 75_000_000):
        lines = check(tree, duration="1s").stdout.splitlines()
    assert [line.split()[:2] for line in lines[1:4]] == [
        ["vif1.0", "CRITICAL"],
        ["eth0", "OK"],
        ["zz", "OK"],
    ]


def test_nagios_gets_one_headline_with_figures_and_an_error_as_unknown(tree):
    with busy(tree, "vif|1", 75_000_000):
        done = check(tree, "--nagios", duration="1s")
    assert (done.returncode, done.stdout.count("|")) == (2, 1)
    assert done.stdout.startswith("COUNTERMON CRITICAL - vif/1: rx fills 32 bits")
    done = check(tree, "--nagios", "--interval", "soon")
    assert (done.returncode, done.stdout[:18]) == (3, "COUNTERMON UNKNOWN")


def test_an_unknown_name_lists_the_close_matches(tree):
    for device in ("vif1.0", "vif12.0", "eth0"):
        tree.set(device)
    done = check(tree, "vif1")
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr.endswith("close matches: vif1.0, vif12.0\n")


def test_a_guests_name_stands_for_its_interfaces_and_cannot_steer_the_terminal(tree, tmp_path):
    for device in ("vif1.0", "vif1.1", "\x1b[2Jvif2.0"):
        tree.set(device)
    config = tmp_path / "config.yml"
    config.write_text(
        "guests:\n  static:\n"
        + "".join(f"    - {{device: vif1.{nic}, name: '[red]web'}}\n" for nic in (0, 1))
    )
    done = check(tree, "[red]web", "--config.file", config, "--json")
    assert [entry["device"] for entry in json.loads(done.stdout)["interfaces"]] == [
        "vif1.0",
        "vif1.1",
    ]
    listing = check(tree, "--config.file", config).stdout
    assert "vif1.0 ([red]web)" in listing
    assert "\x1b" not in listing


def test_what_is_recorded_gives_analyze_the_same_totals(tree, tmp_path):
    with busy(tree, "vif1.0", 75_000_000):
        live = check(tree, "--json", "--record", tmp_path / "log.csv")
    again = countermon("analyze", tmp_path / "log.csv", "--json")
    totals = [
        json.loads(done.stdout)["interfaces"][0]["rx_bytes"]["total"] for done in (live, again)
    ]
    assert totals[0] == totals[1] > 0


@pytest.mark.parametrize("no_color", [False, True])
def test_a_terminal_shows_progress_and_ctrl_c_reports_what_there_is(tree, no_color):
    tree.set("eth0")
    master, terminal = pty.openpty()
    env = {"TERM": "xterm", **({"NO_COLOR": "1"} if no_color else {})}
    command = [*needs.COUNTERMON, "check", "eth0", "--duration", "1h", *flags(tree)]
    shown = b""
    with running(command, stdout=terminal, stderr=terminal, env=env) as process:
        while b"Watching" not in shown:
            shown += os.read(master, 4096)
        process.send_signal(signal.SIGINT)
        while b"Evidence" not in shown:
            shown += os.read(master, 4096)
        assert process.wait(30) == 0
    os.close(master)
    os.close(terminal)
    assert (b"\x1b[32mOK" in shown) != no_color


def test_a_running_daemons_history_is_used_for_the_same_interface_only(tree, tmp_path):
    tree.set("vif1.0", rx_bytes=G - 1000, rx_packets=10**6)
    other = SysfsTree(tmp_path / "other")
    other.set("vif1.0")
    with daemon("--path.sysfs", tree.root, "--poll.interval", "50ms") as running_daemon:
        tree.set("vif1.0", rx_packets=10**6 + 2, rx_bytes=1000)
        eventually(lambda: running_daemon.value("countermon_receive_wraps_total"))
        found = [
            json.loads(check(seen, "vif1.0", "--json", port=running_daemon.port).stdout)
            for seen in (tree, other)
        ]
    assert [report["interfaces"][0]["rx_bytes"]["width_bits"] for report in found] == [32, None]


def test_the_daemons_own_accounting_is_judged_at_once(tree):
    tree.set("eth0")

    def audit(port):
        return countermon("check", "--daemon", "--nagios", *flags(tree, port))

    with daemon("--path.sysfs", tree.root, "--poll.interval", "50ms") as running_daemon:
        assert audit(running_daemon.port).stdout.startswith("COUNTERMON OK")
        tree.net.rename(tree.root / "away")
        eventually(lambda: running_daemon.value("countermon_source_up") == 0)
        done = audit(running_daemon.port)
    assert (done.returncode, "cannot read the interfaces" in done.stdout) == (2, True)
    assert audit(running_daemon.port).returncode == 3


def test_a_closed_pipe_is_no_error_message(tree):
    tree.set("eth0")
    command = [*needs.COUNTERMON, "check", "--duration", "100ms", *flags(tree)]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
        process.stderr.close()


def test_an_interface_that_goes_away_mid_watch_is_not_called_ok(tree, tmp_path):
    tree.set("vif1.0", ifindex=3, rx_bytes=5)
    log = tmp_path / "log.csv"
    command = [*needs.COUNTERMON, "check", "--json", "--duration", "3s", "--record", log]
    with running([*command, *flags(tree)], stdout=subprocess.PIPE) as process:
        eventually(log.exists)
        tree.remove("vif1.0")
        (entry,) = json.loads(process.communicate()[0])["interfaces"]
    assert (process.returncode, entry["findings"][-1]["code"]) == (1, "went_away")
    assert entry["rx_bytes"]["total_max"] > 0


def test_a_quiet_vif_is_diagnosed_by_its_neighbour_which_is_neither_shown_nor_recorded(
    tree, tmp_path
):
    tree.set("vif1.0", rx_bytes=10**6, rx_packets=10**9)
    tree.set("vif2.0")
    report = json.loads(check(tree, "vif2.0", "--json", "--record", tmp_path / "log.csv").stdout)
    (entry,), (host,) = report["interfaces"], report["hosts"]
    assert (entry["rx_bytes"]["width_bits"], entry["rx_bytes"]["basis"]) == (32, "driver")
    assert (host["verdict"], host["basis"]) == ("affected", "packets")
    assert host["kernel"] == os.uname().release
    assert "vif1.0" not in (tmp_path / "log.csv").read_text()
