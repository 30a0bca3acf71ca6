"""QuantizeLinear and DequantizeLinear as float arithmetic, which no runtime takes for an integer kernel.

They are those of a model that Paddle quantised: int8, with constant steps and a zero point of 0.
"""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT32, INT8
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import verbatim
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey


def _follows_a_quantiser(node: Node, survey: Survey) -> bool:
    return node.input(0).made_by("QuantizeLinear") is not None


def round_in_floats(node: Node, builder: ControlBuilder) -> Value:
    rounding = node.input(0).node
    assert rounding
    limits = np.iinfo(INT8)
    levels = builder.Round(rounding.input(0) / steps_of(rounding))
    return builder.clip(levels, limits.min, limits.max) * steps_of(node)


def widen_levels(node: Node, builder: ControlBuilder) -> Value:
    """The Cast is not folded, so a weight stays as narrow in the file as it was."""
    return verbatim("Cast", node.input(0), dtype=FLOAT32, to=FLOAT32) * steps_of(node)


def steps_of(node: Node) -> np.ndarray:
    """Shaped to broadcast."""
    steps = node.input(1).load()
    later_axes = node.input(0).rank - 1 - node.attrs.get("axis", 1) if steps.ndim else 0
    return steps.reshape(steps.shape + (1,) * later_axes)


FOR_ACTIVATIONS = Workaround.lowering(round_in_floats, ["DequantizeLinear"], _follows_a_quantiser)
FOR_WEIGHTS = Workaround.insertion(widen_levels, ["DequantizeLinear"])
