"""Writes a snapshot of the store. Only the daemon runs this, for /api/v1/snapshot."""

import argparse
from contextlib import closing

from countermon.cli import options
from countermon.store.reader import StoreReader
from countermon.store.snapshot import EVERY_DAY, write_snapshot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=options.path)
    parser.add_argument("--from-day", type=int, default=EVERY_DAY.start)
    parser.add_argument("--to-day", type=int, default=EVERY_DAY.stop)
    options.add_state_dir_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(StoreReader(args.state_dir)) as store:
        write_snapshot(store, range(args.from_day, args.to_day), args.file)
    return 0
