"""python check_product.py MODEL [INPUTS.npz OUTPUTS.npz OUTPUT_NAME...]

Loads the model that a tool has produced in onnxruntime, with optimisations off, so that a fault is the tool's.
Given inputs, it runs the model too. It needs only numpy and onnxruntime, since it is copied into bundles.
"""

import sys
import zipfile
from typing import Any, Dict, List


def matched(wanted: List[str], found: Dict[str, Any]) -> Dict[str, Any]:
    """By name, or by position if a tool has renamed them and kept their number."""
    if len(wanted) == len(found) and not set(wanted) <= set(found):
        return dict(zip(wanted, found.values()))
    return {name: found[name] for name in wanted if name in found}


def main(model: str, inputs: str = "", outputs: str = "", *names: str) -> None:
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    if not inputs:
        return
    feeds = matched([port.name for port in session.get_inputs()], dict(np.load(inputs)))
    # A converter may have changed the precision of the inputs.
    floats = {"tensor(float16)": np.float16, "tensor(float)": np.float32, "tensor(double)": np.float64}
    for port in session.get_inputs():
        if port.name in feeds and port.type in floats and feeds[port.name].dtype.kind == "f":
            feeds[port.name] = feeds[port.name].astype(floats[port.type])
    results = dict(zip([port.name for port in session.get_outputs()], session.run(None, feeds)))
    arrays = {name: one for name, one in matched(list(names), results).items() if isinstance(one, np.ndarray)}
    with zipfile.ZipFile(outputs, "w") as archive:
        for name, array in arrays.items():
            with archive.open(name + ".npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype.kind == "O" else array, allow_pickle=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
