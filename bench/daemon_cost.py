"""What the daemon costs beside node_exporter and vnstatd, on real interfaces.

    python -m bench.daemon_cost [--interfaces 100 1000 10000] [--seconds 300] [--against PROGRAM]

Needs root. The daemon runs as shipped: store on, every vif a named guest, 1 s polls. Each
exporter is scraped every 15 s, as Prometheus asks: gzip, on a kept connection. The default
window of five minutes holds exactly one commit of the store. The rows "Linux 4.4" are of a
second daemon, which is refused RTM_GETSTATS and so reads /proc/net/dev.
"""

import argparse
import http.client
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.dom0 import dom0
from bench.process_cost import cpu_seconds, resident_bytes, written_bytes
from tests.rigs.needs import COUNTERMON
from tests.rigs.processes import eventually, running

SCRAPE_SECONDS = 15
WARM_UP_SCRAPES = 2
DAY_SECONDS = 86_400
LOADS = {"a tenth busy": 10, "all busy": 1}
PEER = "node_exporter, netdev only"
OLD_KERNEL = "countermon, Linux 4.4"
WITHOUT_GETSTATS = """
import runpy
from countermon.sources.kernel.netlink import messages
messages.ALL_STATS = messages.ALL_STATS[:4] + b"\\xff\\x7f" + messages.ALL_STATS[6:]
runpy.run_module("countermon", run_name="__main__")
"""
"""Gives the request a type that no kernel knows, which is what it is to one before 4.7."""

PROGRAMS = ("ip", "prometheus-node-exporter", "vnstatd")


@dataclass
class Subject:
    name: str
    load: str
    pid: int
    namespace: Any
    port: int | None = None
    connection: http.client.HTTPConnection | None = None
    scrapes: list[float] = field(default_factory=list)
    memory: list[int] = field(default_factory=list)
    cpu_share: float = 0
    written_per_day: float = 0

    def scrape(self) -> bool:
        if self.port:
            self.connection = self.connection or http.client.HTTPConnection("127.0.0.1", self.port)
            with self.namespace.entered():
                try:
                    started = time.perf_counter()
                    self.connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
                    self.connection.getresponse().read()
                except OSError:
                    self.connection = None
                    raise
            self.scrapes.append(time.perf_counter() - started)
        self.memory.append(resident_bytes(self.pid))
        return True

    @property
    def figures(self) -> tuple[float, float, float]:
        scrape = statistics.median(self.scrapes) if self.scrapes else float("nan")
        return self.cpu_share, scrape, statistics.median(self.memory)


