"""Releases of the toy toolchain, and models for it."""

import json
from pathlib import Path

import onnx
from onnx import helper

BACKEND = Path(__file__).parent


def release(sdk, version, faults=None, **more):
    """`faults` maps op types, all of which a model must have, to what then happens."""
    sdk.mkdir(exist_ok=True)
    (sdk / "release.json").write_text(json.dumps({"version": version, "faults": faults or {}, **more}))
    (sdk / "calls").write_text("")
    return sdk


def calls(sdk):
    """The runs of real models since the release was written."""
    return [call for call in map(json.loads, (sdk / "calls").read_text().splitlines()) if not call["trivial"]]


def chain(path, ops, first="t0", shape=(2, 3), ir_version=8):
    names = [first, *(f"t{at + 1}" for at in range(len(ops.split())))]
    nodes = [
        helper.make_node(op, [names[at]], [names[at + 1]], f"n{at}") for at, op in enumerate(ops.split())
    ]
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name in (first, names[-1])
    ]
    graph = helper.make_graph(nodes, "chain", *ends)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        helper.make_model(graph, ir_version=ir_version, opset_imports=[helper.make_opsetid("", 13)]), path
    )
    return path
