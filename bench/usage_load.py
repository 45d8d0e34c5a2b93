"""Whether polls and scrapes are on time while a year of 1000 guests is asked for again and again.

python -m bench.usage_load [--dir DIR] [--guests 1000] [--seconds 60]

Needs root, and 1 GB in DIR. The daemon polls as many real vifs, first with no report and then with
more clients than it runs reports for.
"""

import argparse
import json
import re
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from bench.dom0 import dom0
from bench.usage import SHAPES, YEAR_DAYS, make_store, shape_of
from tests.rigs.processes import DIRECT, daemon

YEAR = "/api/v1/usage?from=2025-01-01&to=2026-01-01&timezone=UTC"
CLIENTS = 3
SCRAPE_PAUSE_SECONDS = 0.3
"""Well under the daemon's 1 s, so that every poll is seen."""

LATE_SECONDS = 0.1
POLLED_AT = re.compile(r"^countermon_last_poll_timestamp_seconds\S* (\S+)", re.MULTILINE)


class Watched(NamedTuple):
    poll_gaps: list[float]
    scrape_seconds: list[float]

    @property
    def late_polls(self) -> int:
        return sum(gap > 1 + LATE_SECONDS for gap in self.poll_gaps)

    def __str__(self) -> str:
        return (
            f"{self.late_polls} of {len(self.poll_gaps)} polls late, at most "
            f"{max(self.poll_gaps):.3f} s apart; {len(self.scrape_seconds)} scrapes, median "
            f"{statistics.median(self.scrape_seconds) * 1000:.0f} ms, "
            f"slowest {max(self.scrape_seconds) * 1000:.0f} ms"
        )


def watch(running: Any, seconds: float) -> Watched:
    polls, scrapes, end = set(), [], time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        text = running.get("/metrics")
        scrapes.append(time.monotonic() - start)
        polls.add(float(POLLED_AT.findall(text)[0]))
        time.sleep(SCRAPE_PAUSE_SECONDS)
    return Watched([later - earlier for earlier, later in pairwise(sorted(polls))], scrapes)


def ask_until(stop: threading.Event, url: str, guests: int) -> int:
    truth, answers = sum(sum(SHAPES[shape_of(0, day, 0)]) for day in YEAR_DAYS), 0
    while not stop.is_set():
        with DIRECT.open(url + YEAR, timeout=300) as response:
            rows = json.load(response)["usage"]
        assert (len(rows), rows[0]["guest"], rows[0]["sent_bytes"]) == (guests, "guest0", truth)
        answers += 1
    return answers


def measure(running: Any, guests: int, seconds: float) -> bool:
    watch(running, 5)  # the first scrapes fill caches
    idle = watch(running, seconds)
    print(f"With no report: {idle}")
    stop, start = threading.Event(), time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(ask_until, stop, running.url, guests) for _ in range(CLIENTS)]
        try:
            loaded = watch(running, seconds)
        finally:
            stop.set()
    answers = sum(client.result() for client in clients)
    print(f"With {answers} reports of a year in {time.monotonic() - start:.0f} s: {loaded}")
    ratio = statistics.median(loaded.scrape_seconds) / statistics.median(idle.scrape_seconds)
    print(f"A scrape takes {ratio:.2f}x as long")
    return not loaded.late_polls


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="/var/tmp")
    parser.add_argument("--guests", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as name:
        folder = Path(name)
        make_store(folder / "xen", dict.fromkeys(range(args.guests), YEAR_DAYS))
        config = folder / "countermon.yml"
        config.write_text("host_name: xen\nstate_dir: xen\nguests: {mapping_file: mapping}\n")
        with (
            dom0(args.guests, args.guests // 10, folder / "mapping") as network,
            network.entered(),
            daemon(f"--config.file={config}") as running,
        ):
            return 0 if measure(running, args.guests, args.seconds) else 1


if __name__ == "__main__":
    raise SystemExit(main())
