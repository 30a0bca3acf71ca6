"""The cross product."""

from __future__ import annotations

from fluid_onnx.makers.elementwise import promoted
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register

UNSET_AXIS = 9  # stands for the first axis that has the size 3 in the run


def _along(scope: Scope, x: Value, y: Value, axis: int) -> Value:
    def turned(vectors: Value, turns: int) -> Value:
        return scope.Gather(vectors, [(place + turns) % 3 for place in range(3)], axis=axis)

    return turned(x, 1) * turned(y, 2) - turned(x, 2) * turned(y, 1)


def _possible_axes(x: Value, y: Value) -> list[int]:
    """Those that could be the first of size 3. The two shapes are equal, so either may settle a size."""
    axes = []
    for axis, dims in enumerate(zip(x.dims, y.dims, strict=True)):
        if all(dim == 3 or isinstance(dim, str) for dim in dims):
            axes.append(axis)
            if 3 in dims:
                break
    return axes


@register("cross")
def cross_op(operator: Operator, scope: Scope) -> Value:
    x, y = promoted(scope, *scope.inputs(operator, "X", "Y"))
    axis = operator.attr("dim")
    axes = _possible_axes(x, y) if axis == UNSET_AXIS else [axis]
    if not axes:
        raise UnsupportedError("no axis of its inputs has the size 3")
    if len(axes) == 1:
        return _along(scope, x, y, axes[0])
    # Seen as [before, 3, after], the tensors have the chosen axis in the middle, whichever it is.
    sizes = scope.dims(x)
    before = scope.vector([scope.product(sizes[: axes[-1]])])
    after = scope.vector([scope.product(sizes[axes[-1] + 1 :])])
    for axis in reversed(axes[:-1]):
        is_chosen = scope.Equal(sizes[axis], 3)
        before = scope.Where(is_chosen, scope.vector([scope.product(sizes[:axis])]), before)
        after = scope.Where(is_chosen, scope.vector([scope.product(sizes[axis + 1 :])]), after)
    x, y = (scope.reshape(vectors, [before, 3, after]) for vectors in (x, y))
    return scope.reshape(_along(scope, x, y, 1), sizes)
