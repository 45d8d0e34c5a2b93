"""The terminal, taken for a live screen and always given back."""

import codecs
import os
import re
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console
from rich.text import Text

# The alternate screen, no cursor, and no wrapping: a terminal may draw a name wider than we think.
_TAKE = "\x1b[?1049h\x1b[?25l\x1b[?7l"
_GIVE_BACK = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l"

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_HANDLED = (*_ENDING, signal.SIGTSTP, signal.SIGCONT, signal.SIGWINCH)

_KEY = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|.", re.DOTALL)
_UNFINISHED = re.compile(r"\x1b(\[[0-?]{0,16}|O)?\Z")
_ESCAPE_SECONDS = 0.05
_KEY_NAMES = {
    sequence: name
    for name, sequences in {
        "up": ("\x1b[A", "\x1bOA"),
        "down": ("\x1b[B", "\x1bOB"),
        "right": ("\x1b[C", "\x1bOC"),
        "left": ("\x1b[D", "\x1bOD"),
        "home": ("\x1b[H", "\x1bOH", "\x1b[1~", "\x1b[7~"),
        "end": ("\x1b[F", "\x1bOF", "\x1b[4~", "\x1b[8~"),
        "page up": ("\x1b[5~",),
        "page down": ("\x1b[6~",),
        "enter": ("\r", "\n"),
        "backspace": ("\x7f", "\b"),
        "escape": ("\x1b",),
        "redraw": ("\f",),
    }.items()
    for sequence in sequences
}


class Ended(Exception):
    """By a signal, or by the loss of the terminal."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextmanager
def opened() -> Iterator["Terminal"]:
    """A signal that would end the program still does, once the terminal is as it was."""
    terminal = Terminal()
    # Handlers do nothing, and the signals are read from the pipe, so none can cut a step short.
    signal.set_wakeup_fd(terminal.wake_fd, warn_on_full_buffer=False)
    before = {number: signal.signal(number, lambda *_: None) for number in _HANDLED}
    ending = None
    try:
        yield terminal
    except Ended as ended:
        ending = ended.signal_number
    finally:
        terminal.give_back()
        for number, handler in before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(-1)
    if ending:
        signal.raise_signal(ending)


class Terminal:
    def __init__(self) -> None:
        self.console = Console(force_terminal=True, soft_wrap=True)
        self._input = sys.stdin.fileno()
        self._decode = codecs.getincrementaldecoder(sys.stdin.encoding)("ignore").decode
        self._woken_fd, self.wake_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._modes: list[Any] | None = None  # as they were, while we have the terminal
        self._drawn: dict[int, Text] = {}

    @property
    def size(self) -> tuple[int, int]:
        """Not the console's, which a stale COLUMNS overrules. A serial line has no size."""
        try:
            width, height = os.get_terminal_size(sys.stdout.fileno())
        except OSError:
            raise Ended(signal.SIGHUP) from None
        return width or 80, height or 24

    def wake(self) -> None:
        """Ends a `wait`, from any thread."""
        with suppress(BlockingIOError):
            os.write(self.wake_fd, b"\0")

    def draw(self, lines: Sequence[Text]) -> None:
        """Writes the lines that have changed. In the background, it writes nothing."""
        output = ""
        if self._modes is None:
            if not self._is_in_front():
                return
            self._modes = termios.tcgetattr(self._input)
            tty.setcbreak(self._input, termios.TCSANOW)
            output, self._drawn = _TAKE, {}
        for number, line in enumerate(lines, 1):
            if _look(line) != _look(self._drawn.get(number)):
                with self.console.capture() as styled:
                    self.console.print(line, end="")
                output += f"\x1b[{number}H\x1b[2K{styled.get()}"
                self._drawn[number] = line
        print(output, end="", flush=True)

    def give_back(self) -> None:
        modes, self._modes = self._modes, None
        if modes:
            with suppress(OSError, termios.error):  # it has hung up
                termios.tcsetattr(self._input, termios.TCSANOW, modes)
                print(_GIVE_BACK, end="", flush=True)

    def wait(self, seconds: float) -> list[str]:
        """Until a key, a signal or `wake`. Gives the keys: each a character, or a key's name."""
        inputs = [self._woken_fd, self._input] if self._modes else [self._woken_fd]
        ready, _, _ = select.select(inputs, [], [], seconds)
        if self._woken_fd in ready:
            self._obey(set(os.read(self._woken_fd, 4096)))
            return []
        keys = self._keys() if ready else []
        if "redraw" in keys:
            self._drawn = {}
        return keys

    def _obey(self, signals: set[int]) -> None:
        for number in signals.intersection(_ENDING):
            raise Ended(number)
        if signal.SIGTSTP in signals:
            self.give_back()
            handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, handler)
        elif signal.SIGCONT in signals and self._is_in_front():
            self.give_back()  # to take it again: after a SIGSTOP, the shell has changed it
        if signal.SIGWINCH in signals:
            self._drawn = {}

    def _keys(self) -> list[str]:
        typed = self._read()
        # Over a slow line, an arrow key can come in pieces, of which the first is Escape.
        while (
            _UNFINISHED.search(typed) and select.select([self._input], [], [], _ESCAPE_SECONDS)[0]
        ):
            typed += self._read()
        return [_KEY_NAMES.get(key, key) for key in _KEY.findall(typed)]

    def _read(self) -> str:
        with suppress(OSError):
            if data := os.read(self._input, 4096):
                return self._decode(data)
        raise Ended(signal.SIGHUP)

    def _is_in_front(self) -> bool:
        try:
            return os.tcgetpgrp(self._input) == os.getpgrp()
        except OSError:
            return True  # no job control


def _look(line: Text | None) -> object:
    return None if line is None else (line.plain, line.spans, line.style)
