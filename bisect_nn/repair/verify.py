"""Verify a remedy: the reference outputs must not change, and the toolchain must pass."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bisect_nn.errors import InputError
from bisect_nn.failure import Status, Verdict, events
from bisect_nn.failure.accuracy import Fault
from bisect_nn.failure.compare import compare
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.variant import Variant
from bisect_nn.precision.formats import FLOAT32, TOLERANCES
from bisect_nn.text.units import counted


@dataclass(frozen=True)
class Verification:
    holds: bool
    text: str
    same_failure: bool = False
    offloaded: tuple[int, int] | None = None
    refused: bool = False
    """True if the backend does not take the options, whatever the model."""


def same_outputs(original: Candidate, patched: Candidate) -> Verification:
    """Compare the two models' outputs on the reference, which runs with optimisations off."""
    kept = patched.index.outputs
    before = {name: value.array() for name, value in original.expected_outputs().items() if name in kept}
    if not before or original.unrunnable():
        return Verification(
            False, "not offered: the reference cannot compute the original's outputs to compare with"
        )
    after = {name: value.array() for name, value in patched.expected_outputs().items()}
    half = any(array.dtype == np.float16 for array in before.values())
    if mismatch := compare(before, after, *TOLERANCES["float16" if half else "float32"]):
        return Verification(False, f"it changes the reference outputs: {mismatch.message}")
    exact = all(before[name].tobytes() == after[name].tobytes() for name in before)
    some = "" if len(before) == len(kept) else f" ({len(before)} of {len(kept)} could be compared)"
    return Verification(
        True, f"its reference outputs are {'identical' if exact else 'equal but for rounding'}{some}"
    )


class Verifier:
    def __init__(self, oracle: Oracle) -> None:
        self._oracle, self._toolchain = oracle, oracle.session.runner.toolchain

    def run(self, model: Candidate, options: Mapping[str, str], whole: bool) -> Verification:
        """Run the model with these options. A flaky toolchain must pass several times. Raises BudgetSpent."""
        oracle, target, given = self._oracle, self._oracle.target, self._toolchain.config
        # The whole model's numbers are worth a look even if the user did not ask for --compare.
        unasked = whole and self._toolchain.returns_outputs and not given.compares
        config = replace(given, options={**given.options, **options}, compare=given.compare or unasked)
        # A compile that passes can take far longer than the crash did.
        timeout = oracle.timeouts.full if whole else oracle.timeouts.candidate
        try:
            with Variant.open(oracle.session, target, config) as variant:
                for attempt in range(target.repeats):
                    outcome = compared = variant.run(model, timeout, attempt)
                    seen = outcome.observation
                    if unasked:
                        outcome = variant.classifier.classify(
                            seen.without(events.OutputMismatch, events.Uncompared)
                        )
                    if outcome.status is not Status.PASS:
                        same = target.verdict(outcome) is Verdict.SAME
                        verb = "fails otherwise" if outcome.status is Status.FAIL else "gets no verdict"
                        return Verification(
                            False, "still fails" if same else f"{verb}: {outcome.summary}", same
                        )
        except InputError as error:
            return Verification(False, f"is refused by the backend: {error}", refused=True)
        text = f"passes on {seen.version or 'the toolchain'}"
        text += f" ({counted(target.repeats, 'run')})" if target.repeats > 1 else ""
        if compared.status is Status.FAIL:
            # In 8 or 16 bits, a whole network often strays past any general tolerance.
            if self._toolchain.precision == FLOAT32 and compared.fault is not Fault.PRECISION:
                return Verification(False, f"runs, but with {compared.summary}")
            text += f", but check its accuracy: {compared.summary}"
        elif config.compares and compared.status is Status.PASS:
            text += " with outputs that agree with the reference"
        return Verification(True, text, offloaded=seen.offloaded)
