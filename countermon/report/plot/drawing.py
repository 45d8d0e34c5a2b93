"""The picture of `analyze --plot`: the raw counter above, the rates below."""

import os
import warnings
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from countermon.core.reading import SECOND_NS, SIDE_NAMES
from countermon.errors import UserError
from countermon.report.model import CounterReport, InterfaceReport, worst_first
from countermon.report.plot.panels import Mark, MeanRates, Panel, Point, Subject, trace
from countermon.text import printable
from countermon.units import format_duration, format_rate

__all__ = ["Subject", "check_ready", "choose", "draw", "trace"]

SUFFIXES = (".png", ".svg", ".pdf")

MAX_DEVICES = 4
"""More would not fit a page."""

MAX_TITLE_CHARS = 40

MAX_MODULUS_LINES = 8
"""More would hide the counter."""

# Okabe and Ito's colours, which differ also to colour-blind eyes.
BLUE, ORANGE, RED, BLACK, GREY = "#0072b2", "#e69f00", "#d55e00", "#000000", "#555555"
POLLER_COLOURS = {60 * SECOND_NS: ORANGE, 300 * SECOND_NS: BLACK}
STYLE: Any = {
    "date.converter": "concise",
    "timezone": "UTC",
    "text.parse_math": False,  # between dollar signs, a device's name would be a formula
}
LEGEND = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}


def check_ready(path: Path) -> None:
    """Whatever would stop the plot is said before the log is read."""
    try:
        import matplotlib.figure  # noqa: F401
    except ImportError:
        raise UserError(
            "--plot needs matplotlib: install countermon's `plot` extra, "
            "as in `pip install '.[plot]'` in its source folder, or `pip install matplotlib`"
        ) from None
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"--plot {path}: the name must end in one of {', '.join(SUFFIXES)}")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UserError(f"--plot {path}: cannot write there; does the folder exist?")


def choose(entries: list[InterfaceReport]) -> list[InterfaceReport]:
    return worst_first(entries)[:MAX_DEVICES]


def draw(panels: list[Panel], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(11, 5.5 * len(panels)), dpi=110, layout="constrained")
        axes = figure.subplots(2 * len(panels))
        for panel, above, below in zip(panels, axes[::2], axes[1::2], strict=True):
            below.sharex(above)
            _draw_counter(above, panel)
            _draw_rates(below, panel)
            _finish(above, below)
        figure.savefig(path)


def _draw_counter(axes: Any, panel: Panel) -> None:
    from matplotlib.ticker import EngFormatter

    name, counter = f"{SIDE_NAMES[panel.side]}_bytes", panel.entry.counters[panel.side]
    device = printable(panel.entry.device)[:MAX_TITLE_CHARS]
    axes.set_title(f"{device} {name}: {_shape(counter)}", loc="left")
    axes.plot(*_columns(panel.raw_points()), color=GREY, linewidth=0.8, label="raw counter")
    for kind, label, marker, colour in (
        (Mark.WRAP, f"wraps: {counter.wraps:,}", "v", BLUE),
        (Mark.RESTART, f"resets: {counter.resets:,}", "X", RED),
    ):
        if points := panel.marks(kind):
            axes.plot(*_columns(points), marker, color=colour, markersize=5, label=label)
    if (bits := counter.width_bits) and bits < 64:
        lines = min(counter.queues or 1, MAX_MODULUS_LINES)
        for multiple in range(1, lines + 1):
            label = f"multiples of 2^{bits}" if multiple == 1 else ""
            axes.axhline(
                multiple * 2.0**bits, color=BLUE, linewidth=0.8, linestyle=":", label=label
            )
    axes.yaxis.set_major_formatter(EngFormatter("B"))


def _shape(counter: CounterReport) -> str:
    bits, queues = counter.width_bits, counter.queues or 1
    if bits is None:
        return "width unknown"
    return f"the sum of {queues} queues of {bits} bits" if queues > 1 else f"a {bits}-bit counter"


def _draw_rates(axes: Any, panel: Panel) -> None:
    from matplotlib.ticker import EngFormatter

    axes.set_title(
        "The corrected rate, and what rrdtool (Cacti, MRTG) would have graphed", loc="left"
    )
    _stairs(axes, panel.corrected, "corrected", color=BLUE, fill=True, alpha=0.35)
    for poller in panel.pollers:
        label = f"polled every {format_duration(poller.interval_ns / SECOND_NS)}"
        _stairs(axes, poller.rates, label, color=POLLER_COLOURS[poller.interval_ns], linewidth=1.6)
    axes.yaxis.set_major_formatter(EngFormatter("bit/s"))
    axes.set_xlabel("UTC")


def _stairs(axes: Any, rates: MeanRates, label: str, **style: Any) -> None:
    if not rates.bytes_per_second:
        return
    mean = rates.total * SECOND_NS / (rates.edges_ns[-1] - rates.edges_ns[0])
    axes.stairs(
        [8 * rate for rate in rates.bytes_per_second],
        [_moment(edge_ns) for edge_ns in rates.edges_ns],
        baseline=0 if style.get("fill") else None,
        label=f"{label}\nmean {format_rate(mean)}",
        **style,
    )


def _finish(*pair: Any) -> None:
    for axes in pair:
        axes.set_ylim(bottom=0)
        axes.margins(x=0)
        axes.spines[["top", "right"]].set_visible(False)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(**LEGEND)
    pair[0].tick_params(labelbottom=False)


def _columns(points: list[Point]) -> tuple[list[datetime], list[float]]:
    return [_moment(time_ns) for time_ns, _ in points], [float(value) for _, value in points]


def _moment(time_ns: int) -> datetime:
    return datetime.fromtimestamp(time_ns / SECOND_NS, timezone.utc)
