"""Fluid's LSTM and GRU, over sequences and as single steps. Their input is already multiplied by its weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import FLOAT64
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.simplify import is_all
from fluid_onnx.makers.sequence.groups import Group, map_steps
from fluid_onnx.makers.sequence.offsets import column, flat, sequence_input
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Lod, Ragged
from fluid_onnx.variables.needs import MATRIX, Tensors

# In the order of gru_unit's numbers for them.
ACTIVATIONS = {"identity": "Affine", "sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}

Cell = Callable[[Value, list[Value]], list[Value]]  # from a step's input and the states to the next states
Layer = Callable[[Value, Sequence[Value | None]], Value]  # from all steps, first states and peepholes to all states
OverGroup = Callable[[Group], list[Value]]


_WEIGHTS = Tensors(rank=2, is_fixed=True)
_NEEDS = {"Input": MATRIX, "X": MATRIX, "Weight": _WEIGHTS, "WeightH": _WEIGHTS, "Bias": Tensors(is_fixed=True)}


def _activation(operator: Operator, name: str) -> str:
    kind = operator.attr(name)
    kind = dict(enumerate(ACTIVATIONS)).get(kind, kind or "identity")
    if kind not in ACTIVATIONS:
        raise UnsupportedError(f"the activation '{kind}' is unknown")
    return ACTIVATIONS[kind]


def _activate(scope: Scope, kind: str, x: Value) -> Value:
    return x if kind == "Affine" else scope.node(kind, [x])[0]


def is_zeros(state: Value) -> bool:
    """Zeros are what ONNX's layers start from by themselves."""
    return not state.load().any() if state.is_const else is_all(state, 0)


def reorder_gates(scope: Scope, x: Value, order: Sequence[int]) -> Value:
    """Rearrange the equal parts of the first axis."""
    rows, gates = scope.dim(x, 0), max(order) + 1
    if not isinstance(rows, int) or rows == 0 or rows % gates:
        raise UnsupportedError(f"{x!r} is not the weights of {gates} gates of one fixed size")
    return scope.Gather(x, np.arange(rows).reshape(gates, -1)[list(order)].reshape(-1))


def _projection(scope: Scope, x: Value, bias: Value) -> tuple[Value, Value, Value]:
    """Write `x + bias` as `source @ weight.T + bias`. ONNX insists on a weight, so reuse the one that made `x`."""
    width, product, total = int(bias.dims[0]), x, bias
    if (add := x.made_by("Add")) and add.input(1).is_const and add.input(1).size == add.input(1).dims[-1] == width:
        product, total = add.input(0), bias + flat(scope, add.input(1))
    node = product.made_by("MatMul")
    if node and node.input(1).is_const and node.input(1).dims[1:] == (width,) and product.rank == 2:
        return node.input(0), scope.transpose(node.input(1), [1, 0]), total
    places = scope.range(0, width)
    return x, scope.cast(scope.Equal(column(scope, places), places), x.dtype), bias


def _has_layer(scope: Scope, x: Value, is_usual: bool) -> bool:
    """Whether the runtime computes such a cell in one of ONNX's layers."""
    return x.dtype != FLOAT64 and (is_usual or not scope.avoids(Quirk.HAS_ONLY_USUAL_CELLS))


def _layer(scope: Scope, op_type: str, weights: Sequence[Value], kinds: list[str]) -> Layer:
    """One of ONNX's layers, running forwards. `weights` are those of the input and the state, and the bias."""
    weight, recurrence, bias = weights
    size, affine = int(recurrence.dims[1]), kinds.count("Affine")
    bias = scope.concat([bias, scope.full(scope.dims(bias), 0, bias.dtype)], 0)
    shared = [scope.unsqueeze(x, [0]) for x in (weight, recurrence, bias)]

    def run(steps: Value, rest: Sequence[Value | None]) -> Value:
        result = scope.node(
            op_type,
            [steps, *shared, None, *(None if x is None else scope.unsqueeze(x, [0]) for x in rest)],
            hidden_size=size,
            activations=kinds,
            activation_alpha=[1.0] * affine or None,
            activation_beta=[0.0] * affine or None,
        )
        return result[0]

    return run


