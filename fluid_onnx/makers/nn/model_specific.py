"""Layers that belong to one kind of model."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32, INT32
from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.nn.activations import softmax
from fluid_onnx.makers.nn.adaptive_pooling import lowest
from fluid_onnx.makers.nn.normalisation import batch_norm_op
from fluid_onnx.makers.nn.windows import pad_spatial
from fluid_onnx.makers.tensor.randomness import register_random, uniform
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.needs import FLOATS, IMAGES, Numbers

HIGHEST_PYRAMID = 16  # each level has four times the cells of the one before


@register("inplace_abn", ignores={"momentum", "MomentumTensor", "use_sync_bn"})
def inplace_abn_op(operator: Operator, scope: Scope) -> Value:
    x, activation, alpha = batch_norm_op(operator, scope), operator.attr("activation"), operator.attr("alpha")
    if activation not in ("", "identity", "elu", "leaky_relu"):
        raise UnsupportedError(f"the activation '{activation}' is unknown")
    if activation == "leaky_relu":
        return scope.LeakyRelu(x, alpha=alpha)
    return scope.Elu(x, alpha=alpha) if activation == "elu" else x


@register("spp", needs={"X": IMAGES, "pyramid_height": Numbers(above=0, most=HIGHEST_PYRAMID)})
def spp_op(operator: Operator, scope: Scope) -> Value:
    """Spatial pyramid pooling: over 1, 2x2, 4x4 and so on cells of one size, centred on the image."""
    x, kind = scope.input(operator, "X"), operator.attr("pooling_type")
    sizes = scope.dims(x)[2:]

    def pooled(image: Value, bins: int, op_type: str, filler: float = 0) -> Value:
        cell = [(size + (bins - 1)) // bins for size in sizes]
        spare = [length * bins - size for length, size in zip(cell, sizes, strict=True)]
        padded = pad_spatial(scope, image, ([(n + 1) // 2 for n in spare], [n // 2 for n in spare]), filler)
        cells = scope.reshape(padded, [*scope.dims(image)[:2], bins, cell[0], bins, cell[1]])
        return scope.reduce(op_type, cells, [3, 5])

    def level(bins: int) -> Value:
        if kind == "max":
            return pooled(x, bins, "ReduceMax", lowest(x))
        return pooled(x, bins, "ReduceSum") / pooled(scope.full([1, 1, *sizes], 1, x.dtype), bins, "ReduceSum")

    return scope.concat([scope.Flatten(level(2**height)) for height in range(operator.attr("pyramid_height"))], 1)


@register("cvm", ignores={"CVM"})
def cvm_op(operator: Operator, scope: Scope) -> Value:
    """The first two columns count shows and clicks. They become logarithms, or are dropped."""
    x = scope.input(operator, "X")
    rest = scope.slice(x, [1], [2], [TO_END])
    if not operator.attr("use_cvm"):
        return rest
    shows, clicks = scope.split(scope.Log(scope.slice(x, [1], [0], [2]) + 1), [1, 1], 1)
    return scope.concat([shows, clicks - shows, rest], 1)


@register("accuracy", ignores={"Out"})
def accuracy_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    guesses, labels = scope.inputs(operator, "Indices", "Label")
    rows = scope.dim(guesses, 0)
    correct = scope.reduce("ReduceSum", scope.cast(scope.Equal(guesses, scope.reshape(labels, [rows, 1])), INT32))
    total = scope.scalar(rows, INT32)
    share = scope.cast(correct, FLOAT32) / scope.maximum(scope.cast(total, FLOAT32), 1)
    results = {"Accuracy": share, "Correct": correct, "Total": total}
    return {slot: as_scalar_of_release(operator, scope, result, "Accuracy") for slot, result in results.items()}


@register_random("gumbel_softmax", needs={"X": FLOATS})
def gumbel_softmax_op(operator: Operator, scope: Scope) -> Value:
    x, axis = scope.input(operator, "X"), operator.attr("axis")
    noise = -scope.Log(-scope.Log(scope.maximum(uniform(scope, scope.dims(x), x.dtype), np.finfo(x.dtype).tiny)))
    soft = softmax(scope, (x + noise) / operator.attr("temperature"), axis)
    if not operator.attr("hard"):
        return soft
    after = [int(each == axis % x.rank) for each in range(x.rank)]
    padded = scope.pad(soft, [0] * x.rank, after)  # ArgMax stops on an empty axis
    places = scope.unsqueeze(scope.range(0, scope.dim(x, axis)), range(1, x.rank - axis % x.rank))
    return scope.cast(scope.Equal(scope.ArgMax(padded, axis=axis), places), x.dtype)
