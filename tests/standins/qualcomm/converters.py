"""snpe-onnx-to-dlc, qairt-converter and qnn-onnx-converter."""

import json
import math
import os
import re
import sys
import traceback

from tests.standins.qualcomm import container, faults

UNSUPPORTED = {"If", "Loop", "Scan", "NonZero", "Det"}
# After these a tensor is in the order that ONNX gives it.
RESTORES_ORDER = {"Reshape", "Transpose", "Flatten", "MatMul", "Gemm"}


def convert(call):
    args = _parse(call)
    call.record()
    try:
        _convert(call, args)
    except (KeyError, ValueError) as error:
        print(f"ERROR - Encountered Error: {error}", flush=True)
        traceback.print_exc()
        sys.exit(1)


def _parse(call):
    add = call.parser.add_argument
    call.flags("--input_network|-i", required=True)
    call.flags("--output_path|-o --quantization_overrides")
    call.flags("--dry_run --debug", action="store_true")
    call.parser.set_defaults(input_layout=[], preserve_io=None, input_list=None, batch=None)
    if call.tool == "qairt-converter":
        add("--out_tensor_node", dest="out_node", action="append", default=[])
        add("--desired_input_shape", dest="input_dim", nargs=2, action="append", default=[])
        add("--source_model_input_datatype", dest="input_dtype", nargs=2, action="append", default=[])
        add("--float_bitwidth", choices=["16", "32"])
        call.flags("--onnx_no_simplification", action="store_true")
        return call.parser.parse_args()
    add("--out_node", action="append", default=[])
    call.flags("--input_dim|-d --input_dtype", nargs=2, action="append", default=[])
    call.flags("--no_simplification|-n --disable_batchnorm_folding", action="store_true")
    add("--batch", "-b", type=int)
    if call.release != "1.68":
        add("--input_layout", nargs=2, action="append", default=[])
    if call.facts.qairt:
        add("--preserve_io", nargs="*")
    if call.tool == "qnn-onnx-converter":
        call.flags("--input_list --act_bitwidth")
    return call.parser.parse_args()


def _convert(call, args):
    model = _load(args.input_network)
    graph = model.graph
    for node in graph.node:
        if node.op_type in UNSUPPORTED or node.domain not in ("", "ai.onnx"):
            raise KeyError(f"No translation registered for op type onnx_{node.op_type.lower()}.")
    tensors = _tensors(graph)
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value.name for value in graph.input if value.name not in weights]
    _check_names(args, tensors, inputs)
    outputs = args.out_node or [value.name for value in graph.output]
    nodes = _needed(graph, outputs)
    read = {name for node in nodes for name in node.input} | set(outputs)
    inputs = [name for name in inputs if name in read]
    for name in inputs:
        if min(tensors[name]["shape"], default=1) < 1:
            raise ValueError(f"Dynamic value for tensor name: {name}, is not supported.")
        if args.batch:
            tensors[name]["shape"][0] = args.batch
    _move_channels(call, args, nodes, tensors, inputs)
    ops = [
        _describe(node, tensors, model.opset_import[0].version)
        for node in nodes
        if node.op_type != "Constant"
    ]
    network = {"release": call.release, "kind": "dlc", "inputs": inputs, "outputs": outputs, "ops": ops}
    network.update(tensors=tensors, quantized=False, overrides=bool(args.quantization_overrides))
    faults.strike(call, network)
    if args.dry_run:
        return
    if call.tool == "qnn-onnx-converter":
        _write_cpp(call, args, network, model.SerializeToString(), has_weights=bool(weights))
    else:
        container.save(args.output_path, network, model.SerializeToString())
    print("INFO - INFO_CONVERSION_SUCCESS: Conversion completed successfully")


