"""Tells the integers that may be of any size, such as hashes, from sizes, indices and lengths, which are small."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fluid_onnx.graph.element_types import INT32, INT64, is_float
from fluid_onnx.graph.flows import CONTROL, Flow, handed_on, reached
from fluid_onnx.graph.inference import ARITHMETIC
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.graph.values import Graph, Node, Value

LARGEST_INT32 = 2**31 - 1
_LARGEST_TERM = 2**20  # The sum of a few larger numbers passes 2 ** 24, beyond which float32 skips integers.

# Each element of their result is an element of an input.
MOVES = frozenset(
    {*RESHAPES, "Concat", "Expand", "Gather", "GatherElements", "GatherND", "Identity", "Pad", "Slice", "Split"}
    | {"Tile", "Transpose", "Trilu", "Where"}
)
_BITWISE = ("BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor")
# The size of their first result follows from that of their inputs.
_KEEP_MAGNITUDE = {
    *MOVES,
    *ARITHMETIC,
    *_BITWISE,
    *("Abs", "Cast", "Clip", "CumSum", "DepthToSpace", "Einsum", "Gemm", "MatMul", "Neg", "Relu", "Resize"),
    *("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ScatterElements", "ScatterND"),
    *("Compress", "SpaceToDepth", "TopK", "Unique"),
}
_LARGEST_STRIDE = 1024  # A length is divided by no more than this. A hash may be.
# The inputs that are sizes, indices or lengths.
_SMALL_INPUTS = {
    **dict.fromkeys(("Expand", "Gather", "GatherElements", "GatherND", "Pad", "Reshape", "Split", "Tile"), (1,)),
    **dict.fromkeys(("CumSum", "ReduceSum", "ScatterElements", "ScatterND", "Squeeze", "TopK", "Unsqueeze"), (1,)),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), (4,)),
    **dict.fromkeys(("ConstantOfShape", "Loop"), (0,)),
    "OneHot": (0, 1),
    "Range": (1,),
    "Resize": (3,),
    "Slice": (1, 2, 3, 4),
}
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def large_integers(graph: Graph) -> set[Value]:
    """What is computed from a constant beyond 32 bits, or from an input that is no size, index or length."""
    return _computed_from(graph, list(filter(_is_wide, graph.inputs)), LARGEST_INT32)


def integers_beyond_float32(graph: Graph) -> set[Value]:
    """Likewise, but from smaller constants too, and from floats that become no size, index or length."""
    casts = [node for node in graph.walk() if node.op_type == "Cast" and is_float(node.input(0).dtype)]
    unknown = [*graph.inputs, *(node.outputs[0] for node in casts)]
    return _computed_from(graph, list(filter(_is_wide, unknown)), _LARGEST_TERM)


def _computed_from(graph: Graph, unknown: list[Value], largest: int) -> set[Value]:
    """From those of the `unknown` values that their use does not show to be small, or a constant beyond `largest`."""
    huge = list(_huge_constants(graph, largest))
    if not unknown and not huge:
        return set()
    onwards: list[Flow] = []
    no_larger_than: list[Flow] = []
    small: list[Value] = []
    for node in graph.walk():
        small += _small_inputs(node)
        for source, result in _flows(node):
            if _is_wide(source) and _is_wide(result):
                onwards.append((source, result))
                if not _shrinks(node):
                    no_larger_than.append((result, source))
    known_small = reached(small, no_larger_than)
    return reached([*huge, *(value for value in unknown if value not in known_small)], onwards, known_small)


def _shrinks(node: Node) -> bool:
    """Whether its result can be small, however large its inputs."""
    if node.op_type == "Sub":  # of a multiple, which is how a remainder is written out
        return node.input(1).made_by("Mul") is not None
    if node.op_type == "Div" and node.input(1).is_const:
        return bool((np.abs(node.input(1).load()) > _LARGEST_STRIDE).any())
    return node.op_type in ("Mod", *_BITWISE)


def _is_wide(value: Value) -> bool:
    return value.dtype in (INT32, INT64)


def _huge_constants(graph: Graph, largest: int) -> Iterator[Value]:
    def is_beyond(array: np.ndarray) -> bool:
        return bool(((array > largest) | (array < -largest - 1)).any())

    yield from (value for value in graph.constants() if _is_wide(value) and any(map(is_beyond, value.blocks())))
    for node in graph.walk():
        if node.op_type == "ConstantOfShape" and _is_wide(node.outputs[0]) and is_beyond(node.attrs["value"]):
            yield node.outputs[0]


def _flows(node: Node) -> Iterator[Flow]:
    """Pairs of a value and another whose size follows from it."""
    if node.op_type in CONTROL:
        yield from handed_on(node)
    elif node.op_type in _KEEP_MAGNITUDE:
        results = node.outputs if node.op_type == "Split" else node.outputs[:1]
        for index, source in enumerate(node.inputs):
            if source is not None and index not in _SMALL_INPUTS.get(node.op_type, ()):
                yield from ((source, result) for result in results)


def _small_inputs(node: Node) -> list[Value]:
    if node.op_type in _COMPARISONS:  # as a mask is made from lengths, or a one-hot code from labels
        x, y = node.input(0), node.input(1)
        return [value for value, other in ((x, y), (y, x)) if _is_wide(value) and _counts_places(other)]
    given = map(node.optional, _SMALL_INPUTS.get(node.op_type, ()))
    return [value for value in given if value is not None]


def _counts_places(value: Value) -> bool:
    """Whether it is 0, 1, 2 and so on."""
    while node := value.made_by(*RESHAPES, "Cast", "Expand"):
        value = node.input(0)
    if value.is_const:
        return (value.size or 0) > 1 and np.array_equal(value.load().reshape(-1), np.arange(value.size or 0))
    return value.made_by("Range") is not None
