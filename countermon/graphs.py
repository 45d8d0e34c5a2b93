"""Traffic graphs as SVG, for statements and for the status page.

A graph needs no style sheet, script or font, so it passes any content security policy. It fills the
width that it is given while its text keeps its size, and it takes the text colour of its page.
Pointing at it shows the values.
"""

import math
from collections.abc import Callable, Sequence
from itertools import count, groupby, pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from countermon.text import printable
from countermon.units import format_bytes, format_rate

MOST_POINTS = 10_000
"""A month has every slot drawn. Beyond that, each point is the highest of several."""

MOST_TIPS = 288
"""A day has a tip for every slot. Beyond that, each tip tells of the highest of several."""

MOST_TICKS = 6
"""As many dates as fit side by side on a phone."""

# Each stands out from white and from near black, and they differ to the colour-blind too.
_SERIES_COLORS = ("#2f7ed8", "#e8a13a")
_MARK_STYLES = (("#e0364f", "6 3", "- -"), ("#1f9d74", "none", "\N{EM DASH}"))
_GREY = "#8a929c"

_LEFT_PERCENT, _RIGHT_PERCENT = 9, 1
_LINE_HEIGHT, _PLOT_HEIGHT = 16, 135
_STEPS = 1000
"""The height of the plot in its own coordinates, whose width is the number of points."""


class Series(NamedTuple):
    name: str
    values: Sequence[float]


class Mark(NamedTuple):
    """A level line."""

    name: str
    value: float


class Graph(NamedTuple):
    title: str  # for those who cannot see it
    series: Sequence[Series]  # one or two, of one length; the first is the bottom of a stack
    label: Callable[[int], str]  # of the value at an index
    ticks: Sequence[tuple[float, str]]  # at an index; at most MOST_TICKS
    stacked: bool = True
    marks: Sequence[Mark] = ()  # at most two
    unwatched: Sequence[bool] = ()  # these are shaded


def bytes_svg(graph: Graph) -> str:
    """A bar for each value, which is in bytes. The series are stacked."""
    canvas = _Canvas(graph._replace(stacked=True), "B", 1, format_bytes)
    bottoms = [0] * canvas.length
    for layer, color in zip(canvas.layers, _SERIES_COLORS, strict=False):
        tops = [canvas.height(value) for value in layer]
        bars = (
            f"M{index}.14 {_STEPS - bottom}h.72v{bottom - top}h-.72z"
            for index, (bottom, top) in enumerate(zip(bottoms, tops, strict=True))
        )
        _add(canvas.plot, "path", d="".join(bars), fill=color)
        bottoms = tops
    return canvas.finish()


def rates_svg(graph: Graph) -> str:
    """A filled curve of each series, whose values are in bytes a second."""
    canvas = _Canvas(graph, "bit/s", 8, format_rate)
    width = math.ceil(canvas.length / MOST_POINTS)
    layers = zip(canvas.layers, _SERIES_COLORS, strict=False)
    for layer, color in sorted(layers, key=lambda pair: sum(pair[0]))[::-1]:  # the smaller in front
        tops = [canvas.height(max(layer[at : at + width])) for at in range(0, len(layer), width)]
        steps = "".join(f"v{before - top}h{width}" for before, top in pairwise([0, *tops]))
        curve = _add(canvas.plot, "path", d=f"M0 {_STEPS}{steps}V{_STEPS}", fill=color)
        # Without an outline, one slot of a month is too thin to see.
        _set(curve, stroke=color, stroke_width=0.3, vector_effect="non-scaling-stroke")
        _set(curve, fill_opacity=1 if graph.stacked else 0.8)
    return canvas.finish()