def _stepwise(scope: Scope, cell: Cell, steps: Value, states: Sequence[Value | None], widths: list[int]) -> list[Value]:
    """Every step's states, for the cells that ONNX's layers cannot express."""
    count, batch, _ = scope.dims(steps)

    def step(index: Value, before: list[Value]) -> Step:
        after = cell(scope.Gather(steps, index), before)
        return Step(after, after)

    first = [scope.full([batch, w], 0, steps.dtype) if s is None else s for s, w in zip(states, widths, strict=True)]
    return scope.loop(step, first, count=count)[len(first) :]


def _initial(scope: Scope, group: Group, states: Sequence[Value | None]) -> list[Value | None]:
    return [None if state is None or is_zeros(state) else scope.Gather(state, group.members) for state in states]


def _input_and_weight(operator: Operator, scope: Scope) -> tuple[Value, Lod, Value]:
    """The fused operators multiply their input by its weights themselves."""
    if not operator.type.startswith("fusion_"):
        return *sequence_input(operator, scope, "Input"), scope.input(operator, "Weight")
    x, lod = sequence_input(operator, scope)
    return scope.MatMul(x, scope.input(operator, "WeightX")), lod, scope.input(operator, "WeightH")


@register("lstm", "lstmp", "fusion_lstm", ignores={"use_seq"}, needs=_NEEDS)
def lstm_op(operator: Operator, scope: Scope) -> dict[str, Ragged]:
    """The gates come in the order candidate, input, forget, output; the peepholes follow the bias."""
    (x, lod, weight), both = _input_and_weight(operator, scope), flat(scope, scope.input(operator, "Bias"))
    projection = scope.optional(operator, "ProjWeight")
    states = [scope.optional(operator, slot) for slot in ("H0", "C0")]
    gate, candidate, squash = (_activation(operator, f"{name}_activation") for name in ("gate", "candidate", "cell"))
    size = int(weight.dims[1]) // 4
    widths, bias = [int(weight.dims[0]), size], scope.slice(both, [0], [0], [4 * size])
    peepholes = scope.slice(both, [0], [4 * size], [7 * size]) if operator.attr("use_peepholes") else None

    def clipped(value: Value, name: str) -> Value:
        limit = operator.attr(name, 0.0)
        return scope.clip(value, -limit, limit) if limit > 0 else value

    def cell(step: Value, before: list[Value]) -> list[Value]:
        new, *gates = scope.split(step + scope.MatMul(before[0], weight), [size] * 4, 1)

        def opened(index: int, memory: Value) -> Value:
            seen = None if peepholes is None else scope.split(peepholes, [size] * 3, 0)[index]
            return _activate(scope, gate, gates[index] if seen is None else gates[index] + memory * seen)

        memory = _activate(scope, candidate, new) * opened(0, before[1]) + before[1] * opened(1, before[1])
        memory = clipped(memory, "cell_clip")
        hidden = opened(2, memory) * _activate(scope, squash, memory)
        if projection is not None:
            # Unless it is the identity, Paddle applies the cell's activation here and not the one that is named.
            kind = "Affine" if _activation(operator, "proj_activation") == "Affine" else squash
            hidden = clipped(_activate(scope, kind, scope.MatMul(hidden, projection)), "proj_clip")
        return [hidden, memory]

    def stepwise(group: Group) -> list[Value]:
        return _stepwise(scope, cell, scope.Gather(x, group.rows) + bias, _initial(scope, group, states), widths)

    def native() -> OverGroup:
        source, first, total = _projection(scope, x, bias)
        weights = [reorder_gates(scope, w, [1, 3, 2, 0]) for w in (first, scope.transpose(weight, [1, 0]), total)]
        seen = None if peepholes is None else reorder_gates(scope, peepholes, [0, 2, 1])
        layer = _layer(scope, "LSTM", weights, [gate, candidate, squash])
        return lambda group: [layer(scope.Gather(source, group.rows), [*_initial(scope, group, states), seen])]

    is_usual = peepholes is None and (gate, candidate, squash) == ("Sigmoid", "Tanh", "Tanh")
    is_native = projection is None and not scope.wanted(operator, "Cell") and _has_layer(scope, x, is_usual)
    blanks = [scope.full([scope.dim(x, 0), width], 0, x.dtype) for width in widths[: 1 if is_native else 2]]
    results = map_steps(scope, lod[0], native() if is_native else stepwise, blanks, reverse=operator.attr("is_reverse"))
    slots = ["Hidden" if projection is None else "Projection", "Cell"]
    return {slot: Ragged(rows, lod) for slot, rows in zip(slots, results, strict=False)}


