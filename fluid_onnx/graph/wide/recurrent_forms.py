"""ONNX's recurrent layers in float64, as a Loop over the steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from fluid_onnx.graph.control import ControlBuilder, Step
from fluid_onnx.graph.element_types import INT64
from fluid_onnx.graph.values import Value


class Cell(NamedTuple):
    """One direction of a layer."""

    builder: ControlBuilder
    recurrence: Value  # [size, gates * size]
    bias: Value  # that of the recurrence
    activations: Sequence[str]

    def activate(self, which: int, x: Value) -> Value:
        return self.builder.node(self.activations[which], [x])[0]

    def recur(self, hidden: Value) -> Value:
        return self.builder.MatMul(hidden, self.recurrence) + self.bias

    def gates(self, x: Value) -> list[Value]:
        size, width = (int(dim) for dim in self.recurrence.dims)
        return self.builder.split(x, [size] * (width // size), 1)


Advance = Callable[[Cell, Value, list[Value]], list[Value]]  # from a step's weighted input and the states, to the next


def _plain_step(cell: Cell, x: Value, states: list[Value]) -> list[Value]:
    return [cell.activate(0, x + cell.recur(states[0]))]


def _lstm_step(cell: Cell, x: Value, states: list[Value]) -> list[Value]:
    hidden, memory = states
    admit, emit, keep, candidate = cell.gates(x + cell.recur(hidden))
    memory = cell.activate(0, keep) * memory + cell.activate(0, admit) * cell.activate(1, candidate)
    return [cell.activate(0, emit) * cell.activate(2, memory), memory]


def _gru_step(cell: Cell, x: Value, states: list[Value], linear_before_reset: int) -> list[Value]:
    (hidden,) = states
    given, recurred = cell.gates(x), cell.gates(cell.recur(hidden))
    keep, reset = (cell.activate(0, given[gate] + recurred[gate]) for gate in (0, 1))
    recalled = reset * recurred[2] if linear_before_reset else cell.gates(cell.recur(reset * hidden))[2]
    return [(1 - keep) * cell.activate(1, given[2] + recalled) + keep * hidden]


def _run(
    cell: Cell, advance: Advance, x: Value, states: list[Value], lengths: Value | None, backwards: bool
) -> list[Value]:
    """Every step's hidden state, then the last states. Steps beyond a sequence's length change nothing and give 0."""
    builder = cell.builder
    steps = builder.dim(x, 0)
    last = builder.scalar(steps - 1, INT64)

    def body(index: Value, before: list[Value]) -> Step:
        time = last - index if backwards else index
        after = advance(cell, builder.Gather(x, time), before)
        if lengths is None:
            return Step(after, after[:1])
        is_running = time < lengths
        kept = [builder.Where(is_running, new, old) for new, old in zip(after, before, strict=True)]
        return Step(kept, [builder.Where(is_running, after[0], 0)])

    *finals, outputs = builder.loop(body, states, count=steps)
    return [builder.flip(outputs, [0]) if backwards else outputs, *finals]


def _layer(
    advance: Advance,
    usual_activations: list[str],
    state_count: int,
    builder: ControlBuilder,
    x: Value,
    weights: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    first_hidden: Value | None = None,
    first_memory: Value | None = None,
    *,
    hidden_size: int,
    direction: str = "forward",
    activations: Sequence[str] | None = None,
) -> list[Value]:
    steps, batch, _ = builder.dims(x)
    width = builder.dim(weights, 1)
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    bias = builder.full([len(ways), 2 * width], 0, x.dtype) if bias is None else bias
    lengths = None if lengths is None else builder.unsqueeze(builder.cast(lengths, INT64), [1])
    runs = []
    for way, backwards in enumerate(ways):
        input_bias, recurrence_bias = builder.split(builder.Gather(bias, way), [width, width], 0)
        weighted = builder.MatMul(x, builder.transpose(builder.Gather(weights, way), [1, 0])) + input_bias
        own_activations = activations[way * len(usual_activations) :] if activations else usual_activations
        cell = Cell(
            builder, builder.transpose(builder.Gather(recurrence, way), [1, 0]), recurrence_bias, own_activations
        )
        states = [
            builder.full([batch, hidden_size], 0, x.dtype) if first is None else builder.Gather(first, way)
            for first in (first_hidden, first_memory)[:state_count]
        ]
        runs.append(_run(cell, advance, weighted, states, lengths, backwards))
    outputs, *finals = zip(*runs, strict=True)
    return [
        builder.assume(builder.stack(outputs, 1), [steps, len(ways), batch, hidden_size]),
        *(builder.assume(builder.stack(parts, 0), [len(ways), batch, hidden_size]) for parts in finals),
    ]


def _gru(
    builder: ControlBuilder,
    x: Value,
    weights: Value,
    recurrence: Value,
    *optional: Value | None,
    hidden_size: int,
    direction: str = "forward",
    activations: Sequence[str] | None = None,
    linear_before_reset: int = 0,
) -> list[Value]:
    layer = partial(_layer, partial(_gru_step, linear_before_reset=linear_before_reset), ["Sigmoid", "Tanh"], 1)
    return layer(
        builder,
        x,
        weights,
        recurrence,
        *optional,
        hidden_size=hidden_size,
        direction=direction,
        activations=activations,
    )


FORMS: dict[str, Callable[..., list[Value]]] = {
    "GRU": _gru,
    "LSTM": partial(_layer, _lstm_step, ["Sigmoid", "Tanh", "Tanh"], 2),
    "RNN": partial(_layer, _plain_step, ["Tanh"], 1),
}
