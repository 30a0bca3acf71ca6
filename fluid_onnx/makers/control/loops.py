"""Loops: `while` in both vocabularies, and StaticRNN."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice

from fluid.program import Block
from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import INT64
from fluid_onnx.graph.values import Shape
from fluid_onnx.makers.control.blocks import BOOKKEEPING, changed_outside, held, rebind, run_block
from fluid_onnx.makers.control.branches import as_result, settled
from fluid_onnx.makers.control.carriers import Appended, Carrier, Paged, RetryError, first_carrier
from fluid_onnx.makers.control.forms import as_item, narrowed
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.attempts import LoopMemory
from fluid_onnx.variables.bindings import Binding, Missing, Ragged
from fluid_onnx.variables.needs import require_length


@dataclass
class _Lessons(LoopMemory):
    """What the attempts at one loop have found out."""

    carriers: list[Carrier] = field(default_factory=list)
    varying: dict[tuple[int, int], set[int]] = field(default_factory=dict)  # axes, by variable and carried value
    open_ranks: set[tuple[int, int]] = field(default_factory=set)

    def shape(self, scope: Scope, key: tuple[int, int], first: Value) -> Shape | None:
        if first.shape is None or key in self.open_ranks:
            return None
        axes = self.varying.get(key, ())
        return tuple(scope.symbols.counted() if axis in axes else dim for axis, dim in enumerate(first.shape))

    def learn(self, key: tuple[int, int], entered: Value, left: Value) -> bool:
        """Note the sizes that a pass changes. Return whether any is news."""
        if entered.shape is None:
            return False
        if left.shape is None or left.rank != entered.rank:
            self.open_ranks.add(key)
            return True
        known = self.varying.setdefault(key, set())
        news = {axis for axis in range(left.rank) if left.dims[axis] != entered.dims[axis]} - known
        known.update(news)
        return bool(news)


class _While:
    """One attempt at a loop. Each variable has a name at the start of the block, and one at its end."""

    def __init__(self, scope: Scope, block: Block, starts: list[str], ends: list[str], lessons: _Lessons) -> None:
        self.scope, self.block, self.starts, self.ends = scope, block, starts, ends
        self.lessons, self.carriers = lessons, lessons.carriers
        self.first = [carrier.start(scope) for carrier in self.carriers]
        self.keys = [(place, column) for place, values in enumerate(self.first) for column in range(len(values))]
        self.scan_counts = [0] * len(self.carriers)
        self.after: list[Binding | None] = [None] * len(self.carriers)

    def emit(self, condition: Value, *, is_draft: bool = False) -> list[Binding | None]:
        """A draft has an empty body."""
        scope, first = self.scope, [value for values in self.first for value in values]
        shapes = [self.lessons.shape(scope, key, value) for key, value in zip(self.keys, first, strict=True)]
        body = (lambda _, carried: Step(carried)) if is_draft else self._body
        passes, *results = scope.loop(
            body, [scope.constant(0, INT64), *first], condition=condition, shapes=[(), *shapes]
        )
        stacks = iter(results[len(first) :])
        lasts = [
            carrier.finish(scope, passes, state, list(islice(stacks, count)))
            for carrier, state, count in zip(self.carriers, self._shares(results), self.scan_counts, strict=True)
        ]
        if condition.is_const:  # then it runs at least once
            return [narrowed(scope, last, after) for last, after in zip(lasts, self.after, strict=True)]
        return lasts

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
        left = [value for step in steps for value in step.carried]
        news = [self.lessons.learn(*each) for each in zip(self.keys, carried[1:], left, strict=True)]
        if any(news):
            raise RetryError({carrier: carrier for carrier in self.carriers})
        self.scan_counts, self.after = [len(step.scanned) for step in steps], after
        return Step([index + 1, *left], [value for step in steps for value in step.scanned], _tensor(proceed).rows)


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
    if not condition.is_const or condition.number():
        values = _settle(operator, scope, condition, values, block.arguments + outer, results + outer)
    rebind(operator, scope, outer, values[len(arguments) :])
    return values[: len(arguments)]


def _settle(
    operator: Operator, scope: Scope, condition: Value, values: list[Binding | None], starts: list[str], ends: list[str]
) -> list[Binding | None]:
    """Convert the body until the carriers suit it. Each attempt makes one more general, so this ends.

    If each of several nested loops tried again by itself, the time would double with each level. So an inner one makes
    do with a draft, and the outermost tries again for all.
    """
    lessons = scope.loops.setdefault(operator, _Lessons())
    assert isinstance(lessons, _Lessons)
    if len(lessons.carriers) == len(values):
        lessons.carriers = [old.resumed(scope, value) for old, value in zip(lessons.carriers, values, strict=True)]
    else:
        lessons.carriers = [first_carrier(scope, value) for value in values]
    around = scope.loop_around
    scope.loop_around = lessons
    try:
        while True:
            lessons.is_draft = False
            try:
                results = _While(scope, operator.blocks[0], starts, ends, lessons).emit(condition)
                if not lessons.is_draft:
                    return results
            except RetryError as retry:
                if retry.replacements.keys().isdisjoint(lessons.carriers):  # it is meant for a loop around this one
                    raise
                lessons.carriers = [retry.replacements.get(carrier, carrier) for carrier in lessons.carriers]
            if around and not any(isinstance(carrier, Appended | Paged) for carrier in lessons.carriers):
                around.is_draft = True
                return _While(scope, operator.blocks[0], starts, ends, lessons).emit(condition, is_draft=True)
    finally:
        scope.loop_around = around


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
    inputs, first = scope.some_inputs(operator, "inputs"), scope.input_list(operator, "initial_states")
    olds, news, outputs = operator.attr("ex_states", []), operator.attr("states", []), operator.output_slot("outputs")
    require_length("ex_states", olds, len(first))
    require_length("states", news, len(first))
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
    return scope.binding(operator, "X")
