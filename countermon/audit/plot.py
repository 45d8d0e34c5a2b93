"""The picture of `audit --plot`: the old graph, its suspect time, and the corrected one."""

import warnings
from collections.abc import Sequence
from datetime import datetime, timezone, tzinfo
from pathlib import Path
from typing import Any

from dateutil.tz import tzlocal

from countermon.audit.model import Picture, SeriesAudit
from countermon.report.plot.drawing import BLACK, BLUE, LEGEND, RED, STYLE
from countermon.text import printable

MAX_NAME_CHARS = 60


def draw(audits: Sequence[SeriesAudit], zone: tzinfo | None, path: Path) -> None:
    """Those that have a picture. No zone is this machine's."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    panels = [(audit, audit.picture) for audit in audits if audit.picture]
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(11, 3.2 * len(panels)), dpi=110, layout="constrained")
        for row, panel in zip(figure.subplots(len(panels), squeeze=False), panels, strict=True):
            _draw_panel(row[0], *panel, zone)
        figure.savefig(path)


def _draw_panel(axes: Any, audit: SeriesAudit, picture: Picture, zone: tzinfo | None) -> None:
    from matplotlib.dates import date2num
    from matplotlib.ticker import EngFormatter

    def days(times: Sequence[float]) -> Any:
        moments = [datetime.fromtimestamp(time, timezone.utc) for time in times]
        return date2num(moments)  # type: ignore[no-untyped-call]

    name = " ".join(filter(None, [printable(audit.name)[-MAX_NAME_CHARS:], audit.direction]))
    axes.set_title(f"{name}: {audit.verdict}", loc="left")
    axes.xaxis_date(zone or tzlocal())
    if picture.suspect:
        bars = [(start, end - start) for start, end in map(days, picture.suspect)]
        full_height = axes.get_xaxis_transform()
        axes.broken_barh(
            bars, (0, 1), transform=full_height, color=RED, alpha=0.2, lw=0, label="suspect time"
        )
    edges = days(picture.edges)
    for rates, label, colour in (
        (picture.counted, "as counted", BLACK),
        (picture.corrected, "corrected", BLUE),
    ):
        if rates:
            bits = [8 * rate for rate in rates]
            axes.stairs(bits, edges, baseline=None, color=colour, linewidth=0.8, label=label)
    axes.yaxis.set_major_formatter(EngFormatter("bit/s"))
    axes.set_xlim(edges[0], edges[-1])
    axes.set_ylim(0, max(axes.get_ylim()[1], 10))  # an idle graph would be in millibits
    axes.set_xlabel(str(zone or "local time"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(**LEGEND)
