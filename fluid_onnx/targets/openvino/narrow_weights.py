"""Has OpenVINO widen int8 weights as it loads the file.

It keeps a weight in 8 bits where a Cast to floats and a Mul follow it, and then takes any scale for that of a column.
"""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT32, INT8, INT32
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import verbatim
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey


def _widens_levels(cast: Node, survey: Survey) -> bool:
    return cast.input(0).is_const and cast.input(0).dtype == INT8 and cast.attrs["to"] == FLOAT32


def widen_in_two_steps(cast: Node, builder: ControlBuilder) -> Value:
    return verbatim("Cast", verbatim("Cast", cast.input(0), dtype=INT32, to=INT32), dtype=FLOAT32, to=FLOAT32)


WORKAROUND = Workaround.insertion(widen_in_two_steps, ["Cast"], _widens_levels)
