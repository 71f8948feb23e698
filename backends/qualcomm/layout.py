"""How the converted model orders the axes of each input and output.

A file in the wrong order has the right size, so no tool complains. The order is read off the dimensions that
the converted model reports; where those cannot tell, as in 1x8x8x8, only a documented rule may decide.
"""

import json
import re
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from sdk import Sdk
from source_model import Source
from user_flags import arguments_of

from driverkit import Job, Tensor, Undecided

Order = Tuple[int, ...]
CHANNELS_FIRST = ("NCHW", "NCDHW", "NCF")


class Converted(NamedTuple):
    dims: List[int]
    order: Optional[Order] = None  # where the converter states it


class Port(NamedTuple):
    tensor: Tensor
    name: str  # as the tools know it
    order: Order  # the file holds `array.transpose(order)`
    certain: bool


class Ports(NamedTuple):
    inputs: List[Port]
    outputs: List[Port]


def read_dlc(sdk: Sdk, dlc: str) -> Dict[str, Converted]:
    """From the layer table of snpe-dlc-info. Empty if it cannot be had."""
    status, text = sdk.ask(["snpe-dlc-info", "-i", dlc])
    if status != 0:
        return {}
    # 2.x describes each tensor in its cell. 1.x has a column of names and one of dimensions.
    found = re.findall(r"\| (\S+) \(data type: [^;|]*; tensor dimension: \[([\d, ]*)\]", text) or re.findall(
        r"^\|(?:[^|\n]*\|){4} (\S+) +\| (\d[\dx]*) +\|", text, re.M
    )
    return {name: Converted([int(size) for size in re.findall(r"\d+", dims)]) for name, dims in found}


def read_net_json(path: str) -> Dict[str, Converted]:
    """From the `_net.json` of qnn-onnx-converter. Empty if it cannot be had."""
    try:
        with open(path, encoding="utf-8") as file:
            tensors = json.load(file)["graph"]["tensors"]
        return {
            name: Converted(entry["dims"], _inverse(entry.get("permute_order_to_src")))
            for name, entry in tensors.items()
        }
    except (OSError, ValueError, KeyError):
        return {}


def find_ports(job: Job, sdk: Sdk, source: Source, converter: str, converted: Dict[str, Converted]) -> Ports:
    flags = source.converter_flags
    keeps_order = converter == "qairt-converter" or any(
        values != ["datatype"] for values in arguments_of("--preserve_io", flags)
    )
    if any(flag.startswith("--desired_") and flag.endswith("_layout") for flag in flags):
        keeps_order = False
    stated = {values[0]: values[-1] for values in arguments_of("--input_layout", flags) if values}
    # The converter drops an input that nothing reads, and the runner refuses a file for it.
    kept = [tensor for tensor in job.inputs if source.name(tensor.name) in converted] or job.inputs
    inputs, outputs = [], []
    for tensor in kept:
        name, rank = source.name(tensor.name), len(tensor.shape or [])
        moved = not keeps_order and stated.get(name, CHANNELS_FIRST[0]) in CHANNELS_FIRST
        swapped = rank == 3 and sdk.is_snpe1
        documented = _orders(rank)[(2 if swapped else 1) if moved and rank in (3, 4, 5) else 0]
        if (
            name in converted
            and tensor.shape is not None
            and _count(converted[name].dims) != _count(tensor.shape)
        ):
            raise Undecided(
                "the converter gave an input another size: check converter_args for a batch or a shape"
            )
        inputs.append(_port(tensor, name, converted.get(name), documented))
    for tensor in job.outputs:
        name, unchanged = source.name(tensor.name), tuple(range(len(tensor.shape or [])))
        outputs.append(_port(tensor, name, converted.get(name), unchanged if keeps_order else None))
    return Ports(inputs, outputs)


def _port(tensor: Tensor, name: str, converted: Optional[Converted], documented: Optional[Order]) -> Port:
    shape = tensor.shape or []
    possible = _orders(len(shape))
    if converted:
        if converted.order and len(converted.order) == len(shape):
            possible = [converted.order]
        # Axes of size 1 come and go, and do not move any data.
        sizes = [size for size in converted.dims if size != 1]
        possible = [o for o in possible if [shape[axis] for axis in o] == converted.dims] or [
            o for o in possible if [shape[axis] for axis in o if shape[axis] != 1] == sizes
        ]
    if len({tuple(axis for axis in order if shape[axis] != 1) for order in possible}) == 1:
        return Port(tensor, name, possible[0], certain=tensor.shape is not None)
    if documented is not None and documented in possible:
        return Port(tensor, name, documented, certain=converted is not None)
    return Port(tensor, name, tuple(range(len(shape))), certain=False)


def _orders(rank: int) -> List[Order]:
    """Unchanged; channels last; and, as SNPE 1.x reads rank 3, the first two axes swapped."""
    orders = [tuple(range(rank))]
    if rank in (3, 4, 5):
        orders.append((0, *range(2, rank), 1))
    if rank == 3:
        orders.append((1, 0, 2))
    return orders


def _inverse(order: Optional[Sequence[int]]) -> Optional[Order]:
    return tuple(sorted(range(len(order)), key=order.__getitem__)) if order else None


def _count(dims: Sequence[int]) -> int:
    count = 1
    for size in dims:
        count *= size
    return count
