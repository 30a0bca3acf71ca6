"""Gives each recurrent layer an input of its own.

OpenVINO transposes a layer's input, and shares equal transposes. It may then turn one into a reshape, which suits
that layer and garbles the data of the others.
"""

from __future__ import annotations

import itertools

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.targets.lowering import again
from fluid_onnx.targets.lowering.recurrence import RECURRENT
from fluid_onnx.targets.shortcomings import Nodes, Workaround
from fluid_onnx.targets.survey import Survey


def _shares_its_steps(layer: Node, survey: Survey) -> bool:
    others = (node for node in survey.nodes_of([*RECURRENT, "Transpose"]) if node is not layer)
    return any(node.input(0) is layer.input(0) for node in others)


def widen_shared_steps(graph: Graph, builder: ControlBuilder, found: list[Node]) -> None:
    """A mere copy would be removed. So each layer gets another number of features that are zero."""
    counts = itertools.count(1)

    def widened(layer: Node, builder: ControlBuilder) -> list[Value]:
        after = [0, 0, next(counts)]
        return again(layer, *(builder.pad(factor, [0, 0, 0], after) for factor in (layer.input(0), layer.input(1))))

    Workaround.lowering(widened, RECURRENT).mend(graph, builder, found)


WORKAROUND = Workaround("widen_shared_steps", Nodes(RECURRENT, _shares_its_steps), widen_shared_steps)
