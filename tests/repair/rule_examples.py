"""Nodes to rewrite, in ONNX's own syntax. Every rule must fit one at least, and is tested on all that it fits."""

from typing import NamedTuple


class Example(NamedTuple):
    text: str
    """Inputs, and then the nodes. The outputs are the tensors whose names start with y."""
    opsets: tuple[int, ...] = (13, 20)
    odd_values: bool = False
    """True if infinities and NaN must go through as well."""


def unary(op, opsets=(10, 13, 20)):
    return Example(f"float[2,3,4] x; y = {op}(x)", opsets)


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()"


def scalar(name, kind, value):
    return f"{name} = Constant<value = {kind} {{{value}}}>()"


IMAGE, LINE = "float[1,4,18,17] x", "float[2,4,9] x"
# An input whose name starts with w is made a stored weight. p is positive, and i indexes an axis of 3.
EXAMPLES = [
    *map(
        unary, ["HardSigmoid", "HardSigmoid<alpha=0.3, beta=0.1>", "Softplus", "Softsign", "Elu<alpha=2.0>"]
    ),
    *map(unary, ["LeakyRelu", "LeakyRelu<alpha=1.5>", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Selu"]),
    *map(
        unary,
        ["Softmax", "Softmax<axis=1>", "LogSoftmax", "LogSoftmax<axis=-2>", "ArgMax<axis=1, keepdims=0>"],
    ),
    *map(
        unary,
        ["GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax<keepdims=0>", "Flatten<axis=2>"],
    ),
    *(
        unary(op, (20,))
        for op in ["HardSwish", "Mish", "Gelu", 'Gelu<approximate="tanh">', "Celu<alpha=2.0>"]
    ),
    unary("Clip<min=-1.0>", (10,)),
    Example(f"float[2,3,4] x; {ints('s', -1, 4)} y = Reshape<allowzero=1>(x, s)", (20,)),
    unary("ReduceMean<axes=[0,-1], keepdims=0>", (10, 13)),
    Example(f"float[2,17] x; {scalar('a', 'float', -1)} {scalar('b', 'float', 0)} y = Clip(x, a, b)"),
    Example("float[2,3,4] x; s = Softplus(x) y = Tanh(s)"),
    Example("float[2,3,4] x, float[3,1] w; y = PRelu(x, w)"),
    Example("float[2,3] p, float[3] x; r = Reciprocal(p) y = Mul(x, r)"),
    Example("float[2,3] x, float[3] p; y = Div(x, p)"),
    Example("float[2,3] x, float[3] w; y = Div(x, w)"),
    Example("float[2,3] x, float[3] z; y = Sub(x, z)"),
    Example("float[2,1,3,2,17] x, float[2,1,1,17] w; y = Sub(x, w)"),
    *(Example(f"float[2,3] p; {scalar('e', 'float', power)} y = Pow(p, e)") for power in (2, 3, -0.5, 1)),
    *(Example(f"float[2,3] x, float[3] z, float[1] v; y = {op}(x, z, v)") for op in ("Mean", "Sum", "Min")),
    Example("int64[40] x, int64[40] p; n = Neg(p) y = Mod(x, p) y2 = Mod(x, n) y3 = Mod<fmod=1>(x, p)"),
    Example("int64[40] x, int64[40] p; y = Div(x, p) y2 = Less(x, p) y3 = Mul(x, p)"),
    Example("int32[8] x, int32[8] z; y = Add(x, z)"),
    Example("float16[2,3] x; y = Relu(x)"),
    Example("double[2,3] x, double[3] z; y = Add(x, z)"),
    Example("float[4,5] x; y = IsNaN(x)", odd_values=True),
    Example("float[4,5] x, float[1] w; n = IsNaN(x) y = Where(n, w, x)", odd_values=True),
    Example("float[4,5] x, float[1] w; s = Softmax(x) n = IsNaN(s) y = Where(n, w, s)"),
    Example("float[4,5] x; y = IsInf(x) y2 = IsInf<detect_positive=0>(x)", odd_values=True),
    Example("float[4,5] x, float[4,5] z; y = GreaterOrEqual(x, z) y2 = LessOrEqual(x, x)", (17,), True),
    *(Example(f"bool[4,5] x, bool[5] z; y = {op}(x, z)") for op in ("And", "Or", "Xor", "Equal")),
    *(
        Example(f"bool[4,5] x; {scalar('c', 'bool', value)} y = {op}(c, x)")
        for op in ("And", "Or", "Xor", "Equal")
        for value in (0, 1)
    ),
    Example("bool[4,5] x; y = Not(x) y2 = Transpose(x)"),
    Example("float[2,3] x, bool[4] c; y = Identity(x) y2 = Identity(c)", odd_values=True),
    Example(
        "float[3,2,4] x, float[2,20,4] w, float[2,20,5] wr, float[2,40] wb, float[2,2,5] h, float[2,2,5] c; "
        'y, y2, y3 = LSTM<hidden_size=5, direction="bidirectional">(x, w, wr, wb, "", h, c)'
    ),
    Example('float[1,2,4] x, float[1,20,4] w, float[1,20,5] wr; "", y = LSTM<hidden_size=5>(x, w, wr)'),
    Example(
        "float[3,2,4] x, float[1,15,4] w, float[1,15,5] wr, float[1,30] wb, float[1,2,5] h; "
        'y, y2 = GRU<hidden_size=5, direction="reverse">(x, w, wr, wb, "", h) '
        "y3 = GRU<hidden_size=5, linear_before_reset=1>(x, w, wr, wb)"
    ),
    Example("bool[4,5] c, float[5] x, float[4,1] z; y = Where(c, x, z)"),
    Example(f"float[2,3,4] x; {scalar('k', 'int64', 1)} y = Trilu(x) y2 = Trilu<upper=0>(x, k)", (17,), True),
    *(
        Example(f"float[2,3,4] x; {scalar('i', 'int64', at)} y = Gather<axis=1>(x, i)", (11, 13))
        for at in (0, -1)
    ),
    Example(f"float[2,3,4] x; {ints('i', -2, -1, 0, 1, 1)} y = Gather<axis=-1>(x, i)", odd_values=True),
    Example("float[2,3,4] x, int64[2,5] i; y = Gather<axis=1>(x, i)"),
    Example("float[2,3,4] x, int32[2,5,3] i; y = GatherElements<axis=1>(x, i)"),
    Example("float[3,3,4] x, int64[5,2] i; y = GatherND(x, i)"),
    Example(f"float[3,3,4] x; {ints('i', -1, 1)} y = GatherND(x, i)"),
    Example(
        f"float[5,6] x; {ints('s', -1, 1)} {ints('e', -99, 99)} {ints('a', 1, 0)} {ints('t', -2, 2)} "
        "y = Slice(x, s, e, a, t)"
    ),
    Example(f"float[2,6] x; {ints('s', 1, 5)} y, y2 = Split<axis=1>(x, s)"),
    Example("float[2,6] x; y, y2, y3 = Split<axis=-1>(x)", (11, 13)),
    Example(f"float[2,1,3] x; {ints('a', 1)} y = Squeeze(x, a) y2 = Unsqueeze(x, a)"),
    Example(f"float[3,1] x; {ints('s', 2, 1, 4)} y = Expand(x, s)"),
    Example(f"float[3,2] x; {ints('s', 2, 3)} y = Tile(x, s)"),
    Example("float[2,3,4] x, float[2,3,1] z; y = Concat<axis=-1>(x, z, x)"),
    *(
        Example(f'float[4,5] x; {ints("s", 1, 0, 2, 3)} y = Pad<mode="{mode}">(x, s)')
        for mode in ("constant", "reflect", "edge")
    ),
    unary("Pad<pads=[0,1,0,0,0,2], value=1.5>", (10,)),
    Example(
        'float[2,8,2,4] x; y = DepthToSpace<blocksize=2>(x) y2 = DepthToSpace<blocksize=2, mode="CRD">(x)'
    ),
    Example("float[2,3,4,6] x; y = SpaceToDepth<blocksize=2>(x)"),
    Example("float[2,1,3,4,2] x; y = Transpose<perm=[3,4,1,0,2]>(x)"),
    Example(f"float[5,3] x; {ints('k', 2)} y, y2 = TopK<axis=0>(x, k)"),
    Example("float[2,3,4] x, float[4] w; y = LayerNormalization(x, w)", (17, 20)),
    Example("float[2,3,4] x, float[3,4] w; y = LayerNormalization<axis=1, epsilon=9.0>(x, w, w)", (17, 20)),
    Example(f"{LINE}, float[4] w, float[4] w2; y = InstanceNormalization(x, w, w2)"),
    Example(f"{LINE}, float[4] w, float[4] w2; v = Abs(w) y = BatchNormalization(x, w, w2, w, v)", (11, 20)),
    Example(
        f"float[2,40,3] x; {ints('a', 1, 2)} y = ReduceSum(x, a) y2 = ReduceMean(x, a) y3 = ReduceMin(x, a)",
        (20,),
    ),
    Example(f"{LINE}; {scalar('a', 'int64', 1)} y = CumSum(x, a) y2 = CumSum<exclusive=1, reverse=1>(x, a)"),
    Example("float[2,3] x, float[5,3] w, float[5] w2; y = Gemm<transB=1>(x, w, w2)"),
    Example("float[3,2] x, float[3,5] z, float[2,5] w; y = Gemm<transA=1, alpha=0.5, beta=2.0>(x, z, w)"),
    Example("float[2,3,17] x, float[17,19] w; y = MatMul(x, w)"),
    *(
        Example(f'{inputs}; y = Einsum<equation="{equation}">({names})')
        for inputs, names, equation in [
            ("float[2,3,4] x, float[2,5,4] z", "x, z", "bik,bjk->bji"),
            ("float[2,3,4] x, float[4,5] z", "x, z", "...k,kj"),
            ("float[2,3] x, float[3,4] z, float[4,5] v", "x, z, v", "ij, jk, kl -> l"),
            ("float[2,3,4] x", "x", "ijk->ki"),
            ("float[2] x, float[3] z", "x, z", "i,j->ij"),
        ]
    ),
    Example(f"{IMAGE}, float[17,4,4,7] w, float[17] w2; y = Conv<pads=[2,3,1,0], strides=[1,2]>(x, w, w2)"),
    Example(f'{IMAGE}, float[4,2,2,2] w; y = Conv<group=2, auto_pad="SAME_LOWER", strides=[2,2]>(x, w)'),
    Example(
        f"{IMAGE}, float[4,1,5,3] w, float[4] w2; y = Conv<group=4, dilations=[2,1], pads=[4,1,4,1]>(x, w, w2)"
    ),
    Example(f"{LINE}, float[1,4,3] w; y = Conv<pads=[1,0], strides=[2]>(x, w)", (11, 13)),
    Example(f"{LINE}; y = MaxPool<kernel_shape=[4], pads=[3,0]>(x) y2 = AveragePool<kernel_shape=[2]>(x)"),
    Example(f"{IMAGE}; y = MaxPool<kernel_shape=[9,5], pads=[4,2,4,2]>(x)"),
    Example(f"{IMAGE}; y = MaxPool<kernel_shape=[6,2], pads=[1,0,5,1], strides=[2,3]>(x)"),
    *(
        Example(f"{IMAGE}; y = AveragePool<{attributes}>(x)", (11, 20))
        for attributes in [
            "kernel_shape=[3,3], pads=[1,1,1,1]",
            "kernel_shape=[3,2], pads=[2,0,1,1], count_include_pad=1",
            "kernel_shape=[3,4], strides=[2,3], ceil_mode=1",
            "kernel_shape=[6,4], strides=[6,4]",
            "kernel_shape=[18,17]",
        ]
    ),
    *(
        Example(f'float[1,2,3,7] x; {ints("s", 1, 2, 7, 5)} y = Resize<{attributes}>(x, "", "", s)')
        for attributes in [
            'mode="nearest"',
            'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"',
            'mode="linear", coordinate_transformation_mode="align_corners"',
            'mode="cubic"',
        ]
    ),
    Example(
        f"float[1,2,3,4] x; {ints('s', 1, 2, 6, 9)} e = Constant<value = float[0] {{}}>() y = Resize(x, e, e, s)",
        (11,),
    ),
    Example(
        'float[1,2,3,4] x; s = Constant<value = float[4] {1, 1, 1.5, 2}>() y = Resize<mode="linear">(x, "", s)'
    ),
]