class _Canvas:
    """The legend, axes and shading. `finish` puts the marks and tips over what is in `plot`."""

    def __init__(self, graph: Graph, unit: str, factor: int, show: Callable[[float], str]) -> None:
        self._graph, self._show = graph, show
        self.layers = [each.values for each in graph.series]
        self.length = len(self.layers[0])
        columns = zip(*self.layers, strict=True)
        self._tops = [sum(column) if graph.stacked else max(column) for column in columns]
        if graph.stacked:
            self.layers[-1] = self._tops
        # A mark far above the traffic would flatten it, so that one is only in the legend.
        peak = max(self._tops, default=0)
        peak = max([peak, *(mark.value for mark in graph.marks if mark.value <= 4 * peak)])
        levels, scale, prefix = _levels(peak * factor)
        self._most = levels[-1] * scale / factor
        self._top = _LINE_HEIGHT * (2 + bool(graph.marks)) - 4
        self._svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        _set(self._svg, width="100%", height=self._top + _PLOT_HEIGHT + 22, fill="currentColor")
        _set(self._svg, font_size=11, font_family="system-ui, sans-serif")
        _set(self._svg, aria_label=printable(graph.title))
        self._legend(prefix + unit)
        self._axes(levels)
        self.plot = _add(self._svg, "svg", x=f"{_LEFT_PERCENT}%", y=self._top, height=_PLOT_HEIGHT)
        _set(self.plot, width=f"{100 - _LEFT_PERCENT - _RIGHT_PERCENT}%")
        _set(self.plot, viewBox=f"0 0 {self.length} {_STEPS}", preserveAspectRatio="none")
        self._shade()

    def height(self, value: float) -> int:
        return round(value / self._most * _STEPS)

    def finish(self) -> str:
        for mark, (color, dashes, _) in zip(self._graph.marks, _MARK_STYLES, strict=False):
            if mark.value <= self._most:
                halo, line = (self._level_line(mark.value / self._most) for _ in range(2))
                _set(halo, stroke="Canvas", stroke_width=3.5, opacity=0.8)  # the page's colour
                _set(line, stroke=color, stroke_width=1.5, stroke_dasharray=dashes)
        tips = _add(self.plot, "g", fill="none", pointer_events="fill")
        width = math.ceil(self.length / MOST_TIPS) or 1
        for start in range(0, self.length, width):
            index = max(range(start, min(start + width, self.length)), key=self._tops.__getitem__)
            area = _add(tips, "rect", x=start, width=width, height=_STEPS)
            _add(area, "title", self._tip(index, is_peak=width > 1))
        return tostring(self._svg, "unicode")

    def _tip(self, index: int, is_peak: bool) -> str:
        graph = self._graph
        when = graph.label(index) + ", the highest near here" * is_peak
        values = ", ".join(f"{name} {self._show(each[index])}" for name, each in graph.series)
        is_unwatched = bool(graph.unwatched and graph.unwatched[index])
        return f"{when}: {values}" + " (not watched)" * is_unwatched

    def _legend(self, unit: str) -> None:
        graph, square = self._graph, "\N{BLACK SQUARE}"
        title = _add(self._svg, "text", unit, x=f"{_LEFT_PERCENT}%", y=self._top - _LINE_HEIGHT)
        _set(title, dx=-24, font_weight=600)
        colors = zip(graph.series, _SERIES_COLORS, strict=False)
        areas = [(square, color, each.name) for each, color in colors]
        areas += [(square, f"{_GREY}66", "Not watched")] * any(graph.unwatched)
        lines = [
            (sign, color, f"{name} {self._show(value)}")
            for (name, value), (color, _, sign) in zip(graph.marks, _MARK_STYLES, strict=False)
        ]
        # The unit stands beside the last row, so that is the short one.
        for row, keys in enumerate(filter(None, (lines, areas)), 1):
            text = _add(self._svg, "text", y=row * _LINE_HEIGHT - 4, text_anchor="end")
            _set(text, x=f"{100 - _RIGHT_PERCENT}%")
            for place, (sign, color, name) in enumerate(keys):
                _add(text, "tspan", sign, fill=color, dx=10 if place else 0, font_weight=700)
                _add(text, "tspan", name, dx=4)

    def _axes(self, levels: Sequence[float]) -> None:
        for level in levels:
            line = self._level_line(level / levels[-1])
            _set(line, stroke=_GREY, opacity=0.3 if level else 1)
            label = _add(self._svg, "text", f"{level:g}", x=f"{_LEFT_PERCENT}%", y=line.get("y1"))
            _set(label, dx=-5, dy=4, text_anchor="end")
        bottom = self._top + _PLOT_HEIGHT
        for index, name in self._graph.ticks:
            share = index / self.length
            if share > 0.94:  # its name would be cut off
                break
            x = f"{_LEFT_PERCENT + share * (100 - _LEFT_PERCENT - _RIGHT_PERCENT):.2f}%"
            _add(self._svg, "line", x1=x, x2=x, y1=bottom, y2=bottom + 4, stroke=_GREY)
            _add(self._svg, "text", name, x=x, y=bottom + 17, text_anchor="middle")

    def _level_line(self, share: float) -> Element:
        y = f"{self._top + _PLOT_HEIGHT * (1 - share):.1f}"
        left, right = f"{_LEFT_PERCENT}%", f"{100 - _RIGHT_PERCENT}%"
        return _add(self._svg, "line", x1=left, x2=right, y1=y, y2=y)

    def _shade(self) -> None:
        start = 0
        for is_unwatched, run in groupby(self._graph.unwatched):
            width = len(list(run))
            if is_unwatched:
                _add(self.plot, "rect", x=start, width=width, height=_STEPS, fill=f"{_GREY}66")
            start += width


def _levels(peak: float) -> tuple[list[float], int, str]:
    """Round numbers from zero to the peak or above it, with their multiplier and its prefix."""
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if step * 5 >= peak)
    levels = range(0, max(math.ceil(peak / step), 1) * step + 1, step)
    thousands = min((len(str(levels[-1])) - 1) // 3, 6)
    scale, prefix = 1000**thousands, " kMGTPE"[thousands].strip()
    return [level / scale for level in levels], scale, prefix


def _add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    element = SubElement(parent, tag)
    element.text = printable(text)
    _set(element, **attributes)
    return element


def _set(element: Element, **attributes: object) -> None:
    element.attrib |= {name.replace("_", "-"): str(value) for name, value in attributes.items()}
