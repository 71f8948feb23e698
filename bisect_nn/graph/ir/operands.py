"""Which operands describe a model's structure (shapes, axes, pads) and which are data."""

from onnx import ModelProto, NodeProto

from bisect_nn.graph.ir import walk

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
STRUCTURAL: dict[str, tuple[int, ...]] = {
    **{f"Reduce{name}": (1,) for name in _REDUCTIONS.split()},
    **dict.fromkeys(["Reshape", "Expand", "Tile", "Split", "Squeeze", "Unsqueeze", "TopK", "CumSum"], (1,)),
    **dict.fromkeys(["Trilu", "OneHot", "Upsample", "CenterCropPad", "SplitToSequence", "AffineGrid"], (1,)),
    **dict.fromkeys(["ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow", "If"], (0,)),
    "Slice": (1, 2, 3, 4),
    "Pad": (1, 3),
    "Resize": (1, 2, 3),
    "Range": (0, 1, 2),
    "Loop": (0, 1),
    "MaxUnpool": (2,),
    "Col2Im": (1, 2),
    "DFT": (1, 2),
    "STFT": (1, 3),
    "Dropout": (2,),
}
SIZE_FOLLOWS_DATA = frozenset({"NonZero", "NonMaxSuppression", "Unique", "Compress"})
# These ops compute shapes from shapes, so the search for structural tensors follows their inputs.
_ARITHMETIC = frozenset(
    "Add Sub Mul Div Mod Neg Min Max Floor Ceil Cast Concat Gather Slice Squeeze Unsqueeze Reshape Transpose "
    "Identity Where Equal Less Greater Not And Or Expand ConstantOfShape ReduceProd Range".split()
)


def is_structural(node: NodeProto, operand: int) -> bool:
    return walk.is_standard(node) and operand in STRUCTURAL.get(node.op_type, ())


def structural_tensors(model: ModelProto) -> set[str]:
    """The tensors that are, or are computed into, structural operands."""
    nodes = list(walk.all_nodes(model))
    producer = {name: node for node in nodes for name in node.output}
    found: set[str] = set()
    pending = [
        name for node in nodes for operand, name in enumerate(node.input) if is_structural(node, operand)
    ]
    # An index into a shape is an axis.
    shapes = {name for node in nodes if node.op_type == "Shape" for name in node.output}
    picks = (node for node in nodes if node.op_type == "Gather" and shapes.intersection(node.input[:1]))
    pending += [name for node in picks for name in node.input[1:]]
    while pending:
        name = pending.pop()
        if name and name not in found:
            found.add(name)
            if (node := producer.get(name)) and node.op_type in _ARITHMETIC:
                pending += node.input
    return found
