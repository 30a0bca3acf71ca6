"""Folds batch norm, biases and scales into the convolution or matrix product beside them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fluid_onnx.graph.element_types import FLOAT16
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.layer_parts import bias_of, can_rescale, emit_layer, is_plain_product
from fluid_onnx.passes.rewriter import Rewriter, Rules
from fluid_onnx.passes.steps import CHANNEL_AXIS, STEPS, Affine, as_affine, cancels, chain_ending_in, step_before

# An offset is a shift of the input, before it is scaled. A large one may be there to centre it, which keeps digits.
LARGEST_OFFSET_IN_BIAS = 16
LARGEST_OFFSET = 1e4


@dataclass(frozen=True)
class _Layer:
    """A convolution or a product, whose weights have fixed sizes and whose bias is a constant."""

    node: Node
    bias: np.ndarray

    @classmethod
    def of(cls, node: Node | None) -> _Layer | None:
        bias = None if node is None or node.input(1).size is None else bias_of(node)
        return None if node is None or bias is None else cls(node, bias)

    @property
    def weights(self) -> Value:
        return self.node.input(1)

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in self.weights.dims]

    @property
    def groups(self) -> int:
        return int(self.node.attrs.get("group", 1))

    @property
    def is_product(self) -> bool:
        return self.node.op_type in ("Gemm", "MatMul")

    @property
    def channels(self) -> int:
        """Of its result. Only a Conv has them on its weights' first axis."""
        return self.sizes[0] if self.node.op_type == "Conv" else self.sizes[1] * self.groups

    @property
    def is_padded(self) -> bool:
        return any(self.node.attrs.get("pads", ())) or "auto_pad" in self.node.attrs

    def has_channels_of(self, step: Affine) -> bool:
        if self.is_product:
            return step.runs_along(-1) and is_plain_product(self.node)
        return step.runs_along(CHANNEL_AXIS)

    def rescaled(self, scale: np.ndarray, view: tuple[int, ...]) -> Value:
        """Its weights, seen in the shape `view`, times `scale`."""
        weights = self.weights
        if (scale == 1).all():
            return weights
        factors = scale.astype(weights.dtype)
        return weights.builder.computed(
            lambda array: array.reshape(view) * factors, [weights], weights.dtype, weights.dims
        )

    def rescaled_by_rows(self, scale: np.ndarray) -> Value:
        """Its weights, times a number for each place on their first axis. They are written a few rows at a time."""
        weights = self.weights
        if (scale == 1).all():
            return weights
        factors = weights.builder.constant(scale.reshape(-1, *[1] * (weights.rank - 1)), weights.dtype)
        return weights.builder.computed(np.multiply, [weights, factors], weights.dtype, weights.dims, by_rows=True)


def into_layer_before(node: Node, rewriter: Rewriter) -> Value | None:
    """Steps after a layer, as a change of its weights and bias. Failing that, the same steps in fewer nodes."""
    step = as_affine(node)
    if step is None:
        return None
    if not rewriter.is_exact(node.outputs[0]):
        step = chain_ending_in(step, rewriter)
    elif step.scales and node.op_type != "BatchNormalization":
        return None
    layer = _Layer.of(rewriter.sole(step.x, "Conv", "ConvTranspose", "Gemm", "MatMul"))
    if layer is None or not layer.has_channels_of(step):
        return _shortened(step)
    if step.scales and not can_rescale(layer.weights, rewriter):
        return _shortened(step)
    scaled_bias = layer.bias * step.scale
    bias = scaled_bias + step.shift
    if cancels(scaled_bias, bias) or _is_product_and_its_bias(layer, step):
        return None
    return emit_layer(layer.node, layer.node.input(0), _with_scaled_results(layer, step.scale), bias, layer.channels)


def _is_product_and_its_bias(layer: _Layer, step: Affine) -> bool:
    """Unless a Gemm can take both, that is as short as it gets."""
    is_lone_shift = len(step.nodes) == 1 and not step.scales
    return is_lone_shift and layer.node.op_type == "MatMul" and layer.node.input(0).rank != 2


