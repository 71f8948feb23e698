"""Up to 9.x, TIDL joins a subgraph's output names into a fixed buffer, which a cut can overflow."""

import itertools
from typing import Any, Dict, Iterator

from driverkit import Job

BUFFER_BYTES = 100


def may_overflow(job: Job) -> bool:
    return sum(len(tensor.name.encode()) for tensor in job.outputs) >= BUFFER_BYTES


def write_with_short_names(source: str, target: str) -> Dict[str, str]:
    """Copy the model with its outputs renamed, and return old name -> new name."""
    import onnx

    model = onnx.load(source, load_external_data=False)
    graphs = list(_graphs(model.graph))
    given = {value.name for graph in graphs for value in [*graph.input, *graph.initializer]}
    taken = given | {name for graph in graphs for node in graph.node for name in node.output}
    fresh = (name for name in map("o{}".format, itertools.count()) if name not in taken)
    renamed = {value.name: next(fresh) for value in model.graph.output if value.name not in given}
    for graph in graphs:
        for value in [*graph.output, *graph.value_info]:
            value.name = renamed.get(value.name, value.name)
        for node in graph.node:
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
    with open(target, "wb") as file:
        file.write(model.SerializeToString())
    return renamed


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)
