"""Finds Paddle's tensors again in those that the export widened with copies of their first channels.

Without this, a fault could be traced only to a run of such layers.
"""

from __future__ import annotations

import onnx
from onnx import helper

from fluid_onnx.support.widened_names import WidenedName


def restore_paddles_tensors(graph: onnx.GraphProto) -> None:
    """Each widened tensor is cut down to Paddle's, and its readers get copies of that."""
    results = (name for node in graph.node for name in node.output[:1])
    widened = {name: parts for name in results if (parts := WidenedName.parse(name))}
    if not widened:
        return
    nodes = []
    for node in graph.node:
        if node.output and (parts := widened.get(node.output[0])):
            node.output[0] += "/whole"
            nodes += [node, *_there_and_back(node.output[0], parts)]
        elif not _already_cuts_down(node, widened):
            nodes.append(node)
    rebuilt = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(rebuilt.node)


def _already_cuts_down(node: onnx.NodeProto, widened: dict[str, WidenedName]) -> bool:
    parts = widened.get(node.input[0]) if node.op_type == "Slice" and node.input else None
    return parts is not None and list(node.output) == [parts.name]


def _there_and_back(whole: str, parts: WidenedName) -> list[onnx.NodeProto]:
    """A channel becomes the mean of itself and its copy, as in the next layer. So a fault in either one shows."""
    copied = parts.width - parts.channels
    first, copies, mean, rest, again = (f"{whole}/{part}" for part in ("first", "copies", "mean", "rest", "again"))
    return [
        *_channels_of(whole, 0, copied, first),
        *_channels_of(whole, copied, parts.channels, rest),
        *_channels_of(whole, parts.channels, parts.width, copies),
        helper.make_node("Mean", [first, copies], [mean]),
        helper.make_node("Concat", [mean, rest], [parts.name], axis=1),
        *_channels_of(parts.name, 0, copied, again),
        helper.make_node("Concat", [parts.name, again], [str(parts)], axis=1),
    ]


def _channels_of(source: str, start: int, end: int, result: str) -> list[onnx.NodeProto]:
    settings = {f"{result}/start": start, f"{result}/end": end, f"{result}/axis": 1}
    constants = [
        helper.make_node("Constant", [], [name], value=helper.make_tensor(name, onnx.TensorProto.INT64, [1], [number]))
        for name, number in settings.items()
    ]
    return [*constants, helper.make_node("Slice", [source, *settings], [result])]
