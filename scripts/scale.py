"""Measure nnbisect on very large models: `python -m scripts.scale [CASE ...]` prints a Markdown table.

The toolchain is a shell line that crashes when a model has two given ops, so nearly all that is measured is
nnbisect's own work. In the made-up models, one is the first node and reads the largest tensor, and the other
is two thirds of the way down. The real model has small weights and large activations.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np
import onnx
import psutil
from onnx import TensorProto, helper

from bisect_nn.text.units import size_text
from scripts.real_models import fetch

TOOLCHAIN = "sh -c 'if grep -qa Softplus $0 && grep -qa Gather $0; then kill -SEGV $$; fi' {model}"
# getrusage would report the peak of the process that this one was forked from, if that is higher.
_MEASURED = """
import atexit, pathlib, sys, time
from bisect_nn.cli import main
record, status = pathlib.Path(sys.argv.pop(1)), pathlib.Path("/proc/self/status")
atexit.register(lambda: record.write_text(f"{time.process_time()} {status.read_text().split('VmHWM:')[1]}"))
main()
"""
_PLAIN = """
import pathlib, sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
session.run(None, {"x": numpy.ones([int(size) for size in sys.argv[2].split("x")], numpy.float32)})
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
_IMAGES = {f"ppocr-det-batch-{batch}": f"{batch}x3x1088x1920" for batch in (1, 4)}
_ACTIVATIONS = ("Relu", "Tanh", "Sigmoid", "Abs", "Neg")
_BLOCK = 1 << 22


def write_network(path: Path, blocks: int, width: int, vocabulary: int, external: bool = False) -> None:
    """An embedding, then residual blocks of four nodes each."""
    graph = onnx.GraphProto(name="scale")
    graph.input.append(helper.make_tensor_value_info("ids", TensorProto.INT64, [4]))
    shapes = {"table": (vocabulary, width)}
    x = "embedded"
    graph.node.append(helper.make_node("Gather", ["table", "ids"], [x], "embed"))
    for at in range(blocks):
        shapes[f"w{at}"] = (width, width)
        activation = "Softplus" if at == 2 * blocks // 3 else _ACTIVATIONS[at % len(_ACTIVATIONS)]
        steps: dict[str, list[str]] = {"MatMul": [f"w{at}"], activation: [], "Add": [x], "Softsign": []}
        for step, (op, others) in enumerate(steps.items()):
            graph.node.append(helper.make_node(op, [x, *others], [f"t{at}_{step}"], f"n{at}_{step}"))
            x = f"t{at}_{step}"
    graph.output.append(helper.make_tensor_value_info(x, TensorProto.FLOAT, [4, width]))

    random = np.random.default_rng(0)
    with open(f"{path}.data" if external else os.devnull, "wb") as data:
        for name, (rows, columns) in shapes.items():
            tensor = graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=[rows, columns])
            count = rows * columns
            chunks = (
                ((random.random(min(_BLOCK, count - done), np.float32) - 0.5) / width).tobytes()
                for done in range(0, count, _BLOCK)
            )
            if external:
                tensor.data_location = TensorProto.EXTERNAL
                for key, value in (("location", f"{path.name}.data"), ("offset", data.tell())):
                    tensor.external_data.add(key=key, value=str(value))
                tensor.external_data.add(key="length", value=str(4 * count))
                data.writelines(chunks)
            else:
                tensor.raw_data = b"".join(chunks)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


CASES: dict[str, Callable[[Path], None]] = {
    **{
        f"{nodes}-nodes": partial(write_network, blocks=nodes // 4, width=8, vocabulary=64)
        for nodes in (5_000, 15_000, 50_000)
    },
    "single-file": partial(write_network, blocks=45, width=2048, vocabulary=32_000),
    "external-data": partial(write_network, blocks=30, width=4096, vocabulary=64_000, external=True),
}


@dataclass(frozen=True)
class Measured:
    model_bytes: int
    nodes_before: int
    nodes_after: int
    runs: int
    seconds: float
    own_cpu_seconds: float
    own_memory: int
    total_memory: int
    """Of nnbisect, its supervisors and the reference worker together, sampled."""
    scratch: int


def measure(write: Callable[[Path], object], *flags: str, toolchain: str = TOOLCHAIN) -> Measured:
    with tempfile.TemporaryDirectory(prefix="scale-") as name:
        folder = Path(name)
        write(folder / "model.onnx")
        (scratch := folder / "scratch").mkdir()
        argv = [sys.executable, "-c", _MEASURED, "record", "model.onnx", "--cmd", toolchain, "--json", "-q"]
        total_memory = scratch_bytes = 0
        with (folder / "result").open("w") as output:
            process = subprocess.Popen(
                [*argv, *flags], cwd=folder, env={**os.environ, "TMPDIR": str(scratch)}, stdout=output
            )
        while process.poll() is None:
            total_memory = max(total_memory, _total_memory(process.pid))
            scratch_bytes = max(scratch_bytes, _bytes_under(scratch))
            time.sleep(0.02)
        if process.returncode:
            raise click.ClickException(f"nnbisect ended with status {process.returncode}")
        result = json.loads((folder / "result").read_text())
        cpu, kilobytes = (folder / "record").read_text().split()[:2]
    counts = (result[key] for key in ("bytes_before", "nodes_before", "nodes_after", "runs", "seconds"))
    size, before, after, runs, seconds = counts
    own = int(kilobytes) * 1024
    return Measured(
        size, before, after, runs, seconds, float(cpu), own, max(own, total_memory), scratch_bytes
    )


def _measure_images(shape: str) -> tuple[Measured, int]:
    """A reduction of PP-OCR's detector at this input shape, and the peak of one plain onnxruntime run."""
    model = fetch("ppocr_det")
    plain = subprocess.run([sys.executable, "-c", _PLAIN, model, shape], capture_output=True, check=True)
    toolchain = TOOLCHAIN.replace("Softplus", "HardSigmoid").replace("Gather", "ConvTranspose")
    seen = measure(
        lambda path: shutil.copyfile(model, path), "--input-shape", f"x:{shape}", toolchain=toolchain
    )
    return seen, int(plain.stdout) * 1024


def _total_memory(pid: int) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in (main := psutil.Process(pid), *main.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                if process is main or any(word.startswith("bisect_nn.") for word in process.cmdline()):
                    total += process.memory_info().rss
    return total


def _bytes_under(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice([*CASES, *_IMAGES]))
def main(cases: tuple[str, ...]) -> None:
    print(
        "| case | size | nodes | runs | wall time | own CPU time | peak memory | plain onnxruntime | scratch |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    for name in cases or (*CASES, *_IMAGES):
        seen, plain = _measure_images(_IMAGES[name]) if name in _IMAGES else (measure(CASES[name]), 0)
        cells = [
            name,
            size_text(seen.model_bytes),
            f"{seen.nodes_before:,} to {seen.nodes_after:,}",
            str(seen.runs),
            f"{seen.seconds:.0f} s",
            f"{seen.own_cpu_seconds:.1f} s",
            *(size_text(size) if size else "" for size in (seen.total_memory, plain, seen.scratch)),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
