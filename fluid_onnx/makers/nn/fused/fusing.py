"""What the makers of fused operators share."""

from __future__ import annotations

from fluid_onnx.graph.element_types import FLOAT16, FLOAT32
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value

QUANTISER = ("quant_round_type", "quant_max_bound", "quant_min_bound")  # without effect while quant_scale is off


def refuse_quantised_result(operator: Operator) -> None:
    if operator.attr("quant_scale") > 0:
        raise UnsupportedError("it quantises its result (quant_scale), for integer products that only GPUs have")


def with_all_digits(scope: Scope, x: Value) -> Value:
    """The kernels compute float16 in float32, where squares and scores do not overflow."""
    return scope.cast(x, FLOAT32) if x.dtype == FLOAT16 else x


def plus(scope: Scope, x: Value, term: Value | None) -> Value:
    return x if term is None else x + scope.cast(term, x.dtype)


def slot_of(operator: Operator, name: str) -> str:
    """The input or output with this name. Operators that are alike differ in capitals and underscores."""
    plain = name.replace("_", "")
    slots = (*operator.inputs, *operator.outputs)
    return next((slot for slot in slots if slot.replace("_", "").lower() == plain), name)
