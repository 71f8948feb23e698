"""The names of the files in a run's scratch folder, which a bundle uses too."""

import re

MODEL, INPUTS, OUTPUTS = "model.onnx", "inputs.npz", "outputs.npz"
INPUT_LIST, REQUEST, EVENTS = "input_list.txt", "request.json", "events.jsonl"
EXPECTED = "expected.npz"

PLACEHOLDERS = {"model": MODEL, "inputs": INPUTS, "input_list": INPUT_LIST, "outputs": OUTPUTS, "workdir": ""}
"""What each `{placeholder}` in a command stands for, relative to the scratch folder."""
PLACEHOLDER = re.compile(r"\{(" + "|".join(PLACEHOLDERS) + r")\}")
