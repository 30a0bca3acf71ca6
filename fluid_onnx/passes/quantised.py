"""Arranges a quantised model so that onnxruntime uses integer kernels where they are exact, and only there.

Left to itself, onnxruntime rounds the bias, the float weights or the float input of a layer that is quantised in
part, and merges two roundings in a row into one. None of its patterns looks through a Sum.
"""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.values import FLOAT32, INT32, Node, Value
from fluid_onnx.passes.rewriter import Rewriter, Rule

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
RESHAPES = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
SEEN_THROUGH = (*RESHAPES, "Clip", "MaxPool", "Relu", "Slice")


def _source(value: Value, *op_types: str) -> Node | None:
    """The node of these types that onnxruntime might take `value` to come straight from."""
    while node := value.made_by(*SEEN_THROUGH):
        value = node.input(0)
    return value.made_by(*op_types)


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
    moved = builder.node(node.op_type, [rounding.input(0), *node.inputs[1:]], **node.attrs)[0]
    return builder.DequantizeLinear(builder.QuantizeLinear(moved, *rounding.inputs[1:]), *source.inputs[1:])


def keep_pair_in_place(node: Node, rewriter: Rewriter) -> Value | None:
    """onnxruntime copies a pair to beyond such a node, and from opset 21 cannot load the graph that it makes."""
    builder, source = rewriter.builder, node.input(0).made_by("DequantizeLinear")
    if builder.opset < 21 or source is None or source.input(0).is_const:
        return None
    return builder.node(node.op_type, [builder.Sum(node.input(0), 0), *node.inputs[1:]], **node.attrs)[0]


def keep_layer_exact(layer: Node, rewriter: Rewriter) -> Value | None:
    builder, x, weights, bias = rewriter.builder, layer.input(0), layer.input(1), layer.optional(2)
    is_product, source = layer.op_type in ("Gemm", "MatMul"), weights.made_by("DequantizeLinear")
    if is_product and source and source.input(0).is_const and _steps(x) is None:
        # Only the weights are quantised. Spelt so, they become floats once, when the model is loaded.
        levels = builder.append(Node("Cast", [source.input(0)], {"to": FLOAT32}), [(FLOAT32, weights.shape, False)])[0]
        weights = levels * source.input(1).load().reshape([-1] + [1] * (weights.rank - 1 - source.attrs.get("axis", 0)))
    elif not _source(x, "DequantizeLinear") or (source and bias is None):
        return None
    if not is_product and bias is not None and (whole := _as_levels(bias, x, weights)) is not None:
        return builder.node(layer.op_type, [x, weights, whole], **layer.attrs)[0]
    if bias is None or (is_product and layer.attrs):
        return builder.Sum(builder.node(layer.op_type, [x, weights, bias], **layer.attrs)[0], 0)
    if is_product:
        return builder.Sum(builder.MatMul(x, weights), bias)
    product = builder.node(layer.op_type, [x, weights], **layer.attrs)[0]
    return builder.Sum(product, builder.reshape(bias, [-1] + [1] * (weights.rank - 2)))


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


RULES: list[tuple[tuple[str, ...], Rule]] = [
    (RESHAPES, reshape_before_rounding),
    ((*RESHAPES, "MaxPool", "Slice"), keep_pair_in_place),
    (LAYERS, keep_layer_exact),
    (("Add",), keep_bias_apart),
    (("QuantizeLinear",), keep_rounding_apart),
]
