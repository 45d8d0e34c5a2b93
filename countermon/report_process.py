"""Runs one report command for the daemon, in a child process with limits and a low priority.

A thread would share the interpreter's lock and the memory with the poll, and could not be stopped.
The child's side is cli/limited.py.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from countermon.errors import ArgumentError, UserError
from countermon.scratch import scratch_folder

MIB = 2**20
OUTPUT = "output"
"""The file that a command may write, in place of printing."""

PLANS = "plans_file"
"""The child's copy of them. Its messages then name the config's key, and no path of the host."""

DISK_SHARE = 1 / 3
"""Of the free space, for one output. Two reports at once must leave room for the store."""

_MAX_MESSAGE_BYTES = MIB
_START = (
    # The daemon's own path, since the Debian package's launcher has added to it.
    "import json, sys; job = json.load(sys.stdin); sys.path[:] = job.pop('path'); "
    "from countermon.cli.limited import main; sys.exit(main(**job))"
)


class Limits(NamedTuple):
    """The defaults hold a year of 1000 guests several times over, and a month of them by day."""

    seconds: int = 120
    output_bytes: int = 64 * MIB
    memory_bytes: int = 1024 * MIB  # of address space


class Exit(IntEnum):
    """How the child fails. A command's own codes are lower."""

    ERROR = 3
    BAD_ARGUMENT = 4
    TOO_LARGE = 5
    OUT_OF_MEMORY = 6


class LimitExceeded(UserError):
    """The same question would fail again; a smaller one may not."""


class Output:
    """What a command wrote, in a file with no name. It is freed by `close` or with this object."""

    def __init__(self, path: Path, exit_code: int, warnings: list[str]) -> None:
        self.exit_code, self.warnings = exit_code, warnings
        self._descriptor = os.open(path, os.O_RDONLY)
        self._free = weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size
        self.on_close: Callable[[], None] = lambda: None

    def close(self) -> None:
        self._free()
        self.on_close()

    def read(self, start: int = 0, count: int | None = None) -> bytes:
        return os.pread(self._descriptor, self.size if count is None else count, start)


def run_report(
    arguments: Sequence[str],
    limits: Limits = Limits(),  # noqa: B008
    plans: bytes | None = None,
) -> Output:
    """Runs `countermon ARGUMENTS` and waits for it. Any thread may call this.

    The output is what it prints, or what it writes to the file `OUTPUT`.
    Raises UserError with the command's message: ArgumentError or LimitExceeded where they apply.
    """
    try:
        with scratch_folder() as folder:
            if plans is not None:
                (folder / PLANS).write_bytes(plans)
                arguments = [arguments[0], f"--plans={PLANS}", *arguments[1:]]
            room = int(shutil.disk_usage(folder).free * DISK_SHARE)
            allowed = limits._replace(output_bytes=min(limits.output_bytes, room))
            code, messages = _run(arguments, allowed, folder)
            if 0 <= code < Exit.ERROR:
                return Output(folder / OUTPUT, code, messages)
    except OSError as error:
        raise UserError(f"cannot run a report: {error}") from None
    if code == Exit.TOO_LARGE and allowed != limits:
        raise UserError(f"{folder.parent} has too little free space for the report")
    raise _failure(code, messages, limits)


def _run(arguments: Sequence[str], limits: Limits, folder: Path) -> tuple[int, list[str]]:
    job = {
        "path": [os.path.abspath(entry) for entry in sys.path],
        "arguments": list(arguments),
        **limits._asdict(),
    }
    with (folder / OUTPUT).open("wb") as output, (folder / "messages").open("w+b") as messages:
        try:
            code = subprocess.run(
                [sys.executable, "-IB" if sys.dont_write_bytecode else "-I", "-c", _START],
                input=json.dumps(job).encode(),  # on a command line, `ps` would show the names
                stdout=output,
                stderr=messages,
                cwd=folder,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                timeout=limits.seconds,
            ).returncode
        except subprocess.TimeoutExpired:
            code = -signal.SIGALRM
        messages.seek(0)
        lines = messages.read(_MAX_MESSAGE_BYTES).decode(errors="replace").splitlines()
    if code == 1 and not all(line.startswith("countermon: ") for line in lines):
        code = Exit.ERROR  # Python's own 1, as when an upgrade has removed a module
    return code, [line.removeprefix("countermon: ").removeprefix("warning: ") for line in lines]


def _failure(code: int, messages: list[str], limits: Limits) -> UserError:
    exceeded = {
        -signal.SIGALRM: f"{limits.seconds} s",
        Exit.TOO_LARGE: f"{limits.output_bytes / MIB:g} MiB of output",
        Exit.OUT_OF_MEMORY: f"{limits.memory_bytes / MIB:g} MiB of memory",
    }
    if code in exceeded:
        return LimitExceeded(f"the report needs more than the limit of {exceeded[code]}")
    if code < 0 or not messages:
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return UserError(f"the report's process ended early ({cause})")
    return (ArgumentError if code == Exit.BAD_ARGUMENT else UserError)(messages[-1])
