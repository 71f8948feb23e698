"""What a reduction tells the user while it works. It all goes to stderr."""

import sys
import threading
from collections.abc import Callable

from tqdm import tqdm

from bisect_nn.text.units import counted

Notify = Callable[[str], None]
"""Tells the user something in passing."""


def ignore(_text: str) -> None:
    """The `Notify` for when nobody is listening."""


def for_terminal(text: str) -> str:
    """Escape control characters, so that a name or a log line cannot move the cursor."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


class Progress:
    """Prints nothing, but keeps the notes for the result."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.say(f"note: {text}")

    def say(self, text: str) -> None:
        pass

    def step(self, name: str, nodes: int = 0) -> None:
        pass

    def ran(self, nodes: int, summary: str, seconds: float) -> None:
        pass

    def close(self) -> None:
        pass


class ShownProgress(Progress):
    """One live line on a terminal, and plain lines in a log file or CI."""

    def __init__(self, verbose: bool = False) -> None:
        super().__init__()
        self._verbose, self._live = verbose, sys.stderr.isatty()
        self._bar: tqdm | None = None  # type: ignore[type-arg]
        self._step, self._nodes, self._runs = "", 0, 0
        self._shown: tuple[str, int] | None = None
        self._lock = threading.Lock()

    def say(self, text: str) -> None:
        tqdm.write(for_terminal(text), file=sys.stderr)

    def step(self, name: str, nodes: int = 0) -> None:
        with self._lock:
            self._step, self._nodes = name, nodes
            if self._live or not nodes:
                self._show()

    def ran(self, nodes: int, summary: str, seconds: float) -> None:
        with self._lock:
            self._runs += 1
            if self._verbose:
                self.say(f"run {self._runs}: {counted(nodes, 'node')}, {seconds:.1f} s: {summary}")
            self._show()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _show(self) -> None:
        left = f"{counted(self._nodes, 'node')} left, " if self._nodes else ""
        line = f"{self._step}: {left}{counted(self._runs, 'run')}"
        if self._live:
            if self._bar is None:
                self._bar = tqdm(bar_format="{desc} [{elapsed}]", leave=False, file=sys.stderr)
            self._bar.set_description_str(line)
        elif self._shown != (self._step, self._nodes):
            self._shown = self._step, self._nodes
            self.say(line)
