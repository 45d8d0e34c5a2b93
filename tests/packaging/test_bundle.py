"""The bundle: chrooted in glibc 2.17, and installed under real systemd."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from countermon.cli.main import COMMANDS
from tests.packaging import manual
from tests.packaging.builds import CONFIG, Service, build, run_and_check_work
from tests.rigs import needs
from tests.rigs.container import Container
from tests.rigs.processes import free_port
from tests.rigs.snmpd import V3, Snmpd
from tests.rigs.tmux import terminal

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    needs.program("micromamba")
    folder = tmp_path_factory.mktemp("bundle")
    archive = build("bundle.py", folder)
    subprocess.run(["tar", "-xzf", archive], cwd=folder, check=True)
    return folder / archive.name.removesuffix(".tar.gz")


@pytest.fixture(scope="module")
def old_root(bundle, tmp_path_factory):
    """CentOS 7's glibc and a static shell, and no other library."""
    needs.root()
    folder = tmp_path_factory.mktemp("old")
    create = ["micromamba", "create", "--yes", "--quiet", "--always-copy", "-p", folder / "conda"]
    packages = ["--override-channels", "-c", "conda-forge", "sysroot_linux-64=2.17"]
    subprocess.run([*create, *packages], check=True)
    (root,) = folder.glob("conda/*/sysroot")
    subprocess.run([needs.program("apt-get"), "download", "busybox-static"], cwd=folder, check=True)
    subprocess.run(["dpkg", "-x", *folder.glob("*.deb"), folder / "busybox"], check=True)
    for name in ("bin", "dev", "proc", "sys", "tmp"):
        (root / name).mkdir()
    for name in ("sh", "readlink"):
        shutil.copy(next(folder.glob("busybox/**/bin/busybox")), root / "bin" / name)
    shutil.copytree(bundle, root / "unpacked here")
    return root


def chrooted(root, program="bin/countermon"):
    mounts = 'for d in dev proc sys; do mount --rbind /$d "$0/$d"; done; exec chroot "$0" "$@"'
    return ["unshare", "--mount", "sh", "-ec", mounts, root, f"/unpacked here/{program}"]


def test_run_and_check_work_on_glibc_2_17(old_root):
    ask = [*chrooted(old_root, "python/bin/python"), "-c", "import os; print(os.confstr(2))"]
    assert subprocess.check_output(ask, text=True) == "glibc 2.17\n"
    run_and_check_work(chrooted(old_root), old_root / "tmp/run", Path("/tmp/run"))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_loads_on_glibc_2_17(old_root, command):
    shown = subprocess.check_output([*chrooted(old_root), command, "--help"], text=True)
    assert shown.startswith(f"usage: countermon {command}")


def test_top_draws_on_glibc_2_17(old_root, tmp_path):
    with terminal(tmp_path) as pane:
        pane.start(*chrooted(old_root), "top", "lo", f"--web.listen-address=:{free_port()}")
        pane.wait("bit/s")
        pane.press("?")
        pane.wait("Reverse the order")


def test_every_native_module_loads_on_glibc_2_17(old_root):
    load = (
        "import ctypes, pathlib, sys\n"
        "print(len([ctypes.CDLL(path) for path in pathlib.Path(sys.prefix).rglob('*.so')]))"
    )
    loaded = subprocess.check_output([*chrooted(old_root, "python/bin/python"), "-c", load])
    assert int(loaded) > 50


def test_snmp_v3_with_privacy_works_on_glibc_2_17(old_root, tmp_path):
    with Snmpd(tmp_path) as agent:
        target = {"name": "agent", "address": agent.address, "auth": "v3"}
        config = {"snmp": {"auths": {"v3": V3}, "targets": [target]}}
        (old_root / "tmp/snmp.yml").write_text(json.dumps(config))
        check = ["check", "lo", "--snmp=agent", "--config.file=/tmp/snmp.yml", "--duration=1s"]
        check.append(f"--web.listen-address=127.0.0.1:{free_port()}")  # not the user's own daemon
        done = subprocess.run([*chrooted(old_root), *check, "--json"], capture_output=True)
    assert done.returncode in (0, 1, 2), done.stderr
    assert "snmp" in {entry["source"] for entry in json.loads(done.stdout)["interfaces"]}


def test_nothing_in_the_bundle_points_to_where_it_was_built(bundle):
    found = subprocess.run(["grep", "-rl", "countermon-build-", bundle], capture_output=True)
    assert found.stdout == b""


def test_the_scripts_pass_shellcheck(bundle):
    scripts = [bundle / "install", bundle / "bin/countermon"]
    subprocess.run([needs.program("shellcheck"), "--shell=sh", *scripts], check=True)


@pytest.fixture
def machine(bundle, tmp_path):
    machine = Container(tmp_path)
    machine.bind(bundle, "/root/bundle")
    with machine:
        yield machine


