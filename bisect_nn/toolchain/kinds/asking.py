"""A person as the toolchain: `--ask`, for a board or a GUI that cannot be scripted."""

import os
import select
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from bisect_nn.errors import InputError
from bisect_nn.failure import Observation, events
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.values import write_npz
from bisect_nn.text.files import read_text
from bisect_nn.text.progress import for_terminal
from bisect_nn.text.units import counted
from bisect_nn.toolchain.files import INPUTS, MODEL
from bisect_nn.toolchain.kinds.base import Cancelled, Slot, Start, Toolchain
from bisect_nn.toolchain.kinds.packing import ScriptWriter

_ANSWERS = "answers.txt"
_VERDICTS: dict[str, events.Event] = {
    "same": events.PredicateTrue("you saw the failure"),
    "other": events.ToolFailed("you saw another failure", status=1),
    "pass": events.Completed(),
    "skip": events.Undecided("you skipped it"),
}
_SHORT = {"s": "same", "o": "other", "p": "pass", "k": "skip"}
_PROMPT = "[s]ame failure, [o]ther failure, [p]ass or s[k]ip? "


class AskingToolchain(Toolchain):
    name = "ask"
    has_setup = False
    # The answers have a file of their own, which the user may correct.
    is_identifiable = False
    is_manual = True

    def open_slots(self, jobs: int) -> Sequence[Slot]:
        return [_Person(self, Path(self.config.path(str(self.config.ask))))]

    def fingerprint(self) -> str:
        return ""

    def write_files(self, candidate: Candidate | None, folder: Path, timeout: float) -> None:
        assert candidate is not None
        candidate.save(folder / MODEL)
        write_npz(candidate.samples[0], folder / INPUTS)

    def pack(self, bundle: Path, script: ScriptWriter) -> None:
        return None


class _Person(Slot):
    def __init__(self, toolchain: Toolchain, folder: Path) -> None:
        self._toolchain, self._folder = toolchain, folder

    def observe(
        self, candidate: Candidate | None, timeout: float, start: Start, cancel: threading.Event | None
    ) -> Observation:
        """That the user's own file fails is why nnbisect was started, so that is not asked."""
        assert candidate is not None
        answers, key = self._answers(), candidate.digest[:16]
        answer = answers.get(key) or (
            "same" if candidate.verbatim else self._ask(candidate, len(answers) + 1, cancel)
        )
        if key not in answers and not candidate.verbatim:
            with (self._folder / _ANSWERS).open("a", encoding="utf-8") as file:
                print(
                    f"\n{answer:5} {key} question {len(answers) + 1}, {counted(candidate.node_count, 'node')}",
                    end="",
                    file=file,
                )
        return Observation(0, "", 0, [_VERDICTS[answer]])

    def close(self) -> None:
        pass

    def _answers(self) -> dict[str, str]:
        """The file is read for each question, so that it can be corrected at any time."""
        path = self._folder / _ANSWERS
        rows = (
            [line.lower().split() for line in read_text(path).splitlines() if line.strip()]
            if path.exists()
            else []
        )
        if bad := next((row for row in rows if len(row) < 2 or row[0] not in _VERDICTS), None):
            raise InputError(
                f"{path}: a line must start with same, other, pass or skip, and then the model's key. Mend or "
                f"delete {' '.join(bad)!r}."
            )
        return {key: answer for answer, key, *_ in rows}

    def _ask(self, candidate: Candidate, number: int, cancel: threading.Event | None) -> str:
        self._folder.mkdir(exist_ok=True)
        self._toolchain.write_files(candidate, self._folder, 0)
        place = for_terminal(str(self._folder / MODEL))
        size = counted(candidate.node_count, "node")
        print(f"\nQuestion {number}: try {place} ({size}), with {INPUTS} beside it.", file=sys.stderr)
        while True:
            print(_PROMPT, end="", file=sys.stderr, flush=True)
            typed = _read_line(cancel).strip().lower()
            if (answer := _SHORT.get(typed, typed)) in _VERDICTS:
                return answer


def _read_line(cancel: threading.Event | None) -> str:
    """This runs beside the main thread, so it must notice Ctrl-C, and read no further than its own line."""
    line = b""
    while not line.endswith(b"\n"):
        if cancel and cancel.is_set():
            raise Cancelled
        if select.select([0], [], [], 0.05)[0]:
            line += (byte := os.read(0, 1))
            if not byte and line:
                break
            if not byte:
                raise InputError(
                    "--ask got no answer, as its input has ended. The same command goes on from here."
                )
    return line.decode(errors="replace")
