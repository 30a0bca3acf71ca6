"""A convolution over pictures, as the rules that choose faster forms for a CPU see it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.layer_parts import can_rescale
from fluid_onnx.passes.rewriter import Rewriter


@dataclass(frozen=True)
class Convolution:
    """A Conv or ConvTranspose in float32, with constant weights that are its own, and a constant bias if any."""

    node: Node

    @classmethod
    def of(cls, node: Node | None, rewriter: Rewriter, op_type: str = "Conv") -> Convolution | None:
        """None too where its result must keep its last digit, since another form adds in another order."""
        if node is None or node.op_type != op_type or node.domain or rewriter.is_exact(node.outputs[0]):
            return None
        weights = node.input(1)
        bias = node.optional(2)
        if weights.dtype != FLOAT32 or not can_rescale(weights, rewriter) or weights.rank != 4 or not weights.size:
            return None
        is_plain = not node.attrs.keys() & {"auto_pad", "output_shape"} and (bias is None or bias.is_const)
        return cls(node) if is_plain and node.input(0).shape is not None else None

    @property
    def x(self) -> Value:
        return self.node.input(0)

    @property
    def weights(self) -> Value:
        return self.node.input(1)

    @property
    def bias(self) -> Value | None:
        return self.node.optional(2)

    @property
    def groups(self) -> int:
        return int(self.node.attrs.get("group", 1))

    @property
    def inputs(self) -> int:
        first, second = map(int, self.weights.dims[:2])
        return second * self.groups if self.node.op_type == "Conv" else first

    @property
    def outputs(self) -> int:
        first, second = map(int, self.weights.dims[:2])
        return first if self.node.op_type == "Conv" else second * self.groups

    @property
    def kernel(self) -> list[int]:
        return [int(size) for size in self.weights.dims[2:]]

    @property
    def strides(self) -> list[int]:
        return list(self.node.attrs.get("strides", [1, 1]))

    @property
    def pads(self) -> list[int]:
        return list(self.node.attrs.get("pads", [0] * 4))

    @property
    def is_dilated(self) -> bool:
        return any(step != 1 for step in self.node.attrs.get("dilations", ()))

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.inputs == self.outputs

    @property
    def only_mixes_channels(self) -> bool:
        return self.groups == 1 and self.kernel == self.strides == [1, 1] and not any(self.pads)

    def new_weights(self, compute: Callable[[np.ndarray], np.ndarray], shape: Sequence[int]) -> Value:
        return self.weights.builder.computed(compute, [self.weights], FLOAT32, shape)

    def weights_for(self, channels: Sequence[int]) -> Value:
        """Those that an ungrouped Conv applies to some channels of its input."""
        return self.new_weights(lambda array: array[:, channels], [self.outputs, len(channels), *self.kernel])

    def over(self, x: Value, weights: Value, bias: Value | None, groups: int = 1) -> Value:
        """A Conv with the same windows."""
        return x.builder.Conv(x, weights, bias, **{**self.node.attrs, "group": groups})


def mix_channels(x: Value, weights: Value | np.ndarray, bias: Value | np.ndarray | None = None) -> Value:
    return x.builder.Conv(x, weights, bias, kernel_shape=[1, 1])


def scale_channels(x: Value, scale: np.ndarray, shift: np.ndarray | None = None) -> Value:
    """As a depthwise convolution, which needs no change of memory layout between two others."""
    return x.builder.Conv(x, scale.reshape(-1, 1, 1, 1), shift, kernel_shape=[1, 1], group=scale.size)
