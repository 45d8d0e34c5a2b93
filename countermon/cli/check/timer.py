"""The clock of a `check`: its polls, its progress bar and Ctrl-C."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from countermon.clock import now_ns
from countermon.core.reading import SECOND_NS

NAP_SECONDS = 0.1
"""How soon Ctrl-C is obeyed."""


def repeat(poll: Callable[[], None], duration_ns: int, step_ns: int) -> bool:
    """False if Ctrl-C ended it early."""
    started_ns = now_ns()
    with _stoppable() as stopped, _progress(duration_ns) as show:
        elapsed_ns = 0
        while elapsed_ns < duration_ns and not stopped:
            due_ns = min((elapsed_ns // step_ns + 1) * step_ns, duration_ns)
            while (left_ns := started_ns + due_ns - now_ns()) > 0 and not stopped:
                time.sleep(min(left_ns / SECOND_NS, NAP_SECONDS))
            elapsed_ns = now_ns() - started_ns
            poll()
            show(elapsed_ns)
    return not stopped


@contextmanager
def _stoppable() -> Iterator[list[int]]:
    """The first Ctrl-C ends the watch between two polls, so that the report is whole."""
    stopped: list[int] = []

    def stop(number: int, _: object) -> None:
        stopped.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = signal.signal(signal.SIGINT, stop)
    try:
        yield stopped
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def _progress(duration_ns: int) -> Iterator[Callable[[int], None]]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = (
        TextColumn("Watching"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("Ctrl-C reports"),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=duration_ns)
        yield lambda elapsed_ns: bar.update(task, completed=elapsed_ns)
