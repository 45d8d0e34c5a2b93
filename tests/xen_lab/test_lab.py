"""A real Xen dom0 with a 32-bit netback, the shipped helper, and an unprivileged daemon.

XEN_LAB names the lab's folder or its program. The run's notes and logs stay in xen-lab-out/.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs import needs

LAB_SECONDS = 1500
OUT = needs.ROOT / "xen-lab-out"

pytestmark = [pytest.mark.slow, pytest.mark.timeout(LAB_SECONDS + 60)]


class Seen(dict):
    def __missing__(self, stage):
        pytest.fail(f"the run ended before `{stage}`; see its output, and {OUT}")

    def samples(self, stage, name, /, **labels):
        rows = self[stage]["samples"]
        return [row for row in rows if row[0] == name and labels.items() <= row[1].items()]

    def value(self, stage, name, /, **labels):
        ((_, _, value),) = self.samples(stage, f"countermon_{name}", **labels)
        return value

    def true_bytes(self, counter, *stages):
        """What the driver counted on these stages' interfaces since the daemon started."""
        return sum(self[stage]["truth"][counter] for stage in stages) - self["start"][counter]


def run_in_the_lab(module, tmp_path_factory):
    needs.root()
    lab = Path(os.environ.get("XEN_LAB") or pytest.skip("needs XEN_LAB, the path of the Xen lab"))
    # A copy, because the lab caches files, and an edit during the run would reach it in part.
    copy = tmp_path_factory.mktemp("xen")
    copy.chmod(0o755)  # or the daemon's user would quietly import the checkout
    for name in ("countermon", "sbin", "tests"):
        shutil.copytree(needs.ROOT / name, copy / name)
    script = copy / "scenario.sh"
    script.write_text(f"exec {shlex.quote(sys.executable)} -m tests.xen_lab.{module}\n")
    out = OUT / module
    (out / "seen.json").unlink(missing_ok=True)
    program = lab / "xen-lab" if lab.is_dir() else lab
    options = ["--narrow", "--out", out, "--timeout", str(LAB_SECONDS)]
    subprocess.run([program.resolve(), "run", *options, script], cwd=copy)
    assert (out / "seen.json").exists(), "the lab did not get as far as a guest"
    return Seen(json.loads((out / "seen.json").read_text()))


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    return run_in_the_lab("scenario", tmp_path_factory)


@pytest.fixture(scope="module")
def last_bytes(tmp_path_factory):
    return run_in_the_lab("last_bytes", tmp_path_factory)


def test_the_daemon_is_unprivileged(seen):
    assert "Uid:\t65534\t65534\t65534" in seen["daemon status"]
    assert "CapEff:\t0000000000000000" in seen["daemon status"]


@pytest.mark.parametrize("key", ["1/name", "1/vm", "0/backend/vif/1/0/mac"])
def test_the_guest_can_only_read_the_keys_that_the_helper_trusts(seen, key):
    assert re.search(rf"^/local/domain/{key} = .*\(n0,r1\)$", seen["permissions"], re.MULTILINE)


@pytest.mark.parametrize(("side", "direction"), [("rx", "receive"), ("tx", "transmit")])
def test_the_total_equals_the_truth_through_a_wrap(seen, side, direction):
    assert seen["wrap"]["truth"][f"{side}_wraps"] >= 1
    total = seen.value("wrap", f"{direction}_bytes_total", device="vif1.0")
    assert total == seen.true_bytes(f"{side}_bytes", "wrap")


@pytest.mark.parametrize("name", ["vif1.0", "web1"])
def test_check_finds_two_queues_of_32_bits(seen, name):
    check = seen[f"check {name}"]
    assert check["code"] in (0, 1, 2), check["errors"]
    (entry,) = check["json"]["interfaces"]
    assert (entry["device"], entry["guest"]) == ("vif1.0", "web1")
    for counter in (entry["rx_bytes"], entry["tx_bytes"]):
        assert (counter["width_bits"], counter["queues"], counter["basis"]) == (32, 2, "wrap")


def test_the_guest_is_named_from_xenstore(seen):
    assert seen.value("wrap", "guest_info", guest="web1", name="web1", uuid=seen["uuid"]) == 1


# Each stage, and the last stage of each interface that the guest has had by then.
LIVES = {
    "wrap": ["wrap"],
    "reconnect": ["reconnect"],
    "reboot": ["reconnect", "reboot"],
    "vifname": ["reconnect", "reboot", "vifname"],
}


@pytest.mark.parametrize("stage", LIVES)
def test_the_guests_total_carries_through(seen, stage):
    for counter, direction in (("rx_bytes", "sent"), ("tx_bytes", "received")):
        ((_, labels, total),) = seen.samples(stage, f"countermon_guest_{direction}_bytes_total")
        assert labels == {"guest": "web1", "nic": "0", "target": "local"}
        assert total == seen.true_bytes(counter, *LIVES[stage])


def test_no_byte_is_left_without_a_guest(seen):
    unattributed = seen.samples("vifname", "countermon_unattributed_bytes_total")
    assert [value for _, _, value in unattributed] == [0]


def test_usage_agrees(seen):
    assert seen["usage"]["code"] == 0, seen["usage"]["errors"]
    (row,) = seen["usage"]["json"]["usage"]
    assert row["guest"] == "web1"
    assert row["sent_bytes"] == seen.true_bytes("rx_bytes", *LIVES["vifname"])
    assert row["received_bytes"] == seen.true_bytes("tx_bytes", *LIVES["vifname"])


def test_xl_rename_is_followed(seen):
    assert seen.value("rename", "interface_info", device="shop", guest="mail") == 1


@pytest.mark.parametrize("change", ["running guest", "vifname", "rename"])
def test_the_helper_does_not_need_its_refresh_each_minute_to_notice_a_change(seen, change):
    assert seen[f"{change} mapped"] < 30


def test_the_helper_had_nothing_to_complain_of(seen):
    assert seen["rename"]
    assert (OUT / "scenario/helper.log").read_text() == ""


@pytest.mark.parametrize("change", ["reconnects", "save and restore", "migration"])
def test_a_guest_whose_vif_goes_under_traffic_has_no_doubt(last_bytes, change):
    guest, devices = last_bytes["guests"][change]
    truths = [last_bytes["truth"][device] for device in devices]
    (row,) = (row for row in last_bytes["usage"]["json"]["usage"] if row["guest"] == guest)
    for side, direction in enumerate(("sent", "received")):
        true_bytes = sum(truth[side] for truth in truths)
        assert row[f"{direction}_bytes"] == row[f"{direction}_max_bytes"] == true_bytes


def test_each_reconnect_is_one_event(last_bytes):
    events = last_bytes["events"]["json"]["events"]
    kinds = [event["kind"] for event in events if event["guest"] == "flaky"]
    assert sorted(kinds) == ["reset"] * 4 + ["vanished"]
