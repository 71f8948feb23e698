"""Running what TI's TVM built: with Neo-AI-DLR up to 11.1, and with TVM's graph executor from 11.2 on."""

import os
import sys
import types
from typing import Any, Iterator, List

from ti_artifacts import FOLDER

from driverkit import Job, importing


def import_dlr() -> Any:
    # DLR's counter package reports each import and model load, and its opt-out writes into the installation.
    silent: Any = types.ModuleType("dlr.counter")
    silent.call_phone_home = silent.call_home_lite = lambda function: function
    for name in ("dlr.counter", "dlr.counter.phone_home", "dlr.counter.counter_mgr_lite"):
        sys.modules[name] = silent
    with importing("dlr", "It runs the compiled model. Install TI's dlr wheel, or add --stop-after compile."):
        import dlr
    return dlr


def run_dlr(job: Job) -> Iterator[List[Any]]:
    job.command(["dlr.DLRModel('artifacts', 'cpu').run(inputs)"])
    model = import_dlr().DLRModel(os.path.abspath(FOLDER), "cpu")
    for _ in job.inferences():
        yield list(model.run(job.feeds()))


def run_graph_executor(job: Job) -> Iterator[List[Any]]:
    import tvm
    from tvm.contrib import graph_executor

    job.command(["graph_executor.create(graph, library, tvm.cpu()).run()"])
    library = tvm.runtime.load_module(os.path.abspath(os.path.join(FOLDER, "deploy_lib.so")))
    with open(os.path.join(FOLDER, "deploy_graph.json"), encoding="utf-8") as graph:
        executor = graph_executor.create(graph.read(), library, tvm.cpu())
    with open(os.path.join(FOLDER, "deploy_param.params"), "rb") as params:
        executor.load_params(bytearray(params.read()))
    for _ in job.inferences():
        for name, value in job.feeds().items():
            # The build drops an input that nothing reads, and the executor refuses a value for it.
            if executor.get_input_index(name) >= 0:
                executor.set_input(name, value)
        executor.run()
        yield [executor.get_output(position).numpy() for position in range(executor.get_num_outputs())]
