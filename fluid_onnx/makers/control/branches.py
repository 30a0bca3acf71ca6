"""Branches. Before Paddle 3 each arm is an operator of its own; the two, and what selects from them, become one If."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

from fluid.program import Block
from fluid_onnx.errors import ModelError
from fluid_onnx.graph.element_types import BOOL
from fluid_onnx.graph.values import Graph, Node
from fluid_onnx.makers.control.arrays import TensorArray, shared_element
from fluid_onnx.makers.control.blocks import BOOKKEEPING, EMPTY, UNSET, changed_outside, held, rebind, run_block
from fluid_onnx.makers.control.forms import (
    AnyTensor,
    Form,
    OneOf,
    as_item,
    by_kind,
    forms_of,
    gathered,
    is_unset,
    spread,
)
from fluid_onnx.makers.control.pages import Pages, fits_pages
from fluid_onnx.makers.control.storage import Store
from fluid_onnx.makers.math.complex_numbers import Complex
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Binding, Composite, Missing

Held = TypeVar("Held")


class Fork:
    """An If whose results are added as they are asked for. It joins the graph with the first of them."""

    def __init__(self, scope: Scope, condition: Value) -> None:
        self.scope, self.graph = scope, scope.graph
        self.arms = {True: Graph(scope.graph), False: Graph(scope.graph)}
        attrs = {"then_branch": self.arms[True], "else_branch": self.arms[False]}
        self.node = Node("If", [condition], attrs, origins=scope.origins)
        self.sides_run: set[bool] = set()

    def run(self, side: bool, block: Block, wanted: list[str]) -> list[Binding | None]:
        self.sides_run.add(side)
        with self.scope.subgraph(self.arms[side]):
            return [settled(found) for found in run_block(self.scope, block, {}, wanted)]

    def can_give(self, binding: Binding | None, side: bool) -> bool:
        """Whether that arm is able to read the binding."""
        if isinstance(binding, OneSided):
            return binding.fork is self and binding.side == side
        if not self.node.outputs or not isinstance(binding, Value):
            return not self.node.outputs
        return binding.node not in self.graph.nodes[self.graph.nodes.index(self.node) :]

    def merge(self, then: Binding | None, otherwise: Binding | None) -> Binding:
        """A variable that holds one or the other, whichever arm ran."""
        if then is otherwise:
            return UNSET if then is None else then
        if isinstance(then, TensorArray) or isinstance(otherwise, TensorArray):
            return self._merge_arrays(*(each if isinstance(each, TensorArray) else EMPTY for each in (then, otherwise)))
        if _are_complex(then, otherwise):
            return self._merge_complex(then, otherwise)
        if not (isinstance(then, AnyTensor | None) and isinstance(otherwise, AnyTensor | None)):
            other = Missing("it reads a variable that a branch sets to something other than a tensor")
            return next((each for each in (then, otherwise) if isinstance(each, Missing)), other)
        if is_unset(then) and is_unset(otherwise):
            return next(each for each in (then, otherwise) if each is not None)
        return self._merge_tensors(None if is_unset(then) else then, None if is_unset(otherwise) else otherwise)

    def _merge_tensors(self, then: AnyTensor | None, otherwise: AnyTensor | None) -> AnyTensor:
        forms = by_kind([*forms_of(then), *forms_of(otherwise)])
        values = self._results(then, otherwise, lambda tensor: spread(self.scope, tensor, forms))
        return gathered(self.scope, iter(values), forms)

    def _merge_complex(self, then: Binding | None, otherwise: Binding | None) -> Complex:
        sides = [(z.real, z.imag) if isinstance(z, Complex) else (None, None) for z in (then, otherwise)]
        return Complex.of_parts(*map(self._merge_tensors, *sides))

    def _merge_arrays(self, then: TensorArray, otherwise: TensorArray) -> TensorArray:
        kinds = [[Form.of(item).kind for item in array.items or ()] for array in (then, otherwise)]
        if then.items is not None and otherwise.items is not None and kinds[0] == kinds[1]:
            merged = map(self._merge_tensors, then.items, otherwise.items)
            return TensorArray(tuple(as_item(each) for each in merged if not isinstance(each, OneOf)))
        element, sizes = shared_element([then, otherwise]), self.scope.visible_sizes()
        if element and fits_pages(self.scope, element, sizes):
            state = self._results(then, otherwise, lambda array: array.paged(self.scope, element, sizes).state)
            return TensorArray((Pages.from_state(state, element),))
        forms = [form for array in (then, otherwise) if (form := array.form(self.scope))]
        if forms[0].dtype != forms[-1].dtype:
            raise UnsupportedError(f"a tensor array holds {forms[0].dtype} or {forms[-1].dtype}, by the branch taken")
        form = reduce(Form.covering, forms)
        sequences = self._results(then, otherwise, lambda array: array.stored(self.scope, form).sequences)
        return TensorArray((Store.of(self.scope, sequences, form),))

    def _results(self, then: Held, otherwise: Held, as_values: Callable[[Held], Sequence[Value]]) -> list[Value]:
        columns = []
        for side, variable in ((True, then), (False, otherwise)):
            with self._inside(side):
                columns.append(as_values(variable))
        return [self._result(*pair) for pair in zip(*columns, strict=True)]

    @contextmanager
    def _inside(self, side: bool) -> Iterator[None]:
        arm = self.arms[side]
        arm.parent = None  # the outer graph may by now hold nodes that come after the If: share none of them
        try:
            with self.scope.subgraph(arm):
                yield
        finally:
            arm.parent = self.graph

    def _result(self, then: Value, otherwise: Value) -> Value:
        if then is otherwise and (then.is_const or not any(then.node in arm.nodes for arm in self.arms.values())):
            return then
        if not self.node.outputs:
            self.graph.nodes.append(self.node)
        shape = self.scope.common_shape(then.shape, otherwise.shape)
        result = Value(self.scope, then.dtype, shape, is_sequence=then.is_sequence)
        result.node = self.node
        self.node.outputs.append(result)
        self.arms[True].outputs.append(then)
        self.arms[False].outputs.append(otherwise)
        return result


@dataclass(frozen=True, eq=False)
class OneSided(Composite):
    """A variable that only one arm sets."""

    fork: Fork
    side: bool
    inner: Binding

    description = "set in only one branch"

    def outside(self) -> Binding:
        """The variable as it is outside its branch: zeros, if that did not run."""
        return self.fork.merge(*_by_side(self.side, self.inner, None))

    def convert(self, maker: Callable[[Operator, Scope], Any], operator: Operator, scope: Scope) -> Any:
        if operator.type == "select_input" or operator.blocks:
            return maker(operator, scope)
        found = {name: settled(scope.variables.get(name)) for name in operator.input_names()}
        scope.variables.update((name, binding) for name, binding in found.items() if binding is not None)
        composite = next((each for each in found.values() if isinstance(each, Composite)), None)
        return composite.convert(maker, operator, scope) if composite else maker(operator, scope)


def _are_complex(*bindings: Binding | None) -> bool:
    """Those of them that are set."""
    kinds = {isinstance(binding, Complex) for binding in bindings if not is_unset(binding)}
    return kinds == {True}


def settled(binding: Binding | None) -> Binding | None:
    return binding.outside() if isinstance(binding, OneSided) else binding


def _by_side(side: bool, own: Binding | None, other: Binding | None) -> tuple[Binding | None, Binding | None]:
    return (own, other) if side else (other, own)


def _without_negation(condition: Value) -> tuple[Value, bool]:
    negation = condition.made_by("Not")
    return (negation.input(0), False) if negation else (condition, True)


def _choose(scope: Scope, condition: Value, then: Binding | None, otherwise: Binding | None) -> Binding:
    if condition.is_const:
        chosen = settled(then if condition.number() else otherwise)
        return UNSET if chosen is None else chosen
    condition, side = _without_negation(condition)
    pair = _by_side(side, then, otherwise)
    fork: Fork | None = scope.graph.made.get(("fork", condition))
    if fork and fork.can_give(pair[0], True) and fork.can_give(pair[1], False):
        return fork.merge(*(each.inner if isinstance(each, OneSided) else each for each in pair))
    return Fork(scope, condition).merge(*map(settled, pair))


@register("conditional_block", "conditional_block_infer", ignores=BOOKKEEPING)
def conditional_block_op(operator: Operator, scope: Scope) -> None:
    tests, (block,), names = scope.some_inputs(operator, "Cond"), operator.blocks, changed_outside(operator, scope)
    if not operator.attr("is_scalar_condition"):
        tests = [reduce(scope.And, [scope.Size(test) > 0 for test in tests])]
    if tests[0].is_const:
        results = run_block(scope, block, {}, names) if tests[0].number() else []
        rebind(operator, scope, names, results)
        return
    condition, side = _without_negation(tests[0])
    fork: Fork | None = scope.graph.made.get(("fork", condition))
    olds = [held(scope, name) for name in names]
    olds = [
        old if fork and isinstance(old, OneSided) and fork.can_give(old, not side) else settled(old) for old in olds
    ]
    if fork is None or fork.node.outputs or side in fork.sides_run:
        olds = [settled(old) for old in olds]
        fork = scope.graph.made["fork", condition] = Fork(scope, condition)
    for name, old, new in zip(names, olds, fork.run(side, block, names), strict=True):
        is_selected = old is None or (old is EMPTY and _is_only_copied_to(block, name))
        if new is not None and is_selected:
            scope.variables[name] = OneSided(fork, side, new)
        elif new is not None:
            merged = fork.merge(*_by_side(side, new, old.inner if isinstance(old, OneSided) else old))
            rebind(operator, scope, [name], [merged])


def _is_only_copied_to(block: Block, name: str) -> bool:
    return all(inner.type == "assign" for inner in block.walk() if name in inner.output_names())


@register("select_input", ignores={"X"})
def select_input_op(operator: Operator, scope: Scope) -> Binding:
    mask, options = scope.input(operator, "Mask"), [held(scope, name) for name in operator.inputs.get("X", ())]
    if not options:
        raise ModelError("the input 'X' is missing")
    chosen = options[0]
    for number, option in enumerate(options[1:], 1):
        condition = scope.cast(mask, BOOL) if len(options) == 2 else scope.Equal(mask, number)
        chosen = _choose(scope, condition, option, chosen)
    return as_result(settled(chosen))


@register("select_output", ignores={"Mask"})
def select_output_op(operator: Operator, scope: Scope) -> list[Binding]:
    """Only the chosen output is ever read, so all may as well be set."""
    return scope.bindings(operator, "X") * len(operator.output_slot("Out"))


@register("if")
def if_op(operator: Operator, scope: Scope) -> dict[str, list[Binding]]:
    condition, names = scope.input(operator, "Cond"), changed_outside(operator, scope)
    results: list[Binding | None]
    if condition.is_const:
        block = operator.blocks[0 if condition.number() else 1]
        results = run_block(scope, block, {}, names + block.results)
    else:
        fork = Fork(scope, scope.cast(condition, BOOL))
        arms = [fork.run(side, b, names + b.results) for side, b in zip((True, False), operator.blocks, strict=True)]
        results = list(map(fork.merge, *arms))
    rebind(operator, scope, names, results)
    return {"Out": [as_result(result) for result in results[len(names) :]]}


@register("pylayer", ignores={*BOOKKEEPING, "backward_function_id"})
def pylayer_op(operator: Operator, scope: Scope) -> dict[str, list[Binding]]:
    """A function with a gradient of its own, whose forward block always runs."""
    block = operator.blocks[0]
    scope.run(block.operators)
    return {"Out": [as_result(held(scope, name)) for name in block.results or operator.output_slot("Out")]}


def as_result(binding: Binding | None) -> Binding:
    """For a maker to return, so that it takes no offsets from the operator's inputs."""
    return UNSET if binding is None else as_item(binding) if isinstance(binding, Value) else binding


@register("pd_op.assert", ignores={"X", "summarize"}, limits="the check is left out")
def assert_op(operator: Operator, scope: Scope) -> None:
    """Earlier releases prune assertions when they save a model."""
    scope.warn("ONNX has no assertions, so those of the model are left out.")
