"""Finds the graphs in files and folders. A file's content says what kind it is."""

import gzip
import io
import os
import subprocess
import zlib
from collections.abc import Callable, Iterable
from typing import Any

from countermon.errors import UserError
from countermon.history.graphs.graph import Graph
from countermon.history.graphs.mrtg import read_log
from countermon.history.graphs.rrd_dump import read_dump
from countermon.text import decode_file

SUFFIXES = (".rrd", ".xml", ".xml.gz", ".log", ".log.gz")
"""What is read in a folder."""

MAX_BYTES = 256 * 1024 * 1024
"""Of text. The dump of a LibreNMS port has about 11 MB."""

MAX_RRD_BYTES = MAX_BYTES // 8
RRDTOOL_SECONDS = 120
RRD_MAGIC, GZIP_MAGIC = b"RRD\0", b"\x1f\x8b"

NO_RRDTOOL = (
    "RRD files need rrdtool, which is not on the PATH; install it, or run "
    "`rrdtool dump FILE.rrd > FILE.xml` where they were written, and audit the dumps"
)


def find_files(paths: Iterable[str], on_error: Callable[[str, str], None]) -> list[str]:
    """Each file once, though several paths or links lead to it."""
    found = []
    for path in paths:
        if not os.path.isdir(path):
            found.append(path)
            continue
        walk = os.walk(path, onerror=lambda error: on_error(error.filename, str(error.strerror)))
        inside = (os.path.join(folder, name) for folder, _, names in walk for name in names)
        found += sorted(
            file
            for file in inside
            # A broken link is worth a message, but a pipe would never end.
            if file.lower().endswith(SUFFIXES)
            and (os.path.isfile(file) or not os.path.exists(file))
        )
    first_names: dict[str, str] = {}
    for file in found:
        first_names.setdefault(os.path.realpath(file), file)
    return list(first_names.values())


def read_graphs(path: str) -> list[Graph]:
    """`-` is standard input. The error does not name the file."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            is_rrd = file.peek(len(RRD_MAGIC)).startswith(RRD_MAGIC)
            source: Any = gzip.open(file) if file.peek(2).startswith(GZIP_MAGIC) else file  # noqa: SIM115
            data = _dump(path) if is_rrd else source.read(MAX_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise UserError("the gzip data is damaged or cut short") from None
    except OSError as error:
        raise UserError(error.strerror) from None
    if len(data) > MAX_BYTES:
        raise UserError(f"it has over {MAX_BYTES >> 20} MiB of text")
    text = decode_file(io.BytesIO(data), "replace", newline=None).read()
    if text.lstrip().startswith("<"):
        return read_dump(path, text)
    return read_log(path, io.StringIO(text))


def _dump(path: str) -> bytes:
    if not os.path.isfile(path):
        raise UserError("rrdtool cannot read a pipe; pass it through `rrdtool dump` first")
    if os.path.getsize(path) > MAX_RRD_BYTES:
        raise UserError(f"it is an RRD file of over {MAX_RRD_BYTES >> 20} MiB")
    # Given rrdcached's address, rrdtool would have it write to the file.
    environment = {**os.environ, "LC_ALL": "C"}
    environment.pop("RRDCACHED_ADDRESS", None)
    command = ["rrdtool", "dump", os.path.abspath(path)]
    try:
        done = subprocess.run(
            command, capture_output=True, env=environment, timeout=RRDTOOL_SECONDS
        )
    except FileNotFoundError:
        raise UserError(NO_RRDTOOL) from None
    except subprocess.TimeoutExpired:
        raise UserError(f"rrdtool did not read it in {RRDTOOL_SECONDS} s") from None
    problem = done.stderr.decode(errors="replace").strip().removeprefix("ERROR: ")
    if "architecture" in problem:
        raise UserError(
            "it was written on another architecture, so rrdtool refuses it here; run "
            "`rrdtool dump FILE.rrd > FILE.xml` on a machine of that kind, and audit the dump"
        )
    if done.returncode:
        raise UserError(f"rrdtool cannot read it: {problem[:200] or 'it crashed'}")
    return done.stdout
