"""Matrix products in one another's terms."""

import math
from collections.abc import Mapping

from bisect_nn.repair.rewrites.builder import Rewrite, Rules, require

RULES = Rules()


@RULES.add("Gemm", "as MatMul and Add")
def gemm_as_matmul(op: Rewrite, x: str) -> str:
    def turned(name: str, flag: str) -> str:
        if not op.setting(flag, 0):
            return name
        return op.constant(op.array(name).T) if op.is_constant(name) else op.transpose(name, [1, 0])

    def scaled(name: str, factor: str) -> str:
        return name if op.setting(factor, 1.0) == 1 else op("Mul", name, op.setting(factor, 1.0))

    product = scaled(op("MatMul", turned(x, "transA"), turned(op.operand(1), "transB")), "alpha")
    return op("Add", product, scaled(op.operand(2), "beta")) if op.operand(2) else product


@RULES.add("MatMul", "as a 1x1 Conv")
def matmul_as_conv(op: Rewrite, x: str) -> str:
    weights = op.array(op.operand(1))
    require(weights.ndim == 2)
    pixels = op.transpose(op.reshape(x, [1, 1, -1, len(weights)]), [0, 3, 1, 2])
    product = op("Conv", pixels, op.constant(weights.T[:, :, None, None]), kernel_shape=[1, 1])
    return op.reshape(op.transpose(product, [0, 2, 3, 1]), op.result_shape)


def _spelled_out(op: Rewrite) -> tuple[list[str], str]:
    """An Einsum's letters for each operand and for the result, with digits in place of an ellipsis."""
    given, arrow, result = op.setting("equation").decode().replace(" ", "").partition("->")
    terms, digits = given.split(","), ""
    if not arrow:
        letters = given.replace(",", "").replace(".", "")
        result = "..." + "".join(sorted(letter for letter in letters if letters.count(letter) == 1))
    for at, name in enumerate(op.node.input):
        own = "9876543210"[10 - (op.rank(name) - len(terms[at].replace("...", ""))) :]
        terms[at], digits = terms[at].replace("...", own), max(digits, own, key=len)
    return terms, result.replace("...", digits)


def _arranged(op: Rewrite, x: str, letters: str, wanted: str) -> str:
    """Sum over the letters that are not wanted, and put the rest in this order."""
    if summed := [axis for axis, letter in enumerate(letters) if letter not in wanted]:
        x = op.along("ReduceSum", x, summed, keepdims=0)
    left = [letter for letter in letters if letter in wanted]
    return op.transpose(x, [left.index(letter) for letter in wanted])


def _matrices(op: Rewrite, x: str, letters: str, groups: list[str], sizes: Mapping[str, int]) -> str:
    shape = [math.prod(sizes[letter] for letter in group) for group in groups]
    return op.reshape(_arranged(op, x, letters, "".join(groups)), shape)


@RULES.add("Einsum", "as Transpose and MatMul")
def einsum_as_matmul(op: Rewrite, x: str) -> str:
    (mine, *terms), result = _spelled_out(op)
    require(all(len(set(term)) == len(term) for term in (mine, *terms)))
    sizes: dict[str, int] = {}
    for term, name in zip((mine, *terms), op.node.input, strict=True) if terms else ():
        require(all(sizes.setdefault(a, n) == n for a, n in zip(term, op.shape(name), strict=True)))
    for at, (theirs, y) in enumerate(zip(terms, op.node.input[1:], strict=True), 1):
        later = result + "".join(terms[at:])
        batch = "".join(a for a in mine if a in theirs and a in later)
        inner = "".join(a for a in mine if a in theirs and a not in later)
        rows = "".join(a for a in mine if a not in theirs and a in later)
        columns = "".join(a for a in theirs if a not in mine and a in later)
        left = _matrices(op, x, mine, [batch, rows, inner], sizes)
        product = op("MatMul", left, _matrices(op, y, theirs, [batch, inner, columns], sizes))
        mine = batch + rows + columns
        x = op.reshape(product, [sizes[letter] for letter in mine])
    return _arranged(op, x, mine, result)
