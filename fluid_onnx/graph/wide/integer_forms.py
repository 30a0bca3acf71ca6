"""Operators for integers, which a detour through floats would round, or keep from wrapping around."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add

from fluid_onnx.graph.control import ControlBuilder, Step
from fluid_onnx.graph.element_types import BOOL, INT64
from fluid_onnx.graph.values import Value


def _clip(builder: ControlBuilder, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = x if low is None else builder.Max(x, low)
    return x if high is None else builder.Min(x, high)


def _gemm(
    builder: ControlBuilder,
    a: Value,
    b: Value,
    c: Value | None = None,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a = builder.transpose(a, [1, 0]) if transA else a
    b = builder.transpose(b, [1, 0]) if transB else b
    product = builder.MatMul(a, b) * alpha
    return product if c is None else product + c * beta


def _depth_to_space(builder: ControlBuilder, x: Value, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = builder.dims(x)
    depth = channels // blocksize**2
    if mode == "DCR":
        blocks, order = [blocksize, blocksize, depth], [0, 3, 4, 1, 5, 2]
    else:
        blocks, order = [depth, blocksize, blocksize], [0, 1, 4, 2, 5, 3]
    spread = builder.transpose(builder.reshape(x, [batch, *blocks, height, width]), order)
    return builder.reshape(spread, [batch, depth, height * blocksize, width * blocksize])


def _power(builder: ControlBuilder, x: Value, y: Value) -> Value:
    """By squaring, with one pass for each bit of the exponent. A negative one leaves 0, except of 1 and -1."""
    exponent = builder.cast(y, INT64)
    zeros = x * 0 + builder.cast(exponent * 0, x.dtype)

    def body(_: Value, state: list[Value]) -> Step:
        result, square, bits = state
        is_set = builder.cast(bits % 2, BOOL)
        return Step([builder.Where(is_set, result * square, result), square * square, bits // 2])

    result, _, _ = builder.loop(body, [zeros + 1, zeros + x, exponent], count=8 * y.dtype.itemsize)
    return builder.Where((exponent < 0) & ~builder.Equal(builder.Abs(x), 1), 0, result)


def _extreme(order: str) -> Callable[..., Value]:
    def form(builder: ControlBuilder, *operands: Value) -> Value:
        return reduce(lambda x, y: builder.Where(builder.node(order, [x, y])[0], x, y), operands)

    return form


def _never(builder: ControlBuilder, x: Value, **_: int) -> Value:
    return builder.full(builder.dims(x), False, BOOL)


# These also serve float64.
FOR_ANY_TYPE: dict[str, Callable[..., Value]] = {
    "Clip": _clip,
    "Gemm": _gemm,
    "NonZero": lambda builder, x: builder.NonZero(builder.cast(x, BOOL)),
}
FORMS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("Ceil", "Floor", "Round"), lambda builder, x: x),
    **dict.fromkeys(("IsInf", "IsNaN"), _never),
    "DepthToSpace": _depth_to_space,
    "Max": _extreme("Greater"),
    "Min": _extreme("Less"),
    "Pow": _power,
    "Relu": lambda builder, x: builder.maximum(x, 0),
    "Sum": lambda builder, *operands: reduce(add, operands),
}
