"""Read a model file into a skeleton, leaving its weights where they are."""

import math
import mmap
import warnings
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto, helper

from bisect_nn.errors import InputError
from bisect_nn.graph import limits, walk, wire
from bisect_nn.graph.sniff import mistaken_for_model
from bisect_nn.graph.spans import File, Span
from bisect_nn.graph.weights import LARGE, OUTSIDE, Weights, data_field, stowage


@dataclass(frozen=True)
class Loaded:
    proto: ModelProto
    verbatim: Span | None
    """The user's own bytes, when they are the whole model."""
    size: int
    """In bytes, external data included."""


def load_model(path: Path, weights: Weights) -> Loaded:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name the .onnx file in it.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Save the model to one first.")
        file = File(path.absolute())
        with file.open() as stream:
            head = stream.read(512)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if what := mistaken_for_model(path, head):
        raise InputError(f"{path} {what}")
    form = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower())
    binary = form in (None, "protobuf") or head.startswith(b"\x08")
    source = file if binary else weights.spill(_from_text(file, str(form)))
    proto = _skeleton(path, source, weights)
    _check_structure(path, proto)
    outside = _link_external_data(path, proto, weights)
    return Loaded(proto, None if outside else source.whole(), file.size + sum(data.size for data in outside))


def _from_text(file: File, form: str) -> bytes:
    if file.size > limits.MAX_TEXT_MODEL_BYTES:
        raise InputError(f"{file.path} is too large for a text model. Save it as binary .onnx.")
    data = file.whole().read()
    try:
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return onnx.load_model_from_string(text, format=form).SerializeToString()
    except Exception as error:  # each format has error types of its own
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{file.path} is not an ONNX model in {form} format: {reason}") from None


def _skeleton(path: Path, file: File, weights: Weights) -> ModelProto:
    if not file.size:
        raise InputError(f"{path} is empty. Export or download it again.")
    with file.open() as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as buffer:

        def strip(at: int, end: int) -> list[wire.Piece]:
            found = data_field(buffer, at, end)
            if found is None or found[3] - found[2] < LARGE:
                return [buffer[at:end]]
            number, start, content, stop = found
            tensor = TensorProto.FromString(buffer[at:start] + buffer[stop:end])
            span = Span(file, content, stop - content)
            weights.stow(tensor, span, span.digest()[:32], number)
            return [tensor.SerializeToString()]

        try:
            _count_nodes(path, buffer)
            pieces = wire.rewrite_tensors(buffer, lambda start, end: end - start >= LARGE, strip)
            return ModelProto.FromString(b"".join(piece for piece in pieces if isinstance(piece, bytes)))
        except (wire.WireError, DecodeError) as error:
            if buffer[0] != 8:
                raise InputError(f"{path} is not an ONNX model.") from None
            if "deep" in str(error) or "depth" in str(error).lower():
                raise InputError(f"{path} nests bodies more than {limits.MAX_NESTING} deep.") from None
            raise InputError(f"{path} is cut off or corrupt. Export or download it again.") from None


def _count_nodes(path: Path, buffer: wire.Buffer) -> None:
    for number, _, content, stop in wire.fields(buffer, 0, len(buffer)):
        if number == 7 and stop - content > 2 * limits.MAX_NODES:
            count = 0
            for field in wire.fields(buffer, content, stop):
                count += field[0] == 1
                if count > limits.MAX_NODES:
                    raise InputError(f"{path} has more than the limit of {limits.MAX_NODES:,} nodes.")


def _check_structure(path: Path, proto: ModelProto) -> None:
    if not proto.HasField("graph"):
        raise InputError(f"{path} has no graph: it is cut off, or not an ONNX model.")
    if not proto.opset_import and proto.ir_version >= 3:
        raise InputError(f"{path} names no opset: it is probably cut off. Export or download it again.")
    if _depth(proto.graph) > limits.MAX_NESTING:
        raise InputError(f"{path} nests bodies more than {limits.MAX_NESTING} deep.")
    for node in walk.all_nodes(proto):
        if any(isinstance(name, bytes) for name in (node.name, node.op_type, *node.input, *node.output)):
            raise InputError(f"{path} has a name that is not UTF-8, which ONNX requires: it may be corrupt.")


def _depth(graph: GraphProto) -> int:
    return max((1 + _depth(body) for node in graph.node for body in walk.bodies(node)), default=0)


def _link_external_data(path: Path, proto: ModelProto, weights: Weights) -> list[File]:
    files: dict[str, File] = {}
    linked: list[tuple[TensorProto, Span]] = []
    for tensor in walk.all_tensors(proto):
        if tensor.data_type not in helper.get_all_tensor_dtypes() or min(tensor.dims, default=0) < 0:
            raise InputError(f"tensor {tensor.name!r} has an unknown type or a negative size.")
        size = math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        if size > limits.MAX_TENSOR_BYTES:
            limit = limits.MAX_TENSOR_BYTES >> 30
            raise InputError(f"tensor {tensor.name!r} claims {size:,} bytes, over the limit of {limit} GiB.")
        place = stowage(tensor)
        if tensor.data_location != TensorProto.EXTERNAL or (place and place[0] in weights):
            continue
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        if location not in files:
            files[location] = _external_file(path, location)
        file = files[location]
        try:
            offset = int(entries.get("offset") or 0)
            length = int(entries.get("length") or min(size, file.size - offset))
        except ValueError:
            offset = length = -1
        if min(offset, length) < 0 or offset + length > file.size:
            raise InputError(
                f"external data {file.path} is cut off: tensor {tensor.name!r} lies past its end."
            )
        linked.append((tensor, Span(file, offset, length)))
    # Only now, so that a missing file is reported before gigabytes are read.
    for tensor, span in linked:
        weights.stow(tensor, span, span.digest()[:32], OUTSIDE)
    return list(files.values())


def _external_file(model: Path, location: str) -> File:
    folder = model.absolute().parent
    relative = Path(location.replace("\\", "/"))
    target = folder / relative
    # A download cache links both the model and its data into one folder elsewhere.
    homes = (folder.resolve(), model.resolve().parent)
    if "\0" in location or relative.is_absolute() or not any(map(target.resolve().is_relative_to, homes)):
        raise InputError(
            f"external data {location!r} points outside the model's folder. Put it beside {model}."
        )
    if not target.is_file():
        raise InputError(f"external data {location!r} is missing. Put it beside {model}.")
    file = File(target)
    with file.open() as stream:
        if stream.read(23) == b"version https://git-lfs":
            raise InputError(f"external data {target} is a Git LFS pointer. Run `git lfs pull`.")
    return file
