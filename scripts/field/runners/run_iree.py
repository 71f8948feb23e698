"""run_iree.py MODEL INPUTS OUTPUTS    compiles a model with IREE for this CPU, and runs it"""

import subprocess
import sys

model, inputs, outputs = sys.argv[1:]
target = ["hal-target-device=local", "hal-local-target-device-backends=llvm-cpu", "llvmcpu-target-cpu=host"]
for command in (
    ["iree-import-onnx", model, "-o", "net.mlir"],
    ["iree-compile", "net.mlir", "-o", "net.vmfb", *(f"--iree-{flag}" for flag in target)],
):
    if status := subprocess.call(command):
        sys.exit(status if status > 0 else 128 - status)

import iree.runtime  # noqa: E402
import numpy as np  # noqa: E402
import ports  # noqa: E402

module = iree.runtime.load_vm_flatbuffer_file("net.vmfb", driver="local-sync")
entry = next(name for name in module.vm_module.function_names if name[:2] != "__" and "$async" not in name)
result = module[entry](*ports.feeds(model, inputs).values())
results = result if isinstance(result, tuple | list) else [result]
ports.save(model, outputs, [np.array(each.to_host()) for each in results])
