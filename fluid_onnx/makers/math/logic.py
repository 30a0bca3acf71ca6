"""Comparisons, tests of floats, and logic."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fluid import releases
from fluid_onnx.errors import ModelError
from fluid_onnx.graph.element_types import BOOL, FLOAT16, INT32, is_float
from fluid_onnx.graph.values import SMALL
from fluid_onnx.makers.common import as_scalar_of_release, is_number, register_each
from fluid_onnx.makers.math.elementwise import before_expanding, binary, promoted
from fluid_onnx.ops import Maker, Offsets, Operator, Scope, Value, register

Test = Callable[[Scope, Value], Value]

LOOSE_MARGIN = 1e-8
TIGHT_MARGIN = 1e-15


def any_of(scope: Scope, x: Value, axes: list[int] | None = None, keepdims: bool = False) -> Value:
    """By counting, which is also right where there is nothing to count."""
    return scope.reduce("ReduceSum", scope.cast(scope.cast(x, BOOL), INT32), axes, keepdims) > 0


def all_of(scope: Scope, x: Value, axes: list[int] | None = None, keepdims: bool = False) -> Value:
    return scope.reduce("ReduceSum", scope.cast(~scope.cast(x, BOOL), INT32), axes, keepdims) < 1


def _equal(scope: Scope, x: Value, y: Value) -> Value:
    """Paddle takes floats as equal if they differ by less than a margin, which only tiny ones can."""
    if x.dtype == BOOL:  # OpenCV has no Equal for them
        return ~scope.Xor(x, y)
    if not is_float(x.dtype) or x.dtype == FLOAT16 or x is y or all(map(is_whole, (x, y))):
        return scope.Equal(x, y)
    known = next((abs(side.load()) for side in (y, x) if side.is_const and (side.size or 0) <= SMALL), None)
    is_known_finite = known is not None and np.isfinite(known).all()
    if is_known_finite and np.all(known * np.finfo(x.dtype).epsneg >= LOOSE_MARGIN):
        return scope.Equal(x, y)
    margin = TIGHT_MARGIN if scope.follows(releases.TIGHT_EQUALITY) else LOOSE_MARGIN
    if is_known_finite and np.all(known * np.finfo(x.dtype).epsneg >= margin):
        return scope.Equal(x, y)
    is_near = scope.Abs(x - y) < margin
    if is_known_finite or not scope.follows(releases.INFINITIES_ARE_EQUAL):
        return is_near
    return is_near | scope.Equal(x, y)


def is_whole(x: Value) -> bool:
    """Whether every element is known to be a whole number."""
    if not is_float(x.dtype):
        return True
    if x.is_const:
        return (x.size or 0) <= SMALL and all(number.is_integer() for number in x.load().reshape(-1).tolist())
    cast = x.made_by("Cast")
    return cast is not None and not is_float(cast.input(0).dtype)


register_each(
    {
        "equal": _equal,
        "not_equal": lambda scope, x, y: ~_equal(scope, x, y),
        "less_than": lambda scope, x, y: x < y,
        "less_equal": lambda scope, x, y: x <= y,
        "greater_than": lambda scope, x, y: x > y,
        "greater_equal": lambda scope, x, y: x >= y,
    },
    binary,
    offsets=Offsets.ALWAYS,
)


def _logical(op_type: str) -> Maker:
    def maker(operator: Operator, scope: Scope) -> Value:
        operands = scope.inputs(operator, "X") if op_type == "Not" else scope.inputs(operator, "X", "Y")
        return scope.node(op_type, [scope.cast(operand, BOOL) for operand in operands])[0]

    return maker


register_each(
    {"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not"},
    _logical,
    offsets={"logical_and": Offsets.ALWAYS, "logical_or": Offsets.ALWAYS, "logical_xor": Offsets.ALWAYS},
)


def is_nan(scope: Scope, x: Value) -> Value:
    return scope.IsNaN(x) if is_float(x.dtype) else scope.full(scope.dims(x), False, BOOL)


def is_inf(scope: Scope, x: Value) -> Value:
    return scope.IsInf(x) if is_float(x.dtype) else scope.full(scope.dims(x), False, BOOL)


def is_finite(scope: Scope, x: Value) -> Value:
    return scope.Abs(x) < math.inf if is_float(x.dtype) else scope.full(scope.dims(x), True, BOOL)


def _each_element(test: Test) -> Maker:
    return lambda operator, scope: test(scope, scope.input(operator, "X"))


def _whole_tensor(test: Test) -> Maker:
    return lambda operator, scope: as_scalar_of_release(operator, scope, test(scope, scope.input(operator, "X")))


register_each({"isnan_v2": is_nan, "isinf_v2": is_inf, "isfinite_v2": is_finite}, _each_element, offsets=Offsets.NEVER)
register_each(
    {
        "isnan": lambda scope, x: any_of(scope, is_nan(scope, x)),
        "isinf": lambda scope, x: any_of(scope, is_inf(scope, x)),
        "isfinite": lambda scope, x: all_of(scope, is_finite(scope, x)),
    },
    _whole_tensor,
)


def _tolerance(operator: Operator, scope: Scope, name: str) -> Value:
    found = scope.number(operator, name, name.title())
    if isinstance(found, str) and not is_number(found):
        raise ModelError(f"its attribute '{name}' is {found!r:.60}, which is not a number")
    return scope.cast(found if isinstance(found, Value) else float(found), "float64")


@register("isclose")
def isclose_op(operator: Operator, scope: Scope) -> Value:
    x, y = (scope.cast(value, "float64") for value in scope.inputs(operator, "Input", "Other"))
    relative, absolute = _tolerance(operator, scope, "rtol"), _tolerance(operator, scope, "atol")
    close = scope.Equal(x, y) | (scope.Abs(x - y) <= absolute + relative * scope.Abs(y))
    return close | (scope.IsNaN(x) & scope.IsNaN(y)) if operator.attr("equal_nan") else close


@register("allclose")
def allclose_op(operator: Operator, scope: Scope) -> Value:
    return as_scalar_of_release(operator, scope, all_of(scope, isclose_op(operator, scope)))


@register("equal_all")
def equal_all_op(operator: Operator, scope: Scope) -> Value:
    x, y = promoted(scope, *scope.inputs(operator, "X", "Y"))
    never = scope.constant(False)
    if x.rank != y.rank or any(a != b and {type(a), type(b)} == {int} for a, b in zip(x.dims, y.dims, strict=True)):
        return as_scalar_of_release(operator, scope, never)
    same_shape = (
        scope.constant(True) if x.dims == y.dims else all_of(scope, scope.Equal(scope.Shape(x), scope.Shape(y)))
    )
    (equal,) = scope.branch(same_shape, lambda: [all_of(scope, _equal(scope, x, y))], lambda: [never])
    return as_scalar_of_release(operator, scope, equal)


@register("where", offsets=Offsets.ALWAYS)
def where_op(operator: Operator, scope: Scope) -> Value:
    condition, x, y = scope.inputs(operator, "Condition", "X", "Y")
    return before_expanding(scope, scope.Where, scope.cast(condition, BOOL), *promoted(scope, x, y))


@register("masked_fill")
def masked_fill_op(operator: Operator, scope: Scope) -> Value:
    x, mask, value = scope.inputs(operator, "X", "Mask", "Value")
    return before_expanding(scope, scope.Where, scope.cast(mask, BOOL), scope.cast(value, x.dtype), x)
