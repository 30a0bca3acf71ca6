"""Moves transposes and reshapes later, where they meet and cancel, and merges those that remain."""

from __future__ import annotations

from itertools import groupby

import numpy as np

from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.inference import BROADCASTING, POINTWISE, content
from fluid_onnx.graph.opsets import extra_ones
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.rewriter import Rewriter, Rules

ELEMENTWISE = (*sorted((POINTWISE | BROADCASTING) - {"Identity"}),)


def _with_rank(value: Value, rank: int, rewriter: Rewriter) -> Value:
    return rewriter.builder.unsqueeze(value, range(rank - value.rank))


def _is_number(value: Value | None) -> bool:
    return value is None or (value.is_const and value.size == 1)


def past_transpose(node: Node, rewriter: Rewriter) -> Value | None:
    """f(transpose(x)) as transpose(f(x))."""
    builder, result = rewriter.builder, node.outputs[0]
    tensors = [value for value in node.inputs if value is not None and not value.is_const]
    moves = [move for value in tensors if (move := value.made_by("Transpose"))]
    if not moves or len(moves) < len(tensors) or not any(rewriter.sole(value, "Transpose") for value in tensors):
        return None
    perm = moves[0].attrs.get("perm")
    if perm is None or len(perm) != len(result.shape or ()) or any(move.attrs.get("perm") != perm for move in moves):
        return None
    inverse = [list(perm).index(axis) for axis in range(len(perm))]
    inputs = [
        value
        if value is None or (_is_number(value) and value.rank <= 1)
        else builder.transpose(_with_rank(value, len(perm), rewriter), inverse)
        for value in node.inputs
    ]
    return builder.transpose(builder.node(node.op_type, inputs, **node.attrs)[0], perm)


def past_reshape(node: Node, rewriter: Rewriter) -> Value | None:
    """f(reshape(x)) as reshape(f(x)), where f's other inputs are numbers or, past a Squeeze, any constants."""
    builder = rewriter.builder
    tensors = [value for value in node.inputs if value is not None and not value.is_const]
    move = rewriter.sole(tensors[0], *RESHAPES) if len(tensors) == 1 else None
    if move is None or tensors[0].shape is None or tensors[0].shape != node.outputs[0].shape:
        return None
    if move.input(0).shape is None or not is_float(tensors[0].dtype):
        return None
    axes = move.integers("axes", 1) if move.op_type == "Squeeze" else None
    inputs: list[Value | None] = []
    for value in node.inputs:
        if value is None or value is tensors[0]:
            inputs.append(None if value is None else move.input(0))
        elif node.op_type == "BatchNormalization":
            if not axes or min(axes) < 2:
                return None
            inputs.append(value)
        elif _is_number(value):
            inputs.append(builder.scalar(value))
        elif axes:
            inputs.append(builder.unsqueeze(_with_rank(value, tensors[0].rank, rewriter), axes))
        else:
            return None
    inner = builder.node(node.op_type, inputs, **node.attrs)[0]
    return builder.node(move.op_type, [inner, *move.inputs[1:]], **move.attrs)[0]


def pad_past_squeeze(node: Node, rewriter: Rewriter) -> Value | None:
    """Paddle runs 1-D convolutions as 2-D ones, and pads between them in 1-D."""
    builder, squeeze = rewriter.builder, rewriter.sole(node.input(0), "Squeeze")
    axes, pads = squeeze.integers("axes", 1) if squeeze else None, node.integers("pads", 1)
    if squeeze is None or not axes or pads is None or len(node.inputs) > 3:
        return None
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    for axis in sorted(axes):
        before.insert(axis, 0)
        after.insert(axis, 0)
    return builder.squeeze(builder.Pad(squeeze.input(0), before + after, node.optional(2), **node.attrs), axes)


def _as_one_reshape(source: Value, result: Value, rewriter: Rewriter) -> Value | None:
    """`result` from `source`, which has the same elements in the same order, in a node with constant inputs."""
    builder, old, new = rewriter.builder, source.shape, result.shape
    if old is None or new is None or 0 in (*old, *new):
        return None
    if old == new:
        return source
    if ones := extra_ones(old, new):
        return builder.squeeze(source, ones)
    if ones := extra_ones(new, old):
        return builder.unsqueeze(source, ones)
    return builder.reshape_by_constants(source, new)


def _keeps_order(node: Node) -> bool:
    shape = node.input(0).shape
    moved = [axis for axis in node.attrs.get("perm", ()) if shape and shape[axis] != 1]
    return node.op_type in RESHAPES or (shape is not None and "perm" in node.attrs and moved == sorted(moved))


def merged_reshapes(node: Node, rewriter: Rewriter) -> Value | None:
    earlier = node.input(0).made_by(*RESHAPES, "Transpose")
    if earlier is None or not _keeps_order(earlier) or not _keeps_order(node):
        return None
    merged = _as_one_reshape(earlier.input(0), node.outputs[0], rewriter)
    if merged is None and node.op_type == "Reshape":
        sizes = content(node.input(1)) or [None]
        may_copy = any(not isinstance(size, int) or size == 0 for size in sizes)  # as a size of 0 does
        if node.attrs.get("allowzero") or not may_copy:
            return rewriter.builder.Reshape(earlier.input(0), node.input(1), **node.attrs)
    return merged


