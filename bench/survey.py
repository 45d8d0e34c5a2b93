"""How long a survey of many hosts takes, beside a survey of one.

    python -m bench.survey [--hosts 50] [--interfaces 20]

Needs root and snmpd. Each host is a real snmpd of its own, on the same real interfaces, which all
move. One more host never answers.
"""

import argparse
import json
import resource
import socket
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bench.snmp import busy_interfaces
from tests.rigs.network import Host
from tests.rigs.processes import countermon
from tests.rigs.snmpd import V2, V3, Snmpd

MOST_RATIO = 1.3


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed_survey(host: Any, auth_file: Path, addresses: list[str]) -> tuple[float, Counter[str]]:
    started, cpu_before = time.monotonic(), cpu_seconds()
    flags = "--json", "--snmp.auth-file", auth_file
    done = countermon("survey", *flags, *addresses, prefix=host.dom0.prefix)
    seconds, cpu = time.monotonic() - started, cpu_seconds() - cpu_before
    verdicts = Counter(each["verdict"] for each in json.loads(done.stdout)["hosts"])
    print(f"{auth_file.stem}: {seconds:.1f} s, {cpu:.1f} s of CPU, {dict(verdicts)}")
    return seconds, verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=50)
    parser.add_argument("--interfaces", type=int, default=20)
    args = parser.parse_args()
    passed = True
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        host = stack.enter_context(Host())
        stack.enter_context(busy_interfaces(host, args.interfaces))
        with host.dom0.entered():
            silent = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            silent.bind(("127.0.0.1", 0))
            line = "sysDescr Linux xen 4.19.0+1 #1 SMP x86_64"
            addresses = [  # in the namespace, so that each finds a port that is free there
                stack.enter_context(Snmpd(folder / str(n), line, namespace=host.dom0)).address
                for n in range(args.hosts)
            ]
        dead = f"127.0.0.1:{silent.getsockname()[1]}"
        for name, auth in (("v2c", V2), ("v3", V3)):
            auth_file = folder / f"{name}.yml"
            auth_file.write_text(json.dumps(auth))
            one, _ = timed_survey(host, auth_file, addresses[:1])
            many, verdicts = timed_survey(host, auth_file, [dead, *addresses])
            print(f"{name}: {args.hosts} hosts and a dead one take {many / one:.2f} times as long")
            passed &= many <= MOST_RATIO * one and verdicts == {"healthy": args.hosts, "unknown": 1}
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
