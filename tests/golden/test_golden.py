"""What users and their programs see, against the files in `files/`.

Programs rely on these, so a file changes only to add something or to correct a wrong result.
`COUNTERMON_UPDATE_GOLDEN=1 pytest tests/golden` writes them anew; then read the diff.
"""

import argparse
import json
import os
import re
import time
from decimal import Decimal
from pathlib import Path

import pytest

from countermon import __version__
from countermon.cli.main import build_parser
from countermon.store.writer import StoreWriter
from tests.daemon.rig import SECOND, Rig
from tests.golden import scenario
from tests.rigs.needs import ROOT
from tests.store.rig import cli
from tests.web.rig import get, serving

FILES = Path(__file__).with_name("files")

FORMATS = {
    "metrics.txt": "text/plain",
    "openmetrics.txt": "application/openmetrics-text; version=1.0.0",
}
PROCESS_METRICS = [
    "process_cpu_seconds_total",
    "process_resident_memory_bytes",
    "process_open_fds",
    "process_max_fds",
    "process_start_time_seconds",
]

OFFLINE_COMMANDS = """
limits
limits --json
limits --width 36 --interval 1m --rate 10Gbit
limits --interval 5m --rate 600Mbit --json
analyze examples/simulated-netback.csv
analyze examples/simulated-netback.csv --json
analyze examples/simulated-netback.csv --interval 5m --max-rate 1Gbit --json
analyze tests/data/netback-2-queues.csv --interval 30s
analyze tests/data/linux-4.4-reconnects.csv --json
check-config etc/countermon.yml
limits --width 65
analyze absent.csv
check-config absent.yml
usage --state.dir absent
check --nagios --interval soon
"""

CHECK_COMMANDS = """
check --daemon
check --daemon --json
check --daemon --nagios
check --daemon web1 --interval 5m
check --daemon db1 --nagios
check --daemon nobody
check vif1.0 --duration 2s
check vif1.0 --duration 2s --json
check colo --json
"""

LONE_CHECK_COMMANDS = """
check
check --json
check vif1.0 --interval 10s --nagios
check db1
"""

STORE_COMMANDS = """
usage
usage --json
usage --csv
usage --by day --csv
usage web1 --by 5m --csv
usage db1 --by 5m
usage --by nic --json
usage --by host
usage --plans plans.csv
usage --plans plans.csv --json
usage --plans plans.csv --over 20% --csv
usage --from 2027-01-15T08:02 --to 2027-01-15T08:10 --csv
usage --by hour,host --csv
usage --plans plans.csv --by customer --csv
usage --strict
usage nobody
events
events --json
events web1 nobody --csv
"""


def compare(name, text, parse=str.splitlines):
    if os.environ.get("COUNTERMON_UPDATE_GOLDEN"):
        # Lines that mean the same keep their form and place, so that the diff shows only changes.
        old = (FILES / name).read_text().splitlines(keepends=True) if parse is parse_metrics else []
        new = {parse(line)[0]: line for line in text.splitlines(keepends=True)} if old else {}
        kept = [line for line in old if new.pop(parse(line)[0], None)]
        (FILES / name).write_text("".join([*kept, *new.values()]) if old else text)
    assert parse(text) == parse((FILES / name).read_text())


def transcript(commands, *flags):
    parts = []
    for command in commands.strip().splitlines():
        code, out, err = cli(*command.split(), *flags)
        errors = "".join(f"[stderr] {line}\n" for line in err.splitlines())
        parts.append(f"$ countermon {command}\n{out}{errors}[exit {code}]\n")
    return "\n".join(parts)


def our_lines(exposition):
    lines = exposition.replace(__version__, "VERSION").splitlines(keepends=True)
    return "".join(line for line in lines if re.match("(# [A-Z]+ )?countermon_|# EOF", line))


