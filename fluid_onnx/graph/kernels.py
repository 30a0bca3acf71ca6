"""Which types onnxruntime computes an operator in, and which other type can stand in for one that it lacks."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

import numpy as np

from fluid_onnx.graph.protos import find_schema
from fluid_onnx.graph.values import FLOAT16, FLOAT64, DType, Node

# The types that hold every value of another, best first.
_CARRIERS = {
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
# onnxruntime's integer kernels for these go through floats themselves, and soon round or saturate.
_NEVER_WRAP = frozenset({"Pow", "ReduceProd"})
# These have float64 kernels that lose digits: Sigmoid near 0, and the others in steps that they take in float32.
_COARSE_IN_FLOAT64 = frozenset({"LayerNormalization", "RMSNormalization", "RoiAlign", "Shrink", "Sigmoid"})


@cache
def _table() -> dict[str, list[tuple[int, str, str, str]]]:
    table: dict[str, list[tuple[int, str, str, str]]] = json.loads(Path(__file__).with_suffix(".json").read_text())
    return table


@cache
def carrier_for(op_type: str, parameter: str, dtype: DType, opset: int) -> DType | None:
    """A type that has a kernel and gives the same results: in the oldest onnxruntime if possible, else in today's."""
    schema = find_schema(op_type, opset)
    assert schema
    allowed = schema.allowed[parameter]
    if not allowed or (dtype == FLOAT16 and dtype in allowed):  # onnxruntime casts around float16 by itself
        return dtype
    if dtype == FLOAT64 and op_type in _COARSE_IN_FLOAT64:
        return None
    rows = [row for row in _table().get(op_type, []) if row[1] == parameter and row[0] <= opset]
    current, portable = (tuple(map(np.dtype, letters)) for letters in rows[-1][2:]) if rows else (allowed, allowed)
    wider = map(np.dtype, _CARRIERS.get(dtype.name, ()))
    candidates = [dtype, *(carrier for carrier in wider if _overflows_alike(op_type, dtype, carrier))]
    for kernels in (portable, current):
        for candidate in candidates:
            if candidate in allowed and candidate in kernels:
                return candidate
    return None


def _overflows_alike(op_type: str, dtype: DType, carrier: DType) -> bool:
    if dtype.kind not in "iu":
        return True
    return op_type not in _NEVER_WRAP and not (carrier.kind == "f" and op_type in _MAY_OVERFLOW)


def rounds_an_attribute(node: Node) -> bool:
    """Whether the node is float64, and has a number that would lose digits in ONNX's float32 attributes."""
    x = node.optional(0)
    if x is None or x.dtype != FLOAT64 or node.op_type.startswith("Random"):
        return False
    return any(isinstance(number, float) and float(np.float32(number)) != number for number in node.attrs.values())
