"""The child's side of report_process.py: it limits itself, and then runs one command."""

import io
import os
import resource
import signal
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from countermon import logs
from countermon.cli.parser import Parser, repeated_flags
from countermon.errors import ArgumentError, UserError
from countermon.report_process import Exit
from countermon.text import printable

LOWEST_PRIORITY = 19
KILL_FIRST = "1000"


def main(arguments: list[str], seconds: int, output_bytes: int, memory_bytes: int) -> int:
    _limit_self(seconds, output_bytes, memory_bytes)
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        command = import_module(f"countermon.cli.{arguments[0]}")
        parser = Parser(prog=f"countermon {arguments[0]}", allow_abbrev=False)
        command.add_arguments(parser)
        args = parser.parse_args(arguments[1:])
        args.command = arguments[0]
        if repeated := repeated_flags(args):
            raise ArgumentError(f"{repeated[0]} is given more than once")
        with logs.for_command():
            code: int = command.run(args)
        sys.stdout.flush()
        return code
    except MemoryError:
        return Exit.OUT_OF_MEMORY
    except Exception as error:
        known = isinstance(error, UserError | OSError)
        print(printable(str(error) if known else f"internal error: {error!r}"), file=sys.stderr)
        sys.stderr.flush()
        os._exit(Exit.BAD_ARGUMENT if isinstance(error, ArgumentError) else Exit.ERROR)


def _limit_self(seconds: int, output_bytes: int, memory_bytes: int) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # the daemon blocks those that stop it
    signal.signal(signal.SIGXFSZ, lambda *_: os._exit(Exit.TOO_LARGE))  # SQLite hides the cause
    signal.alarm(seconds)  # in case the daemon is no longer there to end it
    for kind, most in ((resource.RLIMIT_FSIZE, output_bytes), (resource.RLIMIT_AS, memory_bytes)):
        present, hard = resource.getrlimit(kind)
        if present == resource.RLIM_INFINITY or most < present:
            resource.prlimit(0, kind, (most, hard))  # the unit forbids setrlimit
    with suppress(PermissionError):  # the administrator's own unit may forbid it
        os.setpriority(os.PRIO_PROCESS, 0, LOWEST_PRIORITY)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(KILL_FIRST)
