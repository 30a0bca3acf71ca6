"""Arranges a quantised model so that onnxruntime uses integer kernels where they are exact, and only there.

Left to itself, onnxruntime rounds the bias, the float weights or the float input of a layer that is quantised in
part, and merges two roundings in a row into one. None of its patterns looks through a Sum.
"""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32, INT8, INT32, UINT8
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.rewriter import Rewriter, Rules

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
RESHAPES = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
SEEN_THROUGH = (*RESHAPES, "Clip", "MaxPool", "Relu", "Slice")


def _source(value: Value, *op_types: str) -> Node | None:
    """The node of these types that onnxruntime might take `value` to come straight from."""
    while node := value.made_by(*SEEN_THROUGH):
        value = node.input(0)
    return value.made_by(*op_types)


def reads_levels(layer: Node) -> bool:
    return _source(layer.input(0), "DequantizeLinear") is not None


def _steps(value: Value) -> np.ndarray | None:
    node = value.made_by("DequantizeLinear")
    return node.input(1).load() if node and node.input(1).is_const else None


def reshape_before_rounding(node: Node, rewriter: Rewriter) -> Value | None:
    """A layer gets an integer kernel only if it reads a pair of QuantizeLinear and DequantizeLinear directly."""
    source = node.input(0).made_by("DequantizeLinear")
    if source is None or source.input(1).shape != () or not {*LAYERS, *RESHAPES} & {*rewriter.read_by(node.outputs[0])}:
        return None
    builder, rounding = rewriter.builder, source.input(0).made_by("QuantizeLinear")
    if rounding is None or rounding.input(1).shape != ():
        return None
    moved = _like(node, rounding.input(0), *node.inputs[1:])
    return builder.DequantizeLinear(builder.QuantizeLinear(moved, *rounding.inputs[1:]), *source.inputs[1:])


def keep_pair_in_place(node: Node, rewriter: Rewriter) -> Value | None:
    """onnxruntime copies a pair to beyond such a node, and from opset 21 cannot load the graph that it makes."""
    builder, source = rewriter.builder, node.input(0).made_by("DequantizeLinear")
    if builder.opset < 21 or source is None or source.input(0).is_const:
        return None
    return _like(node, builder.Sum(node.input(0), 0), *node.inputs[1:])


def keep_product_exact(layer: Node, rewriter: Rewriter) -> Value | None:
    builder, x, weights, bias = rewriter.builder, layer.input(0), layer.input(1), layer.optional(2)
    source = weights.made_by("DequantizeLinear")
    if source and source.input(0).is_const and _steps(x) is None:
        # Only the weights are quantised. Spelt so, they become floats once, when the model is loaded.
        steps = source.input(1).load().reshape([-1] + [1] * (weights.rank - 1 - source.attrs.get("axis", 0)))
        weights = _as_floats(source.input(0)) * steps
    elif not _source(x, "DequantizeLinear"):
        return None
    elif source and bias is None:
        return _like(layer, x, _unsigned(weights))
    if bias is None or layer.attrs:
        return builder.Sum(_like(layer, x, _unsigned(weights), bias), 0)
    return builder.Sum(builder.MatMul(x, _unsigned(weights)), bias)


def keep_convolution_exact(layer: Node, rewriter: Rewriter) -> Value | None:
    builder, x, weights, bias = rewriter.builder, layer.input(0), layer.input(1), layer.optional(2)
    if not _source(x, "DequantizeLinear"):
        return None
    whole = None if bias is None else _as_levels(bias, x, weights)
    if whole is not None or (bias is None and weights.made_by("DequantizeLinear")):
        may_be_rounded = {"QuantizeLinear", *SEEN_THROUGH} & {*rewriter.read_by(layer.outputs[0])}
        return _like(layer, x, _unsigned(weights) if may_be_rounded else weights, whole)
    offsets = 0 if bias is None else builder.reshape(bias, [-1] + [1] * (weights.rank - 2))
    return builder.Sum(_like(layer, x, weights), offsets)


def _like(node: Node, *inputs: Value | None) -> Value:
    return node.outputs[0].builder.node(node.op_type, inputs, **node.attrs)[0]


def _as_levels(bias: Value, x: Value, weights: Value) -> Value | None:
    """A bias as int32 levels of the product's own step, if it lies on them already."""
    first, second = _steps(x), _steps(weights)
    if first is None or second is None or not bias.is_const or first.ndim or second.size not in (1, bias.size):
        return None
    steps = first * second
    with np.errstate(all="ignore"):
        levels = np.rint(bias.load() / steps)
    if not (np.abs(levels) < 2**30).all() or not np.allclose(levels * steps, bias.load(), rtol=1e-6, atol=0):
        return None
    whole = bias.builder.constant(levels, INT32)
    return bias.builder.DequantizeLinear(whole, steps, axis=0 if steps.ndim else None)


def _unsigned(factor: Value) -> Value:
    """The second factor of an integer kernel, from levels that are 128 higher.

    With a signed one, x86 processors without VNNI add pairs of products in 16 bits, which saturate.
    """
    builder, node, source = factor.builder, factor.node, _source(factor, "DequantizeLinear")
    if node is None or source is None or source.input(0).dtype != INT8:
        return factor
    if node is not source:
        return _like(node, _unsigned(node.input(0)), *node.inputs[1:])

    def with_middle(steps: Value) -> tuple[Value, Value]:
        return steps, builder.constant(np.full(steps.load().shape, 128, UINT8))

    if rounding := node.input(0).made_by("QuantizeLinear"):
        levels = builder.QuantizeLinear(rounding.input(0), *with_middle(rounding.input(1)), **rounding.attrs)
    else:  # the file keeps Paddle's int8, and the runtime moves it when it loads the model
        levels = builder.QuantizeLinear(_as_floats(node.input(0)), *with_middle(builder.constant(1.0)))
    return builder.DequantizeLinear(levels, *with_middle(node.input(1)), **node.attrs)


def _as_floats(levels: Value) -> Value:
    """A Cast that is not folded, so that the file keeps the narrow type."""
    return levels.builder.append(Node("Cast", [levels], {"to": FLOAT32}), [(FLOAT32, levels.shape, False)])[0]


def keep_bias_apart(addition: Node, rewriter: Rewriter) -> Value | None:
    """onnxruntime would make a Gemm of a product and its bias, and that has no exact integer kernel."""
    for term in (addition.input(0), addition.input(1)):
        if (product := term.made_by("MatMul")) and product.input(1).made_by("DequantizeLinear"):
            return rewriter.builder.Sum(*addition.inputs)
    return None


def keep_rounding_apart(node: Node, rewriter: Rewriter) -> Value | None:
    """Two roundings in a row would be merged, and a softmax between two would be approximated."""
    source = _source(node.input(0), "DequantizeLinear", "Softmax")
    if source is None or source.optional(1) is node.input(1):
        return None
    return rewriter.builder.QuantizeLinear(rewriter.builder.Sum(node.input(0), 0), *node.inputs[1:], **node.attrs)


RULES: Rules = [
    (RESHAPES, reshape_before_rounding),
    ((*RESHAPES, "MaxPool", "Slice"), keep_pair_in_place),
    (("Gemm", "MatMul"), keep_product_exact),
    (("Conv", "ConvTranspose"), keep_convolution_exact),
    (("Add",), keep_bias_apart),
    (("QuantizeLinear",), keep_rounding_apart),
]