def _with_scaled_results(layer: _Layer, scale: np.ndarray) -> Value:
    scale = np.broadcast_to(scale, layer.channels)
    if layer.node.op_type == "Conv":
        return layer.rescaled_by_rows(scale)
    rows, columns = layer.sizes[:2]
    return layer.rescaled(scale.reshape(layer.groups, 1, -1, 1), (layer.groups, rows // layer.groups, columns, -1))


def _shortened(step: Affine) -> Value | None:
    needed_nodes = max(step.scales + step.shifts, 1)
    if len(step.nodes) <= needed_nodes:
        return None
    if step.x.dtype == FLOAT16:  # its rounding is so coarse that models rely on it
        return None
    if step.shifts and step.nodes[0].op_type in ("Add", "Sub"):  # centring x first keeps more digits
        return None
    return step.x * step.constant(step.scale) + step.constant(step.shift)


def into_layer_after(node: Node, rewriter: Rewriter) -> Value | None:
    """Steps before a layer, as a change of its weights and, where the shift can move too, of its bias."""
    step = step_before(node.input(0), rewriter)
    layer = _Layer.of(node)
    if step is None or layer is None:
        return None
    if not can_rescale(layer.weights, rewriter) or rewriter.is_exact(node.outputs[0]):
        return None
    step = chain_ending_in(step, rewriter)
    if not layer.has_channels_of(step):
        return None
    with np.errstate(all="ignore"):
        offset = step.shift / step.scale
    x = step.x
    bias = layer.bias
    if step.shifts and _bias_can_take(layer, offset):
        bias = bias + _response(layer, step.shift)
    elif step.shifts:
        if len(step.nodes) == 1 or not step.scales or not (np.abs(offset) < LARGEST_OFFSET).all():
            return None
        x = x + step.constant(offset)
    weights = layer.rescaled(_along_inputs(layer, step.scale), _view_by_inputs(layer))
    return emit_layer(node, x, weights, bias, layer.channels)


def _bias_can_take(layer: _Layer, offset: np.ndarray) -> bool:
    """Padding is not shifted, and a MatMul has no bias."""
    is_small = bool((np.abs(offset) < LARGEST_OFFSET_IN_BIAS).all())
    return is_small and not layer.is_padded and layer.node.op_type != "MatMul"


def _view_by_inputs(layer: _Layer) -> tuple[int, ...]:
    """A shape for the weights in which the input's channels have an axis to themselves."""
    if layer.is_product:
        return tuple(layer.sizes)
    return layer.groups, layer.channels // layer.groups, layer.sizes[1], -1


def _along_inputs(layer: _Layer, numbers: np.ndarray) -> np.ndarray:
    """A number for each channel of the input, laid out to broadcast with that view."""
    if layer.is_product:
        return np.broadcast_to(numbers, layer.sizes[0]).reshape(-1, 1)
    return np.broadcast_to(numbers, layer.sizes[1] * layer.groups).reshape(layer.groups, 1, -1, 1)


def _response(layer: _Layer, shift: np.ndarray) -> np.ndarray:
    """What each channel of the result gains when the input is shifted."""
    terms = layer.weights.load().reshape(_view_by_inputs(layer)) * _along_inputs(layer, shift)
    return np.asarray(terms.sum(0) if layer.is_product else terms.sum((2, 3)).reshape(-1))


def padding_into_convolution(layer: Node, rewriter: Rewriter) -> Value | None:
    pad = rewriter.sole(layer.input(0), "Pad")
    if pad is None or len(pad.inputs) > 2 or pad.attrs:  # it must pad with zeros
        return None
    widths = pad.integers("pads", 1)
    if widths is None or min(widths) < 0 or "auto_pad" in layer.attrs:
        return None
    rank = len(widths) // 2
    before = widths[:rank]
    after = widths[rank:]
    if any(before[:2] + after[:2]):  # the batch or the channels
        return None
    extra = before[2:] + after[2:]
    own = layer.attrs.get("pads", [0] * len(extra))
    pads = [first + second for first, second in zip(own, extra, strict=True)]
    return rewriter.builder.Conv(pad.input(0), *layer.inputs[1:], **{**layer.attrs, "pads": pads})


RULES: Rules = [
    (STEPS, into_layer_before),
    (("Conv", "Gemm", "MatMul"), into_layer_after),
    (("Conv",), padding_into_convolution),
]
