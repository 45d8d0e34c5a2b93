"""How often `audit` finds lost wraps in RRD files, and how often it accuses healthy ones.

python -m bench.audit [--files N] [--seed N] [--shapes tuned|held-out|all] [--verbose]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import timezone
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from bench import audit_graphs as graphs
from bench.audit_graphs import DAY, MBIT, POLLS_A_DAY, STEP, WRAP, Shape
from countermon.audit.model import SUSPECT, Months
from countermon.audit.rates import audit_graph
from countermon.billing.period import Calendar, Period
from countermon.history.graphs.files import read_graphs

ALL_TIME = Period(0, 2**43)
SHAPES = {"tuned": graphs.SHAPES, "held-out": graphs.HELD_OUT_SHAPES}


class Case(NamedTuple):
    title: str
    days: tuple[int, int, int]  # before the damage, of it, and after the fix
    queues: tuple[int, ...] = (1,)
    mbit: tuple[int, int] = (130, 900)
    port_mbit: int = 10_000
    narrow: bool = True
    then: float = 1  # the load of the last days, as a multiple

    @property
    def damaged(self) -> bool:
        return self.narrow and self.port_mbit > 100


MANY = (2, 2, 4, 8)
CASES = [
    Case("1 queue, for the last 7 days", (5, 7, 0)),
    Case("2 to 8 queues, for the last 7 days", (5, 7, 0), MANY),
    Case("1 queue, for the last 90 days", (20, 90, 0)),
    Case("2 to 8 queues, for the last 90 days", (20, 90, 0), MANY),
    Case("1 queue, for 7 days, fixed 4 days ago", (3, 7, 4)),
    Case("2 to 8 queues, for 7 days, fixed 4 days ago", (3, 7, 4), MANY),
    Case("1 queue, for 30 days, fixed 70 days ago", (10, 30, 70)),
    Case("2 to 8 queues, for 30 days, fixed 70 days ago", (10, 30, 70), MANY),
    Case("64 bits, 5 to 2000 Mbit/s, 12 days", (0, 12, 0), mbit=(5, 2000), narrow=False),
    Case("64 bits, 25 to 120 Mbit/s, 12 days", (0, 12, 0), mbit=(25, 120), narrow=False),
    Case("64 bits, 25 to 120 Mbit/s, 110 days", (0, 110, 0), mbit=(25, 120), narrow=False),
    Case(
        "64 bits, busy, then quiet for 10 days",
        (0, 20, 10),
        mbit=(25, 120),
        narrow=False,
        then=0.05,
    ),
    Case(
        "64 bits, 25 to 120 Mbit/s, then 4 times that",
        (0, 8, 4),
        mbit=(25, 120),
        narrow=False,
        then=4,
    ),
    Case("32 bits, a full 100 Mbit/s port", (0, 20, 0), mbit=(40, 200), port_mbit=100),
]


class Outcome(NamedTuple):
    accused: bool
    accused_by_rates: bool  # with the file's last raw reading withheld
    days_late: float
    time_ratio: float
    details: str


def trial(case: Case, shapes: list[Shape], seed: int) -> Outcome:
    rng = np.random.default_rng([seed, CASES.index(case)])
    shape, queues = shapes[seed % len(shapes)], int(rng.choice(case.queues))
    mbit = float(np.exp(rng.uniform(*np.log(case.mbit))))
    rates = np.minimum(graphs.traffic(rng, shape, sum(case.days), mbit), case.port_mbit * MBIT)
    begin = case.days[0] * POLLS_A_DAY - int(rng.integers(POLLS_A_DAY)) * bool(case.days[0])
    end = sum(case.days[:2]) * POLLS_A_DAY
    # The traffic grew, or else the guest moved to a host with the fault.
    grew = rng.random() < 0.5
    if grew and begin:
        rates[:begin] *= rng.uniform(10, 80) * MBIT / rates[:begin].max()
    rates[end:] *= case.then
    narrow = slice(0 if grew else begin, end if case.narrow else 0)
    offset = int(rng.integers(STEP) if rng.random() < 1 / 3 else rng.integers(10))
    polled = graphs.poll(rng, rates, queues, narrow, offset=offset, jitter=int(rng.integers(4)))
    kind, maximum, archives = "COUNTER", str(rng.choice(["1250000000"] * 3 + ["U"])), graphs.CACTI
    if case.port_mbit > 100 and rng.random() < 0.25:
        kind, maximum, archives = "DERIVE", "12500000000", graphs.LIBRENMS
    failed = frozenset(
        np.flatnonzero(rng.random(len(rates)) < rng.choice([0, 0, 0.01, 0.05])).tolist()
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "t.rrd")
        quiet = graphs.poll(rng, np.full(len(rates), 10_000.0), 1, slice(0))
        sources = {"traffic_in": polled, "traffic_out": quiet}
        graphs.write_rrd(path, sources, kind, maximum, archives, failed=failed)
        graph, _ = read_graphs(str(path))
    months = Months(Calendar(timezone.utc))
    audit = audit_graph(graph, ALL_TIME, months, draw=False)
    by_rates = audit_graph(replace(graph, last_reading=None), ALL_TIME, months, draw=False)
    # DERIVE loses a poll at every wrap. COUNTER loses bytes only once a whole wrap fits in one.
    lost = polled.times[narrow][polled.moved[narrow] >= WRAP]
    late = ratio = np.nan
    if len(lost) and audit.since_ms:
        late = (audit.since_ms / 1000 - lost[0]) / DAY
        ratio = audit.suspect_seconds / (len(lost) * STEP)
    details = (
        f"seed {seed} {shape.__name__} {mbit:.0f} Mbit/s, {queues} queues, {kind}:{maximum}, "
        f"offset {offset}, grew {grew}: {[*audit.evidence]} {[*by_rates.evidence]}, "
        f"{late:.1f} d late"
    )
    return Outcome(audit.verdict == SUSPECT, by_rates.verdict == SUSPECT, late, ratio, details)


def _row(case: Case, outcomes: list[Outcome]) -> str:
    found = [each for each in outcomes if each.accused]
    cells = [case.title, len(outcomes), len(found), sum(each.accused_by_rates for each in outcomes)]
    if case.damaged:
        cells.append(sum(abs(each.days_late) <= 1 for each in found))
        cells.append(f"{median(each.time_ratio for each in found):.2f}" if found else "")
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50, help="for each case")
    parser.add_argument("--seed", type=int, default=10_000, help="the first one")
    parser.add_argument("--shapes", choices=[*SHAPES, "all"], default="all")
    parser.add_argument("--verbose", action="store_true", help="describe each mistake")
    args = parser.parse_args()
    shapes = SHAPES.get(args.shapes) or [*graphs.SHAPES, *graphs.HELD_OUT_SHAPES]
    print("| Case | Files | Suspect | By rates alone | Start within a day | Suspect / true time |")
    with ProcessPoolExecutor() as pool:
        for case in CASES:
            seeds = range(args.seed, args.seed + args.files)
            outcomes = list(pool.map(partial(trial, case, shapes), seeds))
            print(_row(case, outcomes), flush=True)
            for each in outcomes if args.verbose else ():
                right = each.accused == each.accused_by_rates == case.damaged
                if not right or abs(each.days_late) > 1:
                    print(f"    {each.details}")


if __name__ == "__main__":
    main()
