"""Slices."""

from __future__ import annotations

from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.ops import Operator, Scope, Value, register


@register("slice", ignores={"infer_flags"})
def slice_op(operator: Operator, scope: Scope) -> Value:
    x, axes = scope.input(operator, "Input"), operator.attr("axes")
    starts = scope.size_list(operator, "starts", "StartsTensor", "StartsTensorList")
    ends = scope.size_list(operator, "ends", "EndsTensor", "EndsTensorList")
    dropped = operator.attr("decrease_axis")
    if len(axes) == 1 and dropped == axes:
        return as_scalar_of_release(operator, scope, scope.Gather(x, scope.scalar(starts[0]), axis=axes[0]))
    return as_scalar_of_release(operator, scope, scope.squeeze(scope.slice(x, axes, starts, ends), dropped))
