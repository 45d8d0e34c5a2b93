"""The shipped unit, under the real systemd as PID 1."""

import ctypes
import json
import os
import re
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from tests.rigs import needs
from tests.rigs.container import Container
from tests.rigs.network import Host
from tests.rigs.processes import Scrape, eventually, running
from tests.rigs.sysfs_tree import SysfsTree

UNIT = needs.ROOT / "systemd" / "countermon.service"
CONFIG = "/etc/countermon/countermon.yml"
RELOADED = "countermon_config_last_reload_successful"
RECEIVED = "countermon_receive_bytes_total"
PTRACE_SEIZE, PTRACE_INTERRUPT = 0x4206, 0x4207


class Service(Container):
    def __init__(self, folder, config=None, drop_in="", **options):
        super().__init__(folder, **options)
        self.install_checkout()
        self.write("/etc/systemd/system/countermon.service", UNIT.read_text())
        self.write("/etc/systemd/system/countermon.service.d/test.conf", f"[Service]\n{drop_in}")
        if config is not None:
            self.write(CONFIG, config)

    def systemctl(self, verb, **options):
        return self.run("systemctl", verb, "countermon", **options)

    def state(self, name):
        return self.show("countermon", name)

    def value(self, name, /, **labels):
        return Scrape(self.fetch("http://127.0.0.1:19232/metrics")).value(name, **labels)

    def log(self):
        return self.run("journalctl", "--all", "--output=cat", "--unit=countermon").stdout


@pytest.fixture
def host():
    needs.root()
    needs.program("ip")
    with Host() as host:
        host.add("vif1.0")
        yield host


@contextmanager
def traffic(host):
    stop = threading.Event()

    def send():
        while not stop.wait(0.05):
            host.send("vif1.0", 100_000)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()


def test_systemd_has_nothing_to_say_of_the_unit_and_scores_it_2_or_better():
    analyze = needs.program("systemd-analyze")
    verdict = subprocess.run([analyze, "verify", UNIT], capture_output=True, text=True)
    assert (verdict.returncode, verdict.stdout, verdict.stderr) == (0, "", "")
    shown = subprocess.check_output([analyze, "security", "--offline=true", UNIT], text=True)
    assert float(re.search(r"Overall exposure level .*: ([\d.]+)", shown)[1]) <= 2.0


def test_a_plain_install_starts_unprivileged_with_no_config_and_stops_cleanly(tmp_path, host):
    without_systemd_python = "InaccessiblePaths=-/opt/libraries/systemd"
    with Service(tmp_path, drop_in=without_systemd_python, network=host.dom0) as service:
        service.systemctl("start")
        assert service.value(RECEIVED, device="vif1.0") == 0  # ready means polled
        assert re.search(r"\b1 interface", service.state("StatusText"))
        status = service.run("cat", f"/proc/{service.state('MainPID')}/status").stdout
        assert int(re.search(r"Uid:\s+(\d+)", status)[1]) != 0
        assert int(re.search(r"CapBnd:\s+(\w+)", status)[1], 16) == 0
        assert service.value("countermon_store_up") == 1
        service.systemctl("stop")
        assert (service.state("Result"), service.state("ExecMainStatus")) == ("success", "0")
        assert service.journal("--priority=warning", "--unit=countermon") == []


