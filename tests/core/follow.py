"""Feeds readings to a tracker, and gives the report."""

from countermon.core.reading import Hints, Reading, values_of
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.report.interface import interface_report
from tests.reports import as_json
from tests.simulator import MBIT

G = 2**32
SECOND = 10**9


def at(seconds, rx_bytes=None, **more):
    """A reading; any name that is not a counter's is a hint's."""
    hints = Hints(**{name: more.pop(name) for name in list(more) if name in Hints._fields})
    return Reading(round(seconds * SECOND), values_of(rx_bytes=rx_bytes, **more), hints)


def every(seconds, *rx_bytes):
    return [at(n * seconds, value) for n, value in enumerate(rx_bytes)]


def log(seconds=10, **columns):
    rows = zip(*columns.values(), strict=True)
    return [at(seconds * n, **dict(zip(columns, row, strict=True))) for n, row in enumerate(rows)]


def tracker(mbit=25_000, window=1, **settings):
    return Tracker(Settings(mbit * MBIT, round(window * SECOND), **settings))


def report(of, **more):
    return as_json(
        interface_report(of, device="vif1.0", source="log", target="local", guest=None, **more)
    )


def follow(readings, **settings):
    followed = tracker(**settings)
    events = [event for reading in readings for event in followed.update(reading)]
    events += followed.finish()
    return report(followed) | {"events": [event.kind for event in events]}


def rx(readings, **settings):
    return follow(readings, **settings)["rx_bytes"]
