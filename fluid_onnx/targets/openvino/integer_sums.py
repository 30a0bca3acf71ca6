"""OpenVINO sums integers in float32. That will do for a total that becomes a float32, unless large terms cancel."""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import again
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey

_FITS_32_BITS = 2.0**30  # with room for the rounding


def _reads_a_rounded_sum(cast: Node, survey: Survey) -> bool:
    """A sum that is also read as an integer would stay in the graph, so that one is refused."""
    total = cast.input(0).made_by("ReduceSum")
    is_rounded = total is not None and total.input(0) in survey.integers_beyond_float32
    return is_rounded and cast.input(0) in survey.only_made_float32


def sum_small_totals_exactly(cast: Node, builder: ControlBuilder) -> Value:
    """A running sum is exact, but wraps around at 32 bits. So it stands only where the total is small."""
    total = cast.input(0).node
    assert total
    terms = total.input(0)
    (rounded,) = again(total, builder.cast(terms, FLOAT32))
    for axis in total.integers("axes", 1) or range(terms.rank):
        before = [int(other == axis % terms.rank) for other in range(terms.rank)]
        running = builder.CumSum(builder.pad(terms, before, [0] * terms.rank, 0), axis)  # the axis may be empty
        terms = builder.Gather(running, [-1], axis=axis)
    exact = builder.reshape(builder.cast(terms, FLOAT32), builder.dims(rounded))
    return builder.Where(builder.Abs(rounded) < _FITS_32_BITS, exact, rounded)


WORKAROUND = Workaround.lowering(sum_small_totals_exactly, ["Cast"], _reads_a_rounded_sum)
