"""Keeps OpenCV from stopping, or crashing, where there may be no rows, as when a detector finds nothing."""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import INT64
from fluid_onnx.graph.values import Node, Size, Value
from fluid_onnx.targets.lowering import again
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey

# A row of zeros more in their first input gives a row more in their result, and changes no other.
_ROW_BY_ROW = (
    *("ArgMax", "ArgMin", "AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "CumSum", "Gemm"),
    *("GlobalAveragePool", "LayerNormalization", "LogSoftmax", "MatMul", "MaxPool", "Resize", "Softmax"),
)


def followed_by_zeros(builder: ControlBuilder, x: Value, axis: int, count: Size) -> Value:
    """Its Pad stops on an empty tensor."""
    sizes = builder.dims(x)
    sizes[axis] = count
    return builder.concat([x, builder.full(sizes, 0, x.dtype)], axis)


def _may_have_no_rows(node: Node, survey: Survey) -> bool:
    given, result = node.input(0).shape, node.outputs[0].shape
    if not given or not result or given[0] != result[0]:
        return False
    # CumSum crashes the process, so it is guarded whatever the size stands for.
    if not survey.may_be_zero(given[0]) and not (node.op_type == "CumSum" and isinstance(given[0], str)):
        return False
    others = [value for value in node.inputs[1:] if value is not None]
    mixes_rows = node.op_type != "CumSum" and node.attrs.get("axis") in (0, -len(given))
    return not mixes_rows and all(value.is_const for value in others) and len(node.outputs) == 1


def add_a_spare_row(node: Node, builder: ControlBuilder) -> Value:
    (result,) = again(node, followed_by_zeros(builder, node.input(0), 0, 1))
    return builder.slice(result, [0], [0], [-1])


def _summed_axes(node: Node) -> list[int]:
    rank = node.input(0).rank
    return [axis % rank for axis in node.integers("axes", 1) or range(rank)]


def _may_sum_nothing(node: Node, survey: Survey) -> bool:
    sizes = node.input(0).shape
    return sizes is not None and any(survey.may_be_zero(sizes[axis]) for axis in _summed_axes(node))


def add_a_zero_to_sum(node: Node, builder: ControlBuilder) -> list[Value]:
    x = node.input(0)
    for axis in _summed_axes(node):
        x = followed_by_zeros(builder, x, axis, 1)
    return again(node, x)


def _may_ask_for_zero(node: Node, survey: Survey) -> bool:
    return bool(node.attrs.get("allowzero")) and survey.may_be_empty(node.outputs[0])


def reshape_without_zeros(node: Node, builder: ControlBuilder) -> Value:
    """To OpenCV a 0 always means "as before". So the first becomes -1, and the others 1, which then broadcasts to 0."""
    x, sizes = node.input(0), node.input(1)
    is_zero = builder.cast(sizes < 1, INT64)
    is_first_zero = is_zero * builder.cast(builder.CumSum(is_zero, 0) < 2, INT64)
    return builder.Expand(builder.Reshape(x, sizes + is_zero - 2 * is_first_zero), sizes)


WORKAROUNDS = [
    Workaround.lowering(add_a_spare_row, _ROW_BY_ROW, _may_have_no_rows),
    Workaround.lowering(add_a_zero_to_sum, ["ReduceSum"], _may_sum_nothing),
    Workaround.lowering(reshape_without_zeros, ["Reshape"], _may_ask_for_zero),
]
