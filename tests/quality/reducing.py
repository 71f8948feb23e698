"""Reduce a model through the real command, and look at the bundle from outside."""

import subprocess

from scripts.benchmark.view import View
from scripts.benchmark.with_nnbisect import NNBISECT

FLAGS = ["--no-explain", "--no-workaround", "--json"]


def nnbisect(*arguments):
    command = [NNBISECT, *map(str, arguments)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1800)


def reduce(model, folder, *options):
    """Returns the bundle's folder."""
    done = nnbisect(model, "-o", folder / "out", *FLAGS, *options)
    assert done.returncode == 0, done.stderr
    return folder / "out" / "repro"


def operators(model):
    return tuple(node.op_type for node in View(model).nodes)
