import json
import socket

from tests.guests.dom0 import Dom0
from tests.rigs.processes import countermon, free_port
from tests.rigs.snmpd import V2, Snmpd


def test_a_dom0_with_only_snmpd_and_the_helper_still_names_its_guests(tmp_path):
    dom0 = Dom0(tmp_path / "dom0")
    dom0.unplug("eth0")
    dom0.start(1, r'caf\xc3\xa9 "1"')
    # The agent lists real interfaces, so loopback plays a vif that `vifname=` has renamed.
    dom0.rename_interface("vif1.0", "lo")
    (dom0.net / "lo/ifindex").write_text(f"{socket.if_nametoindex('lo')}\n")
    dom0.refresh()
    with Snmpd(tmp_path) as agent:
        agent.mapping_file.symlink_to(dom0.mapping)
        target = {"name": "xen1", "address": agent.address, "auth": "v2", "same_host": False}
        config = tmp_path / "countermon.yml"
        config.write_text(json.dumps({"snmp": {"auths": {"v2": V2}, "targets": [target]}}))
        options = ("--snmp=xen1", "--config.file", config, "--duration=100ms", "--json")
        no_daemon = f"--web.listen-address=127.0.0.1:{free_port()}"
        done = countermon("check", 'café "1"', *options, no_daemon)
    assert done.stdout, done.stderr
    entries = json.loads(done.stdout)["interfaces"]
    found = [(e["device"], e["guest"]) for e in entries if e["source"] == "snmp"]
    assert found == [("lo", 'café "1"')]
