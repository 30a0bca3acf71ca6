"""Nodes that the WebGPU build gets wrong, or cannot load, in some form."""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import INT64, is_bfloat16
from fluid_onnx.graph.inference import END
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import again
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey

_ACTIVATIONS = (
    *("Clip", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh"),
    "ThresholdedRelu",
)


def _widens_a_weight(node: Node, survey: Survey) -> bool:
    return node.input(0).is_const and is_bfloat16(node.input(0).dtype)


def store_widened(node: Node, builder: ControlBuilder) -> Value:
    weight, dtype = node.input(0), node.outputs[0].dtype
    return builder.computed(lambda rows: rows.astype(dtype), [weight], dtype, weight.dims, by_rows=True)


def _may_start_back_from_the_end(node: Node, survey: Survey) -> bool:
    x, starts, axes, steps = node.input(0), node.input(1), node.integers("axes", 3), node.integers("steps", 4)
    if x.shape is None or axes is None or steps is None or min(steps) > 0:
        return False
    if not starts.is_const:
        return True
    pairs = zip(starts.load().tolist(), (x.dims[axis] for axis in axes), strict=True)
    return any(start == size or (isinstance(size, str) and 0 < start < END) for start, size in pairs)


def start_at_the_last_element(node: Node, builder: ControlBuilder) -> list[Value]:
    """Going backwards from just past the end, WebGPU's Slice reads the next row."""
    x, starts = node.input(0), builder.cast(node.input(1), INT64)
    axes, steps = node.integers("axes", 3) or [], node.integers("steps", 4) or []
    lasts = [builder.dim(x, axis) - 1 if step < 0 else END for axis, step in zip(axes, steps, strict=True)]
    return again(node, x, builder.cast(builder.minimum(starts, builder.vector(lasts)), node.input(1).dtype))


def _reads_channels_by_threes(node: Node, survey: Survey) -> bool:
    if node.attrs.get("group", 1) != 1 or node.input(1).size is None or node.input(1).rank > 4:
        return False
    filters, channels, *window = map(int, node.input(1).dims)
    is_pointwise = max(window) == 1 and set(node.attrs.get("strides", [1])) == {1}
    return channels > 3 and channels % 3 == 0 and channels % 4 != 0 and filters % 4 == 0 and not is_pointwise


def pad_channels_to_fours(node: Node, builder: ControlBuilder) -> list[Value]:
    """Its kernel for channels in threes is right only for a single three."""
    x, weights = node.input(0), node.input(1)
    after = [-int(weights.dims[1]) % 4 if axis == 1 else 0 for axis in range(weights.rank)]
    return again(node, *(builder.pad(factor, [0] * weights.rank, after) for factor in (x, weights)))


def _follows_a_fused_activation(node: Node, survey: Survey) -> bool:
    step = node.input(0).made_by(*_ACTIVATIONS)
    while step and (earlier := step.input(0).made_by("Add", "BatchNormalization", "Mul")):
        step = earlier
    return step is not None and step.input(0).made_by("Conv") is not None


def keep_activations_apart(node: Node, builder: ControlBuilder) -> list[Value]:
    """It fuses both into the convolution, where the second takes the place of the first."""
    x = node.input(0)
    return again(node, builder.Where(x < x, x, x))


WORKAROUNDS = [
    Workaround.lowering(store_widened, ["Cast"], _widens_a_weight),
    Workaround.lowering(start_at_the_last_element, ["Slice"], _may_start_back_from_the_end),
    Workaround.lowering(pad_channels_to_fours, ["Conv"], _reads_channels_by_threes),
    Workaround.lowering(keep_activations_apart, _ACTIVATIONS, _follows_a_fused_activation),
]
