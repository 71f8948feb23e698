"""How a toolchain rounds each tensor, where it hands over no quantized model to read that from."""

from collections.abc import Sequence

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.values import Sample
from bisect_nn.layerwise.layers import FUSED, MOVERS
from bisect_nn.precision.rounding import Float16, Grid, Rounding
from bisect_nn.precision.tensors import data_tensors, ranges_of, readers

_ADD_A_BIAS = ("Conv", "ConvTranspose", "Gemm")


def in_float16(model: Candidate) -> dict[str, Rounding]:
    return dict.fromkeys(data_tensors(model), Float16())


def in_8_bits(model: Candidate, calibration: Sequence[Sample]) -> dict[str, Rounding]:
    """An estimate: one min-max grid for each tensor that a quantizer commonly rounds."""
    index = model.index
    ranges = ranges_of(
        model, [name for name in data_tensors(model) if _is_quantized(model, name)], calibration
    )
    grids: dict[str, Rounding] = {}
    for name, ends in ranges.items():
        maker = index.nodes[index.producer[name]] if name in index.producer else None
        inherited = grids.get(maker.input[0]) if maker and maker.op_type in MOVERS else None
        grids[name] = inherited or Grid.covering(*ends)
    return grids


def _is_quantized(model: Candidate, name: str) -> bool:
    """False for what is fused away, and for a bias, which gets 32 bits."""
    index = model.index
    nodes = [index.nodes[at] for at in readers(model, name)]
    if name in index.inputs or name in index.outputs:
        return True
    return not all(
        node.op_type in FUSED or (node.op_type in _ADD_A_BIAS and name in node.input[2:]) for node in nodes
    )
