"""What several families of makers share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from fluid import releases
from fluid_onnx.ops import Maker, Operator, Scope, UnsupportedError, Value, register

BY_FORMULA = "tested against Paddle's unfused formula"  # the remark for an operator that a CPU cannot run


def register_each(formulas: Mapping[str, Any], adapt: Callable[[Any], Maker], **terms: Any) -> None:
    """Register a maker, named `<type>_op`, for each row of a table of like operators."""
    for name, formula in formulas.items():
        maker = adapt(formula)
        maker.__name__ = maker.__qualname__ = f"{name}_op"
        register(name, **terms)(maker)


def as_scalar_of_release(operator: Operator, scope: Scope, result: Value, slot: str = "Out") -> Value:
    """Give a result of rank 0 the shape [1] where the release that wrote the file had no rank 0."""
    if result.shape != ():
        return result
    declared = scope.declared(operator, slot).shape
    is_declared = declared is not None and scope.follows(releases.EMPTY_SHAPE_IS_DECLARED)
    has_one_axis = declared == (1,) if is_declared else not scope.follows(releases.RANK_0)
    return scope.reshape(result, [1]) if has_one_axis else result


def is_number(text: str) -> bool:
    """Paddle saves some numbers as text, so that they keep all their digits."""
    try:
        float(text)
    except ValueError:
        return False
    return True


def per_channel(scope: Scope, values: Value, rank: int, axis: int = 1) -> Value:
    """Shape one value a channel so that it broadcasts along `axis` of a tensor of that rank."""
    if rank == 0:
        raise UnsupportedError("its input has rank 0, and so no channels")
    return scope.reshape(values, [-1] + [1] * (rank - axis % rank - 1))


def is_channels_last(layout: str) -> bool:
    return layout in ("NLC", "NWC", "NHWC", "NDHWC")


def in_channels_first(scope: Scope, x: Value, layout: str, compute: Callable[[Value], Value]) -> Value:
    """Apply `compute`, which wants channels on axis 1, to a tensor in any layout."""
    if not is_channels_last(layout):
        return compute(x)
    return scope.move_axis(compute(scope.move_axis(x, -1, 1)), 1, -1)
