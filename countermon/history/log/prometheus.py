"""Prometheus's series: as the JSON of its API, and as the columns of a CSV from Grafana."""

import json
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any

from countermon.core.reading import COUNTERS, SECOND_NS, Reading, values_of
from countermon.errors import UserError
from countermon.history.log.columns import BYTE_COLUMNS, COLUMNS, TIME_COLUMNS
from countermon.history.log.names import Names, Port
from countermon.history.log.source import LogRow, RowByRow
from countermon.history.log.units import NOT_A_COUNTER, RATE, parse_count
from countermon.tables import Table
from countermon.tables.header import NoHeader, bare, find_header
from countermon.tables.numbers import Counts
from countermon.tables.textfile import TextFile
from countermon.tables.times import MAX_NS, Times

MAX_JSON_CHARS = 64 << 20
"""Some two million samples. JSON is read whole."""

_ENDINGS = {bare(title): name for name in COUNTERS for title in (name, *COLUMNS[name])}
_SERIES = re.compile(r"([\w:./ -]*)(\{.*\})?")
_LABEL = re.compile(r'(\w+)\s*=\s*"((?:[^"\\]|\\.)*)"')
_NAME_LABELS = ("device", "ifName", "interface", "target_device", "nic", "ifDescr", "ifIndex")


def split_metric(metric: str) -> tuple[str, str | None]:
    """`eth0_rx_bytes` is `eth0`, and the counter `rx_bytes`."""
    metric = metric.removesuffix("_total")
    starts = [word.start() for word in re.finditer(r"[^\W_]+", metric)]
    for start in starts[-3:]:
        if counter := _ENDINGS.get(bare(metric[start:])):
            return metric[:start].rstrip("_.:- "), counter
    return metric, None


def port_of(labels: Mapping[str, str]) -> Port:
    """Any label may be all that tells two series apart."""
    rest = {key: str(value) for key, value in labels.items() if key != "__name__"}
    name = next((rest.pop(key) for key in _NAME_LABELS if rest.get(key)), "")
    host = rest.pop("instance", "")
    return Port(host, name or host, ", ".join(f"{key}={rest[key]}" for key in sorted(rest)))


def parse_series(title: str) -> tuple[Port, str] | None:
    """The port and the counter of `node_network_receive_bytes_total{device="eth0"}`."""
    if not (match := _SERIES.fullmatch(title)):
        return None
    labels = dict(_LABEL.findall(match[2] or ""))
    prefix, counter = split_metric(match[1].strip() or labels.get("__name__", ""))
    if counter is None:
        return None
    if match[2]:
        return port_of(labels), counter
    return Port(name="" if prefix == "node_network" else prefix), counter


def sample_value(text: str) -> int | None:
    """Prometheus writes exponents, but rounds nothing that a double can hold."""
    try:
        number = Decimal(text)
        if number.is_nan():
            return None
        if 0 <= number < 2**64 and number == int(number):
            return int(number)
    except InvalidOperation:
        pass
    raise UserError(f"{text[:40]!r} is no count, so its series {NOT_A_COUNTER}")


