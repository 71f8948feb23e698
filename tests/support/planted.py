"""A toolchain that is a real program, with a fault written into it for each test."""

import json
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import onnx

NNBISECT = [sys.executable, "-m", "bisect_nn"]
ONLY_REDUCE = ["--no-explain", "--no-workaround"]

# It reads the op types straight from the file's bytes, as importing onnx would take most of each run.
_HEAD = """\
import os, random, re, signal, sys, time
data = open(sys.argv[1], "rb").read()
ops = [op.decode() for size, op in re.findall(rb'(?s)"(.)(?=([A-Z][A-Za-z]+))', data) for op in [op[: size[0]]]]
with open(__file__ + ".runs", "a+") as runs:
    print(*ops, file=runs)
    runs.seek(0)
    run = len(runs.readlines())
"""


class Planted:
    """`body` is Python that sees `ops`, the model's op types in order, and `run`, which counts from 1."""

    def __init__(self, folder, model, body):
        self.folder, self.output = Path(folder), Path(folder, "out")
        self.script, self.model = self.folder / "tool.py", self.folder / "model.onnx"
        self.script.write_text(_HEAD + textwrap.dedent(body))
        onnx.save(model, self.model)
        self.cmd = f"{shlex.join([sys.executable, '-S', str(self.script)])} {{model}}"

    @property
    def runs(self):
        return [line.split() for line in Path(f"{self.script}.runs").read_text().splitlines()]

    def call(self, *arguments):
        argv = [
            *NNBISECT,
            str(self.model),
            "--cmd",
            self.cmd,
            "-o",
            str(self.output),
            *ONLY_REDUCE,
            *arguments,
        ]
        return subprocess.run(argv, capture_output=True, text=True, cwd=self.folder)

    def reduce(self, *arguments, backtrace=False):
        done = self.call("--json", *arguments, *[] if backtrace else ["--no-backtrace"])
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def blamed(result):
    return [culprit["op_type"] for culprit in result["culprits"]]