def test_no_byte_is_lost_through_reloads_a_restart_and_a_crash(tmp_path, host):
    config = "interval: {}\nguests: {{static: [{{device: vif1.0, name: web1}}]}}\n"
    with Service(tmp_path, config.format("200ms"), "RestartSec=0", network=host.dom0) as service:
        service.systemctl("start")
        first_pid = service.state("MainPID")

        def interval():
            return service.value("countermon_poll_interval_seconds", target="local")

        with traffic(host):
            service.write(CONFIG, config.format("100ms"))
            service.systemctl("reload")
            eventually(lambda: interval() == 0.1)

            service.write(CONFIG, "intervall: 5s")
            assert service.systemctl("reload", check=False).returncode != 0
            eventually(lambda: service.value(RELOADED) == 0)
            assert interval() == 0.1
            eventually(lambda: service.state("ActiveState") == "active")
            errors = ("--priority=warning", f"_PID={first_pid}")
            eventually(lambda: "line 1: unknown key 'intervall'" in str(service.journal(*errors)))

            service.write(CONFIG, config.format("100ms"))
            service.systemctl("reload")
            eventually(lambda: service.value(RELOADED) == 1)
            assert service.state("MainPID") == first_pid

            service.systemctl("restart")
            service.run("kill", "-KILL", service.state("MainPID"))
            eventually(lambda: service.state("NRestarts") == "1")
            eventually(lambda: service.state("ActiveState") == "active")

        def truth():
            return host.dom0.counters("vif1.0")["rx_bytes"]

        eventually(lambda: service.value(RECEIVED, device="vif1.0") == truth() > 0)
        service.systemctl("stop")
        # Root finds the service's store with no flag.
        assert f'"sent_bytes": {truth()},' in service.run("countermon", "usage", "--json").stdout


def test_a_reload_opens_the_same_port_to_every_address(tmp_path, host):
    with Service(tmp_path, network=host.dom0) as service:
        service.systemctl("start")
        service.write(CONFIG, "web: {listen_address: ':19232'}")
        service.systemctl("reload")
        eventually(lambda: service.journal("EVENT=reload"))
        assert service.value(RELOADED) == 1, service.log()
        assert service.fetch("http://198.18.1.1:19232/-/ready")


@contextmanager
def main_thread_held(pid):
    """Unlike SIGSTOP, this leaves the other threads running."""
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
        assert ptrace(request, pid, None, None) == 0, os.strerror(ctypes.get_errno())
    os.waitpid(pid, 0)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)  # systemd hears of the end only after the tracer has


def test_a_stuck_poll_loop_is_restarted_though_its_other_threads_run(tmp_path):
    with Service(tmp_path, drop_in="WatchdogSec=3s\nRestartSec=0") as service:
        service.systemctl("start")
        with main_thread_held(service.host_pid(service.state("MainPID"))):
            eventually(lambda: "Watchdog timeout" in service.log())
            eventually(lambda: "most recent call first" in service.log())
        eventually(lambda: service.state("NRestarts") == "1")
        eventually(lambda: service.state("ActiveState") == "active")
        assert service.value("countermon_source_up", target="local") == 1


def test_a_dead_target_and_a_long_interval_do_not_trip_the_watchdog(tmp_path):
    config = "{interval: 1h, snmp: {targets: [{name: dead, address: 127.0.0.1, timeout: 30s}]}}"
    with Service(tmp_path, config, "WatchdogSec=4s") as service:
        service.systemctl("start")
        pid = service.state("MainPID")
        time.sleep(6)
        assert (service.state("MainPID"), service.state("ActiveState")) == (pid, "active")
        assert not service.value("countermon_source_up", target="dead")


def test_a_finding_reaches_the_journal_with_its_fields(tmp_path):
    config = """
interval: 100ms
sysfs: /opt/sys
guests: {static: [{device: vif1.0, name: web1}]}
"""
    service = Service(tmp_path, config)
    tree = SysfsTree(service.path("/opt/sys"))
    tree.set("vif1.0", rx_bytes=3875475733, rx_packets=2176444334)  # too few bytes: it has wrapped
    with service:
        service.systemctl("start")
        entry = eventually(lambda: service.journal("GUEST=web1", "--priority=warning"))[0]
        assert (entry["DEVICE"], entry["TARGET"]) == ("vif1.0", "local")
        assert entry["_SYSTEMD_UNIT"] == "countermon.service"
        assert "32" in entry["MESSAGE"]
        assert entry["EVENT"]


