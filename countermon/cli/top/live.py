"""The live table. A thread fetches the figures, so that keys never wait for a daemon."""

import logging
import threading
import time
from collections.abc import Callable

from rich.text import Text

from countermon import logs
from countermon.cli.top import terminal
from countermon.cli.top.feed import REFRESH_SECONDS, Feed
from countermon.cli.top.screen import Screen
from countermon.cli.top.table import shown
from countermon.cli.top.view import View


def show(feed: Feed, sort: str) -> None:
    view = View(sort)
    with logs.held_back() as warnings, terminal.opened() as tty:
        screen, reader = Screen(tty.console, view), _Reader(feed, tty.wake)
        feed.usage.on_answer = tty.wake
        reader.start()
        while not view.done:
            if reader.error:
                raise reader.error
            snapshot, usage = feed.snapshot, feed.usage.by_guest
            view.arrange(snapshot, usage)
            tty.draw(screen.lines(snapshot, usage, _notes(feed, list(warnings)), *tty.size))
            for key in tty.wait(1 - time.time() % 1):  # the clock and the ages go on
                view.press(key)
                view.arrange(snapshot, usage)


def _notes(feed: Feed, warnings: list[logging.LogRecord]) -> list[Text]:
    snapshot, why_not = feed.snapshot, feed.usage.why_not
    if snapshot.daemon_lost:
        return [Text(shown(f"These figures are old: {snapshot.daemon_lost}"), "bold red")]
    troubles = [*snapshot.troubles, *(record.getMessage() for record in warnings[-1:])]
    notes = [Text(shown(trouble), "yellow") for trouble in troubles]
    return notes + [Text(shown(f"No usage: {why_not}"), "dim")] * bool(why_not)


class _Reader(threading.Thread):
    def __init__(self, feed: Feed, on_change: Callable[[], None]) -> None:
        super().__init__(name="feed", daemon=True)
        self.error: Exception | None = None
        self._feed, self._on_change = feed, on_change

    def run(self) -> None:
        feed = self._feed
        try:
            seconds = min(feed.snapshot.refresh_seconds, 1.1)  # the first rates, after one poll
            while True:
                feed.advance(seconds)
                self._on_change()
                seconds = feed.snapshot.refresh_seconds
                if feed.snapshot.daemon_lost:
                    seconds = min(seconds, REFRESH_SECONDS)
        except Exception as error:
            self.error = error
            self._on_change()