def _before_expanding(value: Value) -> Value | None:
    if filled := value.made_by("ConstantOfShape"):
        return value.builder.constant(np.reshape(filled.attrs.get("value", 0), ()), value.dtype)
    expand = value.made_by("Expand")
    return expand.input(0) if expand else None


def filled_at_once(node: Node, rewriter: Rewriter) -> Value | None:
    """f(full(shape, number)) as full(shape, f(number)). A mask of all ones then vanishes from attention."""
    builder, tensors = rewriter.builder, [value for value in node.inputs if value is not None and not _is_number(value)]
    filled = tensors[0].made_by("ConstantOfShape") if len(tensors) == 1 else None
    if filled is None or tensors[0].shape is None or tensors[0].shape != node.outputs[0].shape:
        return None
    inputs = [_before_expanding(tensors[0]) if value is tensors[0] else value for value in node.inputs]
    number = builder.node(node.op_type, inputs, **node.attrs)[0]
    return builder.ConstantOfShape(filled.input(0), value=number.load().reshape(1)) if number.is_const else None


def without_expand(node: Node, rewriter: Rewriter) -> Value | None:
    """An Expand is needless before a node that broadcasts to the same shape by itself."""
    for index, value in enumerate(node.inputs):
        source = _before_expanding(value) if value is not None and node.op_type != "PRelu" else None
        inputs = [] if source is None else [*node.inputs[:index], source, *node.inputs[index + 1 :]]
        shapes = [value.shape for value in inputs if value is not None and value.shape is not None]
        if (
            inputs
            and len(shapes) == len(inputs)
            and rewriter.builder.symbols.broadcast(shapes) == node.outputs[0].shape
        ):
            return rewriter.builder.node(node.op_type, inputs, **node.attrs)[0]
    return None


def merged_slices(node: Node, rewriter: Rewriter) -> Value | None:
    builder, earlier = rewriter.builder, rewriter.sole(node.input(0), "Slice")
    if earlier is None:
        return None
    first, second = ([each.integers("", index) for index in range(1, 5)] for each in (earlier, node))
    if (
        first[2] is None
        or second[2] is None
        or not set(first[2]).isdisjoint(second[2])
        or min(first[2] + second[2]) < 0
    ):
        return None
    if not all(value is None or value.is_const for each in (earlier, node) for value in each.inputs[1:]):
        return None
    starts, ends, axes, steps = (
        (a or [1] * len(first[2])) + (b or [1] * len(second[2])) for a, b in zip(first, second, strict=True)
    )
    return builder.slice(earlier.input(0), axes, starts, ends, steps)


def merged_concats(node: Node, rewriter: Rewriter) -> Value | None:
    """Only the outermost takes in the others, or one that is grown step by step would be copied at every step."""

    def joins_alike(other: Node) -> bool:
        return other.op_type == "Concat" and other.attrs == node.attrs

    result = node.outputs[0]
    if result.sizes is not None or (rewriter.uses(result) == 1 and any(map(joins_alike, rewriter.readers(result)))):
        return None
    parts, pending = [], [node.input(index) for index in reversed(range(len(node.inputs)))]
    while pending:
        part = pending.pop()
        inner = rewriter.sole(part, "Concat")
        if inner and joins_alike(inner):
            pending += [inner.input(index) for index in reversed(range(len(inner.inputs)))]
        else:
            parts.append(part)
    return rewriter.builder.Concat(*parts, **node.attrs) if len(parts) > len(node.inputs) else None


def merged_picks(node: Node, rewriter: Rewriter) -> Value | None:
    """Sizes that are taken from one shape one by one, only to be joined again."""

    def source_of(part: Value) -> Value | None:
        pick = rewriter.sole(part, "Gather")
        is_pick = pick and pick.input(0).made_by("Shape") and pick.input(1).is_const
        return pick.input(0) if pick and is_pick else None

    builder, parts = rewriter.builder, []
    for source, group in groupby(map(node.input, range(len(node.inputs))), source_of):
        run = list(group)
        if source is not None and len(run) > 1 and run[0].rank == 1:
            run = [builder.Gather(source, builder.concat([part.node.input(1) for part in run if part.node], 0))]
        parts += run
    return builder.Concat(*parts, **node.attrs) if len(parts) < len(node.inputs) else None


RULES: Rules = [
    (tuple(sorted(BROADCASTING)), without_expand),
    ((*ELEMENTWISE, "Cast"), filled_at_once),
    (ELEMENTWISE, past_transpose),
    ((*ELEMENTWISE, "BatchNormalization"), past_reshape),
    ((*RESHAPES, "Transpose"), merged_reshapes),
    (("Pad",), pad_past_squeeze),
    (("Slice",), merged_slices),
    (("Concat",), merged_concats),
    (("Concat",), merged_picks),
]
