"""The usual process metrics. Importing prometheus_client for them would cost 8 MiB."""

import os
import resource
import time
from pathlib import Path

_STARTED = time.time()


def process_values() -> tuple[float | None, ...]:
    """In the order of the `process_` families; None for what /proc does not give."""
    resident = descriptors = None
    try:
        resident = int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize()
        descriptors = len(os.listdir("/proc/self/fd")) - 1  # less the one that lists them
    except OSError:
        pass
    most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return time.process_time(), resident, descriptors, most_descriptors, _STARTED
