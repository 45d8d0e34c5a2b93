"""Each guest's usage in the cycle, which only the daemon's store knows."""

import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple

from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError
from countermon.web.client import Refused, fetch

EVERY_NS = 300 * SECOND_NS
"""Each answer costs the daemon a process."""

RETRY_NS = 60 * SECOND_NS
TIMEOUT_SECONDS = 200
"""The daemon lets a report wait for 60 s, and run for 120 s."""


class Cycle(NamedTuple):
    used_bytes: int  # those that its plan bills, or with no plan both directions
    quota_bytes: int | None
    counted_at: float  # Unix time

    @property
    def percent(self) -> int | None:
        """Rounded down, so that 100 means used up."""
        return 100 * self.used_bytes // self.quota_bytes if self.quota_bytes else None


class Usage:
    """It asks in a thread of its own, so that a slow answer holds nothing up."""

    def __init__(self, config: Config) -> None:
        self.by_guest: dict[str, Cycle] = {}
        self.why_not: str | None = None
        self.on_answer: Callable[[], None] = lambda: None
        self._config, self._due_ns = config, 0
        self._thread: threading.Thread | None = None

    def ask_if_due(self, at_once: bool = False) -> None:
        if (at_once or now_ns() >= self._due_ns) and self.wait(0):
            self._thread = threading.Thread(target=self._ask, name="usage", daemon=True)
            self._thread.start()

    def wait(self, seconds: float) -> bool:
        """False if an answer is still to come."""
        if self._thread:
            self._thread.join(seconds)
        return not (self._thread and self._thread.is_alive())

    def _ask(self) -> None:
        try:
            rows = fetch(self._config, "/api/v1/usage", timeout_seconds=TIMEOUT_SECONDS)["usage"]
            self.by_guest, self.why_not = {row["guest"]: _cycle(row) for row in rows}, None
        except (UserError, KeyError, TypeError) as error:
            self.by_guest, self.why_not = {}, _cause(error)
        self._due_ns = now_ns() + (RETRY_NS if self.why_not else EVERY_NS)
        self.on_answer()


def _cycle(row: dict[str, Any]) -> Cycle:
    billed = row.get("billed_bytes")
    both = row["sent_bytes"] + row["received_bytes"]
    return Cycle(both if billed is None else billed, row.get("quota_bytes"), time.time())


def _cause(error: Exception) -> str:
    if isinstance(error, Refused) and error.status == HTTPStatus.FORBIDDEN:
        return "the daemon withholds it; see `web.usage` in its config"
    if isinstance(error, Refused) and error.status == HTTPStatus.NOT_FOUND:
        return "the daemon is too old to serve it"
    return str(error) if isinstance(error, UserError) else "the daemon's answer is not as expected"