def test_snmp_passwords_come_from_credentials_that_only_root_can_read(tmp_path):
    snmpd = needs.program("snmpd")
    config = """
log_level: debug
snmp:
  auths:
    dom0:
      version: 3
      username: countermon
      auth_protocol: SHA
      password_file: $CREDENTIALS_DIRECTORY/snmp-auth
      priv_protocol: AES
      priv_password_file: $CREDENTIALS_DIRECTORY/snmp-priv
  targets:
    - {name: xen1, address: 127.0.0.1, auth: dom0, interval: 1s, library: pysnmp}
    - {name: xen2, address: 127.0.0.1, auth: dom0, interval: 1s, library: auto}
"""
    service = Service(tmp_path, config, "LoadCredential=snmp-auth\nLoadCredential=snmp-priv")
    service.write("/etc/credstore/snmp-auth", "hunter2-auth\n", 0o600)
    service.write("/etc/credstore/snmp-priv", "hunter2-priv\n", 0o600)
    (tmp_path / "agent.conf").write_text(
        "createUser countermon SHA hunter2-auth AES hunter2-priv\nrouser countermon priv\n"
    )
    agent = ["-f", "-C", "-c", tmp_path / "agent.conf", "-Lf", tmp_path / "agent.log", "127.0.0.1"]
    environment = {"SNMP_PERSISTENT_DIR": str(tmp_path / "agent"), "MIBS": ""}
    with (
        service,
        running([needs.program("ip"), *service.network.prefix[1:], snmpd, *agent], env=environment),
    ):
        service.run("countermon", "check-config")  # by root, before the first start
        service.systemctl("start")
        eventually(lambda: service.value("countermon_source_up", target="xen1") == 1)
        eventually(lambda: service.value("countermon_source_up", target="xen2") == 1)
        service.systemctl("reload")
        assert service.value(RELOADED) == 1
        assert "hunter2" not in str(service.journal()) + service.state("StatusText")


def test_tls_on_a_low_port_works_in_the_sandbox_with_its_key_as_a_credential(tmp_path):
    drop_in = """
LoadCredential=key.pem:/etc/credstore/key.pem
CapabilityBoundingSet=CAP_NET_BIND_SERVICE
AmbientCapabilities=CAP_NET_BIND_SERVICE
"""
    config = "web: {listen_address: '127.0.0.1:443', config_file: web.yml}"
    service = Service(tmp_path, config, drop_in)
    service.write(
        "/etc/countermon/web.yml",
        "tls_server_config: {cert_file: cert.pem, key_file: $CREDENTIALS_DIRECTORY/key.pem}",
    )
    key, certificate = map(service.path, ("/etc/credstore/key.pem", "/etc/countermon/cert.pem"))
    key.parent.mkdir(mode=0o700)
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=dom0"]
    subprocess.run(
        [needs.program("openssl"), *request, "-keyout", key, "-out", certificate], check=True
    )
    with service:
        service.systemctl("start")
        assert " OK" in service.run("countermon", "check", "--daemon", "--nagios").stdout


def test_usage_and_backups_are_served_from_the_sandbox(tmp_path, host):
    config = "guests: {static: [{device: vif1.0, name: web1}]}\nplans_file: plans.csv\n"
    url = "http://127.0.0.1:19232"
    with Service(tmp_path, config, network=host.dom0) as service:
        service.write("/etc/countermon/plans.csv", "guest,quota\nweb1,2TB\n")
        service.systemctl("start")
        host.send("vif1.0", 1_000_000)
        truth = host.dom0.counters("vif1.0")["rx_bytes"]
        eventually(lambda: service.value(RECEIVED, device="vif1.0") == truth)
        asked = service.fetch(f"{url}/api/v1/usage?guest=web1&from=2020-01-01&timezone=Asia/Tokyo")
        (row,) = json.loads(asked)["usage"]
        assert (row["sent_bytes"], row["quota_bytes"]) == (truth, 2 * 10**12)
        service.run("countermon", "backup", "/run/copy.db", f"--url={url}")
        for store in (f"--url={url}", "--state.dir=/run/copy.db"):
            shown = service.run("countermon", "usage", "web1", "--from=2020-01-01", "--json", store)
            assert json.loads(shown.stdout)["usage"][0]["sent_bytes"] == truth
        assert service.journal("--priority=warning", "--unit=countermon") == []
