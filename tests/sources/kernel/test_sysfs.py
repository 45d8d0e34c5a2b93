import errno
import os

import pytest

from countermon.errors import UserError
from countermon.sources.kernel.choice import open_local
from tests.rigs.sysfs_tree import SysfsTree


@pytest.fixture
def tree(tmp_path):
    return SysfsTree(tmp_path)


def source_of(tree, wanted=lambda name: True):
    return open_local(tree.root, wanted)


def devices(scan):
    return [sample.device for sample in scan.samples]


def test_only_the_byte_files_must_exist(tree):
    tree.set("eth0", rx_bytes=5, tx_bytes=2**64 - 1)
    (sample,) = source_of(tree).scan().samples
    assert sample.reading.values == (None, None, 5, 2**64 - 1, None, None, None, None)


def test_a_plain_file_is_not_an_interface(tree):
    tree.set("eth0")
    (tree.net / "bonding_masters").write_text("bond0\n")
    assert devices(source_of(tree).scan()) == ["eth0"]


@pytest.mark.parametrize("code", [errno.ENOENT, errno.ENODEV, errno.EINVAL])
def test_an_interface_that_vanishes_mid_read_loses_that_reading_alone(tree, monkeypatch, code):
    tree.set("eth0")
    tree.set("vif1.0")
    source, real_open = source_of(tree), os.open

    def failing(path, *args):
        if path.endswith("vif1.0/statistics/tx_bytes"):
            raise OSError(code, os.strerror(code))
        return real_open(path, *args)

    source.scan()
    monkeypatch.setattr(os, "open", failing)
    scan = source.scan()
    assert (devices(scan), scan.gone) == (["eth0"], [])


@pytest.mark.parametrize("text", ["", "-1", "1.5", "abc", "9" * 400])
def test_a_counter_that_is_no_number_drops_the_reading(tree, text):
    tree.set("eth0", rx_bytes=text)
    assert source_of(tree).scan().samples == []


@pytest.mark.parametrize(
    ("speed", "expected"),
    [(-1, None), (0, None), (10, None), (65_535, None), (4_294_967_295, None), (1000, 10**9)],
)
def test_a_speed_is_known_only_if_it_is_a_real_one(tree, speed, expected):
    tree.set("eth0", speed=speed)
    assert source_of(tree).scan().samples[0].info.speed_bits_per_second == expected


def test_a_netback_is_known_by_its_device_and_else_by_its_name(tree):
    queues = {"queues/rx-0/x": 0, "queues/rx-1/x": 0, "queues/tx-0/x": 0}
    tree.set("eth0", **queues)
    tree.set("vif3.1", **queues)
    tree.set("vif9.9", **{"device/nodename": "backend/vif/4/0"})
    tree.set("web", **{"device/nodename": "backend/vif/7/2"}, **queues)
    found = [(s.info.vif, s.reading.hints.queues) for s in source_of(tree).scan().samples]
    assert found == [(None, None), ((3, 1), 2), ((4, 0), None), ((7, 2), 2)]


def test_coming_going_and_renaming_are_told_apart(tree):
    tree.set("old", ifindex=1)
    tree.set("vif7.0", ifindex=2)
    tree.set("hidden", ifindex=3)
    source = source_of(tree, lambda name: name != "hidden")
    assert source.scan().born == {}
    (tree.net / "old").rename(tree.net / "new")
    (tree.net / "hidden").rename(tree.net / "shown")
    tree.remove("vif7.0")
    tree.set("vif9.0", ifindex=2)
    scan = source.scan()
    assert (scan.renamed, scan.gone, list(scan.born)) == ([("old", "new")], ["vif7.0"], ["vif9.0"])


def test_names_that_are_not_utf8_stay_distinct(tree):
    for name in (b"a\xa1", b"a\xaa", b"a\\xa1"):
        tree.set(os.fsdecode(name))
    names = devices(source_of(tree).scan())
    assert len(set(names)) == 3
    assert all(name.isprintable() for name in names)


def test_a_tree_that_is_not_there_is_one_clear_error(tmp_path):
    with pytest.raises(UserError, match=r"cannot read .*class/net: No such file"):
        open_local(tmp_path, bool)
