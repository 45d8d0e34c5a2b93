"""Every ```console block of the manual prints what it shows.

A page's blocks run in order, in bash, in a fresh folder that holds `etc/` and `examples/`.

    $ COMMAND              One line. Standard output and standard error follow it.
    $ echo $?              Shows the exit code of the command before.
    ...                    In the output, alone on a line: any number of lines.
    <!-- file: NAME -->    On the line above any code block: saves the block as NAME.
    <!-- setup: NAME -->   Anywhere in the page: prepares the entry NAME of SETUPS first.

Commands that cannot run here go in a ```sh block. `COUNTERMON_UPDATE_DOCS=1` writes the real
output over any that differs; then read the diff.
"""

import json
import os
import random
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from countermon.config.snmp.targets import SnmpConfig, SnmpTarget
from countermon.sources.poll import Poll
from tests.daemon.rig import Rig
from tests.guests.dom0 import Dom0
from tests.rigs import needs
from tests.rigs.snmp_agent import IFX, ScriptedAgent, octets
from tests.rigs.sysfs_tree import SysfsTree
from tests.simulator import MBIT, Interface
from tests.store import rig as store
from tests.test_docs import PAGES
from tests.web.rig import serving

BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
DAEMON_ADDRESS = "127.0.0.1:19232"

# The test's config keeps each command away from this machine's own daemon, store and config.
# A short watch changes no report: a daemon has watched for longer, and the agent is idle.
FUNCTIONS = """
countermon() {
    case $1 in
        check) set -- check --config.file="$CONFIG" --duration=100ms "${@:2}" ;;
        top | survey | usage | statement | events | backup | snmp-pass)
            set -- "$1" --config.file="$CONFIG" "${@:2}" ;;
    esac
    "$PYTHON" -m countermon "$@"
}
curl() {
    "$PYTHON" -c 'import sys, urllib.request as web
sys.stdout.buffer.write(web.urlopen(sys.argv[-1]).read())' "$@"
}
"""


