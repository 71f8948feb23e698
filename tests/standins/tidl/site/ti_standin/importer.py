"""Import, calibration and the network compiler, with helpers started through the shell as TI's are."""

import os
import shutil

from ti_standin import FAULTS, NEW, RELEASE, SETTINGS, crash, quick_exit, say

SUFFIXES = ("_tidl_net.bin", "_tidl_io_1.bin")


def shell(tools, command):
    """Unquoted, and from a buffer of 500 bytes."""
    line = f"cd {tools} && ./{command}"
    if len(line) >= 500:
        os.abort()
    # The last word keeps the shell from exec'ing the helper, so that it reports a death.
    return os.system(f"ulimit -c 0; {line}; exit $?")


class Subgraph:
    imported = False

    def __init__(self, network, nodes, name, tools, artifacts, bits):
        self.network, self.nodes, self.name = network, nodes, name
        self.tools, self.artifacts, self.bits = tools, artifacts, bits
        self.stem = os.path.join(artifacts, "tempDir", name)

    def import_in_float(self):
        Subgraph.imported = True
        os.makedirs(self.stem + "_tidl_net", exist_ok=True)
        for suffix in SUFFIXES:
            with open(self.stem + suffix, "w") as file:
                file.write("network")
        if NEW:
            say(f"\033[0;32m==== [Optimization for {self.name} Started] ====\033[0m")
        else:
            say("************ Frame index 1 : Running float import *************")
            say(
                "WARNING: [TIDL_E_DATAFLOW_INFO_NULL] Network compiler returned with error or didn't executed"
            )
            say("**                ALL MODEL CHECK PASSED          **")
        say(" 0.0s:  VX_ZONE_INIT:Enabled\n 0.9s:  VX_ZONE_ERROR:Enabled")
        if "dense" in FAULTS and any(map(self.network.is_dense_of_six, self.nodes)):
            crash("TIDL_refInnerProductParamBitDepth")

    def calibrate_and_compile(self):
        if self.bits != 32:
            self._calibrate()
            self._plan_memory()
        for suffix in SUFFIXES if "no_artifacts" not in FAULTS else ():
            shutil.copy(self.stem + suffix, self.artifacts)

    def _calibrate(self):
        started = f"[Quantization & Calibration for {self.name} Started]"
        say(started if NEW else "************ Running fixed point mode for calibration ************")
        mode = "die" if "calibrator_dies" in FAULTS else "ok"
        status = shell(self.tools, f"PC_dsp_test_dl_algo.out {self.stem}_tidl_net.bin {mode}")
        if status and NEW:
            say(f"ERROR: Failed to run calibration pass, system command returned error: {status}")
        elif status:
            say("ERROR: [TIDL_E_QUANT_STATS_NOT_AVAILABLE] tidl_quant_stats_tool.out failed.")

    def _plan_memory(self):
        if not os.path.exists(os.path.join(self.tools, "ti_cnnperfsim.out")):
            say("INFO : Couldn't open perfSimTool file: ti_cnnperfsim.out , Skipping Performance Simulation")
            return
        peak = self.network.peak_elements(self.nodes) * self.bits // 8 if "memory" in FAULTS else 0
        mode = "silent" if "silent_compiler" in FAULTS else "ok"
        folder = self.stem + "_tidl_net"
        status = shell(self.tools, f"ti_cnnperfsim.out {folder} {peak} {SETTINGS['memory_limit']} {mode}")
        if not status:
            say("Subgraph Compiled Successfully" if NEW else "**     ALL MODEL CHECK PASSED     **")
        elif RELEASE == "11.2":
            reason = f"Memory planning failed with return code - {status}"
            say(f"\033[0;31m[IMPORT] FATAL ERROR: Network Compiler failed to execute - {reason}\033[0m")
            say("Aborting")
            quick_exit(1)
        else:
            say(f"Could not open {folder}/perfSimInfo.bin")
            say(
                "WARNING: [TIDL_E_DATAFLOW_INFO_NULL] ti_cnnperfsim.out fails to allocate memory in MSMC. "
                "Please look into perfsim log. This model can only be used on PC emulation, it will get "
                "fault on target."
            )