def test_it_installs_twice_upgrades_uninstalls_and_purges(machine):
    service = Service(machine)
    service.pretend_to_be_a_dom0()
    machine.run("/root/bundle/install")
    assert service.states() == {"active"}
    assert machine.run("systemctl", "is-enabled", "countermon").stdout == "enabled\n"
    assert machine.run("stat", "-c%U", f"/proc/{service.pid()}").stdout == "countermon\n"
    service.both_guests_are_named()
    service.send_to_the_guest()
    service.usage_is_what_the_kernel_counted()
    machine.run("systemctl", "reload", "countermon")

    edited = machine.path(CONFIG).read_text().replace("months: 13", "months: 24  # ours")
    machine.write(CONFIG, edited, 0o640)
    machine.run("chgrp", "countermon", CONFIG)
    machine.write("/opt/countermon/only-in-the-old-version", "")
    before = service.pid()
    machine.run("/root/bundle/install", "--web.listen-address", ":9999")
    assert service.pid() != before
    assert not machine.path("/opt/countermon/only-in-the-old-version").exists()
    moved = edited.replace('"127.0.0.1:19232"', '":9999"')
    assert machine.path(CONFIG).read_text() == moved
    assert machine.run("stat", "-c%a %G", CONFIG).stdout == "640 countermon\n"

    machine.run("/opt/countermon/install")
    assert machine.path(CONFIG).read_text() == moved
    service.both_guests_are_named(9999)
    service.send_to_the_guest()
    service.usage_is_what_the_kernel_counted()

    machine.run("/opt/countermon/install", "--uninstall")
    assert service.states() == {"inactive"}
    kept = {"/etc/countermon", "/var/lib/countermon", "/var/lib/countermon-guests"}
    assert service.files() == kept
    for _ in range(2):
        machine.run("/root/bundle/install", "--purge")
    assert service.files() == set()
    assert "countermon" not in machine.path("/etc/passwd").read_text()


def test_a_bad_address_or_config_leaves_the_running_daemon_alone(machine):
    service = Service(machine)
    machine.write(CONFIG, "interval: 2s")
    machine.run("/root/bundle/install", "--web.listen-address=127.0.0.1:9999")
    before = service.pid(), machine.path(CONFIG).read_text(), service.files()
    for address in ("127.0.0.1:99999", "a|b", '"', ""):
        done = machine.run("/root/bundle/install", "--web.listen-address", address, check=False)
        assert (done.returncode, "address" in done.stderr) == (1, True)
    assert (service.pid(), machine.path(CONFIG).read_text(), service.files()) == before

    machine.write(CONFIG, "intervall: 2s\n")
    done = machine.run("/root/bundle/install", check=False)
    assert done.returncode == 1
    assert re.search("intervall.*nothing was installed", done.stderr, re.DOTALL)
    assert service.pid() == before[0]
    assert service.scrape(9999).find("countermon_build_info")


def test_it_refuses_to_replace_another_install_but_takes_over_its_store(machine):
    machine.write("/usr/local/bin/countermon", "from pip", 0o755)
    machine.write("/var/lib/private/countermon/evidence", "")
    machine.path("/var/lib/private").chmod(0o700)
    machine.path("/var/lib/countermon").symlink_to("private/countermon")
    assert "another install" in machine.run("/root/bundle/install", check=False).stderr
    machine.path("/usr/local/bin/countermon").unlink()
    machine.run("/root/bundle/install")
    assert machine.run("stat", "-c%U", "/var/lib/countermon/evidence").stdout == "countermon\n"
    assert Service(machine).scrape().value("countermon_store_up") == 1


def test_snmpds_lines_name_the_bundle_and_are_replaced_only_if_unedited(machine):
    lines = "/etc/countermon/snmpd-pass.conf"
    assert machine.run("/root/bundle/install").stderr == ""  # no warning, as this is no XenServer
    shipped = machine.path(lines).read_text()
    (command,) = set(re.findall(r"^pass_persist \S+ (.*)", shipped, re.MULTILINE))
    assert machine.run("env", "PATH=/usr/bin", *command.split(), input="PING\n").stdout == "PONG\n"

    for path in (lines, "/opt/countermon/etc/snmpd-pass.conf"):
        machine.write(path, "# of an earlier version\n")
    machine.run("/root/bundle/install")
    assert machine.path(lines).read_text() == shipped

    machine.write(lines, "# ours\n")
    assert f"Kept your {lines}" in machine.run("/root/bundle/install").stdout
    assert machine.path(lines).read_text() == "# ours\n"


def test_the_manuals_backup_survives_a_version_upgrade_of_the_host(machine, tmp_path):
    def usage(host):
        rows = json.loads(host.run("countermon", "usage", "--json").stdout)["usage"]
        return {row["guest"]: row["received_bytes"] for row in rows}

    service = Service(machine)
    service.pretend_to_be_a_dom0()
    machine.write("/etc/xensource-inventory", "PRODUCT_BRAND='XCP-ng'\n")
    machine.write(CONFIG, "guest_key: name\n", 0o644)
    assert "version upgrade" in machine.run("/root/bundle/install").stderr
    machine.run("chgrp", "countermon", CONFIG)
    machine.path(CONFIG).chmod(0o640)
    service.both_guests_are_named()
    service.send_to_the_guest()
    service.usage_is_what_the_kernel_counted()
    machine.run("sh", "-ec", manual.commands("install.md", "tar -czf"))
    before = usage(machine)

    upgraded = Container(tmp_path / "upgraded")
    archive = "/root/countermon-host.tar.gz"
    shutil.copy(machine.path(archive), upgraded.path(archive))
    with upgraded:
        old_id = machine.run("id", "-g", "countermon").stdout.strip()
        upgraded.run("groupadd", "--gid", old_id, "newcomer")
        Service(upgraded).pretend_to_be_a_dom0()
        upgraded.run("sh", "-ec", manual.commands("install.md", "tar -xzpf"))
        Service(upgraded).both_guests_are_named()
        assert upgraded.run("stat", "-c%G", CONFIG).stdout == "countermon\n"
        assert Service(upgraded).scrape().value("countermon_store_up") == 1
        assert usage(upgraded)["web"] >= before["web"] > 0
