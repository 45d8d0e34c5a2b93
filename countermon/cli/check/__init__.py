"""`countermon check`: watch interfaces for a moment, and judge a polling interval."""

import argparse

from countermon.cli import options
from countermon.cli.check import snmp
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError

DEFAULT_INTERVAL_NS = 300 * SECOND_NS
DEFAULT_DURATION_NS = 10 * SECOND_NS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="IFACE", help="interfaces or guests (default: every interface)"
    )
    parser.add_argument(
        "--interval",
        type=options.duration,
        metavar="DURATION",
        help="the polling interval to judge (default: 5m)",
    )
    parser.add_argument(
        "--duration",
        type=options.duration,
        metavar="DURATION",
        help="how long to watch (default: 10s)",
    )
    options.add_max_rate_option(parser)
    options.add_sysfs_option(parser)
    options.add_config_option(parser)
    snmp.add_arguments(parser)
    parser.add_argument(
        "--record", type=options.path, metavar="FILE", help="save the readings for `analyze`"
    )
    parser.add_argument(
        "--daemon", action="store_true", help="judge the running daemon's own accounting, at once"
    )
    options.add_daemon_options(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the report as JSON")
    form.add_argument("--nagios", action="store_true", help="print a Nagios plugin's result")


def run(args: argparse.Namespace) -> int:
    from countermon.cli.check import daemon, watch
    from countermon.report.output import emit

    if args.daemon and (args.snmp or args.record):
        raise UserError("--daemon watches nothing itself, so it takes neither --snmp nor --record")
    config = options.load_config(args)
    if args.daemon:
        found = daemon.audit(config, args.names, args.interval)
    else:
        args.interval = args.interval or DEFAULT_INTERVAL_NS
        args.duration = args.duration or DEFAULT_DURATION_NS
        found = watch.diagnose(args, config)
    return emit(
        found.interfaces,
        as_json=args.json,
        nagios=args.nagios,
        in_full=bool(args.names),
        overall=found.overall,
        subject="daemon" if args.daemon else "agents",
        hosts=found.hosts,
    )
