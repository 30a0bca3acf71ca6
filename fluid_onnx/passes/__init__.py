"""Rewrites of a whole graph."""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Model
from fluid_onnx.passes.prune import prune


def optimise(model: Model, builder: ControlBuilder) -> None:
    prune(model.graph)
