"""The XML that `rrdtool dump` writes."""

import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

import numpy as np

from countermon.errors import UserError
from countermon.history.graphs.graph import LAST_SECOND, Floats, Graph, direction_of

COUNTER_TYPES = ("COUNTER", "DERIVE", "DCOUNTER", "DDERIVE")

MAX_OTHER_ELEMENTS = 1_000_000
"""Outside the rows. A file of 1000 sources and 100 archives has half as many."""

_NOT_BYTES = re.compile(r"pkt|packet|err|discard|drop|proto|cast|cpu|swap", re.IGNORECASE)
_BYTES = re.compile(r"octet|byte|traffic", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _Archive:
    function: str
    polls: int
    rates: Floats  # a row for each time and a column for each source


def read_dump(name: str, blocks: Iterable[str]) -> list[Graph]:
    """A graph for each source that may hold traffic."""
    try:
        root, archives = _parse(blocks)
        return _graphs(name, root, archives)
    except ParseError as error:
        raise UserError(f"the XML is damaged or cut short ({error})") from None
    except (ValueError, OverflowError) as error:
        raise UserError(f"the dump has a bad number ({str(error)[:80]})") from None


def _elements(blocks: Iterable[str]) -> Iterator[Any]:
    parser: Any = XMLPullParser(["end"])
    begun = False
    for block in blocks:
        if block := block if begun else block.lstrip():
            begun = True
            parser.feed(block)
            yield from parser.read_events()
    parser.close()
    yield from parser.read_events()


def _parse(blocks: Iterable[str]) -> tuple[Element, list[_Archive]]:
    archives, rates, widths, others = [], array("d"), set(), 0
    for _, element in _elements(blocks):
        if (tag := element.tag) == "v":
            # Old versions write the locale's decimal comma.
            rates.append(float((element.text or "").replace(",", ".")))
        elif tag == "row":
            widths.add(len(element))
            element.clear()
        elif tag == "rra":
            if len(widths) > 1:
                raise UserError("the dump's rows differ in their number of values")
            if rates:
                table = np.array(rates).reshape(-1, min(widths, default=1))
                archives.append(
                    _Archive(_text(element, "cf"), _count(element, "pdp_per_row"), table)
                )
            rates = array("d")
            element.clear()
        elif (others := others + 1) > MAX_OTHER_ELEMENTS:
            break
    if element.tag != "rrd" or widths - {len(element.findall("ds"))}:
        raise UserError("this XML is not what `rrdtool dump` writes")
    return element, archives


def _text(parent: Element, tag: str) -> str:
    if (text := parent.findtext(tag)) is None:
        raise UserError(f"the dump lacks <{tag}>")
    return text.strip()


def _count(parent: Element, tag: str) -> int:
    if not 0 < (count := int(_text(parent, tag))) < LAST_SECOND:
        raise UserError(f"the dump's <{tag}> is out of range")
    return count


def _graphs(name: str, root: Element, archives: list[_Archive]) -> list[Graph]:
    sources = {n: each for n, each in enumerate(root.findall("ds")) if _may_be_traffic(each)}
    if not sources:
        return []
    step, last_update = _count(root, "step"), _count(root, "lastupdate")
    starts, ends, polls, means, peaks = _finest_rows(archives, step, last_update)
    ways = [direction_of(_text(source, "name")) for source in sources.values()]
    if ways == [None]:  # Munin and Ganglia keep a file for each direction
        ways = [direction_of(PurePath(name).name)]
    answered = ~np.isnan(means).all(axis=1)  # a failed poll spoils all sources
    graphs = []
    for (column, source), way in zip(sources.items(), ways, strict=True):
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
        if archive.function not in ("AVERAGE", "MAX", "MIN", "LAST"):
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
