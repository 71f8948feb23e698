"""The real failures, each with the pattern of its true cause."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import GraphProto

from scripts.field import models
from scripts.field.case import Case, WrongNumbers
from scripts.field.toolchain import Toolchain

_FILES = "{model} {inputs} {outputs}"
_TVM = Toolchain("tvm", f"run_tvm.py {_FILES}")
_IREE = Toolchain("iree", f"run_iree.py {_FILES}")
_TRACT = Toolchain("tract-0.23", f"run_tract.py {_FILES}")
_NNCASE = Toolchain("nncase", f"run_nncase.py {_FILES}")
_OPENCV = Toolchain("opencv-4.14", f"run_opencv.py {_FILES}")

_CLS = partial(models.frozen, "ppocr_cls")
_REC = partial(models.frozen, "ppocr_rec")
_SILERO = partial(models.frozen, "silero_vad")
_MINILM = partial(models.frozen, "minilm_quantized")
_PIPER = partial(models.frozen, "piper")


def _lost_updates(graph: GraphProto, _want: Any, got: Any) -> bool:
    adds = (
        entry.s == b"add" for node in graph.node if node.op_type == "ScatterND" for entry in node.attribute
    )
    return any(adds) and got is not None and bool(np.isfinite(got).all())


def _lost_state(graph: GraphProto, _want: Any, _got: Any) -> bool:
    inputs, outputs = {info.name for info in graph.input}, {info.name for info in graph.output}
    copies = (node for node in graph.node if node.op_type == "Identity")
    return any(node.input[0] in inputs and node.output[0] in outputs for node in copies)


def _lost_padding(graph: GraphProto, _want: Any, got: Any) -> bool:
    padded = {node.output[0] for node in graph.node if node.op_type == "Pad"}
    return got is not None and any(
        node.op_type == "MaxPool" and node.input[0] in padded for node in graph.node
    )


def _other_rounding(graph: GraphProto, want: Any, got: Any) -> bool:
    """A value that is quantized one step off changes the outputs a little. Garbage is another fault."""
    quantizes = any(node.op_type == "DynamicQuantizeLinear" for node in graph.node)
    return quantizes and got is not None and bool(np.linalg.norm(got - want) < 0.5 * np.linalg.norm(want))


_SKIP_LAYER_NORM = Case(
    "ort_skipln_gamma",
    models.layer_norm_with_3d_gain,
    Toolchain("ort-1.23.2", f"run_ort.py {_FILES}"),
    r"gamma is expected to have 1 dimension",
    "Add and LayerNormalization are fused into an op that refuses a gain of rank 3.",
)

_REPORTED = [
    Case(
        "cv_slice_flip",
        models.flipping_slice,
        Toolchain("opencv-4.6", "run_opencv.py {model}"),
        r"step >= 1",
        "A Slice with a negative step is refused.",
    ),
    Case(
        "tract_slice_bcast",
        models.slice_of_broadcast,
        Toolchain("tract-0.19", "optimise_tract.py {model}"),
        r"Invalid range \d+\.\.\d+ for slicing",
        "A Slice is moved above an Add, onto an operand that was broadcast.",
    ),
    Case(
        "ort_loop_saved_ext",
        models.loop_with_weights,
        Toolchain("ort-1.23.2", "save_ort.py {model}"),
        r"initializer name is not unique",
        "A Loop's weights are saved twice, so the optimised model does not load.",
    ),
    Case(
        "ort_reuse_batch",
        models.stale_batch,
        Toolchain("ort-1.17.1", f"run_ort.py {_FILES}"),
        r"Shape mismatch attempting to re-use buffer",
        "A buffer is reused on the word of `value_info` that says batch 1.",
        flags=("--input-shape", "4x3x48x192"),
        keeps_nothing=True,
    ),
    Case(
        "onnxsim_tile_bloat",
        models.large_constant_tile,
        Toolchain("onnxsim", "onnxsim {model} sim.onnx"),
        r"The judge ended the run: out of memory",
        "Folding a constant Tile takes over 500 MB.",
        megabytes=500,
        size_is_cause=True,
    ),
    _SKIP_LAYER_NORM,
    replace(_SKIP_LAYER_NORM, name="ort_skipln_backend", backend="ort", workaround={"opt_level": "basic"}),
    Case(
        "ort_scatternd_race",
        models.scatter_with_repeated_rows,
        Toolchain("ort-1.18.1", f"run_ort.py {_FILES} {{repeat}}"),
        WrongNumbers(_lost_updates),
        "Threads that add to one row of a ScatterND lose updates, in some inferences.",
        flags=("--repeat", "100"),
        size_is_cause=True,
        many_runs=True,
    ),
    Case(
        "onnxscript_resize_hang",
        models.constant_cubic_resize,
        Toolchain("onnxscript", "optimise_onnxscript.py {model}"),
        r"The judge ended the run: out of time.*op_resize\.py",
        "Folding a constant cubic Resize takes minutes.",
        flags=("--budget", "200s"),
        timeout=30,
        size_is_cause=True,
    ),
    Case(
        "quant_hist_varshape",
        models.data_dependent_rows,
        Toolchain("ort-1.15.0", "quantize_ort.py {model} {input_list}"),
        r"inhomogeneous shape",
        "The histogram calibrator stacks tensors whose shapes differ between samples.",
        data_flag="--calibration",
    ),
    Case(
        "mnn_identity_state",
        models.passed_through_state,
        Toolchain("mnn-3.0.0", f"run_mnn.py {_FILES}"),
        WrongNumbers(_lost_state),
        "An input that an Identity hands straight to an output comes out wrong.",
        one_place=True,
    ),
    Case(
        "onnxsim_pad_maxpool",
        models.zero_pad_before_max_pool,
        Toolchain("onnxsim", f"run_simplified.py onnxsim {_FILES}"),
        WrongNumbers(_lost_padding),
        "A Pad with zeros is merged into a MaxPool, which is wrong for negative values.",
        keeps_nothing=True,
    ),
]

_REAL_MODELS = [
    Case(
        "tvm_cls",
        _CLS,
        _TVM,
        r"Reshape requires the input new shape to be Shape",
        "A Reshape whose shape is computed.",
    ),
    Case("tvm_silero", _SILERO, _TVM, r"Dynamic pads are not supported", "A Pad whose pads are computed."),
    Case(
        "tvm_piper",
        _PIPER,
        _TVM,
        r"not supported for frontend ONNX: [^\n]*RandomNormalLike",
        "RandomNormalLike is missing.",
    ),
    Case(
        "iree_cls",
        _CLS,
        _IREE,
        r"failed to legalize[^\n]*onnx\.BatchNormalization",
        "BatchNormalization at opset 11.",
    ),
    Case("iree_minilm", _MINILM, _IREE, r"failed to legalize[^\n]*onnx\.Unsqueeze", "Unsqueeze at opset 11."),
    Case("iree_silero", _SILERO, _IREE, r"failed to legalize[^\n]*onnx\.If", "An If."),
    Case(
        "tract_silero",
        _SILERO,
        _TRACT,
        r"Attempt to squeeze an axis which dimension is not one",
        "A Squeeze of an axis that is not 1, in a branch that is never taken.",
        many_runs=True,
    ),
    Case(
        "tract_cls_raw",
        partial(models.raw, "ppocr_cls"),
        _TRACT,
        r"Source node without a determined fact",
        "An input's size is declared as -1.",
    ),
    Case(
        "tract_minilm",
        _MINILM,
        _TRACT,
        r"Impossible to unify (Sym\(\w+\) with Val\(\d+\)|Val\(\d+\) with Sym)",
        "Static inputs beside symbolic `value_info`.",
    ),
    Case(
        "tract_minilm_raw",
        partial(models.raw, "minilm_quantized"),
        _TRACT,
        WrongNumbers(_other_rounding),
        "Rounding differs, and DynamicQuantizeLinear magnifies it. No ticket is due.",
        data_flag="--inputs",
        no_ticket=True,
    ),
    Case(
        "tract_piper",
        _PIPER,
        _TRACT,
        r"Undetermined symbol in expression",
        "The length of a Range is needed before it is known.",
    ),
    Case(
        "nncase_minilm",
        _MINILM,
        _NNCASE,
        r"Only The Expr Have CheckedType",
        "A shape is read from an expression that has no type.",
    ),
    Case(
        "nncase_rec",
        _REC,
        _NNCASE,
        r"Assertion Failed\s+at Nncase\.Passes\.RewriteProvider\.Rewrite",
        "An assertion.",
    ),
    Case("nncase_silero", _SILERO, _NNCASE, r"Not Supported Onnx op: If", "If is missing.", many_runs=True),
    Case(
        "onnx2tf_cls",
        _CLS,
        Toolchain("onnx2tf", "quantize_onnx2tf.py {model} {inputs}"),
        r"RELU_0_TO_1",
        "HardSigmoid becomes an op that has no int8 form.",
    ),
    Case(
        "onnx2tf_silero",
        _SILERO,
        Toolchain("onnx2tf", f"run_onnx2tf.py {_FILES}"),
        r"Input tensor \d+ lacks data",
        "The converted model reads a tensor that nothing writes.",
        many_runs=True,
    ),
    Case(
        "onnxslim_silero",
        _SILERO,
        Toolchain("onnxslim", f"run_simplified.py onnxslim {_FILES}"),
        r"Load model from simplified\.onnx failed[^\n]*First input tensor must have rank 3",
        "The simplified model does not load.",
    ),
    Case(
        "opencv_minilm",
        _MINILM,
        _OPENCV,
        r"Node \[Gather@[^\n]*not found in const blobs of extra info",
        "A Gather whose indices are a computed constant.",
    ),
    Case("opencv_silero", _SILERO, _OPENCV, r"'Graph' is not supported", "If is missing."),
    Case(
        "opencv_piper",
        _PIPER,
        _OPENCV,
        r"parseConstantFill.*inpShape\[i\] > 0",
        "A ConstantOfShape whose shape has a 0.",
    ),
]

_WITHOUT_A_SCRIPT = {
    **{case.name: ("--backend", case.name.partition("_")[0]) for case in _REAL_MODELS},
    "onnx2tf_cls": ("--backend", "ethos-u"),
    "onnx2tf_silero": ("--backend", "litert"),
    "onnxslim_silero": ("--cmd", "onnxslim {model} slim.onnx", "--produces", "slim.onnx"),
    "onnxsim_tile_bloat": ("--cmd", "onnxsim {model} sim.onnx", "--produces", "sim.onnx"),
    "onnxsim_pad_maxpool": ("--cmd", "onnxsim {model} sim.onnx", "--produces", "sim.onnx"),
}

CASES = {
    case.name: replace(case, own_flags=_WITHOUT_A_SCRIPT.get(case.name, ()))
    for case in (*_REPORTED, *_REAL_MODELS)
}
