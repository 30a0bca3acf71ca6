"""Keeps nodes out of the kernels that OpenVINO compiles for attention and for perceptrons of fixed size.

Those take only tensors of few axes, so a node stays apart if it is given more.
"""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey

_TOO_MANY_AXES = 5


def _widened(builder: ControlBuilder, x: Value) -> Value:
    return builder.reshape(x, [*builder.dims(x), *[1] * (_TOO_MANY_AXES - x.rank)])


def _ends_an_attention(node: Node, survey: Survey) -> bool:
    x = node.input(0)
    product = x.made_by("MatMul")
    if product is None or x.size is None or x.rank >= _TOO_MANY_AXES:
        return False
    return not (product.input(0).is_const or product.input(1).is_const)


def transpose_apart(node: Node, builder: ControlBuilder) -> Value:
    """The fused attention mixes up the heads and the steps, if there are as many of each."""
    x, order = node.input(0), list(node.attrs["perm"])
    moved = builder.Transpose(_widened(builder, x), perm=[*order, *range(x.rank, _TOO_MANY_AXES)])
    return builder.reshape(moved, builder.dims(node.outputs[0]))


def _adds_a_shortcut(node: Node, survey: Survey) -> bool:
    x, y = node.input(0), node.input(1)
    is_fixed = x.size is not None and x.shape == y.shape
    return is_fixed and not (x.is_const or y.is_const) and bool(x.made_by("Gemm") or y.made_by("Gemm"))


def add_apart(node: Node, builder: ControlBuilder) -> Value:
    """On one thread, it crashes as it fuses a perceptron that has a shortcut."""
    x, y = node.input(0), node.input(1)
    return builder.reshape(_widened(builder, x) + _widened(builder, y), builder.dims(x))


WORKAROUNDS = [
    Workaround.insertion(transpose_apart, ["Transpose"], _ends_an_attention),
    Workaround.insertion(add_apart, ["Add"], _adds_a_shortcut),
]
