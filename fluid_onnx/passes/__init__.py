"""Rewrites of a whole graph."""

from __future__ import annotations

from collections import defaultdict

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Model
from fluid_onnx.passes import affine, layout, patterns
from fluid_onnx.passes.prune import prune
from fluid_onnx.passes.rewriter import Rewriter, Rule
from fluid_onnx.passes.weights import merge_equal_constants, unfold_copies

MOST_ROUNDS = 6


def finish(model: Model, builder: ControlBuilder, *, optimize: bool) -> None:
    prune(model.graph)
    builder.follows_sizes = False
    if optimize:
        # Patterns go first: moving or folding one of their steps would hide them.
        _apply(model, builder, patterns.RULES, rounds=1)
        _apply(model, builder, [*affine.RULES, *layout.RULES], MOST_ROUNDS)
        merge_equal_constants(model.graph)
        _apply(model, builder, [], rounds=1)  # nodes that equal constants have made equal
    unfold_copies(model.graph)


def _apply(model: Model, builder: ControlBuilder, rules: list[tuple[tuple[str, ...], Rule]], rounds: int) -> None:
    by_type = defaultdict(list)
    for op_types, rule in rules:
        for op_type in op_types:
            by_type[op_type].append(rule)
    rewriter = Rewriter(builder, by_type)
    for _ in range(rounds):
        changed = rewriter.run(model.graph)
        prune(model.graph)
        if not changed:
            break
