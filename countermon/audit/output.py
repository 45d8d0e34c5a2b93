"""An audit as text, JSON or CSV. The series come worst first."""

import csv
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from countermon.audit.model import SUSPECT, VERDICTS, WRONG, MonthAudit, SeriesAudit
from countermon.billing import output
from countermon.billing.period import Calendar
from countermon.tables import text_cell
from countermon.text import printable
from countermon.units import format_bytes, format_duration

FIGURES = ("counted_bytes", "total", "total_max", "suspect_seconds")
KEYS = ("name", "direction", "verdict", "since", *FIGURES, "evidence", "months")
CSV_COLUMNS = ("name", "direction", "verdict", "since", "month", *FIGURES)

MOST_DETAILED = 10
MOST_OTHERS = 20
"""Text lists every accused series, but only so many of the others."""

WIDTH = 80


def print_json(audits: Sequence[SeriesAudit], calendar: Calendar, warnings: list[str]) -> None:
    rows = (
        [
            *(audit.name, audit.direction, audit.verdict, _since(audit, calendar)),
            *(getattr(audit, figure) for figure in FIGURES),
            list(audit.evidence),
            list(map(asdict, audit.months)),
        ]
        for audit in audits
    )
    output.print_json("series", KEYS, rows, lambda: {"warnings": warnings})


def print_csv(audits: Sequence[SeriesAudit], calendar: Calendar) -> None:
    writer = csv.DictWriter(sys.stdout, CSV_COLUMNS, lineterminator="\n")
    writer.writeheader()
    for audit in audits:
        cells = text_cell(printable(audit.name)), audit.direction, audit.verdict
        series = dict(zip(CSV_COLUMNS, (*cells, _since(audit, calendar)), strict=False))
        writer.writerows({**series, **month} for month in list(map(asdict, audit.months)) or [{}])


def _since(audit: SeriesAudit, calendar: Calendar) -> str | None:
    return None if audit.since_ms is None else calendar.show(audit.since_ms)


def print_text(audits: Sequence[SeriesAudit], calendar: Calendar) -> None:
    verdicts = Counter(audit.verdict for audit in audits)
    counts = ", ".join(f"{verdicts[each]:,} {each}" for each in VERDICTS if verdicts[each])
    print(f"{len(audits):,} series: {counts}\n")
    accused = verdicts[WRONG] + verdicts[SUSPECT]
    has_totals = any(audit.total is not None for audit in audits)
    heads = ["Counted", "Total", "At most", "Error"] if has_totals else ["Counted", "Suspect for"]
    rows = (
        [
            *(audit.name, audit.direction or "-", audit.verdict),
            (_since(audit, calendar) or "-")[: len("2026-01-01T00:00")].replace("T", " "),
            *_figures(audit, has_totals),
        ]
        for audit in audits[: accused + MOST_OTHERS]
    )
    output.print_table([["Series", "Way", "Verdict", "Since", *heads]], rows, left=range(4))
    if (more := len(audits) - accused - MOST_OTHERS) > 0:
        print(f"and {more:,} more with no sign of trouble; --csv lists them all")
    for audit in audits[: min(accused, MOST_DETAILED)]:
        print(f"\n{printable(audit.name)} {audit.direction or ''}".rstrip())
        for explanation in audit.evidence.values():
            sentence = f"{explanation[0].upper()}{explanation[1:]}."
            print(textwrap.fill(sentence, WIDTH, initial_indent="  - ", subsequent_indent="    "))
        months = ([f"  {month.month}", *_figures(month, has_totals)] for month in audit.months)
        output.print_table([["  Month", *heads]], months, left=[0])
    if accused > MOST_DETAILED:
        print(f"\nThe months are those of the worst {MOST_DETAILED}; --csv gives them all.")
    if accused and not has_totals:
        print("\nThese files keep only rates, so the lost bytes cannot be recovered.")


def _figures(of: SeriesAudit | MonthAudit, has_totals: bool) -> list[str]:
    counted = format_bytes(of.counted_bytes)
    if not has_totals:
        return [counted, format_duration(of.suspect_seconds) if of.suspect_seconds else "-"]
    if of.total is None or of.total_max is None:
        return [counted, "-", "-", "-"]
    error = _error(of.counted_bytes, of.total, of.total_max)
    return [counted, format_bytes(of.total), format_bytes(of.total_max), error]


def _error(counted: int, total: int, total_max: int) -> str:
    """The truth may lie anywhere between the bounds, so one figure could have the wrong sign."""
    if not total or counted == total == total_max:
        return "-"
    least, most = (f"{counted / truth - 1:+.1%}" for truth in (total_max, total))
    return most if least == most else f"{least} to {most}"
