"""Nodes that need not be emitted, or can skip the node before them, or that a runtime would get wrong."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from fluid_onnx.graph.element_types import BOOL, is_float, is_integer
from fluid_onnx.graph.inference import END, content
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.values import SMALL, Node, Shape, Value

if TYPE_CHECKING:
    from fluid_onnx.graph.builder import Builder

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_ASIDE_FROM_SHAPE = {*RESHAPES, "Expand", "Tile"}


def simplify(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    """Return a cheaper value equal to the node's one result, whose shape is given, if there is one."""
    if node.op_type in _ASIDE_FROM_SHAPE and shape is not None and shape == node.input(0).shape:
        return node.input(0)
    rule = _RULES.get(node.op_type)
    return rule(node, shape, builder) if rule else None


def is_all(value: Value, number: float) -> bool:
    if filled := value.made_by("ConstantOfShape"):
        return bool(np.all(filled.attrs.get("value", 0) == number))
    return value.is_const and (value.size or 0) <= SMALL and bool((value.load() == number).all())


def _neutral(number: float, *, commutes: bool) -> Callable[[Node, Shape | None, Builder], Value | None]:
    def rule(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
        x, y = node.input(0), node.input(1)
        for kept, other in ((x, y), (y, x))[: 1 + commutes]:
            keeps_shape = other.shape == () or (shape is not None and kept.shape == shape)
            if keeps_shape and is_all(other, number):
                return kept
        return None

    return rule


def _cast(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    x, to = node.input(0), node.attrs["to"]
    if x.dtype == to:
        return x
    if earlier := x.made_by("Cast"):
        source = earlier.input(0)
        loses_digits = is_integer(source.dtype) and is_float(x.dtype) and source.dtype.itemsize >= x.dtype.itemsize
        if np.can_cast(source.dtype, x.dtype) and not loses_digits:
            return builder.Cast(source, to=to)
    return None


def _transpose(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    x, perm = node.input(0), node.attrs.get("perm")
    if perm is None:
        return None
    if list(perm) == sorted(perm):
        return x
    if (earlier := x.made_by("Transpose")) and "perm" in earlier.attrs:
        return builder.Transpose(earlier.input(0), perm=[earlier.attrs["perm"][axis] for axis in perm])
    return None


def _reshape(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    earlier = node.input(0).made_by(*RESHAPES)
    if earlier is None or shape is None:
        return None
    source = earlier.input(0)
    if source.shape == shape:
        return source
    if node.op_type == "Reshape" and node.input(1).is_const:
        copied = [axis for axis, size in enumerate(node.input(1).load()) if size == 0]
        if all(source.shape is not None and source.shape[axis : axis + 1] == (shape[axis],) for axis in copied):
            return builder.Reshape(source, node.input(1), **node.attrs)
    return None


def _slice(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    x, ends, steps = node.input(0), content(node.input(2)), node.optional(4)
    if steps is not None and not is_all(steps, 1):
        return None
    reaches_ends = ends is not None and all(isinstance(end, int) and end >= END for end in ends)
    keeps_shape = shape is not None and shape == x.shape
    return x if keeps_shape or (reaches_ends and is_all(node.input(1), 0)) else None


def _concat(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    axis = node.attrs["axis"]
    parts = [part for part in node.inputs if part is not None and (part.shape is None or part.shape[axis] != 0)]
    if len(parts) == 1:
        return parts[0]
    return builder.Concat(*parts, axis=axis) if 0 < len(parts) < len(node.inputs) else None


def _where(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    for truth, chosen in ((True, node.input(1)), (False, node.input(2))):
        if shape is not None and chosen.shape == shape and is_all(node.input(0), truth):
            return chosen
    condition, then, otherwise = (node.input(index) for index in range(3))
    if then.dtype != BOOL or not builder.avoids(Quirk.NO_WHERE_OF_TRUTHS):
        return None
    if then.shape == () and then.is_const:
        return condition | otherwise if then.load() else ~condition & otherwise
    if otherwise.shape == () and otherwise.is_const:
        return ~condition | then if otherwise.load() else condition & then
    return None


def _gather(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    x, index = node.input(0), node.input(1)
    if shape is None or shape != x.shape or not index.is_const or index.rank != 1:
        return None
    return x if np.array_equal(index.load(), np.arange(index.size or 0)) else None


def _matmul(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    """A product with a vector, as one with a column."""
    if not builder.avoids(Quirk.MISFUSES_VECTOR_PRODUCT):
        return None
    x, y = node.input(0), node.input(1)
    is_never_vector = y.shape is None and y.possible and all(len(each) != 1 for each in y.possible)
    may_be_transposed = x.node is not None and (x.shape is None or x.rank > 1)
    if not may_be_transposed or is_never_vector or y.rank != 1:
        return None
    return builder.Gather(builder.MatMul(x, builder.Reshape(y, [0, 1])), 0, axis=-1)


def _not(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    earlier = node.input(0).made_by("Not")
    return earlier.input(0) if earlier and earlier.input(0).dtype == BOOL else None


def _alone(node: Node, shape: Shape | None, builder: Builder) -> Value | None:
    return node.input(0) if len(node.inputs) == 1 else None


_RULES: dict[str, Callable[[Node, Shape | None, Builder], Value | None]] = {
    **dict.fromkeys(RESHAPES, _reshape),
    **dict.fromkeys(("Clip", "Identity", "Max", "Min", "Split", "Sum"), _alone),
    "Add": _neutral(0, commutes=True),
    "And": _neutral(True, commutes=True),
    "Cast": _cast,
    "Concat": _concat,
    "Div": _neutral(1, commutes=False),
    "Gather": _gather,
    "MatMul": _matmul,
    "Mul": _neutral(1, commutes=True),
    "Not": _not,
    "Or": _neutral(False, commutes=True),
    "Pad": lambda node, shape, builder: node.input(0) if is_all(node.input(1), 0) else None,
    "Pow": _neutral(1, commutes=False),
    "Slice": _slice,
    "Sub": _neutral(0, commutes=False),
    "Transpose": _transpose,
    "Where": _where,
}
