"""The stacked recurrent layers of Paddle 2 and 3, on padded batches."""

from __future__ import annotations

from typing import Any

from fluid_onnx.graph.element_types import INT32
from fluid_onnx.makers.sequence.cells import is_zeros, reorder_gates
from fluid_onnx.makers.sequence.offsets import column
from fluid_onnx.ops import Offsets, Operator, Scope, UnsupportedError, register
from fluid_onnx.variables.needs import POSITIVE, Tensors

# ONNX's operator, and where Paddle keeps each of its gates.
MODES = {"LSTM": ("LSTM", [0, 3, 1, 2]), "GRU": ("GRU", [1, 0, 2]), "RNN_TANH": ("RNN", [0]), "RNN_RELU": ("RNN", [0])}


@register(
    "rnn",
    ignores={"input_size", "seed"},
    limits="no dropout in training mode",
    offsets=Offsets.NEVER,
    needs={"Input": Tensors(rank=3), "num_layers": POSITIVE},
)
def rnn_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    x, lengths = scope.input(operator, "Input"), scope.optional(operator, "SequenceLength")
    mode, layers, size = map(operator.attr, ("mode", "num_layers", "hidden_size"))
    if operator.attr("dropout_prob") and layers > 1 and not operator.attr("is_test"):
        raise UnsupportedError("it was saved in training mode, where its dropout is random. Call eval() before saving")
    if mode not in MODES:
        raise UnsupportedError(f"the mode '{mode}' is unknown")
    (op_type, gates), directions = MODES[mode], 2 if operator.attr("is_bidirec") else 1
    attrs = {
        "hidden_size": size,
        "direction": "bidirectional" if directions == 2 else None,
        "linear_before_reset": 1 if mode == "GRU" else None,
        "activations": ["Relu"] * directions if mode == "RNN_RELU" else None,
    }
    # For each layer and direction, the weights of the input and of the state; then all their biases likewise.
    parameters = [reorder_gates(scope, each, gates) for each in scope.some_inputs(operator, "WeightList")]
    if len(parameters) not in (2 * layers * directions, 4 * layers * directions):
        raise UnsupportedError(f"it has {len(parameters)} weights for {layers} layers of {directions} directions")
    weights, biases = parameters[: 2 * layers * directions], parameters[2 * layers * directions :]
    states = [
        [None] * layers if is_zeros(state) else scope.split(state, [directions] * layers, 0)
        for state in scope.input_list(operator, "PreState")
    ]
    lengths = None if lengths is None else scope.cast(scope.reshape(lengths, [-1]), INT32)
    steps, batch, _ = scope.dims(x)
    finals = []
    for layer in range(layers):
        own = range(2 * layer * directions, 2 * (layer + 1) * directions, 2)
        weight, recurrence = (scope.stack([weights[index + side] for index in own], 0) for side in (0, 1))
        bias = scope.stack([scope.concat(biases[index : index + 2], 0) for index in own], 0) if biases else None
        first = [state[layer] for state in states]
        y, *last = scope.node(op_type, [x, weight, recurrence, bias, lengths, *first], 1 + len(first), **attrs)
        if directions == 1:
            x = scope.squeeze(y, [1])
        else:
            x = scope.reshape(scope.transpose(y, [0, 2, 1, 3]), [steps, batch, 2 * size])
        if lengths is not None:  # an empty sequence keeps its first state
            kept = [0 if state is None else state for state in first]
            last = [scope.Where(column(scope, lengths > 0), *pair) for pair in zip(last, kept, strict=True)]
        finals.append(last)
    return {"Out": x, "State": [scope.concat(parts, 0) for parts in zip(*finals, strict=True)]}
