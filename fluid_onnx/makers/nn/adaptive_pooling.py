"""Pooling whose windows follow from the size of the result. They may differ in length, and overlap."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fluid_onnx.makers.nn.windows import require_pixels
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import PIXELS, POSITIVE, require_length

MOST_WINDOWS = 2**20  # along one axis: the conversion looks at each


class Spans(NamedTuple):
    """The windows along one axis."""

    starts: Value
    ends: Value
    longest: Size  # an upper bound


def lowest(x: Value) -> float:
    """What Paddle's max pooling gives for an empty window: the lowest float32, in the type of `x`."""
    return -math.inf if x.dtype == np.float16 else float(np.finfo(np.float32).min)


def even_spans(scope: Scope, size: Size, count: Size) -> Spans:
    steps = scope.range(0, count)
    return Spans(steps * size // count, ((steps + 1) * size + (count - 1)) // count, (size + (count - 1)) // count + 1)


def pool(scope: Scope, x: Value, counts: list[Size], kind: str) -> Value:
    require_pixels(x)
    require_length("ksize", counts, x.rank - 2)
    if any(isinstance(count, int) and not 0 < count <= MOST_WINDOWS for count in counts):
        raise UnsupportedError(f"it pools to the sizes {counts}, but each must be from 1 to {MOST_WINDOWS:,}")
    if all(count == 1 for count in counts):
        if x.dtype.itemsize <= 4:
            return scope.GlobalMaxPool(x) if kind == "max" else scope.GlobalAveragePool(x)
        return scope.reduce("ReduceMax" if kind == "max" else "ReduceMean", x, range(2, x.rank), True)
    sliding = [_as_sliding(size, count) for size, count in zip(x.dims[2:], counts, strict=True)]
    kernel, strides = ([pair[index] if pair else 1 for pair in sliding] for index in (0, 1))
    if math.prod(kernel) > 1:
        x = scope.node("MaxPool" if kind == "max" else "AveragePool", [x], kernel_shape=kernel, strides=strides)[0]
    for axis, count in enumerate(counts, 2):
        if sliding[axis - 2] is None and count is not scope.dim(x, axis):
            x = _pool_axis(scope, x, axis, count, kind)
    return x


def _as_sliding(size: int | str, count: Size) -> tuple[int, int] | None:
    """The kernel and stride that give the same windows, if any do."""
    if not isinstance(size, int) or not isinstance(count, int) or size < count:
        return None
    stride = size // count
    kernel = size - (count - 1) * stride
    spans = ((step * size // count, -(-(step + 1) * size // count)) for step in range(count))
    return (kernel, stride) if all(span == (i * stride, i * stride + kernel) for i, span in enumerate(spans)) else None


def _pool_axis(scope: Scope, x: Value, axis: int, count: Size, kind: str) -> Value:
    if count == 1:
        return scope.reduce("ReduceMax" if kind == "max" else "ReduceMean", x, [axis], True)
    spans = even_spans(scope, scope.dim(x, axis), count)
    if kind == "max":
        return scope.reduce("ReduceMax", scope.Gather(x, _members(scope, spans), axis=axis), [axis + 1])
    return _means(scope, x, axis, spans)


def _means(scope: Scope, x: Value, axis: int, spans: Spans) -> Value:
    """The repeats of a short window's last member share its weight: one of 0 would turn an infinity into NaN."""
    lengths = scope.unsqueeze(spans.ends - spans.starts, [1])
    repeats = scope.Where(scope.range(0, spans.longest) < lengths - 1, 1, spans.longest - lengths + 1)
    weights = 1 / scope.cast(lengths * repeats, x.dtype)
    x = scope.move_axis(x, axis, 0)  # long rows are many times faster to gather and to weigh
    windows = scope.Gather(scope.Flatten(x, axis=1), _members(scope, spans))
    means = scope.MatMul(scope.unsqueeze(weights, [1]), windows)
    return scope.move_axis(scope.reshape(means, [scope.dim(lengths, 0), *scope.dims(x)[1:]]), 0, axis)


def windows_with_zeros(scope: Scope, x: Value, axis: int, spans: Spans) -> Value:
    """`axis` becomes two: the windows, and what each holds. Zeros fill up a short one."""
    places = scope.unsqueeze(spans.starts, [1]) + scope.range(0, spans.longest)
    padded = scope.pad(x, [0] * x.rank, [int(each == axis) for each in range(x.rank)])
    return scope.Gather(padded, scope.Where(places < scope.unsqueeze(spans.ends, [1]), places, -1), axis=axis)


def _members(scope: Scope, spans: Spans) -> Value:
    """A row of places for each window. A short window repeats its last."""
    places = scope.unsqueeze(spans.starts, [1]) + scope.range(0, spans.longest)
    members: Value = scope.minimum(places, scope.unsqueeze(spans.ends - 1, [1]))
    return members


def maxima(scope: Scope, x: Value, spans: list[Spans]) -> tuple[Value, Value]:
    """Each window's maximum, and where in its channel it first occurs."""
    sizes = scope.dims(x)
    places = scope.expand(scope.reshape(scope.range(0, scope.product(sizes[2:])), sizes[2:]), sizes)
    for axis in reversed(range(2, x.rank)):
        members = _members(scope, spans[axis - 2])
        x, places = (scope.Gather(tensor, members, axis=axis) for tensor in (x, places))
        best = scope.ArgMax(x, axis=axis + 1)
        x, places = (scope.squeeze(scope.GatherElements(t, best, axis=axis + 1), [axis + 1]) for t in (x, places))
    return x, scope.cast(places, np.int32)


@register(
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    ignores={"return_mask"},
    limits="`random_u` must be given",
    needs={"X": PIXELS, "output_size": POSITIVE},
)
def fractional_max_pool2d_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, u = scope.input(operator, "X"), operator.attr("random_u")
    if not u:
        raise UnsupportedError("it draws its windows at random. Give the layer a `random_u`")
    counts, kernel = operator.attr("output_size"), operator.attr("kernel_size")
    require_length("output_size", counts, x.rank - 2)
    require_length("kernel_size", kernel or counts, x.rank - 2)
    rows = zip(scope.dims(x)[2:], counts, kernel or [0] * len(counts), strict=True)
    result, places = maxima(scope, x, [_fractional_spans(scope, *row, u) for row in rows])
    return {"Out": result, "Mask": places}


def _fractional_spans(scope: Scope, size: Size, count: int, kernel: int, u: float) -> Spans:
    def real(number: Size) -> Value:
        return scope.cast(number, np.float32)

    alpha, offset = real(size - kernel) / (count - (kernel > 0)), scope.constant(u)
    if not kernel:
        base = size // count
        offset = offset * scope.Min(real(base + 2) / alpha - 1, real(size + 1 - base) / alpha - (count - 1))
    edges = scope.cast((real(scope.range(0, count + 1)) + offset) * alpha, np.int64)
    edges = edges - scope.cast(offset * alpha, np.int64)
    starts = scope.slice(edges, [0], [0], [-1])
    ends = starts + kernel if kernel else scope.slice(edges, [0], [1], [count + 1])
    return Spans(scope.maximum(starts, 0), scope.minimum(ends, size), kernel or size // count + 2)
