"""Wrong answers of onnxruntime's older releases, such as 1.23, the last for Python 3.10."""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import INT64, is_float
from fluid_onnx.graph.simplify import is_all
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import again
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey


def _pools_over_zeros(node: Node, survey: Survey) -> bool:
    padding = node.input(0).made_by("Pad")
    if padding is None or padding.attrs.get("mode", "constant") != "constant" or not is_float(node.input(0).dtype):
        return False
    filler, pads = padding.optional(2), padding.integers("pads", 1)
    if pads is None or not (filler is None or is_all(filler, 0)):
        return False
    return node.op_type == "MaxPool" or max(pads) + max(node.attrs.get("pads", [0])) >= min(node.attrs["kernel_shape"])


def pad_with_negative_zeros(node: Node, builder: ControlBuilder) -> list[Value]:
    """They merge plain zeros into the pooling's own padding. That never wins a maximum, nor may it fill a window."""
    padding = node.input(0).made_by("Pad")
    assert padding
    x = padding.input(0)
    (padded,) = again(padding, x, padding.input(1), builder.constant(-0.0, x.dtype))
    padded.shape = node.input(0).shape
    return again(node, padded)


def _compares_large_integers(node: Node, survey: Survey) -> bool:
    return node.input(0).dtype == INT64 and not survey.large_integers.isdisjoint(node.inputs)


def choose_by_comparing(node: Node, builder: ControlBuilder) -> Value:
    """Their Max, Min and Clip confuse some int64 beyond 2 ** 31."""
    x, *others = node.inputs
    assert x is not None
    kinds = ["Max", "Min"] if node.op_type == "Clip" else [node.op_type] * len(others)
    for kind, other in zip(kinds, others, strict=False):
        if other is not None:
            x = builder.Where(x < other if kind == "Max" else other < x, other, x)
    return x


PASSES = [
    Workaround.lowering(pad_with_negative_zeros, ["AveragePool", "MaxPool"], _pools_over_zeros).as_pass(),
    Workaround.lowering(choose_by_comparing, ["Clip", "Max", "Min"], _compares_large_integers).as_pass(),
]
