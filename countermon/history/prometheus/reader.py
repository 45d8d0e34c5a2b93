"""Finds the interfaces that Prometheus knows, and reads their raw samples in pieces."""

import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from countermon.core.reading import Reading
from countermon.errors import UserError
from countermon.history.prometheus import exporters
from countermon.history.prometheus.client import Client, TooLarge
from countermon.history.prometheus.exporters import LAYOUT_OF_METRIC, Layout

HOUR_MS = 3_600_000

PIECE_SAMPLES = 200_000
"""What a query aims at: 1/250 of what Prometheus allows by default, and about 7 MB."""

FIRST_PIECE_MS, SHORTEST_PIECE_MS, LONGEST_PIECE_MS = HOUR_MS // 4, 1000, 7 * 24 * HOUR_MS

MOST_NAMED_DEVICES = 50
"""More would not fit a URL, so all of the target's are fetched."""

_SELECTOR = re.compile(r"\s*([\w:]*)\s*\{(.*)\}\s*", re.DOTALL)

Labels = tuple[tuple[str, str], ...]
"""Sorted, and without the metric's name."""


class Selector(NamedTuple):
    metrics: Collection[str] = tuple(LAYOUT_OF_METRIC)
    matchers: str = ""

    def text(self, *more: str) -> str:
        names = f'__name__=~"{"|".join(sorted(self.metrics))}"'
        return f"{{{','.join([names, *more, self.matchers])}}}"


class Interface(NamedTuple):
    name: str
    layout: Layout
    labels: Labels


class Target(NamedTuple):
    """What one scrape gives."""

    name: str
    query: str
    interfaces: list[Interface]


def parse_selector(text: str) -> Selector | None:
    """None if it is not written as one."""
    if text in LAYOUT_OF_METRIC:
        return Selector([text])
    if not (match := _SELECTOR.fullmatch(text)):
        return None
    metric, matchers = match.groups()
    if metric and metric not in LAYOUT_OF_METRIC:
        raise UserError(f"audit does not read {metric}; it reads {', '.join(LAYOUT_OF_METRIC)}")
    return Selector([metric], matchers) if metric else Selector(matchers=matchers)


