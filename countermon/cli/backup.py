"""`countermon backup`: a consistent copy of each store, also while its daemon runs."""

import argparse
import logging
import re
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from countermon.billing.output import log_warnings
from countermon.billing.period import Calendar
from countermon.cli import options
from countermon.cli.store_options import add_store_options, named_stores
from countermon.errors import UserError
from countermon.store.backup import write_backup
from countermon.store.flush import Flush
from countermon.store.reader import StoreReader
from countermon.text import printable
from countermon.web.address import DaemonUrl

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=options.path,
        metavar="FILE",
        help="the copy, or with several hosts their folder; an earlier backup is replaced",
    )
    add_store_options(parser)


def run(args: argparse.Namespace) -> int:
    if str(args.file) == "-":
        raise UserError("a backup cannot go to standard output; name a file")
    paths, urls = named_stores(args)
    if len(paths) > 1 and not urls and not args.file.is_dir():
        log.warning("--state.dir is given more than once; the last one counts")
        del paths[:-1]
    places: list[Path | DaemonUrl] = [*paths, *urls]
    if len(places) > 1 or (urls and args.file.is_dir()):
        _back_up_each(places, args.file)
    else:
        _back_up(places[0], args.file)
    return 0


def _back_up_each(places: Sequence[Path | DaemonUrl], folder: Path) -> None:
    """One host's failure does not cost the others their backups."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is not a folder, which the backups of several hosts need")
    folder.mkdir(exist_ok=True)
    owners: dict[str, Path | DaemonUrl] = {}
    problems = []
    for place in places:
        try:
            name = _file_name(place)
            if (owner := owners.setdefault(name, place)) != place:
                raise UserError(f"{place} would replace {name}, the backup of {owner}")
            _back_up(place, folder / name)
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise UserError(f"{len(problems)} of {len(places)} backups failed: {'; '.join(problems)}")


def _file_name(place: Path | DaemonUrl) -> str:
    """By the URL, so that what one daemon calls itself cannot replace another's backup."""
    if isinstance(place, Path):
        with closing(StoreReader(place)) as store:
            name = store.host
    else:
        name = str(place).partition("://")[2]
    return re.sub(r"[^\w.-]+", "_", name).strip("_.-") + ".db"


def _back_up(place: Path | DaemonUrl, file: Path) -> None:
    if isinstance(place, Path):
        with closing(StoreReader(place)) as store:
            _write(store, file, is_stale=store.flush is Flush.NO_ANSWER)
        return
    from countermon.web.remote import download  # TLS takes a while to load

    try:
        scratch = tempfile.TemporaryDirectory(prefix=".countermon-", dir=file.parent)
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}") from None
    with scratch as folder:
        copy = Path(folder, "download")
        is_stale = download(place, "/api/v1/backup", "", copy).has_warnings
        with closing(StoreReader(copy, str(place))) as store:
            _write(store, file, is_stale=is_stale)


def _write(store: StoreReader, file: Path, *, is_stale: bool) -> None:
    write_backup(store, file)
    until = Calendar(None).show(store.committed_ms)
    print(printable(f"{file}: the store of {store.host}, up to {until}"))
    if is_stale:
        log_warnings([f"the daemon did not commit when asked, so the backup ends at {until}"])
