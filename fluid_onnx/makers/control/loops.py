"""Loops: `while` in both vocabularies, and StaticRNN."""

from __future__ import annotations

from itertools import islice

from fluid.program import Block
from fluid_onnx.bindings import Binding, Missing, Ragged
from fluid_onnx.graph.control import Step
from fluid_onnx.makers.control.blocks import BOOKKEEPING, changed_outside, held, rebind, run_block
from fluid_onnx.makers.control.branches import as_result, settled
from fluid_onnx.makers.control.carriers import Carrier, RetryError, first_carrier
from fluid_onnx.makers.control.forms import as_item
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register

MAX_ATTEMPTS_EACH = 6  # no variable needs more, unless its type goes round in a circle


class _While:
    """One attempt at a loop. Each variable has a name at the start of the block, and one at its end."""

    def __init__(self, scope: Scope, block: Block, starts: list[str], ends: list[str], carriers: list[Carrier]) -> None:
        self.scope, self.block, self.starts, self.ends, self.carriers = scope, block, starts, ends, carriers
        self.first = [carrier.start(scope) for carrier in carriers]
        self.scan_counts: list[int] = []

    def emit(self, condition: Value) -> list[Binding | None]:
        carried = [self.scope.constant(0), *(value for values in self.first for value in values)]
        passes, *results = self.scope.loop(self._body, carried, condition=condition)
        stacks = iter(results[len(carried) - 1 :])
        return [
            carrier.finish(self.scope, passes, state, list(islice(stacks, count)))
            for carrier, state, count in zip(self.carriers, self._shares(results), self.scan_counts, strict=True)
        ]

    def _shares(self, values: list[Value]) -> list[list[Value]]:
        remaining = iter(values)
        return [list(islice(remaining, len(first))) for first in self.first]

    def _body(self, index: Value, carried: list[Value]) -> Step:
        scope, states = self.scope, self._shares(carried[1:])
        entered = [c.enter(scope, index, iter(state)) for c, state in zip(self.carriers, states, strict=True)]
        given = {name: binding for name, binding in zip(self.starts, entered, strict=True) if binding is not None}
        proceed, *after = map(settled, run_block(scope, self.block, given, self.ends))
        for missing in (*entered, *after):
            if isinstance(missing, Missing):
                raise UnsupportedError(missing.reason)
        revised = [c.revised(scope, *pair) for c, *pair in zip(self.carriers, entered, after, strict=True)]
        if revised != self.carriers:
            raise RetryError(dict(zip(self.carriers, revised, strict=True)))
        steps = [c.leave(scope, end, state) for c, end, state in zip(self.carriers, after, states, strict=True)]
        self.scan_counts = [len(step.scanned) for step in steps]
        return Step(
            [index + 1, *(value for step in steps for value in step.carried)],
            [value for step in steps for value in step.scanned],
            _tensor(proceed).rows,
        )


def _tensor(binding: Binding | None) -> Ragged:
    if not isinstance(binding, Value | Ragged):
        raise UnsupportedError("its block does not set the tensors that it should")
    return as_item(binding)


def _run_while(
    operator: Operator, scope: Scope, condition: Value, arguments: list[str], results: list[str]
) -> list[Binding | None]:
    """`results` name the next condition and then the next arguments. Return the last arguments."""
    (block,), outer = operator.blocks, changed_outside(operator, scope)
    values = [settled(held(scope, name)) for name in arguments + outer]
    if not condition.is_const or condition.load().item():
        carriers = [first_carrier(scope, value) for value in values]
        for _ in range(MAX_ATTEMPTS_EACH * (len(carriers) + 1)):
            try:
                values = _While(scope, block, block.arguments + outer, results + outer, carriers).emit(condition)
                break
            except RetryError as retry:
                if retry.replacements.keys().isdisjoint(carriers):  # it is meant for a loop around this one
                    raise
                carriers = [retry.replacements.get(carrier, carrier) for carrier in carriers]
        else:
            raise UnsupportedError("one of its variables keeps changing its type or rank")
    rebind(operator, scope, outer, values[len(arguments) :])
    return values[: len(arguments)]


_LIMITS = "opset 13 for tensor arrays that a pass does more with than append one tensor of the same shape"


@register("while", ignores=BOOKKEEPING, limits=_LIMITS)
def while_op(operator: Operator, scope: Scope) -> None:
    _run_while(operator, scope, scope.input(operator, "Condition"), [], operator.inputs["Condition"])


@register("pd_op.while", ignores=BOOKKEEPING, limits=_LIMITS)
def pir_while_op(operator: Operator, scope: Scope) -> dict[str, list[Binding]]:
    condition, arguments = scope.input(operator, "Cond"), operator.inputs.get("X", [])
    lasts = _run_while(operator, scope, condition, arguments, operator.blocks[0].results)
    return {"Out": [as_result(last) for last in lasts]}


@register("recurrent", ignores=BOOKKEEPING)
def recurrent_op(operator: Operator, scope: Scope) -> dict[str, list[Ragged]]:
    """In the block, the name of an input or an output means one step of it."""
    inputs, first = scope.input_list(operator, "inputs"), scope.input_list(operator, "initial_states")
    olds, news, outputs = operator.attr("ex_states", []), operator.attr("states", []), operator.outputs["outputs"]
    count, reverse = scope.dim(inputs[0], 0), operator.attr("reverse")

    def step(index: Value, states: list[Value]) -> Step:
        time = scope.scalar(count - 1) - index if reverse else index
        given = dict(zip(olds, states, strict=True))
        given.update(zip(operator.inputs["inputs"], (scope.Gather(x, time) for x in inputs), strict=True))
        results = [_tensor(settled(each)).rows for each in run_block(scope, operator.blocks[0], given, news + outputs)]
        return Step(results[: len(news)], results[len(news) :])

    stacks = scope.loop(step, first, count=count)[len(first) :]
    return {"outputs": [Ragged(scope.flip(stack, [0]) if reverse else stack, ()) for stack in stacks]}


@register("rnn_memory_helper", ignores={"dtype"})
def rnn_memory_helper_op(operator: Operator, scope: Scope) -> Binding:
    return scope.bindings(operator, "X")[0]
