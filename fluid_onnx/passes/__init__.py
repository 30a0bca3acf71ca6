"""Rewrites of a whole graph."""

from __future__ import annotations

from collections import defaultdict

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Model
from fluid_onnx.passes import affine, branches, cpu, layout, loops, patterns, quantised, shortcuts, small_sigmoids
from fluid_onnx.passes.digits import keep_digits
from fluid_onnx.passes.half_rounding import keep_half_rounding
from fluid_onnx.passes.long_lists import chunk_long_lists
from fluid_onnx.passes.prune import prune
from fluid_onnx.passes.rewriter import Rewriter, Rule
from fluid_onnx.passes.softmax_floor import drop_unseen_floors
from fluid_onnx.passes.weights import merge_equal_constants, unfold_copies

MOST_ROUNDS = 6
REPEATED_RULES = [
    *patterns.FOLLOWING_RULES,
    *affine.RULES,
    *branches.RULES,
    *layout.RULES,
    *shortcuts.RULES,
    *loops.RULES,
]


def finish(model: Model, builder: ControlBuilder, *, optimize: bool, is_float32: bool = True) -> None:
    """`is_float32` is false where half precision or quantisation is to follow."""
    prune(model.graph)
    builder.follows_sizes = False
    drop_unseen_floors(model.graph)
    if rules := small_sigmoids.rules_for(model.graph):  # not an optimisation: the results depend on it
        _apply(model, builder, rules)
    if optimize:
        loops.drop_needless_state(model.graph)
        prune(model.graph)
        _apply(model, builder, patterns.RULES)  # first: moving or folding one of their steps would hide them
        _apply(model, builder, REPEATED_RULES, MOST_ROUNDS)
        loops.hoist_invariants(model.graph)
        merge_equal_constants(model.graph)
        _apply(model, builder, cpu.RULES if is_float32 else [])  # this also shares nodes that have become equal
    _apply(model, builder, quantised.RULES)  # not an optimisation: the results depend on it
    chunk_long_lists(model.graph, builder)
    unfold_copies(model.graph)
    keep_digits(model.graph)
    keep_half_rounding(model.graph, builder)


def _apply(model: Model, builder: ControlBuilder, rules: list[tuple[tuple[str, ...], Rule]], rounds: int = 1) -> None:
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
