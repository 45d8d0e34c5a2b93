import contextlib
import struct
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.core.reading import COUNTERS
from countermon.sources.kernel.netlink import messages as netlink_messages
from countermon.sources.kernel.netlink.channel import Kernel, links_in
from countermon.sources.kernel.netlink.source import NetlinkSource
from tests.rigs import needs
from tests.rigs.network import Host


class Watched:
    def __init__(self, host, has_getstats):
        self.host, self.values = host, {}
        with host.dom0.entered():
            self.source = NetlinkSource(lambda name: name != "lo", "boot", has_getstats)

    def scan(self):
        with self.host.dom0.entered():
            scan = self.source.scan()
        for news in reversed(scan.news):
            scan.born |= news.born
            scan.renamed[:0], scan.gone[:0] = news.renamed, news.gone
        self.values.update(scan.moved)
        self.values.update({sample.device: sample.reading.values for sample in scan.samples})
        return scan


@pytest.fixture(params=[True, False], ids=["RTM_GETSTATS", "as on Linux 3.10"])
def watched(request):
    needs.root()
    needs.program("ip")
    with Host() as host:
        host.add("vif1.0")
        yield Watched(host, request.param)


def test_the_bulk_read_agrees_with_sysfs(watched):
    host = watched.host
    host.dom0.ip(*(f"link add a{n} type veth peer name b{n}" for n in range(200)))
    watched.scan()
    host.send("vif1.0", 3_000_000)
    files = [f"/sys/class/net/vif1.0/statistics/{name}" for name in COUNTERS]
    from_sysfs = None
    while from_sysfs != (
        now := subprocess.check_output([*host.dom0.prefix, "cat", *files]).split()
    ):
        from_sysfs = now
        watched.scan()
    assert watched.values["vif1.0"] == tuple(map(int, from_sysfs))
    assert watched.values["vif1.0"][2] > 3_000_000
    assert len(watched.values) == 401
    assert watched.scan().moved == []


def test_an_interface_made_anew_between_two_polls_is_noticed(watched):
    (before,) = watched.scan().samples
    watched.host.dom0.ip("link delete vif1.0")
    watched.host.add("vif1.0")
    scan = watched.scan()
    assert scan.samples[0].reading.hints.ifindex != before.reading.hints.ifindex
    assert scan.gone == ["vif1.0"] == [name for name in scan.born if name == "vif1.0"]


def test_births_renames_and_removals_are_followed_and_a_bridge_port_is_none_of_them(watched):
    dom0 = watched.host.dom0
    watched.scan()
    dom0.ip("link add br0 type bridge", "link add x type veth peer name y", "link set x master br0")
    assert sorted(watched.scan().born) == ["br0", "x", "y"]
    dom0.ip("link set x nomaster", "link set y name z", "link delete vif1.0")
    scan = watched.scan()
    assert (scan.renamed, scan.gone, scan.born) == ([("y", "z")], ["vif1.0"], {})


def test_more_news_than_the_socket_holds_loses_no_interface(watched):
    watched.scan()
    watched.host.dom0.ip(*(f"link add a{n} type veth peer name b{n}" for n in range(1200)))
    assert len(watched.scan().born) == 2400


def real_chunks():
    kernel = Kernel()
    return kernel.stats()[0][:1000], kernel.links()[0][:4000]


@given(st.data())
def test_a_damaged_reply_gives_an_error_and_never_a_crash(data):
    chunk = bytearray(data.draw(st.sampled_from([0, 1]).map(lambda n: real_chunks()[n])))
    for _ in range(data.draw(st.integers(0, 6))):
        place = data.draw(st.integers(0, 19)) * 4
        struct.pack_into(
            "=H", chunk, place, data.draw(st.integers(0, 300) | st.integers(0, 65_535))
        )
    damaged = bytes(chunk[: data.draw(st.integers(0, 4000))])
    for parse in (netlink_messages.stats, lambda chunk: links_in([chunk])):
        with contextlib.suppress(OSError):
            assert len(list(parse(damaged))) <= len(damaged) // 16
    with contextlib.suppress(OSError):
        assert netlink_messages.ends_dump(damaged) in (True, False)


def test_a_rename_is_noticed_though_its_news_was_lost(watched):
    watched.scan()
    noise = (f"link set vif1.0 mtu {1400 + n % 2}" for n in range(9000))
    watched.host.dom0.ip(*noise, "link set vif1.0 down", "link set vif1.0 name web")
    assert watched.scan().renamed == [("vif1.0", "web")]


def test_an_interface_from_another_namespace_is_not_called_new(watched):
    host = watched.host
    watched.scan()
    host.send("vif1.0", 100_000)
    host.dom0.ip(f"link set vif1.0 netns {host.guests.name}")
    assert watched.scan().gone == ["vif1.0"]
    host.guests.ip(f"link set vif1.0 netns {host.dom0.name}")
    scan = watched.scan()
    assert (scan.born, [sample.device for sample in scan.samples]) == ({}, ["vif1.0"])


@pytest.mark.parametrize("received", [0, 100_000])
def test_a_veth_gives_what_it_sent_at_its_removal_and_no_false_zero(watched, received):
    host = watched.host
    if received:
        host.send("vif1.0", received)
    watched.scan()
    host.dom0.ip("link delete vif1.0")
    *_, last = (s.reading for news in watched.scan().news for s in news.samples)
    assert last.values[2] is None
    assert (last.values[3], last.hints.carrier) == (watched.values["vif1.0"][3], 0)
