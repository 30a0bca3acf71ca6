"""Finds a model's outputs that would change with the signs of singular vectors or eigenvectors.

Any signs are right, and Paddle's are an accident of its LAPACK. Most uses do not depend on them, because they multiply
one such vector by another, as a pseudo-inverse does, or take magnitudes.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from fluid.program import Block
from fluid_onnx.ops import Operator, Scope, UnsupportedError


class _Dependence(Enum):
    FLIPS = auto()  # its elements only change their signs with the vectors'
    CHANGES = auto()  # in some other way, which nothing later can undo


_Dependences = dict[str, _Dependence]  # by variable; those that are the same for any signs are left out

_EVEN = frozenset(
    {"abs", "square", "p_norm", "frobenius_norm", "squared_l2_norm", "cos", "cosh", "svdvals", "matrix_rank"}
)
_OF_SHAPE = frozenset({"shape", "shape64", "size", "fill_any_like", "fill_zeros_like"})
_PRODUCTS = frozenset(
    {"matmul", "matmul_v2", "bmm", "mv", "dot", "mul", "multi_dot", "einsum", "kron", "cross", "solve"}
    | {"elementwise_mul", "elementwise_div"}
)
_SUMS = frozenset({"elementwise_add", "elementwise_sub", "sum"})
_KEEP_SIGNS = frozenset(
    {"assign", "share_data", "cast", "sign", "conj", "inverse", "determinant", "reduce_sum", "reduce_mean", "scale"}
    | {"reshape2", "transpose2", "squeeze2", "unsqueeze2", "flatten_contiguous_range", "expand_v2", "tile", "flip"}
    | {"slice", "strided_slice", "set_value", "split", "unbind", "unstack", "concat", "stack", "diagonal", "where"}
    | {"gather", "gather_nd", "index_select", "take_along_axis", "select_input"}
)


def refuse_open_signs(operator: Operator, scope: Scope, slots: Sequence[str]) -> None:
    """`slots` are the operator's outputs that hold such vectors."""
    found = {name: _Dependence.FLIPS for slot in slots for name in operator.outputs.get(slot, ())}
    _follow(scope.program.block, found)
    for name, variable in scope.exported.items():
        if variable in found:
            raise UnsupportedError(
                f"the output '{name}' depends on the signs of its vectors, which are arbitrary, so it would differ "
                "from Paddle's. Settle them in the model, as by multiplying each vector by paddle.sign of its "
                "first element"
            )


def _follow(block: Block, found: _Dependences) -> None:
    for operator in block.operators:
        for inner in operator.blocks:
            _follow_into(operator, inner, found)
        if not operator.blocks and (dependence := _dependence_of(operator, found)):
            found.update(dict.fromkeys(operator.output_names(), dependence))


def _follow_into(operator: Operator, block: Block, found: _Dependences) -> None:
    """The last results of a block are those of its operator. A loop's first is its condition."""
    given = zip(block.arguments, operator.inputs.get("X", ()), strict=False)
    found.update({argument: found[source] for argument, source in given if source in found})
    _follow(block, found)
    results = zip(reversed(operator.output_names()), reversed(block.results), strict=False)
    found.update({name: found[source] for name, source in results if source in found})
    if any(name in found for name in operator.inputs.get("Cond", ())):
        found.update(dict.fromkeys(operator.output_names(), _Dependence.CHANGES))


def _dependence_of(operator: Operator, found: _Dependences) -> _Dependence | None:
    inputs = [found[name] for name in operator.input_names() if name in found]
    if not inputs or operator.type in _OF_SHAPE:
        return None
    if _Dependence.CHANGES in inputs:
        return _Dependence.CHANGES
    if operator.type in _EVEN or (operator.type == "pow" and operator.attrs.get("factor") == 2):
        return None
    if operator.type in _PRODUCTS:
        return _Dependence.FLIPS if len(inputs) % 2 else None
    if operator.type in _SUMS and len(inputs) == len(operator.input_names()):
        return _Dependence.FLIPS
    return _Dependence.FLIPS if operator.type in _KEEP_SIGNS and not operator.attrs.get("bias") else _Dependence.CHANGES
