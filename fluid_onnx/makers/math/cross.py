"""The cross product."""

from __future__ import annotations

from fluid_onnx.makers.math.elementwise import promoted
from fluid_onnx.ops import Offsets, Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.needs import Tensors

UNSET_AXIS = 9  # stands for the first axis that has the size 3 in the run


def _turned(scope: Scope, x: Value, axes: list[int], turns: int) -> Value:
    """Rotate the first of these axes that has the size 3. Along the others, each element stays where it is."""
    if len(axes) == 1:
        return scope.Gather(x, [(place + turns) % 3 for place in range(3)], axis=axes[0])
    shape, is_found = x.dims, scope.constant([False])
    for axis in axes:
        size = scope.dim(x, axis)
        has_three = scope.Equal(scope.vector([size]), 3)
        places = scope.range(0, size)
        x = scope.Gather(x, scope.Where(has_three & ~is_found, (places + turns) % 3, places), axis=axis)
        is_found |= has_three
    return scope.assume(x, shape)


def _possible_axes(x: Value, y: Value) -> list[int]:
    """Those that could be the first of size 3. The two shapes are equal, so either may settle a size."""
    axes = []
    for axis, dims in enumerate(zip(x.dims, y.dims, strict=True)):
        if all(dim == 3 or isinstance(dim, str) for dim in dims):
            axes.append(axis)
            if 3 in dims:
                break
    return axes


@register("cross", offsets=Offsets.ALWAYS)
def cross_op(operator: Operator, scope: Scope) -> Value:
    x, y = promoted(scope, *scope.inputs(operator, "X", "Y"))
    Tensors(rank=x.rank).check("Y", y)
    axis = operator.attr("dim")
    axes = _possible_axes(x, y) if axis == UNSET_AXIS else [axis]
    if not axes:
        raise UnsupportedError("no axis of its inputs has the size 3")
    next_x, next_y = (_turned(scope, vectors, axes, 1) for vectors in (x, y))
    last_x, last_y = (_turned(scope, vectors, axes, 2) for vectors in (x, y))
    return next_x * last_y - last_x * next_y
