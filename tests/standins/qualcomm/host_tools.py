"""The quantizers, snpe-dlc-info, snpe-dlc-graph-prepare and qnn-model-lib-generator."""

import os
import shutil
import sys

from tests.standins.qualcomm import container, faults
from tests.standins.qualcomm.releases import HOST


def describe(call):
    call.flags("--input_dlc|-i", required=True)
    network, _ = container.load(call, call.parser.parse_args().input_dlc, "dlc")
    faults.strike(call, network)
    print("| Id | Name | Type | Inputs | Outputs | Out Dims | Runtimes | Parameters |")
    data = [{"type": "data", "inputs": [name], "outputs": [name]} for name in network["inputs"]]
    for number, op in enumerate([*data, *network["ops"]]):
        for name in filter(network["tensors"].__contains__, op["outputs"]):
            dims = list(map(str, container.dims(network["tensors"][name])))
            cell = name
            if call.release != "1.68":
                cell += f" (data type: Float_32; tensor dimension: [{','.join(dims)}]; tensor type: NATIVE)"
            source = cell if op["type"] == "data" else "-"
            print(f"| {number} | op_{number} | {op['type']} | {source} | {cell} | {'x'.join(dims)} | C | |")


def quantize(call):
    call.flags("--input_dlc --input_list --output_dlc", required=True)
    call.flags("--act_bitwidth --weights_bitwidth --bias_bitwidth")
    call.parser.set_defaults(enable_hta=False, enable_htp=False, override_params=True)
    if call.tool != "qairt-quantizer":
        call.flags("--override_params", action="store_true", default=False)
    if call.release == "1.68":
        call.flags("--enable_hta --enable_htp", action="store_true")
        call.flags("--htp_socs")
    args = call.parser.parse_args()
    network, model = container.load(call, args.input_dlc, "dlc")
    heading, samples = container.read_list(args.input_list, network, "#%" if args.enable_htp else "")
    call.record(samples=container.small_values(samples))
    if not samples:
        sys.exit("[ERROR] The input list is empty.")
    if network["overrides"] and not args.override_params:
        sys.exit("[ERROR] The stand-in will not ignore the encodings in the DLC: pass --override_params.")
    faults.strike(call, network)
    network.update(quantized=True, hta=args.enable_hta)
    if args.enable_htp:
        network["prepared_for"] = heading[-1][1:].split() if heading else network["outputs"][-1:]
    container.save(args.output_dlc, network, model)
    print(f"[INFO] Saved quantized dlc to: {args.output_dlc}")


def prepare(call):
    call.flags("--input_dlc --output_dlc", required=True)
    call.flags("--htp_socs --htp_archs --set_output_tensors --vtcm_override")
    args = call.parser.parse_args()
    call.record()
    network, model = container.load(call, args.input_dlc, "dlc")
    faults.strike(call, network)
    network["prepared_for"] = (args.set_output_tensors or network["outputs"][-1]).split(",")
    container.save(args.output_dlc, network, model)


def build_library(call):
    call.flags("-c -l -o", required=True)
    call.flags("-b")
    call.flags("-t", nargs="+", default=[HOST, "aarch64-android"])
    args = call.parser.parse_args()
    call.record()
    network, model = container.load(call, args.c, "cpp")
    if network["weights"] != bool(args.b) or (args.b and not os.path.exists(args.b)):
        sys.exit("Unable to find the model's binary file.")
    for target in args.t:
        compiler = "ndk-build" if "android" in target else "clang++"
        if not shutil.which(compiler):
            sys.exit(f"Could not find compiler: {compiler}")
        os.makedirs(os.path.join(args.o, target), exist_ok=True)
        built = dict(network, kind="library " + target)
        container.save(os.path.join(args.o, target, f"lib{args.l}.so"), built, model)
