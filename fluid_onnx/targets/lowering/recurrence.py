"""Recurrent layers without `sequence_lens`, and as loops."""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT64, INT64
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey

RECURRENT = ("GRU", "LSTM", "RNN")
LENGTHS = 4  # the place of sequence_lens among the inputs


def recur_in_a_loop(node: Node, builder: ControlBuilder) -> list[Value]:
    from fluid_onnx.graph import wide  # few models need it

    form = wide.form_for(node.op_type, FLOAT64)  # it serves every float type
    assert form
    return wide.apply(form, node, len(node.outputs))


def recur_without_lengths(node: Node, builder: ControlBuilder) -> list[Value]:
    """Each direction runs forwards over the padding too, which comes last and so changes no real step."""
    x = node.input(0)
    lengths = builder.cast(node.input(LENGTHS), INT64)
    times = builder.unsqueeze(builder.range(0, builder.dim(x, 0)), [1])
    is_real = times < lengths
    backwards = builder.Where(is_real, lengths - 1 - times, times)
    last = builder.unsqueeze(builder.maximum(lengths - 1, 0), [0])

    def at_times(steps: Value, chosen: Value) -> Value:
        places = builder.expand(builder.unsqueeze(chosen, [2]), [1, 1, builder.dim(steps, 2)])
        return builder.GatherElements(steps, places, axis=0)

    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    outputs, finals = [], []
    for way, is_reversed in enumerate(ways[node.attrs.get("direction", "forward")]):
        hidden = _one_way(node, builder, at_times(x, backwards) if is_reversed else x, way)
        finals.append(at_times(hidden, last))
        in_order = at_times(hidden, backwards) if is_reversed else hidden
        outputs.append(builder.Where(builder.unsqueeze(is_real, [2]), in_order, 0))
    final = builder.concat(finals, 0)
    return [builder.stack(outputs, 1), final, final][: len(node.outputs)]  # nothing reads the third, the memory


def _one_way(node: Node, builder: ControlBuilder, steps: Value, way: int) -> Value:
    """The hidden states, [steps, batch, size], from the weights and the first states of one direction."""
    inputs = [
        None if value is None or index == LENGTHS else builder.slice(value, [0], [way], [way + 1])
        for index, value in enumerate(node.inputs[1:], 1)
    ]
    attrs = {name: attr for name, attr in node.attrs.items() if name != "direction"}
    if activations := attrs.get("activations"):
        count = len(activations) // int(node.input(1).dims[0])
        attrs["activations"] = activations[way * count : (way + 1) * count]
    return builder.squeeze(builder.node(node.op_type, [steps, *inputs], **attrs)[0], [1])


def _has_lengths(node: Node, survey: Survey) -> bool:
    return node.optional(LENGTHS) is not None


def _gives_memory_at_lengths(node: Node, survey: Survey) -> bool:
    return _has_lengths(node, survey) and not survey.read.isdisjoint(node.outputs[2:])


WITHOUT_LENGTHS = [
    Workaround.lowering(recur_in_a_loop, ["LSTM"], _gives_memory_at_lengths),
    Workaround.lowering(recur_without_lengths, RECURRENT, _has_lengths),
]
