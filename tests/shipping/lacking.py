"""Toolchains that lack ops, in this process, and what a test needs to check a fix without nnbisect."""

import numpy as np
import onnx
import onnxruntime

import bisect_nn
from scripts.samples.builder import Builder
from tests.support.reducing import ops


def lacking(*missing):
    """A fault that is in each of these ops. A predicate has no message, so they are all one failure."""
    return lambda model: not set(missing).isdisjoint(ops(model))


def network(*ops, seed=0, size=4):
    net = Builder("net", seed=seed)
    x = net.conv(net.input("x", [1, 2, size, size]), 2)
    for op in ops:
        x = net.node(op, x)
    net.output(x, "y")
    return net.model()


def fix(model, toolchain, folder, **options):
    plain = {"output": folder / "out", "bundles": False, "backtrace": False, "explain": False}
    return bisect_nn.fix(model, toolchain, **{**plain, **options})


def outputs(model, feeds):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source)
    return dict(zip((one.name for one in session.get_outputs()), session.run(None, feeds), strict=True))


def assert_same(model, fixed, feeds):
    want, got = outputs(model, feeds), outputs(fixed, feeds)
    assert list(got) == list(want)
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-4, atol=1e-5)


def kinds(report):
    return [step.kind for step in report.steps]


def script(folder, body):
    path = folder / "tool.sh"
    path.write_text(f"#!/bin/sh\n{body}\nexit 0\n")
    path.chmod(0o755)
    return f"{path} {{model}}"


def lacks(*missing):
    return "\n".join(f'grep -aq {op} "$1" && echo "error: no kernel for {op}" && exit 1' for op in missing)


def unnamed(model):
    """A script that looks for an op's type in the file must not find it in a name."""
    for at, node in enumerate(model.graph.node):
        node.name = f"private{at}"
        node.input[0] = f"t{at}" if at else "x"
        node.output[0] = "y" if at + 1 == len(model.graph.node) else f"t{at + 1}"
    del model.graph.value_info[:]
    return model
