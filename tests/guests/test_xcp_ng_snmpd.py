"""A real snmpd with the access rules of XCP-ng 8.3: who can read the guests' names."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.guests.dom0 import Dom0
from tests.rigs import needs
from tests.rigs.processes import countermon, eventually, free_port, running
from tests.rigs.snmpd import V3

GUEST = "a-customer"
EXCLUSION = "view systemview excluded"
MAPPING = "/run/countermon-guests/mapping"
SET_UPS = ["snmpd-guests.conf", "snmpd.conf"]

# What its snmpd.xs.conf comes to. Its other views lie within .1, or hide IPv6 statistics.
XS_CONF = """
com2sec notConfigUser default public
group group1 v2c notConfigUser
view systemview included .1
access group1 "" any noauth exact systemview none none
"""
# Red Hat's snmpd.conf, which shares that view and adds SNMPv1.
STOCK_CONF = """
com2sec notConfigUser default public
group notConfigGroup v1 notConfigUser
group notConfigGroup v2c notConfigUser
view systemview included .1.3.6.1.2.1.1
view systemview included .1.3.6.1.2.1.25.1.1
access notConfigGroup "" any noauth exact systemview none none
"""


@contextmanager
def xcp_ng(folder, added_lines, stock=STOCK_CONF, xs=XS_CONF):
    """Yields its address. As there, -c adds snmpd.xs.conf to the usual files."""
    dom0 = Dom0(folder / "dom0")
    dom0.unplug("eth0")
    dom0.start(1, GUEST)
    dom0.rename_interface("vif1.0", "lo")  # the agent lists real interfaces
    (dom0.net / "lo/ifindex").write_text(f"{socket.if_nametoindex('lo')}\n")
    dom0.refresh()
    address = f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    added = added_lines.replace(MAPPING, str(dom0.mapping)).replace("agentaddress", "#")
    user = f"createUser countermon SHA {V3['password']} AES {V3['priv_password']}\n"
    (folder / "snmpd.conf").write_text(stock + added + user)
    (folder / "snmpd.xs.conf").write_text(xs)
    log = folder / "log"
    log.touch()
    options = ["-f", "-c", folder / "snmpd.xs.conf", "-I-smux", "-Lf", log, f"udp:{address}"]
    env = {"SNMPCONFPATH": str(folder), "SNMP_PERSISTENT_DIR": str(folder / "state"), "MIBS": ""}
    with running([needs.program("snmpd"), *options], env=env):
        eventually(lambda: "NET-SNMP version" in log.read_text())
        yield address


def public_reads(address, version, oid):
    walk = [needs.program("snmpwalk"), version, "-cpublic", "-m", "", "-Ona", "-t10", address, oid]
    return subprocess.run(walk, capture_output=True, check=True).stdout.decode(errors="replace")


def shipped(name):
    return (needs.ROOT / "etc" / name).read_text()


@pytest.mark.parametrize("version", ["-v1", "-v2c"])
def test_public_reads_the_names_without_the_exclusion(tmp_path, version):
    with xcp_ng(tmp_path, shipped(SET_UPS[0]).replace(EXCLUSION, "#")) as address:
        assert GUEST in public_reads(address, version, ".1.3.6.1.4.1")


@pytest.mark.parametrize("name", SET_UPS)
def test_public_reads_no_name_and_keeps_the_rest(tmp_path, name):
    with xcp_ng(tmp_path, shipped(name)) as address:
        for version in ("-v1", "-v2c"):
            vendors = public_reads(address, version, ".1.3.6.1.4.1")
            assert ".1.3.6.1.4.1.8072.1.5." in vendors  # the walk has gone past `extend`
            assert GUEST not in vendors
            assert '"lo"' in public_reads(address, version, ".1.3.6.1.2.1.2.2.1.2")


def test_the_manuals_view_for_a_plain_community_works_with_no_final_line_break(tmp_path):
    manual = (needs.ROOT / "docs/guests.md").read_text()
    (lines,) = re.findall(r"```\n(view [^`]*rocommunity[^`]*)\n```", manual)
    with xcp_ng(tmp_path, shipped(SET_UPS[0]), stock=lines, xs="") as address:
        vendors = public_reads(address, "-v2c", ".1.3.6.1.4.1")
    assert ".1.3.6.1.4.1.8072.1.5." in vendors
    assert GUEST not in vendors


@pytest.mark.parametrize("name", SET_UPS)
def test_countermons_own_login_reads_the_names(tmp_path, name):
    with xcp_ng(tmp_path, shipped(name)) as address:
        target = {"name": "xen1", "address": address, "auth": "v3", "same_host": False}
        auths = {"v3": V3 | {"auth_protocol": "SHA"}}
        config = tmp_path / "countermon.yml"
        config.write_text(json.dumps({"snmp": {"auths": auths, "targets": [target]}}))
        options = ("--snmp=xen1", "--config.file", config, "--duration=100ms", "--json")
        done = countermon("check", GUEST, *options, f"--web.listen-address=127.0.0.1:{free_port()}")
    assert done.stdout, done.stderr
    entries = json.loads(done.stdout)["interfaces"]
    assert [(e["device"], e["guest"]) for e in entries if e["source"] == "snmp"] == [("lo", GUEST)]
