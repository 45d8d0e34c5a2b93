"""The plans in force, and each guest's usage against them for /metrics."""

import json
import logging
import threading
from pathlib import Path

from countermon.config.files import read_limited
from countermon.errors import UserError
from countermon.metrics.cached_text import LabelledRow, labels
from countermon.metrics.rows import PlanRow
from countermon.report_process import MIB, PLANS, run_report
from countermon.scratch import scratch_folder
from countermon.store.records import SLOT_SECONDS

log = logging.getLogger(__name__)

_EVENT = {"event": "plans"}

MAX_PLANS_BYTES = 32 * MIB
RETRY_SECONDS = 60


def read_checked(path: Path) -> tuple[bytes, list[str]]:
    """The file's bytes and its warnings. A copy is checked, since the file may change meanwhile."""
    from countermon.billing.plans import read_plans

    content = read_limited(path, MAX_PLANS_BYTES)
    try:
        with scratch_folder() as folder:
            (copy := folder / PLANS).write_bytes(content)
            try:
                plans, warnings = read_plans(copy)
            except UserError as error:
                raise UserError(str(error).replace(str(copy), str(path))) from None
    except OSError as error:
        raise UserError(f"cannot check {path}: {error}") from None
    warnings += [] if plans else [f"{path} holds no plan"]
    return content, [warning.replace(str(copy), str(path)) for warning in warnings]


class Plans:
    """Reports get the file as it was at the last good load, so that a bad edit breaks none."""

    def __init__(self, state_dir: Path) -> None:
        self.rows: list[LabelledRow] = []
        self.load_error: str | None = None
        self._report_error: str | None = None
        self._state_dir = state_dir.absolute()
        self._content: bytes | None = None
        self._due = threading.Event()
        self._thread = threading.Thread(target=self._work, name="plans", daemon=True)

    @property
    def are_up(self) -> bool:
        return self._content is not None and self._report_error is None

    def content(self) -> bytes | None:
        """Raises UserError if there should be plans, since a bill without them would be wrong."""
        if self._content is None and self.load_error:
            raise UserError(self.load_error)
        return self._content

    def load(self, path: Path | None) -> None:
        try:
            self._content, warnings = read_checked(path) if path else (None, [])
        except UserError as error:
            self.load_error = str(error)
            outcome = "the old plans stay" if self._content else "no plans are"
            log.error("%s in force: %s", outcome, error, extra=_EVENT)
            return
        self.load_error = None
        for warning in warnings:
            log.warning("%s", warning, extra=_EVENT)
        self._due.set()
        if self._content and not self._thread.ident:
            self._thread.start()

    def _work(self) -> None:
        while True:
            self._due.clear()
            try:
                self.rows = _rows(self._state_dir, self._content) if self._content else []
                self._report_error = None
            except UserError as error:
                if str(error) != self._report_error:
                    log.error("cannot add up usage against the plans: %s", error, extra=_EVENT)
                self.rows, self._report_error = [], str(error)  # old figures would pass for new
            self._due.wait(RETRY_SECONDS if self._report_error else SLOT_SECONDS)


def _rows(state_dir: Path, plans: bytes) -> list[LabelledRow]:
    """The figures are those of `countermon usage`, so an alert and a bill cannot disagree."""
    output = run_report(["usage", f"--state.dir={state_dir}", "--json"], plans=plans)
    found = json.loads(output.read())["usage"]
    output.close()
    rows = {
        labels(guest=row["guest"], name=row["name"], uuid=row["uuid"]): PlanRow(
            guest_cycle_billed_bytes=row["billed_bytes"], guest_quota_bytes=row["quota_bytes"]
        )
        for row in found
        if row["billed_bytes"] is not None
    }
    return list(rows.items())
