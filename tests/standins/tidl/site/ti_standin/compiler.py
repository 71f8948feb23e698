"""TIDLCompilationProvider."""

import atexit
import os
import tempfile

import numpy as np

from ti_standin import FAULTS, NEW, RELEASE, SETTINGS, VERSION, crash, note, say
from ti_standin.importer import Subgraph
from ti_standin.network import SUPPORTED, Network, layer_name, read_model

NO_COMPUTE = {"Reshape", "Squeeze", "Unsqueeze", "Cast", "Flatten"}


def _names(options, key):
    return set(filter(None, options.get(key, "").replace(" ", "").split(",")))


def _rejection(options):
    for key in ("tidl_tools_path", "artifacts_folder"):
        if not os.path.isdir(options.get(key, "")):
            return f"{key} directory does not exist" if NEW else f"{key} not a directory"
    if os.listdir(options["artifacts_folder"]):
        return "artifacts_folder is not empty" if NEW else "artifacts_folder not empty"
    allowed = {
        "tensor_bits": ["8", "16", "32"],
        "accuracy_level": ["0", "1", "9"] + (["2"] if VERSION >= (11, 0) else []),
        "max_num_subgraphs": [str(count) for count in range(17)],
        "advanced_options:quantization_scale_type": ["0", "1", "3"] + (["4"] if RELEASE != "8.6" else []),
    }
    if VERSION >= (11, 0) and len(options.get("advanced_options:temp_buffer_dir", "")) > 64:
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
        self.reasons = {}
        if self.network.meets("provider_fails"):
            raise RuntimeError("Could not get supported nodes for compilation.")
        self.subgraphs = self._partition(self._parse())
        self.buffer = self._make_buffer() if "buffers" in FAULTS else None
        if self.network.meets("exit_crash"):
            atexit.register(os.abort)

    def __del__(self):
        """The provider's release function runs when the session is freed."""
        if getattr(self, "buffer", None):
            os.remove(self.buffer)
        if getattr(self, "frame", 0) and self.network.meets("teardown_crash"):
            say("free(): invalid pointer")
            os.abort()

    def _make_buffer(self):
        folder = self.options.get("advanced_options:temp_buffer_dir") if VERSION >= (11, 0) else None
        path = tempfile.mkstemp(prefix="vashm_buff_", suffix="_0", dir=folder or "/dev/shm")[1]
        note("buffer", path=os.path.realpath(path))
        return path

    def _parse(self):
        network = self.network
        say("[Parsing Started]" if NEW else "Running ONNX import")
        for node in network.nodes:
            if "shared_output" in FAULTS and network.reads_shared_output(node):
                crash("standin_parse_layer")
            if not network.has_shapes(node):
                self._leave_on_cpu(node, "Unknown input dimension, not supported by TIDL")
            elif node.op_type not in SUPPORTED:
                self._leave_on_cpu(node, "Layer type not supported by TIDL")
            elif node is network.nodes[0] or self.options.get("debug_level", "0") != "0":
                say(f"Supported TIDL layer type --- {node.op_type:>15} -- {node.name}")
        types = _names(self.options, "deny_list:layer_type") | _names(self.options, "deny_list")
        denied, only = (_names(self.options, f"{kind}_list:layer_name") for kind in ("deny", "allow"))

        def allowed(node):
            name = layer_name(node)
            return name in only if only else node.op_type not in types and name not in denied

        groups = network.partition(allowed, int(self.options.get("max_num_subgraphs", 16)))
        idle = [group for group in groups if NEW and all(node.op_type in NO_COMPUTE for node in group)]
        for node in (node for group in idle for node in group):
            self._leave_on_cpu(node, "Subgraph does not have any compute node")
        return [group for group in groups if group not in idle]

    def _leave_on_cpu(self, node, reason):
        """The reason is printed at the default debug level, before any real error."""
        self.reasons[id(node)] = reason
        if NEW:
            say(f"| {node.op_type:10} | {layer_name(node)} | {reason} |")
        elif "dimension" in reason:
            say(f"Layer {layer_name(node)} -- {reason}")
        else:
            say(
                f"ALLOWLISTING : {node.op_type} layer : this layer is not supported --  file info - check.cpp"
            )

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
        numbers, subgraphs = [len(groups)], []
        for index, nodes in enumerate(groups):
            name = f"subgraph_{index}" if NEW else "".join(network.exits(nodes)).replace("/", "_")
            if RELEASE == "8.6" and len(name.encode()) >= 100:
                crash("standin_copy_subgraph_name")
            if max(len(network.entries(nodes)), len(network.exits(nodes))) > 32:
                crash("standin_bind_ports")
            numbers += [len(nodes), *(position[id(node)] for node in nodes)]
            bits = int(self.options.get("tensor_bits", 8))
            subgraphs.append(Subgraph(network, nodes, name, self.options["tidl_tools_path"], folder, bits))
        for name, lines in (("allowedNode.txt", numbers), ("onnxrtMetaData.txt", [f"numGraphNodes={total}"])):
            with open(os.path.join(folder, name), "w") as file:
                file.writelines(f"{line}\n" for line in lines)
        self._describe_graph(os.path.join(folder, "tempDir"))
        return subgraphs

    def _describe_graph(self, folder):
        """The input of TI's graph visualiser. The stand-in leaves out each node's neighbours."""
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, "graphvizInfo.txt"), "w", encoding="utf-8") as file:
            print(len(self.network.nodes), file=file)
            for index, node in enumerate(self.network.nodes):
                reason = self.reasons.get(id(node))
                said = f"UNSUPPORTED: {reason}" if reason else "SUPPORTED: Layers type supported by TIDL"
                edges = "outputAdjNodes 0 inputAdjNodes 0 additionalOutput 0"
                diagnosis = f"[TIDL Import] [PARSER] {said} --- layer type - {node.op_type}"
                print(f"{index} {layer_name(node)} {node.op_type} {edges} diagInfo {diagnosis}", file=file)

    def run(self, feeds):
        network = self.network
        network.check_feeds(feeds)
        self.frame += 1
        note("frame", sums=[float(value.sum()) for value in feeds.values()])
        for subgraph in self.subgraphs if self.frame == 1 else ():
            subgraph.import_in_float()
        network.hand_over_to_cpu([subgraph.nodes for subgraph in self.subgraphs])
        if self.frame == int(self.options.get("advanced_options:calibration_frames", 20)):
            for subgraph in self.subgraphs:
                subgraph.calibrate_and_compile()
        return [np.zeros(network.shapes.get(name, [1]), "float32") for name in network.outputs]
