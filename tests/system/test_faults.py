"""The real daemon under faults. `make soak` runs the long forms."""

import json
import os
import random
import resource
import signal
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from countermon.store.flush import request_flush
from tests.rigs import needs
from tests.rigs.network import Host
from tests.rigs.processes import countermon, daemon, eventually, free_port, running
from tests.rigs.sysfs_tree import SysfsTree
from tests.simulator import MBIT, Interface

RECEIVED = "countermon_receive_bytes_total"
SENT_BY_GUEST = "countermon_guest_sent_bytes_total"
SLOW = [pytest.mark.slow, pytest.mark.timeout(3600)]


class Traffic:
    """A two-queue vif that is about to wrap, moved by a thread."""

    def __init__(self, folder, mbit):
        self.tree, self.mbit = SysfsTree(folder / "sys"), mbit
        self.device = Interface(32, queues=2, start=2**32 - 10**8)
        self._publish()
        config = folder / "countermon.yml"
        config.write_text("interval: 50ms\nguests: {static: [{device: vif1.0, name: web}]}\n")
        self.state = folder / "state"
        self.flags = [
            "--path.sysfs",
            self.tree.root,
            "--config.file",
            config,
            "--state.dir",
            self.state,
        ]

    @property
    def truth(self):
        return self.device.truth["rx_bytes"]

    def _publish(self):
        self.tree.set("vif1.0", ifindex=3, **self.device.counters())

    @contextmanager
    def flowing(self):
        stop = threading.Event()

        def flow():
            while not stop.wait(0.02):
                self.device.run(0.02, self.mbit * MBIT)
                self._publish()

        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def stored(self):
        period = (
            "--from",
            "2020-01-01",
            "--to",
            time.strftime("%Y-%m-%d", time.gmtime(time.time() + 3e5)),
        )
        done = countermon("usage", "--state.dir", self.state, "--json", *period)
        return json.loads(done.stdout)["usage"][0]["sent_bytes"]


@pytest.mark.parametrize("kills", [12, pytest.param(1000, marks=SLOW)])
def test_killed_at_random_moments_the_total_never_falls_and_ends_exact(tmp_path, kills):
    traffic, rng, port, scraped = Traffic(tmp_path, 2000), random.Random(5), free_port(), [0]
    with daemon(*traffic.flags) as ours:
        assert ours.value(RECEIVED) == 0
    with traffic.flowing():
        for _ in range(kills):
            if rng.random() < 0.2:  # while it starts, and makes its first commit
                address = f"--web.listen-address=127.0.0.1:{port}"
                with running([*needs.COUNTERMON, "run", address, *traffic.flags]) as process:
                    time.sleep(rng.uniform(0.1, 0.5))
                    process.kill()
                continue
            with daemon(*traffic.flags, port=port) as ours:
                scraped.append(ours.value(SENT_BY_GUEST))
                killer = threading.Timer(rng.uniform(0, 0.3), ours.process.kill)
                killer.start()
                while killer.is_alive():
                    try:
                        scraped.append(ours.value(SENT_BY_GUEST))
                    except Exception:  # a scrape cut short anywhere
                        break
                killer.join()
    assert scraped == sorted(scraped)
    with daemon(*traffic.flags) as ours:
        eventually(lambda: ours.value(RECEIVED) == ours.value(SENT_BY_GUEST) == traffic.truth)
        assert ours.value("countermon_receive_wraps_total") >= 2
        assert traffic.stored() == traffic.truth


def test_stopped_for_longer_than_the_safe_interval_it_says_what_it_missed(tmp_path):
    traffic = Traffic(tmp_path, 18_000)
    with daemon(*traffic.flags) as ours:
        with traffic.flowing():
            eventually(lambda: ours.value("countermon_receive_wraps_total"))
            ours.wait_polls(5)
            ours.process.send_signal(signal.SIGSTOP)
            before = traffic.truth
            eventually(
                lambda: traffic.truth > before + 2 * 2**32, 120
            )  # more than two queues can show
            ours.process.send_signal(signal.SIGCONT)
        ours.wait_polls(5)
        (entry,) = ours.report()["interfaces"]
    found = entry["rx_bytes"]
    assert found["total"] < traffic.truth <= found["total_max"]
    # On a busy machine the files are read too far apart for a steady packet size.
    assert found["estimate"] in (traffic.truth, found["total"])
    assert entry["status"] != "ok"


