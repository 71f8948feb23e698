"""The cases: a model, a toolchain that fails on it, and the fewest nodes that can still fail."""

import re
import shlex
import signal
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from scripts.benchmark import hosts
from scripts.benchmark.faults import lookup
from scripts.real_models import MODELS, fetch
from scripts.samples.triggers import TRIGGERS
from scripts.toolchains import pnnx_program, python_for

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Case:
    name: str
    host: str
    model: Callable[[], Path]
    smallest: int
    reason: str
    """Why no smaller model fails, or where the count comes from."""
    status: int
    regex: str
    fault_arguments: Callable[[], list[str]]
    reads_inputs: bool = False
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    backend: Callable[[], list[str]] | None = None
    """For a real failure, the flags with which a user would choose its built-in backend."""
    seed: int = 0
    """It decides in which runs a flaky fault strikes."""

    def toolchain(self, trace: Path, *, seed: int | None = None, delay: float = 0) -> list[str]:
        """The toolchain's command, up to the model."""
        command = [sys.executable, str(HERE / "toolchain.py"), *self.fault_arguments(), "--trace", str(trace)]
        return command + [f"--seed={seed}"] * (seed is not None) + [f"--delay={delay}"] * (delay > 0)


def planted(
    name: str,
    host: str,
    smallest: int,
    reason: str,
    model: Callable[[str], Path] = fetch,
    reads_inputs: bool = False,
    spec: str = "",
) -> Case:
    """`spec`, or else `name`, is a fault as faults.lookup takes it."""
    fault = lookup(spec or name)
    regex = ".*".join(map(re.escape, fault.message.split("{node}")))
    path, shapes = partial(model, host), MODELS[host].shapes
    return Case(
        name,
        host,
        path,
        smallest,
        reason,
        fault.status,
        regex,
        lambda: ["--fault", spec or name],
        reads_inputs,
        shapes,
    )


def _observed(command: Callable[[], list[Path | str]], status: int, regex: str) -> Callable[[], list[str]]:
    return lambda: ["--real", shlex.join(map(str, command())), f"--status={status}", f"--regex={regex}"]


def _ort(trigger: str, host: str, status: int, regex: str = "", reads_inputs: bool = False) -> Case:
    needed = TRIGGERS[trigger].needed
    arguments = _observed(lambda: [python_for("ort"), HERE / "run_ort.py"], status, regex)
    model, reason = partial(hosts.buried, trigger, host), f"The smallest known trigger: {', '.join(needed)}."
    return Case(
        trigger,
        host,
        model,
        len(needed),
        reason,
        status,
        regex,
        arguments,
        reads_inputs,
        backend=lambda: ["--backend", "ort", "--python", str(python_for("ort"))],
    )


def _htp(
    name: str,
    model: Callable[[], Path],
    host: str,
    reason: str,
    ending: tuple[int, str],
    stage: str,
    *options: str,
) -> Case:
    def backend() -> list[str]:
        flags = ["--backend", "ort-qnn", "--python", str(python_for("ort-qnn"))]
        return (
            flags + ["--stop-after=compile"] * (stage == "compile") + [f"--option={one}" for one in options]
        )

    arguments = _observed(lambda: [python_for("ort-qnn"), HERE / "run_htp.py", stage, *options], *ending)
    return Case(name, host, model, 1, reason, *ending, arguments, backend=backend)


# pnnx dies the same way after any error of its embedded runtime, and only this line tells them apart.
_PNNX_CAUSE = "is not a graph input, initializer, or output of a previous node"

