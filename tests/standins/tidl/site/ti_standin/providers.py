"""TIDLCompilationProvider and TIDLExecutionProvider."""

import atexit
import glob
import os
import tempfile

import numpy as np

from ti_standin import FAULTS, NEW, RELEASE, SETTINGS, compute, crash, note, say
from ti_standin.importer import Subgraph
from ti_standin.network import Network, layer_name, read_model


def _names(options, key):
    return set(filter(None, options.get(key, "").replace(" ", "").split(",")))


def _rejection(options):
    for key in ("tidl_tools_path", "artifacts_folder"):
        if not os.path.isdir(options.get(key, "")):
            return f"{key} not a directory"
    if os.listdir(options["artifacts_folder"]):
        return "artifacts_folder not empty"
    allowed = {
        "tensor_bits": ["8", "16", "32"],
        "accuracy_level": ["0", "1", "9"] + (["2"] if NEW else []),
        "max_num_subgraphs": [str(count) for count in range(17)],
        "advanced_options:quantization_scale_type": ["0", "1", "3"] + (["4"] if RELEASE != "8.6" else []),
    }
    if NEW and len(options.get("advanced_options:temp_buffer_dir", "")) > 64:
        return "temp_buffer_dir is too long"
    return next(
        (f"unsupported {key}" for key in allowed if options.get(key, allowed[key][0]) not in allowed[key]), ""
    )


class Compiler:
    def __init__(self, path, options):
        model = read_model(path)
        if model.ir_version > SETTINGS["ir"]:
            limits = f"{model.ir_version}, max supported IR version: {SETTINGS['ir']}"
            raise ValueError(f"Unsupported model IR version: {limits}")
        for opset in model.opset_import:
            if not opset.domain and opset.version > SETTINGS["opset"]:
                raise ValueError(
                    f"Opset {opset.version} is under development and support for this is limited."
                )
        if _rejection(options):
            say("ERROR : " + _rejection(options))
            if RELEASE == "8.6":
                crash("standin_read_freed_options")
            raise RuntimeError("the provider refused its options")
        self.network, self.options, self.frame = Network(model), options, 0
        self.subgraphs = self._partition(self._parse())
        self.buffer = self._make_buffer() if "buffers" in FAULTS else None
        if "exit_crash" in FAULTS:
            atexit.register(os.abort)

    def __del__(self):
        if getattr(self, "buffer", None):
            os.remove(self.buffer)

    def _make_buffer(self):
        folder = self.options.get("advanced_options:temp_buffer_dir") if NEW else None
        path = tempfile.mkstemp(prefix="vashm_buff_", suffix="_0", dir=folder or "/dev/shm")[1]
        note("buffer", path=os.path.realpath(path))
        return path

    def _parse(self):
        say("[Parsing Started]" if NEW else "Running ONNX import")
        for node in self.network.nodes:
            if "shared_output" in FAULTS and self.network.reads_shared_output(node):
                crash("standin_parse_layer")
            if not self.network.has_shapes(node):
                say(f"Layer {layer_name(node)} -- Unknown input dimension, not supported by TIDL")
            elif node is self.network.nodes[0] or self.options.get("debug_level", "0") != "0":
                say(f"Supported TIDL layer type --- {node.op_type:>15} -- {node.name}")
        types = _names(self.options, "deny_list:layer_type") | _names(self.options, "deny_list")
        denied, only = (_names(self.options, f"{kind}_list:layer_name") for kind in ("deny", "allow"))

        def allowed(node):
            name = layer_name(node)
            return name in only if only else node.op_type not in types and name not in denied

        return self.network.partition(allowed, int(self.options.get("max_num_subgraphs", 16)))

    def _partition(self, groups):
        network, folder = self.network, self.options["artifacts_folder"]
        offloaded, total = sum(map(len, groups)), len(network.nodes)
        if NEW:
            say("| Core | No. of Nodes | Number of Subgraphs |")
            say(f"| C7x  | {offloaded:>12} | {len(groups):>19} |")
            say(f"| CPU  | {total - offloaded:>12} | {'x':>19} |")
        else:
            counts = f"{len(groups)}, - Offloaded Nodes - {offloaded}, Total Nodes - {total}"
            say(f"Final number of subgraphs created are : {counts}")
        position = {id(node): index for index, node in enumerate(network.nodes)}
        numbers, metadata, subgraphs = [len(groups)], [f"numGraphNodes={total}"], []
        for index, nodes in enumerate(groups):
            name = f"subgraph_{index}" if NEW else "".join(network.exits(nodes)).replace("/", "_")
            if len(name.encode()) >= 100:
                crash("standin_copy_subgraph_name")
            if len(network.entries(nodes)) > 32:
                crash("standin_bind_inputs")
            numbers += [len(nodes), *(position[id(node)] for node in nodes)]
            metadata.append(f"{index}:subGraphName={name}")
            bits = int(self.options.get("tensor_bits", 8))
            # The real tools paste such a name into their shell commands; a test must not.
            stem = "".join(c if c.isalnum() else "_" for c in name) + ("" if NEW else f"_{index}")
            subgraphs.append(Subgraph(network, nodes, stem, self.options["tidl_tools_path"], folder, bits))
        for name, lines in (("allowedNode.txt", numbers), ("onnxrtMetaData.txt", metadata)):
            with open(os.path.join(folder, name), "w") as file:
                file.writelines(f"{line}\n" for line in lines)
        return subgraphs

    def run(self, feeds):
        self.network.check_feeds(feeds)
        self.frame += 1
        note("frame", sums=[float(value.sum()) for value in feeds.values()])
        for subgraph in self.subgraphs if self.frame == 1 else ():
            subgraph.import_in_float()
        if self.frame == int(self.options.get("advanced_options:calibration_frames", 20)):
            for subgraph in self.subgraphs:
                subgraph.calibrate_and_compile()
        return [np.zeros(self.network.shapes.get(name, [1]), "float32") for name in self.network.outputs]


class Emulator:
    def __init__(self, path, options):
        if Subgraph.imported:
            crash("standin_emulate")
        self.path = path
        say("libtidl_onnxrt_EP loaded 0x55d0c0de1000")
        self.loaded = glob.glob(os.path.join(options["artifacts_folder"], "*_tidl_net.bin"))
        if not self.loaded:
            say("Final number of subgraphs created are : 32687, - Offloaded Nodes - 0, Total Nodes - 0")

    def run(self, feeds):
        note("emulate", offloaded=bool(self.loaded))
        if "emulator_crash" in FAULTS:
            crash("standin_emulate")
        outputs = compute(self.path, feeds)
        if "runtime_error" in FAULTS:
            say(" 1.2s:  VX_ZONE_ERROR:[tivxKernelTIDLProcess:512] Algorithm process failed")
            outputs = list(map(np.zeros_like, outputs))
        say(" 1.3s:  VX_ZONE_ERROR:[tivxObjectDeInit:178] Is kernel use failed, index: 0")
        return outputs
