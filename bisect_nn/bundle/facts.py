"""Gather the report's facts, with the user's machine taken out of them."""

import platform
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bisect_nn.bundle.leaked_names import without_names
from bisect_nn.bundle.repro import Repro
from bisect_nn.bundle.schema import FailureFacts, Judging, ModelFacts, Report, ToolchainFacts
from bisect_nn.failure import Kind, Signature, events
from bisect_nn.failure.frames import top_frame
from bisect_nn.failure.likeness import ANY
from bisect_nn.failure.masking import plain
from bisect_nn.failure.redact import Redactor
from bisect_nn.graph.candidate import Candidate, Validity
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.types import type_text
from bisect_nn.graph.printing import graph_text
from bisect_nn.toolchain.kinds import Toolchain
from bisect_nn.version import __version__

_WORD = re.compile(r"[^\W\d_]+")


def make_report(
    repro: Repro,
    toolchain: Toolchain,
    runs: int,
    redact: Redactor,
    options: Mapping[str, Any],
    variables: Mapping[str, str],
) -> Report:
    outcome, seen, config = repro.outcome, repro.outcome.observation, toolchain.config
    assert outcome.signature is not None
    backtrace = tuple(redact(frame) for frame in repro.backtrace)
    signature = replace(_redacted(outcome.signature, seen.log, redact), frame=top_frame(backtrace))
    lines = [event.argv for event in seen.all(events.CommandLine)]
    # A library call is one word, and is shown as it is.
    commands = [argv[0] if len(argv) == 1 else shlex.join(map(redact, argv)) for argv in lines]
    begun = (stage.name for stage in seen.all(events.Stage))
    return Report(
        nnbisect=__version__,
        failure=FailureFacts(
            redact(outcome.summary),
            signature,
            redact(outcome.evidence),
            backtrace,
            *repro.reproduced,
            redact(outcome.reason),
            outcome.fault,
            redact(outcome.mismatch.why) if outcome.mismatch else "",
            seen.accuracy,
        ),
        toolchain=ToolchainFacts(
            backend=toolchain.name,
            built_in=toolchain.built_in,
            version=redact(seen.version),
            commands=[redact(command) for command in commands],
            options=options,
            stages=[redact(stage) for stage in dict.fromkeys(begun) if stage != events.SETUP_STAGE],
            device=config.devices[0].partition(":")[0] if config.devices else "",
            container=bool(config.container),
            offloaded=seen.offloaded,
        ),
        judging=Judging(
            stop_after=config.stop_after,
            match=config.match
            and redact.pattern(without_names(config.match, repro.removed_names, plain(seen.log))),
            expect_file=config.expect_file and redact(config.expect_file),
            produces=config.produces and redact(config.produces),
            timeout=(config.timeout or max(round(seen.seconds), 1)) if outcome.kind is Kind.HANG else None,
            memory=config.memory_cap if outcome.kind is Kind.OUT_OF_MEMORY else None,
            repeat=config.inferences if config.inferences > 1 else None,
            ignore_child_deaths=config.ignore_child_deaths,
            require_offload="all" if outcome.kind is Kind.FALLBACK else None,
            **(_comparing(toolchain) if outcome.mismatch else {}),
        ),
        model=model_facts(repro.model),
        host=f"{platform.system()} {platform.machine()}, {' '.join(platform.libc_ver())}".rstrip(", "),
        original_nodes=repro.original.node_count,
        original_valid=repro.original.validity is Validity.VALID,
        minimal=repro.minimal,
        runs=runs,
        kept=repro.kept,
        warnings=repro.warnings,
        variables=variables,
        explanation=repro.explanation,
    )


def _comparing(toolchain: Toolchain) -> dict[str, Any]:
    limits = toolchain.tolerance._asdict()
    return {
        "tolerances": (limits.pop("rtol"), limits.pop("atol")),
        "precision": toolchain.config.precision,
        **limits,
    }


def _redacted(signature: Signature, log: str, redact: Redactor) -> Signature:
    """The signature without any word that redacting takes out of the log.

    Masking has cut paths and names into pieces that the redactor would no longer know.
    """
    gone = {*_WORD.findall(plain(log))} - {*_WORD.findall(redact(log))}
    return signature.reworded(
        lambda line: _WORD.sub(lambda word: ANY if word[0] in gone else word[0], redact(line))
    )


def model_facts(model: Candidate) -> ModelFacts:
    return ModelFacts(
        nodes=model.node_count,
        bytes=model.byte_size,
        op_types=[node.op_type for node in walk.live_nodes(model.proto) if not walk.is_constant(node)],
        ir_version=model.proto.ir_version,
        opsets={entry.domain or "ai.onnx": entry.version for entry in model.proto.opset_import},
        inputs={name: type_text(value.type) for name, value in model.index.inputs.items()},
        outputs={name: type_text(value.type) for name, value in model.index.outputs.items()},
        checker=model.check[1],
        text=graph_text(model),
    )