def parse_metrics(text):
    """Without floats, so that a lost digit shows. The order of lines and labels is free."""
    parsed = []
    for line in text.splitlines():
        if sample := re.fullmatch(r"(\w+)(\{.*\})? (\S+)", line):
            labels = sorted(re.findall(r'\w+="(?:\\.|[^"])*"', sample[2] or ""))
            value = sample[3] if "_bytes" in sample[1] else Decimal(sample[3]).normalize()
            line = f"{sample[1]} {labels} {value}"
        parsed.append(line)
    return sorted(parsed)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    made = Rig(tmp_path, monkeypatch)
    monkeypatch.setattr(time, "time", lambda: made.wall_ns / SECOND)
    monkeypatch.setattr(StoreWriter.__init__, "__defaults__", (time.time,))
    monkeypatch.chdir(tmp_path)
    yield made
    if made.engine:
        made.kill()


def anonymous(text, rig):
    text = text.replace(rig.boot_id, "BOOT_ID").replace(str(rig.folder), "FOLDER")
    return re.sub(r'("epoch": ?)"\w+"', r'\1"EPOCH"', text.replace(__version__, "VERSION"))


def watch(host, monkeypatch):
    """Makes `check` spend its time on the host's clock. Gives its flags."""
    rig = host.rig

    def sleep(seconds):
        if seconds:
            host.move(seconds)
            rig.wait(seconds)

    monkeypatch.setattr(time, "sleep", sleep)
    (rig.folder / "check.yml").write_text("sysfs: sys\nguests: {mapping_file: mapping}\n")
    return "--config.file=check.yml"


def test_the_routes(rig):
    scenario.eventful_traffic(rig)
    with serving(rig.engine) as server:
        for name, accept in FORMATS.items():
            text = get(server, headers={"Accept": accept}).body.decode()
            compare(name, our_lines(text), parse_metrics)
            assert all(f"\n{metric} " in text for metric in PROCESS_METRICS)
        for name, path in {
            "api-interfaces.json": "/api/v1/interfaces",
            "api-interfaces-5m.json": "/api/v1/interfaces?name=web1&interval=5m",
            "api-totals.json": "/api/v1/totals",
        }.items():
            document = json.loads(get(server, path).body)
            compare(name, anonymous(json.dumps(document, indent=1), rig) + "\n")


def test_byte_counts_keep_all_their_digits(rig):
    scenario.huge_counts(rig)
    with serving(rig.engine) as server:
        text = get(server).body.decode()
    assert text.count(f" {8 * scenario.BEYOND_A_FLOAT // 7}\n") == 4
    compare("metrics-huge.txt", our_lines(text), parse_metrics)


def test_check_beside_a_daemon(rig, monkeypatch):
    config = watch(scenario.eventful_traffic(rig), monkeypatch)
    with serving(rig.engine) as server:
        address = f"--web.listen-address=127.0.0.1:{server.address[1]}"
        compare("check-daemon.txt", transcript(CHECK_COMMANDS, config, address))


def test_check_alone(rig, monkeypatch):
    config = watch(scenario.Host(rig), monkeypatch)
    # Were it netback's, this wide counter would settle the width of the others.
    (rig.tree.net / "vif2.0/device").mkdir()
    (rig.tree.net / "vif2.0/device/driver").symlink_to("tun")
    with serving() as server:
        address = f"--web.listen-address=127.0.0.1:{server.address[1]}"
    compare("check.txt", transcript(LONE_CHECK_COMMANDS, config, address))


def test_reports_from_the_store(rig):
    scenario.eventful_traffic(rig)
    rig.stop()
    Path("plans.csv").write_text(scenario.PLANS)
    text = transcript(STORE_COMMANDS, "--state.dir=state", "--timezone=UTC")
    compare("store.txt", anonymous(text, rig))


def test_commands_that_need_no_daemon(monkeypatch):
    monkeypatch.chdir(ROOT)
    compare("offline.txt", transcript(OFFLINE_COMMANDS))


def test_the_flags():
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    lines = [
        f"{name} {'/'.join(action.option_strings) or action.metavar}: nargs={action.nargs} "
        f"repeats={isinstance(action, argparse._AppendAction)} choices={action.choices}\n"
        for name, parser in commands.choices.items()
        for action in parser._actions
    ]
    compare("flags.txt", "".join(sorted(lines)))
