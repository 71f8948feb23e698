"""Planted faults that are drawn from a seed: a real model, one of its patterns of a kind, and a way to fail."""

import json
import random
import signal
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path

from scripts.benchmark import hosts
from scripts.benchmark.cases import CASES, Case, planted
from scripts.benchmark.patterns import Pattern
from scripts.benchmark.survey import Survey
from scripts.benchmark.view import View

_TRAINED = ("ppocr_cls", "ppocr_det", "ppocr_rec")
_PLAIN = (
    *_TRAINED,
    "minilm",
    "minilm_quantized",
    "light_densenet121",
    "light_inception_v1",
    "light_inception_v2",
    "light_resnet50",
    "light_shufflenet",
    "light_squeezenet",
)
_BRANCHING = ("silero_vad",)
_ENDINGS = (
    (-signal.SIGSEGV, ""),
    (-signal.SIGABRT, "npuc: tiler.cc:341: void split(): Assertion `rows > 0' failed."),
    (1, "ERROR: internal compiler error in the scheduler"),
    (1, "ERROR: cannot lower '{node}'"),
)
_LARGE_VALUE = 8
FLAKY = "flaky"


def _pairs(survey: Survey) -> Iterable[Pattern]:
    return survey.chains(2)


def _large_values(survey: Survey) -> Iterator[Pattern]:
    """Ops that meet twice the limit, so that they meet the limit whatever input a reducer makes up."""
    for op in survey.ops:
        if Pattern("value", [op], [2 * _LARGE_VALUE]).find(survey.view):
            yield Pattern("value", [op], [_LARGE_VALUE])


def _inner_outputs(survey: Survey) -> Iterator[Pattern]:
    return (Pattern("reads output", [node.op_type]) for node in survey.nodes if survey.inner_inputs(node))


KINDS: dict[str, tuple[tuple[str, ...], Callable[[Survey], Iterable[Pattern]], str]] = {
    "op": (_PLAIN, Survey.single_ops, "An op, with one value of one attribute if it has any."),
    "shape": (_PLAIN, Survey.dimensions, "An op whose input has one exact size on one axis."),
    "size": (_PLAIN, Survey.size_limits, "An op whose output is over a limit, as only its largest are."),
    "value": (_TRAINED, _large_values, f"An op that meets a value beyond {_LARGE_VALUE} either way."),
    "pair": (_PLAIN, _pairs, "One op read by another."),
    "chain": (_PLAIN, lambda survey: survey.chains(3, 4), "Three or four ops in a row."),
    "fan_in": (_PLAIN, Survey.fan_ins, "An op that reads two to four given ops."),
    "inner_output": (_PLAIN, _inner_outputs, "An op that reads a tensor which is also an output."),
    "memory": (_PLAIN, Survey.memory_limits, "More elements are live at once than any one tensor has."),
    "count": (_PLAIN, Survey.counts, "Two or three nodes of one op, anywhere."),
    "far_pair": (_PLAIN, Survey.far_pairs, "Two ops anywhere, which are nowhere near each other."),
    "path": (_PLAIN, Survey.paths, "Any path from one op to another, which are nowhere near each other."),
    "decoy": (
        _PLAIN,
        _pairs,
        "A pair. Another failure comes first if a third op reads an input, as after a cut.",
    ),
    "nested": (_BRANCHING, lambda survey: survey.nested(1, 2), "An op or a pair that is only inside Ifs."),
    "if_needed": (_BRANCHING, Survey.in_branches, "An If with a given op in a branch."),
    FLAKY: (_PLAIN, _pairs, "A pair, in 70% of runs."),
}


def generate(kind: str, seed: int) -> Case:
    """Each distinct pattern of the model is as likely as any other, however often it occurs."""
    draw, (models, patterns_in, _) = random.Random(f"{kind} {seed}"), KINDS[kind]
    patterns: list[Pattern] = []
    while not patterns:
        host = draw.choice(models)
        patterns = list({repr(one): one for one in patterns_in(_survey(host))}.values())
    survey, pattern = _survey(host), draw.choice(patterns)
    status, message = draw.choice(_ENDINGS)
    fault = {"pattern": asdict(pattern), "status": status, "message": message}
    model: Callable[[str], Path] = hosts.frozen
    if kind == FLAKY:
        fault["rate"] = 0.7
    elif kind == "decoy":
        decoys = [op for op in survey.ops if not Pattern("reads input", [op]).find(survey.view)]
        # A common op makes a decoy that most cuts meet.
        ops = [node.op_type for node in survey.nodes if node.op_type in set(decoys) - set(pattern.ops)]
        fault["decoy"] = asdict(Pattern("reads input", [draw.choice(ops)]))
    elif kind == "inner_output":
        readers = [node for node in survey.nodes if node.op_type == pattern.ops[0]]
        read = [name for node in readers for name in survey.inner_inputs(node)]
        model = partial(hosts.with_output, draw.choice(read))
    smallest = 3 if kind == "memory" else len(pattern.ops) + (kind in ("inner_output", "if_needed"))
    about = " ".join(filter(None, [", ".join(pattern.ops), pattern.attribute, str(pattern.numbers or "")]))
    case = planted(f"{kind}-{seed}", host, smallest, about, model, kind == "value", json.dumps(fault))
    return replace(case, seed=seed)


def case_called(name: str) -> Case:
    """A fixed case, or a generated one as `KIND-SEED`."""
    kind, _, seed = name.rpartition("-")
    return generate(kind, int(seed)) if kind in KINDS and seed.isdigit() else CASES[name]


@cache
def _survey(host: str) -> Survey:
    return Survey(View(hosts.frozen(host)))
