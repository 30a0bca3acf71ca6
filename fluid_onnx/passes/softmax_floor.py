"""Drops the floor under a softmax's results wherever nothing that reads them can tell it from 0.

Paddle keeps every probability above 1e-28 of the largest, and so do the makers. A logarithm, a division or a comparison
with 0 shows that. A weighted sum, an arg max or the model's own output loses it in rounding.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from fluid_onnx.graph.element_types import BOOL, is_float
from fluid_onnx.graph.flows import CONTROL, Flow, handed_on, reached
from fluid_onnx.graph.inference import COMPARISONS
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.graph.values import SMALL, Graph, Node, Value
from fluid_onnx.makers.nn.activations import FLOOR
from fluid_onnx.passes.prune import prune

# As float64, since NumPy would round a plain number to the type of a float16 weight.
DROWNING = np.float64(1e-20)  # beside a number of this size, the floor is a rounding error
HUGE = np.float64(1e12)  # a larger factor could bring the floor into sight

_SUMS = {"Add", "Sub", "Sum"}
_WEIGHTING = {"Conv", "Einsum", "Gemm", "MatMul"}
_ZERO_TESTS = {"Ceil", "NonZero", "Sign"}
# These hand a tiny or a huge number on, so what reads their result decides.
_CARRYING = {
    *RESHAPES,
    *_SUMS,
    *("Compress", "Concat", "Expand", "Gather", "GatherElements", "GatherND", "Identity", "Pad", "ScatterElements"),
    *("ScatterND", "Slice", "Split", "Tile", "TopK", "Transpose", "Trilu", "Where"),
    *("Abs", "Cast", "Clip", "CumSum", "Div", "Max", "Min", "Mul", "Neg", "Pow", "Relu"),
    *("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "GridSample", "MaxPool", "Resize"),
    *("ReduceL1", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"),
    *("ConcatFromSequence", "SequenceAt", "SequenceConstruct", "SequenceErase", "SequenceInsert", "SplitToSequence"),
}


def drop_unseen_floors(graph: Graph) -> None:
    floors = {node.outputs[0]: plain for node in graph.walk() if (plain := _unfloored(node)) is not None}
    if not floors:
        return
    seen = _seen_closely(list(graph.walk()), floors)
    unseen = {floored: plain for floored, plain in floors.items() if floored not in seen}
    for floored, plain in unseen.items():
        plain.name = floored.name
        plain.hint = floored.hint
    for node in graph.walk():
        node.inputs = [value if value is None else unseen.get(value, value) for value in node.inputs]
    for each in (graph, *(inner for node in graph.walk() for inner in node.subgraphs())):
        each.outputs = [unseen.get(value, value) for value in each.outputs]
    prune(graph)


def _unfloored(node: Node) -> Value | None:
    """`p`, if the node is `Max(p, ReduceMax(p) * FLOOR)`."""
    if node.op_type != "Max" or len(node.inputs) != 2:
        return None
    plain, product = node.input(0), node.input(1).made_by("Mul")
    largest = product.input(0).made_by("ReduceMax") if product else None
    if not product or not largest or largest.input(0) is not plain:
        return None
    factor = product.input(1)
    return plain if factor.is_const and factor.size == 1 and factor.load() == plain.dtype.type(FLOOR) else None


def _seen_closely(nodes: list[Node], floored: Iterable[Value]) -> set[Value]:
    """The values in which some reader could tell the floor from 0."""
    carried: list[Flow] = []
    weighted: list[Flow] = []
    for node in nodes:
        (weighted if node.op_type in _WEIGHTING else carried).extend(_flows(node))
    tiny = reached(floored, carried + weighted)
    drowned = {node.outputs[0] for node in nodes if node.outputs and _drowns(node, tiny)}
    huge = reached(_huge_sources(nodes), carried)

    back = [(to, source) for source, to in carried if to not in drowned]
    back_through_weights = back + [(to, source) for source, to in weighted]
    magnified = [value for node in nodes for value in _magnified(node, tiny)]
    tested = [value for node in nodes for value in _tested(node, tiny, huge)]
    # A weighted sum is as tiny as the floor only by chance, which just a logarithm or the like would punish.
    return reached(magnified, back_through_weights) | reached(tested, back)


def _flows(node: Node) -> Iterator[Flow]:
    """Pairs of values such that the numbers of the first can turn up in the second."""
    if node.op_type in _CARRYING or node.op_type in _WEIGHTING:
        yield from ((value, result) for value in _inputs(node) for result in node.outputs if is_float(result.dtype))
    elif node.op_type in CONTROL:
        yield from handed_on(node)


def _drowns(node: Node, tiny: set[Value]) -> bool:
    """Whether the node adds, or takes as a lower bound, something that is far larger than the floor."""
    if tiny.isdisjoint(node.outputs):
        return False
    if node.op_type in _SUMS:
        return any(value not in tiny and not _is_near_zero(value) for value in _inputs(node))
    bounds = {"Max": node.inputs, "Clip": node.inputs[1:2]}.get(node.op_type, [])
    return any(bound is not None and bound.is_const and (bound.load() > DROWNING).all() for bound in bounds)


def _is_near_zero(value: Value) -> bool:
    """Whether some of its elements are known to be."""
    if filled := value.made_by("ConstantOfShape"):
        return bool(np.abs(filled.attrs.get("value", 0)) < DROWNING)
    return (
        value.is_const
        and value.size is not None
        and value.size <= SMALL
        and bool((np.abs(value.load()) < DROWNING).any())
    )


def _huge_sources(nodes: list[Node]) -> Iterator[Value]:
    """Logits, which a mask may have set to -1e30 or -inf, and such masks."""
    for node in nodes:
        if node.op_type == "Softmax":
            logits = node.input(0)
            yield logits
            yield from _inputs(step) if (step := logits.made_by("Div", "Mul", "Transpose")) else ()
        elif node.op_type == "Log":
            yield node.outputs[0]
        elif node.op_type in _CARRYING:
            numbers = [value for value in _inputs(node) if value.is_const and value.size == 1]
            yield from (value for value in numbers if is_float(value.dtype) and np.abs(value.load()) > HUGE)


def _magnified(node: Node, tiny: set[Value]) -> list[Value]:
    """The inputs that make a large difference to the result when they are tiny."""
    if tiny.isdisjoint(node.inputs):
        return []
    if node.op_type == "Div":
        return [node.input(1)]
    if node.op_type == "Pow":
        exponent = node.input(1)
        return [] if exponent.is_const and (exponent.load() >= 1).all() else [node.input(0)]
    if node.op_type in ("Log", "Reciprocal", "ReduceLogSum", "Sqrt"):
        return [node.input(0)]
    return _inputs(node) if node.domain else []  # a custom kernel may do anything


def _tested(node: Node, tiny: set[Value], huge: set[Value]) -> list[Value]:
    """The inputs that are compared with 0, or multiplied by what may be huge."""
    inputs = _inputs(node)
    if tiny.isdisjoint(inputs):
        return []
    if node.op_type == "Mul":
        return [value for value, other in (inputs, inputs[::-1]) if other in huge and not _is_modest(other)]
    if node.op_type == "NonMaxSuppression":
        threshold = node.optional(4)
        return [node.input(1)] if threshold is not None and _is_near_zero(threshold) else []
    if node.op_type in COMPARISONS:
        return inputs if any(map(_is_near_zero, inputs)) else []
    is_cast_to_truth = node.op_type == "Cast" and node.outputs[0].dtype == BOOL
    return inputs if is_cast_to_truth or node.op_type in _ZERO_TESTS else []


def _is_modest(factor: Value) -> bool:
    return factor.is_const and bool((np.abs(factor.load()) <= HUGE).all())


def _inputs(node: Node) -> list[Value]:
    return [value for value in node.inputs if value is not None]