def _gru_weights(scope: Scope, weight: Value) -> list[Value]:
    """The weight is not the matrix that it seems, but those of the gates and of the candidate, end to end."""
    size = int(weight.dims[0])
    parts = scope.split(flat(scope, weight), [2 * size * size, size * size], 0)
    return [scope.reshape(part, [size, -1]) for part in parts]


def _gru_step(operator: Operator, scope: Scope, x: Value, hidden: Value, weight: Value) -> dict[str, Value]:
    for_gates, for_candidate = _gru_weights(scope, weight)
    size = int(for_gates.dims[0])
    gates, new = scope.split(x, [2 * size, size], 1)
    gates = _activate(scope, _activation(operator, "gate_activation"), gates + scope.MatMul(hidden, for_gates))
    update, reset = scope.split(gates, [size, size], 1)
    new = _activate(scope, _activation(operator, "activation"), new + scope.MatMul(reset * hidden, for_candidate))
    start, end = (new, hidden) if operator.attr("origin_mode") else (hidden, new)
    return {
        "Hidden": start + update * (end - start),
        "ResetHiddenPrev": reset * hidden,
        "Gate": scope.concat([gates, new], 1),
    }


@register("gru", "fusion_gru", ignores={"use_seq"}, limits="no origin_mode in fusion_gru", needs=_NEEDS)
def gru_op(operator: Operator, scope: Scope) -> dict[str, Ragged]:
    (x, lod, weight), given = _input_and_weight(operator, scope), scope.optional(operator, "Bias")
    size, states = int(weight.dims[0]), [scope.optional(operator, "H0")]
    bias = scope.full([3 * size], 0, x.dtype) if given is None else flat(scope, given)
    kinds, as_onnx = [_activation(operator, n) for n in ("gate_activation", "activation")], operator.attr("origin_mode")
    if as_onnx and operator.type == "fusion_gru":
        raise UnsupportedError("Paddle's kernels disagree on what origin_mode does")

    def cell(step: Value, before: list[Value]) -> list[Value]:
        return [_gru_step(operator, scope, step, before[0], weight)["Hidden"]]

    def stepwise(group: Group) -> list[Value]:
        return _stepwise(scope, cell, scope.Gather(x, group.rows) + bias, _initial(scope, group, states), [size])

    def native() -> OverGroup:
        source, first, total = _projection(scope, x, bias)
        recurrence = scope.transpose(scope.concat(_gru_weights(scope, weight), 1), [1, 0])
        # ONNX's update gate is one minus Paddle's, and 1 - sigmoid(x) is sigmoid(-x).
        signs = scope.constant(np.repeat([1 if as_onnx else -1, 1, 1], size), x.dtype)
        weights = [w * column(scope, signs, w.rank) for w in (first, recurrence, total)]
        layer = _layer(scope, "GRU", weights, kinds)
        return lambda group: [layer(scope.Gather(source, group.rows), _initial(scope, group, states))]

    is_native = (as_onnx or kinds[0] == "Sigmoid") and _has_layer(scope, x, kinds == ["Sigmoid", "Tanh"])
    compute = native() if is_native else stepwise
    blank = scope.full([scope.dim(x, 0), size], 0, x.dtype)
    return {"Hidden": Ragged(map_steps(scope, lod[0], compute, [blank], reverse=operator.attr("is_reverse"))[0], lod)}


@register("gru_unit", needs={"Weight": _WEIGHTS})
def gru_unit_op(operator: Operator, scope: Scope) -> dict[str, Ragged]:
    (x, hidden), bias = scope.inputs(operator, "Input", "HiddenPrev"), scope.optional(operator, "Bias")
    results = _gru_step(operator, scope, x if bias is None else x + bias, hidden, scope.input(operator, "Weight"))
    return {slot: Ragged(result, ()) for slot, result in results.items()}


@register("lstm_unit")
def lstm_unit_op(operator: Operator, scope: Scope) -> dict[str, Ragged]:
    x, memory = scope.inputs(operator, "X", "C_prev")
    admit, forget, emit, new = scope.split(x, [scope.dim(x, 1) // 4] * 4, 1)
    memory = scope.Sigmoid(forget + operator.attr("forget_bias")) * memory + scope.Sigmoid(admit) * scope.Tanh(new)
    return {"C": Ragged(memory, ()), "H": Ragged(scope.Sigmoid(emit) * scope.Tanh(memory), ())}
