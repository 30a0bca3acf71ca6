"""How far two arrays are apart, and whether that is near enough."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fluid_onnx.validation.result import OutputComparison

DETECTION_COLUMNS = 6  # class, score and four coordinates
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Tolerance:
    """An output matches when it meets either bound."""

    decimal: int
    rtol: float | None = None

    @property
    def absolute(self) -> float:
        """The bound of `numpy.testing.assert_almost_equal`."""
        return 1.5 * 10.0**-self.decimal


def is_exact(array: np.ndarray) -> bool:
    return array.dtype.kind not in "fc"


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


def compare_output(
    name: str, got: np.ndarray, want: np.ndarray, tolerance: Tolerance, detector: bool = False
) -> OutputComparison:
    facts = (name, want.shape, want.dtype.name)
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        problem = f"the export gives {got.dtype}{list(got.shape)}"
        return OutputComparison(*facts, False, math.inf, math.inf, None, problem)
    absolute = absolute_error(got, want)
    if is_exact(want):
        wrong = np.count_nonzero(got != want)
        count = f"{wrong} of {want.size} values differ" if wrong else None
        return OutputComparison(*facts, not wrong, absolute, absolute / (magnitude(want) or 1), None, count)
    if math.isinf(absolute):
        return OutputComparison(*facts, False, absolute, absolute, None, "NaN or infinity on one side only")
    if detector and want.shape[1:] == (DETECTION_COLUMNS,):
        # Coordinates in pixels would hide any error in the scores.
        relative = max(relative_error(got[:, columns], want[:, columns]) for columns in (0, 1, slice(2, None)))
    else:
        relative = absolute / (magnitude(want) or 1)
    passed = absolute < tolerance.absolute or (tolerance.rtol is not None and relative <= tolerance.rtol)
    return OutputComparison(*facts, passed, absolute, relative, decimals_reached(absolute))


def decimals_reached(error: float) -> int | None:
    if error == 0:
        return None
    decimal = math.floor(math.log10(1.5) - math.log10(error))
    return decimal if error < Tolerance(decimal).absolute else decimal - 1
