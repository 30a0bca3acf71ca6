"""Single operators in terms of commoner ones."""

from __future__ import annotations

import math

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import again
from fluid_onnx.targets.survey import Survey


def spell_out_softplus(node: Node, builder: ControlBuilder) -> Value:
    """It neither overflows nor loses a small result: log(1 + e) is 2 atanh(e / (2 + e))."""
    x = node.input(0)
    small = builder.Exp(-builder.Abs(x))
    ratio = small / (small + 2)
    # Runtimes take atanh through a logarithm, which loses the digits of a small argument.
    series = ratio * 2 * (1 + ratio * ratio * (1 / 3 + ratio * ratio / 5))
    return builder.Relu(x) + builder.Where(small < 0.125, series, builder.Log(small + 1))


def clip_by_extremes(node: Node, builder: ControlBuilder) -> Value:
    x, low, high = node.input(0), node.optional(1), node.optional(2)
    x = x if low is None else builder.maximum(x, low)
    return x if high is None else builder.minimum(x, high)


def spell_out_triangle(node: Node, builder: ControlBuilder) -> Value:
    x, given = node.input(0), node.optional(1)
    diagonal = 0 if given is None else given
    rows = builder.unsqueeze(builder.range(0, builder.dim(x, -2)), [1])
    offsets = builder.range(0, builder.dim(x, -1)) - rows
    is_kept = offsets >= diagonal if node.attrs.get("upper", 1) else offsets <= diagonal
    return builder.Where(is_kept, x, 0)


def transform_by_matrix(node: Node, builder: ControlBuilder) -> Value:
    """A DFT of [batch, length, 1 or 2]. Its memory grows with the square of the length."""
    x = node.input(0)
    length = builder.dim(x, 1)
    terms = builder.range(0, length)
    places = builder.unsqueeze(terms, [1]) * terms % length
    half_turns = builder.cast(terms * 2, FLOAT32) / builder.scalar(length, FLOAT32)

    def wave(phases: Value) -> Value:
        # Folded into [-1/2, 1/2], so that the zeros are exact.
        nearest = builder.Round(phases)
        is_odd = nearest - 2 * builder.Floor(nearest * 0.5)
        sine = builder.Sin((phases - nearest) * math.pi) * (1 - 2 * is_odd)
        return builder.Gather(builder.cast(sine, x.dtype), places)

    cosines, sines = wave(half_turns + 0.5), wave(-half_turns)
    real = builder.Gather(x, 0, axis=2)
    parts = [builder.MatMul(real, cosines), builder.MatMul(real, sines)]
    if x.dims[2] == 2:
        imaginary = builder.Gather(x, 1, axis=2)
        parts = [parts[0] - builder.MatMul(imaginary, sines), parts[1] + builder.MatMul(imaginary, cosines)]
    return builder.stack(parts, 2)


def _other_axes(node: Node) -> list[int]:
    x = node.input(0)
    own = normal_axis(node.attrs.get("axis", 0), x.rank)
    return [axis for axis in range(x.rank) if axis != own]


def may_gather_from_a_part(node: Node, survey: Survey) -> bool:
    """ONNX lets the index of GatherElements be smaller than its tensor."""
    x, index = node.input(0).shape, node.input(1).shape
    return x is not None and index is not None and any(x[axis] != index[axis] for axis in _other_axes(node))


def gather_from_equal_sizes(node: Node, builder: ControlBuilder) -> list[Value]:
    x, index = node.input(0), node.input(1)
    for axis in _other_axes(node):
        if x.dims[axis] != index.dims[axis]:  # OpenVINO would remove a Slice here
            x = builder.Gather(x, builder.range(0, builder.dim(index, axis)), axis=axis)
    return again(node, x)
