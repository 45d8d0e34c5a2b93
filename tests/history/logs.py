"""A counter that wraps once, and what `analyze` makes of a log."""

import json

import pytest

from countermon.cli.main import main

G = 2**32
START = 1_711_922_360  # 2024-03-31 21:59:20 UTC
STEPS = range(10)
RX = [(3_900_000_000 + 70_000_000 * n) % G for n in STEPS]
TX = [5_000_000 + 3000 * n for n in STEPS]
ROWS = [(START + 10 * n, RX[n], TX[n]) for n in STEPS]
BOTH = 90, 630_000_000, 27_000
RX_ONLY = 90, 630_000_000, 0


def log(row, header=None):
    """`row` is a format, with the fields t, rx and tx."""
    lines = [row.format(t=t, rx=rx, tx=tx) for t, rx, tx in ROWS]
    return "".join(f"{line}\n" for line in [header, *lines] if line)


class Analyze:
    def __init__(self, path, capsys):
        self._path, self._capsys = path, capsys
        self.said = ""

    def _run(self, text, flags):
        self._path.write_bytes(text if isinstance(text, bytes) else text.encode())
        code = main(["analyze", str(self._path), "--json", *flags])
        output, self.said = self._capsys.readouterr()
        return code, output

    def __call__(self, text, *flags):
        """Each device's seconds, and its bytes received and sent."""
        code, output = self._run(text, flags)
        assert code != 3, self.said
        return {
            each["device"]: (
                each["watched_seconds"],
                each["rx_bytes"]["total"],
                each["tx_bytes"]["total"],
            )
            for each in json.loads(output)["interfaces"]
        }

    def refusal(self, text, *flags):
        assert self._run(text, flags) == (3, "")
        assert "internal error" not in self.said
        return self.said


@pytest.fixture
def analyze(tmp_path, capsys):
    return Analyze(tmp_path / "log", capsys)
