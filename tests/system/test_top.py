"""`top` in tmux, against a real daemon, and on real interfaces as a plain user."""

import os
import re
import signal
import sys

import yaml

from tests.rigs import needs
from tests.rigs.needs import COUNTERMON
from tests.rigs.network import Host
from tests.rigs.processes import daemon, eventually, free_port
from tests.rigs.sysfs_tree import SysfsTree
from tests.rigs.tmux import terminal

NAMES = ["web1", "数据库服务器-主-非常长的名字", "[bold]x[/] :smile:", "e\u0301 🙂"]
STEERING = "x\x1b[2J\x1b]2;y\x07"
FAILING = """
import sys
from countermon.cli import main
from countermon.cli.top.feed import Feed
fuse = open(sys.argv.pop(1))
Feed.advance = lambda *_: 1 / len(fuse.read())
sys.exit(main.main())
"""


def row(lines, name):
    return next((line for line in lines[3:-3] if line.startswith(name)), "")


def test_the_table_of_a_real_daemon(tmp_path):
    tree, port = SysfsTree(tmp_path / "sys"), free_port()
    devices = [f"vif{n}.0" for n in range(1, len(NAMES) + 1)]
    for ifindex, device in enumerate([*devices, STEERING], 70_001):
        tree.set(device, ifindex=ifindex)
    (tmp_path / "plans.csv").write_text("guest,quota,direction\nweb1,10kB,sent\n")
    static = [{"device": d, "name": name} for d, name in zip(devices, NAMES, strict=True)]
    config = {"interval": "100ms", "plans_file": "plans.csv", "guests": {"static": static}}
    (tmp_path / "config.yml").write_text(yaml.safe_dump(config))
    flags = [f"--config.file={tmp_path}/config.yml", f"--path.sysfs={tree.root}"]
    with terminal(tmp_path) as pane:
        with daemon(*flags, port=port) as first:
            # So little that even as the mean of a daemon's first poll it is no wrap risk.
            tree.set("vif1.0", rx_bytes=8500, tx_bytes=1000)
            tree.set("vif2.0", tx_bytes=7000)
            first.wait_polls()
            pane.start(
                *COUNTERMON, "top", *flags, f"--web.listen-address=:{port}", "--refresh=200ms"
            )
            pane.wait("Cycle")
            pane.resize(130, 20)
            lines = pane.wait(lambda lines: "Interfaces" in lines[2] and "quit" in lines[19])
            assert re.search(r" 8\.5 kB +85%  ok$", row(lines, "web1"))
            assert re.search(r" 7 kB +ok$", row(lines, NAMES[1]))
            assert all(row(lines, name) for name in [*NAMES, ascii(STEERING)[1:-1]])

            pane.resize(80, 24)
            lines = pane.wait(lambda lines: "Interfaces" not in lines[2] and "quit" in lines[23])
            # Each of these ideographs and emoji takes two cells, and the accent none.
            cells = [
                re.sub("[\u4e00-\u9fff🙂]", "..", line).replace("\u0301", "") for line in lines
            ]
            assert {line.rindex("ok") for line in cells[3:8]} == {lines[2].index("Status")}

            pane.press("Left")
            pane.wait(lambda lines: "by name" in lines[-1] and lines[3].startswith("[bold]"))
            pane.type("/数据")
            pane.wait(lambda lines: lines[3].startswith("数据") and not lines[4])
            pane.press("Escape")
            pane.wait(lambda lines: row(lines, "web1"))
            pane.press("?")
            pane.wait("gives the evidence and the remedy")
            pane.press("Space")
        pane.wait(lambda lines: "no daemon listens" in lines[2] and " old " in row(lines, "web1"))
        with daemon(*flags, port=port):
            pane.wait(lambda lines: re.search(r" 8\.5 kB .*ok$", row(lines, "web1")))


def test_a_plain_user_with_no_daemon_sees_who_sends(tmp_path):
    needs.root()
    # The one capability lets it read a Python that is installed under /root.
    as_nobody = [needs.program("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    as_nobody += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    with Host() as host, terminal(tmp_path) as pane:
        for device in ("vif1.0", "vif2.0"):
            host.add(device)
        pane.start(*host.dom0.prefix, *as_nobody, *COUNTERMON, "top", "--refresh=200ms")
        pane.wait(lambda lines: re.search(" 0 bit/s +0 bit/s", row(lines, "vif1.0")))
        host.send("vif2.0", 50_000_000)
        busy = r"vif2\.0 .* [\d.]+ [MG]bit/s +[\d.]+ [kM]?bit/s"
        lines = pane.wait(lambda lines: re.match(busy, lines[3]))
        assert re.match(r"vif1\.0 .* 0 bit/s +0 bit/s", lines[4])
        host.add("vif3.0")
        host.dom0.ip("link delete vif2.0")
        pane.wait(lambda lines: row(lines, "vif3.0") and not row(lines, "vif2.0"))


def test_the_terminal_is_always_given_back(tmp_path):
    SysfsTree(tmp_path / "sys").set("vif1.0")
    words = ["top", f"--path.sysfs={tmp_path}/sys", f"--web.listen-address=:{free_port()}"]
    os.mkfifo(fuse := tmp_path / "fuse")
    with terminal(tmp_path) as pane:
        before = pane.state()

        def start(*command):
            pane.start(*(command or COUNTERMON), *words)
            pane.wait("q quit")
            assert all(now != then for now, then in zip(pane.state(), before, strict=True))

        def ends_with(code):
            eventually(lambda: pane.state() == before)
            pane.type("echo code $?\n")
            return "\n".join(pane.wait(f"code {code}"))

        start()
        pane.press("C-z")
        ends_with(128 + signal.SIGTSTP)
        pane.type("bg\n")
        os.kill(pane.job, signal.SIGWINCH)
        ends_with(0)
        pane.type("fg\n")
        pane.wait("q quit")
        pane.press("q")
        ends_with(0)

        start()
        pane.press("C-c")
        ends_with(130)

        start()
        os.kill(pane.job, signal.SIGTERM)
        ends_with(128 + signal.SIGTERM)

        (tmp_path / "failing.py").write_text(FAILING)
        pane.start(sys.executable, tmp_path / "failing.py", fuse, *words)
        with fuse.open("w"):
            pane.wait("q quit")
        assert "countermon: internal error: ZeroDivisionError" in ends_with(3)

        start()
        job = pane.job
    eventually(lambda: not os.path.exists(f"/proc/{job}/exe"))  # it ends with its terminal
