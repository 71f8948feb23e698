"""A candidate: a model, its input samples, and the map from its names to the original's."""

import hashlib
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import onnx
from onnx import ModelProto, TypeProto

from bisect_nn.graph.io.save import Layout
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.constants import constant_stub, sparse_as_nodes
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.renaming import Renaming
from bisect_nn.graph.ir.values import Sample, Value, flatten
from bisect_nn.graph.reference.dynamic_axes import DynamicAxes
from bisect_nn.graph.reference.oversized import refuse_oversized
from bisect_nn.graph.reference.tensors import Reference
from bisect_nn.graph.reference.undefined import is_undefined
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.graph.storage.spans import Span

# In the size of a model, an input counts as this many bytes of weights.
_INPUT_COST = 256


class Validity(IntEnum):
    REJECTED = 0
    WELL_FORMED = 1
    """onnx.checker accepts it, but not with its check of types and shapes."""
    VALID = 2


@dataclass(frozen=True, eq=False)
class Candidate:
    """An immutable model with its samples.

    `proto` is a skeleton (see `ir/weights.py`), so use `save` to get a whole model.
    """

    proto: ModelProto
    samples: tuple[Sample, ...]
    """The model runs on the first sample. Any others are for calibration."""
    workspace: Workspace
    annotated: bool = False
    """True if the toolchain needs every tensor's shape declared, which edits must then keep up."""
    renaming: Renaming = field(default_factory=Renaming)
    cut_from: "tuple[Candidate, tuple[int, ...]] | None" = None
    """If this is a plain cut, the model that it was cut from and each node's position there."""
    verbatim: Span | None = None
    known_references: dict[int, Reference] = field(default_factory=dict)
    float_form: "Candidate | None" = None
    """If set, this model is a quantized form of that one, and its outputs are compared with that one's."""
    exact_form: "Candidate | None" = None
    """If set, this model approximates that one, and its outputs are compared with that one's."""

    def __post_init__(self) -> None:
        self.workspace.weights.keep_for(self)

    @cached_property
    def index(self) -> Index:
        return Index(self.proto.graph)

    @cached_property
    def skeleton(self) -> bytes:
        return self.proto.SerializeToString(deterministic=True)

    @cached_property
    def digest(self) -> str:
        """A hash of the model, its weights and its samples.

        It covers the renaming too, because backend options follow it.
        """
        total = hashlib.sha256(self.skeleton)
        total.update(self.renaming.cache_key().encode(errors="replace"))
        total.update(self.float_form.digest.encode() if self.float_form else b"")
        total.update(self.exact_form.digest.encode() if self.exact_form else b"")
        for sample in self.samples:
            total.update(repr([(key, value.digest) for key, value in flatten(sample)]).encode())
        return total.hexdigest()

    @cached_property
    def node_count(self) -> int:
        """The number of nodes, with those in subgraphs and called functions, and without `Constant` nodes."""
        return sum(not walk.is_constant(node) for node in walk.live_nodes(self.proto))

    @cached_property
    def byte_size(self) -> int:
        return len(self.verbatim) if self.verbatim else Layout(self.skeleton, self.workspace.weights).size

    def smaller_than(self, other: "Candidate") -> bool:
        """The one definition of progress: fewer nodes, then parts, then elements, then bytes."""
        if self.node_count != other.node_count:
            return self.node_count < other.node_count
        if self.extent != other.extent:
            return self.extent < other.extent
        return self._cost < other._cost

    @property
    def _cost(self) -> int:
        return self.byte_size + _INPUT_COST * len(self.samples[0])

    @cached_property
    def extent(self) -> tuple[int, int, int]:
        """Its nodes, its parts such as attributes and operands, and the elements of its inputs and weights."""
        nodes = [node for node in walk.live_nodes(self.proto) if not walk.is_constant(node)]
        parts = len(self.proto.graph.output) + len(self.samples)
        parts += sum(len(node.attribute) + sum(map(bool, (*node.input, *node.output))) for node in nodes)
        elements = sum(value.size for _, value in flatten(self.samples[0]))
        for graph in walk.all_graphs(self.proto):
            index = Index(graph)
            elements += sum(stub.size for name in index.constants if (stub := constant_stub(index, name)))
        return self.node_count, parts, elements

    @cached_property
    def check(self) -> tuple[Validity, str]:
        """The verdict of onnx.checker, and its complaint if it has one."""
        complaint, dense = "", sparse_as_nodes(self.proto)
        for validity in (Validity.VALID, Validity.WELL_FORMED):
            try:
                onnx.checker.check_model(self.skeleton, full_check=validity is Validity.VALID and not dense)
                if dense and validity is Validity.VALID:
                    onnx.checker.check_model(dense.SerializeToString(), full_check=True)
            except Exception as error:  # onnx raises several unrelated types.
                complaint = " ".join(str(error).split())
            else:
                return validity, complaint
        return Validity.REJECTED, complaint

    @property
    def validity(self) -> Validity:
        return self.check[0]

    @property
    def reference(self) -> Reference:
        return self.reference_for(0)

    def reference_for(self, sample: int) -> Reference:
        """The reference values for one sample. A cut computes what its source did, so the two share them."""
        if self.cut_from:
            return self.cut_from[0].reference_for(sample)
        if sample not in self.known_references:
            if not sample:
                refuse_oversized(self.skeleton, self.samples[0])
            self.known_references[sample] = Reference(
                self.proto, self.index, self.samples[sample], self.workspace
            )
        return self.known_references[sample]

    @cached_property
    def dynamic_axes(self) -> DynamicAxes:
        if self.cut_from:
            return self.cut_from[0].dynamic_axes
        references = [self.reference_for(at) for at in range(len(self.samples))]
        return DynamicAxes(self.proto, self.index, references, self.workspace)

    def end_type(self, name: str, is_input: bool) -> TypeProto | None:
        """How to declare a tensor that becomes an input or an output, in agreement with the rest."""
        if self.annotated:
            return self.reference.type(name)
        return self.dynamic_axes.as_input(name) if is_input else self.dynamic_axes.as_output(name)

    def unrunnable(self) -> dict[int, str]:
        """The nodes that the reference could not run, with the reason."""
        failed = self.reference.failed
        positions = self.cut_from[1] if self.cut_from else range(len(self.index.nodes))
        return {at: str(failed[source]) for at, source in enumerate(positions) if source in failed}

    def is_broken_unlike(self, original: "Candidate") -> bool:
        """Whether onnxruntime cannot even load this model, though it runs the original.

        A branch that the sample does not take can be cut down to such a model. A toolchain is right to refuse it.
        """
        return (
            bool(self.unrunnable())
            and not original.unrunnable()
            and original.loads_on_reference
            and not self.loads_on_reference
        )

    @property
    def runs_on_reference(self) -> bool:
        """Whether onnxruntime loads the model as it is declared, and runs every node."""
        return not self.unrunnable() and self.loads_on_reference

    @cached_property
    def loads_on_reference(self) -> bool:
        return self.workspace.evaluator.loads(self.proto)

    def expected_outputs(self) -> dict[str, Value]:
        """The outputs that the reference really computed, and that ONNX does not leave open."""
        index, unrunnable = self.index, self.unrunnable()
        unsure: set[str] = set()
        for at in index.units:
            if (
                at in unrunnable
                or not unsure.isdisjoint(index.reads[at])
                or is_undefined(index.nodes[at], self.reference)
            ):
                unsure.update(index.writes[at])
        values = self.reference.values(name for name in index.outputs if name not in unsure)
        return {name: v for name, v in values.items() if isinstance(v, Value) and v.dtype.kind in "biufc"}

    def names(self) -> set[str]:
        """The names of all its nodes and tensors."""
        names = {name for graph in walk.all_graphs(self.proto) for name in walk.defined_in(graph)}
        return (names | {node.name for node in walk.all_nodes(self.proto)}) - {""}

    @cached_property
    def maskable_names(self) -> frozenset[str]:
        """The names to mask in a log line. A node called `Conv` is left out, or it would hide the op type."""
        if self.cut_from:
            return self.cut_from[0].maskable_names
        return frozenset(self.names() - {node.op_type for node in walk.all_nodes(self.proto)})

    def save(self, path: Path) -> None:
        if self.verbatim:
            with path.open("wb") as file:
                self.verbatim.copy_to(file)
        else:
            Layout(self.skeleton, self.workspace.weights, f"{path.name}.data").write(path)
