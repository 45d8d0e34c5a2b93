"""How long a month's `countermon usage` takes, from the start of the process to its end.

python -m bench.usage [--dir DIR] [--scale 0.1]

Needs 3 GB in DIR. Each answer is checked against sums and sorts of the generated slots.
"""

import argparse
import json
import math
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from datetime import date
from pathlib import Path

from countermon.store.checksums import compute_all
from countermon.store.layout import AMOUNT_COLUMNS, DAY_MS, DAY_SLOTS, FILE_NAME, SLOT_MS
from countermon.store.packing import pack
from countermon.store.records import Batch, GuestName, Span
from countermon.store.writer import StoreWriter
from tests.rigs.processes import daemon
from tests.rigs.sysfs_tree import SysfsTree

MONTH = "2025-12"
LAST_DAY = (date(2025, 12, 31) - date(1970, 1, 1)).days
MONTH_DAYS = range(LAST_DAY - 30, LAST_DAY + 1)
YEAR_DAYS = range(LAST_DAY - 364, LAST_DAY + 1)
LOOSE_SLOTS = 72
"""The month's last six hours are not packed yet, which is the slowest moment to ask."""

RUNS = 5
CHECKED_GUESTS = 20
NO_DOUBT = (0, 0, 0, 0)

_chance = random.Random(1)
SHAPES = [
    [_chance.getrandbits(bits) for _ in range(DAY_SLOTS)] for bits in [26, 30, 32, 35] * 250 + [30]
]
CELLS = [pack(shape) for shape in SHAPES]


def shape_of(guest: int, day: int, side: int) -> int:
    return (guest * 37 + day * 11 + side * 500) % len(SHAPES)


def make_store(directory: Path, days_of: dict[int, range]) -> None:
    """The last day goes through the writer. Earlier ones are inserted, or this would take hours."""
    with closing(StoreWriter(directory, directory.name, 13)) as writer:
        names = [GuestName("local", f"guest{guest}", f"guest{guest}", "") for guest in days_of]
        writer.commit([Batch(names)], b"")
        with closing(sqlite3.connect(directory / FILE_NAME)) as db, db:
            db.executemany(
                "INSERT INTO series VALUES (?, 'local', ?, 1, '0', '', '')",
                ((guest, f"guest{guest}") for guest in days_of),
            )
            db.executemany(
                f"INSERT INTO days (series, day, {AMOUNT_COLUMNS})"
                f" VALUES (?, ?, {SLOT_MS}, ?, ?, 0, 0, 0, 0)",
                (
                    (guest, day, CELLS[shape_of(guest, day, 0)], CELLS[shape_of(guest, day, 1)])
                    for day in YEAR_DAYS[:-1]
                    for guest, days in days_of.items()
                    if day in days
                ),
            )
            compute_all(db)
        staying = [guest for guest, days in days_of.items() if LAST_DAY in days]
        batches = [Batch(spans=[span(g, slot) for g in staying]) for slot in range(DAY_SLOTS)]
        # A span years ahead makes the writer pack all before it.
        nudge = Batch(spans=[span(staying[0], 0)._replace(start_ms=2**42, end_ms=2**42)])
        writer.commit([*batches[:-LOOSE_SLOTS], nudge, *batches[-LOOSE_SLOTS:]], b"")


def span(guest: int, slot: int) -> Span:
    sent, received = (SHAPES[shape_of(guest, LAST_DAY, side)][slot] for side in (0, 1))
    start = LAST_DAY * DAY_MS + slot * SLOT_MS
    return Span(
        "local",
        f"guest{guest}",
        True,
        "0",
        start,
        start + SLOT_MS,
        SLOT_MS,
        sent,
        received,
        *NO_DOUBT,
    )


