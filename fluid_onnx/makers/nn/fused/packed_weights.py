"""A linear layer whose weights `paddle.nn.quant.weight_quantize` has packed for CUDA's kernels."""

from __future__ import annotations

from functools import partial

import numpy as np

from fluid_onnx.errors import ModelError
from fluid_onnx.graph.element_types import INT8
from fluid_onnx.makers.common import BY_FORMULA
from fluid_onnx.makers.nn.fused.fusing import plus, with_all_digits
from fluid_onnx.ops import Operator, Scope, Tensors, UnsupportedError, Value, register

BITS = {"int8": 8, "int4": 4}
ROW_MAJOR_ARCH = 70
TILED_ARCHS = (75, 80, 86, 89, 90)
TILE = 64  # rows


def _unpacked(packed: np.ndarray, *, bits: int, is_tiled: bool) -> np.ndarray:
    """The levels, as [inputs, outputs]. Packed, they are declared as [outputs * bits / 8, inputs]."""
    rows, per_word = packed.shape[1], 32 // bits
    raised = packed.view(np.uint8).reshape(-1)  # each level is raised by half its range
    if bits == 4:
        raised = np.stack([raised & 15, raised >> 4], -1)
    levels = (raised - np.uint8(2 ** (bits - 1))).view(INT8)
    # A word holds its even elements, and then its odd ones.
    levels = levels.reshape(-1, 2, per_word // 2).swapaxes(1, 2)
    if not is_tiled:
        return levels.reshape(rows, -1)
    # A few columns take turns, a tile of rows at a time.
    columns = levels.reshape(-1, rows // TILE, 16 // bits, TILE).swapaxes(1, 2).reshape(-1, rows)
    # Within a tile, pairs of rows are dealt out to four threads.
    return columns.reshape(len(columns), -1, 4, per_word // 2, 2).swapaxes(2, 3).reshape(-1, rows).T


@register(
    "weight_only_linear",
    limits=f"CUDA's layouts; a weight of 4 bits takes 8 in the file; {BY_FORMULA}",
    needs={"weight": Tensors(rank=2, is_fixed=True)},
)
def weight_only_linear_op(operator: Operator, scope: Scope) -> Value:
    given, packed, scales = scope.inputs(operator, "x", "weight", "weight_scale")
    kind, arch, group = operator.attr("weight_dtype"), operator.attr("arch"), operator.attr("group_size")
    if kind not in BITS or arch not in (ROW_MAJOR_ARCH, *TILED_ARCHS):
        raise UnsupportedError(f"the layout of {kind} weights for the architecture {arch} is unknown")
    if not packed.is_const or packed.dtype != INT8:
        raise UnsupportedError("its weight is not a stored int8 tensor. Quantise it before saving the model")
    rows, columns = int(packed.dims[1]), int(packed.dims[0]) * 8 // BITS[kind]
    if rows % TILE or columns % 16 or not rows * columns:
        raise ModelError(f"its weight, for {rows} inputs and {columns} outputs, does not fill whole tiles")
    unpack = partial(_unpacked, bits=BITS[kind], is_tiled=arch != ROW_MAJOR_ARCH)
    x = with_all_digits(scope, given)
    levels = scope.cast(scope.computed(unpack, [packed], INT8, [rows, columns]), x.dtype)
    scales = scope.cast(scales, x.dtype)
    if group > 0:
        scales = scope.Gather(scales, np.arange(rows) // group)
    return scope.cast(plus(scope, scope.MatMul(x, levels * scales), scope.optional(operator, "bias")), given.dtype)
