import argparse
import subprocess

from countermon.cli.main import build_parser
from countermon.cli.parser import _Store
from tests.rigs.processes import COUNTERMON
from tests.store.rig import cli


def test_a_repeated_flag_keeps_its_last_value_and_warns_once():
    code, out, err = cli(
        "limits", "--interval", "1m", "--interval=2m", "--interval", "5m", "--json"
    )
    assert (code, out) == cli("limits", "--interval=5m", "--json")[:2]
    assert err == "countermon: --interval is given more than once; the last one counts\n"
    assert "--json is given more" in cli("limits", "--json", "--json").err


def test_every_flag_of_every_command_adds_up_or_warns():
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    kinds = _Store, argparse._AppendAction, argparse._HelpAction
    actions = [action for parser in commands.choices.values() for action in parser._actions]
    assert [action for action in actions if not isinstance(action, kinds)] == []


def test_snmpd_never_reads_the_warning_as_an_answer():
    command = [*COUNTERMON, "snmp-pass", *["--web.listen-address=127.0.0.1:1"] * 2]
    done = subprocess.run(
        command, input=b"PING\n", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True
    )
    assert done.stdout == b"PONG\n"
