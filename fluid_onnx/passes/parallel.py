"""Merges parallel branches that read the same tensor and are then added."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.layer_parts import bias_of, can_rescale, emit_layer
from fluid_onnx.passes.rewriter import Rewriter, Rules
from fluid_onnx.passes.steps import STEPS, as_affine


@dataclass(frozen=True)
class _Convolution:
    node: Node
    bias: np.ndarray

    @classmethod
    def of(cls, value: Value, rewriter: Rewriter) -> _Convolution | None:
        node = rewriter.sole(value, "Conv")
        bias = bias_of(node) if node else None
        if node is None or bias is None or not can_rescale(node.input(1), rewriter):
            return None
        is_plain = {"pads", "kernel_shape"} <= node.attrs.keys() and all(
            d == 1 for d in node.attrs.get("dilations", ())
        )
        return cls(node, bias) if is_plain else None

    def margins(self, kernel: list[int], pads: list[int]) -> list[tuple[int, int]] | None:
        """The zeros around a smaller kernel that make it see what this one sees."""
        own, count = self.node.attrs, len(kernel)
        margins = [(own["pads"][i] - pads[i], own["pads"][count + i] - pads[count + i]) for i in range(count)]
        fits = all(
            min(m) >= 0 and sum(m) + k == whole
            for m, k, whole in zip(margins, kernel, own["kernel_shape"], strict=True)
        )
        return [(0, 0), (0, 0), *margins] if fits else None

    def plus(self, others: list[Value], kernel: Any, bias: np.ndarray) -> Value:
        """This convolution with `kernel(*others)` added to its weights."""
        weights = self.node.input(1)
        summed = weights.builder.computed(
            lambda own, *rest: own + kernel(*rest), [weights, *others], weights.dtype, weights.dims
        )
        return emit_layer(self.node, self.node.input(0), summed, self.bias + bias, int(weights.dims[0]))


def parallel_convolutions(node: Node, rewriter: Rewriter) -> Value | None:
    """RepVGG's blocks, and PP-LCNetV3's, are one convolution once trained."""
    for first, second in ((node.input(0), node.input(1)), (node.input(1), node.input(0))):
        if first is not second and (larger := _Convolution.of(first, rewriter)):
            smaller = _Convolution.of(second, rewriter)
            merged = _with_convolution(larger, smaller) if smaller else _with_shortcut(larger, second, rewriter)
            if merged is not None:
                return merged
    return None


def _with_convolution(larger: _Convolution, smaller: _Convolution) -> Value | None:
    ours, theirs = larger.node, smaller.node
    if ours.input(0) is not theirs.input(0) or ours.input(1).dims[:2] != theirs.input(1).dims[:2]:
        return None
    margins = larger.margins(theirs.attrs["kernel_shape"], theirs.attrs["pads"])
    if margins is None or ours.attrs.get("strides") != theirs.attrs.get("strides"):
        return None
    return larger.plus([theirs.input(1)], lambda weights: np.pad(weights, margins), smaller.bias)


def _with_shortcut(layer: _Convolution, shortcut: Value, rewriter: Rewriter) -> Value | None:
    x, weights, maker = layer.node.input(0), layer.node.input(1), rewriter.sole(shortcut, *STEPS)
    step = as_affine(maker) if maker else None
    if step is None or step.x is not x or not step.runs_along(1) or x.shape != layer.node.outputs[0].shape:
        return None
    count, (channels, per_group) = x.rank - 2, map(int, weights.dims[:2])
    margins = layer.margins([1] * count, [0] * 2 * count)
    if margins is None or any(stride != 1 for stride in layer.node.attrs.get("strides", ())):
        return None

    def identity() -> np.ndarray:
        kernel = np.zeros((channels, per_group), weights.dtype)
        kernel[np.arange(channels), np.arange(channels) % per_group] = step.scale
        return np.pad(kernel.reshape(channels, per_group, *[1] * count), margins)

    return layer.plus([], identity, step.shift)


def gated_residual(node: Node, rewriter: Rewriter) -> Value | None:
    """x + x * gate as x * (gate + 1), where the gate is smaller than x."""
    for x, other in ((node.input(0), node.input(1)), (node.input(1), node.input(0))):
        product = rewriter.sole(other, "Mul")
        if product and x in product.inputs and is_float(x.dtype) and x.shape == node.outputs[0].shape:
            gate = product.input(product.input(0) is x)
            if gate.made_by("Sigmoid", "HardSigmoid") and gate.shape != x.shape:
                return x * (gate + 1)
    return None


RULES: Rules = [(("Add",), parallel_convolutions), (("Add",), gated_residual)]
