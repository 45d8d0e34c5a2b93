"""What an open status page costs dom0, and how quickly it answers, with 1000 guests.

python -m bench.page_cost [--dir DIR] [--guests 1000] [--seconds 300]

Needs root and Chromium. The daemon polls real vifs, a tenth of them busy, and its store has a month
of each guest. Its CPU, with that of its reports, is taken with no page and then with one.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

from bench.dom0 import dom0
from bench.process_cost import children_cpu_seconds, cpu_seconds
from countermon.store.layout import DAY_MS
from countermon.store.records import Batch, Span
from countermon.store.writer import StoreWriter
from tests.rigs.browser import chromium
from tests.rigs.processes import daemon, eventually

TYPE_A_KEY = """const done = arguments[0], began = performance.now();
const filter = document.querySelector('#filter');
filter.value = filter.value ? '' : '7';
filter.dispatchEvent(new Event('input'));
requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));"""


def fill_store(directory: Path, mapping: Path) -> None:
    now_ms = int(time.time() * 1000)
    keys = [line.split()[-1] for line in mapping.read_text().splitlines() if line.startswith("nic")]
    writer = StoreWriter(directory, "xen", 13)
    for start_ms in range(now_ms - 31 * DAY_MS, now_ms, DAY_MS):
        day = start_ms, start_ms + DAY_MS, DAY_MS, 10**10, 10**9, 0, 0, 0, 0
        writer.commit([Batch(spans=[Span("local", key, True, "0", *day) for key in keys])], b"")
    writer.close()


def cpu_share(pid: int, seconds: float) -> float:
    before = cpu_seconds(pid) + children_cpu_seconds(pid)
    time.sleep(seconds)
    return (cpu_seconds(pid) + children_cpu_seconds(pid) - before) / seconds


def measure(running: Any, browser: Any, seconds: float) -> None:
    idle = cpu_share(running.process.pid, seconds)
    browser.open(running.url)
    eventually(lambda: "GB" in "".join(browser.texts("#rows tr:first-child")), 120)
    watched = cpu_share(running.process.pid, seconds)
    asked = browser.run("return performance.getEntriesByType('resource').map(r => r.name)")
    keys = sorted(browser.call("/execute/async", script=TYPE_A_KEY, args=[]) for _ in range(11))
    print(f"No page: {idle:.2%} of a core. One page: {watched:.2%}, or {watched / idle:.2f}x.")
    for path in ("interfaces", "usage"):
        print(f"It asked for {path} {sum(f'v1/{path}' in name for name in asked)} times.")
    print(f"A key in the filter is on the screen in {keys[5]:.0f} ms (median).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir")
    parser.add_argument("--guests", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=300)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as name:
        folder = Path(name)
        config = folder / "countermon.yml"
        config.write_text("host_name: xen\nstate_dir: xen\nguests: {mapping_file: mapping}\n")
        with dom0(args.guests, args.guests // 10, folder / "mapping") as network:
            fill_store(folder / "xen", folder / "mapping")
            with (
                network.entered(),
                daemon(f"--config.file={config}") as running,
                chromium(folder / "chromium") as browser,
            ):
                time.sleep(5)
                measure(running, browser, args.seconds)


if __name__ == "__main__":
    main()
