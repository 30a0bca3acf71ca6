"""Paddle's numbers for element types."""

from __future__ import annotations

from typing import Any

import numpy as np

from fluid.errors import ModelError, UsageError

TYPE_NAMES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    19: "uint64",
    20: "uint8",
    21: "int8",
    22: "bfloat16",
    23: "complex64",
    24: "complex128",
    36: "uint16",
    37: "uint32",
    38: "uint64",
}
TYPE_NUMBERS = {name: number for number, name in TYPE_NAMES.items()}
# float32 holds every bfloat16 number, and stands for that type everywhere but in a parameter file.
NUMPY_TYPES = {name: np.dtype("float32" if name == "bfloat16" else name) for name in TYPE_NAMES.values()}
UNSET = -1


def dtype_of(number: int) -> np.dtype[Any]:
    """Return the NumPy type that stands for one of Paddle's type numbers."""
    if number not in TYPE_NAMES:
        raise ModelError(f"the element type {number} is not supported")
    return NUMPY_TYPES[TYPE_NAMES[number]]


def bfloat16() -> np.dtype[Any]:
    """The type in which such weights are stored. Few models need it, and its import would slow every command."""
    try:
        import ml_dtypes
    except ImportError:  # onnx brings it only from 1.19 on
        raise UsageError("The model uses bfloat16, which needs a package: pip install ml_dtypes") from None
    return np.dtype(ml_dtypes.bfloat16)
