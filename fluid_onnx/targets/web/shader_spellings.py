"""Operators that WebGPU has no kernel for, in terms of those that it has."""

from __future__ import annotations

from functools import reduce

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import BOOL, FLOAT16, FLOAT32, INT32
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import spellings
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey

MOST_JOINED = 7  # a shader may bind eight buffers, and the result takes one
_SELU_ALPHA, _SELU_GAMMA = 1.67326319217681884765625, 1.05070102214813232421875  # ONNX's defaults


def _suits_a_shader(node: Node, survey: Survey) -> bool:
    """Arithmetic on sizes and indices is in int64, and stays on the CPU however it is written."""
    return node.input(0).dtype in (FLOAT32, FLOAT16, INT32) and node.input(0).shape is not None


def choose_extreme(node: Node, builder: ControlBuilder) -> Value:
    """As Max and Min do, it gives NaN if either is."""

    def choose(x: Value, y: Value) -> Value:
        prefers_y = x < y if node.op_type == "Max" else y < x
        return builder.Where(prefers_y, y, x if y.is_const else builder.Where(builder.Equal(y, y), x, y))

    operands = sorted((value for value in node.inputs if value is not None), key=lambda value: value.is_const)
    return reduce(choose, operands)


def round_by_floor(node: Node, builder: ControlBuilder) -> Value:
    """Halves go to the even neighbour."""
    x = node.input(0)
    below = builder.Floor(x)
    is_even = builder.Equal(builder.Floor(below * 0.5) * 2, below)
    at_half = builder.Where(is_even, below, below + 1)
    fraction = x - below
    return builder.Where(fraction < 0.5, below, builder.Where(fraction > 0.5, below + 1, at_half))


def spell_out_sign(node: Node, builder: ControlBuilder) -> Value:
    x = node.input(0)
    return builder.Where(x > 0, 1, builder.Where(x < 0, -1, x))


def spell_out_activation(node: Node, builder: ControlBuilder) -> Value:
    x, attrs = node.input(0), node.attrs
    if node.op_type == "PRelu":
        return builder.Where(x < 0, x * node.input(1), x)
    if node.op_type == "Softsign":
        return x / (builder.Abs(x) + 1)
    if node.op_type == "Selu":
        return builder.Elu(x, alpha=attrs.get("alpha", _SELU_ALPHA)) * attrs.get("gamma", _SELU_GAMMA)
    if node.op_type == "Celu":
        alpha = attrs.get("alpha", 1.0)
        return builder.Where(x < 0, (builder.Exp(x / alpha) - 1) * alpha, x)
    return x * builder.Tanh(builder.Softplus(x))  # Mish


def _is_along_one_axis(node: Node, survey: Survey) -> bool:
    x = node.input(0)
    return _suits_a_shader(node, survey) and (survey.opset >= 13 or node.attrs["axis"] % x.rank == x.rank - 1)


def spell_out_log_softmax(node: Node, builder: ControlBuilder) -> Value:
    x, axes = node.input(0), [node.attrs["axis"]]
    shifted = x - builder.reduce("ReduceMax", x, axes, keepdims=True)
    return shifted - builder.Log(builder.reduce("ReduceSum", builder.Exp(shifted), axes, keepdims=True))


def spell_out_nan_test(node: Node, builder: ControlBuilder) -> Value:
    return ~builder.Equal(node.input(0), node.input(0))


def count_truths(node: Node, builder: ControlBuilder) -> Value:
    trues = builder.cast(node.input(0), INT32) + builder.cast(node.input(1), INT32)
    return (
        builder.cast(trues, BOOL) if node.op_type == "Or" else builder.Equal(trues, 2 if node.op_type == "And" else 1)
    )


def fill_by_expanding(node: Node, builder: ControlBuilder) -> Value:
    filler = builder.constant(node.attrs["value"].reshape(()))
    return builder.Expand(filler, node.input(0))


def _fills_for_a_shader(node: Node, survey: Survey) -> bool:
    return node.outputs[0].dtype in (FLOAT32, FLOAT16, INT32)


def _joins_many(node: Node, survey: Survey) -> bool:
    return len(node.inputs) > MOST_JOINED and _suits_a_shader(node, survey)


def join_in_stages(node: Node, builder: ControlBuilder) -> Value:
    parts = [part for part in node.inputs if part is not None]
    while len(parts) > 1:
        starts = range(0, len(parts), MOST_JOINED)
        parts = [builder.Concat(*parts[start : start + MOST_JOINED], **node.attrs) for start in starts]
    return parts[0]


WORKAROUNDS = [
    Workaround.lowering(spell_out_activation, ["Celu", "Mish", "PRelu", "Selu", "Softsign"], _suits_a_shader),
    Workaround.lowering(spellings.spell_out_softplus, ["Softplus"], _suits_a_shader),
    Workaround.lowering(spellings.spell_out_triangle, ["Trilu"], _suits_a_shader),
    Workaround.lowering(spell_out_log_softmax, ["LogSoftmax"], _is_along_one_axis),
    Workaround.lowering(choose_extreme, ["Max", "Min"], _suits_a_shader),
    Workaround.lowering(round_by_floor, ["Round"], _suits_a_shader),
    Workaround.lowering(spell_out_sign, ["Sign"], _suits_a_shader),
    Workaround.lowering(spell_out_nan_test, ["IsNaN"], _suits_a_shader),
    Workaround.lowering(count_truths, ["And", "Or", "Xor"]),
    Workaround.lowering(fill_by_expanding, ["ConstantOfShape"], _fills_for_a_shader),
    Workaround.lowering(join_in_stages, ["Concat"], _joins_many),
]
