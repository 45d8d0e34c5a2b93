"""The progress of a long read, on standard error if that is a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from countermon.history.log.reader import OnProgress

QUIET_SECONDS = 0.5
"""A read that is over sooner shows nothing, and does not pay for importing rich."""


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    show_from = time.monotonic() + QUIET_SECONDS
    is_terminal = bool(sys.stderr and sys.stderr.isatty())
    show: OnProgress | None = None

    def on_progress(doing: str, done: int, total: int | None) -> None:
        nonlocal show
        if is_terminal and time.monotonic() >= show_from:
            show = show or cleanup.enter_context(_bar())
            show(doing, done, total)

    with ExitStack() as cleanup:
        yield on_progress


@contextmanager
def _bar() -> Iterator[OnProgress]:
    from rich.console import Console
    from rich.progress import Progress

    from countermon.units import format_bytes

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("Reading", total=None)

        def show(doing: str, done: int, total: int | None) -> None:
            label = doing if total else f"{doing} {format_bytes(done)}"
            bar.update(task, description=label, completed=done, total=total)

        yield show
