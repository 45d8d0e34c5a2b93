"""`countermon snmp-pass`: what snmpd runs for its pass_persist lines."""

import argparse
import sys

from countermon import logs
from countermon.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "snmpd starts this command. Add `includeFile /etc/countermon/snmpd-pass.conf` "
        "to snmpd.conf, and restart snmpd."
    )
    options.add_config_option(parser)
    options.add_daemon_options(parser)
    parser.set_defaults(open_log=logs.for_snmpd)


def run(args: argparse.Namespace) -> int:
    from countermon.snmp_pass.columns import Columns
    from countermon.snmp_pass.protocol import serve

    # snmpd's user cannot read the secrets of the snmp section, and has no use for them.
    columns = Columns(lambda: options.load_config(args, with_snmp=False))
    serve(sys.stdin.buffer, sys.stdout.buffer, columns.table)
    return 0
