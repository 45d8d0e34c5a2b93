"""The poll of a kernel without RTM_GETSTATS."""

import random
import socket

import pytest

from countermon.core.reading import COUNTERS, values_of
from countermon.sources.kernel.netlink import messages, net_dev
from countermon.sources.kernel.netlink.channel import Kernel
from countermon.sources.kernel.netlink.messages import Link
from countermon.sources.kernel.netlink.net_dev import NetDev
from countermon.sources.kernel.netlink.source import NetlinkSource
from tests.rigs import needs
from tests.rigs.network import Host

HEADER = b"Inter-|   Receive\n face |bytes    packets\n"
FRAME = b"\xff" * 6 + b"\x02\0\0\0\0\1" + b"\x88\xb5" + bytes(1400)  # counted, then dropped


def line(name, rx=0, drops=0):
    return b"%6s:%8d 2 3 %d 5 6 7 8 9 10 11 12 13 14 15 16\n" % (name, rx, drops)


def values(rx=0, drops=0):
    received = {"rx_bytes": rx, "rx_packets": 2, "rx_errors": 3, "rx_dropped": drops}
    return values_of(**received, tx_bytes=9, tx_packets=10, tx_errors=11, tx_dropped=12)


def knowing(*names, driver="vif", drops=0, missed=0):
    file = NetDev()
    for ifindex, name in enumerate(names, start=1):
        link = Link(ifindex, name, "", "", None, values(drops=drops), rx_missed_errors=missed)
        file.note(link, driver)
    return file


@pytest.mark.parametrize("name", [b"a", b"eth0:1", b"\xff\x1c\x85\\", b"7", b"fifteen-letters"])
def test_a_line_is_read_whatever_its_name_and_with_no_space_after_the_colon(name):
    changes = knowing(name).changes(HEADER + line(name, 2**64 - 1, 4), [])
    assert changes == ([(1, values(2**64 - 1, 4))], set())


def test_only_changed_lines_are_handed_on_in_whatever_order_they_come():
    file = knowing(b"a", b"b")
    file.changes(HEADER + line(b"a") + line(b"b"), [])
    assert file.changes(HEADER + line(b"b", 5) + line(b"a"), []) == ([(2, values(5))], set())


@pytest.mark.parametrize(
    "lines",
    [b"", line(b"a", 1) + line(b"a", 2), b"     a: No statistics available.\n", line(b"a")[:-1]],
    ids=["skipped", "repeated", "no numbers", "cut short"],
)
def test_a_line_in_doubt_is_left_to_netlink_for_as_long_as_it_is(lines):
    file = knowing(b"a", b"b")
    file.changes(HEADER + line(b"a") + line(b"b"), [])
    assert [file.changes(HEADER + line(b"b") + lines, []) for _ in range(2)] == [([], {1})] * 2


def test_missed_packets_are_never_taken_for_drops():
    file = knowing(b"eth0", driver="ixgbe", drops=4, missed=100)
    assert file.changes(HEADER + line(b"eth0", 1, 104), []) == ([(1, values(1, 4))], set())
    assert file.changes(HEADER + line(b"eth0", 2, 105), []) == ([], {1})
    assert knowing(b"eth0", driver="ixgbe").changes(HEADER + line(b"eth0", 1, 1), []) == ([], {1})


@pytest.mark.parametrize("text", [b"", HEADER, HEADER + line(b"a") + line(b"stranger")])
def test_an_empty_file_or_an_unknown_name_calls_for_a_dump(text):
    assert knowing(b"a").changes(text, []) is None


class Watched:
    """Follows names to ifindexes as the daemon does, and keeps every value of each."""

    def __init__(self, host):
        self.host, self.ifindexes, self.seen, self.dumps = host, {}, {}, 0
        with host.dom0.entered():
            self.source = NetlinkSource(lambda name: name != "lo", "boot")

    def scan(self):
        with self.host.dom0.entered():
            scan = self.source.scan()
        for each in (*scan.news, scan):
            for device, reading, _ in each.samples:
                self.ifindexes[device] = reading.hints.ifindex
                self.seen.setdefault(reading.hints.ifindex, []).append(reading.values)
        for device, moved in scan.moved:
            self.seen[self.ifindexes[device]].append(moved)
        return scan

    def add(self, device, n):
        peer = f"peer name g{n} netns {self.host.guests.name}"
        self.host.dom0.ip(f"link add {device} index {n} up type veth {peer}")
        self.host.guests.ip(f"link set g{n} up")

    def send(self, n, frames=1):
        """Link `n` gets frames of `n` bytes only, so a value shows whose it is."""
        with self.host.guests.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
            for _ in range(frames):
                raw.sendto(FRAME[:n], (f"g{n}", 0))

    def rename(self, *pairs):
        for old, new in pairs:
            self.host.dom0.ip(
                f"link set {old} down", f"link set {old} name {new}", f"link set {new} up"
            )

    def assert_true(self, *devices):
        for device in devices:
            truth = self.host.dom0.counters(device)
            assert self.seen[self.ifindexes[device]][-1] == tuple(truth[c] for c in COUNTERS)
        for n, seen in self.seen.items():
            received = [(v[0], v[2]) for v in seen if v[2] is not None]
            assert received == sorted(received)
            assert all(octets == packets * n for packets, octets in received)


