"""TVM's one entry point from 11.2 on."""

import onnx
from ti_standin import note, relay_flow


def compile_model(
    platform,
    compile_for_device,
    enable_tidl_offload,
    delegate_options,
    calibration_input_list,
    *,
    model_path,
    input_shape_dict,
):
    if compile_for_device or not enable_tidl_offload:
        raise ValueError("the stand-in compiles for the host, with offload")
    note("tvm", platform=platform, **delegate_options)
    network = relay_flow.from_onnx(onnx.load(model_path), input_shape_dict)
    keys = ("tidl_tools_path", "artifacts_folder", "tensor_bits", "max_num_subgraphs")
    settings = [*(delegate_options[key] for key in keys), delegate_options.get("deny_list", "")]
    return relay_flow.offload(network, platform, calibration_input_list, *settings) != -1
