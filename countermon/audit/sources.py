"""Audits every series of a Prometheus, or of some files."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from signal import SIG_IGN, SIGINT, signal

from countermon.audit.model import Months, SeriesAudit
from countermon.audit.rates import audit_graph
from countermon.audit.readings import Ledger
from countermon.billing.period import Period
from countermon.core.physics import LATE_VALUE_NS
from countermon.core.reading import SECOND_NS, SIDE_NAMES
from countermon.core.settings import Settings
from countermon.errors import UserError
from countermon.history.graphs.files import find_files, read_graphs
from countermon.history.prometheus.client import Client
from countermon.history.prometheus.reader import History, Interface, Selector

PEAK_WINDOW_NS = 300 * SECOND_NS
"""The tracker needs one for its peaks, which an audit does not report."""

PICTURE_BINS, SHORTEST_BIN_MS = 400, 1000
PROGRESS_STEPS = 1000

FEWEST_FILES_FOR_WORKERS, MOST_WORKERS = 16, 8


@dataclass(frozen=True)
class Request:
    period: Period
    months: Months
    patterns: list[str]
    draw: bool

    def wants(self, name: str) -> bool:
        """A pattern may fit the name, one of its words, or a file's name without its folders."""
        parts = [name, *name.split(), os.path.basename(name)]
        return not self.patterns or any(
            fnmatchcase(p, each) for p in parts for each in self.patterns
        )


OnProgress = Callable[[str, int, int | None], None]


def audit_prometheus(
    client: Client, selector: Selector, max_rate: int, request: Request, on_progress: OnProgress
) -> Iterator[SeriesAudit]:
    history = History(client, *request.period)
    targets = history.targets(selector, request.wants)
    for number, target in enumerate(targets):
        start_ms, end_ms = history.extent(target)
        bin_ms = max((end_ms - start_ms) // PICTURE_BINS, SHORTEST_BIN_MS) if request.draw else None
        ledgers: dict[Interface, Ledger] = {}
        for done_ms, piece in history.pieces(target, start_ms, end_ms):
            for interface, readings in piece.items():
                if interface not in ledgers:
                    cache_ns = LATE_VALUE_NS if interface.layout.is_agent else 0
                    settings = Settings(max_rate, PEAK_WINDOW_NS, cache_ns=cache_ns)
                    ledgers[interface] = Ledger(settings, request.months, bin_ms)
                ledgers[interface].add(readings)
            done = number + (done_ms - start_ms) / (end_ms - start_ms)
            on_progress("Reading", int(done * PROGRESS_STEPS), len(targets) * PROGRESS_STEPS)
        for interface, ledger in ledgers.items():
            metrics = dict(zip(SIDE_NAMES, interface.layout.octets, strict=True))
            audits = ledger.finish(interface.name)
            yield from (
                each for each in audits if metrics[each.direction or ""] in selector.metrics
            )


def audit_files(
    paths: list[str],
    request: Request,
    on_progress: OnProgress,
    on_error: Callable[[str, str], None],
) -> Iterator[SeriesAudit]:
    """A bad file goes to `on_error` with its fault, and stops nothing."""
    files = list(filter(request.wants, find_files(paths, on_error)))
    audit = partial(_audit_file, request)
    with ExitStack() as stack:
        results: Iterator[list[SeriesAudit] | str] = map(audit, files)
        if len(files) >= FEWEST_FILES_FOR_WORKERS and "-" not in files:
            workers = min(len(os.sched_getaffinity(0)), MOST_WORKERS)
            pool = ProcessPoolExecutor(workers, initializer=signal, initargs=(SIGINT, SIG_IGN))
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(audit, files)
        for done, (file, result) in enumerate(zip(files, results, strict=True), 1):
            if isinstance(result, str):
                on_error(file, result)
            else:
                yield from result
            on_progress("Reading", done, len(files))


def _audit_file(request: Request, path: str) -> list[SeriesAudit] | str:
    """Its series, or what is wrong with it."""
    try:
        graphs = read_graphs(path)
    except UserError as error:
        return str(error)
    return [audit_graph(each, request.period, request.months, draw=request.draw) for each in graphs]
