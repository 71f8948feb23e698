"""Add the plain script and the driver's own files to a bundle. Each goes in only after a run with the same failure."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from bisect_nn.bundle.plain_script import script_name, script_text
from bisect_nn.bundle.repro import Repro
from bisect_nn.bundle.schema import VendorFacts
from bisect_nn.errors import NnbisectError
from bisect_nn.failure import Kind, Observation, Outcome, Verdict, events
from bisect_nn.failure.kinds import MISMATCHES
from bisect_nn.failure.masking import mask, plain
from bisect_nn.failure.redact import Redactor
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.toolchain.files import EXPECTED
from bisect_nn.toolchain.kinds import Toolchain
from bisect_nn.toolchain.kinds.handout_runs import KeepingFiles, RunningScript
from bisect_nn.toolchain.kinds.handouts import Handouts
from bisect_nn.toolchain.runner import Runner


class _LeftOutError(Exception):
    """The message is the reason, as the end of a sentence."""


def add_for_vendor(bundle: Path, repro: Repro, oracle: Oracle, redact: Redactor) -> VendorFacts:
    """Call it when the bundle has its other data files, whose names are then taken."""
    with tempfile.TemporaryDirectory(prefix="nnb-") as folder:
        return _Additions(bundle, Path(folder), repro, oracle, redact).add()


class _Additions:
    def __init__(self, bundle: Path, staging: Path, repro: Repro, oracle: Oracle, redact: Redactor) -> None:
        self._bundle, self._staging, self._redact = bundle, staging, redact
        self._repro, self._oracle, self._toolchain = repro, oracle, oracle.session.runner.toolchain
        self._offer = Handouts.of(repro.outcome.observation)
        self._classifier = oracle.target.classifier.masking(repro.model.maskable_names)

    def add(self) -> VendorFacts:
        offer, notes, script = self._offer, [], ""
        products = {file.path: self._redact(file.what) for file in offer.files if file.what}
        obstacle = self._obstacle()
        if products or (offer.files and not obstacle):
            try:
                self._fetch_files()
            except _LeftOutError as reason:
                shutil.rmtree(self._staging)
                notes += [f"{path} is left out: {reason}." for path in products]
                products, obstacle = {}, obstacle or "the files that it reads are missing"
        notes += [
            f"{path} is left out: it has a path or name of this machine." for path in self._drop_private()
        ]
        if not obstacle:
            try:
                script = self._try_script()
            except _LeftOutError as reason:
                obstacle = str(reason)
        if obstacle and offer.lines:
            notes.append(f"There is no plain script: {obstacle}.")
        for name in [*(file.path for file in offer.files), script] if script else products:
            self._move_in(name)
        files = {path: what for path, what in products.items() if (self._bundle / path).exists()}
        return VendorFacts(script, files, notes)

    def _obstacle(self) -> str:
        """Why no script can show this failure, if that is known without a run."""
        kind = self._repro.outcome.kind
        if not self._offer.reaches_the_end:
            return "the backend has none for the stage that fails"
        if kind is Kind.FALLBACK:
            return "the backend has none that checks where the nodes run"
        if kind in (Kind.HANG, Kind.REBOOT):
            return f"checking it would take another {kind.value}"
        mismatch = self._repro.outcome.observation.last(events.OutputMismatch)
        if kind in MISMATCHES and not (self._offer.inference and mismatch and mismatch.output):
            return "the backend has none that compares outputs"
        return ""

    def _fetch_files(self) -> None:
        outcome = self._run(KeepingFiles(self._toolchain.config, self._staging))
        if self._oracle.target.verdict(outcome) is not Verdict.SAME:
            raise _LeftOutError("the run that was to make it did not show the failure")

    def _drop_private(self) -> list[str]:
        """A vendor's tool may write its command line or its folder into its product."""
        files = sorted(filter(Path.is_file, self._staging.rglob("*")))
        private = [path for path in files if self._redact.is_in(path.read_bytes())]
        for path in private:
            path.unlink()
        return [str(path.relative_to(self._staging)) for path in private]

    def _try_script(self) -> str:
        repro, path = self._repro, self._staging / script_name(self._offer)
        text = script_text(self._offer, repro, self._toolchain)
        path.write_text(text, encoding="utf-8", errors="replace")
        if (self._bundle / EXPECTED).exists():
            shutil.copy(self._bundle / EXPECTED, self._staging)
        script = RunningScript(self._toolchain.config, path, repro.model, repro.outcome.observation)
        if not self._is_same(self._run(script)):
            raise _LeftOutError("it was run, and did not show the same failure")
        path.write_text(self._redact.script(text), encoding="utf-8", errors="replace")
        return path.name

    def _is_same(self, outcome: Outcome) -> bool:
        """Whether the script failed as the driver did, but for what it cannot share with a driver."""
        wanted, seen, signature = self._repro.outcome, outcome.observation, outcome.signature
        assert wanted.signature is not None
        if signature is None:
            return False
        if wanted.kind in MISMATCHES:
            # The script's own assertion failed, and the outputs that it left say whether that was right.
            if "AssertionError" not in seen.log:
                return False
            compared = [*seen.events, events.Completed()]
            outcome = self._classifier.classify(Observation(0, "", seen.seconds, compared))
        elif null := wanted.observation.last(events.NullBuild):
            # A script has no null build. It ends in an error of its own, after the same words.
            words = self._masked((wanted.reason or null.message).partition(" ... ")[0])
            said = any(words in self._masked(line) for line in plain(seen.log).splitlines())
            return seen.status != 0 and said and signature.signal == wanted.signature.signal
        if outcome.signature is not None:
            outcome = replace(outcome, signature=replace(outcome.signature, site=""))
        return self._oracle.target.verdict(outcome) is Verdict.SAME

    def _masked(self, text: str) -> str:
        return mask(text, self._repro.model.maskable_names)

    def _run(self, toolchain: Toolchain) -> Outcome:
        session, model = self._oracle.session, self._repro.model
        timeout = min(self._oracle.timeouts.candidate, session.budget.seconds_left())
        try:
            session.budget.spend()
            with Runner(toolchain) as runner:
                outcome = runner.run(model, self._classifier, timeout)
        except BudgetSpent:
            raise _LeftOutError("the budget left no run for it") from None
        except NnbisectError:
            raise _LeftOutError("the toolchain could not be run for it") from None
        session.progress.ran(model.node_count, outcome.summary, outcome.observation.seconds)
        return outcome

    def _move_in(self, name: str) -> None:
        source, target = self._staging / name, self._bundle / name
        if source.exists() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