_ALL = [
    planted("one_op", "ppocr_cls", 1, "A 5x5 Conv with strides 2 and 1. Two of the 53 Convs are such."),
    planted("size_limit", "light_densenet121", 1, "A Concat of over 750,000 elements. One of the 58 is."),
    planted("fusion_chain", "ppocr_det", 4, "ConvTranspose, Add, BatchNormalization and Relu in a row."),
    planted("fan_in", "light_inception_v2", 4, "A Concat that reads a MaxPool and two different Relus."),
    planted(
        "inner_output",
        "light_resnet50",
        2,
        "A Conv, and the node that makes its input, which is also an output of the graph.",
        hosts.with_inner_output,
    ),
    planted(
        "several_heads",
        "light_inception_v1",
        1,
        "A 1x1 Conv with one output channel, in one of four heads.",
        hosts.with_heads,
    ),
    planted(
        "live_memory",
        "light_resnet50",
        4,
        "Over 2,200,000 inner elements live at once. No tensor has more than 802,816, so it takes three: "
        "three nodes to make them and one to read the last.",
    ),
    planted("two_far_nodes", "ppocr_rec", 2, "A HardSigmoid and a Softmax anywhere, joined or not."),
    planted(
        "path",
        "light_shufflenet",
        2,
        "Any path from a MaxPool to a 7x7 AveragePool. They are at opposite ends, and can be wired together.",
    ),
    planted(
        "decoy",
        "ppocr_det",
        2,
        "A Resize read by a Concat. Another assertion fails first on any Add that reads a graph input, "
        "which only a cut makes.",
    ),
    planted("flaky", "ppocr_cls", 2, "A MaxPool read by a GlobalAveragePool, in 70% of runs."),
    planted("inside_if", "silero_vad", 1, "An LSTM. All four are inside nested Ifs, and need none of them."),
    planted(
        "if_needed",
        "silero_vad",
        2,
        "An If with a Sigmoid in a branch. The other branch can return constants.",
    ),
    planted(
        "value_dependent",
        "ppocr_cls",
        1,
        "A Clip that meets a value beyond 8 either way, as real activations do and made-up ones do not.",
        reads_inputs=True,
    ),
    planted("quantized", "minilm_quantized", 3, "Mul, DynamicQuantizeLinear and MatMulInteger in a row."),
    planted(
        "many_nodes",
        "piper",
        2,
        "A LeakyRelu read by a ConvTranspose, below data-dependent shapes. 6,423 nodes with the Constants.",
    ),
    planted("large_file", "kokoro", 1, "A Conv with dilation 5, in a file of 325 MB."),
    _ort("ort_transpose_cast_matmul", "ppocr_det", -signal.SIGSEGV),
    _ort("ort_layernorm_no_bias", "ppocr_rec", -signal.SIGSEGV),
    _ort("ort_qdq_conv_per_channel", "ppocr_cls", 1, "result zero point must be a scalar"),
    _ort("ort_dq_int32_reshape", "light_shufflenet", 1, r"tensor\(int32\).*operator \(QuantizeLinear\)"),
    _ort("ort_int_div_zero", "ppocr_cls", -signal.SIGFPE, reads_inputs=True),
    _htp(
        "htp_hard_sigmoid",
        partial(hosts.frozen, "ppocr_cls"),
        "ppocr_cls",
        "With no chip named, the compiler lacks HardSigmoid. The model is unmodified.",
        (1, "no properties registered for q::QNN_HardSigmoid"),
        "compile",
    ),
    _htp(
        "htp_average_pool",
        partial(hosts.buried, "qnn_avgpool_segv", "ppocr_cls"),
        "ppocr_cls",
        "An AveragePool with SAME_UPPER padding kills the emulator.",
        (-signal.SIGSEGV, ""),
        "run",
        "soc_model=57",
    ),
    Case(
        "pnnx",
        "light_squeezenet",
        partial(fetch, "light_squeezenet"),
        1,
        "pnnx loses the real input when unread weights are listed before it. The model is unmodified.",
        -signal.SIGSEGV,
        _PNNX_CAUSE,
        _observed(lambda: [pnnx_program()], -signal.SIGSEGV, _PNNX_CAUSE),
    ),
]

CASES = {case.name: case for case in _ALL}