@pytest.mark.parametrize("polls", [10, pytest.param(1500, marks=SLOW)])
def test_with_every_core_saturated_the_total_is_exact(tmp_path, polls):
    traffic = Traffic(tmp_path, 4000)
    with daemon(*traffic.flags) as ours:
        with traffic.flowing(), ExitStack() as hogs:
            for _ in range(2 * os.cpu_count()):
                hogs.enter_context(running([sys.executable, "-c", "while True: pass"]))
            ours.wait_polls(polls)
        eventually(lambda: ours.value(RECEIVED) == traffic.truth)


def test_out_of_descriptors_it_recovers_and_loses_nothing(tmp_path):
    traffic = Traffic(tmp_path, 1000)
    with daemon(*traffic.flags) as ours:
        with traffic.flowing():
            limits = resource.prlimit(ours.process.pid, resource.RLIMIT_NOFILE)
            resource.prlimit(ours.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
            eventually(lambda: "Too many open files" in ours.log())
            resource.prlimit(ours.process.pid, resource.RLIMIT_NOFILE, limits)
            ours.wait_polls()
        eventually(lambda: ours.value(RECEIVED) == traffic.truth)
        assert ours.value("countermon_source_up") == 1


def test_on_a_full_disk_it_polls_and_serves_and_the_store_catches_up(tmp_path):
    needs.root()
    traffic = Traffic(tmp_path, 1000)
    traffic.state.mkdir()
    # In a mount namespace of the daemon's own, so that nothing stays mounted.
    mounted = f'mount -t tmpfs -o size=1m none {traffic.state} && exec "$@"'
    command = [needs.program("unshare"), "--mount", "sh", "-c", mounted, "sh", *needs.COUNTERMON]
    with daemon(*traffic.flags, command=command) as ours:
        traffic.state = Path(f"/proc/{ours.process.pid}/root{traffic.state}")
        eventually((traffic.state / "flush.sock").exists)
        with pytest.raises(OSError, match="No space"):
            (traffic.state / "filler").write_bytes(bytes(2**20))
        with traffic.flowing():
            request_flush(traffic.state)
            eventually(lambda: ours.value("countermon_store_up") == 0)
            ours.wait_polls()
        eventually(lambda: ours.value(RECEIVED) == traffic.truth)
        (traffic.state / "filler").unlink()
        eventually(lambda: ours.value("countermon_store_up") == 1)
        assert "the store works again" in ours.log()
        period = ("--from", "2020-01-01", "--json", "--state.dir", tmp_path / "state")
        done = countermon("usage", *period, prefix=["nsenter", "-m", "-t", str(ours.process.pid)])
    assert json.loads(done.stdout)["usage"][0]["sent_bytes"] == traffic.truth


@pytest.mark.parametrize("interfaces", [600, pytest.param(20_000, marks=SLOW)])
def test_churn_leaves_memory_descriptors_series_and_the_store_bounded(tmp_path, interfaces, capsys):
    needs.root()
    batch, sizes = 200, []
    with Host() as host, host.dom0.entered(), daemon("--state.dir", tmp_path) as ours:

        def count():
            return len(json.loads(ours.get("/api/v1/totals"))["interfaces"])

        for first in range(0, interfaces, batch):
            pairs = range(first, first + batch, 2)
            host.dom0.ip(
                *(f"link add vif{n}.0 group 7 type veth peer name vif{n + 1}.0" for n in pairs)
            )
            eventually(lambda: count() == batch)
            host.dom0.ip("link delete group 7")
            eventually(lambda: count() == 0)
            scrape = ours.scrape()
            assert len(scrape.find(RECEIVED)) <= 1000
            sizes.append(
                [scrape.value(f"process_{n}") for n in ("resident_memory_bytes", "open_fds")]
            )
        if interfaces > 1000:
            eventually(lambda: not ours.scrape().find(RECEIVED), 60)
    stored = sum(path.stat().st_size for path in tmp_path.iterdir() if path.is_file())
    (memory, descriptors), (midway, _) = sizes[-1], sizes[len(sizes) // 2]
    assert descriptors <= sizes[0][1] + 4
    assert memory < midway + 16 * 2**20
    assert stored < 2**20 + 1000 * interfaces
    if interfaces > 1000:
        with capsys.disabled():
            print(f"\n{memory / 2**20:.0f} MiB resident, {stored / 1e6:.1f} MB stored")