class ApiAnswers(RowByRow):
    """One answer of `query` or `query_range`, or several, one after the other."""

    def __init__(self, file: TextFile, names: Names) -> None:
        super().__init__()
        self._file, self._names = file, names
        self._samples: dict[Port, dict[int, dict[str, int | None]]] = {}
        self._its_warning = ""  # as of a partial answer
        try:
            for answer in self._answers():
                self._add(answer)
        except json.JSONDecodeError as error:
            raise file.error(
                error.lineno, f"the JSON is damaged or cut short ({error.msg})"
            ) from None
        except (
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ):
            raise UserError(f"{file.name}: this JSON is no answer of Prometheus's API") from None
        if self.warnings and not self._samples:
            raise UserError(f"{self.warnings[0]}; query node_network_receive_bytes_total")
        if self._its_warning:
            self.warnings.append(self._its_warning)

    def _answers(self) -> Iterator[Any]:
        blocks, size = [], 0
        for block in self._file.blocks():
            blocks.append(block)
            if (size := size + len(block)) > MAX_JSON_CHARS:
                raise UserError(f"{self._file.name}: more than 64 MiB of JSON; query less at once")
        text, decoder, end = "".join(blocks), json.JSONDecoder(parse_float=Decimal), 0
        while start := re.compile(r"\S").search(text, end):
            answer, end = decoder.raw_decode(text, start.start())
            yield answer

    def _add(self, answer: Any) -> None:
        name = self._file.name
        if isinstance(answer, dict):
            if answer.get("status") == "error":
                raise UserError(f"{name}: Prometheus answered: {answer.get('error')}")
            for warning in answer.get("warnings", ())[:1]:
                self._its_warning = f"{name}: Prometheus warned: {warning}"
            answer = answer.get("data", answer)
            answer = [answer] if "metric" in answer else answer["result"]
        for series in answer:
            metric = series["metric"].get("__name__")
            if not metric:
                raise UserError(
                    f"{name}: a series has no metric name, so it comes from a function such as "
                    f"rate() or sum(), and probably {NOT_A_COUNTER}"
                )
            if not (counter := split_metric(metric)[1]):
                self.warnings = self.warnings or [
                    f"{name}: series that are no known counter are left out, such as {metric}"
                ]
                continue
            samples = self._samples.setdefault(port_of(series["metric"]), {})
            for seconds, text in series["values"] if "values" in series else [series["value"]]:
                if not 0 <= Decimal(seconds) <= MAX_NS // SECOND_NS:
                    raise ValueError
                try:
                    value = sample_value(str(text))
                except UserError as error:
                    raise UserError(f"{name}: {metric}: {error}") from None
                values = samples.setdefault(int(Decimal(seconds) * SECOND_NS), {})
                if values.setdefault(counter, value) != value:
                    raise UserError(f"{name}: two series give {counter} of one port; query one")

    def __iter__(self) -> Iterator[LogRow]:
        for port, samples in self._samples.items():
            for time_ns, values in sorted(samples.items()):
                if any(values.get(name) is not None for name in BYTE_COLUMNS):
                    yield 1, self._names.of(1, port), Reading(time_ns, values_of(**values))


class SeriesColumns(RowByRow):
    """A table with a time, and a column for each series."""

    @classmethod
    def find(cls, file: TextFile, names: Names) -> "SeriesColumns | None":
        try:
            header = find_header(
                file, {name: COLUMNS[name] for name in TIME_COLUMNS}, [TIME_COLUMNS]
            )
        except NoHeader:
            return None
        ports: dict[Port, dict[str, int]] = {}
        others = []
        for position, title in enumerate(header.titles):
            if not title or position in header.positions.values():
                continue
            if not (series := parse_series(title)) or RATE.search(title.partition("{")[0]):
                others.append(title)
            elif ports.setdefault(series[0], {}).setdefault(series[1], position) != position:
                raise file.error(header.line, f"two columns give {series[1]} of one port")
        # Without labels, another column could be what names the port.
        if others and not any("{" in title for title in header.titles):
            return None
        has_bytes = any(name in found for found in ports.values() for name in BYTE_COLUMNS)
        if not has_bytes or len(header.positions) > 1:
            return None
        return cls(Table(file, header, {}, next(iter(header.positions))), ports, names, others)

    def __init__(
        self, table: Table, ports: dict[Port, dict[str, int]], names: Names, others: list[str]
    ) -> None:
        super().__init__()
        self._notes = [f"{table.name}: the column {title!r} is left out" for title in others[:3]]
        self._table, self._ports, self._names = table, ports, names
        (at,) = table.positions.values()
        self._time_at = at
        self._times = Times(lambda: (c for _, row in table.raw_rows() for c in row[at : at + 1]))
        self._counts = Counts(
            lambda: (c for _, row in table.raw_rows() for c in row[:at] + row[at + 1 :]),
            table.header.separator,
        )

    def __iter__(self) -> Iterator[LogRow]:
        table, width, lengths = self._table, len(self._table.header.titles), [0]
        self.warnings = list(self._notes)
        for line, cells in table.raw_rows():
            if table.is_header(cells):
                continue
            shorter = (
                len(cells) < len(lengths) or len(cells[-1].strip()) < lengths[-1] if cells else True
            )
            if line == table.file.unended_line and shorter:
                self.warnings.append(
                    str(table.error(line, "left out, as it seems to be cut short"))
                )
                continue
            lengths = [len(cell.strip()) for cell in cells]
            cells += [""] * (width - len(cells))
            for port, positions in self._ports.items():
                try:
                    time_ns = self._times.parse(cells[self._time_at].strip())
                    values = {name: self._count(cells[n]) for name, n in positions.items()}
                except UserError as error:
                    raise table.error(line, str(error)) from None
                if any(values.get(name) is not None for name in BYTE_COLUMNS):
                    yield line, self._names.of(line, port), Reading(time_ns, values_of(**values))

    def _count(self, cell: str) -> int | None:
        value = None if cell == "undefined" else parse_count(self._counts, cell)
        return value and sample_value(str(value))


def is_json(file: TextFile) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', "".join(islice(file.blocks(), 1))))
