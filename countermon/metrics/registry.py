"""The metrics that prometheus_client writes: the process's, and the daemon's own few rows."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, exposition
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.openmetrics import exposition as openmetrics_exposition
from prometheus_client.registry import Collector

from countermon.metrics.rows import Family, Row, families

OwnRows = Iterable[tuple[dict[str, str], Row]]
"""Labels, and the values that bear them."""


class Registry(Collector):
    def __init__(self, own_rows: Callable[[], OwnRows]) -> None:
        self._own_rows = own_rows
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def collect(self) -> Iterator[Metric]:
        metrics: dict[Family, CounterMetricFamily | GaugeMetricFamily] = {}
        for labels, row in self._own_rows():
            for family, value in zip(families(row), row, strict=True):
                if value is not None:
                    kind = CounterMetricFamily if family.is_counter else GaugeMetricFamily
                    metric = kind(family.name, family.help, labels=list(labels))
                    metrics.setdefault(family, metric).add_metric(list(labels.values()), value)
        yield from metrics.values()

    def render(self, openmetrics: bool) -> bytes:
        """This goes last, since OpenMetrics ends with `# EOF`."""
        writer = openmetrics_exposition if openmetrics else exposition
        text: bytes = writer.generate_latest(self._registry)
        return text
