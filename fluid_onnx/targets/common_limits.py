"""Limits that several runtimes share."""

from __future__ import annotations

from collections.abc import Collection

from fluid_onnx.graph.element_types import FLOAT16, FLOAT64
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.support.constants import FIRST_OPSET
from fluid_onnx.targets.shortcomings import Limit, Nodes
from fluid_onnx.targets.survey import Survey


def tensors_of(node: Node) -> list[Value]:
    return [value for value in (*node.inputs, *node.outputs) if value is not None and not value.is_sequence]


def uses_float64(node: Node, survey: Survey) -> bool:
    return any(value.dtype == FLOAT64 for value in tensors_of(node))


def _has_open_rank(node: Node, survey: Survey) -> bool:
    return any(value.shape is None for value in tensors_of(node))


def _rounds_to_half(node: Node, survey: Survey) -> bool:
    return node.attrs["to"] == FLOAT16 and survey.steps_in_half


def _antialiases(node: Node, survey: Survey) -> bool:
    return bool(node.attrs.get("antialias"))


def lacks(op_types: Collection[str]) -> Limit:
    return Limit(Nodes(op_types), "has no {op}")


OPSETS = range(FIRST_OPSET, 24)  # those that have been run in each

NO_ANTIALIASING = Limit(Nodes(["Resize"], _antialiases), "cannot resize with antialiasing, as Pillow does")
NO_FLOAT64 = Limit(Nodes(None, uses_float64), "would compute this float64 {op} in float32")
NO_HALF_ROUNDING = Limit(Nodes(["Cast"], _rounds_to_half), "skips the model's rounding to float16")
NO_OPEN_RANK = Limit(
    Nodes(None, _has_open_rank), "takes no tensor whose rank only the run decides", yields_to_fixed_shapes=True
)
