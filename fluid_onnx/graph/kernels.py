"""Which types a runtime computes an operator in, and which other type can stand in for one that it lacks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from fluid_onnx.graph.element_types import FLOAT16, FLOAT64, DType, is_float, is_integer
from fluid_onnx.graph.protos import find_schema
from fluid_onnx.graph.values import Node

# The types that hold every value of another, best first.
_STAND_INS = {
    "bool": ("uint8", "int32", "int64", "float32"),
    "int8": ("int32", "int64", "float32"),
    "uint8": ("int32", "int64", "float32"),
    "int16": ("int32", "int64", "float32"),
    "uint16": ("int32", "int64", "float32"),
    "int32": ("int64", "float64"),
    "uint32": ("int64", "float64"),
    "float16": ("float32",),
}
# An integer's overflow wraps around. A wider integer wraps to the same low bits, but a float does not.
_MAY_OVERFLOW = frozenset({"Conv", "ConvTranspose", "Gemm", "Sum"})


class KernelRow(NamedTuple):
    """The types that one type parameter of an operator may have, as NumPy's letters."""

    since_opset: int
    parameter: str
    current: str  # in the runtime's latest release
    portable: str  # in its oldest supported release too


@dataclass(frozen=True, eq=False)
class Kernels:
    """An operator without rows takes every type that ONNX allows it."""

    runtime: str
    rows: Mapping[str, Sequence[KernelRow]] = field(default_factory=dict)
    takes_all_float16: bool = False  # by casting around the kernels that it lacks
    coarse_in_float64: frozenset[str] = frozenset()  # operators whose float64 kernels lose digits
    never_wrap: frozenset[str] = frozenset()  # operators whose integer kernels round or saturate


@cache
def type_to_compute_in(kernels: Kernels, op_type: str, parameter: str, dtype: DType, opset: int) -> DType | None:
    """A type that has a kernel and gives the same results: in the oldest release if possible, else in today's."""
    schema = find_schema(op_type, opset)
    assert schema
    allowed = schema.allowed[parameter]
    if not allowed or (dtype == FLOAT16 and dtype in allowed and kernels.takes_all_float16):
        return dtype
    if dtype == FLOAT64 and op_type in kernels.coarse_in_float64:
        return None
    wider = map(np.dtype, _STAND_INS.get(dtype.name, ()))
    candidates = [dtype, *(other for other in wider if _overflows_alike(kernels, op_type, dtype, other))]
    candidates = [candidate for candidate in candidates if candidate in allowed]
    rows = [row for row in kernels.rows.get(op_type, ()) if row.parameter == parameter and row.since_opset <= opset]
    if not rows:
        return next(iter(candidates), None)
    for letters in (rows[-1].portable, rows[-1].current):
        for candidate in candidates:
            if candidate in map(np.dtype, letters):
                return candidate
    return None


def _overflows_alike(kernels: Kernels, op_type: str, dtype: DType, stand_in: DType) -> bool:
    if not is_integer(dtype):
        return True
    return op_type not in kernels.never_wrap and not (is_float(stand_in) and op_type in _MAY_OVERFLOW)


def rounds_an_attribute(node: Node) -> bool:
    """Whether the node is float64, and has a number that would lose digits in ONNX's float32 attributes."""
    x = node.optional(0)
    if x is None or x.dtype != FLOAT64 or node.op_type.startswith("Random"):
        return False
    return any(isinstance(number, float) and float(np.float32(number)) != number for number in node.attrs.values())
