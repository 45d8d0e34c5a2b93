"""Prints a report as JSON, as a Nagios result or as text, and gives the exit code."""

import json
from collections.abc import Sequence

from countermon.report.entry import BYTE_KEYS, SCHEMA, STATUSES, Entry, severity, title
from countermon.text import printable

NAGIOS_LINES = 10
"""NRPE cuts a result at a few kilobytes, so only the worst interfaces are named."""


def emit(
    entries: Sequence[Entry],
    *,
    as_json: bool,
    nagios: bool = False,
    in_full: bool = False,
    overall: Entry | None = None,
) -> int:
    """`in_full` explains every entry, not only the worst. `overall` has findings of its own."""
    ranked = sorted(entries, key=severity, reverse=True)
    statuses = [entry["status"] for entry in (*entries, *filter(None, [overall]))]
    code = max(map(STATUSES.index, statuses), default=0)
    if as_json:
        print(json.dumps({"schema": SCHEMA, **(overall or {}), "interfaces": ranked}, indent=2))
    elif nagios:
        print(_nagios(ranked, overall, STATUSES[code]))
    else:
        from countermon.report.text import print_report

        print_report(ranked, overall, in_full)
    return code


def _nagios(ranked: Sequence[Entry], overall: Entry | None, status: str) -> str:
    subjects = [("daemon", overall)] if overall else []
    subjects += [(title(entry), entry) for entry in ranked]
    troubles = [
        (finding["status"], f"{name}: {printable(finding['message'])}".replace("|", "/"))
        for name, subject in subjects
        for finding in subject["findings"]
        if finding["status"] != "ok"
    ]
    lines = [line for _, line in sorted(troubles, key=lambda t: -STATUSES.index(t[0]))]
    fine = f"no wraps at risk on {title(ranked[0]) if len(ranked) == 1 else 'any interface'}"
    risk = max((entry[key]["risk_ratio"] for entry in ranked for key in BYTE_KEYS), default=0)
    headline = lines[0] if lines else fine.replace("|", "/")
    figures = f"interfaces={len(ranked)} wrap_risk={risk:.4f};0.5;1;0"
    return "\n".join(
        [f"COUNTERMON {status.upper()} - {headline} | {figures}", *lines[1:NAGIOS_LINES]]
    )
