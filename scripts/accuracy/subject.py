"""A benchmark model with its samples, and runs of it that do not go through nnbisect."""

import hashlib
import json
import math
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.toolchain.environments import cache_root
from scripts.real_models import cached_file, fetch
from scripts.toolchains import python_for

NAMES = ["ppocr_cls", "ppocr_det", "minilm", "resnet18", "dinov2_small"]
_PREPARE, _DIRECTLY = (Path(__file__).with_name(name) for name in ("prepare.py", "directly.py"))


class Subject:
    """All four samples calibrate. The search gets the first, and the second is held out."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = cached_file(
            cache_root() / "accuracy" / _digest(_PREPARE.read_text()) / name, self._prepare
        )
        self.model, self.samples = self.folder / "model.onnx", sorted(self.folder.glob("*.npz"))

    def sqnr(self, excluded: Sequence[str], sample: int = 0) -> float:
        """NaN if the model does not compile or run with these nodes excluded."""
        found = json.loads((self._run("sqnr", excluded, sample) / "result.json").read_text())
        return math.nan if found is None else float(found)

    def own_errors(self) -> tuple[dict[str, Any], Path]:
        """Each tensor's SQNR by `qdq_loss_debug`, and the quantized model."""
        folder = self._run("own-errors", [], 0)
        return json.loads((folder / "result.json").read_text()), folder / "qdq.onnx"

    def _run(self, what: str, excluded: Sequence[str], sample: int) -> Path:
        """The emulator is deterministic, so each run is made once."""
        python, listed = python_for("ort-qnn"), json.dumps(sorted(excluded))

        def run(target: Path) -> None:
            with tempfile.TemporaryDirectory() as work:
                Path(work, "excluded.json").write_text(listed)
                words = [what, str(self.folder), str(sample), "excluded.json", "result.json"]
                subprocess.run([python, _DIRECTLY, *words], cwd=work, check=True, capture_output=True)
                target.mkdir(exist_ok=True)
                for name in ["result.json", *["qdq.onnx"] * (what != "sqnr")]:
                    shutil.move(Path(work, name), target / name)

        key = _digest(repr((what, listed, sample, str(python), _DIRECTLY.read_text())))
        return cached_file(self.folder.with_name(f"{self.name}-runs") / key, run)

    def _prepare(self, target: Path) -> None:
        target.mkdir(exist_ok=True)
        subprocess.run([python_for("pytorch"), _PREPARE, self.name, target], check=True, capture_output=True)
        if not (target / "model.onnx").exists():
            with Workspace() as workspace:
                opened = open_model(fetch(self.name), workspace, InputSpec(data=[target / "0.npz"]))
                next(opened.candidates(static_shapes=True))[1].save(target / "model.onnx")
            # onnxruntime asks for this step before quantizing. Without it, PP-OCR det's Resize scales get rounded.
            files = ["--input", "model.onnx", "--output", "model.onnx", "--skip_symbolic_shape", "True"]
            step = [str(python_for("ort-qnn")), "-m", "onnxruntime.quantization.preprocess", *files]
            subprocess.run(step, cwd=target, env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"}, check=True)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
