"""Where large temporary files go."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    parent = os.environ.get("TMPDIR") or "/var/tmp"  # not /tmp, which is often memory
    with tempfile.TemporaryDirectory(prefix="countermon-", dir=parent) as folder:
        yield Path(folder).absolute()
