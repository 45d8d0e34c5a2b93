"""Our error beside that of the real Prometheus and the real rrdtool, on the same readings.

python -m bench.accuracy [LOG...]

A log needs the columns time, rx_bytes and true_rx_bytes, and one device.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import accuracy_peers as peers
from bench.accuracy_traces import MAX_BYTES_PER_SECOND, TRACES
from countermon.config.model import Config
from countermon.core.reading import BYTES, RX
from countermon.errors import UserError
from countermon.history.log.reader import Recorder, open_log
from countermon.tables import open_table

PROGRAMS = ("prometheus", "promtool", "rrdtool")
TITLES = ("Trace", "`total`", "`estimate`", "`total_max`", "Prometheus", "COUNTER", "DERIVE")


@dataclass(frozen=True)
class Case:
    name: str
    log: Path
    truth: int
    max_bytes_per_second: int


def simulated_cases(folder: Path) -> list[Case]:
    cases = []
    for number, (name, simulate) in enumerate(TRACES.items()):
        readings, truth = simulate()
        with Recorder(log := folder / f"{number}.csv") as recorder:
            for reading in readings:
                recorder.write(peers.START_SECONDS * 10**9, "vif1.0", reading)
        cases.append(Case(name, log, truth, MAX_BYTES_PER_SECOND))
    return cases


def recorded_case(log: Path) -> Case:
    with open_table(log, {"true_rx_bytes": []}, ["true_rx_bytes"]) as table:
        truths = [int(row["true_rx_bytes"]) for row in table]
    if len(truths) < 2 or truths[-1] <= truths[0]:
        raise UserError(f"{log}: true_rx_bytes does not rise")
    return Case(log.name, log, truths[-1] - truths[0], Config.max_bytes_per_second)


def samples_of(case: Case) -> peers.Samples:
    with open_log(case.log) as log:
        rows = log.read(list)
    if len({device for device, _ in rows}) != 1:
        raise UserError(f"{case.log}: give a log of one device")
    return [
        ((reading.time_ns - rows[0][1].time_ns) // 10**6, value)
        for _, reading in rows
        if (value := reading.values[BYTES + RX]) is not None
    ]


def our_counter(case: Case) -> Any:
    command = [sys.executable, "-m", "countermon", "analyze", str(case.log), "--json"]
    command.append(f"--max-rate={case.max_bytes_per_second}B/s")
    report = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    return json.loads(report)["interfaces"][0]["rx_bytes"]


def measure(cases: list[Case], folder: Path) -> list[list[float]]:
    """Each case's totals, in the order of `TITLES`."""
    traces = [samples_of(case) for case in cases]
    rows = []
    for case, trace, prometheus in zip(
        cases, traces, peers.prometheus_totals(traces, folder), strict=True
    ):
        ours = our_counter(case)
        rrdtool = (
            peers.rrdtool_total(trace, kind, case.max_bytes_per_second, folder)
            for kind in ("COUNTER", "DERIVE")
        )
        rows.append([ours["total"], ours["estimate"], ours["total_max"], prometheus, *rrdtool])
    return rows


def error_text(total: float, truth: int) -> str:
    """Only countermon's totals are integers, so only they can be called exact."""
    if isinstance(total, int) and total == truth:
        return "exact"
    percent = round(100 * (total - truth) / truth, 1)
    return f"{percent:+,.1f}%" if percent else "0.0%"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path, metavar="LOG")
    logs = parser.parse_args().logs
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        raise UserError(f"needs {' and '.join(missing)}: apt-get install prometheus rrdtool")
    with tempfile.TemporaryDirectory() as scratch:
        cases = [*simulated_cases(Path(scratch)), *map(recorded_case, logs)]
        rows = measure(cases, Path(scratch))
    print(f"Prometheus {peers.version('prometheus')}, rrdtool {peers.version('rrdtool')}\n")
    print(f"| {' | '.join(TITLES)} |\n|---|{'--:|' * (len(TITLES) - 1)}")
    broken = 0
    for case, totals in zip(cases, rows, strict=True):
        print(f"| {case.name} | {' | '.join(error_text(total, case.truth) for total in totals)} |")
        broken += not totals[0] <= case.truth <= totals[2]
    if broken:
        print(f"\nThe truth lies outside countermon's bounds in {broken} of {len(cases)} traces.")
    return int(broken > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(str(error))
