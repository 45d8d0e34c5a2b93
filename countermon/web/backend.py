"""What the HTTP server asks of the daemon. Each call may come from any thread."""

from collections.abc import Sequence
from typing import Protocol

from countermon.config.model import Config
from countermon.report.model import DaemonReport, TotalsReport


class Backend(Protocol):
    config: Config

    def metrics(self, openmetrics: bool) -> bytes:
        """The body of /metrics, not compressed."""

    def report(self, names: Sequence[str], interval_ns: int | None) -> DaemonReport:
        """/api/v1/interfaces for these devices or guests (none: all).

        Each entry judges `interval_ns`, or by default the daemon's own polling.
        """

    def totals(self) -> TotalsReport:
        """/api/v1/totals: the local interfaces' corrected totals, and how fresh they are."""

    def plans(self) -> bytes | None:
        """`plans_file` as it was at the last good load. Raises UserError if there was none."""

    def healthy(self) -> bool:
        """The poll loop is making progress."""

    def ready(self) -> bool:
        """The first poll is done."""
