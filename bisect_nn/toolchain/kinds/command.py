"""Any program as the toolchain: `--cmd`."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bisect_nn.errors import InputError
from bisect_nn.failure import Observation, events, rules
from bisect_nn.failure.events import Event
from bisect_nn.failure.masking import plain
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.values import flatten, write_npz
from bisect_nn.text.progress import Notify, ignore
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.files import INPUT_LIST, INPUTS, MODEL, PLACEHOLDER, PLACEHOLDERS
from bisect_nn.toolchain.kinds.fingerprint import Reach, digest, stamp
from bisect_nn.toolchain.kinds.packing import Packed, ScriptWriter
from bisect_nn.toolchain.kinds.product import CHECKER
from bisect_nn.toolchain.kinds.sandboxed import SandboxedToolchain
from bisect_nn.toolchain.registry.options import anchored, split_words

_TOKEN = re.compile(r"[^\s=,;:'\"<>|&()]+")
_SHELL_WORDS = ("|", "||", "&&", ";", ">", ">>", "<", "2>&1", "2>", "&>")
_REPEAT = "{repeat}"
_PIPE = re.compile(r"^[^#\n]*(?<!\|)\|&?\s*[\w/$\"][^)\n]*$", re.MULTILINE)


class CommandToolchain(SandboxedToolchain):
    """The program runs in scratch, so that what it drops there goes away, and yet relative paths work.

    A word that is an existing file is made absolute. Anything else in the user's folder that the command
    mentions, as in `python -m tool` or inside `sh -c '...'`, is linked into scratch.
    """

    name = "cmd"

    def __init__(self, config: Config, notify: Notify = ignore) -> None:
        config = replace(config, expect_file=config.expect_file or config.produces)
        super().__init__(config, notify)
        words = split_words((config.cmd or "").replace(_REPEAT, str(config.inferences)), "--cmd")
        self._repeats_itself = config.inferences > 1 and _REPEAT in (config.cmd or "")
        self.used = set(PLACEHOLDER.findall(config.cmd or ""))
        if not self.used & {"model", "workdir"}:
            raise InputError("--cmd needs {model} where the model's path goes, as in --cmd 'tool {model}'.")
        if shell := next((word for word in words if word in _SHELL_WORDS and words[0] != "find"), None):
            raise InputError(
                f"--cmd runs without a shell, so {shell} means nothing. Write it as sh -c '...'."
            )
        if config.compares and "outputs" not in self.used and not config.produces:
            raise InputError(
                "--compare needs {outputs} in --cmd: the .npz file that your program writes. For a program that "
                "writes a model, give --produces."
            )
        self.assignments: dict[str, str] = {}
        per_run = []
        while len(words) > 1 and re.match(r"[A-Za-z_]\w*=", words[0]):
            name, _, value = words.pop(0).partition("=")
            if PLACEHOLDER.search(value):
                per_run.append(f"{name}={value}")
            else:
                self.assignments[name] = anchored(value, config)
        if per_run:
            words = ["env", *per_run, self._program(words[0], "--cmd"), *words[1:]]
        self.words = [self._program(words[0], "--cmd"), *map(self._anchored, words[1:])]
        tokens = {token for word in self.words[1:] for token in _TOKEN.findall(word) if token[0] not in "/-{"}
        firsts = {os.path.normpath(token).split("/")[0] for token in tokens if not self._is_artifact(token)}
        if "-m" in words:
            firsts |= {name for first in firsts for name in (f"{first}.py", first.partition(".")[0])}
        ours = {".", "..", ".tmp", "raw", f"{MODEL}.data", *PLACEHOLDERS.values()}
        self.links = sorted(name for name in firsts - ours if os.path.exists(config.path(name)))
        self.folders = self._product_folders(tokens)
        self._reach = Reach({**os.environ, **self.variables()})
        written = (PLACEHOLDER.sub("", word) for word in (*self.words, *self.assignments.values()))
        self._reach.add_command([word for word in written if not self._is_artifact(word)], Path(config.base))
        self._stamps = {path: stamp(path) for path in self._reach.files}

    def _is_artifact(self, word: str) -> bool:
        """Whether the word names the expected artifact.

        A copy from an earlier run by hand must not pass for this run's.
        """
        return self.artifact is not None and self.artifact.is_named_by(word.rpartition("=")[2])

    def _product_folders(self, tokens: Iterable[str]) -> list[str]:
        """The user's folders in which the artifact is made. Scratch gets an empty one of each name."""
        named = [*filter(self._is_artifact, tokens), *([self.artifact.root] if self.artifact else [])]
        paths = (Path(os.path.normpath(word)) for word in named if not os.path.isabs(word))
        folders = {folder for path in paths for folder in (path, *path.parents) if folder.parts}
        return sorted(
            str(folder)
            for folder in folders
            if folder.parts[0] not in ("..", *self.links) and os.path.isdir(self.config.path(str(folder)))
        )

    def _anchored(self, word: str) -> str:
        if self._is_artifact(word) or PLACEHOLDER.search(word):
            return word
        value = word.rpartition("=")[2]
        if (
            self.artifact
            and self.artifact.is_anywhere
            and ".." not in value
            and os.path.isdir(self.config.path(value))
        ):
            return word  # The artifact may be made in it, and is found through the link in scratch.
        # Inside a longer word, a link in scratch cannot stand for the parent folder.
        whole = anchored(word, self.config)
        return (
            whole
            if whole != word
            else re.sub(r"(?<![\w./])\.\./", lambda _: f"{self.config.path('..')}/", word)
        )

    def write_files(self, candidate: Candidate | None, folder: Path, timeout: float) -> None:
        assert candidate is not None
        candidate.save(folder / MODEL)
        if self.used & {"inputs", "workdir"} or self.config.produces:
            write_npz(candidate.samples[0], folder / INPUTS)
        if "input_list" in self.used:
            write_input_list(candidate, folder)
        for name in self.links:
            (folder / name).symlink_to(self.config.path(name))
        for name in self.folders:
            (folder / name).mkdir(parents=True, exist_ok=True)

    def argv(self, folder: Path) -> list[str]:
        return [
            PLACEHOLDER.sub(lambda found: str(folder / PLACEHOLDERS[found[1]]), word) for word in self.words
        ]

    def variables(self) -> dict[str, str]:
        variables = super().variables()
        for name in ("PYTHONPATH", "LD_LIBRARY_PATH"):
            if os.environ.get(name) and not self.config.container:
                variables[name] = ":".join(map(self.config.path, filter(None, os.environ[name].split(":"))))
        return {**variables, **self.assignments}

    def mounts(self) -> list[Path]:
        return [Path(self.config.base)]

    def read_events(self, folder: Path, status: int) -> list[Event]:
        seen: list[Event] = [events.CommandLine(tuple(self.argv(folder)))]
        if self._repeats_itself:
            seen.append(events.Inferences())
        return [*seen, events.Completed()] if status == 0 else seen

    def doubts_about_a_pass(self, passing: Observation) -> Iterator[str]:
        if missing := re.search(rules.MISSING_PROGRAM, plain(passing.log), re.MULTILINE):
            yield f"Its log says that a program is missing: {missing[0]}."
        texts = [" ".join(self.words), *self._reach.shell_scripts]
        if any(_PIPE.search(text) and "pipefail" not in text for text in texts):
            yield (
                "The command has a pipe, which hides the status of every program in it but the last. "
                "Run it with bash and `set -o pipefail`, or give --expect-file."
            )

    def pack(self, bundle: Path, script: ScriptWriter) -> Packed:
        program = script.program(self.words[0])
        for name in self.links:
            script.link(name, self.config.path(name))
        if self.config.compares or self.config.produces:
            script.python()  # The script checks the result with it.
        command = " ".join([program, *map(script.word, self.words[1:])])
        return Packed(
            command,
            self.variables(),
            typed=[command, *self.folders],
            typed_variables=list(self.assignments),
            folders=self.folders,
            files={CHECKER: CHECKER.name} if self.config.produces else {},
        )

    def fingerprint(self) -> str:
        """Files that the first run changed are the program's logs or products, so they are left out."""
        steady = [path for path, before in self._stamps.items() if stamp(path) == before]
        env = {**os.environ, **self.variables()}
        return digest((self.words, self.assignments), steady, env, self._reach.variables)


def write_input_list(candidate: Candidate, folder: Path) -> None:
    """One line for each sample, of `name:=file`. Each file holds the tensor's bytes in its own type."""
    (folder / "raw").mkdir()
    lines = []
    for number, sample in enumerate(candidate.samples):
        entries = []
        for at, (name, value) in enumerate(flatten(sample)):
            array = value.array()
            (folder / f"raw/{number}_{at}.raw").write_bytes(
                (np.char.encode(array.astype(str)) if value.dtype.kind == "O" else array).tobytes()
            )
            entries.append(f"{name}:=raw/{number}_{at}.raw")
        lines.append(" ".join(entries) + "\n")
    (folder / INPUT_LIST).write_text("".join(lines), encoding="utf-8")
