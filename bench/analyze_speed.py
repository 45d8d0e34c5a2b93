"""The CPU of `analyze` on logs of wrapping counters, beside that of just parsing them in Python.

python -m bench.analyze_speed [--rows N]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean

from bench.analyze_memory import DEVICES, PACKET_BYTES, QUEUE_PACKETS_PER_STEP, write_log

ALLOWED_RATIO = 5

PLAIN_PYTHON = """
import csv, sys
def parse():
    rows = csv.reader(open(sys.argv[1], newline=""))
    next(rows)
    for time, device, rx, tx, rx_packets, tx_packets in rows:
        float(time), int(rx), int(tx), int(rx_packets), int(tx_packets)
parse()
"""


def write_steady(path: Path, rows: int) -> int:
    """Ten vifs of two queues, read every 10 s. Gives the true bytes received."""
    write_log(path, rows // DEVICES, newest_first=False)
    return (rows // DEVICES - 1) * sum(QUEUE_PACKETS_PER_STEP) * PACKET_BYTES * DEVICES


def write_uneven(path: Path, rows: int, seconds: int = 1) -> int:
    """One vif of about 600 Mbit/s, whose rate and packet size change at every step."""
    rng, rx, packets, truth = random.Random(1), 0, 10**6, 0
    with path.open("w") as log:
        log.write("time,device,rx_bytes,tx_bytes,rx_packets,tx_packets\n")
        for row in range(rows):
            time = f"{1_700_000_000 + row * seconds}.{rng.randrange(20):03}"
            log.write(f"{time},vif1.0,{rx % 2**32},{packets * 66 % 2**32},{packets},{packets}\n")
            truth, gain = rx, seconds * rng.randrange(40_000_000, 110_000_000)
            rx, packets = rx + gain, packets + gain // rng.randrange(600, 1500)
    return truth


def cpu_seconds(log: Path, max_rate: str) -> tuple[float, float, int, int]:
    """Of one parse and of `analyze`, with its total and upper bound.

    A virtual machine's speed changes within seconds. So the parse runs again and again for as
    long as `analyze` does, on the same core.
    """
    command = "countermon", "analyze", str(log), "--json", f"--max-rate={max_rate}"
    parses, ended = [], 0
    with tempfile.TemporaryFile() as report:
        ours = subprocess.Popen([sys.executable, "-m", *command], stdout=report)
        while not ended:
            plain = subprocess.Popen([sys.executable, "-c", PLAIN_PYTHON, str(log)])
            parses.append(sum(os.wait4(plain.pid, 0)[2][:2]))
            ended, _, usage = os.wait4(ours.pid, os.WNOHANG)
        report.seek(0)
        found = [each["rx_bytes"] for each in json.load(report)["interfaces"]]
    total, most = (sum(each[key] for each in found) for key in ("total", "total_max"))
    return mean(parses), usage.ru_utime + usage.ru_stime, total, most


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, worst = parser.parse_args().rows, 0.0
    few = rows // 10  # of the logs that cost more for each row
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(f"{'log':34}{'parse, s':>10}{'analyze, s':>12}{'ratio':>8}{'counted':>10}")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.csv")
        every_10_s, every_30_s = (partial(write_uneven, seconds=each) for each in (10, 30))
        for title, write, max_rate, count, exact in (
            ("steady, 10 vifs", write_steady, "1Gbit", rows, True),
            ("uneven, 1 vif", write_uneven, "25Gbit", rows, True),
            ("steady, room for hidden wraps", write_steady, "25Gbit", rows, True),
            ("uneven, room for hidden wraps", every_10_s, "25Gbit", few, True),
            # Two steps that add up to one wrap look like a bad reading, so these count less.
            ("uneven, near a wrap in each step", every_30_s, "1Gbit", few, False),
            ("the same, with room for more", every_30_s, "25Gbit", few, False),
        ):
            truth = write(log, count)
            plain, ours, total, most = cpu_seconds(log, max_rate)
            if not total <= truth <= (total if exact else most):
                raise SystemExit(f"{title}: the total is {total}, and the truth is {truth}")
            worst = max(worst, ours / plain)
            figures = f"{plain:10.2f}{ours:12.2f}{ours / plain:8.1f}{total / truth:10.3%}"
            print(f"{title:34}{figures}", flush=True)
    return int(worst > ALLOWED_RATIO)


if __name__ == "__main__":
    sys.exit(main())
