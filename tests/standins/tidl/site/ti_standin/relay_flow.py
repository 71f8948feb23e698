"""What both of TVM's entry points do."""

import os

from ti_standin import FAULTS, RELEASE, find_library, note, say
from ti_standin.importer import Subgraph
from ti_standin.network import Network

RELAY_NAMES = {
    "nn.conv2d": "Conv",
    "nn.relu": "Relu",
    "nn.batch_norm": "BatchNormalization",
    "nn.max_pool2d": "MaxPool",
    "nn.dense": "Gemm",
    "concatenate": "Concat",
    "add": "Add",
}


def from_onnx(model, shapes):
    import onnx

    network = Network(onnx.shape_inference.infer_shapes(model))
    if {name: list(shape) for name, shape in shapes.items()} != {
        n: network.shapes.get(n) for n in network.inputs
    }:
        raise ValueError(f"the shapes {shapes} do not fit the model's inputs")
    return network


def offload(network, platform, frames, tools, artifacts, bits, most, deny_list):
    """TI's status: 1 compiled, -1 failed, 0 nothing offloaded or no tools."""
    if platform != ("J7" if RELEASE == "8.6" else os.environ["SOC"]):
        raise ValueError(f"Unsupported TIDL platform: {platform}")
    if type(bits) is not int or type(most) is not int or not frames or not os.path.isdir(artifacts):
        raise TypeError("wrong arguments for the TIDL compiler")
    for frame in frames:
        network.check_feeds(frame)
        note("frame", sums=[float(value.sum()) for value in frame.values()])
    denied = {RELAY_NAMES.get(name.strip()) for name in deny_list.split(",")}
    groups = network.partition(lambda node: node.op_type not in denied, most)
    if not groups:
        say("There are no subgraphs for TIDL offload.")
        return 0
    if not find_library("libtidl_onnxrt_EP.so"):
        say("TIDL import skipped.")
        return 0
    if "import_fails" in FAULTS:
        say("TIDL import of Relay IR graph failed.")
        return -1
    for index, nodes in enumerate(groups):
        subgraph = Subgraph(network, nodes, f"subgraph{index}", tools, artifacts, bits)
        subgraph.import_in_float()
        subgraph.calibrate_and_compile()
    say(f"TIDL import of {len(groups)} Relay IR subgraphs succeeded.")
    return 1
