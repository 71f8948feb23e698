"""Write one model's samples, and export the model if it comes from PyTorch. This runs in the `pytorch` environment.

python prepare.py NAME FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
import skimage.transform

EXPORTS = {
    "resnet18": ("AutoModelForImageClassification", "microsoft/resnet-18"),
    "dinov2_small": ("AutoModel", "facebook/dinov2-small"),
}
SENTENCES = [
    "The compiler placed every layer of the network on the accelerator, and then it returned no build at all.",
    "A small boat drifted across the lake while the fishermen waited for the morning fog to lift from the water.",
    "Interest rates rose for the third time this year, and house prices have begun to fall in most large cities.",
    "Bake the bread for forty minutes, let it cool on a rack, and do not cut it while it is still warm inside.",
]


def _batch(images: list[Any], size: tuple[int, int], mean: Any, deviation: Any) -> dict[str, Any]:
    coloured = (np.dstack([image] * 3) if image.ndim == 2 else image for image in images)
    scaled = np.stack([(skimage.transform.resize(image, size) - mean) / deviation for image in coloured])
    return {"x": scaled.transpose(0, 3, 1, 2).astype(np.float32)}


def samples(name: str) -> list[dict[str, Any]]:
    data, imagenet = skimage.data, ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    if name == "minilm":
        from transformers import AutoTokenizer

        tokenize = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        limits = {"max_length": 16, "truncation": True, "return_token_type_ids": True, "return_tensors": "np"}
        return [dict(tokenize(sentence, **limits)) for sentence in SENTENCES]
    if name == "ppocr_det":
        return [
            _batch([data.page()[:, left : left + 191]], (192, 192), 0.5, 0.5) for left in (0, 60, 120, 180)
        ]
    if name == "ppocr_cls":
        lines = [
            [data.page()[top : top + 20, left : left + 100] for top in (12, 46, 64, 82)]
            for left in (0, 80, 160, 240)
        ]
        return [_batch([*four, *(line[::-1, ::-1] for line in four)], (48, 192), 0.5, 0.5) for four in lines]
    photographs = data.astronaut(), data.chelsea(), data.coffee(), data.rocket()
    side = 112 if name == "dinov2_small" else 224  # At 224, one run in the emulator takes over a minute.
    return [_batch([image], (side, side), *imagenet) for image in photographs]


def export(name: str, sample: dict[str, Any], path: Path) -> None:
    import torch
    import transformers

    class FirstOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self, inner: Any) -> None:
            super().__init__()
            self.inner = inner

        def forward(self, x: Any) -> Any:
            return self.inner(pixel_values=x)[0]

    kind, repository = EXPORTS[name]
    model = FirstOutput(
        getattr(transformers, kind).from_pretrained(repository, attn_implementation="eager")
    ).eval()
    inputs = (torch.from_numpy(sample["x"]),)
    torch.onnx.export(model, inputs, path, input_names=["x"], output_names=["y"], external_data=False)


if __name__ == "__main__":
    wanted, folder = sys.argv[1], Path(sys.argv[2])
    for number, arrays in enumerate(made := samples(wanted)):
        np.savez(folder / f"{number}.npz", **arrays)
    if wanted in EXPORTS:
        export(wanted, made[0], folder / "model.onnx")
