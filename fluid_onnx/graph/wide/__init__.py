"""Exact forms of the ONNX operators that a runtime lacks, or computes coarsely, in float64 or for integers.

A form is called as `form(builder, *inputs, **attributes)`, and emits only nodes that keep every digit of the type.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.values import FLOAT64, DType, Node, Value
from fluid_onnx.graph.wide import activations, elementary, integers, normalisations, recurrent, windows

Form = Callable[..., Any]

_FLOAT64_FORMS: dict[str, Form] = {
    **activations.FORMS,
    **elementary.FORMS,
    **normalisations.FORMS,
    **recurrent.FORMS,
    **windows.FORMS,
    **integers.FOR_ANY_TYPE,
}
_INTEGER_FORMS: dict[str, Form] = {**integers.FORMS, **integers.FOR_ANY_TYPE}


def form_for(op_type: str, dtype: DType) -> Form | None:
    if dtype == FLOAT64:
        return _FLOAT64_FORMS.get(op_type)
    return _INTEGER_FORMS.get(op_type) if dtype.kind in "iu" else None


def apply(form: Form, node: Node, count: int) -> list[Value]:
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
