"""An onnxruntime-tidl session. This file is also the program that runs on a board, so it needs no driverkit.

python3 ti_session.py MODEL ARTIFACTS LEVEL OPTIONS_AS_JSON INPUTS.npz OUTPUTS.npz [INFERENCES]
"""

import json
import os
import sys
from typing import Any, Dict

COMPILER, RUNTIME, CPU = "TIDLCompilationProvider", "TIDLExecutionProvider", "CPUExecutionProvider"


class NotStarted(Exception):
    """The provider did not start, and onnxruntime fell back to the CPU."""


def open_session(ort: Any, model: str, provider: str, options: Dict[str, str], level: str) -> Any:
    settings = ort.SessionOptions()
    settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    try:
        session = ort.InferenceSession(
            model, sess_options=settings, providers=[provider, CPU], provider_options=[options, {}]
        )
    except AttributeError as error:
        # The fallback code of onnxruntime 1.7 is itself broken, and hides the provider's error behind its own.
        if isinstance(error.__context__, RuntimeError):
            raise error.__context__ from None
        raise
    # One class serves both names, and it always registers under the runtime's.
    if RUNTIME not in session.get_providers():
        raise NotStarted("{} did not start, and onnxruntime fell back to the CPU".format(provider))
    session.disable_fallback()
    return session


def result_path(first: str, number: int) -> str:
    """Where the result of an inference goes. They are counted from 0."""
    return "{}-{}.npz".format(first[: -len(".npz")], number + 1) if number else first


def _run_on_board(
    model: str, artifacts: str, level: str, options: str, inputs: str, outputs: str, inferences: str = "1"
) -> None:
    import numpy as np
    import onnxruntime as ort

    given = dict(json.loads(options), artifacts_folder=os.path.abspath(artifacts), tidl_tools_path="null")
    session = open_session(ort, model, RUNTIME, given, level)
    with np.load(inputs, allow_pickle=False) as archive:
        feeds = {name: archive[name] for name in archive.files}
    previous = None
    for number in range(int(inferences)):
        numeric = {
            "arr_{}".format(position): value
            for position, value in enumerate(session.run(None, feeds))
            if isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
        }
        content = [(value.shape, value.tobytes()) for value in numeric.values()]
        if content != previous:
            np.savez(result_path(outputs, number), **numeric)  # type: ignore[arg-type,unused-ignore]
        previous = content
    # Releasing the session frees the accelerator's memory, which the next run needs.
    del session
    sys.stdout.flush()
    # As on the host, a crash in an exit handler after a good run is not the model's doing.
    os._exit(0)


if __name__ == "__main__":
    _run_on_board(*sys.argv[1:])
