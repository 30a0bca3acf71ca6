"""How far an output may be from Paddle's: a bound that the user chose, or one that the model's rounding earns."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.running.error_measures import absolute_error, magnitude, overall_error, relative_error
from fluid_onnx.running.matching import BOX, CLASS, SCORE, is_detections
from fluid_onnx.running.operator_traits import Trait
from fluid_onnx.running.ports import Ports
from fluid_onnx.validation import close_calls
from fluid_onnx.validation.rounding import OF_PRECISION, OF_TYPE

DEFAULT_DECIMAL = 5
# Two right runs that round in different orders have errors within this factor of each other.
_SPREAD = 8
# Past this relative error, a reduced precision has ruined the result, even if each operator is right.
MOST_LOSS = 0.1
# Unless the error as a whole is below this, as it is where a few pixels of a picture lie on a sharp edge.
_HARMLESS_OVERALL = 0.02


class Gap(NamedTuple):
    absolute: float
    relative: float  # as a share of the largest magnitude

    @classmethod
    def between(cls, got: np.ndarray, want: np.ndarray, are_detections: bool = False) -> Gap:
        if got.shape != want.shape:
            return cls(math.inf, math.inf)
        absolute = absolute_error(got, want)
        if are_detections:  # Coordinates in pixels would hide any error in the scores.
            return cls(absolute, max(relative_error(got[:, part], want[:, part]) for part in (CLASS, SCORE, BOX)))
        return cls(absolute, absolute / (magnitude(want) or 1))


@dataclass(frozen=True)
class Tolerance:
    """A chosen bound. An output matches when it meets either part."""

    decimal: int
    rtol: float | None = None

    @property
    def absolute(self) -> float:
        """The bound of `numpy.testing.assert_almost_equal`."""
        return 1.5 * 10.0**-self.decimal

    def allows(self, tensor: str, got: np.ndarray, want: np.ndarray, gap: Gap) -> bool:
        return gap.absolute < self.absolute or (self.rtol is not None and gap.relative <= self.rtol)


class EarnedBounds:
    """A tensor is allowed one operator's rounding, until a run in which only rounding acts shows that it has more."""

    def __init__(self, ports: Ports, earlier: Mapping[str, list[Gap]] | None = None) -> None:
        self._ports = ports
        # A quantised model's own steps are coarser than half precision, and any rounding at all tips them.
        is_quantised = any(map(Trait.QUANTISES.fits, ports.program.block.walk()))
        self._may_be_ruined = bool(ports.file.precision) and not is_quantised
        self.earned = defaultdict(list, {tensor: list(gaps) for tensor, gaps in (earlier or {}).items()})

    def earn(self, tensor: str, rounding: Gap, spread: float = _SPREAD) -> None:
        if math.isfinite(rounding.absolute):
            self.earned[tensor].append(Gap(spread * rounding.absolute, spread * rounding.relative))

    def allows(self, tensor: str, got: np.ndarray, want: np.ndarray, gap: Gap) -> bool:
        return self.is_rounding(tensor, want, gap) and not self._is_ruined(tensor, got, want, gap)

    def is_rounding(self, tensor: str, want: np.ndarray, gap: Gap) -> bool:
        of_type = OF_TYPE.get(want.real.dtype, OF_TYPE[FLOAT32])
        if gap.relative <= max(of_type, OF_PRECISION.get(self._ports.file.precision or "", 0)):
            return True
        # Both parts must hold, so that a run with tiny values, or with huge ones, earns nothing for the others.
        return any(gap.absolute <= most.absolute and gap.relative <= most.relative for most in self.earned[tensor])

    def _is_ruined(self, tensor: str, got: np.ndarray, want: np.ndarray, gap: Gap) -> bool:
        holds_shares = self._ports.holds_shares(tensor)
        loss = gap.absolute if holds_shares else gap.relative
        if not self._may_be_ruined or loss <= MOST_LOSS:
            return False
        may_be_tipped = holds_shares and self._ports.file.precision in close_calls.PRECISIONS
        if may_be_tipped and close_calls.are_all_that_differs(got, want):
            return False
        return is_detections(want) or overall_error(got, want) > _HARMLESS_OVERALL


Bound = Tolerance | EarnedBounds


def decimals_reached(error: float) -> int | None:
    if error == 0:
        return None
    decimal = math.floor(math.log10(1.5) - math.log10(error))
    return decimal if error < Tolerance(decimal).absolute else decimal - 1
