"""How much error rounding alone explains in one checkpoint."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fluid.program import Operator
from fluid.run.taps import Tap
from fluid_onnx.graph.element_types import FLOAT16, FLOAT32, FLOAT64, INT8, UINT8, is_float
from fluid_onnx.running.error_measures import magnitude
from fluid_onnx.running.operator_traits import Trait
from fluid_onnx.validation.checkpoints import Checkpoint

# What an operator may be off by, as a share of its largest result. Runtimes add in other orders than Paddle, and
# approximate functions, so in the wide types that is many roundings. The narrow ones are added up in float32.
OF_TYPE = {
    FLOAT64: 2.0**-53 * 2**14,
    FLOAT32: 2.0**-24 * 64,
    FLOAT16: 2.0**-11 * 4,
}
# Likewise for an export's reduced weights. An int8 layer may round its input too, on a scale that one outlier sets.
OF_PRECISION = {"fp16": 2.0**-11 * 2, "int8": 2.0**-8 * 16, "int4": 2.0**-4 * 3}
# By the export's precision: that of a weight of each type, the coarsest first. Some layers may have stepped back.
WEIGHT_PRECISIONS: dict[str | None, dict[np.dtype, str]] = {
    None: {},
    "fp16": {FLOAT16: "fp16"},
    "int8": {INT8: "int8", UINT8: "int8", FLOAT16: "fp16"},
    "int4": {UINT8: "int4", INT8: "int8", FLOAT16: "fp16"},
}
_OPERATORS_IN_A_LAYER = 4  # such as a product, a bias, a norm and a scale
_OPERATORS_IN_A_RECURRENCE = 64  # a dozen a step, for the few steps that it takes the gates to forget
_SUM_MARGIN = 4  # over the error that one order of adding is measured to have
_SHORT_SUM = 64  # terms, whose error `OF_TYPE` covers


@dataclass(frozen=True)
class Rounding:
    arithmetic: float  # relative
    weights: float  # relative, and 0 unless they are of reduced precision
    least: float  # absolute

    def margin(self, want: np.ndarray) -> float:
        return max(max(self.arithmetic, self.weights) * magnitude(want), self.least)


def rounding_of(checkpoint: Checkpoint, want: np.ndarray) -> Rounding:
    """It follows Paddle's types, so a file that computes in narrower ones without saying so is wrong."""
    names = [name for operator in checkpoint.operators for name in (*operator.input_names(), *operator.output_names())]
    dtypes = [dtype for dtype in (want.real.dtype, *checkpoint.ports.dtypes(names)) if dtype in OF_TYPE]
    coarsest = max(dtypes, key=OF_TYPE.__getitem__, default=FLOAT32)
    working = sum(bool(operator.inputs) for operator in checkpoint.operators)
    working += _OPERATORS_IN_A_RECURRENCE * (Trait.RECURS in checkpoint.traits)
    # Independent errors add up as the square root of their number.
    growth = math.sqrt(max(working / _OPERATORS_IN_A_LAYER, 1))
    arithmetic = OF_TYPE[coarsest] * growth
    weights = OF_PRECISION[precision] * growth if (precision := reduced_precision(checkpoint)) else 0
    # Some kernels flush to zero what is below the normal range.
    least = arithmetic if Trait.SATURATES in checkpoint.traits else float(np.finfo(coarsest).tiny)
    return Rounding(arithmetic, weights, least)


def reduced_precision(checkpoint: Checkpoint) -> str | None:
    """That of this checkpoint's coarsest weight, if compression has rounded any."""
    file = checkpoint.ports.file
    if file.precision == "int8" and Trait.QUANTISES in checkpoint.traits:  # It was quantised anew, to other levels.
        return file.precision
    read = {name for node in checkpoint.all_nodes() for name in node.input}.union(checkpoint.weights)
    dtypes = {file.declared_types.get(name) for name in read & file.weight_sizes.keys()}
    return next((precision for dtype, precision in WEIGHT_PRECISIONS[file.precision].items() if dtype in dtypes), None)


def long_sum_error(checkpoint: Checkpoint, values: Mapping[Tap, np.ndarray]) -> float:
    """The relative error of adding these very terms one by one, as many kernels do. On a blank page it is large."""
    errors = [0.0]
    for operator, tap in checkpoint.operands(Trait.REDUCES, Trait.NORMALISES).items():
        terms = values.get(tap)
        if terms is not None and is_float(terms.dtype) and terms.size:
            count = _terms_in_a_sum(operator, terms.shape, values[checkpoint.tap].size)
            errors.append(_running_sum_error(terms, count) if count > _SHORT_SUM else 0)
    return _SUM_MARGIN * max(errors)


def _terms_in_a_sum(operator: Operator, shape: tuple[int, ...], results: int) -> int:
    if Trait.REDUCES.fits(operator):
        return math.prod(shape) // max(results, 1)
    if "begin_norm_axis" in operator.attrs:
        return math.prod(shape[operator.attrs["begin_norm_axis"] :])
    if operator.type == "group_norm":
        return math.prod(shape[1:]) // operator.attrs.get("groups", 1)
    if operator.type == "instance_norm":
        return math.prod(shape[2:])
    return max(shape, default=1)


def _running_sum_error(terms: np.ndarray, count: int) -> float:
    sizes = np.nan_to_num(np.abs(terms).ravel()[: terms.size // count * count], posinf=0)
    errors = []
    # A sum's terms lie side by side, or far apart. Rather than follow each layout, take the worse of the two.
    for rows in (sizes.reshape(-1, count), sizes.reshape(count, -1).T):
        exact = rows.sum(axis=1, dtype=np.float64)
        running = np.cumsum(rows, axis=1, dtype=np.promote_types(terms.dtype, FLOAT32))[:, -1]
        errors.append(np.max(np.abs(running - exact) / np.maximum(exact, np.finfo(np.float64).tiny)))
    return float(max(errors))
