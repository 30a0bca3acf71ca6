"""Loops and branches that OpenVINO gets wrong, or cannot load, in some form."""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import INT64
from fluid_onnx.graph.values import Graph, Node, Shape, Value
from fluid_onnx.targets.lowering import copy_outputs_that_are_read, loop_forms, verbatim
from fluid_onnx.targets.shortcomings import Nodes, Workaround
from fluid_onnx.targets.survey import Survey


def _has_condition_of_many_axes(node: Node, survey: Survey) -> bool:
    return len(node.input(0).shape or ()) > 1


def branch_on_a_scalar(node: Node, builder: ControlBuilder) -> list[Value]:
    choice = Node("If", [builder.scalar(node.input(0))], node.attrs)
    return builder.append(choice, [(old.dtype, old.shape, old.is_sequence) for old in node.outputs])


def _gives_open_sizes(node: Node, survey: Survey) -> bool:
    return any(value.shape is not None and value.size is None for value in node.outputs)


def copy_results_at_once(node: Node, builder: ControlBuilder) -> list[Value]:
    """OpenVINO may resize the memory of a loop's or a branch's result, for a later tensor, before it is read.

    It sizes nothing beyond a node whose shape depends on data until that has run. A Slice with a computed end is one.
    """
    symbols = builder.symbols

    def renamed(shape: Shape | None) -> Shape | None:
        """So that the Slice does not look needless."""
        return shape and tuple(size if isinstance(size, int) else symbols.fresh() for size in shape)

    def copied(result: Value) -> Value:
        axes = [axis for axis, size in enumerate(result.shape or ()) if isinstance(size, str)][:1]
        return builder.slice(result, axes, [0], [builder.dim(result, axis) + 1 for axis in axes])

    declared = [(old.dtype, renamed(old.shape), old.is_sequence) for old in node.outputs]
    return [copied(result) for result in builder.append(Node(node.op_type, node.inputs, node.attrs), declared)]


def _sizes_that_open(first: Value, inner: Value) -> list[int]:
    """The axes of a carried tensor that start with a fixed size, and may change."""
    if first.is_const or first.is_sequence or not first.size or inner.shape is None:
        return []
    return [axis for axis, size in enumerate(inner.shape) if isinstance(size, str)]


def _opens_a_fixed_size(loop: Node, survey: Survey) -> bool:
    return any(map(_sizes_that_open, loop_forms.first_state(loop), loop.subgraphs()[0].inputs[2:]))


def hide_first_sizes(loop: Node, builder: ControlBuilder) -> list[Value]:
    """OpenVINO may take them, or any bound on them, to hold in every pass."""

    def hidden(first: Value, inner: Value) -> Value:
        axes = _sizes_that_open(first, inner)
        if not axes:
            return first
        unknown = builder.cast(builder.Gather(builder.reshape(first, [-1]), [0]), INT64)
        zero = verbatim("Sub", unknown, unknown)
        for axis in axes:
            first = builder.Gather(first, builder.range(0, zero + builder.dim(first, axis)), axis=axis)
        return first

    state = map(hidden, loop_forms.first_state(loop), loop.subgraphs()[0].inputs[2:])
    copy = Node("Loop", [*loop.inputs[:2], *state], loop.attrs)
    return builder.append(copy, [(old.dtype, old.shape, old.is_sequence) for old in loop.outputs])


def _reads_an_output_within(node: Node, survey: Survey) -> bool:
    """It would count that among the inner graph's results."""
    return any(value.node and value in survey.outputs for graph in node.subgraphs() for value in graph.reads())


def _copy_outputs(graph: Graph, builder: ControlBuilder, found: list[Node]) -> None:
    copy_outputs_that_are_read(graph, builder)


WORKAROUNDS = [
    Workaround.lowering(branch_on_a_scalar, ["If"], _has_condition_of_many_axes),
    Workaround.lowering(hide_first_sizes, ["Loop"], _opens_a_fixed_size),
    Workaround.lowering(copy_results_at_once, ["If", "Loop"], _gives_open_sizes),
]
LAST_WORKAROUND = Workaround("copy_outputs", Nodes(["If", "Loop"], _reads_an_output_within), _copy_outputs)
