"""How far a quantised model's outputs are from those in float32."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.element_types import is_float
from fluid_onnx.running import backends
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.error_measures import mean_relative_error, relative_error

TIMEOUT = 300  # seconds for one run: rounding may keep a loop from ending


class Error(NamedTuple):
    """For floats, shares of the output's largest value. For other types, the mean is the share that differs."""

    largest: float
    mean: float
    is_float: bool

    def __str__(self) -> str:
        if math.isinf(self.largest):
            return "its shape differs from float32's"
        if self.is_float:
            return f"error against float32 up to {self.largest:.2g}, mean {self.mean:.2g}, of its largest value"
        return f"{self.mean:.1%} of its values differ from float32's"


def measure(model: Path, samples: Sequence[Arrays], expected: Sequence[Arrays]) -> dict[str, Error]:
    """Each output's error over all the samples. Without any, this still proves that the model loads."""
    try:
        run = backends.load(backends.ONNXRUNTIME.name, model, TIMEOUT)
        pairs = [(run(sample), want) for sample, want in zip(samples, expected, strict=False)]
    except Exception as error:
        raise UnsupportedError(f"onnxruntime cannot run what its quantiser wrote: {error}") from error
    errors = {}
    for name, first in pairs[0][1].items() if pairs else ():
        largest, means = zip(*(_error(got[name], want[name]) for got, want in pairs), strict=True)
        errors[name] = Error(float(np.max(largest)), float(np.mean(means)), is_float(first.dtype))
    return errors


def _error(got: np.ndarray, want: np.ndarray) -> tuple[float, float]:
    if got.shape != want.shape:
        return math.inf, 1.0
    return relative_error(got, want), mean_relative_error(got, want)