def start(
    stack: ExitStack, folder: Path, interfaces: int, load: str, against: str | None
) -> list[Subject]:
    folder.mkdir()
    namespace = stack.enter_context(dom0(interfaces, interfaces // LOADS[load], folder / "mapping"))
    (folder / "countermon.yml").write_text(f"guests: {{mapping_file: {folder}/mapping}}\n")
    run = ["run", f"--config.file={folder}/countermon.yml"]
    old = [sys.executable, "-c", WITHOUT_GETSTATS]
    node = ["prometheus-node-exporter", "--web.disable-exporter-metrics"]
    netdev = ["--collector.disable-defaults", "--collector.netdev"]
    commands: list[tuple[str, list[str], int | None]] = [
        ("countermon", [*COUNTERMON, *run, f"--state.dir={folder}/ours"], 19232),
        (OLD_KERNEL, [*old, *run, f"--state.dir={folder}/old"], 19234),
        (PEER, [*node, *netdev], 9100),
    ]
    if against:
        commands.append(("other countermon", [against, *run, f"--state.dir={folder}/other"], 19233))
    if LOADS[load] > 1:  # these two cost the same whatever moves
        (folder / "vnstat.conf").write_text(
            f'DatabaseDir "{folder}/vnstat"\nAlwaysAddNewInterfaces 1\n'
        )
        commands += [
            ("node_exporter, default set", node, 9101),
            ("vnstatd", ["vnstatd", "--nodaemon", "--config", f"{folder}/vnstat.conf"], None),
        ]
    subjects = []
    for name, command, port in commands:
        listen = [f"--web.listen-address=127.0.0.1:{port}"] if port else []
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = stack.enter_context(running([*namespace.prefix, *command, *listen], **quiet))
        subjects.append(Subject(name, load, process.pid, namespace, port))
    return subjects


def scrape_for(subjects: Sequence[Subject], rounds: int) -> float:
    started = time.monotonic()
    for done in range(1, rounds + 1):
        for subject in subjects:
            subject.scrape()
        time.sleep(max(started + done * SCRAPE_SECONDS - time.monotonic(), 0))
    return time.monotonic() - started


def reads_net_dev(pid: int) -> bool:
    return any(
        os.path.realpath(fd).endswith("/net/dev") for fd in Path(f"/proc/{pid}/fd").iterdir()
    )


def measure(interfaces: int, seconds: int, against: str | None) -> list[Subject]:
    # /var/tmp is on a disk even where /tmp is not, and only a disk counts what is written.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, ExitStack() as stack:
        subjects = [
            subject
            for load in LOADS
            for subject in start(stack, Path(folder, load[:2].strip()), interfaces, load, against)
        ]
        for subject in subjects:
            eventually(subject.scrape, 120)
        scrape_for(subjects, WARM_UP_SCRAPES)
        if not all(reads_net_dev(s.pid) for s in subjects if s.name == OLD_KERNEL):
            sys.exit("The daemon that stands for Linux 4.4 does not read /proc/net/dev.")
        before = [(cpu_seconds(subject.pid), written_bytes(subject.pid)) for subject in subjects]
        for subject in subjects:
            subject.scrapes, subject.memory = [], []
        elapsed = scrape_for(subjects, max(seconds // SCRAPE_SECONDS, 1))
        for subject, (cpu, written) in zip(subjects, before, strict=True):
            subject.cpu_share = (cpu_seconds(subject.pid) - cpu) / elapsed
            subject.written_per_day = (written_bytes(subject.pid) - written) / elapsed * DAY_SECONDS
    return subjects


def show(interfaces: int, subjects: Sequence[Subject]) -> None:
    print(f"\n{interfaces:<6}{'interfaces':36}{'CPU ms/s':>17}{'scrape ms':>17}{'MiB':>15}  MB/day")
    peers = {subject.load: subject.figures for subject in subjects if subject.name == PEER}
    for subject in subjects:
        scales = zip(
            subject.figures, peers[subject.load], (1e3, 1e3, 2**-20), (9, 9, 7), strict=True
        )
        cells = "".join(
            f"{ours * unit:{width}.1f} {ours / peer:6.2f}x" for ours, peer, unit, width in scales
        )
        title = f"{subject.name}, {subject.load}"
        print(f"{title:42}{cells}{subject.written_per_day / 1e6:8.0f}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--interfaces", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--against", metavar="PROGRAM", help="another version of countermon")
    args = parser.parse_args()
    if os.geteuid() or not all(map(shutil.which, PROGRAMS)):
        print(f"This needs root, and {', '.join(PROGRAMS)}.", file=sys.stderr)
        return 1
    before: tuple[int, list[Subject]] | None = None
    for interfaces in args.interfaces:
        subjects = measure(interfaces, args.seconds, args.against)
        show(interfaces, subjects)
        ours = [subject for subject in subjects if subject.name in ("countermon", OLD_KERNEL)]
        for small, large in zip(before[1], ours, strict=True) if before else ():
            cpu, _, memory = (b / a for a, b in zip(small.figures, large.figures, strict=True))
            against = f"against {before[0] if before else 0} interfaces, {large.load}"
            print(f"{large.name} {against}: CPU {cpu:.1f}x, memory {memory:.1f}x")
        before = interfaces, ours
    return 0


if __name__ == "__main__":
    sys.exit(main())
