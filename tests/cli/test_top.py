"""`top` against a daemon on the test's clock, so that every figure is known exactly."""

import json
import re
import threading
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from countermon.cli.main import main
from countermon.cli.top import feed as feed_module
from countermon.cli.top import usage
from countermon.cli.top.feed import Feed
from countermon.cli.top.screen import Screen
from countermon.cli.top.table import fit, shown, sparkline
from countermon.cli.top.view import View
from countermon.config.model import StaticGuest
from countermon.config.snmp.targets import SnmpConfig, SnmpTarget
from countermon.core.reading import Hints, Reading
from countermon.sources.poll import Poll, Sample
from tests.daemon.rig import Rig
from tests.rigs.processes import free_port
from tests.web.rig import serving

# Bytes a second that the host receives and transmits, in packets of 1000.
LINKS = {
    "vif1.0": (75_000_000, 5_000_000),
    "vif1.1": (1_000_000, 2_000_000),
    "vif2.0": (3_000_000, 10_000_000),
    "vif9.0": (4_000_000, 0),
    "eth0": (9_000, 8_000),
    "eth1": (17_000_000, 83_000_000),
}
GUESTS = (
    StaticGuest("vif1.0", "web1"),
    StaticGuest("vif1.1", "web1"),
    StaticGuest("vif2.0", "数据库"),
    StaticGuest("eth1", "transit", uplink=True),
)


