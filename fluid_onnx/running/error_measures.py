"""How far two arrays are apart."""

from __future__ import annotations

import math

import numpy as np

from fluid_onnx.graph.element_types import is_complex, is_float

_CHUNK = 1 << 15  # It fits in a processor's cache.


def is_exact(array: np.ndarray) -> bool:
    return not (is_float(array.dtype) or is_complex(array.dtype))


def magnitude(array: np.ndarray) -> float:
    """The largest finite absolute value."""
    if is_float(array.dtype) and array.size:
        largest = float(np.maximum(array.max(), -array.min()))
        if math.isfinite(largest):  # as it nearly always is, and then this is many times faster
            return largest
    sizes = np.abs(array.astype(np.float64) if is_exact(array) else array)
    return float(np.max(sizes, initial=0, where=np.isfinite(sizes)))


def absolute_error(got: np.ndarray, want: np.ndarray) -> float:
    """Infinities and NaNs agree only with their like."""
    wide = np.complex128 if "c" in (got.dtype.kind, want.dtype.kind) else np.float64
    got, want, largest = got.reshape(-1), want.reshape(-1), 0.0
    for start in range(0, want.size, _CHUNK):
        a, b = got[start : start + _CHUNK].astype(wide), want[start : start + _CHUNK].astype(wide)
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.abs(a - b)
        error = float(errors.max())
        if math.isnan(error):
            error = float(np.max(errors, initial=0, where=(a != b) & ~(np.isnan(a) & np.isnan(b))))
        largest = max(largest, math.inf if math.isnan(error) else error)
    return largest


def overall_error(got: np.ndarray, want: np.ndarray) -> float:
    """The length of the error as a share of the length of Paddle's finite values."""
    finite = np.isfinite(want)
    ours, theirs = (array[finite].astype(np.result_type(array, np.float64)) for array in (got, want))
    return float(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1))


def mean_relative_error(got: np.ndarray, want: np.ndarray) -> float:
    """As `relative_error`, but the mean over the values in place of the largest."""
    if is_exact(want) or got.shape != want.shape:
        return relative_error(got, want)
    finite = np.isfinite(want)
    errors = np.abs(got[finite] - want[finite])
    return float(errors.mean()) / (magnitude(want) or 1) if errors.size else 0.0


def relative_error(got: np.ndarray, want: np.ndarray, least_scale: float = 0) -> float:
    """The largest error as a share of the largest value; for integers, the share of values that differ."""
    if got.shape != want.shape and not got.size == want.size == 1:
        return math.inf
    if is_exact(want):
        return np.count_nonzero(got != want) / max(want.size, 1)
    return absolute_error(got, want) / (max(magnitude(want), least_scale) or 1)
