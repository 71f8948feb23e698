"""The model as the converter gets it: with inputs and outputs whose names the tools can carry.

Those names go unquoted into input lists, comma-separated flags and file paths. Any other is replaced.
"""

import json
import re
from typing import Any, Dict, List, NamedTuple, Pattern, Set

from user_flags import flags_of, with_every_output

from driverkit import Job, SetupError

# SNPE uses a name as it is, and a slash makes a subfolder.
SNPE_NAME = re.compile(r"(/?\w[\w.:-]*)(/\w[\w.:-]*)*", re.ASCII)
# QNN's converter rewrites anything else, so two names could become one.
QNN_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)
LONGEST_NAME = 200


class Source(NamedTuple):
    path: str
    renames: Dict[str, str]  # ONNX name to the tools' name, where they differ
    outputs: List[str]  # by the tools' names
    converter_flags: List[str]

    def name(self, onnx_name: str) -> str:
        return self.renames.get(onnx_name, onnx_name)


def prepare_source(job: Job, plain: Pattern[str]) -> Source:
    unfit = _unfit([tensor.name for tensor in [*job.inputs, *job.outputs]], plain)
    path, renames = "model.onnx", {}
    if unfit:
        path = "renamed.onnx"
        renames = _write_renamed(job.model, path, unfit)
        print(
            "[driver] {} input and output names do not suit the tools: converting {}".format(len(unfit), path)
        )
    outputs = list(dict.fromkeys(renames.get(tensor.name, tensor.name) for tensor in job.outputs))
    flags = with_every_output(flags_of(job, "converter_args", renames), outputs)
    if "quantization_overrides" in job.options:
        flags += ["--quantization_overrides", _overrides(job.options["quantization_overrides"], renames)]
    return Source(path, renames, outputs, flags)


def _unfit(names: List[str], plain: Pattern[str]) -> List[str]:
    unfit = []
    files: Set[str] = set()
    for name in dict.fromkeys(names):
        # `/a` and `a` would share a file, and so would `a.b` and `a/b` in releases that flatten names.
        file = re.sub(r"\W+", "_", name).strip("_")
        if plain.fullmatch(name) and len(name) <= LONGEST_NAME and file not in files:
            files.add(file)
        else:
            unfit.append(name)
    return unfit


def _write_renamed(source: str, path: str, unfit: List[str]) -> Dict[str, str]:
    try:
        import onnx
    except ImportError as error:
        raise SetupError(
            "this Python has no onnx, which the converters need. Name the SDK's interpreter with --python."
        ) from error
    with open(source, "rb") as file:
        original = file.read()
    # Parsed and not loaded, so that external weights stay where they are.
    model = onnx.ModelProto.FromString(original)
    prefix = "renamed"
    while prefix.encode() in original:
        prefix += "x"
    renames = {name: "{}{}".format(prefix, number) for number, name in enumerate(unfit)}
    _rename(model.graph, renames)
    with open(path, "wb") as renamed:
        renamed.write(model.SerializeToString())
    return renames


def _rename(graph: Any, renames: Dict[str, str]) -> None:
    for value in [*graph.input, *graph.output, *graph.value_info, *graph.initializer]:
        value.name = renames.get(value.name, value.name)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [renames.get(name, name) for name in names]
        for attribute in node.attribute:
            for body in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                _rename(body, renames)


def _overrides(path: str, renames: Dict[str, str]) -> str:
    if not renames:
        return path
    with open(path, encoding="utf-8") as file:
        overrides = json.load(file)
    for section, entries in overrides.items():
        if isinstance(entries, dict):
            overrides[section] = {renames.get(name, name): entry for name, entry in entries.items()}
        elif isinstance(entries, list):
            for entry in entries:
                if isinstance(entry, dict) and entry.get("name") in renames:
                    entry["name"] = renames[entry["name"]]
    with open("renamed-overrides.json", "w", encoding="utf-8") as file:
        json.dump(overrides, file)
    return file.name
