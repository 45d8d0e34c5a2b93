"""`countermon snmp-pass`: what snmpd runs for its pass_persist lines."""

import argparse
import os
import sys
import syslog

from countermon.cli import options
from countermon.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "snmpd starts this command. Add `includeFile /etc/countermon/snmpd-pass.conf` "
        "to snmpd.conf, and restart snmpd."
    )
    options.add_config_option(parser)
    options.add_daemon_options(parser)


def run(args: argparse.Namespace) -> int:
    from countermon.snmp_pass.columns import Columns
    from countermon.snmp_pass.protocol import serve

    # snmpd's user cannot read the secrets of the snmp section, and has no use for them.
    columns = Columns(lambda: options.load_config(args, with_snmp=False), _report)
    serve(sys.stdin.buffer, sys.stdout.buffer, columns.table)
    return 0


def _report(problem: str) -> None:
    # snmpd joins our stderr to the pipe that it reads answers from.
    if os.isatty(2) or not os.path.sameopenfile(1, 2):
        print(f"countermon: {printable(problem)}", file=sys.stderr)
    if not os.isatty(2):
        syslog.openlog("countermon-snmp-pass", syslog.LOG_PID, syslog.LOG_DAEMON)
        syslog.syslog(syslog.LOG_WARNING, printable(problem))
