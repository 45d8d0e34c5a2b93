"""Prints a report as JSON, as a Nagios result or as text, and gives the exit code."""

import json
from collections.abc import Sequence

from countermon.report.model import (
    SCHEMA,
    STATUSES,
    DaemonVerdict,
    HostReport,
    InterfaceReport,
    json_fields,
    worst_first,
)
from countermon.text import printable

NAGIOS_LINES = 10
"""NRPE cuts a result at a few kilobytes, so only the worst interfaces are named."""


def emit(
    entries: list[InterfaceReport],
    *,
    as_json: bool,
    nagios: bool = False,
    in_full: bool = False,
    overall: DaemonVerdict | None = None,
    subject: str = "daemon",
    hosts: Sequence[HostReport] | None = None,
) -> int:
    """`in_full` explains every entry, not only the worst. `overall` is of the `subject`."""
    ranked = worst_first(entries)
    statuses = [entry.status for entry in entries] + ([overall.status] if overall else [])
    code = max(map(STATUSES.index, statuses), default=0)
    if as_json:
        document = {"schema": SCHEMA, **(vars(overall) if overall else {})}
        document |= {} if hosts is None else {"hosts": hosts}
        document["interfaces"] = ranked
        print(json.dumps(document, indent=2, default=json_fields))
    elif nagios:
        print(_nagios(ranked, overall, subject, STATUSES[code]))
    else:
        from countermon.report.text import print_report

        print_report(ranked, hosts or (), overall, subject, in_full)
    return code


def _nagios(
    ranked: Sequence[InterfaceReport], overall: DaemonVerdict | None, subject: str, status: str
) -> str:
    subjects = [(subject, overall.findings)] if overall else []
    subjects += [(entry.title, entry.findings) for entry in ranked]
    troubles = [
        (finding.status, f"{name}: {printable(finding.message)}".replace("|", "/"))
        for name, findings in subjects
        for finding in findings
        if finding.status != "ok"
    ]
    lines = [line for _, line in sorted(troubles, key=lambda t: -STATUSES.index(t[0]))]
    fine = f"no wraps at risk on {ranked[0].title if len(ranked) == 1 else 'any interface'}"
    risk = max((counter.risk_ratio for entry in ranked for counter in entry.counters), default=0)
    headline = lines[0] if lines else fine.replace("|", "/")
    figures = f"interfaces={len(ranked)} wrap_risk={risk:.4f};0.5;1;0"
    return "\n".join(
        [f"COUNTERMON {status.upper()} - {headline} | {figures}", *lines[1:NAGIOS_LINES]]
    )
