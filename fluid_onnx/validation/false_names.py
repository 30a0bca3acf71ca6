"""Tensors that bear one of Paddle's names and hold something else.

Our exports have none. But when another tool folds a norm into a convolution, the result may keep the latter's name.
"""

from __future__ import annotations

import math
from collections import defaultdict

from fluid_onnx.validation.own_errors import Finding
from fluid_onnx.validation.tracing import Measure, Trace

_FAR_SMALLER = 10


def false_names(trace: Trace) -> set[str]:
    """Leaving them out hides no fault: their operators are then judged together with the next."""
    readers = defaultdict(list)
    for name, checkpoint in trace.checkpoints.items():
        for start in checkpoint.starts:
            readers[start].append(trace.measures[name])
    wrong = [each.tensor for each in trace.having(Finding.WRONG) if each.tensor not in each.ports.outputs]
    healed = {
        name
        for name in wrong
        if all(_is_far_below(reader.error, trace.measures[name].error) for reader in readers[name])
    }
    # A true fault can fade too, in an operator that saturates. But that operator is right on Paddle's value.
    is_misled = any(_needs_the_file_s_own_value(reader) for name in healed for reader in readers[name])
    return healed if is_misled else set()


def _needs_the_file_s_own_value(reader: Measure) -> bool:
    if reader.own.finding is Finding.UNKNOWN:  # Paddle's has another shape.
        return _is_far_below(reader.error, math.inf)
    return reader.own.finding is Finding.WRONG and _is_far_below(reader.error, reader.own.error)


def _is_far_below(error: float | None, other: float | None) -> bool:
    return error is not None and other is not None and _FAR_SMALLER * error < other
