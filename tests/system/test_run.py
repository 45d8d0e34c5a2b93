"""`countermon run` on the kernel's own interfaces, under a real Prometheus."""

import json
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.rigs import needs
from tests.rigs.network import Host
from tests.rigs.processes import countermon, daemon, eventually, fetch, free_port, running
from tests.rigs.sysfs_tree import SysfsTree

G = 2**32
RECEIVED = "countermon_receive_bytes_total"


@pytest.fixture
def host():
    needs.root()
    needs.program("ip")
    with Host() as made:
        yield made


def test_real_traffic_folded_into_two_queues_is_counted_to_the_byte(host, tmp_path):
    tree, queues = SysfsTree(tmp_path / "sys"), ("q0", "q1")
    for queue in queues:
        host.add(queue)

    def publish():
        unfolded = [host.dom0.counters(queue) for queue in queues]
        names = ("rx_bytes", "tx_bytes", "rx_packets", "tx_packets")
        tree.set("vif1.0", **{name: sum(one[name] % G for one in unfolded) for name in names})
        return {name: sum(one[name] for one in unfolded) for name in names}

    publish()
    with daemon("--path.sysfs", tree.root, "--poll.interval", "100ms") as ours:
        for _ in range(18):
            host.send("q0", 500_000_000)
            host.send("q1", 250_000_000)
            publish()
            ours.wait_polls(1)
        truth = publish()
        eventually(lambda: ours.value(RECEIVED) == truth["rx_bytes"])
        ours.wait_polls(3)
        scrape = ours.scrape()
        assert ours.log().count("narrow counter") == 1
    assert scrape.value(RECEIVED) == truth["rx_bytes"] > 3 * G
    assert scrape.value("countermon_transmit_bytes_total") == truth["tx_bytes"]
    assert scrape.value("countermon_receive_packets_total") == truth["rx_packets"]
    assert scrape.value("countermon_receive_wraps_total") == 3
    assert scrape.value("countermon_queues") == 2


def test_the_kernels_interfaces_are_counted_as_they_come_go_and_outlive_a_kill(host, tmp_path):
    def agrees(ours, device):
        kernel = host.dom0.counters(device)
        scrape = ours.scrape()
        sent = scrape.value("countermon_transmit_packets_total", device=device)
        return (scrape.value(RECEIVED, device=device), sent) == (
            kernel["rx_bytes"],
            kernel["tx_packets"],
        )

    with host.dom0.entered():
        with daemon("--state.dir", tmp_path) as ours:
            host.add("vif1.0")
            for _ in range(2):  # the second time it coasts
                host.send("vif1.0", 5_000_000)
                eventually(lambda: agrees(ours, "vif1.0"))
            host.dom0.ip("link set vif1.0 down", "link set vif1.0 name web", "link set web up")
            eventually(lambda: agrees(ours, "web"))
            host.add("vif2.0")
            host.send("vif2.0", 1_000_000)
            eventually(lambda: agrees(ours, "vif2.0"))
            host.send("vif2.0", 1_000_000)
            eventually(lambda: agrees(ours, "vif2.0"))
            ours.process.kill()
        host.send("vif2.0", 2_000_000)
        with daemon("--state.dir", tmp_path) as ours:
            eventually(lambda: agrees(ours, "vif2.0") and agrees(ours, "web"))
            host.dom0.ip("link delete vif2.0")
            eventually(lambda: len(ours.report()["interfaces"]) == 1)


