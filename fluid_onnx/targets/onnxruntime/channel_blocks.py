"""Widens tensors whose number of channels would keep onnxruntime from its blocked convolutions.

The added channels are copies of the first ones, so any step that treats channels one by one keeps them so.
A convolution that reads them all gives each copy half the weight. Zeros would turn an infinity into NaN.
"""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.inference import POINTWISE
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.passes.convolutions import Convolution
from fluid_onnx.passes.rewriter import Rewriter, rewrite
from fluid_onnx.support.widened_names import WidenedName

SMALL_BLOCK = 8  # with AVX2. Filling it costs no processor anything
LARGE_BLOCK = 16  # with AVX-512. An input of fewer channels is not blocked
ALIGNMENT = 4  # nor is one whose channels are not a multiple of this
MOST_GROWTH = 1.6  # in large blocks. With 18 channels for 32, the blocked kernels are slower

_BY_CHANNEL = POINTWISE | {"Add", "Sub", "Mul", "Sum", "AveragePool", "GlobalAveragePool", "MaxPool", "Resize"}


def fill_channel_blocks(graph: Graph, builder: ControlBuilder) -> None:
    if wanted := _misfits_for_convolutions(graph):
        widening = _Widening(wanted)
        rewrite(graph, builder, [(("Conv",), widening.convolution), (tuple(_BY_CHANNEL), widening.step)])
        # A node that skips a Slice has inherited its origin, but does none of that operator's work.
        for node, origins in widening.origins.items():
            node.origins = origins


def _misfits_for_convolutions(graph: Graph) -> set[Value]:
    """Those that a convolution reads, itself or through steps that treat channels one by one."""
    wanted: set[Value] = set()
    for node in reversed(list(graph.walk())):
        if node.op_type == "Conv":
            wanted.update(filter(_is_misfit, [node.input(0)]))
        elif node.op_type in _BY_CHANNEL and node.outputs[0] in wanted:
            wanted.update(filter(_is_misfit, _pictures_of(node)))
    return wanted


def _is_misfit(value: Value) -> bool:
    channels = value.dims[1] if len(value.shape or ()) == 4 else None
    if not isinstance(channels, int) or channels <= SMALL_BLOCK:
        return False
    is_blocked = channels >= LARGE_BLOCK and channels % ALIGNMENT == 0
    return not is_blocked and channels + -channels % LARGE_BLOCK <= MOST_GROWTH * channels


def _pictures_of(node: Node) -> list[Value]:
    """The inputs that must be as wide as its result."""
    if node.op_type == "Resize":
        return [node.input(0)]
    return [value for value in node.inputs if value is not None and value.size != 1]


def _with_copies(array: np.ndarray, axis: int = 0) -> np.ndarray:
    return array.take(np.arange(_filled(array.shape[axis])), axis, mode="wrap")


def _shared_among_copies(weights: np.ndarray) -> np.ndarray:
    copied = -weights.shape[1] % SMALL_BLOCK
    halved = np.concatenate([weights[:, :copied] / 2, weights[:, copied:]], 1)
    return _with_copies(halved, 1)


def _filled(channels: int) -> int:
    return channels + -channels % SMALL_BLOCK


class _Widening:
    """Each widened result is replaced by a Slice of its real channels, which stays only for readers that need it."""

    def __init__(self, wanted: set[Value]) -> None:
        self._wanted = wanted
        self._wide: dict[Value, Value] = {}  # by that Slice
        self.origins: dict[Node, tuple[str, ...]] = {}  # of the new nodes

    def convolution(self, node: Node, rewriter: Rewriter) -> Value | None:
        layer = Convolution.of(node, rewriter)
        if layer is None:
            return None
        if layer.groups > 1:
            return self._depthwise(layer, node) if layer.is_depthwise and layer.x in self._wide else None
        reads_wide = layer.x in self._wide
        gives_wide = node.outputs[0] in self._wanted
        if not reads_wide and not gives_wide:
            return None

        def widened(weights: np.ndarray) -> np.ndarray:
            weights = _shared_among_copies(weights) if reads_wide else weights
            return _with_copies(weights) if gives_wide else weights

        outputs = _filled(layer.outputs) if gives_wide else layer.outputs
        inputs = _filled(layer.inputs) if reads_wide else layer.inputs
        weights = layer.new_weights(widened, [outputs, inputs, *layer.kernel])
        x = self._wide.get(layer.x, layer.x)
        if not gives_wide:
            return self._in_place_of(node, layer.over(x, weights, layer.bias))
        return self._narrowed(layer.over(x, weights, _wide_bias(layer)), node, layer.outputs)

    def _depthwise(self, layer: Convolution, node: Node) -> Value:
        channels = _filled(layer.outputs)
        weights = layer.new_weights(_with_copies, [channels, 1, *layer.kernel])
        wide = layer.over(self._wide[layer.x], weights, _wide_bias(layer), channels)
        return self._narrowed(wide, node, layer.outputs)

    def step(self, node: Node, rewriter: Rewriter) -> Value | None:
        pictures = _pictures_of(node)
        if len(node.outputs) > 1 or not pictures or not all(picture in self._wide for picture in pictures):
            return None
        if node.op_type == "Resize" and not _keeps_channels(node):
            return None
        inputs = [value if value is None else self._wide.get(value, value) for value in node.inputs]
        result = rewriter.builder.node(node.op_type, inputs, **node.attrs)[0]
        return self._narrowed(result, node, int(pictures[0].dims[1]))

    def _narrowed(self, wide: Value, replaced: Node, channels: int) -> Value:
        if name := replaced.outputs[0].name:
            wide.name = str(WidenedName(name, channels, _filled(channels)))
        narrow = wide.builder.Slice(self._in_place_of(replaced, wide), [0], [channels], [1])
        self._wide[narrow] = wide
        return self._in_place_of(replaced, narrow)

    def _in_place_of(self, replaced: Node, result: Value) -> Value:
        if result.node:
            self.origins[result.node] = replaced.origins
        return result


def _wide_bias(layer: Convolution) -> Value | None:
    return None if layer.bias is None else layer.x.builder.constant(_with_copies(layer.bias.load()))


def _keeps_channels(resize: Node) -> bool:
    scales = resize.optional(2)
    return resize.optional(3) is None and scales is not None and scales.is_const and scales.load()[1] == 1
