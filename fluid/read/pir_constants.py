"""PIR passes many attributes as operands. Where such an operand is a constant, make it an attribute again."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from fluid.dtypes import NUMPY_TYPES
from fluid.program import Operator
from fluid.read import limits
from fluid.read.draft import ELEMENT_TYPES, FOREIGN_TYPES, Draft

MutableOperand = tuple[Operator, str, str]  # the reader, its slot, and the kind of attribute that the slot stands for

_SMALL_SHAPES = [[], *([size] for size in range(limits.MAX_RANK + 1))]


def inline_constants(draft: Draft, operands: list[MutableOperand]) -> None:
    operators = list(draft.block.walk())
    writes = Counter(name for operator in operators for name in operator.output_names())
    producers = {
        name: operator
        for operator in operators
        if operator.saved_type in ("full", "full_int_array")
        for name in operator.output_names()
        if writes[name] == 1
    }
    inlined = set()
    for operator, slot, kind in operands:
        name, *others = operator.inputs[slot]
        value = _as_attribute(producers[name], kind) if name in producers and not others else None
        if value is not None:
            operator.attrs[slot] = value
            del operator.inputs[slot]
            inlined.add(name)

    unused = inlined - draft.used_names()
    dropped = {producers[name] for name in unused}
    for block in [draft.block, *(block for operator in operators for block in operator.blocks)]:
        block.operators = [operator for operator in block.operators if operator not in dropped]
    for name in unused:
        del draft.variables[name]


def _as_attribute(producer: Operator, kind: str) -> Any:
    """Return a constant as an attribute of the given kind, or None if it is not one."""
    elements = _elements(producer)
    if elements is None or (kind != "list" and len(elements) != 1):
        return None
    if kind == "number":
        return elements[0]
    if not all(math.isfinite(element) for element in elements):
        return None
    return [int(element) for element in elements] if kind == "list" else int(elements[0])


def _elements(producer: Operator) -> list[Any] | None:
    attrs = producer.attrs
    number, shape = attrs.get("dtype"), attrs.get("shape")
    type_name = ELEMENT_TYPES.get(number, "") if isinstance(number, int) else ""
    dtype = None if type_name in FOREIGN_TYPES else NUMPY_TYPES.get(type_name)
    if producer.saved_type == "full_int_array":
        values = attrs.get("value")
    elif isinstance(shape, list) and shape in _SMALL_SHAPES:
        values = [attrs.get("value")] * int(math.prod(shape))
    else:
        return None
    if dtype is None or not isinstance(values, list) or not all(isinstance(value, int | float) for value in values):
        return None
    if dtype.kind in "iu":
        bounds = np.iinfo(dtype)
        return [int(value) for value in values] if all(bounds.min <= value <= bounds.max for value in values) else None
    if dtype.kind == "c":
        return None
    with np.errstate(over="ignore"):
        return list(np.array(values, np.float64).astype(dtype).tolist())