class Host:
    """Where a page's commands run."""

    def __init__(self, folder, stack, monkeypatch):
        self.folder, self.stack, self.monkeypatch = folder, stack, monkeypatch
        self.work = folder / "work"
        self.work.mkdir()
        for name in ("etc", "examples"):
            (self.work / name).symlink_to(needs.ROOT / name)
        SysfsTree(folder / "sys")
        no_daemon = stack.enter_context(socket.socket())
        no_daemon.bind(("127.0.0.1", 0))
        self.stand_ins = {
            DAEMON_ADDRESS: f"127.0.0.1:{no_daemon.getsockname()[1]}",
            "/etc/countermon/countermon.yml": str(needs.ROOT / "etc/countermon.yml"),
        }
        self.config = {"sysfs": "sys", "state_dir": "state", "guests": {"mapping_file": "mapping"}}
        self.exit_code = 0

    def run(self, command):
        config = self.folder / "config.yml"
        web = {"listen_address": self.stand_ins[DAEMON_ADDRESS]}
        config.write_text(json.dumps({**self.config, "web": web}))
        for shown, real in self.stand_ins.items():
            command = command.replace(shown, real)
        done = subprocess.run(
            [needs.program("bash"), "-c", f"{FUNCTIONS}(exit {self.exit_code})\n{command}"],
            cwd=self.work,
            env={
                "PATH": os.environ["PATH"],
                "PYTHON": sys.executable,
                "CONFIG": str(config),
                "SNMP_PERSISTENT_DIR": str(self.folder),
                "TZ": "UTC",
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        self.exit_code, output = done.returncode, done.stdout
        for shown, real in self.stand_ins.items():
            output = output.replace(real, shown)
        return output


def daemon(host, **config):
    """Five minutes of web1 on two 32-bit queues at 600 Mbit/s, and of db1 on 64 bits."""
    now_ns = time.time_ns()
    rig = Rig(host.folder, host.monkeypatch)
    rig.wall_ns = now_ns  # `check --daemon` compares the last poll with the real time
    links = {
        "vif1.0": (Interface(queues=2, seed=1), 600 * MBIT),
        "vif2.0": (Interface(bits=64, start=10**15, seed=2), 20 * MBIT),
    }
    for ifindex, (device, (link, _)) in enumerate(links.items(), 3):
        rig.tree.set(device, ifindex=ifindex, **link.counters())
    rig.name(web1=(3, "vif1.0"), db1=(4, "vif2.0"))
    rig.start(host_name="xen1", **config)
    host.stack.callback(rig.kill)
    for _ in range(300):
        for device, (link, rate) in links.items():
            link.run(1, rate, packet_bytes=1250)
            rig.tree.set(device, **link.counters())
        rig.poll()
    server = host.stack.enter_context(serving(rig.engine))
    host.stand_ins[DAEMON_ADDRESS] = f"127.0.0.1:{server.address[1]}"
    return rig


def daemon_with_a_silent_target(host):
    rig = daemon(host, snmp=SnmpConfig((SnmpTarget("switch1"),)))
    rig.deliver(Poll("switch1", [], 6 * 10**9, "no answer"))


def stored_month(host):
    """March 2025 for web1 and db1. web1's counters restart once, on the 10th."""
    start, restart = store.at("2025-03-01T00:00"), store.at("2025-03-10T14:07:31")
    rng = random.Random(1)
    spans = [
        store.span(guest, hour, int(sent * load), int(received * load), length=store.HOUR)
        for guest, sent, received in (("web1", 24e8, 36e7), ("db1", 18e7, 42e7))
        for hour in range(start, start + 31 * store.DAY, store.HOUR)
        for load in [0.2 + 1.6 * rng.random()]
    ]
    doubt = dict.fromkeys(("sent_possibly_missed", "received_possibly_missed"), 25_000 * MBIT)
    spans.append(store.span("web1", restart, length=1000, covered_ms=0, **doubt))
    event = store.event(
        restart,
        device="vif7.0",
        message="the counters started again from zero",
        before={"rx_bytes": 3012448201, "tx_bytes": 451920377, "carrier_changes": 2},
        after={"rx_bytes": 5120, "tx_bytes": 1788, "carrier_changes": 4},
    )
    store.write(host.folder / "state", spans, now=start + 31 * store.DAY, events=[event])


def idle_switch(host):
    """The target switch1. Its second port has no 64-bit columns."""
    agent = host.stack.enter_context(ScriptedAgent())
    agent.port_row(1, "Gi1/0/1", rx=10**15, tx=10**15)
    agent.port_row(2, "Gi1/0/2", rx=10**9, tx=10**9)
    for column in (6, 10):
        agent.set(f"{IFX}.{column}.2", None)
    host.config["snmp"] = {"targets": [{"name": "switch1", "address": agent.address}]}


def fleet(host):
    """Three hosts. xen1's vif wrapped long ago."""
    targets = []
    kernels = {"xen1": "4.4.0+10", "xen2": "4.4.0+10", "xen3": "4.19.0+1"}
    for name, kernel in kernels.items():
        agent = host.stack.enter_context(ScriptedAgent())
        agent.set("1.3.6.1.2.1.1.1.0", octets(f"Linux {name} {kernel} #1 SMP x86_64"))
        packets = 9 * 10**8 if name == "xen1" else 3 * 10**6
        agent.port_row(3, "vif1.0", rx=3 * 10**9, tx=10**9, packets=(packets, 10**6))
        targets.append({"name": name, "address": agent.address})
    host.config["snmp"] = {"targets": targets}


def root_helper(host):
    dom0 = Dom0(host.folder / "dom0")
    dom0.start(7, "web1")
    dom0.refresh()
    host.stand_ins["/run/countermon-guests/mapping"] = str(dom0.mapping)


SETUPS = {
    "daemon": daemon,
    "daemon-with-a-silent-target": daemon_with_a_silent_target,
    "store": stored_month,
    "switch": idle_switch,
    "fleet": fleet,
    "root-helper": root_helper,
    "promtool": lambda _: needs.program("promtool"),
}


def matches(shown, output):
    lines = shown.splitlines(keepends=True)
    pattern = "".join("(?:.*\n)*" if line == "...\n" else re.escape(line) for line in lines)
    return re.fullmatch(pattern, output) is not None


def test_only_dots_stand_for_other_lines():
    assert matches("a\n...\nd\n", "a\nb\nc\nd\n")
    assert not matches("a\n...\nd\n", "a\nb\nd\ne\n")
    assert not matches("a\nd\n", "a\nb\nd\n")
    assert not matches("1.5\n", "125\n")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda page: page.name
)
def test_each_example_prints_what_it_shows(page, tmp_path, monkeypatch):
    text, checked = page.read_text(), []

    def run_command(match):
        command, shown = match.groups()
        output = re.sub(r"(?m) +$", "", host.run(command)).rstrip("\n") + "\n"
        output = output if output.strip() else ""
        return match[0] if matches(shown, output) else f"$ {command}\n{output}"

    def run_block(match):
        name, language, body = match.groups()
        if name:
            (host.work / name).write_text(body)
        if language != "console":
            return match[0]
        assert body.startswith("$ "), body
        checked.append(body)
        return f"```console\n{COMMAND.sub(run_command, body)}```"

    with ExitStack() as stack:
        host = Host(tmp_path, stack, monkeypatch)
        for name in re.findall(r"<!-- setup: (\S+) -->", text):
            SETUPS[name](host)
        real = BLOCK.sub(run_block, text)
    assert len(checked) == text.count("```console"), "a console block must start at the margin"
    if os.environ.get("COUNTERMON_UPDATE_DOCS"):
        page.write_text(real)
    assert page.read_text() == real