class History:
    """The samples from `start_ms` to `end_ms`, both included."""

    def __init__(self, client: Client, start_ms: int, end_ms: int) -> None:
        self._client, self._start_ms, self._end_ms = client, start_ms, end_ms

    def targets(self, selector: Selector, wanted: Callable[[str], bool]) -> list[Target]:
        try:
            found = self._client.get(
                "series", _search(selector.text(), self._start_ms, self._end_ms)
            )
        except TooLarge as error:
            raise UserError(
                f"{error}; ask for fewer series, as with --match '{{job=\"x\"}}'"
            ) from None
        with self._reading_an_answer():
            known = {(LAYOUT_OF_METRIC[each["__name__"]], _labels(each)) for each in found}
        # A switch's 32-bit columns wrap by design, and nobody graphs them if there are wide ones.
        known -= {
            (exporters.SNMP_NARROW, of) for layout, of in known if layout is exporters.SNMP_WIDE
        }
        by_target: dict[tuple[str, str], list[Interface]] = {}
        for interface in _name(known):
            if wanted(interface.name):
                labels = dict(interface.labels)
                key = labels.get("instance", ""), labels.get("job", "")
                by_target.setdefault(key, []).append(interface)
        return [_target(*key, selector, each) for key, each in sorted(by_target.items())]

    def extent(self, target: Target) -> tuple[int, int]:
        """A period that holds all of the target's samples. Only the index is read."""

        def has_any(start_ms: int, end_ms: int) -> bool:
            return bool(self._client.get("labels", _search(target.query, start_ms, end_ms)))

        first, last = self._start_ms, self._end_ms
        times = range(first, last, 6 * HOUR_MS)
        first = times[max(bisect_left(times, True, key=lambda t: has_any(first, t)) - 1, 0)]
        times = range(last, first, -6 * HOUR_MS)
        return first, times[max(bisect_left(times, True, key=lambda t: has_any(t, last)) - 1, 0)]

    def pieces(
        self, target: Target, start_ms: int, end_ms: int
    ) -> Iterator[tuple[int, dict[Interface, Iterable[Reading]]]]:
        """The end of each piece, and the readings in it."""
        by_labels: dict[Labels, list[Interface]] = {}
        for interface in target.interfaces:
            by_labels.setdefault(interface.labels, []).append(interface)
        done_ms, length_ms, aim = start_ms - 1, FIRST_PIECE_MS, PIECE_SAMPLES
        while done_ms < end_ms:
            length_ms = min(length_ms, end_ms - done_ms)
            try:
                found, count = self._samples(target.query, done_ms, done_ms + length_ms)
            except TooLarge as error:
                if length_ms <= SHORTEST_PIECE_MS:
                    raise UserError(f"{error}; choose fewer series with --match") from None
                length_ms, aim = max(length_ms // 4, SHORTEST_PIECE_MS), 0
                continue
            done_ms += length_ms
            yield (
                done_ms,
                {
                    interface: exporters.readings(interface.layout, series)
                    for labels, series in found.items()
                    for interface in by_labels.get(labels, ())
                },
            )
            # After a refusal, the aim is what the server has just allowed, and recovers slowly.
            aim = min(max(aim + aim // 16, count), PIECE_SAMPLES)
            grown_ms = min(length_ms * aim // count, 4 * length_ms) if count else 4 * length_ms
            length_ms = min(max(grown_ms, SHORTEST_PIECE_MS), LONGEST_PIECE_MS)

    def _samples(
        self, query: str, after_ms: int, until_ms: int
    ) -> tuple[dict[Labels, dict[str, dict[int, int]]], int]:
        """By labels and metric, and their number."""
        # A range gives the samples as they were stored. `query_range` would resample them.
        seconds = -((after_ms - until_ms) // 1000)
        asked = [("query", f"{query}[{seconds}s]"), ("time", _seconds(until_ms))]
        data = self._client.get("query", asked)
        found: dict[Labels, dict[str, dict[int, int]]] = {}
        count = 0
        with self._reading_an_answer():
            for series in data["result"]:
                samples = series.get("values", ())
                count += len(samples)
                found.setdefault(_labels(series["metric"]), {})[series["metric"]["__name__"]] = {
                    time_ms: int(value)
                    for time, text in samples
                    if after_ms < (time_ms := round(time * 1000)) <= until_ms
                    and 0 <= (value := float(text)) < 2**64
                }
        return found, count

    @contextmanager
    def _reading_an_answer(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise UserError(f"{self._client.name} gave an answer of an unknown form") from None


def _seconds(time_ms: int) -> str:
    return f"{time_ms // 1000}.{time_ms % 1000:03}"


def _search(query: str, start_ms: int, end_ms: int) -> list[tuple[str, str]]:
    return [("match[]", query), ("start", _seconds(start_ms)), ("end", _seconds(end_ms))]


def _labels(metric: dict[str, str]) -> Labels:
    return tuple(sorted((name, str(value)) for name, value in metric.items() if name != "__name__"))


def _device_label(labels: Labels) -> tuple[str, str]:
    known = dict(labels)
    return next(
        ((name, known[name]) for name in exporters.DEVICE_LABELS if name in known), ("", "")
    )


def _name(known: Iterable[tuple[Layout, Labels]]) -> Iterator[Interface]:
    """Instance and device; and where two share those, whatever tells them apart."""
    namesakes: dict[str, list[tuple[Layout, Labels]]] = {}
    for layout, labels in known:
        words = dict(labels).get("instance"), _device_label(labels)[1]
        name = " ".join(filter(None, words)) or layout.octets[0]
        namesakes.setdefault(name, []).append((layout, labels))
    for name, group in namesakes.items():
        uses = Counter(label for _, labels in group for label in labels)
        twins = Counter(labels for _, labels in group)
        for layout, labels in group:
            own = [f"{key}={value}" for key, value in labels if uses[key, value] < len(group)]
            metric = [layout.octets[0]] if twins[labels] > 1 else []
            yield Interface(" ".join([name, *own, *metric]), layout, labels)


def _target(instance: str, job: str, selector: Selector, interfaces: list[Interface]) -> Target:
    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)  # PromQL reads JSON's escapes

    matchers = [f"instance={quoted(instance)}", f"job={quoted(job)}"]
    devices = {_device_label(interface.labels) for interface in interfaces}
    keys = {key for key, _ in devices}
    if len(keys) == 1 and (key := keys.pop()) and len(devices) <= MOST_NAMED_DEVICES:
        names = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name) for _, name in sorted(devices))
        matchers.append(f"{key}=~{quoted('|'.join(names))}")
    metrics = set().union(*(interface.layout.metrics for interface in interfaces))
    return Target(instance or job, Selector(metrics, selector.matchers).text(*matchers), interfaces)
