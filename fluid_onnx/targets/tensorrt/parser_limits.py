"""The restrictions that TensorRT's parser documents."""

from __future__ import annotations

from fluid_onnx.graph.element_types import INT8, UINT8, is_bfloat16
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.common_limits import NO_ANTIALIASING, NO_FLOAT64, NO_OPEN_RANK, tensors_of
from fluid_onnx.targets.lowering import loop_forms
from fluid_onnx.targets.shortcomings import Limit, Nodes
from fluid_onnx.targets.survey import Survey
from fluid_onnx.targets.tensorrt.parser_table import TYPES

MOST_SORTED = 3839
_DATA_DEPENDENT = ("NonMaxSuppression", "NonZero")


def _is_unknown(node: Node, survey: Survey) -> bool:
    """A custom node is for one of TensorRT's plug-ins."""
    return not node.domain and node.op_type not in TYPES


def _has_other_types(node: Node, survey: Survey) -> bool:
    def is_taken(value: Value) -> bool:
        if value.dtype == UINT8:
            return node.op_type == "Cast" and (value in survey.outputs or value in survey.graph.inputs)
        if value.dtype == INT8:
            return node.op_type in ("DequantizeLinear", "QuantizeLinear")
        return value.dtype in TYPES["Identity"] or (is_bfloat16(value.dtype) and node.op_type == "Cast")

    if node.op_type not in TYPES or node.domain:
        return False
    first = node.optional(0)
    has_own_rule = first is None or node.op_type in ("Cast", "Loop")
    return not all(map(is_taken, tensors_of(node))) or not (has_own_rule or node.input(0).dtype in TYPES[node.op_type])


def _changes_shapes(loop: Node, survey: Survey) -> bool:
    (body,) = loop.subgraphs()
    states = zip(loop_forms.first_state(loop), body.inputs[2:], body.outputs[1:], strict=False)
    return any(len({value.shape for value in state}) > 1 for state in states)


def _stacks_an_open_count(loop: Node, survey: Survey) -> bool:
    has_stacks = len(loop.outputs) > len(loop_forms.first_state(loop))
    return has_stacks and loop_forms.fixed_passes(loop) is None


def _stacks_as_many_as_a_size(loop: Node, survey: Survey) -> bool:
    count = loop.optional(0)
    return _stacks_an_open_count(loop, survey) and count is not None and count.sizes is not None


def _holds_data_dependent_shapes(node: Node, survey: Survey) -> bool:
    return any(inner.op_type in _DATA_DEPENDENT for subgraph in node.subgraphs() for inner in subgraph.walk())


def _sorts_too_many(node: Node, survey: Survey) -> bool:
    return node.input(1).is_const and node.input(1).number() > MOST_SORTED


def _is_odd_pooling(node: Node, survey: Survey) -> bool:
    return len(node.outputs) > 1 or any(step != 1 for step in node.attrs.get("dilations", ()))


def _reduces(node: Node, survey: Survey) -> bool:
    return node.attrs.get("reduction", "none") != "none"


def _is_cubic(node: Node, survey: Survey) -> bool:
    return node.attrs.get("mode") == "cubic"


def _samples_no_image(node: Node, survey: Survey) -> bool:
    return len(node.input(0).shape or ()) != 4


LIMITS = [
    Limit(Nodes(None, _is_unknown), "has no {op}"),
    NO_OPEN_RANK,
    NO_FLOAT64,
    Limit(Nodes(None, _has_other_types), "has no {op} for tensors of this type"),
    Limit(Nodes(["Loop"], _changes_shapes), "takes no loop that changes a tensor's shape"),
    Limit(Nodes(["If", "Loop"], _holds_data_dependent_shapes), "takes no shape that depends on the data inside {op}"),
    Limit(Nodes(["Loop"], _stacks_as_many_as_a_size), "stacks a loop's results only along a fixed size", True),
    Limit(Nodes(["Loop"], _stacks_an_open_count), "stacks a loop's results only over a fixed number of passes"),
    Limit(Nodes(["TopK"], _sorts_too_many), f"sorts at most {MOST_SORTED:,} elements"),
    Limit(Nodes(["AveragePool", "LpPool", "MaxPool"], _is_odd_pooling), "pools without dilation and without indices"),
    Limit(Nodes(["ScatterND"], _reduces), "has no ScatterND with a reduction"),
    Limit(Nodes(["Resize"], _is_cubic), "resizes only by nearest or linear"),
    NO_ANTIALIASING,
    Limit(Nodes(["GridSample"], _samples_no_image), "samples only in two dimensions"),
]
