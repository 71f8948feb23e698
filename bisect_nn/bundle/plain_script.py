"""The text of the plain script, which shows the failure with the vendor's own API or tools alone."""

import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from bisect_nn.bundle.repro import Repro
from bisect_nn.failure import events
from bisect_nn.failure.compare import Tolerance, is_exact
from bisect_nn.failure.rates import passes_needed
from bisect_nn.failure.redact import is_secret_name
from bisect_nn.toolchain.files import EXPECTED, OUTPUTS
from bisect_nn.toolchain.kinds import Toolchain
from bisect_nn.toolchain.kinds.handouts import Handouts
from bisect_nn.toolchain.kinds.rounded_outputs import rounded_outputs


def script_name(handouts: Handouts) -> str:
    return "plain.sh" if handouts.shell else "plain.py"


def script_text(handouts: Handouts, repro: Repro, toolchain: Toolchain) -> str:
    """The driver's lines, and then its inference, as often as the failure needs."""
    variables = {name: value for name, value in toolchain.environment.items() if not is_secret_name(name)}
    if handouts.shell:
        exports = (f"export {shlex.quote(f'{name}={value}')}" for name, value in variables.items())
        return _text(["#!/bin/sh", "set -e", *exports, *handouts.lines])
    lines = [*(["import os", f"os.environ.update({variables!r})"] if variables else []), *handouts.lines]
    if not handouts.inference:
        return _text(lines)
    ending = [f"outputs = {handouts.inference}"]
    if mismatch := repro.outcome.observation.last(events.OutputMismatch):
        ending += _check(repro, mismatch.output, toolchain.tolerance)
    if (count := toolchain.config.inferences * passes_needed(*repro.reproduced)) > 1:
        ending = [f"for _ in range({count}):", *(f"    {line}" for line in ending)]
    numpy = [line for line in ["import numpy as np"] if mismatch and line not in handouts.lines]
    return _text([*numpy, *lines, *ending])


def _check(repro: Repro, output: str, tolerance: Tolerance) -> list[str]:
    """Lines that fail when this output is wrong, with the tolerance of `--compare` in numpy's terms."""
    model, rtol, atol = repro.model, tolerance.rtol, tolerance.atol
    expected, actual = (
        model.expected_outputs()[output].array(),
        f"outputs[{list(model.index.outputs).index(output)}]",
    )
    exact = is_exact(expected.dtype, output in rounded_outputs(model))
    if exact:
        rtol, atol = 0, max(atol, int(expected.dtype.kind != "b" and expected.dtype.itemsize <= 2))
    elif (finite := np.abs(expected[np.isfinite(expected)]).astype(np.float64)).size:
        atol = max(atol + rtol * float(np.sqrt(np.mean(finite**2))), int(expected.dtype.kind in "biu"))
    lines = [
        f"np.savez({OUTPUTS!r}, *outputs)",
        f"expected = np.load({EXPECTED!r})[{output!r}]  # from ONNX Runtime on the CPU",
    ]
    by_value = f"np.testing.assert_allclose({actual}, expected, rtol={rtol:g}, atol={atol:.3g})"
    if exact or not np.isfinite(expected).all():
        return [*lines, by_value]
    return [
        *lines,
        *([] if tolerance.whole_outputs_only else [by_value]),
        *_whole_output_check(actual, tolerance),
    ]


def _whole_output_check(actual: str, tolerance: Tolerance) -> Iterator[str]:
    if (tolerance.min_sqnr, tolerance.min_cosine) != (None, None):
        yield f"assert {actual}.shape == expected.shape, {actual}.shape"
        yield f"want, got = expected.astype(float).ravel(), {actual}.astype(float).ravel()"
    if tolerance.min_sqnr is not None:
        yield "sqnr = 20 * np.log10(np.linalg.norm(want) / np.linalg.norm(got - want))"
        yield f"assert sqnr >= {tolerance.min_sqnr}, sqnr"
    if tolerance.min_cosine is not None:
        yield "cosine = want @ got / (np.linalg.norm(want) * np.linalg.norm(got))"
        yield f"assert cosine >= {tolerance.min_cosine}, cosine"


def _text(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
