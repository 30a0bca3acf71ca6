"""Folds batch norm, biases and scales into the convolution or matrix product beside them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fluid_onnx.graph.builder import FOLDED_IN_MEMORY
from fluid_onnx.graph.values import FLOAT16, SMALL, Deferred, Node, Value
from fluid_onnx.passes.patterns import is_part_of_fusable
from fluid_onnx.passes.rewriter import Rewriter, Rule

STEPS = ("Add", "Sub", "Mul", "Div", "BatchNormalization")
WIDEST = 1 << 20  # channels
LONGEST_CHAIN = 8  # steps; each node looks back over them, so a longer chain is folded piece by piece
MOST_CANCELLED = 16  # how much larger than their sum shifts may be: the last four bits


@dataclass(frozen=True)
class Affine:
    """`x * scale + shift`. Each is float64, and either one number or one for each place along `axis`."""

    x: Value
    scale: np.ndarray
    shift: np.ndarray
    axis: int | None
    peak: float = 0  # the largest shift between the steps that this stands for, on the scale of its result

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    @property
    def shifts(self) -> bool:
        return bool(self.shift.any())

    def runs_along(self, axis: int) -> bool:
        return self.axis in (None, axis % self.x.rank)

    def then(self, later: Affine) -> Affine | None:
        if None not in (self.axis, later.axis) and self.axis != later.axis:
            return None
        axis = later.axis if self.axis is None else self.axis
        carried = self.shift * later.scale
        shift, peak = carried + later.shift, max(np.abs(carried).max(initial=0), later.peak)
        return None if cancels(peak, shift) else _checked(Affine(self.x, self.scale * later.scale, shift, axis, peak))


def cancels(part: np.ndarray | float, total: np.ndarray) -> bool:
    """Whether a shift is mostly undone later. Paddle loses digits in between, and `x + big - big` rounds on purpose."""
    return bool(np.abs(part).max(initial=0) > MOST_CANCELLED * np.abs(total).max(initial=0))


def _checked(step: Affine) -> Affine | None:
    """Folding must not overflow where the steps one by one do not."""
    limit = np.sqrt(np.finfo(step.x.dtype).max)
    return step if (np.abs(step.scale) < limit).all() and (np.abs(step.shift) < limit).all() else None


def as_affine(node: Node) -> Affine | None:
    result = node.outputs[0]
    if result.dtype.kind != "f" or not result.shape or is_part_of_fusable(node):
        return None
    one, zero = np.ones(1), np.zeros(1)
    with np.errstate(all="ignore"):
        if node.op_type == "BatchNormalization":
            if not all(node.input(index).is_const for index in range(1, 5)):
                return None
            gain, bias, mean, variance = (node.input(index).load().astype(np.float64) for index in range(1, 5))
            scale = gain / np.sqrt(variance + node.attrs.get("epsilon", 1e-5))
            return _checked(Affine(node.input(0), scale, bias - mean * scale, 1))
        is_reversed = node.input(0).is_const
        x, other = (node.input(1), node.input(0)) if is_reversed else (node.input(0), node.input(1))
        if not other.is_const or x.shape != result.shape or (other.size or WIDEST) >= WIDEST:
            return None
        axes = [x.rank - other.rank + axis for axis, size in enumerate(other.dims) if size != 1]
        if len(axes) > 1 or (is_reversed and node.op_type == "Div"):
            return None
        numbers = other.load().astype(np.float64).reshape(-1)
        scale, shift = {
            "Add": (one, numbers),
            "Sub": (-one, numbers) if is_reversed else (one, -numbers),
            "Mul": (numbers, zero),
            "Div": (1 / numbers, zero),
        }[node.op_type]
        return _checked(Affine(x, scale, shift, axes[0] if axes else None))


def _earlier(value: Value, rewriter: Rewriter) -> Affine | None:
    node = rewriter.sole(value, *STEPS)
    return as_affine(node) if node else None


def chain_ending_in(step: Affine, rewriter: Rewriter) -> tuple[Affine, int]:
    """Take in the steps before this one; give the number of nodes too."""
    count = 1
    while count < LONGEST_CHAIN and (earlier := _earlier(step.x, rewriter)) and (merged := earlier.then(step)):
        step, count = merged, count + 1
    return step, count


def can_rescale(weights: Value, rewriter: Rewriter) -> bool:
    """A weight that something else reads too would be stored twice."""
    sources = weights.data.sources if isinstance(weights.data, Deferred) else ()
    is_tied = any(rewriter.uses(source) for source in sources if (source.size or 0) > SMALL)
    is_own = (rewriter.uses(weights) == 1 and not is_tied) or (weights.size or 0) <= SMALL
    return weights.is_const and is_own and weights.nbytes <= FOLDED_IN_MEMORY


def _rescaled(weights: Value, scale: np.ndarray, view: tuple[int, ...]) -> Value:
    """`weights`, seen in the shape `view`, times `scale`."""
    if (scale == 1).all():
        return weights
    factors = scale.astype(weights.dtype)
    return weights.builder.computed(lambda array: array.reshape(view) * factors, [weights], weights.dtype, weights.dims)


def bias_of(layer: Node) -> np.ndarray | None:
    bias = layer.optional(2)
    if bias is None:
        return np.zeros(1)
    return bias.load().astype(np.float64) if bias.is_const and bias.rank == 1 else None


def _fixed(weights: Value) -> list[int]:
    return [size for size in weights.dims if isinstance(size, int)]


def emit_layer(layer: Node, x: Value, weights: Value, bias: np.ndarray, channels: int, **attrs: Any) -> Value:
    builder, biases = x.builder, None
    if bias.any():
        biases = builder.constant(np.broadcast_to(bias, channels), weights.dtype)
        biases.hint = biases.hint or f"{weights.name or weights.hint or 'layer'}/bias"
    if layer.op_type != "MatMul":
        return builder.node(layer.op_type, [x, weights, biases], **{**layer.attrs, **attrs})[0]
    if biases is None:
        return builder.MatMul(x, weights)
    return builder.Gemm(x, weights, biases) if x.rank == 2 else builder.MatMul(x, weights) + biases


def is_plain_product(layer: Node) -> bool:
    weights = layer.input(1)
    return layer.input(0).shape is not None and len(weights.shape or ()) == 2 and not layer.attrs


def into_layer_before(node: Node, rewriter: Rewriter) -> Value | None:
    step = as_affine(node)
    is_exact = rewriter.is_exact(node.outputs[0])
    if step is None or (is_exact and step.scales and node.op_type != "BatchNormalization"):
        return None
    step, count = (step, 1) if is_exact else chain_ending_in(step, rewriter)
    layer = rewriter.sole(step.x, "Conv", "ConvTranspose", "Gemm", "MatMul")
    if layer is None or layer.input(1).size is None:
        return _shortened(step, count, node) if count > 1 else None
    x, weights, bias = layer.input(0), layer.input(1), bias_of(layer)
    is_product, sizes = layer.op_type in ("Gemm", "MatMul"), _fixed(weights)
    fits = step.runs_along(-1 if is_product else 1) and (not is_product or is_plain_product(layer))
    if bias is None or not fits or (step.scales and not can_rescale(weights, rewriter)):
        return _shortened(step, count, node) if count > 1 else None
    if cancels(bias * step.scale, bias * step.scale + step.shift):
        return None
    if layer.op_type == "MatMul" and x.rank != 2 and not step.scales and count == 1:
        return None  # a product and its bias: already as short as it gets
    groups = layer.attrs.get("group", 1)
    channels = sizes[0] if layer.op_type == "Conv" else sizes[1] * groups
    scale = np.broadcast_to(step.scale, channels)
    if layer.op_type == "Conv":
        weights = _rescaled(weights, scale.reshape(-1, 1), (channels, -1))
    else:
        weights = _rescaled(weights, scale.reshape(groups, 1, -1, 1), (groups, sizes[0] // groups, sizes[1], -1))
    return emit_layer(layer, x, weights, bias * step.scale + step.shift, channels)


def _shortened(step: Affine, count: int, like: Node) -> Value | None:
    """The same steps in fewer nodes, if that is possible without cancelling digits that the original keeps."""
    x = step.x
    builder, shape = x.builder, [-1] + [1] * (x.rank - 1 - step.axis) if step.axis is not None else []
    if x.dtype == FLOAT16:  # its rounding is so coarse that models rely on it
        return None
    if step.scales + step.shifts >= count or (step.shifts and not _scales_first(like, count)):
        return None
    scale, shift = (numbers.reshape(shape if numbers.size > 1 else []) for numbers in (step.scale, step.shift))
    return x * builder.constant(scale, x.dtype) + builder.constant(shift, x.dtype)


def _scales_first(node: Node, count: int) -> bool:
    """Whether the chain of that many steps starts with a scale. One that starts by centring x keeps more digits so."""
    for _ in range(count - 1):
        node = next(value.node for value in node.inputs if value is not None and value.node)
    return node.op_type in ("Mul", "Div", "BatchNormalization")


def into_layer_after(layer: Node, rewriter: Rewriter) -> Value | None:
    step, weights, bias = _earlier(layer.input(0), rewriter), layer.input(1), bias_of(layer)
    is_product = layer.op_type != "Conv"
    if step is None or bias is None or not can_rescale(weights, rewriter) or rewriter.is_exact(layer.outputs[0]):
        return None
    step, count = chain_ending_in(step, rewriter)
    if not step.runs_along(-1 if is_product else 1) or (is_product and not is_plain_product(layer)):
        return None
    builder, x, sizes, groups = rewriter.builder, step.x, _fixed(weights), layer.attrs.get("group", 1)
    channels, width = (sizes[1], sizes[0]) if is_product else (sizes[0], sizes[1] * groups)
    view = (width, channels) if is_product else (groups, channels // groups, width // groups, -1)
    scale, shift = (
        np.broadcast_to(numbers, width).reshape((-1, 1) if is_product else (groups, 1, -1, 1))
        for numbers in (step.scale, step.shift)
    )
    with np.errstate(all="ignore"):
        offset = step.shift / step.scale
    # Padding is not shifted. And a large shift may be there to centre the input, which keeps digits.
    is_padded = any(layer.attrs.get("pads", ())) or "auto_pad" in layer.attrs
    if step.shifts and (is_padded or not (np.abs(offset) < 16).all() or layer.op_type == "MatMul"):
        if count == 1 or not step.scales or not (np.abs(offset) < 1e4).all():
            return None
        shape = [-1] + [1] * (x.rank - 1 - step.axis) if step.axis is not None and offset.size > 1 else []
        x = x + builder.constant(offset.reshape(shape), x.dtype)
    elif step.shifts:
        moved = weights.load().reshape(view) * shift
        bias = bias + (moved.sum(0) if is_product else moved.sum((2, 3)).reshape(-1))
    return emit_layer(layer, x, _rescaled(weights, scale, view), bias, channels)


def padding_into_convolution(layer: Node, rewriter: Rewriter) -> Value | None:
    pad = rewriter.sole(layer.input(0), "Pad")
    widths = pad.integers("pads", 1) if pad and len(pad.inputs) == 2 and not pad.attrs else None
    if pad is None or widths is None or min(widths) < 0 or "auto_pad" in layer.attrs:
        return None
    before, after = widths[: len(widths) // 2], widths[len(widths) // 2 :]
    if any(before[:2] + after[:2]):
        return None
    extra = before[2:] + after[2:]
    pads = [own + more for own, more in zip(layer.attrs.get("pads", [0] * len(extra)), extra, strict=True)]
    return rewriter.builder.Conv(pad.input(0), *layer.inputs[1:], **{**layer.attrs, "pads": pads})


RULES: list[tuple[tuple[str, ...], Rule]] = [
    (STEPS, into_layer_before),
    (("Conv", "Gemm", "MatMul"), into_layer_after),
    (("Conv",), padding_into_convolution),
]
