"""A report for people, in 80 columns. rich honours NO_COLOR, and is given no markup to read."""

from collections.abc import Callable, Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from countermon.core.physics import WIDE_BITS
from countermon.core.risk import CRITICAL_RISK
from countermon.report import advice
from countermon.report.model import (
    CounterReport,
    DaemonDetails,
    DaemonVerdict,
    HostReport,
    InterfaceReport,
)
from countermon.text import printable
from countermon.units import format_duration, format_rate

COLUMNS = 80
MOST_BLAMED = 3
"""Below a listing, so many cross-checks are explained besides the worst interface."""

STYLES = {"ok": "green", "warning": "bold yellow", "critical": "bold red"}
STYLES |= {"healthy": "green", "suspect": "bold yellow", "affected": "bold red", "unknown": ""}

SUBJECTS = {"daemon": "The daemon itself", "agents": "The agents"}

LONGEST_SHOWN_SECONDS = 365 * 86_400
"""A safe interval beyond a year is as good as none."""


def print_report(
    ranked: Sequence[InterfaceReport],
    hosts: Sequence[HostReport],
    overall: DaemonVerdict | None,
    subject: str,
    in_full: bool,
) -> None:
    console = Console(width=COLUMNS, markup=False, highlight=False, emoji=False)
    with console.capture() as captured:
        if overall:
            console.print(Text.assemble(SUBJECTS[subject], ": ", _status(overall)))
            _print_points(console, (finding.message for finding in overall.findings))
            console.print()
        explained = ranked
        if len(ranked) > 1 and not in_full:
            console.print(_listing(ranked))
            explained = [entry for entry in ranked[:1] if entry.status != "ok"]
            blamed = [entry for entry in ranked if _has_blame(entry) and entry not in explained]
            explained += blamed[:MOST_BLAMED]
        for entry in explained:
            if entry is not ranked[0] or explained is not ranked:
                console.print()
            _print_entry(console, entry)
        for host in hosts:
            _print_host(console, host)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _print_host(console: Console, host: HostReport) -> None:
    verdict = Text(host.verdict.upper(), style=STYLES[host.verdict])
    kernel = f" (Linux {printable(host.kernel)})" if host.kernel else ""
    console.print(
        Text.assemble("\n", (f"Host {printable(host.target)}", "bold"), kernel, ": ", verdict)
    )
    _print_points(console, [host.message])


def _has_blame(entry: InterfaceReport) -> bool:
    return any(finding.code.startswith("fault_in_") for finding in entry.findings)


def _status(subject: InterfaceReport | DaemonVerdict) -> Text:
    return Text(subject.status.upper(), style=STYLES[subject.status])


def _width(counter: CounterReport) -> str:
    bits, queues = counter.width_bits, counter.queues or 1
    if bits is None:
        return "unknown"
    return f"{bits} bits x {queues}" if bits < WIDE_BITS and queues > 1 else f"{bits} bits"


def _safe_interval(counter: CounterReport) -> str:
    seconds = counter.safe_interval_seconds
    return "any" if seconds is None or seconds > LONGEST_SHOWN_SECONDS else format_duration(seconds)


def _listed_counter(entry: InterfaceReport) -> CounterReport:
    """The riskier direction, unless its risk is only that of a quiet counter of unknown width."""
    riskier = max(entry.counters, key=lambda c: (c.risk_ratio, c.width_bits is not None))
    if riskier.width_bits is None and riskier.risk_ratio < CRITICAL_RISK:
        return max(
            entry.counters, key=lambda c: (c.peak_bytes_per_second, c.width_bits is not None)
        )
    return riskier


def _listing(ranked: Sequence[InterfaceReport]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("Interface", overflow="fold")
    table.add_column("Status", no_wrap=True)
    for heading in ("Width", "Peak", "Safe interval", "Risk"):
        table.add_column(heading, justify="right", no_wrap=True)
    for entry in ranked:
        worse = _listed_counter(entry)
        peak = format_rate(worse.peak_bytes_per_second)
        figures = _width(worse), peak, _safe_interval(worse), f"{worse.risk_ratio:.2f}"
        table.add_row(Text(entry.title), _status(entry), *figures)
    return table


def _print_entry(console: Console, entry: InterfaceReport) -> None:
    interval = format_duration(entry.interval_seconds)
    verdict = (entry.title, "bold"), ": ", _status(entry), f" for a poller every {interval}"
    console.print(Text.assemble(*verdict))
    by_daemon = " by the running daemon" if isinstance(entry.details, DaemonDetails) else ""
    console.print(f"Watched for {format_duration(entry.watched_seconds)}{by_daemon}.\n")
    console.print(Padding(_figures(entry, interval), (0, 0, 0, 2), expand=False))
    for heading, points in (
        ("Evidence", list(advice.evidence(entry))),
        ("Remedy", list(advice.remedies(entry))),
    ):
        if points:
            console.print(f"\n{heading}", style="bold")
            _print_points(console, points)


def _figures(entry: InterfaceReport, interval: str) -> Table:
    counters = entry.shown_counters
    doubtful = any(counter.total_max > counter.total for _, counter in counters)
    whole_window = entry.watched_seconds > entry.interval_seconds
    rows: dict[str, Callable[[CounterReport], str] | None] = {
        "Width": _width,
        "Observed maximum": lambda counter: f"{counter.observed_max:,}",
        "Wraps": lambda counter: f"{counter.wraps:,}",
        "Total bytes": lambda counter: f"{counter.total:,}",
        "Estimate": (lambda counter: f"{counter.estimate:,}") if doubtful else None,
        "At most": (lambda counter: f"{counter.total_max:,}") if doubtful else None,
        "Mean rate": lambda counter: format_rate(counter.mean_bytes_per_second),
        f"Peak over {interval}": (lambda counter: format_rate(counter.peak_bytes_per_second))
        if whole_window
        else None,
        "Safe interval": _safe_interval,
        "Wrap risk": lambda counter: f"{counter.risk_ratio:.2f}",
    }
    for_guest = {"rx": " (guest sent)", "tx": " (guest received)"} if entry.guest else {}
    table = Table(box=None, pad_edge=False, header_style="bold", padding=(0, 2, 0, 0))
    table.add_column("")
    for name, _ in counters:
        table.add_column(name + for_guest.get(name, ""), justify="right", overflow="fold")
    for heading, show in rows.items():
        if show:
            table.add_row(heading, *(show(counter) for _, counter in counters))
    return table


def _print_points(console: Console, points: Iterable[str]) -> None:
    grid = Table.grid()
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for point in points:
        grid.add_row("  - ", Text(printable(point)))
    if grid.rows:
        console.print(grid)
