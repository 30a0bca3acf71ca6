"""bfloat16, which CPUs do not compute in. Such a variable is a float32 tensor that holds the same numbers."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from fluid import releases
from fluid.program import Operator, Program, StoredTensor
from fluid_onnx.graph.element_types import FLOAT32, DType, is_bfloat16, is_float
from fluid_onnx.graph.protos import admit_bfloat16
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.graph.values import Deferred, Graph, Value

if TYPE_CHECKING:
    from fluid_onnx.scope import Scope

BFLOAT16_OPSET = 13
_ONE_STEP_DOWN = 1 - 2.0**-8  # times a bfloat16 number, this rounds to the next one towards 0
_MOVES = frozenset(
    {*RESHAPES, "Concat", "Expand", "Gather", "GatherND", "Slice", "Split", "Tile", "Transpose", "Where"}
)
# The heavy work. Paddle's CPU has no bfloat16 kernel for any of it.
_LAYERS = re.compile(r"matmul|conv\dd|linear(_v2)?$|attention|attn|gemm|^(mul|bmm|addmm|einsum|rnn)$")


def has_bfloat16_layers(program: Program) -> bool:
    layers = (operator for operator in program.block.walk() if _LAYERS.search(operator.type))
    return any(program.is_bfloat16(name) for layer in layers for name in layer.output_names())


def _bfloat16(scope: Scope) -> DType:
    scope.require_opset(BFLOAT16_OPSET, "the type bfloat16")
    return admit_bfloat16()


def widened_weight(scope: Scope, name: str, stored: StoredTensor) -> Value:
    """The file keeps the 16 bits, and a runtime casts them as it loads it. So the Cast stands outside any loop."""
    _bfloat16(scope)
    weight = scope.stored(stored)
    weight.hint = f"{name}.bfloat16"
    with scope.subgraph(Graph()) as aside:
        widened = scope.cast(weight, FLOAT32)
    scope.main_graph.nodes[:0] = aside.nodes
    return widened


def nearest_bfloat16(scope: Scope, x: Value) -> Value:
    dtype = _bfloat16(scope)
    if x.is_const:
        return scope.computed(lambda rows: rows.astype(dtype).astype(FLOAT32), [x], FLOAT32, x.dims, by_rows=True)
    return scope.cast(scope.cast(x, dtype), FLOAT32)


def _cut_to_bfloat16(scope: Scope, x: Value) -> Value:
    """Round as the release that wrote the file does."""
    nearest = nearest_bfloat16(scope, x)
    if scope.follows(releases.BFLOAT16_ROUNDS_TO_NEAREST):
        return nearest
    largest = np.finfo(FLOAT32).max
    lower = nearest_bfloat16(scope, scope.clip(nearest, -largest, largest) * _ONE_STEP_DOWN)
    return scope.Where(scope.Abs(nearest) > scope.Abs(x), lower, nearest)


def as_declared(operator: Operator, scope: Scope, name: str, result: Value) -> Value:
    """A result for the variable `name`, rounded if that is bfloat16.

    A network whose layers are in bfloat16 keeps all its digits between its casts: there, more are mere rounding,
    and the runtime can fuse its steps.
    """
    if not scope.program.is_bfloat16(name) or result.dtype != FLOAT32 or result.is_sequence or operator.blocks:
        return result
    if scope.has_bfloat16_layers and operator.type != "cast" and not result.is_const:
        return result
    rounded = [
        scope.variables.get(source, scope.parameters.get(source))
        for source in operator.input_names()
        if scope.program.is_bfloat16(source)
    ]
    return result if _only_moves(result, rounded) else _cut_to_bfloat16(scope, result)


def rounded_step(operator: Operator, scope: Scope, x: Value) -> Value:
    """For a maker whose Paddle kernel rounds between its steps, as it does after the last."""
    return as_declared(operator, scope, operator.output_slot("Out")[0], x)


def _only_moves(value: Value, sources: Collection[object]) -> bool:
    """Whether each of its elements is one of theirs."""
    if any(value is source for source in sources) or _is_widened(value):
        return True
    node = value.data.node if isinstance(value.data, Deferred) else value.node
    if node is None or node.op_type not in _MOVES:
        return False
    return all(_only_moves(each, sources) for each in node.inputs if each is not None and is_float(each.dtype))


def _is_widened(value: Value) -> bool:
    cast = value.made_by("Cast")
    return cast is not None and is_bfloat16(cast.input(0).dtype)
