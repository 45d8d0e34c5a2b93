"""`countermon check-config`: read what `run` would read, and say what it means."""

import argparse
import logging
from typing import TYPE_CHECKING

from countermon.cli import options
from countermon.errors import UserError
from countermon.text import printable
from countermon.units import format_duration

if TYPE_CHECKING:
    from countermon.config.model import Config

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        type=options.path,
        metavar="FILE",
        help=f"the file to check (default: {options.DEFAULT_CONFIG_FILE})",
    )
    # The same flags as `run`, so that its command line can be checked as it stands.
    options.add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.file and args.config_file:
        raise UserError("name the file once, with or without --config.file")
    args.config_file = args.file or args.config_file
    config = options.load_config(args, with_snmp=True)
    if config.web_config_file:
        from countermon.web.tls import load_web_config

        load_web_config(config.web_config_file)
    if config.plans_file:
        from countermon.daemon.plans import read_checked

        for warning in read_checked(config.plans_file)[1]:
            log.warning("warning: %s", warning)
    if config.sysfs and not (config.sysfs / "class" / "net").is_dir():
        raise UserError(f"sysfs: {config.sysfs} has no class/net; name a tree that stands for /sys")
    if file := options.config_file(args):
        print(printable(f"{file} is valid: {_summary(config)}"))
    else:
        print(f"{options.DEFAULT_CONFIG_FILE} is absent, so the defaults apply: {_summary(config)}")
    for path in filter(None, (config.web_config_file, config.plans_file)):
        print(printable(f"{path} is valid"))
    return 0


def _summary(config: "Config") -> str:
    host, port = config.listen_address
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    targets = len(config.snmp.targets)
    return (
        f"polls every {format_duration(config.interval_ns / 1e9)}, listens on {address}, "
        f"{targets} SNMP target{'' if targets == 1 else 's'}"
    )
