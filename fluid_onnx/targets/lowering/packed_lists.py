"""ONNX sequences as pairs of tensors, which loops and branches can carry in any runtime.

Each change copies the whole list, so filling one takes time in the square of its length.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import INT64, DType
from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.passes.prune import prune
from fluid_onnx.passes.stored_once import substitute
from fluid_onnx.targets.shortcomings import Nodes, Workaround

MOST_AXES = 9  # that Paddle's tensors have


class Packed(NamedTuple):
    """Both start with a spare element, as some runtimes cannot carry an empty tensor."""

    numbers: Value  # those of all the elements, end to end
    sizes: Value  # a row for each element: how many numbers it has, then its shape, after enough ones


def pack_sequences(graph: Graph, builder: ControlBuilder, found: list[Node]) -> None:
    # An element of unknown rank cannot be unpacked. Such a graph stays as it is, and meets a limit.
    moved = [value for node in found for value in _elements_of(node)]
    if all(value.shape is not None and value.rank <= MOST_AXES for value in moved):
        packer = _Packer(builder)
        packer.convert(graph)
        substitute(graph, packer.replaced)
        prune(graph)


def _elements_of(node: Node) -> list[Value]:
    given = {"SequenceInsert": node.inputs[1:2], "SplitToSequence": node.inputs[:1]}.get(node.op_type, [])
    return [value for value in (*given, *node.outputs) if value is not None and not value.is_sequence]


class _Packer:
    def __init__(self, builder: ControlBuilder) -> None:
        self.builder = builder
        self.replaced: dict[Value, Value] = {}
        self._packed: dict[Value | None, Packed] = {}

    def convert(self, graph: Graph) -> None:
        nodes, graph.nodes, graph.made = graph.nodes, [], {}
        graph.inputs = self._declared(graph.inputs, None)
        for node in nodes:
            for subgraph in node.subgraphs():
                subgraph.parent = graph
                self.convert(subgraph)
            self.builder.graph, self.builder.origins = graph, node.origins
            if node.op_type in _OPERATIONS and not node.domain:
                self._replace(node)
            else:
                node.inputs = [*self._spread(node.inputs)]
                node.outputs = self._declared(node.outputs, node)
                graph.nodes.append(node)
        graph.outputs = [value for value in self._spread(graph.outputs) if value is not None]

    def _replace(self, node: Node) -> None:
        arguments = [self._packed.get(value, value) for value in node.inputs if value is not None]
        old, new = node.outputs[0], _OPERATIONS[node.op_type](self.builder, node, *arguments)
        if isinstance(new, Packed):
            self._packed[old] = new
            return
        self.replaced[old] = new
        if new.node:
            new.name, new.shape = old.name, old.shape

    def _spread(self, values: Sequence[Value | None]) -> list[Value | None]:
        return [part for value in values for part in self._packed.get(value, [value])]

    def _declared(self, values: list[Value], maker: Node | None) -> list[Value]:
        """The arguments of a body, or the results of a loop or a branch, with two for each sequence."""
        symbols, declared = self.builder.symbols, []
        for value in values:
            if not value.is_sequence:
                declared.append(value)
                continue
            numbers = Value(self.builder, value.dtype, (symbols.fresh(),))
            sizes = Value(self.builder, INT64, (symbols.fresh(), 1 + MOST_AXES))
            numbers.node = sizes.node = maker
            self._packed[value] = Packed(numbers, sizes)
            declared += [numbers, sizes]
        return declared


def _nothing(builder: ControlBuilder, dtype: DType) -> Packed:
    return Packed(builder.constant([0], dtype), builder.constant(np.ones([1, 1 + MOST_AXES]), INT64))


def _count(builder: ControlBuilder, held: Packed) -> Value:
    return builder.vector([builder.dim(held.sizes, 0) - 1])


def _counts(builder: ControlBuilder, held: Packed) -> Value:
    """How many numbers each element has, the spare one first."""
    return builder.Gather(held.sizes, 0, axis=1)


def _row_of(builder: ControlBuilder, held: Packed, position: Value) -> Value:
    position = builder.reshape(builder.cast(position, INT64), [1])
    return builder.Where(position < 0, position + _count(builder, held), position) + 1


def _start_of(builder: ControlBuilder, held: Packed, row: Value) -> Value:
    return builder.Gather(builder.CumSum(_counts(builder, held), 0), row - 1)


def _spliced(builder: ControlBuilder, held: Packed, row: Value, removed: int, added: Sequence[Packed]) -> Packed:
    def splice(whole: Value, start: Value, end: Value, parts: list[Value]) -> Value:
        before = builder.slice(whole, [0], [0], [start])
        after = builder.slice(whole, [0], [end], [TO_END])
        return builder.concat([before, *parts, after], 0)

    start, end = _start_of(builder, held, row), _start_of(builder, held, row + removed)
    numbers = splice(held.numbers, start, end, [each.numbers for each in added])
    return Packed(numbers, splice(held.sizes, row, row + removed, [each.sizes for each in added]))


def _joined(builder: ControlBuilder, first: Packed, second: Packed) -> Packed:
    return Packed(*(builder.concat(pair, 0) for pair in zip(first, second, strict=True)))


def _sizes_row(builder: ControlBuilder, sizes: list[int | Value]) -> Value:
    row = builder.vector([builder.product(sizes), *[1] * (MOST_AXES - len(sizes)), *sizes])
    return builder.unsqueeze(row, [0])


def _insert(builder: ControlBuilder, node: Node, held: Packed, element: Value, position: Value | None = None) -> Packed:
    added = Packed(builder.reshape(element, [-1]), _sizes_row(builder, builder.dims(element)))
    if position is None:
        return _joined(builder, held, added)
    return _spliced(builder, held, _row_of(builder, held, position), 0, [added])


def _erase(builder: ControlBuilder, node: Node, held: Packed, position: Value) -> Packed:
    return _spliced(builder, held, _row_of(builder, held, position), 1, [])


def _split(builder: ControlBuilder, node: Node, stack: Value, length: Value) -> Packed:
    """Along the first axis, into parts that all have this length."""
    rows, *rest = builder.dims(stack)
    length = builder.reshape(length, [1])
    sizes = builder.expand(_sizes_row(builder, [length, *rest]), [rows // length, 1])
    return _joined(builder, _nothing(builder, stack.dtype), Packed(builder.reshape(stack, [-1]), sizes))


def _shape_at(builder: ControlBuilder, held: Packed, row: Value | list[int], rank: int) -> list[int | Value]:
    sizes = builder.reshape(builder.Gather(held.sizes, row), [1 + MOST_AXES])
    return [builder.Gather(sizes, [column]) for column in range(1 + MOST_AXES - rank, 1 + MOST_AXES)]


def _shaped(builder: ControlBuilder, numbers: Value, sizes: list[int | Value], known: Sequence[int | str]) -> Value:
    """A runtime is told the sizes that are fixed."""
    sizes = [fixed if isinstance(fixed, int) else size for size, fixed in zip(sizes, known, strict=True)]
    return builder.assume(builder.reshape_literally(numbers, builder.vector(sizes)), known)


def _element(builder: ControlBuilder, node: Node, held: Packed, position: Value) -> Value:
    row, known = _row_of(builder, held, position), node.outputs[0].dims
    numbers = builder.slice(held.numbers, [0], [_start_of(builder, held, row)], [_start_of(builder, held, row + 1)])
    return _shaped(builder, numbers, _shape_at(builder, held, row, len(known)), known)


def _concatenate(builder: ControlBuilder, node: Node, held: Packed) -> Value:
    known = list(node.outputs[0].dims)
    axis = node.attrs["axis"] % len(known)
    numbers = builder.slice(held.numbers, [0], [1], [TO_END])
    if node.attrs.get("new_axis"):
        sizes = [_count(builder, held), *_shape_at(builder, held, [-1], len(known) - 1)]
        known.insert(0, known.pop(axis))
        return builder.move_axis(_shaped(builder, numbers, sizes, known), 0, axis)
    sizes = _shape_at(builder, held, [-1], len(known))
    lengths = builder.Gather(held.sizes, 1 + MOST_AXES - len(known) + axis, axis=1)
    sizes[axis] = builder.reduce("ReduceSum", lengths, keepdims=True) - 1
    if axis > 0:
        numbers = builder.Gather(held.numbers, _interleaved(builder, held, builder.product(sizes[:axis])))
    return _shaped(builder, numbers, sizes, known)


def _interleaved(builder: ControlBuilder, held: Packed, rows: int | Value) -> Value:
    """Each element is a matrix with so many rows. Return the places of their numbers, when set side by side."""
    counts = _counts(builder, held)
    widths = builder.slice(counts, [0], [1], [TO_END]) // builder.maximum(rows, 1)
    ends = builder.CumSum(widths, 0)
    columns = builder.range(0, builder.Gather(ends, -1))
    is_past = builder.cast(builder.unsqueeze(columns, [1]) >= ends, INT64)
    owners = builder.reduce("ReduceSum", is_past, [1])
    first_row = builder.Gather(builder.CumSum(counts, 0), owners) + columns - builder.Gather(ends - widths, owners)
    return first_row + builder.unsqueeze(builder.range(0, rows), [1]) * builder.Gather(widths, owners)


_OPERATIONS: dict[str, Callable[..., Value | Packed]] = {
    "ConcatFromSequence": _concatenate,
    "SequenceAt": _element,
    "SequenceEmpty": lambda builder, node: _nothing(builder, node.outputs[0].dtype),
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": lambda builder, node, held: builder.scalar(_count(builder, held)),
    "SplitToSequence": _split,
}
SEQUENCE_OPERATORS = frozenset({*_OPERATIONS, "SequenceConstruct"})
WORKAROUND = Workaround("pack_sequences", Nodes(_OPERATIONS), pack_sequences)
