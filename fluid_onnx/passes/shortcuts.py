"""Skips arithmetic that the results do not need."""

from __future__ import annotations

import math

import numpy as np

from fluid_onnx.graph.builder import FOLDED_IN_MEMORY
from fluid_onnx.graph.element_types import FLOAT16, is_float
from fluid_onnx.graph.inference import BROADCASTING, POINTWISE
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.layer_parts import bias_of, can_rescale, emit_layer, is_plain_product
from fluid_onnx.passes.rewriter import Rewriter, Rules
from fluid_onnx.passes.steps import cancels

MOST_STEPS = 64


def merged_layers(later: Node, rewriter: Rewriter) -> Value | None:
    """Two linear layers in a row as one, where that takes fewer multiplications."""
    is_conv, middle, shift = later.op_type == "Conv", later.input(0), None
    if not is_conv and (add := rewriter.sole(middle, "Add")) and add.input(0).shape == middle.shape:
        middle, shift = add.input(0), add.input(1)
    earlier = rewriter.sole(middle, *(("Conv",) if is_conv else ("Gemm", "MatMul")))
    if earlier is None or not is_float(middle.dtype) or middle.dtype == FLOAT16 or rewriter.is_exact(later.outputs[0]):
        return None
    first, second, biases = earlier.input(1), later.input(1), (bias_of(earlier), bias_of(later))
    if biases[0] is None or biases[1] is None or not (can_rescale(first, rewriter) and can_rescale(second, rewriter)):
        return None
    if not (_mixes_only(earlier, later) if is_conv else is_plain_product(earlier) and is_plain_product(later)):
        return None
    if shift is not None and not (shift.is_const and shift.shape == first.dims[1:]):
        return None
    width, channels = (int(size) for size in (second.dims[1::-1] if is_conv else second.dims))
    shape = (channels, *first.dims[1:]) if is_conv else (first.dims[0], channels)
    if not 0 < math.prod(map(int, shape)) * middle.dtype.itemsize < min(first.nbytes + second.nbytes, FOLDED_IN_MEMORY):
        return None

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a = a.astype(np.float64)
        return np.asarray(b.reshape(channels, width) @ a.reshape(width, -1) if is_conv else a @ b)

    inner = np.broadcast_to(biases[0] + (0 if shift is None else shift.load()), width)
    with np.errstate(all="ignore"):
        carried = product(inner, second.load()).reshape(-1)
        bias = carried + biases[1]
    if not np.isfinite(bias).all() or cancels(carried, bias):
        return None
    weights = rewriter.builder.computed(product, [first, second], middle.dtype, shape)
    return emit_layer(earlier, earlier.input(0), weights, bias, channels)


def _mixes_only(earlier: Node, later: Node) -> bool:
    """Whether the later convolution only mixes the channels of an ungrouped one."""
    ones = [
        *later.input(1).dims[2:],
        *later.attrs.get("strides", ()),
        *(n.attrs.get("group", 1) for n in (earlier, later)),
    ]
    return set(ones) == {1} and not any(later.attrs.get("pads", ()))


def _works_on_rows(node: Node, axis: int) -> bool:
    """Whether each place along this axis, counted from the end, is computed from that place alone."""
    if node.domain or len(node.outputs) > 1 or any(value is None or value.shape is None for value in node.inputs):
        return False
    if node.op_type == "MatMul":
        return axis < -1 and node.input(1).is_const and node.input(1).rank == 2
    if node.op_type == "LayerNormalization":
        first = node.attrs.get("axis", -1) % node.input(0).rank - node.input(0).rank
        return axis < first and all(value is None or value.rank <= -first for value in node.inputs[1:])
    return node.op_type in POINTWISE | BROADCASTING


def row_first(pick: Node, rewriter: Rewriter) -> Value | None:
    """A head that reads one token, as ViT's and GPT's do, needs the last layers for that token only."""
    builder, whole, index = rewriter.builder, pick.input(0), pick.input(1)
    if whole.shape is None or index.shape != () or not index.is_const:
        return None
    axis = pick.attrs.get("axis", 0) % whole.rank - whole.rank

    def is_long(value: Value) -> bool:
        return value.rank >= -axis and value.dims[axis] != 1

    steps: list[Node] = []  # each is read only by the Gather and by those before it
    reads, pending = {whole: 1}, [whole]
    while pending and len(steps) < MOST_STEPS:
        value = pending.pop()
        node = rewriter.own(value) if reads[value] == rewriter.uses(value) else None
        if node is None or node in steps or not _works_on_rows(node, axis):
            continue
        sources = node.inputs[:1] if node.op_type == "MatMul" else node.inputs
        long = [source for source in sources if source is not None and is_long(source)]
        if long and all(source.dims[axis] == whole.dims[axis] for source in long):
            steps.append(node)
            reads.update({source: reads.get(source, 0) + long.count(source) for source in long})
            pending += long
    rows: dict[Value, Value] = {}
    gathers = sum(not value.is_const and value.node not in steps for value in reads)
    products = sum(node.op_type == "MatMul" for node in steps)
    if not products or gathers > products + 1:
        return None

    def row(value: Value) -> Value:
        if value in rows or value.rank < -axis:
            return rows.get(value, value)
        return (
            builder.Gather(value, index, axis=value.rank + axis) if is_long(value) else builder.squeeze(value, [axis])
        )

    for node in reversed(steps):
        count, attrs = len(node.inputs) if node.op_type in BROADCASTING else 1, dict(node.attrs)
        if node.op_type == "LayerNormalization":
            attrs["axis"] = attrs.get("axis", -1) % node.input(0).rank - node.input(0).rank
        inputs = [*(row(node.input(place)) for place in range(count)), *node.inputs[count:]]
        rows[node.outputs[0]] = builder.node(node.op_type, inputs, **attrs)[0]
    return rows[whole]


RULES: Rules = [
    (("Conv", "Gemm", "MatMul"), merged_layers),
    (("Gather",), row_first),
]
