"""Try the option values that the backend's manifest lists as workarounds, such as lower optimisation levels."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from bisect_nn.graph.candidate import Candidate
from bisect_nn.repair.remedy import Case, Remedy
from bisect_nn.repair.step import Edited, Step


def option_ladders(case: Case) -> Iterator[Remedy]:
    """An option whose key has a word of the failure's text comes first."""
    words = set(re.findall(r"[a-z]{3,}", case.outcome.evidence.lower()))
    for key in sorted(case.option_specs, key=lambda key: not any(word in key.lower() for word in words)):
        spec = case.option_specs[key]
        now, ladder = case.options.get(key), list(spec.workarounds)
        for value in ladder[ladder.index(now) + 1 :] if now in ladder else ladder:
            change = f"set {key} to {value}" + (f" in place of {now}" if now else "")
            cost = f"it holds for the whole model ({spec.help})" if spec.help else ""
            yield Remedy([Step("option", change, options={key: value}, cost=cost)])


def options_unscreened(case: Case) -> Iterator[Remedy]:
    """Shrinking can break an option that works at full size."""
    return (replace(remedy, screen=False) for remedy in option_ladders(case))


def set_options(model: Candidate, step: Step, _options: Mapping[str, str]) -> Edited | None:
    return Edited(model, options=step.options)
