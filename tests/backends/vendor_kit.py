"""What the tests of the TIDL and pip-installed backends share."""

import os
import subprocess
import sys

import onnx

import bisect_nn
from scripts.samples.builder import Builder


def small_conv(**builder):
    net = Builder("small", **{"opset": 11, "ir_version": 7, **builder})
    net.output(net.relu(net.conv(net.input("x", [1, 3, 8, 8]), 4, kernel=3)), "y")
    return net.model()


def chain(shape, *ops):
    net = Builder("chain", opset=13, ir_version=7)
    x = net.input("x", shape)
    for op in ops:
        x = net.node(op, x)
    net.output(x, "y")
    return net.model()


def reduce(model, backend, tmp_path, **options):
    options = {"explain": False, "workaround": False, "backtrace": False, **options}
    return bisect_nn.reduce(model, backend, output=tmp_path / "out", **options)


def op_types(result):
    return [node.op_type for node in onnx.load(result.model).graph.node if node.op_type != "Constant"]


def nnbisect(*words, cwd, env=None):
    argv = [sys.executable, "-m", "bisect_nn", *map(str, words)]
    return subprocess.run(argv, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True)


def bare_python(folder):
    """An interpreter with no package at all."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "bare"], check=True)
    return folder / "bare/bin/python"
