"""Write repro.sh. It needs only the toolchain, and neither nnbisect nor anything from the user's machine."""

import re
from collections.abc import Sequence

from bisect_nn.bundle.report.render import render
from bisect_nn.bundle.repro import Repro
from bisect_nn.bundle.schema import Judging
from bisect_nn.bundle.script_needs import Needs
from bisect_nn.failure import Kind, Outcome, RuleKind, events, rules
from bisect_nn.failure.masking import plain
from bisect_nn.failure.rates import passes_needed
from bisect_nn.failure.redact import is_secret_name
from bisect_nn.toolchain.kinds import Toolchain
from bisect_nn.toolchain.kinds.packing import Packed
from bisect_nn.toolchain.kinds.product import check_arguments
from bisect_nn.toolchain.kinds.rounded_outputs import rounded_outputs

# These name folders of the user's machine, which the toolchain's own setup provides elsewhere.
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH")
_RULES_THAT_SHOW: dict[Kind | None, RuleKind] = {
    Kind.CHILD_DIED: RuleKind.CHILD_DIED,
    Kind.NULL_BUILD: RuleKind.FAILURE,
    Kind.FALLBACK: RuleKind.ON_CPU,
}


class Script:
    def __init__(self, packed: Packed, needs: Needs, toolchain: Toolchain) -> None:
        self._packed, self._needs, self._rules = packed, needs, toolchain.rules
        self._artifact = toolchain.artifact
        self._product = needs.word(self._artifact.root) if self._artifact else ""
        self._config = toolchain.config
        self._produced = needs.word(self._config.produces) if self._config.produces else ""
        secrets = list(filter(is_secret_name, packed.variables))
        for name in secrets:
            needs.need_secret(name)
        self._exports = {
            name: needs.word(value)
            for name, value in packed.variables.items()
            if name not in (*_SEARCH_PATHS, *secrets)
        }

    @property
    def typed(self) -> list[str]:
        """What the bundle repeats of the user's own command and options."""
        return [*self._packed.typed, *(self._exports.get(name, "") for name in self._packed.typed_variables)]

    @property
    def variables(self) -> dict[str, str]:
        """What the script reads from the environment, and what each is for."""
        sdk = dict.fromkeys(self._packed.sdk_variables[:1], "the folder of the vendor's SDK")
        return {**{need.variable: need.meaning for need in self._needs}, **sdk}

    def text(self, files: Sequence[str], repro: Repro, judging: Judging) -> str:
        outcome = repro.outcome
        signs = self._signs(outcome, judging)
        starts = 1 if outcome.observation.last(events.Inferences) else judging.repeat or 1
        return render(
            "repro.sh",
            needs=list(self._needs),
            variables=self.variables,
            exports=self._exports,
            command=self._packed.command,
            files=files,
            judging=judging,
            signature=outcome.signature,
            signs=[sign.replace("\n", r"\n") for sign in signs],
            missing_program=rules.MISSING_PROGRAM,
            folders=self._packed.folders,
            product=self._product,
            below_product=self._artifact.below_root if self._artifact else "",
            produced=self._produced,
            check_arguments=check_arguments(self._config, repro.model)[1:],
            withheld=self._packed.withheld,
            tries=starts * passes_needed(*repro.reproduced),
            compare_flags=[
                *tolerance.flags(),
                *(f"--rounded={name}" for name in rounded_outputs(repro.model)),
            ]
            if (tolerance := judging.tolerance)
            else (),
            unseen=outcome.kind is Kind.CHILD_DIED and outcome.observation.status == 0 and not signs,
            driver=self._packed.exits_3_on_bad_setup,
        )

    def _signs(self, outcome: Outcome, judging: Judging) -> list[str]:
        """The log patterns by which repro.sh can see the failure when the toolchain exits with status 0."""
        if outcome.observation.status != 0:
            return []
        if outcome.kind is Kind.LOG_MATCH and judging.match:
            return [judging.match]
        kind = _RULES_THAT_SHOW.get(outcome.kind)
        patterns = [rule.pattern for rule in self._rules if rule.kind is kind]
        if outcome.kind is Kind.CHILD_DIED:
            patterns += [*rules.DEATHS.values(), rules.ASSERTION]
        log = plain(outcome.observation.log)
        return [pattern for pattern in patterns if re.search(pattern, log, re.MULTILINE)]
