"""Weights in 4 bits, with a scale for each block of 32 along the axis that a product sums over.

ONNX's own 4-bit type cannot be looked up in, so a tied embedding would be stored twice. Products are therefore
onnxruntime's `MatMulNBits`, and an embedding unpacks rows of the same bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from fluid_onnx.compress.layer_weights import LayerWeight
from fluid_onnx.compress.splicing import emit, keep, named, respell, take_over, widened
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT32, INT64, UINT8, DType
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.passes.prune import prune

BLOCK = 32
MIDDLE = 8  # the level that stands for 0
# Levels to try for a block's extreme. Past -8 it is clipped, and the others get finer steps.
_EXTREME_LEVELS = (-8.0, -7.2, -8.8)
_INT8_ARITHMETIC = 4  # of `accuracy_level`: the input is rounded to 8 bits, also by blocks. Only this is fast


class _Packed(NamedTuple):
    """A row for each column of the product, or each entry of the table."""

    pairs: Value  # uint8[rows, blocks, BLOCK / 2], the first of a pair in the low bits
    scales: Value  # float32[rows, blocks]
    length: int  # of a row, without the padding of its last block


def summed_axis(weight: LayerWeight) -> int | None:
    """The axis of the stored matrix for its blocks to run along. None unless all that reads it can agree on one."""
    if weight.stored.rank != 2:
        return None
    axes = {_axis_for(layer, weight.value) for layer in weight.layers}
    has_other_readers = any(reader not in weight.layers and reader.op_type != "Transpose" for reader in weight.readers)
    return axes.pop() if len(axes) == 1 and not has_other_readers else None


def _axis_for(layer: Node, matrix: Value) -> int | None:
    if layer.op_type == "Gather":
        is_plain = layer.input(0) is matrix and not layer.attrs.get("axis") and layer.outputs[0].shape is not None
        return 1 if is_plain else None
    if not is_linear(layer):
        return None
    axis = int(layer.attrs.get("transB", 0))
    if (transpose := layer.input(1).made_by("Transpose")) and transpose.input(0) is matrix:
        return 1 - axis
    return axis if layer.input(1) is matrix else None


def is_linear(layer: Node) -> bool:
    """Whether it is a product that is neither scaled nor of a transposed input."""
    is_scaled = layer.attrs.get("alpha", 1) != 1 or layer.attrs.get("beta", 1) != 1
    return layer.op_type in ("Gemm", "MatMul") and not is_scaled and not layer.attrs.get("transA")


def store_in_4_bits(graph: Graph, builder: ControlBuilder, weights: Collection[LayerWeight]) -> None:
    packed: dict[Node, _Packed] = {}
    for weight in weights:
        packed |= dict.fromkeys(weight.layers, _pack(weight))

    def spell(node: Node) -> None:
        if node not in packed:
            keep(node)
        elif node.op_type == "Gather":
            take_over(node.outputs[0], _looked_up(packed[node], node.input(1), builder))
        else:
            take_over(node.outputs[0], _product(packed[node], node))

    respell(graph, builder, spell)
    prune(graph)


def _product(weight: _Packed, layer: Node) -> Value:
    shape, bias = layer.outputs[0].shape, layer.optional(2)
    sizes = {"K": weight.length, "N": weight.scales.dims[0], "bits": 4, "block_size": BLOCK}
    inputs: list[Value | None] = [layer.input(0), weight.pairs, weight.scales]
    product = emit("MatMulNBits", inputs, FLOAT32, shape, **sizes, accuracy_level=_INT8_ARITHMETIC)
    assert product.node
    product.node.domain = "com.microsoft"
    return product if bias is None else emit("Add", [product, bias], FLOAT32, shape)


def _looked_up(table: _Packed, ids: Value, builder: ControlBuilder) -> Value:
    blocks = table.scales.dims[1]
    assert isinstance(blocks, int)
    pairs = emit("Gather", [table.pairs, ids], UINT8, (*ids.dims, blocks, BLOCK // 2))
    scales = emit("Gather", [table.scales, ids], FLOAT32, (*ids.dims, blocks))
    numbers = builder.unsqueeze(widened(pairs), [ids.rank + 2])
    high = builder.Floor(numbers * (1 / 16))
    levels = builder.concat([numbers - high * 16, high], ids.rank + 2) - MIDDLE
    padded = levels * builder.unsqueeze(scales, [ids.rank + 1, ids.rank + 2])
    sizes = builder.constant([0] * ids.rank + [blocks * BLOCK], INT64)
    rows = emit("Reshape", [padded, sizes], FLOAT32, (*ids.dims, blocks * BLOCK))
    return builder.slice(rows, [ids.rank], [0], [table.length]) if table.length % BLOCK else rows


def _pack(weight: LayerWeight) -> _Packed:
    stored, axis = weight.stored, summed_axis(weight)
    assert axis is not None
    length, rows = int(stored.dims[axis]), int(stored.dims[1 - axis])
    blocks = -(-length // BLOCK)

    def deferred(compute: Callable[[np.ndarray], np.ndarray], dtype: DType, shape: tuple[int, ...]) -> Value:
        def of_transposed() -> np.ndarray:
            result = np.empty(shape, dtype)
            for block, piece in enumerate(stored.blocks(BLOCK)):
                result[:, block : block + 1] = compute(piece.T)
            return result

        if axis == 1:
            return stored.builder.computed(compute, [stored], dtype, shape, by_rows=True)
        return stored.builder.computed(of_transposed, [], dtype, shape)

    pairs = named(deferred(_pairs, UINT8, (rows, blocks, BLOCK // 2)), stored, "levels")
    scales = named(deferred(_scales, FLOAT32, (rows, blocks)), stored, "scales")
    return _Packed(pairs, scales, length)


def _in_blocks(matrix: np.ndarray) -> np.ndarray:
    padded = np.pad(matrix.astype(FLOAT32), [(0, 0), (0, -matrix.shape[1] % BLOCK)])
    return np.ascontiguousarray(padded).reshape(len(matrix), -1, BLOCK)


def _levels(blocks: np.ndarray, scales: np.ndarray) -> np.ndarray:
    levels = np.rint(blocks / np.where(scales == 0, 1, scales)[..., np.newaxis])
    return np.asarray(np.clip(levels, -MIDDLE, MIDDLE - 1, out=levels))


def _best_scales(blocks: np.ndarray) -> np.ndarray:
    """Signed, so that each block's extreme gets the side that has one more level. The least squared error wins."""
    extremes = np.take_along_axis(blocks, np.abs(blocks).argmax(-1)[..., np.newaxis], -1)[..., 0]
    best, most_explained = np.zeros_like(extremes), np.zeros_like(extremes)
    for extreme_level in _EXTREME_LEVELS:
        levels = _levels(blocks, extremes / extreme_level)
        overlap = np.einsum("rbk,rbk->rb", blocks, levels)
        fitted = overlap / np.maximum(np.einsum("rbk,rbk->rb", levels, levels), 1)
        best = np.where(fitted * overlap >= most_explained, fitted, best)
        most_explained = np.maximum(fitted * overlap, most_explained)
    return best


def _scales(matrix: np.ndarray) -> np.ndarray:
    return _best_scales(_in_blocks(matrix))


def _pairs(matrix: np.ndarray) -> np.ndarray:
    blocks = _in_blocks(matrix)
    levels = (_levels(blocks, _best_scales(blocks)) + MIDDLE).astype(UINT8)
    return np.asarray(levels[..., ::2] | levels[..., 1::2] << 4)
