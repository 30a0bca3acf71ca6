"""Paddle's numbers for element types."""

from __future__ import annotations

from typing import Any

import numpy as np

from fluid.errors import ModelError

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
UNSET = -1


def dtype_of(number: int) -> np.dtype[Any]:
    """Return the NumPy type for one of Paddle's type numbers."""
    name = TYPE_NAMES.get(number)
    if name is None or name == "bfloat16":
        raise ModelError(f"the element type {name or number} is not supported")
    return np.dtype(name)
