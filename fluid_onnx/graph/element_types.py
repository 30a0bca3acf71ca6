"""The types of a tensor's elements. Ask these predicates, not `dtype.kind`, which is "V" for bfloat16."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL = np.dtype("bool")
INT8 = np.dtype("int8")
UINT8 = np.dtype("uint8")
INT32 = np.dtype("int32")
INT64 = np.dtype("int64")
FLOAT16 = np.dtype("float16")
FLOAT32 = np.dtype("float32")
FLOAT64 = np.dtype("float64")

# The types that NumPy lacks are known by name, since importing `ml_dtypes` would slow every command's start.
_ADDED_FLOATS = ("bfloat", "float")


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or (dtype.kind == "V" and dtype.name.startswith(_ADDED_FLOATS))


def is_bfloat16(dtype: DType) -> bool:
    return dtype.name == "bfloat16"


def is_signed_integer(dtype: DType) -> bool:
    return dtype.kind == "i" or (dtype.kind == "V" and dtype.name.startswith("int"))


def is_unsigned_integer(dtype: DType) -> bool:
    return dtype.kind == "u" or (dtype.kind == "V" and dtype.name.startswith("uint"))


def is_integer(dtype: DType) -> bool:
    return is_signed_integer(dtype) or is_unsigned_integer(dtype)


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"
