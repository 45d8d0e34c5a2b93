"""Exit codes and output when a stream is full or closed."""

import shlex
import subprocess

import pytest

from tests.rigs import needs
from tests.store.rig import MARCH, span, write


def shell(arguments, cwd):
    command = f"{shlex.join(needs.COUNTERMON)} {arguments}"
    return subprocess.run(["sh", "-c", command], capture_output=True, text=True, cwd=cwd)


@pytest.mark.parametrize(
    "arguments",
    [
        "limits --width 65 2>/dev/full",
        "limits --width 65 2>&-",
        "limits --width 65 >&- 2>&-",
        "check --nagios --interval soon >/dev/full",
        "check --nagios --interval soon >&-",
        "limits >/dev/full",
        "limits >/dev/full 2>/dev/full",
        "limits >&-",
    ],
)
def test_an_error_that_cannot_be_printed_still_exits_3(tmp_path, arguments):
    done = shell(arguments, tmp_path)
    assert (done.returncode, done.stdout) == (3, "")
    assert "Traceback" not in done.stderr and "internal" not in done.stderr


@pytest.mark.parametrize("stderr", ["2>&-", "2>/dev/full"])
def test_a_warning_never_lands_in_the_csv(tmp_path, stderr):
    write(tmp_path / "state", [span("web1", MARCH, 5)], now=MARCH)
    usage = "usage --state.dir state --month 2024-03 --timezone UTC --csv"
    normal, done = shell(usage, tmp_path), shell(f"{usage} {stderr}", tmp_path)
    assert "warning" in normal.stderr
    assert (done.returncode, done.stdout) == (0, normal.stdout)
