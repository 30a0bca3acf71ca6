"""Whether an output is near enough to Paddle's."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fluid_onnx.running.error_measures import absolute_error, is_exact, magnitude, relative_error
from fluid_onnx.validation.verdict import OutputComparison

DETECTION_COLUMNS = 6  # class, score and four coordinates


@dataclass(frozen=True)
class Tolerance:
    """An output matches when it meets either bound."""

    decimal: int
    rtol: float | None = None

    @property
    def absolute(self) -> float:
        """The bound of `numpy.testing.assert_almost_equal`."""
        return 1.5 * 10.0**-self.decimal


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
