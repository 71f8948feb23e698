"""python run_ort.py MODEL [INPUTS.npz]    loads and runs a model in whichever onnxruntime is installed"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime


def feeds(session: Any, inputs: Path | None) -> dict[str, Any]:
    """The session's inputs, by name from the file, and ones for any that it lacks."""
    given = np.load(inputs) if inputs else {}
    return {
        each.name: given[each.name] if each.name in given else _ones(each) for each in session.get_inputs()
    }


def _ones(info: Any) -> Any:
    dtype = info.type.removeprefix("tensor(").removesuffix(")")
    shape = [size if isinstance(size, int) else 1 for size in info.shape]
    return np.ones(shape, "float32" if dtype == "float" else dtype)


if __name__ == "__main__":
    loaded = onnxruntime.InferenceSession(sys.argv[1])
    loaded.run(None, feeds(loaded, Path(sys.argv[2]) if sys.argv[2:] else None))
