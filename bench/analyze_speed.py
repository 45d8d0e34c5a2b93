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
from pathlib import Path

from bench.analyze_memory import DEVICES, PACKET_BYTES, QUEUE_PACKETS_PER_STEP, write_log

ALLOWED_RATIO = 5
REPEATS = 3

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


def write_uneven(path: Path, rows: int) -> int:
    """One vif, read each second, whose rate and packet size change at every step."""
    rng, rx, packets, truth = random.Random(1), 0, 10**6, 0
    with path.open("w") as log:
        log.write("time,device,rx_bytes,tx_bytes,rx_packets,tx_packets\n")
        for row in range(rows):
            time = f"{1_700_000_000 + row}.{rng.randrange(20):03}"
            log.write(f"{time},vif1.0,{rx % 2**32},{packets * 66 % 2**32},{packets},{packets}\n")
            truth, gain = rx, rng.randrange(40_000_000, 110_000_000)
            rx, packets = rx + gain, packets + gain // rng.randrange(600, 1500)
    return truth


def cpu_seconds(*arguments: str) -> tuple[float, bytes]:
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    return usage.ru_utime + usage.ru_stime, output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, worst = parser.parse_args().rows, 0.0
    print(f"{'log':32}{'parse, s':>10}{'analyze, s':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.csv")
        for title, write, max_rate, has_target in (
            ("steady, 10 vifs", write_steady, "1Gbit", True),
            ("uneven, 1 vif", write_uneven, "25Gbit", True),
            ("steady, room for hidden wraps", write_steady, "25Gbit", False),
        ):
            truth, plain, ours = write(log, rows), [], []
            for _ in range(REPEATS):
                plain.append(cpu_seconds("-c", PLAIN_PYTHON, str(log))[0])
                command = "analyze", str(log), "--json", f"--max-rate={max_rate}"
                seconds, report = cpu_seconds("-m", "countermon", *command)
                ours.append(seconds)
                total = sum(each["rx_bytes"]["total"] for each in json.loads(report)["interfaces"])
                if total != truth:
                    raise SystemExit(f"{title}: the total is {total}, and the truth is {truth}")
            ratio = min(ours) / min(plain)
            worst = max(worst, ratio * has_target)
            print(f"{title:32}{min(plain):10.2f}{min(ours):12.2f}{ratio:8.1f}", flush=True)
    return int(worst > ALLOWED_RATIO)


if __name__ == "__main__":
    sys.exit(main())