class Dom0:
    def __init__(self, folder, monkeypatch, stack):
        self.rig, self.stack, self.seconds = Rig(folder, monkeypatch), stack, 0
        self.rig.wall_ns = round(time.time()) * 10**9
        monkeypatch.setattr(time, "time", lambda: self.rig.wall_ns / 10**9)
        monkeypatch.setattr(feed_module, "_sleep_until", self._run_until)
        self.port = free_port()
        self.rig.config = replace(
            self.rig.config, static_guests=GUESTS, listen_address=("127.0.0.1", self.port)
        )
        self._write()

    def _write(self):
        for ifindex, (device, rates) in enumerate(LINKS.items(), 3):
            rx, tx = (rate * self.seconds for rate in rates)
            counters = {"rx_bytes": rx % 2**32, "tx_bytes": tx % 2**32}
            counters |= {"rx_packets": rx // 1000, "tx_packets": tx // 1000}
            self.rig.tree.set(device, ifindex=ifindex, **counters)

    def run(self, seconds):
        for _ in range(seconds):
            self.seconds += 1
            self._write()
            self.rig.poll() if self.rig.engine else self.rig.wait(1)

    def _run_until(self, time_ns):
        self.run(-((self.rig.uptime_ns - time_ns) // 10**9))

    def start_daemon(self, web_usage="false", **config):
        self.rig.start(web_usage=web_usage, **config)
        self.stack.callback(self.rig.kill)
        self.serve()
        self.run(10)

    def serve(self):
        self.server = self.stack.enter_context(ExitStack())
        self.server.enter_context(serving(self.rig.engine, port=self.port))

    def feed(self, *names):
        feed = Feed(self.rig.config, names, None, needs_daemon=False)
        feed.usage.wait(30)
        feed.advance(2)
        return feed


@pytest.fixture
def dom0(tmp_path, monkeypatch):
    with ExitStack() as stack:
        yield Dom0(tmp_path, monkeypatch, stack)


@pytest.fixture
def top(dom0, monkeypatch, capsys):
    monkeypatch.setattr("countermon.cli.options.load_config", lambda _: dom0.rig.config)
    return lambda *words: (main(["top", *words]), *capsys.readouterr())


def screen(feed, view=None, width=80, height=24):
    view = view or View("rate")
    view.arrange(feed.snapshot, feed.usage.by_guest)
    lines = Screen(Console(), view).lines(feed.snapshot, feed.usage.by_guest, [], width, height)
    return [line.plain for line in lines]


@pytest.mark.parametrize("with_daemon", [True, False])
def test_rates_are_the_guests_and_other_interfaces_follow(dom0, top, with_daemon):
    if with_daemon:
        dom0.start_daemon()
    code, out, _ = top("--json")
    document = json.loads(out)
    assert (code, document["from_daemon"]) == (0, with_daemon)
    keys = [
        f"{way}_{unit}_per_second" for unit in ("bytes", "packets") for way in ("sent", "received")
    ]
    assert [(row["name"], row["uplink"], *map(row.get, keys)) for row in document["rows"]] == [
        ("web1", False, 76_000_000, 7_000_000, 76_000, 7_000),
        ("数据库", False, 3_000_000, 10_000_000, 3_000, 10_000),
        ("vif9.0", False, 4_000_000, 0, 4_000, 0),
        ("transit", True, 83_000_000, 17_000_000, 83_000, 17_000),
        ("eth0", True, 8_000, 9_000, 8, 9),
    ]


def test_a_wrap_changes_the_status_and_not_the_rate(dom0):
    feed = dom0.feed("web1")
    assert "unsure 5m" in screen(feed)[3]
    for _ in range(32):  # 75 MB a second fill 32 bits in 57 s
        feed.advance(2)
        assert re.search(r" 608 Mbit/s +56 Mbit/s +83k ", screen(feed)[3])
    lines = screen(feed)
    assert re.fullmatch(r"web1 .* ▇+ +unsafe 5m *", lines[3])
    assert lines[1].endswith("host: affected")


def test_its_own_polls_log_nothing_and_a_daemons_still_do(dom0, caplog):
    feed = dom0.feed("web1")
    feed.advance(64)  # vif1.0 wraps
    assert "unsafe 5m" in screen(feed)[3]
    net = dom0.rig.tree.net
    away = net.rename(net.with_name("away"))
    dom0.rig.wait(2)
    feed.advance(2)
    assert "cannot read the interfaces" in feed.snapshot.troubles[0]
    away.rename(net)
    assert not caplog.records
    dom0.start_daemon()
    dom0.run(64)
    assert "narrow counter: it wraps at 32 bits" in caplog.text


def test_a_rate_that_is_not_known_is_not_shown_as_zero_or_as_a_part(dom0):
    dom0.run(57)  # vif1.0 wraps in the next second
    feed = Feed(dom0.rig.config, ["web1"], None, needs_daemon=False)
    for _ in range(2):
        (row,) = feed.snapshot.guests
        assert (row.sent, row.both, row.graph[-1]) == ((None, None), (None, None), None)
        assert screen(feed)[1].startswith("1 guest named  ")
        feed.advance(2)


def test_once_waits_for_a_first_wrap_to_be_judged(dom0, top):
    dom0.run(57)
    first = json.loads(top("--json")[1])["rows"][0]
    assert (first["name"], first["sent_bytes_per_second"]) == ("web1", 76_000_000)


def test_packets_are_right_or_unknown_while_the_daemon_judges_a_wrap(dom0):
    dom0.start_daemon()
    dom0.run(48)
    assert dom0.feed("web1").snapshot.guests[0].both == (83_000_000, None)


def test_the_worst_verdict_is_shown_at_any_width(dom0):
    feed = dom0.feed()
    (host,) = feed.snapshot.hosts
    hosts = [replace(host, verdict=each) for each in ("healthy", "unknown", "affected", "suspect")]
    feed.snapshot = replace(feed.snapshot, hosts=hosts)
    assert re.fullmatch(
        "3 guests: sent 664 Mbit/s, received 136 Mbit/s +hosts: 1 of 4 affected", screen(feed)[1]
    )
    for width in range(23, 100):
        assert screen(feed, width=width)[1].endswith("hosts: 1 of 4 affected")


def test_names_choose_and_an_unknown_one_is_an_error(dom0, top):
    dom0.start_daemon()
    _, out, err = top("--once", "--sort=name", "vif1.1", "数据库")
    assert out.splitlines() == [
        "Guest   Interfaces         Sent     Received   Pkt/s  Status",
        "web1    vif1.1         8 Mbit/s    16 Mbit/s      3k  ok",
        "数据库  vif2.0        24 Mbit/s    80 Mbit/s     13k  ok",
    ]
    assert "No usage: the daemon withholds it; see `web.usage`" in err
    code, _, err = top("web2")
    assert (code, "close matches: web1" in err) == (3, True)


def test_a_daemon_can_be_required(top):
    code, out, err = top("--daemon")
    assert (code, out, "no daemon listens" in err) == (3, "", True)


def test_a_daemon_that_reads_another_tree_is_not_used(dom0, tmp_path):
    dom0.start_daemon()
    (tmp_path / "other/class/net").mkdir(parents=True)
    feed = Feed(replace(dom0.rig.config, sysfs=tmp_path / "other"), (), None, needs_daemon=False)
    assert feed.snapshot.troubles == [f"The daemon is not used: it reads {dom0.rig.tree.root}"]
    assert "No interfaces." in screen(feed)


def test_it_takes_to_a_new_daemon_and_waits_for_a_lost_one(dom0):
    feed = dom0.feed("数据库")
    dom0.start_daemon()
    feed.advance(2)
    assert feed.snapshot.from_daemon
    dom0.server.close()
    feed.advance(30)
    assert "no daemon listens" in feed.snapshot.daemon_lost
    assert "24 Mbit/s" in screen(feed)[3]
    assert screen(feed)[3].rstrip().endswith("old 30 s")
    dom0.serve()
    feed.advance(2)
    assert screen(feed)[3].rstrip().endswith("ok")


def test_only_the_rows_of_a_silent_target_are_old(dom0):
    dom0.start_daemon(snmp=SnmpConfig((SnmpTarget("switch1"),)))

    def answer():
        reading = Reading(dom0.rig.uptime_ns, (0,) * 8, Hints())
        dom0.rig.deliver(Poll("switch1", [Sample("Gi0/1", reading)], 1))

    answer()
    feed = dom0.feed()
    dom0.rig.deliver(Poll("switch1", [], 1, "no answer"))
    feed.advance(2)
    assert [row.title for row in feed.snapshot.guests if row.old] == ["Gi0/1 on switch1"]
    assert feed.snapshot.troubles == ["switch1: no answer"]
    answer()
    feed.advance(2)
    assert not any(row.old for row in feed.snapshot.guests)


def test_usage_is_asked_for_rarely_and_holds_nothing_up(dom0, monkeypatch):
    asked, may_answer = [], threading.Event()

    def slow_fetch(*_, **__):
        asked.append(dom0.seconds)
        may_answer.wait(30)
        return {"usage": [{"guest": "web1", "sent_bytes": 3000, "received_bytes": 500}]}

    monkeypatch.setattr(usage, "fetch", slow_fetch)
    dom0.start_daemon()
    feed = Feed(dom0.rig.config, ["web1"], None, needs_daemon=True)
    feed.advance(2)
    assert "Cycle" not in screen(feed)[2]
    may_answer.set()
    for seconds in (2, 290, 10):
        feed.usage.wait(30)
        assert len(asked) == 1
        dom0.rig.wait(seconds - 1)
        feed.advance(seconds)
    feed.usage.wait(30)
    assert len(asked) == 2
    assert "3.5 kB" in screen(feed)[3]


def test_keys_sort_filter_and_scroll(dom0):
    feed, view = dom0.feed(), View("rate")

    def after(*keys):
        for key in keys:
            view.press(key)
            view.arrange(feed.snapshot, {})
        return [row.name for row in view.rows]

    assert after("s") == ["web1", "vif9.0", "数据库", "transit", "eth0"]
    assert after("s") == ["数据库", "web1", "vif9.0", "transit", "eth0"]
    assert after("r") == ["vif9.0", "web1", "数据库", "eth0", "transit"]
    assert after("left", "left", "i")[:3] == ["transit", "web1", "数据库"]
    assert after("i", *"/VIF1.1q", "backspace", "enter") == ["web1"]
    assert after(*"/unsure", "enter") == ["web1", "transit"]
    assert after(*"/zzz", "down", "end") == []
    assert "Nothing matches." in screen(feed, view)
    after("escape", "end")
    assert [line.split()[0] for line in screen(feed, view, height=5)[2:4]] == ["transit", "eth0"]
    assert not view.done


def test_every_size_of_screen_is_kept_to(dom0):
    feed = dom0.feed()
    for width in (1, 7, 39, 50, 79, 80, 200):
        for height in (1, 2, 3, 11, 12, 40):
            lines = screen(feed, width=width, height=height)
            assert len(lines) == height
            assert max(map(cell_len, lines)) <= width


@given(st.text(st.sampled_from("ab 数🙂\u0301\x1b\u202e\n")), st.integers(5, 40))
def test_a_name_takes_exactly_its_column(name, width):
    cell = fit(shown(name), width)
    assert (cell_len(cell), cell.isprintable()) == (width, True)


def test_the_graph_shows_gaps_and_does_not_magnify_chatter():
    assert sparkline([0, 3e6, None, 6e6], 6, peak=6e6) == "  ▁▄ ▇"
    assert sparkline([100, 200], 2, peak=200) == "▁▁"
