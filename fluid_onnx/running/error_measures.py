"""How far two arrays are apart."""

from __future__ import annotations

import math

import numpy as np

from fluid_onnx.graph.element_types import is_complex, is_float

_CHUNK = 1 << 20


def is_exact(array: np.ndarray) -> bool:
    return not (is_float(array.dtype) or is_complex(array.dtype))


def magnitude(array: np.ndarray) -> float:
    """The largest finite absolute value."""
    sizes = np.abs(array.astype(np.float64) if is_exact(array) else array)
    return float(np.max(sizes, initial=0, where=np.isfinite(sizes)))


def absolute_error(got: np.ndarray, want: np.ndarray) -> float:
    """Infinities and NaNs agree only with their like."""
    wide = np.complex128 if "c" in (got.dtype.kind, want.dtype.kind) else np.float64
    got, want, largest = got.reshape(-1), want.reshape(-1), 0.0
    for start in range(0, want.size, _CHUNK):
        a, b = got[start : start + _CHUNK].astype(wide), want[start : start + _CHUNK].astype(wide)
        with np.errstate(invalid="ignore", over="ignore"):
            error = float(np.max(np.abs(a - b), initial=0, where=(a != b) & ~(np.isnan(a) & np.isnan(b))))
        largest = max(largest, math.inf if math.isnan(error) else error)
    return largest


def relative_error(got: np.ndarray, want: np.ndarray, least_scale: float = 0) -> float:
    """The largest error as a share of the largest value; for integers, the share of values that differ."""
    if got.shape != want.shape and not got.size == want.size == 1:
        return math.inf
    if is_exact(want):
        return np.count_nonzero(got != want) / max(want.size, 1)
    return absolute_error(got, want) / (max(magnitude(want), least_scale) or 1)
