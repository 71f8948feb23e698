"""Run experiments on the reduced model, and keep the record."""

import re
from collections.abc import Callable, Iterable

from bisect_nn.bundle.explanation import Experiment
from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.target import Failing
from bisect_nn.reduction.explain.allowance import Allowance, strict_verdict
from bisect_nn.reduction.explain.variation import Variation

_TYPE_NAME = r"(?i:(?:b?f|fp|b?float|u?int|[iu])(?:8|16|32|64)|float|half|double)"


class Experiments:
    """Runs only variations whose model differs from the reduced one as their text says."""

    def __init__(
        self, oracle: Oracle, model: Candidate, allowance: Allowance, redact: Callable[[str], str]
    ) -> None:
        self.model = model
        self.record: list[tuple[Variation, Experiment]] = []
        self._oracle, self._allowance, self._redact = oracle, allowance, redact

    def run(
        self, variations: Iterable[Variation], most: int, free: bool = False
    ) -> list[tuple[Variation, Verdict]]:
        """Run at most `most` of these. `free` is for models that the search has run already."""
        done = []
        chosen = self._affordable(variations, most, free)
        for one, (verdict, detail) in zip(chosen, self._judge([one.model for one in chosen]), strict=False):
            self.record.append((one, Experiment(one.topic, one.text, verdict, detail, one.removal)))
            done.append((one, verdict))
        return done

    def run_unrecorded(self, model: Candidate | None) -> Verdict | None:
        """Run a model that must stay out of the record, such as one that is not scrubbed."""
        if model is None or not self._allowance.take():
            return None
        return next((verdict for verdict, _ in self._judge([model])), None)

    def _affordable(self, variations: Iterable[Variation], most: int, free: bool) -> list[Variation]:
        chosen: list[Variation] = []
        for proposed in () if self._allowance.budget_spent else variations:
            if (variation := proposed.checked(self.model)) is None:
                continue
            known = free or variation.model is self.model
            if len(chosen) == most or not (known or self._allowance.take()):
                self._allowance.cut_short = True
                break
            chosen.append(variation)
        return chosen

    def _judge(self, models: list[Candidate | None]) -> list[tuple[Verdict, str]]:
        results = []
        try:
            for judged in self._oracle.judge(models, lambda model: model):
                assert judged.outcome is not None
                verdict, detail = strict_verdict(judged.verdict, judged.outcome), judged.outcome.summary
                if verdict is Verdict.OTHER and self._differs_only_in_subject(judged.failing):
                    verdict, detail = (
                        Verdict.UNDECIDED,
                        f"the same message, but about another op or type: {detail}",
                    )
                results.append((verdict, "" if verdict.is_resolved else self._redact(detail)))
        except BudgetSpent:
            self._allowance.end()
        return results

    def _differs_only_in_subject(self, failing: Failing) -> bool:
        """Such a failure may be the same fault at another node, or another op or type that the toolchain lacks."""
        ops = {node.op_type for model in (self.model, failing.model) for node in walk.all_nodes(model.proto)}
        pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, sorted(ops)))}|{_TYPE_NAME})\b")
        mine, theirs = self._oracle.target.original.signature.loose(), failing.signature.loose()
        return mine != theirs and pattern.sub("", mine) == pattern.sub("", theirs)
