"""What both of TVM's entry points do. TVM's own lines are printed by Python, and TIDL's by C."""

import os

from ti_standin import RELEASE, note, say
from ti_standin.importer import Subgraph
from ti_standin.network import SUPPORTED, Network, layer_name

RELAY_NAMES = {
    "nn.conv2d": "Conv",
    "nn.relu": "Relu",
    "nn.batch_norm": "BatchNormalization",
    "nn.max_pool2d": "MaxPool",
    "nn.dense": "Gemm",
    "concatenate": "Concat",
    "add": "Add",
}
MULTIPLY_ACCUMULATE = {"Conv", "ConvTranspose", "Gemm", "MatMul"}


def from_onnx(model, shapes):
    import onnx

    network = Network(onnx.shape_inference.infer_shapes(model))
    if {name: list(shape) for name, shape in shapes.items()} != {
        n: network.shapes.get(n) for n in network.inputs
    }:
        raise ValueError(f"the shapes {shapes} do not fit the model's inputs")
    return network


def _print_tables(network, groups):
    count = sum(map(len, groups))
    say("| Offload type             | No. of Nodes | Number of Subgraphs |")
    say(f"| TIDL                     | {count:>12} | {len(groups):>19} |")
    say(f"| TVM generated code (C7x) | {len(network.nodes) - count:>12} | {'x':>19} |")
    refused = [node for node in network.nodes if node.op_type not in SUPPORTED]
    if refused:
        say("| Node       | Node Name | Reason |")
    for node in refused:
        say(f"| {node.op_type:10} | {layer_name(node)} | Layer type not supported by TIDL |")


def offload(network, platform, frames, tools, artifacts, bits, most, deny_list):
    """TI's status, and how many subgraphs were imported. The status is 1 even when that is none."""
    if platform != ("J7" if RELEASE == "8.6" else os.environ["SOC"]):
        raise ValueError(f"Unsupported TIDL platform: {platform}")
    if type(bits) is not int or type(most) is not int or not frames or not os.path.isdir(artifacts):
        raise TypeError("wrong arguments for the TIDL compiler")
    for frame in frames:
        network.check_feeds(frame)
        note("frame", sums=[float(value.sum()) for value in frame.values()])
    if not os.path.exists(os.path.join(tools, "tidl_model_import_relay.so")):
        print("TIDL import lib does not exist. TIDL import skipped.")
        return 0, 0
    if network.meets("init_fails"):
        print("\n\nTIDL initialization failed!!!\n\n")
        return 0, 0
    denied = {RELAY_NAMES.get(name.strip()) for name in deny_list.split(",")}
    groups = network.partition(lambda node: node.op_type not in denied, most)
    if RELEASE == "8.6":
        groups = [group for group in groups if any(node.op_type in MULTIPLY_ACCUMULATE for node in group)]
    if RELEASE == "11.2":
        counts = f"Offloaded Nodes - {sum(map(len, groups))}, Total Nodes - {len(network.nodes)}"
        print(f"Final number of subgraphs created are : {len(groups)}, {counts}")
        _print_tables(network, groups)
    if network.meets("import_fails"):
        print("TIDL import of Relay IR graph failed.")
        return -1, 0
    for index, nodes in enumerate(groups):
        subgraph = Subgraph(network, nodes, f"subgraph{index}", tools, artifacts, bits)
        subgraph.import_in_float()
        subgraph.calibrate_and_compile()
    print(f"TIDL import of {len(groups)} Relay IR subgraphs succeeded.")
    return 1, len(groups)
