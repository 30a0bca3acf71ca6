"""Finds Paddle's tensors again in those that the export widened with copies of their first channels.

Such a tensor is named as in `relu_0.tmp_0/12of16`. Without this, a fault could be traced only to a run of such layers.
"""

from __future__ import annotations

import re

import numpy as np
import onnx
from onnx import helper, numpy_helper

_WIDENED = re.compile(r"(?P<name>.+)/(?P<channels>[1-9]\d{0,5})of(?P<width>[1-9]\d{0,5})")


def restore_paddles_tensors(graph: onnx.GraphProto) -> None:
    """Each widened tensor is cut down to Paddle's, and its readers get copies of that."""
    matches = (_WIDENED.fullmatch(name) for node in graph.node for name in node.output[:1])
    widened = {match[0]: match for match in matches if match}
    if not widened:
        return
    nodes = []
    for node in graph.node:
        if node.output and (match := widened.get(node.output[0])):
            node.output[0] += "/whole"
            nodes += [node, *_there_and_back(node.output[0], match)]
        elif not _already_cuts_down(node, widened):
            nodes.append(node)
    rebuilt = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(rebuilt.node)


def _already_cuts_down(node: onnx.NodeProto, widened: dict[str, re.Match[str]]) -> bool:
    match = widened.get(node.input[0]) if node.op_type == "Slice" and node.input else None
    return match is not None and list(node.output) == [match["name"]]


def _there_and_back(whole: str, match: re.Match[str]) -> list[onnx.NodeProto]:
    channels = int(match["channels"])
    there = _channels_of(whole, np.arange(channels), match["name"])
    back = _channels_of(match["name"], np.arange(int(match["width"])) % channels, match[0])
    return there + back


def _channels_of(source: str, channels: np.ndarray, result: str) -> list[onnx.NodeProto]:
    index = f"{result}/channels"
    return [
        helper.make_node("Constant", [], [index], value=numpy_helper.from_array(channels.astype(np.int64))),
        helper.make_node("Gather", [source, index], [result], axis=1),
    ]
