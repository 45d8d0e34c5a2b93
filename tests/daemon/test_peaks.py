"""The week's highest peak."""

import pytest

from countermon.daemon.week_peaks import WeekPeaks
from tests.simulator import MBIT, Interface

DAY = 86_400


class Guest:
    def __init__(self, rig):
        self.rig, self.link = rig, Interface(queues=2, seed=1)
        rig.tree.set("vif1.0", ifindex=3, **self.link.counters())
        rig.start()

    def run(self, seconds, mbit, step=10):
        """Gives the Unix time at which it ended."""
        for _ in range(seconds // step):
            self.link.run(step, mbit * MBIT)
            self.rig.tree.set("vif1.0", **self.link.counters())
            self.rig.poll(seconds=step)
        return self.rig.wall_ns // 10**9

    def idle(self, days):
        self.run(days * DAY, 0, step=DAY // 4)

    def peak(self, interval=300):
        (entry,) = self.rig.engine.report([], interval * 10**9).interfaces
        rx = entry.rx_bytes
        return entry.status, rx.peak_bytes_per_second / MBIT, rx.peak_timestamp_seconds


@pytest.fixture
def guest(rig):
    return Guest(rig)


@pytest.mark.parametrize("mishap", ["none", "stop", "kill", "reboot"])
def test_the_nightly_backup_is_judged_a_week_later(rig, guest, mishap):
    guest.run(600, 10)
    rig.persister.commit()
    ended = guest.run(600, 400)
    guest.run(60, 10)
    rig.scrape()
    if mishap != "none":
        rig.kill() if mishap == "kill" else rig.stop()
        if mishap == "reboot":
            rig.reboot()
        rig.start()
    guest.idle(6)
    guest.run(1500, 10)
    _, mbit, when = guest.peak()
    assert mbit == pytest.approx(400, rel=0.01)
    assert ended - 300 <= when <= ended + 20


def test_a_peak_is_forgotten_after_its_week_and_the_next_highest_counts(rig, guest):
    guest.run(600, 400)
    guest.idle(3)
    ended = guest.run(600, 80)
    rig.stop()
    rig.start()
    guest.idle(4)
    assert guest.peak()[:2] == ("critical", pytest.approx(400, rel=0.01))
    guest.idle(1)
    assert guest.peak() == ("warning", pytest.approx(80, rel=0.01), pytest.approx(ended, abs=320))
    guest.idle(3)
    assert guest.peak() == ("ok", 0, None)


@pytest.mark.parametrize("interval", [5, 15, 30, 60, 120, 300, 600, 900])
def test_a_short_burst_is_a_mean_over_the_interval_that_is_judged(guest, interval):
    guest.run(1000, 0)
    guest.run(40, 900, step=1)
    guest.run(2400, 0, step=20)
    assert guest.peak(interval)[1] == pytest.approx(900 * min(40 / interval, 1), rel=0.02)


def test_a_quiet_guest_keeps_nothing(rig, guest):
    guest.run(400, 0.5)
    assert rig.engine.local.interfaces.present["vif1.0"].week is None


def test_only_a_record_of_the_week_asks_for_a_write():
    week, start = WeekPeaks(), 1_800_000_000
    assert week.add(start, [400 * MBIT])
    assert not any(week.add(start + hour * 3600, [(hour + 200) * MBIT]) for hour in range(150))
    assert week.add(start + 7 * DAY, [500 * MBIT])
    assert week.saved() == [(0, 500 * MBIT, start + 7 * DAY)]
