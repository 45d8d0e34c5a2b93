"""The `countermon` command: picks a subcommand, and turns errors into one line.

A command's module has `add_arguments(parser)` and `run(args) -> int`. Only the chosen
one is imported, so that `--help` and `limits` start at once.
"""

import argparse
import io
import logging
import os
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from importlib import import_module
from typing import TextIO

from countermon import __version__, logs
from countermon.cli.parser import Parser, repeated_flags
from countermon.errors import UserError
from countermon.text import printable

log = logging.getLogger(__name__)

COULD_NOT_TELL = 3
"""The exit code of every error. Nagios would read argparse's 2 as critical."""

INTERRUPTED = 130
BROKEN_PIPE = 141

COMMANDS = {
    "run": "poll the counters and serve corrected totals",
    "check": "diagnose interfaces or guests",
    "top": "show who is using the link, as a live table",
    "survey": "find which hosts of a fleet have the fault, over SNMP",
    "analyze": "diagnose a log of recorded readings",
    "audit": "find lost wraps in the history of Prometheus, Cacti or MRTG",
    "limits": "show the rates at which a counter wraps",
    "usage": "show each guest's traffic for a period",
    "statement": "write a guest's or a customer's traffic as a page to hand over",
    "events": "list resets, rejected readings, gaps and width findings",
    "backup": "copy the store, also while the daemon runs",
    "snmp-pass": "serve corrected ifHC counters through snmpd",
    "check-config": "validate a config file",
}


def build_parser(commands: Collection[str] = COMMANDS) -> argparse.ArgumentParser:
    """The parser, with the arguments of `commands` filled in."""
    parser = Parser(
        prog="countermon",
        description="Tells how much traffic each Xen guest really moved.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"countermon {__version__}")
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = choices.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in commands:
            module = import_module(f"countermon.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    finally:
        _drop_unwritten_output()


def _run(argv: Sequence[str]) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start idle threads
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if sys.stdout is None and argv[:1] not in (["run"], ["backup"]):
            raise UserError("standard output is closed")
        args = build_parser(argv[:1]).parse_args(argv)
        run: Callable[[argparse.Namespace], int] = args.run
        with logs.for_command():
            if "open_log" in args:  # a command whose stderr is no place for warnings
                args.open_log()
            for flag in repeated_flags(args):
                log.warning("%s is given more than once; the last one counts", flag)
            code = run(args)
        if sys.stdout:
            sys.stdout.flush()
        return code
    except BrokenPipeError:
        return BROKEN_PIPE
    except KeyboardInterrupt:
        return INTERRUPTED
    except (UserError, OSError) as error:
        problem = str(error)
    except Exception as error:
        if os.environ.get("COUNTERMON_TRACEBACK"):
            raise
        problem = f"internal error: {error!r} (COUNTERMON_TRACEBACK=1 shows where)"
    if "--nagios" in argv:
        _try_to_print(f"COUNTERMON UNKNOWN - {printable(problem).replace('|', '/')}", sys.stdout)
    else:
        _try_to_print(f"countermon: {printable(problem)}", sys.stderr)
    return COULD_NOT_TELL


def _try_to_print(line: str, stream: TextIO | None) -> None:
    if stream:  # `print` would take None for standard output
        with suppress(OSError):
            print(line, file=stream)


def _drop_unwritten_output() -> None:
    """Python would try to flush it again on its way out, and exit 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
