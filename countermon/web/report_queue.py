"""How many reports run at once, and how many may wait."""

import asyncio
from collections.abc import Sequence

from countermon.report_process import Limits, Output, run_report
from countermon.web.worker import Busy, in_thread

MAX_RUNNING = 2
"""A report counts until it has been sent, so this also bounds the files on disk."""

MAX_WAITING = 32
WAIT_SECONDS = 60


class ReportQueue:
    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(MAX_RUNNING)
        self._waiting = 0

    async def run(self, arguments: Sequence[str], limits: Limits, plans: bytes | None) -> Output:
        """Closing the output ends its turn."""
        await self._wait_for_turn()
        try:
            report = in_thread("web-usage", lambda: run_report(arguments, limits, plans))
        except RuntimeError:  # no thread to be had
            self._turns.release()
            raise
        try:
            output = await asyncio.shield(report)
        except BaseException:
            report.add_done_callback(self._discard)  # the child may outlive its client
            raise
        output.on_close = self._turns.release
        return output

    async def _wait_for_turn(self) -> None:
        if self._waiting >= MAX_WAITING:
            raise Busy
        self._waiting += 1
        try:
            await asyncio.wait_for(self._turns.acquire(), WAIT_SECONDS)
        except asyncio.TimeoutError:
            raise Busy from None
        finally:
            self._waiting -= 1

    def _discard(self, report: "asyncio.Future[Output]") -> None:
        self._turns.release()
        if not report.cancelled() and not report.exception():
            report.result().close()