def _load(path):
    with open(path, "rb") as file:
        model = container.onnx_messages().ModelProto.FromString(file.read())
    known = {value.name for value in [*model.graph.value_info, *model.graph.output]}
    unknown = any(node.output[0] not in known for node in model.graph.node if node.op_type != "Constant")
    if unknown or any(tensor.external_data for tensor in model.graph.initializer):
        import onnx

        return onnx.shape_inference.infer_shapes(onnx.load(path))
    return model


def _tensors(graph):
    shapes = {tensor.name: (list(tensor.dims), tensor.data_type) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            shapes[node.output[0]] = (list(node.attribute[0].t.dims), node.attribute[0].t.data_type)
    for value in [*graph.value_info, *graph.input, *graph.output]:
        kind = value.type.tensor_type
        shapes[value.name] = ([dim.dim_value for dim in kind.shape.dim], kind.elem_type)
    return {
        name: {"shape": shape, "type": kind, "order": list(range(len(shape)))}
        for name, (shape, kind) in shapes.items()
    }


def _check_names(args, tensors, inputs):
    named = list(args.out_node)
    if args.quantization_overrides:
        with open(args.quantization_overrides) as file:
            named += [name for section in json.load(file).values() for name in section]
    for name in named:
        if name not in tensors:
            raise KeyError(f"Graph has no buffer {name}")
    for name, _ in [*args.input_dim, *args.input_dtype, *args.input_layout]:
        if name not in inputs:
            raise ValueError(f"{name} is not an input of the graph")
    for name, sizes in args.input_dim:
        if sizes != ",".join(map(str, tensors[name]["shape"])):
            raise ValueError(f"the dimensions {sizes} do not fit input {name}")


def _needed(graph, outputs):
    needed, nodes = set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    return nodes[::-1]


def _move_channels(call, args, nodes, tensors, inputs):
    if call.tool == "qairt-converter" or args.preserve_io in ([], ["layout"]):
        return
    for name in inputs:
        rank = len(tensors[name]["shape"])
        if rank in (3, 4, 5) and dict(args.input_layout).get(name, "NCHW") in ("NCHW", "NCF"):
            swaps = rank == 3 and call.release == "1.68"
            tensors[name]["order"] = [1, 0, 2] if swaps else [0, *range(2, rank), 1]
    for node in nodes:
        first = tensors.get(node.input[0]) if node.input and node.op_type not in RESTORES_ORDER else None
        for made in filter(None, map(tensors.get, node.output)):
            if first and len(first["shape"]) == len(made["shape"]):
                made["order"] = first["order"]


def _describe(node, tensors, opset):
    op = {"type": node.op_type, "inputs": list(node.input), "outputs": list(node.output)}
    if node.op_type == "Conv":
        op["filter"] = tensors[node.input[1]]["shape"]
    if node.op_type == "Softmax":
        shape = tensors[node.input[0]]["shape"]
        axis = next((a.i for a in node.attribute if a.name == "axis"), -1 if opset >= 13 else 1)
        op["length"] = shape[axis] if opset >= 13 else math.prod(shape[axis:])
    return op


def _write_cpp(call, args, network, model, has_weights):
    if args.input_list:
        call.record(samples=container.small_values(container.read_list(args.input_list, network)[1]))
    stem = os.path.splitext(args.output_path)[0]
    network.update(
        kind="cpp", quantized=bool(args.input_list), weights=has_weights, graph=os.path.basename(stem)
    )
    # This converter renames tensors, so a name that it would change is lost to whoever asks for it later.
    for name in [*network["inputs"], *network["outputs"]]:
        if re.sub(r"\W+", "_", name) != name or not name[0].isalpha():
            network["renamed"] = True
    container.save(args.output_path, network, model)
    if has_weights:
        with open(stem + ".bin", "w") as file:
            file.write("weights")
    listed = {name: {"dims": container.dims(tensor)} for name, tensor in network["tensors"].items()}
    with open(stem + "_net.json", "w") as file:
        json.dump({"graph": {"tensors": listed}}, file)
