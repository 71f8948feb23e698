"""What a reduction tells the user while it works. It all goes to stderr."""

import contextlib
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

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
    """Prints nothing, but keeps the notes and counts the runs for the result."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.runs: dict[str, Counter[str]] = {}
        """For each phase, the runs of each of its steps."""
        self.usual_runs: Mapping[str, int] = {}
        """The phases in their order, with how many runs to expect of each."""
        self._phase, self._step, self._nodes = "", "", 0
        self._lock = threading.RLock()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.say(f"note: {text}")

    def say(self, text: str) -> None:
        pass

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """The steps in this block serve one purpose, which is shown in their place."""
        before, self._phase = self._phase, name
        try:
            yield
        finally:
            self._phase = before

    def step(self, name: str, nodes: int = 0) -> None:
        self._step, self._nodes = name, nodes

    def ran(self, nodes: int, summary: str, seconds: float) -> None:
        with self._lock:
            self.runs.setdefault(self._phase, Counter())[self._step] += 1

    def runs_left(self) -> int | None:
        """A rough guess, or None outside the phases."""
        phases = list(self.usual_runs)
        if self._phase not in phases:
            return None
        usual = self.usual_runs[self._phase] - self.runs.get(self._phase, Counter()).total()
        later = sum(self.usual_runs[phase] for phase in phases[phases.index(self._phase) + 1 :])
        return max(usual, self._nodes.bit_length(), 1) + later

    def close(self) -> None:
        pass


class ShownProgress(Progress):
    """One live line on a terminal, and plain lines in a log file or CI."""

    def __init__(self, verbose: bool = False, live: bool = True) -> None:
        """Without `live`, a terminal gets plain lines too."""
        super().__init__()
        self._verbose, self._live = verbose, live and sys.stderr.isatty()
        self._bar: tqdm | None = None  # type: ignore[type-arg]
        self._count = 0
        self._shown: tuple[str, int] | None = None

    def say(self, text: str) -> None:
        tqdm.write(for_terminal(text), file=sys.stderr)

    def step(self, name: str, nodes: int = 0) -> None:
        with self._lock:
            super().step(name, nodes)
            if self._live or not nodes:
                self._show()

    def ran(self, nodes: int, summary: str, seconds: float) -> None:
        with self._lock:
            super().ran(nodes, summary, seconds)
            self._count += 1
            if self._verbose:
                step = f" ({self._step})" if self._phase else ""
                self.say(f"run {self._count}: {counted(nodes, 'node')}, {seconds:.1f} s{step}: {summary}")
            self._show()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
        for phase, steps in self.runs.items() if self._verbose else ():
            if phase:
                each = ", ".join(f"{step} {count}" for step, count in steps.items())
                self.say(f"{counted(steps.total(), 'run')} for {phase}: {each}")

    def _show(self) -> None:
        title, to_go = self._phase or self._step, self.runs_left()
        left = f"{counted(self._nodes, 'node')} left, " if self._nodes else ""
        line = f"{title}: {left}{counted(self._count, 'run')}" + (f", about {to_go} to go" if to_go else "")
        if self._live:
            if self._bar is None:
                self._bar = tqdm(bar_format="{desc} [{elapsed}]", leave=False, file=sys.stderr)
            self._bar.set_description_str(line)
        elif self._shown != (title, self._nodes):
            self._shown = title, self._nodes
            self.say(line)
