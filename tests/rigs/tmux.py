"""A real terminal with an interactive shell in it."""

import os
import shlex
import subprocess
import termios
from contextlib import contextmanager
from pathlib import Path

from tests.rigs import needs
from tests.rigs.processes import eventually


class Pane:
    def __init__(self, socket):
        self._command = [needs.program("tmux"), "-u", "-f", os.devnull, "-S", str(socket)]

    def tmux(self, *words):
        environment = os.environ | {"LC_ALL": "C.UTF-8", "PS1": "$ ", "HISTFILE": os.devnull}
        return subprocess.check_output([*self._command, *words], env=environment, text=True)

    def ask(self, variable):
        return self.tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def start(self, *words):
        self.type(f"clear; {shlex.join(map(str, words))}\n")

    def resize(self, width, height):
        self.tmux("resize-window", "-x", str(width), "-y", str(height))

    def lines(self):
        return self.tmux("capture-pane", "-p").splitlines()

    def wait(self, condition):
        """The first screen that has this text, or whose lines pass this test."""

        def probe():
            lines = self.lines()
            if condition(lines) if callable(condition) else condition in "\n".join(lines):
                return lines
            raise OSError("\n".join(lines))

        return eventually(probe)

    @property
    def job(self):
        """The process that the shell has started."""
        shell = self.ask("pane_pid")
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())

    def state(self):
        """All that a full-screen program changes."""
        descriptor = os.open(self.ask("pane_tty"), os.O_RDONLY | os.O_NOCTTY)
        try:
            modes = termios.tcgetattr(descriptor)
        finally:
            os.close(descriptor)
        return modes, *map(self.ask, ("alternate_on", "cursor_flag", "wrap_flag"))


@contextmanager
def terminal(folder, width=80, height=24):
    """The shell is dash, which unlike bash repairs no terminal after a job."""
    pane = Pane(folder / "tmux")
    pane.tmux("new-session", "-d", "-x", str(width), "-y", str(height), needs.program("dash"), "-i")
    try:
        pane.wait("$")
        yield pane
    finally:
        pane.tmux("kill-server")
