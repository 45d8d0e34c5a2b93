"""The XML that `rrdtool dump` writes."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from countermon.errors import UserError
from countermon.history.graphs.graph import LAST_SECOND, Floats, Graph, direction_of

COUNTER_TYPES = ("COUNTER", "DERIVE", "DCOUNTER", "DDERIVE")

MAX_ARCHIVES, MAX_OUTLINE_CHARS = 1000, 8 * 1024 * 1024
"""The outline is all but the rows. A LibreNMS port has 13 archives, and an outline of 50 kB."""

NOT_A_DUMP = "this XML is not what `rrdtool dump` writes"

_NOT_BYTES = re.compile(r"pkt|packet|err|discard|drop|proto|cast|cpu|swap", re.IGNORECASE)
_BYTES = re.compile(r"octet|byte|traffic", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _Archive:
    function: str
    polls: int
    rates: Floats  # a row for each time and a column for each source that was read


def read_dump(name: str, text: str) -> list[Graph]:
    """A graph for each source that may hold traffic."""
    try:
        return _graphs(name, *_parse(text))
    except ParseError as error:
        raise UserError(f"the XML is damaged or cut short ({error})") from None
    except (ValueError, OverflowError) as error:
        raise UserError(f"the dump has a bad number ({str(error)[:80]})") from None


def _parse(text: str) -> tuple[Element, list[str]]:
    """The tree without its rows, and the text of each archive's rows.

    An element for every value would cost 20 times what rrdtool needs to write them.
    """
    head, *rest = text.lstrip().split("<database>", MAX_ARCHIVES)
    parts = [each.partition("</database>") for each in rest]
    outline = head + "".join(f"<database>{end}{after}" for _, end, after in parts)
    if len(outline) > MAX_OUTLINE_CHARS:
        raise UserError(NOT_A_DUMP)
    root = fromstring(outline)
    if root.tag != "rrd" or len(root.findall("rra")) != len(parts):
        raise UserError(NOT_A_DUMP)
    return root, [rows for rows, _, _ in parts]


def _archives(root: Element, tables: list[str], columns: Collection[int]) -> Iterator[_Archive]:
    """Those that hold rates, with only these columns."""
    values = ("([^<]*)" if n in columns else "[^<]*" for n in range(len(root.findall("ds"))))
    row = re.compile(r"\s*".join(["<row>", *(f"<v>{each}</v>" for each in values), "</row>"]))
    for element, table in zip(root.findall("rra"), tables, strict=True):
        function, polls = _text(element, "cf"), _count(element, "pdp_per_row")
        if function in ("AVERAGE", "MAX") or (function in ("MIN", "LAST") and polls == 1):
            rows = row.findall(table.replace(",", "."))  # old versions write the locale's comma
            if not len(rows) == table.count("<row") == table.count("</row"):
                raise UserError("the dump has a damaged row, or one with another number of values")
            if rows:
                yield _Archive(function, polls, np.array(rows, float).reshape(len(rows), -1))


def _text(parent: Element, tag: str) -> str:
    if (text := parent.findtext(tag)) is None:
        raise UserError(f"the dump lacks <{tag}>")
    return text.strip()


def _count(parent: Element, tag: str) -> int:
    if not 0 < (count := int(_text(parent, tag))) < LAST_SECOND:
        raise UserError(f"the dump's <{tag}> is out of range")
    return count


def _graphs(name: str, root: Element, tables: list[str]) -> list[Graph]:
    sources = {n: each for n, each in enumerate(root.findall("ds")) if _may_be_traffic(each)}
    if not sources:
        return []
    # Where both directions wrap at once, only a source of another kind shows that the poll worked.
    witnesses = [n for n in range(len(root.findall("ds"))) if n not in sources][:1]
    columns = sorted([*sources, *witnesses])
    step, last_update = _count(root, "step"), _count(root, "lastupdate")
    archives = list(_archives(root, tables, set(columns)))
    starts, ends, polls, means, peaks = _finest_rows(archives, step, last_update)
    ways = [direction_of(_text(source, "name")) for source in sources.values()]
    if ways == [None]:  # Munin and Ganglia keep a file for each direction
        ways = [direction_of(PurePath(name).name)]
    answered = np.asarray(~np.isnan(means).all(axis=1))  # a failed poll spoils all sources
    graphs = []
    for (number, source), way in zip(sources.items(), ways, strict=True):
        column = bisect_left(columns, number)
        is_counter = _text(source, "type") in COUNTER_TYPES
        allows_late_polls = _count(source, "minimal_heartbeat") >= 1.5 * step
        shows_drops = is_counter and allows_late_polls
        last = (source.findtext("last_ds") or "").strip()
        graphs.append(
            Graph(
                name if ways.count(way) == 1 else f"{name} {_text(source, 'name')}",
                way,
                step,
                starts,
                ends,
                polls,
                means[:, column],
                peaks[:, column],
                last_reading=int(last) if is_counter and last.isdecimal() else None,
                answered=answered if shows_drops else None,
                is_aligned=shows_drops and last_update % step == 0,
                max_rate=float(np.fmin(float(_text(source, "max").replace(",", ".")), np.inf)),
            )
        )
    return graphs


def _may_be_traffic(source: Element) -> bool:
    name = _text(source, "name")
    if _NOT_BYTES.search(name):
        return False
    return _text(source, "type") in COUNTER_TYPES or bool(_BYTES.search(name) or direction_of(name))


def _finest_rows(archives: list[_Archive], step: int, last_update: int) -> list[Floats]:
    """Starts, ends, polls, means and peaks. Each archive adds the time before the finer ones."""
    parts, covered_from = [], last_update
    for archive in sorted(archives, key=lambda each: each.polls):
        if archive.function != "AVERAGE" and archive.polls > 1:
            continue
        length, count = archive.polls * step, len(archive.rates)
        ends = last_update - last_update % length - float(length) * np.arange(count)[::-1]
        older = (ends - length < covered_from) & (ends >= length)
        if older.any():
            starts, peaks = ends[older] - length, _peaks(archive, archives)[older]
            polls = np.full(len(starts), float(archive.polls))
            ends = np.minimum(ends[older], covered_from)
            parts.append((starts, ends, polls, archive.rates[older], peaks))
            covered_from = starts[0]
    if not parts:
        raise UserError("it has no AVERAGE archive")
    return [np.concatenate(column) for column in zip(*parts[::-1], strict=True)]


def _peaks(means: _Archive, archives: list[_Archive]) -> Floats:
    if means.polls == 1:
        return means.rates
    peaks = np.full_like(means.rates, np.nan)
    for archive in archives:
        if (archive.function, archive.polls) == ("MAX", means.polls):
            shared = min(len(peaks), len(archive.rates))
            peaks[-shared:] = archive.rates[-shared:]
    return peaks
