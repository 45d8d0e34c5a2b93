"""The Debian package, in fresh Debian roots that have only what it says it depends on."""

import json
import re
import shutil
import subprocess
import uuid

import pytest

from countermon.cli.main import COMMANDS
from tests.packaging import old_systemd
from tests.packaging.builds import CONFIG, Service, build
from tests.rigs import needs
from tests.rigs.container import BOOT_TARGETS, FILES, KEPT_AT_BOOT, Container
from tests.rigs.snmpd import V3, Snmpd

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# The project has no address, licence or place in Debian's archive for these to name.
EXPECTED_LINTIAN_TAGS = {
    "bogus-mail-host",
    "bogus-mail-host-in-debian-changelog",
    "initial-upload-closes-no-bugs",
}


class Debian(Container):
    """The container rig, with a root of its own in the place of the host's /usr."""

    def __init__(self, folder, release, packages):
        super().__init__(folder)
        self._mounts = []
        shutil.rmtree(self.root)
        include = ",".join(["systemd", "systemd-sysv", *packages])
        bootstrap = [needs.program("mmdebstrap"), "--quiet", "--variant=apt"]
        subprocess.run([*bootstrap, f"--include={include}", release, self.root], check=True)
        for name, text in FILES.items():
            if name.startswith("/etc/systemd/"):
                self.write(name, text)
        self.write("/etc/machine-id", uuid.uuid4().hex + "\n")
        # Nothing may load modules, set sysctls or tidy files: the kernel is the host's.
        units = {"systemd-remount-fs.service"}
        for target in BOOT_TARGETS:
            for place in ("etc", "usr/lib"):
                wanted = self.root.glob(f"{place}/systemd/system/{target}.target.wants/*")
                units.update(unit.name for unit in wanted)
        for name in units.difference(KEPT_AT_BOOT):
            self.path(f"/etc/systemd/system/{name}").symlink_to("/dev/null")

    def path(self, inside):
        return self.root / inside.lstrip("/")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """Two versions."""
    needs.program("dh_python3")
    folder = tmp_path_factory.mktemp("deb")
    return [build("deb.py", folder, f"--revision={revision}") for revision in (1, 2)]


@pytest.fixture(scope="module", params=["trixie", "bookworm"])
def debian(request, packages, tmp_path_factory):
    depends = subprocess.check_output(["dpkg-deb", "--field", packages[0], "Depends"], text=True)
    names = [re.split("[ :]", entry.strip())[0] for entry in depends.split(",")]
    machine = Debian(tmp_path_factory.mktemp(request.param), request.param, names)
    machine.bind(packages[0].parent, "/root/packages")
    with machine:
        Service(machine).pretend_to_be_a_dom0()
        yield machine
    shutil.rmtree(machine.root)


@pytest.fixture
def machine(debian, packages):
    debian.run("dpkg", "--install", f"/root/packages/{packages[0].name}")
    yield debian
    debian.run("dpkg", "--purge", "countermon")


def test_lintian_finds_nothing_new(packages):
    lintian = [needs.program("lintian"), "--allow-root", packages[0]]
    shown = subprocess.run(lintian, capture_output=True, text=True).stdout
    tags = set(re.findall(r"^[EW]: countermon: (\S+)", shown, re.MULTILINE))
    assert tags == EXPECTED_LINTIAN_TAGS, shown


def test_it_starts_upgrades_with_state_and_config_kept_and_removes_cleanly(machine, packages):
    service = Service(machine)
    assert service.states() == {"active"}, machine.run("journalctl", "--lines=30").stdout
    assert machine.run("systemctl", "is-enabled", "countermon").stdout == "enabled\n"
    service.both_guests_are_named()
    service.send_to_the_guest()
    service.usage_is_what_the_kernel_counted()
    machine.run("systemctl", "reload", "countermon")
    assert "web" in machine.run("countermon", "usage").stdout
    assert "vif1.0" in machine.run("countermon", "check", "vif1.0", "--duration=1s").stdout

    edited = machine.path(CONFIG).read_text().replace("127.0.0.1:19232", "127.0.0.1:9999")
    machine.write(CONFIG, edited)
    machine.run("dpkg", "--install", f"/root/packages/{packages[1].name}")
    assert machine.path(CONFIG).read_text() == edited
    service.both_guests_are_named(9999)
    service.send_to_the_guest()
    service.usage_is_what_the_kernel_counted()

    machine.run("dpkg", "--remove", "countermon")
    assert service.states() == {"inactive"}
    assert not machine.path("/usr/share/countermon").exists()
    assert machine.path(CONFIG).exists()
    assert any(machine.path("/var/lib/private/countermon").iterdir())
    machine.run("dpkg", "--purge", "countermon")
    assert service.files() == set()


def test_it_makes_the_user_and_folders_that_systemd_219_does_not(debian, packages):
    fake = "/usr/local/sbin/systemctl"
    script = '[ "$1" != --version ] || exec echo systemd 219\nexec /bin/systemctl "$@"\n'
    debian.write(fake, f"#!/bin/sh\n{script}", 0o755)
    units = [f"/etc/systemd/system/{name}.service" for name in ("countermon", "countermon-guests")]
    try:
        debian.run("dpkg", "--unpack", f"/root/packages/{packages[0].name}")
        for unit in units:
            packaged = debian.run("cat", unit.replace("/etc/", "/lib/")).stdout
            debian.write(unit, old_systemd.as_read_by(219, packaged))
        debian.run("dpkg", "--configure", "countermon")
        service = Service(debian)
        service.both_guests_are_named()
        assert service.scrape().value("countermon_store_up") == 1
        assert debian.run("stat", "-c%U", "/var/lib/countermon").stdout == "countermon\n"
    finally:
        debian.run("dpkg", "--purge", "countermon")
        debian.run("rm", "-f", fake, *units)
        debian.run("userdel", "countermon", check=False)


def test_snmp_v3_with_privacy_works_on_debians_cryptography(machine, tmp_path):
    with Snmpd(tmp_path, namespace=machine.network) as agent:
        target = {"name": "agent", "address": agent.address, "auth": "v3"}
        config = {"snmp": {"auths": {"v3": V3}, "targets": [target]}}
        machine.write("/root/snmp.yml", json.dumps(config))
        check = ["check", "vif1.0", "--snmp=agent", "--config.file=/root/snmp.yml", "--json"]
        done = machine.run("countermon", *check, "--duration=1s")
    assert "snmp" in {entry["source"] for entry in json.loads(done.stdout)["interfaces"]}


def test_the_man_page_covers_every_command(machine):
    page = machine.path("/usr/share/man/man1/countermon.1.gz")
    shown = subprocess.check_output([needs.program("man"), "-E", "ascii", "-l", page], text=True)
    for word in (*(f"countermon {command}" for command in COMMANDS), "--web.listen-address"):
        assert word in shown


@pytest.mark.parametrize(
    ("typed", "offered"), [("che", {"check", "check-config"}), ("run --poll", {"--poll.interval"})]
)
def test_bash_completes_commands_and_flags(machine, typed, offered):
    script = f"""
        . /usr/share/bash-completion/completions/countermon
        COMP_WORDS=(countermon {typed}) COMP_CWORD={len(typed.split())}
        $(complete -p countermon | sed 's/.*-F //; s/ .*//')
        echo "${{COMPREPLY[@]}}"
    """
    assert set(machine.run("bash", "-c", script).stdout.split()) == offered
