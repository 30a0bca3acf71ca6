"""Nodes in the types and ranks that TensorRT's parser takes."""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import BOOL, FLOAT32, INT32, INT64, is_float
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import again, spellings
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey
from fluid_onnx.targets.tensorrt.parser_table import TYPES

_WITHOUT_TRUTHS = [op_type for op_type, types in TYPES.items() if INT32 in types and BOOL not in types]


def _reads_truths(node: Node, survey: Survey) -> bool:
    return node.input(0).dtype == BOOL


def take_truths_as_integers(node: Node, builder: ControlBuilder) -> list[Value]:
    inputs = [builder.cast(x, INT32) if x is not None and x.dtype == BOOL else x for x in node.inputs]
    return [builder.cast(new, old.dtype) for new, old in zip(again(node, *inputs), node.outputs, strict=True)]


def _reads_no_floats(node: Node, survey: Survey) -> bool:
    return not is_float(node.input(0).dtype)


def _reads_small_integers(node: Node, survey: Survey) -> bool:
    """Counts and offsets, which float32 holds exactly up to 2 ** 24."""
    return node.input(0).dtype in (INT32, INT64) and node.input(0) not in survey.integers_beyond_float32


def compute_in_floats(node: Node, builder: ControlBuilder) -> Value:
    (result,) = again(node, builder.cast(node.input(0), FLOAT32))
    return builder.cast(result, node.outputs[0].dtype)


def find_nonzero_floats(node: Node, builder: ControlBuilder) -> list[Value]:
    return again(node, builder.cast(node.input(0), FLOAT32))


def _pools_a_line(node: Node, survey: Survey) -> bool:
    return len(node.attrs["kernel_shape"]) == 1 and len(node.outputs) == 1


def pool_as_image(node: Node, builder: ControlBuilder) -> Value:
    attrs = {name: [1, *node.attrs[name]] for name in ("kernel_shape", "strides", "dilations") if name in node.attrs}
    before, after = node.attrs.get("pads", [0, 0])
    pads = None if "auto_pad" in node.attrs else [0, before, 0, after]
    (result,) = again(node, builder.unsqueeze(node.input(0), [2]), **attrs, pads=pads)
    return builder.squeeze(result, [2])


def _has_capitals(node: Node, survey: Survey) -> bool:
    return bool(node.attrs["equation"] != node.attrs["equation"].lower())


def label_in_lower_case(node: Node, builder: ControlBuilder) -> list[Value]:
    equation = node.attrs["equation"]
    labels = dict.fromkeys(filter(str.isalpha, equation))
    return again(node, equation=equation.translate({ord(old): ord("a") + new for new, old in enumerate(labels)}))


WORKAROUNDS = [
    Workaround.lowering(spellings.transform_by_matrix, ["DFT"]),
    Workaround.lowering(spellings.clip_by_extremes, ["Clip"], _reads_no_floats),
    Workaround.lowering(take_truths_as_integers, _WITHOUT_TRUTHS, _reads_truths),
    Workaround.lowering(compute_in_floats, ["CumSum"], _reads_small_integers),
    Workaround.lowering(find_nonzero_floats, ["NonZero"], _reads_no_floats),
    Workaround.lowering(pool_as_image, ["AveragePool", "MaxPool"], _pools_a_line),
    Workaround.lowering(label_in_lower_case, ["Einsum"], _has_capitals),
]
