from countermon.core.reading import SECOND_NS, Reading, values_of
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.report.interface import interface_report
from countermon.report.output import emit
from tests.simulator import MBIT


def test_the_listing_shows_the_busy_direction_when_only_that_is_proven_wide(capsys):
    tracker = Tracker(Settings(25_000 * MBIT, 300 * SECOND_NS))
    for second in range(10):
        values = values_of(rx_bytes=10**15 + second * 400 * MBIT, tx_bytes=second * MBIT)
        tracker.update(Reading(second * SECOND_NS, values))
    tracker.finish()
    names = {"source": "sysfs", "target": "local", "guest": None}
    emit([interface_report(tracker, device=d, **names) for d in ("eth0", "eth1")], as_json=False)
    assert "eth0 OK 64 bits 400 Mbit/s any" in " ".join(capsys.readouterr().out.split())
