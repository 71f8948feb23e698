"""Stand-ins in a folder, small models, and two ways to run them: the driver alone, or nnbisect."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import tomli
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.standins.android.layout import install_adb
from tests.standins.qualcomm.layout import install_sdk

BACKENDS = Path(__file__).parents[3] / "backends"
MANIFEST = tomli.loads((BACKENDS / "qualcomm" / "backend.toml").read_text())
FOREIGN = (
    "SNPE_ROOT",
    "QNN_SDK_ROOT",
    "QAIRT_SDK_ROOT",
    "ANDROID_SERIAL",
    "NNBISECT_DEVICE",
    "NNBISECT_DEVICE_DIR",
)


def model_of(nodes, inputs, outputs, weights=()):
    """`nodes` are (op, inputs, output) or whole nodes, `inputs` are float32 shapes by name, `outputs` are names."""
    graph = helper.make_graph(
        [helper.make_node(*n[:2], [n[2]]) if isinstance(n, tuple) else n for n in nodes],
        "graph",
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in dict(weights).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    return onnx.shape_inference.infer_shapes(model)


def chain(*ops, shape=(1, 2, 3, 4)):
    names = ["x", *(f"t{number}" for number in range(len(ops) - 1)), "y"]
    return model_of([(op, [names[at]], names[at + 1]) for at, op in enumerate(ops)], {"x": shape}, ["y"])


def conv_model(channels=3, size=(4, 5), name="x", outputs=("hidden", "y")):
    """A wrong layout changes its results, and its first output is also read inside."""
    weight = np.random.default_rng(1).normal(size=(2, channels, 1, 1)).astype("f4")
    nodes = [("Conv", [name, "weight"], outputs[0]), ("Relu", [outputs[0]], outputs[1])]
    return model_of(nodes, {name: (1, channels, *size)}, outputs, {"weight": weight})


def _entry(value):
    kind = value.type.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type).name
    shape = [dim.dim_value for dim in kind.shape.dim]
    return {"name": value.name, "dtype": dtype, "onnx_type": kind.elem_type, "shape": shape, "kind": "tensor"}


def sample_for(model, seed=0):
    random = np.random.default_rng(seed)
    entries = map(_entry, model.graph.input)
    return {e["name"]: np.asarray(random.normal(size=e["shape"]) * 3).astype(e["dtype"]) for e in entries}


@dataclass
class Driven:
    """One start of the driver."""

    folder: Path
    model: onnx.ModelProto
    process: subprocess.Popen

    def wait(self):
        self.process.wait(timeout=120)
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def events(self):
        return [json.loads(line) for line in (self.folder / "events.jsonl").read_text().splitlines()]

    @property
    def end(self):
        """The last event, which says how the run ended."""
        return self.events[-1]

    @property
    def stages(self):
        return [event["name"] for event in self.events if event["event"] == "stage"][1:]

    @property
    def commands(self):
        return [event["argv"] for event in self.events if event["event"] == "command"]

    def assert_ends(self, event, text="", **fields):
        assert self.end["event"] == event, self.log
        assert text in self.end.get("message", ""), self.log
        assert {name: self.end[name] for name in fields} == fields

    def assert_right_outputs(self):
        self.assert_ends("finished")
        expected = ReferenceEvaluator(self.model).run(None, sample_for(self.model))
        with np.load(self.folder / "outputs.npz") as actual:
            for value, wanted in zip(self.model.graph.output, expected, strict=True):
                np.testing.assert_allclose(actual[value.name], wanted, atol=1e-5, strict=True)


class Rig:
    def __init__(self, folder: Path):
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if name not in FOREIGN}
        self.env["NNBISECT_CACHE"] = str(folder / "cache")
        # Thousands of short-lived interpreters start here.
        self.env.update(PYTHONDONTWRITEBYTECODE="", OPENBLAS_NUM_THREADS="1")
        self._runs = 0

    def sdk(self, release="2.25", *faults, **how):
        sdk = install_sdk(self.folder / "sdk", release, faults, **how)
        self.env.update(sdk.env)
        return sdk

    def adb(self, **how):
        adb = install_adb(self.folder / "adb", **how)
        self.env.update(adb.env)
        return adb

    def phone(self, **settings):
        return self.adb().attach(**settings)

    def script(self, name, text):
        """A shell script on the host's PATH."""
        path = self.folder / "programs" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        self.env["PATH"] = f"{path.parent}{os.pathsep}{self.env['PATH']}"
        return path

    def start(self, backend, model=None, device="", python=sys.executable, options=(), samples=(), **request):
        """Start the driver as nnbisect would, but outside the sandbox, which would clean up after it."""
        self._runs += 1
        folder, model = self.folder / f"run{self._runs}", model or chain("Relu")
        folder.mkdir()
        onnx.save(model, folder / "model.onnx")
        calibration = [f"calibration{number}.npz" for number in range(len(samples))]
        for name, sample in zip(["inputs.npz", *calibration], [sample_for(model), *samples], strict=True):
            np.savez(folder / name, **sample)
        defaults = {key: entry["default"] for key, entry in MANIFEST["options"].items() if "default" in entry}
        request.update(
            backend=backend,
            settings=MANIFEST["names"][backend]["settings"],
            options={**defaults, **dict(options)},
            inputs=list(map(_entry, model.graph.input)),
            outputs=list(map(_entry, model.graph.output)),
            calibration=calibration,
            node_count=len(model.graph.node),
        )
        (folder / "request.json").write_text(json.dumps(request))
        env = {**self.env, "PYTHONPATH": str(BACKENDS / "_shared"), "NNBISECT_DEVICE": device}
        argv = [python, BACKENDS / "qualcomm" / "driver.py", "request.json"]
        with open(folder / "log", "w") as log:
            process = subprocess.Popen(
                argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return Driven(folder, model, process)

    def drive(self, *args, **kwargs):
        return self.start(*args, **kwargs).wait()

    def save(self, model):
        onnx.save(model, self.folder / "model.onnx")
        return self.folder / "model.onnx"

    def nnbisect(self, *words):
        argv = [Path(sys.executable).with_name("nnbisect"), *map(str, words)]
        return subprocess.run(
            argv, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=600
        )
