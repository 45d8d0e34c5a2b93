"""The shipped root helper, with the real parser reading what it writes."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from countermon.guests.mapping import parse
from countermon.guests.owners import Owner
from tests.guests.dom0 import HELPER, Dom0, uuid
from tests.rigs import needs
from tests.rigs.processes import eventually, running


@pytest.fixture
def dom0(tmp_path):
    return Dom0(tmp_path)


def test_the_helper_passes_shellcheck():
    subprocess.run([needs.program("shellcheck"), "--shell=sh", HELPER], check=True)


def test_running_guests_are_named_in_a_file_that_anyone_can_read(dom0):
    dom0.start(1, "web1")
    dom0.plug(1, 1)
    dom0.start(12, "db")
    subprocess.run([HELPER, "--once"], env=dom0.env, umask=0o077, check=True)
    assert dom0.owners() == {
        "vif1.0": Owner("web1", "0", "web1", uuid(1)),
        "vif1.1": Owner("web1", "1", "web1", uuid(1)),
        "vif12.0": Owner("db", "0", "db", uuid(12)),
    }
    assert dom0.mapping.stat().st_mode & 0o777 == 0o644
    assert dom0.mapping.parent.stat().st_mode & 0o777 == 0o755
    assert os.listdir(dom0.mapping.parent) == ["mapping"]


def test_a_host_without_guests_has_an_empty_mapping(dom0):
    assert dom0.keys() == {}


def test_an_emulated_nic_is_the_same_guest_and_nic_under_each_of_its_names(dom0):
    for domid, tap in enumerate(["vif1.0-emu", "tap2.0", "shop-emu"], start=1):
        dom0.start(domid, f"hvm{domid}")
        dom0.add_interface(tap)
    dom0.rename_interface("vif3.0", "shop")
    dom0.refresh()
    owners = dom0.owners()
    assert owners["vif1.0-emu"] == owners["vif1.0"] == Owner("hvm1", "0", "hvm1", uuid(1))
    assert owners["tap2.0"] == owners["vif2.0"] == Owner("hvm2", "0", "hvm2", uuid(2))
    assert owners["shop-emu"] == owners["shop"] == Owner("hvm3", "0", "hvm3", uuid(3))


def test_an_interface_that_only_looks_like_a_guests_is_not_given_to_it(dom0):
    dom0.start(1, "one")
    dom0.start(2, "two")
    dom0.rename_interface("vif1.0", "first")
    dom0.rename_interface("vif2.0", "vif1.0")
    dom0.add_interface("tap1.100")  # a VLAN on a VPN's tap
    assert dom0.keys() == {"first": "one", "vif1.0": "two"}


@pytest.mark.parametrize(
    ("printed", "name"),
    [
        (r'we b"\\\xc3\xa9', 'we b"\\\\é'),
        (r"a\nend\001\t\r\xff", "a\nend\x01\t\r\\xff"),
        ("100%41 $(id) `id` *: x ", "100%41 $(id) `id` *: x "),
        (r"\\x41", r"\\x41"),
        ("-", "-"),
        ("", uuid(1)),
        ("x" * 4000, "x" * 255),
    ],
)
def test_any_name_arrives_as_text_in_a_mapping_of_plain_ascii(dom0, printed, name):
    dom0.start(1, printed)
    dom0.rename_interface("vif1.0", "né%41")
    assert dom0.keys() == {"né%41": name}
    assert re.fullmatch(rb"([ -~]+\n){3}", dom0.mapping.read_bytes())


def test_names_that_look_like_equal_numbers_are_different_names(dom0):
    for domid, name in enumerate(["10", "010", "1e1"], start=1):
        dom0.start(domid, name)
    assert dom0.keys() == {"vif1.0": "10", "vif2.0": "010", "vif3.0": "1e1"}


def test_only_keys_that_dom0_writes_are_read(dom0):
    dom0.start(1, "web1")
    dom0.refresh()
    assert set((dom0.root / "reads").read_text().split()) == {
        "/local/domain/1/name",
        "/local/domain/1/vm",
        "/local/domain/0/backend/vif/1/0/mac",
    }


def test_a_domain_that_is_half_gone_hides_no_other(dom0):
    for domid in range(1, 41):
        dom0.start(domid, f"g{domid}")
    shutil.rmtree(dom0.root / "xenstore/local/domain/10")
    dom0.set("/local/domain/11/vm", "/vm/not a uuid")
    assert dom0.keys() == {f"vif{n}.0": f"g{n}" for n in range(1, 41) if n not in (10, 11)}


def test_the_old_mapping_stays_while_xenstore_is_down(dom0):
    dom0.start(1, "web1")
    dom0.refresh()
    shutil.rmtree(dom0.root / "xenstore")
    result = dom0.run_helper()
    assert result.returncode == 1
    assert "cannot read xenstore" in result.stderr
    assert dom0.owners()["vif1.0"].guest == "web1"


def test_an_unchanged_mapping_is_not_written_again(dom0):
    dom0.start(1, "web1")
    dom0.refresh()
    before = dom0.mapping.stat().st_ino
    dom0.refresh()
    assert dom0.mapping.stat().st_ino == before


def test_the_key_is_the_uuid_under_xapi(dom0):
    dom0.use_xapi()
    dom0.start(1, "web1")
    assert dom0.keys() == {"vif1.0": uuid(1)}


def test_a_guests_mac_is_that_of_its_first_nic_even_once_that_is_unplugged(dom0):
    dom0.start(1, "web1", mac="00:16:3E:00:00:AA")
    dom0.plug(1, 1)
    assert dom0.keys("mac") == {"vif1.0": "00:16:3e:00:00:aa", "vif1.1": "00:16:3e:00:00:aa"}
    dom0.unplug("vif1.0")
    assert dom0.keys("mac") == dom0.keys("mac") == {"vif1.1": "00:16:3e:00:00:aa"}


@pytest.mark.parametrize(("guest_key", "key"), [("name", "web"), ("mac", "00:16:3e:00:00:01")])
def test_namesakes_keep_their_keys_whoever_leaves_and_whoever_boots_first(dom0, guest_key, key):
    def start(domid, its_uuid):
        dom0.start(domid, "web", its_uuid, mac="00:16:3e:00:00:01")

    first, second, apart = uuid(100), uuid(200), f"{key}@{uuid(200)}"
    start(9, first)
    assert dom0.keys(guest_key) == {"vif9.0": key}
    start(3, second)
    assert dom0.keys(guest_key) == {"vif9.0": key, "vif3.0": apart}
    dom0.unplug("vif9.0")
    assert dom0.keys(guest_key) == {"vif3.0": apart}

    dom0.unplug("vif3.0")
    shutil.rmtree(dom0.root / "run")  # the host reboots
    start(1, second)
    assert dom0.keys(guest_key) == {"vif1.0": apart}
    start(2, first)
    assert dom0.keys(guest_key) == {"vif1.0": apart, "vif2.0": key}


def test_namesakes_stay_apart_when_their_list_cannot_be_written(dom0):
    (dom0.root / "var").write_text("not a folder")
    dom0.start(1, "web")
    dom0.start(2, "web")
    assert "cannot write" in dom0.run_helper().stderr
    dom0.unplug("vif1.0")
    dom0.run_helper()
    assert dom0.owners()["vif2.0"].guest == f"web@{uuid(2)}"


@pytest.mark.parametrize("guest_key", ["name", "uuid", "mac"])
def test_the_two_domains_of_a_localhost_migration_are_one_guest(dom0, guest_key):
    dom0.start(1, "web", uuid(7), mac="00:16:3e:00:00:01")
    (key,) = dom0.keys(guest_key).values()
    dom0.start(2, "web--incoming", uuid(7), mac="00:16:3e:00:00:01")
    assert dom0.keys(guest_key) == {"vif1.0": key, "vif2.0": key}
    dom0.set("/local/domain/1/name", "web--migratedaway")
    dom0.set("/local/domain/2/name", "web")
    assert dom0.keys(guest_key) == {"vif1.0": key, "vif2.0": key}


@pytest.mark.parametrize("guest_key", ["name", "uuid", "mac"])
@pytest.mark.parametrize("suffix", ["-1", "-12"])
def test_a_guest_keeps_its_key_when_xend_numbers_its_vm_path(dom0, guest_key, suffix):
    its_uuid = uuid(7)[:24] + "123456789012"  # whose own end looks like such a number
    dom0.start(1, "web", its_uuid, mac="00:16:3e:00:00:01")
    (key,) = dom0.keys(guest_key).values()
    dom0.start(2, "web", its_uuid + suffix, mac="00:16:3e:00:00:01")
    assert dom0.keys(guest_key) == {"vif1.0": key, "vif2.0": key}
    dom0.unplug("vif1.0")
    assert dom0.keys(guest_key) == {"vif2.0": key}
    assert dom0.owners(guest_key) == {"vif2.0": Owner(key, "0", "web", its_uuid)}


@pytest.mark.parametrize("suffix", ["-", "-x", "1", "-1-1"])
def test_any_other_text_after_a_uuid_makes_it_none(dom0, suffix):
    dom0.start(1, "web", uuid(1) + suffix)
    assert dom0.keys() == {}


def test_xapis_temporary_uuids_make_no_namesake(dom0):
    dom0.use_xapi()
    dom0.start(1, "web", uuid(7))
    dom0.start(2, "web", uuid(7)[:24] + "000000000001")
    assert dom0.keys("name") == {"vif1.0": "web"}
    dom0.set("/local/domain/1/vm", f"/vm/{uuid(7)[:24]}000000000000")
    dom0.set("/local/domain/2/vm", f"/vm/{uuid(7)}")
    assert dom0.keys("name") == {"vif2.0": "web"}


def test_the_service_follows_changes_and_leaves_xenstore_alone_in_between(dom0):
    def comes_to_show(*expected):
        eventually(
            lambda: (
                [(n.device, n.name) for n in parse(dom0.mapping.read_text()).nics] == [*expected]
            )
        )

    def watcher():
        return int(eventually((dom0.root / "watcher").read_text))

    def stays_quiet():
        reads = (dom0.root / "reads").read_text()
        time.sleep(1.3)
        return (dom0.root / "reads").read_text() == reads

    with running([HELPER], env=dom0.env) as helper:
        comes_to_show()
        dom0.start(1, "web1")
        comes_to_show(("vif1.0", "web1"))
        dom0.rename_interface("vif1.0", "shop")
        comes_to_show(("shop", "web1"))
        eventually(stays_quiet)
        dom0.set("/local/domain/1/name", "web2")
        comes_to_show(("shop", "web2"))
        first_watcher = watcher()
        os.kill(first_watcher, signal.SIGTERM)
        eventually(lambda: watcher() != first_watcher)
    assert helper.returncode == 0
    stat = Path(f"/proc/{watcher()}/stat")
    eventually(lambda: not stat.exists() or stat.read_text().split()[2] == "Z")


def test_a_host_without_xen_is_told_so(tmp_path):
    result = subprocess.run([HELPER], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 78
    assert "for a Xen dom0" in result.stderr
