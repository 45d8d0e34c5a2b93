"""The units on an old systemd. None runs here, so a new one gets only what an old one knows."""

import ctypes
import importlib
import re
import subprocess

import pytest

from tests.packaging import manual, old_systemd
from tests.packaging.builds import CONFIG, Service
from tests.rigs import needs
from tests.rigs.container import Container
from tests.rigs.processes import eventually

UNITS = {path.name: path.read_text() for path in sorted(needs.ROOT.glob("systemd/*.service"))}
X86_64 = 0xC000003E  # libseccomp's number for it
each_unit = pytest.mark.parametrize("name", UNITS)


def filters(name):
    return re.findall(r"^SystemCallFilter=(.*)", UNITS[name], re.MULTILINE)


@each_unit
def test_every_setting_has_a_known_first_version(name):
    assert [s for s in old_systemd.settings(UNITS[name]) if not old_systemd.since(s)] == []


@each_unit
def test_commands_are_written_as_systemd_219_needs_them(name):
    assert set(re.findall(r"^Exec\w+=(.)", UNITS[name], re.MULTILINE)) == {"/"}


@each_unit
def test_the_filter_is_a_deny_list_which_an_unknown_group_cannot_make_fatal(name):
    assert filters(name)[0].startswith("~")  # the first line decides


@each_unit
def test_the_filter_allows_no_more_on_x86_than_an_unprivileged_system_service_gets(name):
    shown = subprocess.check_output([needs.program("systemd-analyze"), "syscall-filter"], text=True)
    blocks = (re.sub("#.*", "", block).split() for block in shown.split("\n\n"))
    groups = {words[0]: words[1:] for words in blocks if words}

    def calls(*words):
        return {c for word in words for c in (calls(*groups[word]) if word[0] == "@" else [word])}

    denied = calls(*(w for line in filters(name) if line[0] == "~" for w in line[1:].split()))
    wanted = calls("@system-service") - calls("@privileged", "@resources")
    assert not denied & wanted
    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name_arch
    further = calls("@known") - wanted - denied
    on_x86 = {call for call in further if resolve(ctypes.c_uint32(X86_64), call.encode()) >= 0}
    assert on_x86 <= {"futex_requeue", "futex_wait", "futex_wake"}  # a libc may come to need them


@each_unit
def test_the_bundle_changes_only_paths_and_what_a_fixed_user_needs(name, monkeypatch):
    monkeypatch.syspath_prepend(needs.ROOT / "packaging")
    bundled = set(old_systemd.settings(importlib.import_module("bundle_layout").unit(UNITS[name])))
    shipped = set(old_systemd.settings(UNITS[name]))
    assert {setting.split("=")[1][:16] for setting in bundled - shipped} == {"/opt/countermon/"}
    dropped = {setting for setting in shipped - bundled if not setting.startswith("Exec")}
    assert dropped == (set() if "guests" in name else {"DynamicUser=yes", "ProtectSystem=strict"})


def checkout_for(version, folder):
    machine = Container(folder)
    machine.install_checkout()
    machine.bind(needs.ROOT / "sbin", "/root/checkout/sbin")
    for name, unit in UNITS.items():
        machine.write(f"/root/checkout/systemd/{name}", old_systemd.as_read_by(version, unit))
    return machine


def follow(machine, page, having):
    machine.run("sh", "-ec", f"cd /root/checkout\n{manual.commands(page, having)}")


@pytest.mark.parametrize(
    "version", [219, *(pytest.param(v, marks=pytest.mark.slow) for v in (232, 239, 252))]
)
def test_the_steps_for_pip_give_services_that_count_store_and_log(version, tmp_path):
    with checkout_for(version, tmp_path) as machine:
        service = Service(machine)
        service.pretend_to_be_a_dom0()
        if version < 235:
            follow(machine, "install.md", "-o countermon")
        follow(machine, "install.md", "systemd/*.service")
        service.both_guests_are_named()
        service.send_to_the_guest()
        service.usage_is_what_the_kernel_counted()
        assert machine.run("stat", "-c%u", f"/proc/{service.pid()}").stdout != "0\n"
        machine.write(CONFIG, "intervall: 5s")
        machine.run("kill", "-HUP", service.pid())
        errors = ("--priority=warning", f"_PID={service.pid()}")
        eventually(lambda: "intervall" in str(machine.journal(*errors)))


@pytest.mark.slow
@pytest.mark.parametrize("version", [219, 232, 252])
def test_the_steps_for_the_helper_alone_give_a_mapping(version, tmp_path):
    with checkout_for(version, tmp_path) as machine:
        Service(machine).pretend_to_be_a_dom0()
        follow(machine, "guests.md", "systemd/countermon-guests.service")
        mapping = "/run/countermon-guests/mapping"
        eventually(lambda: machine.run("cat", mapping, check=False).stdout.count(" web\n") == 2)
        assert machine.path("/var/lib/countermon-guests/namesakes").exists()
