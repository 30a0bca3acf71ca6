"""Which type to compute in, where ONNX or onnxruntime lacks an operator for the type at hand."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

import numpy as np

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.protos import find_schema
from fluid_onnx.graph.values import FLOAT16, DType

# The types that hold every value of another, best first.
_EXACT = {
    "bool": ("uint8", "int32", "int64", "float32"),
    "int8": ("int32", "int64", "float32"),
    "uint8": ("int32", "int64", "float32"),
    "int16": ("int32", "int64", "float32"),
    "uint16": ("int32", "int64", "float32"),
    "int32": ("int64", "float64"),
    "uint32": ("int64", "float64"),
    "float16": ("float32",),
}
_ROUNDED = {"float64": ("float32",), "int64": ("float64",)}


def is_exact(dtype: DType, carrier: DType) -> bool:
    return carrier.name not in _ROUNDED.get(dtype.name, ())


@cache
def _table() -> dict[str, list[tuple[int, str, str, str]]]:
    table: dict[str, list[tuple[int, str, str, str]]] = json.loads(Path(__file__).with_suffix(".json").read_text())
    return table


@cache
def carrier_for(op_type: str, parameter: str, dtype: DType, opset: int) -> DType:
    """Choose a type that has a kernel: in the oldest onnxruntime if that costs no precision, else in today's."""
    schema = find_schema(op_type, opset)
    assert schema
    allowed = schema.allowed[parameter]
    if not allowed or (dtype == FLOAT16 and dtype in allowed):  # onnxruntime casts around float16 by itself
        return dtype
    rows = [row for row in _table().get(op_type, []) if row[1] == parameter and row[0] <= opset]
    current, portable = (tuple(map(np.dtype, letters)) for letters in rows[-1][2:]) if rows else (allowed, allowed)
    exact = [dtype, *map(np.dtype, _EXACT.get(dtype.name, ()))]
    rounded = [np.dtype(name) for name in _ROUNDED.get(dtype.name, ())]
    for candidates, kernels in ((exact, portable), (exact, current), (rounded, current)):
        for candidate in candidates:
            if candidate in allowed and candidate in kernels:
                return candidate
    raise UnsupportedError(f"{op_type} cannot be computed in {dtype}")
