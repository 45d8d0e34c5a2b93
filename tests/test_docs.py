"""The manual names everything that there is, and links only to what there is."""

import argparse
import json
import re

import pytest

from countermon.cli.main import COMMANDS, build_parser
from countermon.metrics import rows
from tests.rigs.needs import ROOT
from tests.rigs.processes import countermon

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGE_OF_COMMAND = {
    "run": "configuration",
    "check": "commands",
    "survey": "hosts",
    "analyze": "logs",
    "audit": "audit",
    "limits": "commands",
    "usage": "billing",
    "statement": "statement",
    "events": "billing",
    "backup": "billing",
    "top": "top",
    "snmp-pass": "existing-graphs",
    "check-config": "configuration",
}


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def test_the_metrics_page_lists_every_metric_and_no_other():
    listed = re.findall(r"`(countermon_\w+)`", page("metrics"))
    spelled_out = {name.replace("DIR", way) for name in listed for way in ("receive", "transmit")}
    row_types = [kind for name, kind in vars(rows).items() if re.fullmatch(r"\w+Row", name)]
    assert spelled_out == {family.name for kind in row_types for family in rows.families_of(kind)}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_on_its_commands_page(command):
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    flags = set(commands.choices[command]._option_string_actions) - {"-h", "--help"}
    assert flags <= set(re.findall(r"--[a-z][a-z.-]*[a-z]", page(PAGE_OF_COMMAND[command])))
    assert f"`{command}`" in page("commands")


def test_every_key_of_the_report_is_explained():
    done = countermon("analyze", ROOT / "examples/simulated-netback.csv", "--json")
    (entry,) = json.loads(done.stdout)["interfaces"]
    assert {*entry, *entry["rx_bytes"]} <= set(re.findall(r"`(\w+)`", page("commands")))


@pytest.mark.parametrize("source", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(source):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source.read_text()):
        target = source.parent / path if path else source
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_file_that_the_architecture_names_exists():
    paths = re.findall(r"`([a-z_/]+(?:\.py|/))`", page("architecture"))
    assert len(paths) > 30
    missing = [p for p in paths if not ((ROOT / "countermon" / p).exists() or (ROOT / p).exists())]
    assert missing == []