def test_promtool_accepts_the_metrics_and_prometheus_scrapes_them(tmp_path):
    promtool, prometheus = needs.program("promtool"), needs.program("prometheus")
    tree = SysfsTree(tmp_path / "sys")
    tree.set("vif1.0", rx_bytes=G - 5, rx_packets=10**6, tx_packets=0, rx_errors=0, tx_dropped=0)
    config = tmp_path / "countermon.yml"
    config.write_text("interval: 100ms\nguests: {static: [{device: vif1.0, name: 'a\"b'}]}\n")
    with daemon("--path.sysfs", tree.root, "--config.file", config) as ours:
        tree.set("vif1.0", rx_packets=10**6 + 1, rx_bytes=95)
        eventually(lambda: ours.value(RECEIVED) == 100)
        text = ours.get("/metrics")
        linted = subprocess.run(
            [promtool, "check", "metrics"], input=text, text=True, capture_output=True
        )
        assert (linted.returncode, linted.stdout + linted.stderr) == (0, "")
        job = {"job_name": "c", "static_configs": [{"targets": [f"127.0.0.1:{ours.port}"]}]}
        settings = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        address = f"127.0.0.1:{free_port()}"
        command = [prometheus, f"--web.listen-address={address}", "--config.file=prometheus.yml"]
        with running(
            [*command, "--storage.tsdb.path=data"], cwd=tmp_path, stderr=subprocess.DEVNULL
        ):
            query = f"http://{address}/api/v1/query?query=countermon_guest_sent_bytes_total"
            (found,) = eventually(lambda: json.loads(fetch(query))["data"]["result"], 60)
    assert (found["metric"]["guest"], found["value"][1]) == ('a"b', "100")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_needs_no_config_and_stops_cleanly(number):
    with daemon() as ours:
        assert ours.get("/-/healthy")
        ours.process.send_signal(number)
        assert ours.process.wait(30) == 0
        assert [line.split()[1] for line in ours.log().splitlines()] == ["info:", "info:"]


def test_a_port_in_use_or_a_missing_tree_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"--web.listen-address=127.0.0.1:{taken.getsockname()[1]}"
        failures = [
            countermon("run", address),
            countermon("run", address, "--path.sysfs", tmp_path),
        ]
    assert [(done.returncode, done.stderr.count("\n")) for done in failures] == [(3, 1), (3, 1)]
    assert "in use" in failures[0].stderr
    assert str(Path(tmp_path, "class/net")) in failures[1].stderr


def test_a_reload_can_move_the_address_and_a_taken_one_leaves_the_old(tmp_path):
    config, first, second = tmp_path / "countermon.yml", free_port(), free_port()

    def listen_at(port):
        config.write_text(f"web: {{listen_address: '127.0.0.1:{port}'}}\n")

    listen_at(first)
    with running([*needs.COUNTERMON, "run", "--config.file", config]) as process:
        eventually(lambda: fetch(f"http://127.0.0.1:{first}/-/ready"))
        listen_at(second)
        process.send_signal(signal.SIGHUP)
        eventually(lambda: fetch(f"http://127.0.0.1:{second}/-/ready"))
        with socket.create_server(("127.0.0.1", 0)) as taken:
            listen_at(taken.getsockname()[1])
            process.send_signal(signal.SIGHUP)
            refused = "countermon_config_last_reload_successful 0"
            eventually(lambda: refused in fetch(f"http://127.0.0.1:{second}/metrics"))


def test_a_storm_of_reloads_starts_one_thread_and_the_last_config_wins(tmp_path):
    config = tmp_path / "countermon.yml"
    # So long that reading it outlasts many signals.
    guests = "".join(f"    - {{device: vif{n}.0, name: guest{n}}}\n" for n in range(2000))
    config.write_text(f"guests:\n  static:\n{guests}")
    with daemon("--config.file", config) as ours:
        threads = Path(f"/proc/{ours.process.pid}/task")
        before, most = len(list(threads.iterdir())), 0
        for _ in range(100):
            ours.process.send_signal(signal.SIGHUP)
            time.sleep(0.005)
            most = max(most, len(list(threads.iterdir())))
        config.write_text("interval: 3s\n")
        ours.process.send_signal(signal.SIGHUP)
        eventually(lambda: ours.value("countermon_poll_interval_seconds") == 3)
    assert most <= before + 2  # the store's socket may have got its thread meanwhile
