"""Layers with very few channels in their result. A CPU's kernels compute 8 or 16 at once, wanted or not."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.inference import POINTWISE
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.convolutions import Convolution, mix_channels
from fluid_onnx.passes.rewriter import Rewriter, Rules

FEWEST_CHANNELS = 16  # of the input, to fill the blocks of a depthwise convolution
FEWEST_TAPS = 9  # of the kernel, to pay for a second layer
MOST_TILE_ELEMENTS = 32  # that one pixel turns into; beyond that, DepthToSpace takes longer than is saved


def one_channel_by_depth(node: Node, rewriter: Rewriter) -> Value | None:
    """A convolution that gives one channel, as the sum of the channels of a depthwise one."""
    layer = Convolution.of(node, rewriter)
    if layer is None or layer.outputs > 1 or layer.inputs < FEWEST_CHANNELS or np.prod(layer.kernel) < FEWEST_TAPS:
        return None
    weights = layer.new_weights(lambda array: array.swapaxes(0, 1), [layer.inputs, 1, *layer.kernel])
    by_channel = layer.over(layer.x, weights, None, groups=layer.inputs)
    return mix_channels(by_channel, np.ones((1, layer.inputs, 1, 1), np.float32), layer.bias)


def tiles_as_channels(node: Node, rewriter: Rewriter) -> Value | None:
    """Two ConvTranspose in a row that turn each pixel into a tile, as a head that draws a mask has.

    Here a tile's pixels stay channels of 1x1 convolutions until the end.
    """
    activation = rewriter.sole(node.input(0), *POINTWISE)
    first = _tiling(activation and rewriter.sole(activation.input(0), "ConvTranspose"), rewriter)
    second = _tiling(node, rewriter)
    if activation is None or first is None or second is None:
        return None
    outer = first.strides[0]
    side = outer * second.strides[0]
    elements = side * side * second.outputs
    if elements > MOST_TILE_ELEMENTS:
        return None
    width = outer * outer * first.outputs

    def first_by_pixel(weights: np.ndarray) -> np.ndarray:
        return weights.transpose(2, 3, 1, 0)

    def second_by_pixel(weights: np.ndarray) -> np.ndarray:
        """Each pixel of the tile reads only the channels of the pixel that it lies in."""
        same = np.eye(outer, dtype=weights.dtype)
        return np.asarray(np.einsum("yv,xu,iojk->yjxkovui", same, same, weights))

    builder = rewriter.builder
    weights = first.new_weights(first_by_pixel, [width, first.inputs, 1, 1])
    x = mix_channels(first.x, weights, _for_each_pixel(first.bias, outer))
    x = builder.node(activation.op_type, [x, *activation.inputs[1:]], **activation.attrs)[0]
    weights = second.new_weights(second_by_pixel, [elements, width, 1, 1])
    x = mix_channels(x, weights, _for_each_pixel(second.bias, side))
    return builder.DepthToSpace(x, blocksize=side)


def _tiling(node: Node | None, rewriter: Rewriter) -> Convolution | None:
    """A ConvTranspose whose results are squares that neither overlap nor leave gaps."""
    layer = Convolution.of(node, rewriter, "ConvTranspose")
    if layer is None or layer.groups > 1 or layer.is_dilated:
        return None
    margins = [*layer.pads, *layer.node.attrs.get("output_padding", ())]
    return layer if len({*layer.kernel, *layer.strides}) == 1 and not any(margins) else None


def _for_each_pixel(bias: Value | None, side: int) -> np.ndarray | None:
    return None if bias is None else np.tile(bias.load(), side * side)


RULES: Rules = [(("Conv",), one_channel_by_depth), (("ConvTranspose",), tiles_as_channels)]
