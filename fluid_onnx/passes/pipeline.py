"""The passes that every export goes through, in order. A target adds its own between them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from fluid_onnx.errors import our_faults_in
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.printer import graph_text
from fluid_onnx.graph.values import Graph, Model
from fluid_onnx.graph.verifier import verify
from fluid_onnx.passes import affine, invariants, layout, parallel, patterns, portable, shortcuts
from fluid_onnx.passes.prune import prune
from fluid_onnx.passes.rewriter import Rules, rewrite
from fluid_onnx.passes.softmax_floor import drop_unseen_floors
from fluid_onnx.passes.stored_once import merge_equal_constants, unfold_copies

MOST_ROUNDS = 6  # of the rules that enable one another; real models settle in three

log = logging.getLogger(__name__)


class Purpose(Enum):
    NEEDED = auto()  # the results, or the size of the file, depend on it
    SPEED = auto()  # left out by --no_optimize
    SPEED_IN_FLOAT32 = auto()  # also left out by --fp16


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Graph, ControlBuilder], object]
    purpose: Purpose = Purpose.NEEDED

    @classmethod
    def of(cls, function: Callable[[Graph], object], purpose: Purpose = Purpose.NEEDED) -> Pass:
        """A pass that needs no builder, named after its function."""
        return cls(function.__name__, lambda graph, _: function(graph), purpose)

    @classmethod
    def of_rules(cls, name: str, rules: Rules, purpose: Purpose = Purpose.NEEDED, rounds: int = 1) -> Pass:
        return cls(name, lambda graph, builder: rewrite(graph, builder, rules, rounds), purpose)


_FOLDING_RULES = [
    *patterns.FOLLOWING_RULES,
    *affine.RULES,
    *parallel.RULES,
    *layout.RULES,
    *shortcuts.RULES,
    *invariants.RULES,
]

STANDARD_PASSES = (
    Pass.of(prune),
    Pass.of(drop_unseen_floors),
    Pass.of(invariants.drop_needless_state, Purpose.SPEED),
    Pass.of_rules("find_functions", patterns.RULES, Purpose.SPEED),  # before folding hides one of their steps
    Pass.of_rules("fold", _FOLDING_RULES, Purpose.SPEED, MOST_ROUNDS),
    Pass.of(invariants.hoist_invariants, Purpose.SPEED),
    Pass.of(merge_equal_constants, Purpose.SPEED),
    Pass.of(unfold_copies),
    Pass.of(portable.compare_by_less),
)


def run_passes(
    model: Model, builder: ControlBuilder, passes: Sequence[Pass], *, debug: bool = False, shown: Collection[str] = ()
) -> None:
    """With `debug`, the graph is verified after each pass. It is logged after those that are `shown`."""
    builder.follows_sizes = False
    text = graph_text(model.graph) if debug else ""
    for step in passes:
        with our_faults_in(f"the pass '{step.name}'"):
            step.run(model.graph, builder)
            if debug:
                text = _log_result(step, model.graph, text, step.name in shown)
                verify(model.graph, model.opset)


def _log_result(step: Pass, graph: Graph, earlier_text: str, is_shown: bool) -> str:
    text = graph_text(graph)
    count = sum(1 for _ in graph.walk())
    log.debug("%s: %s", step.name, "no change" if text == earlier_text else f"{count} nodes")
    if is_shown:
        log.debug("%s", text)
    return text
