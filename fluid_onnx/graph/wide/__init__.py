"""Exact forms of the ONNX operators that a runtime lacks, or computes coarsely, in float64 or for integers.

A form is called as `form(builder, *inputs, **attributes)`, and emits only nodes that keep every digit of the type.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.element_types import FLOAT64, DType, is_integer
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.graph.wide import (
    activation_forms,
    elementary_forms,
    integer_forms,
    normalisation_forms,
    recurrent_forms,
    window_forms,
)

ExactForm = Callable[..., Any]

_FLOAT64_FORMS: dict[str, ExactForm] = {
    **activation_forms.FORMS,
    **elementary_forms.FORMS,
    **normalisation_forms.FORMS,
    **recurrent_forms.FORMS,
    **window_forms.FORMS,
    **integer_forms.FOR_ANY_TYPE,
}
_INTEGER_FORMS: dict[str, ExactForm] = {**integer_forms.FORMS, **integer_forms.FOR_ANY_TYPE}


def form_for(op_type: str, dtype: DType) -> ExactForm | None:
    if dtype == FLOAT64:
        return _FLOAT64_FORMS.get(op_type)
    return _INTEGER_FORMS.get(op_type) if is_integer(dtype) else None


def apply(form: ExactForm, node: Node, count: int) -> list[Value]:
    """Emit what equals the node's first `count` results. A variant that the form does not cover is refused."""
    x = node.input(0)
    refusal = f"{x.builder.abilities.kernels.runtime} cannot compute {node.op_type} in {x.dtype}, and its exact form"
    try:
        inspect.signature(form).bind(x.builder, *node.inputs, **node.attrs)
    except TypeError as error:
        raise UnsupportedError(f"{refusal} {error}") from error
    found = form(x.builder, *node.inputs, **node.attrs)
    results = found if isinstance(found, list) else [found]
    if len(results) < count:
        raise UnsupportedError(f"{refusal} gives only {len(results)} of the {count} results")
    return results[:count]
