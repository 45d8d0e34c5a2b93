"""What an open `countermon top` adds to dom0's load, on real interfaces.

    python -m bench.top [--interfaces 1000] [--seconds 320] [--warm-up 0]

Needs root and tmux. Two daemons run side by side, and `top` asks one of them, so the difference is
what it costs the daemon, the child process for usage included. A second `top` has no daemon.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bench.dom0 import dom0
from bench.process_cost import cpu_seconds, resident_bytes
from tests.rigs.needs import COUNTERMON
from tests.rigs.processes import eventually, fetch, running
from tests.rigs.tmux import terminal

ALONE, ASKED, NOBODY = 19232, 19233, 19234
WINDOW_SECONDS = 320
"""Holds one request for usage."""


def with_children(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return cpu_seconds(pid) + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def measure(interfaces: int, seconds: int, warm_up: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        namespace = stack.enter_context(dom0(interfaces, interfaces, folder / "mapping"))
        (folder / "countermon.yml").write_text(f"guests: {{mapping_file: {folder}/mapping}}\n")

        def command(name: str, port: int) -> list[str]:
            flags = [
                f"--config.file={folder}/countermon.yml",
                f"--web.listen-address=127.0.0.1:{port}",
            ]
            return [*namespace.prefix, *COUNTERMON, name, *flags]

        pids = {}
        for name, port in (("daemon, alone", ALONE), ("daemon, asked by top", ASKED)):
            run = [*command("run", port), f"--state.dir={folder}/{port}"]
            pids[name] = stack.enter_context(running(run, stderr=subprocess.DEVNULL)).pid
            with namespace.entered():
                eventually(lambda port=port: fetch(f"http://127.0.0.1:{port}/-/ready"), 120)
        for name, port, sign in (
            ("top", ASKED, "usage as of"),
            ("top, no daemon", NOBODY, "sending"),
        ):
            (folder / name).mkdir()
            pane = stack.enter_context(terminal(folder / name, 120, 50))
            pane.start(*command("top", port))
            pane.wait(sign)
            pids[name] = pane.job
        time.sleep(warm_up)
        before, started = {name: with_children(pid) for name, pid in pids.items()}, time.monotonic()
        time.sleep(seconds)
        elapsed = time.monotonic() - started
        shares = {name: (with_children(pid) - before[name]) / elapsed for name, pid in pids.items()}
        print(f"\n{interfaces} guests, all busy{'CPU ms/s':>20}{'MiB':>13}")
        for name, share in shares.items():
            ratio, memory = share / shares["daemon, alone"], resident_bytes(pids[name]) / 2**20
            print(f"{name:28}{share * 1000:10.1f} {ratio:6.2f}x{memory:7.0f}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--interfaces", type=int, nargs="+", default=[1000])
    parser.add_argument("--seconds", type=int, default=WINDOW_SECONDS)
    parser.add_argument("--warm-up", type=int, default=0, help="1200 s fill the rate history")
    args = parser.parse_args()
    if os.geteuid() or not all(map(shutil.which, ("ip", "tmux"))):
        print("This needs root, ip and tmux.", file=sys.stderr)
        return 1
    for interfaces in args.interfaces:
        measure(interfaces, args.seconds, args.warm_up)
    return 0


if __name__ == "__main__":
    sys.exit(main())
