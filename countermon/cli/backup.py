"""`countermon backup`: a consistent copy of the store, also while the daemon runs."""

import argparse
from contextlib import closing

from countermon.billing.output import log_warnings
from countermon.billing.period import Calendar
from countermon.cli import options
from countermon.config.state_dir import reader_state_dir
from countermon.errors import UserError
from countermon.store.backup import write_backup
from countermon.store.flush import Flush
from countermon.store.reader import StoreReader
from countermon.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=options.path, metavar="FILE", help="the copy; an earlier backup is replaced"
    )
    options.add_state_dir_option(parser)
    options.add_config_option(parser)


def run(args: argparse.Namespace) -> int:
    if str(args.file) == "-":
        raise UserError("a backup cannot go to standard output; name a file")
    place = args.state_dir or reader_state_dir(options.load_config(args))
    with closing(StoreReader(place)) as store:
        write_backup(store, args.file)
    until = Calendar(None).show(store.committed_ms)
    print(printable(f"{args.file}: the store of {store.host}, up to {until}"))
    if store.flush is Flush.NO_ANSWER:
        log_warnings([f"the daemon did not commit when asked, so the backup ends at {until}"])
    return 0