@pytest.fixture
def watched(monkeypatch):
    needs.root()
    needs.program("ip")
    unknown_type = messages.ALL_STATS[:4] + b"\xff\x7f" + messages.ALL_STATS[6:]
    monkeypatch.setattr(messages, "ALL_STATS", unknown_type)
    links = Kernel.links

    def counted(kernel):
        watched.dumps += 1
        return links(kernel)

    monkeypatch.setattr(Kernel, "links", counted)
    with Host() as host:
        watched = Watched(host)
        watched.add("web", 101)
        watched.add("db", 103)
        watched.scan()
        watched.scan()
        watched.dumps = 0
        yield watched


def test_traffic_is_read_from_the_file_of_the_right_namespace_with_no_dump(watched):
    moved = []
    for _ in range(5):
        watched.send(101, 3)
        moved += watched.scan().moved
        watched.assert_true("web", "db")
    assert {device for device, _ in moved} == {"web"}
    assert (watched.seen[101][-1][2], watched.dumps) == (15 * 101, 0)


def test_a_driver_that_may_miss_packets_still_gives_its_drops(watched, monkeypatch):
    monkeypatch.setattr(net_dev, "_NEVER_MISS", frozenset())
    watched.source.select(lambda name: name != "lo")
    watched.scan()
    watched.send(101, 3)
    watched.scan()
    watched.assert_true("web")
    assert watched.seen[101][-1][6] == 3


@pytest.mark.parametrize("lost", [False, True], ids=["announced", "messages lost"])
@pytest.mark.parametrize("when", ["before the read", "after the read"])
@pytest.mark.parametrize("change", ["swap", "reuse"])
def test_a_name_that_changes_hands_gives_no_value_to_another_link(
    watched, monkeypatch, change, when, lost
):
    def act():
        if lost:
            watched.add("noisy", 109)
            watched.host.dom0.ip(*(f"link set noisy mtu {1400 + n % 2}" for n in range(9000)))
        if change == "swap":
            watched.rename(("web", "spare"), ("db", "web"), ("spare", "db"))
        else:
            watched.host.dom0.ip("link delete web")
            watched.add("web", 107)
            watched.send(107, 50)
        watched.send(103, 20)

    def racing(file):
        text = read(file)
        if pending:
            pending.pop()()
        return text if when == "after the read" else read(file)

    read, pending = NetDev.read, [act]
    watched.send(101, 2)
    monkeypatch.setattr(NetDev, "read", racing)
    watched.scan()
    watched.scan()  # for what was sent after the read
    watched.assert_true("web", "db")
    assert watched.ifindexes["web"] == (103 if change == "swap" else 107)
    assert watched.dumps == int(lost)


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_leave_every_link_with_the_kernels_own_counters(watched, seed):
    rng, links = random.Random(seed), {"web": 101, "db": 103}
    names = ["web", "db", "mail", "dns", "spare"]
    for n in range(200, 240):
        device, act = rng.choice(names[:4]), rng.choice(["rename", "reconnect", "remove", "fast"])
        free = sorted(set(names) - links.keys())
        if device not in links:
            watched.add(device, links.setdefault(device, n))
        elif act == "rename" and free:
            watched.rename((device, free[0]))
            links[free[0]] = links.pop(device)
        elif act == "reconnect":
            watched.host.guests.ip(*(f"link set g{links[device]} {to}" for to in ("down", "up")))
        elif act == "remove":
            watched.host.dom0.ip(f"link delete {device}")
            del links[device]
        else:
            watched.send(links[device])
            with watched.host.dom0.entered():
                for _, reading, _ in watched.source.sample([device]) or ():
                    watched.seen[reading.hints.ifindex].append(reading.values)
        for ifindex in links.values():
            watched.send(ifindex, rng.randrange(3))
        if rng.random() < 0.5:
            watched.scan()
            watched.scan()  # for a link that a late message overtook
            watched.assert_true(*links)
    assert watched.dumps == 0


def test_without_the_file_every_poll_is_a_dump(watched, monkeypatch):
    monkeypatch.setattr(net_dev, "PATHS", ("/proc/no-such-file",) * 2)
    bare = Watched(watched.host)
    for _ in range(4):
        watched.send(101)
        bare.scan()
        bare.assert_true("web", "db")
    assert watched.dumps == 4
