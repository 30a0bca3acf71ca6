"""ONNX operators in NumPy, for nodes whose inputs are all constant.

Each takes the node's inputs by position and its attributes by name. What is an attribute in early opsets and an
input in later ones has the same name in both.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fluid_onnx.graph.element_types import is_bfloat16, is_float, is_integer, is_signed_integer
from fluid_onnx.graph.folding_layers import HANDLED, LAYER_FOLDS
from fluid_onnx.graph.protos import DTYPES

Array = np.ndarray
Fold = Callable[..., Any]


def _axes(axes: Any) -> tuple[int, ...] | None:
    return None if axes is None else tuple(int(axis) for axis in np.reshape(axes, -1))


def _divide(x: Array, y: Array) -> Array:
    return x / y if is_float(x.dtype) else (x - np.fmod(x, y)) // y


def _reshape(x: Array, shape: Array, allowzero: int = 0) -> Array:
    return x.reshape([x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(shape)])


def _slice(x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None) -> Array:
    index = [slice(None)] * x.ndim
    for place, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        axis, step = place if axes is None else axes[place], 1 if steps is None else int(steps[place])
        index[axis] = slice(max(start, -x.shape[axis]), end, step)  # going back, ONNX clamps the start to 0
    return x[tuple(index)]


def _split(x: Array, split: Any = None, axis: int = 0, num_outputs: int | None = None) -> list[Array]:
    if split is None:
        assert num_outputs
        split = [-(-x.shape[axis] // num_outputs)] * num_outputs
    return np.split(x, np.cumsum(split)[:-1], axis)


def _pad(x: Array, pads: Array, value: Any = None, axes: Any = None, mode: str = "constant") -> Array:
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[list(_axes(axes) or range(x.ndim))] = pads.reshape(2, -1).T
    x = x[tuple(slice(max(-a, 0), size - max(-b, 0)) for (a, b), size in zip(widths, x.shape, strict=True))]
    options: dict[str, Any] = {"mode": mode}
    if mode == "constant" and value is not None:
        options["constant_values"] = value.item()
    return np.pad(x, np.maximum(widths, 0), **options)


def _reduction(function: Fold) -> Fold:
    def fold(x: Array, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        chosen = _axes(axes) or (() if noop_with_empty_axes else None)
        return function(x, axis=chosen, keepdims=bool(keepdims))

    return fold


def _limits(x: Array) -> tuple[Any, Any]:
    """The maximum and the minimum of no elements."""
    if is_integer(x.dtype):
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (-np.inf, np.inf) if is_float(x.dtype) else (False, True)


def _arg_extreme(function: Fold) -> Fold:
    def fold(x: Array, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        found = function(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - found if select_last_index else found

    return fold


def _cumsum(x: Array, axis: Array, exclusive: int = 0, reverse: int = 0) -> Array:
    rows = np.moveaxis(x, axis.item(), 0)[:: -1 if reverse else 1]
    sums = np.cumsum(rows, 0)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, axis.item())


def _softmax(x: Array, axis: int = -1) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def _gemm(
    a: Array, b: Array, c: Any = None, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Any:
    return alpha * ((a.T if transA else a) @ (b.T if transB else b)) + (0 if c is None else beta * c)


def _gather_elements(x: Array, indices: Array, axis: int = 0) -> Array:
    index: list[Any] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return np.asarray(x[tuple(index)])


def _gather_nd(x: Array, indices: Array, batch_dims: int = 0) -> Array:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return np.asarray(x[(*batch, *np.moveaxis(indices, -1, 0))])


_SCATTERS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _scatter(x: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    result = x.copy()
    if reduction == "none":
        result[index] = updates
    else:
        _SCATTERS[reduction].at(result, index, updates)
    return result


def _scatter_elements(x: Array, indices: Array, updates: Array, axis: int = 0, reduction: str = "none") -> Array:
    index: list[Any] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return _scatter(x, tuple(index), updates, reduction)


def _top_k(x: Array, k: Array, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Array]:
    if largest:  # ties keep their order, and no value is negated
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    order = np.take(order, np.arange(k.item()), axis)
    return [np.take_along_axis(x, order, axis), order]


def _range(start: Array, limit: Array, delta: Array) -> Array:
    return np.asarray(start + delta * np.arange(range_length(start, limit, delta), dtype=start.dtype))


def range_length(start: Array, limit: Array, delta: Array) -> int:
    return (
        max(int(-((start.item() - limit.item()) // delta.item())), 0)
        if is_signed_integer(start.dtype)
        else (max(math.ceil((limit.item() - start.item()) / delta.item()), 0))
    )


def _clip(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def fold_for(op_type: str, attrs: dict[str, Any], results: int) -> Fold | None:
    if op_type == "Cast" and isinstance(attrs["to"], np.dtype) and is_bfloat16(attrs["to"]):
        return None  # such a constant can be copied into a file, but NumPy cannot write one
    if op_type not in LAYER_FOLDS:
        return FOLDS.get(op_type)
    is_handled = all(attrs[name] in HANDLED[name] for name in attrs.keys() & HANDLED.keys()) and "axes" not in attrs
    return LAYER_FOLDS[op_type] if is_handled and results == 1 else None


FOLDS: dict[str, Fold] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Add": np.add,
    "And": np.logical_and,
    "ArgMax": _arg_extreme(np.argmax),
    "ArgMin": _arg_extreme(np.argmin),
    "Asin": np.arcsin,
    "Atan": np.arctan,
    "Cast": lambda x, to: x.astype(to if isinstance(to, np.dtype) else DTYPES[to]),
    "Ceil": np.ceil,
    "Clip": _clip,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "ConstantOfShape": lambda shape, value=0: np.full(shape, np.reshape(value, ())),
    "Cos": np.cos,
    "Cosh": np.cosh,
    "CumSum": _cumsum,
    "Div": _divide,
    "Einsum": lambda *operands, equation: np.einsum(equation, *operands),
    "Equal": np.equal,
    "Erf": np.vectorize(math.erf, otypes=[np.float64]),
    "Exp": np.exp,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),
    "Floor": np.floor,
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Gemm": _gemm,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsInf": lambda x, detect_negative=1, detect_positive=1: (
        np.isinf(x) & np.where(x < 0, detect_negative != 0, detect_positive != 0)
    ),
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "MatMul": np.matmul,
    "Max": lambda *operands: reduce(np.maximum, operands),
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Mod": lambda x, y, fmod=0: np.fmod(x, y) if fmod else np.mod(x, y),
    "Mul": np.multiply,
    "Neg": np.negative,
    "NonZero": lambda x: np.stack(np.nonzero(x)),
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pad": _pad,
    "Pow": lambda x, y: np.power(x, y) if is_float(x.dtype) or (y >= 0).all() else np.power(x, y.astype(float)),
    "Range": _range,
    "Reciprocal": np.reciprocal,
    "ReduceL1": _reduction(lambda x, **options: np.sum(np.abs(x), **options)),
    "ReduceL2": _reduction(lambda x, **options: np.sqrt(np.sum(np.square(x), **options))),
    "ReduceLogSumExp": _reduction(np.logaddexp.reduce),
    "ReduceMax": _reduction(lambda x, **options: np.max(x, initial=_limits(x)[0], **options)),
    "ReduceMean": _reduction(np.mean),
    "ReduceMin": _reduction(lambda x, **options: np.min(x, initial=_limits(x)[1], **options)),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "ReduceSumSquare": _reduction(lambda x, **options: np.sum(np.square(x), **options)),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": _reshape,
    "Round": np.rint,
    "ScatterElements": _scatter_elements,
    "ScatterND": lambda x, at, updates, reduction="none": _scatter(x, (*np.moveaxis(at, -1, 0),), updates, reduction),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Slice": _slice,
    "Softmax": _softmax,  # before opset 13 only along the last axis, which is all that `softmax` emits
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Split": _split,
    "Sqrt": np.sqrt,
    "Squeeze": lambda x, axes=None: np.squeeze(x, _axes(axes)),
    "Sub": np.subtract,
    "Sum": lambda *operands: reduce(np.add, operands),
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Tile": np.tile,
    "TopK": _top_k,
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Trilu": lambda x, k=None, upper=1: (np.triu if upper else np.tril)(x, 0 if k is None else k.item()),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, _axes(axes) or ()),
    "Where": np.where,
    "Xor": np.logical_xor,
}