def check(output: bytes, guests: int) -> None:
    rows = {row["guest"]: row for row in json.loads(output)["usage"]}
    assert len(rows) == guests
    for guest in random.Random(2).sample(range(guests), min(CHECKED_GUESTS, guests)):
        sent, received = (
            [amount for day in MONTH_DAYS for amount in SHAPES[shape_of(guest, day, side)]]
            for side in (0, 1)
        )
        row = rows[f"guest{guest}"]
        assert (row["sent_bytes"], row["received_bytes"]) == (sum(sent), sum(received))
        both = [one + other for one, other in zip(sent, received, strict=True)]
        for side, slots in (("sent", sent), ("received", received), ("sum", both)):
            truth = sorted(slots)[math.ceil(len(slots) * 0.95) - 1] * 8 / 300
            assert abs(row[f"{side}_p95_bits_per_second"] - truth) < 0.01


def measure(title: str, stores: Sequence[str], guests: int) -> float:
    """`stores` are flags. Gives the median."""
    command = [sys.executable, "-m", "countermon", "usage", f"--month={MONTH}", "--timezone=UTC"]
    command += stores
    check(subprocess.check_output([*command, "--json"]), guests)
    seconds = []
    for _ in range(RUNS):
        start = time.perf_counter()
        subprocess.check_output(command)
        seconds.append(time.perf_counter() - start)
    median = statistics.median(seconds)
    print(f"{title}: median {median:.2f} s of {RUNS} runs")
    return median


def from_files(title: str, stores: Sequence[Path], guests: int) -> float:
    megabytes = sum((store / FILE_NAME).stat().st_size for store in stores) / 1e6
    return measure(f"{title} ({megabytes:.0f} MB)", [f"--state.dir={s}" for s in stores], guests)


def from_daemons(folder: Path, stores: Sequence[Path], guests: int) -> float:
    """The daemons share this machine's cores, which those of a real fleet do not."""
    no_interfaces = f"--path.sysfs={SysfsTree(folder / 'sys').root}"
    with ExitStack() as stack:
        urls = []
        for store in stores:
            (config := store.with_suffix(".yml")).write_text(f"host_name: {store.name}\n")
            flags = f"--config.file={config}", f"--state.dir={store}", no_interfaces
            urls.append(f"--url={stack.enter_context(daemon(*flags)).url}")
        return measure(f"The same from {len(stores)} daemons", urls, guests)


def is_within(seconds: float, limit: float) -> bool:
    print(f"  {seconds / limit:.2f}x the limit of {limit:.1f} s")
    return seconds < limit


def one_host(folder: Path, guests: int) -> bool:
    make_store(folder / "xen", dict.fromkeys(range(guests), YEAR_DAYS))
    title = f"A month for {guests} guests out of a year"
    return is_within(from_files(title, [folder / "xen"], guests), 2)


def fleet(folder: Path, guests: int, hosts: int = 20) -> bool:
    """Every third guest moves to the next host in mid-month."""
    stays: list[dict[int, range]] = [{} for _ in range(hosts)]
    for guest in range(guests):
        move = MONTH_DAYS[15] if guest % 3 == 0 else YEAR_DAYS.stop
        stays[guest % hosts][guest] = range(YEAR_DAYS.start, move)
        if move in YEAR_DAYS:
            stays[(guest + 1) % hosts][guest] = range(move, YEAR_DAYS.stop)
    stores = [folder / f"xen{host}" for host in range(hosts)]
    for store, days_of in zip(stores, stays, strict=True):
        make_store(store, days_of)
    files = from_files(f"A month for {guests} guests over {hosts} stores", stores, guests)
    files_are_fast = is_within(files, 10)
    daemons = from_daemons(folder, stores, guests)
    print(f"  {daemons / files:.2f}x the time from files")
    return is_within(daemons, max(10, 5 * files)) and files_are_fast


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="/var/tmp")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the guests, from 0.05")
    args = parser.parse_args()
    met = []
    for case, guests in ((one_host, 1000), (fleet, 1500)):
        with tempfile.TemporaryDirectory(dir=args.dir) as folder:
            met.append(case(Path(folder), int(guests * args.scale)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
