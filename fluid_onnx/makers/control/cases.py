"""Converts an operator that reads a tensor whose rank or type only the run decides, or takes such an axis.

Each case is tried. Those that the operator cannot take are the ones on which Paddle stops, and are left out. If
several remain, and the maker cannot do without knowing which, an If chooses among them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from fluid.program import Block, Operator
from fluid_onnx.errors import FluidOnnxError, InternalError, OpsetError, UnsupportedError
from fluid_onnx.graph.element_types import INT64, is_signed_integer
from fluid_onnx.graph.values import RankError, Shape, Value
from fluid_onnx.makers.control.blocks import rebind, run_block
from fluid_onnx.makers.control.branches import Fork, OneSided
from fluid_onnx.makers.control.forms import OneOf, as_binding, as_item
from fluid_onnx.scope import Scope
from fluid_onnx.variables.bindings import Binding, Ragged
from fluid_onnx.variables.ranks import Causes, either, jointly

HIGHEST_RANK = 9  # Paddle's own limit
MOST_CASES = 24  # each is an If inside the last, and protobuf reads no more than 33 of those
MOST_AXIS_CASES = 128  # such as three axes out of five
ONE_RANK_FOR_ALL = frozenset({"concat", "stack", "sum"})
COPIES = frozenset({"assign", "share_data"})


@dataclass(frozen=True)
class _Option:
    """One thing that a variable may turn out to be."""

    holds: Callable[[], Value]
    view: Callable[[], Binding]
    rank: int | None
    causes: Causes


@dataclass(frozen=True)
class _Case:
    """An option for each open input of an operator."""

    options: dict[str, _Option] = field(default_factory=dict)
    causes: Causes = field(default_factory=dict)

    def holds(self, scope: Scope) -> Value:
        truth = scope.constant(True)
        for option in self.options.values():
            truth &= option.holds()
        return truth

    def run(self, operator: Operator, scope: Scope) -> list[Binding | None]:
        given = {name: option.view() for name, option in self.options.items()}
        return run_block(scope, Block([operator]), given, operator.output_names())


@dataclass(frozen=True, kw_only=True)
class _AxisCase(_Case):
    """That a number in a tensor names this axis, counting from either end."""

    number: Value
    axis: int
    rank: int

    def holds(self, scope: Scope) -> Value:
        return scope.Equal(scope.scalar(self.number) % self.rank, self.axis)

    def run(self, operator: Operator, scope: Scope) -> list[Binding | None]:
        scope.assumed_axes[self.number] = self.axis
        try:
            return super().run(operator, scope)
        finally:
            del scope.assumed_axes[self.number]


def has_open_input(operator: Operator, scope: Scope) -> bool:
    """A block's own operators see to what they read."""
    if operator.blocks or operator.type == "select_input":
        return False
    for name in operator.input_names():
        found = scope.variables.get(name)
        if isinstance(found, OneSided) and _is_open(found.inner):
            found = scope.variables[name] = found.outside()
        if _is_open(found):
            return True
    return False


def convert_by_cases(operator: Operator, scope: Scope, convert: Callable[[Operator, Scope], None]) -> None:
    """`convert` converts an operator without regard to cases."""
    inputs = {name: scope.variables[name] for name in operator.input_names() if _is_open(scope.variables.get(name))}
    names = operator.output_names()
    if operator.type in COPIES and len(names) == 1 and list(inputs) == operator.inputs.get("X"):
        scope.variables[names[0]] = inputs[operator.inputs["X"][0]]
        return
    tensors = [_rows(binding) for binding in inputs.values()]
    may_be_rank_free = all(rows is not None for rows in tensors)
    is_any_rank = any(rows is not None and not rows.possible for rows in tensors)
    if may_be_rank_free and is_any_rank and _converts_as_it_is(operator, scope, convert):
        return
    outcomes = _try_each(operator, scope, _cases(operator, scope, inputs))
    cases = [case for case, _ in outcomes]
    scope.ranks.narrow(either(case.causes for case in cases), scope.graph)
    if not (may_be_rank_free and len(cases) > 1 and _converts_as_it_is(operator, scope, convert)):
        rebind(operator, scope, names, _choose(operator, scope, cases))
    for place, name in enumerate(names):
        _note_shapes(scope, scope.variables.get(name), [(case, results[place]) for case, results in outcomes])


def convert_by_axis(operator: Operator, scope: Scope, number: Value, rank: int) -> None:
    rank, names = max(rank, 1), operator.output_names()
    if rank ** (len(scope.assumed_axes) + 1) > MOST_AXIS_CASES:
        raise UnsupportedError("too many of its axes are computed at run time")
    cases: list[_Case] = [_AxisCase(number=number, axis=axis, rank=rank) for axis in range(rank)]
    outcomes = _try_each(operator, scope, cases)
    rebind(operator, scope, names, _choose(operator, scope, [case for case, _ in outcomes]))
    for place, name in enumerate(names):
        _note_shapes(scope, scope.variables.get(name), [(case, results[place]) for case, results in outcomes])


def _rows(binding: Binding | None) -> Value | None:
    rows = binding.rows if isinstance(binding, Ragged) else binding
    return rows if isinstance(rows, Value) else None


def _is_open(binding: Binding | None) -> bool:
    rows = _rows(binding)
    return isinstance(binding, OneOf) if rows is None else rows.shape is None or bool(rows.possible)


def _converts_as_it_is(operator: Operator, scope: Scope, convert: Callable[[Operator, Scope], None]) -> bool:
    try:
        convert(operator, scope)
    except RankError:
        return False
    return True


def _cases(operator: Operator, scope: Scope, inputs: dict[str, Binding]) -> list[_Case]:
    cases = [_Case()]
    for name, binding in inputs.items():
        longer = []
        for case in cases:
            ranks = {option.rank for option in case.options.values()} - {None}
            for option in _options(scope, binding):
                clashes = operator.type in ONE_RANK_FOR_ALL and option.rank is not None and ranks - {option.rank}
                if not clashes and (causes := jointly(case.causes, option.causes)) is not None:
                    longer.append(_Case({**case.options, name: option}, causes))
        cases = longer
        if len(cases) > MOST_CASES**2:
            raise _too_many()
    return cases


def _too_many() -> UnsupportedError:
    return UnsupportedError("the ranks of its inputs depend on the data in too many ways. Fix sizes with --input_shape")


def _options(scope: Scope, binding: Binding) -> list[_Option]:
    if isinstance(binding, OneOf):
        return [_kind_option(scope, binding, place) for place in range(len(binding.forms))]
    assert isinstance(binding, Value | Ragged)
    item = as_item(binding)
    any_shapes = (tuple(scope.symbols.counted() for _ in range(rank)) for rank in range(HIGHEST_RANK + 1))
    return [_shape_option(scope, item, shape) for shape in item.rows.possible or any_shapes]


def _kind_option(scope: Scope, tensor: OneOf, place: int) -> _Option:
    code = tensor.forms[place].kind
    return _Option(lambda: scope.Equal(tensor.kind, code), lambda: as_binding(tensor.items[place]), None, {})


def _shape_option(scope: Scope, item: Ragged, shape: Shape) -> _Option:
    rows = item.rows

    def holds() -> Value:
        if rows.shape is None:
            return scope.Equal(scope.Size(scope.Shape(rows)), len(shape))
        return scope.Equal(scope.Size(rows), shape[0])  # a list of sizes

    def view() -> Binding:
        sizes = scope.Gather(scope.Shape(rows), np.arange(len(shape), dtype=INT64)) if rows.shape is None else shape
        return as_binding(Ragged(scope.assume(scope.Reshape(rows, sizes), shape), item.lod))

    return _Option(holds, view, len(shape), scope.ranks.causes_of(rows, shape))


def _try_each(operator: Operator, scope: Scope, cases: list[_Case]) -> list[tuple[_Case, list[Binding | None]]]:
    """The cases that the operator takes, with the results of each."""
    outcomes, refusals = [], []
    for case in cases:
        try:
            with scope.subgraph():  # thrown away
                outcomes.append((case, case.run(operator, scope)))
        except (InternalError, OpsetError):
            raise
        except FluidOnnxError as error:
            refusals.append(error)
    if not outcomes:
        raise refusals[0] if refusals else UnsupportedError("its inputs cannot have the same rank")
    if len(outcomes) > MOST_CASES:
        raise _too_many()
    return outcomes


def _choose(operator: Operator, scope: Scope, cases: list[_Case]) -> list[Binding | None]:
    first, *others = cases
    if not others:
        return first.run(operator, scope)
    fork = Fork(scope, first.holds(scope))
    with scope.subgraph(fork.arms[True]):
        then = first.run(operator, scope)
    with scope.subgraph(fork.arms[False]):
        otherwise = _choose(operator, scope, others)
    return list(map(fork.merge, then, otherwise))


def _note_shapes(scope: Scope, result: Binding | None, outcomes: Iterable[tuple[_Case, Binding | None]]) -> None:
    """Record which shapes a result may have, and what each implies for the squeezes before it."""
    rows = _rows(result)
    found = [(case, _rows(binding)) for case, binding in outcomes]
    if rows is None or rows.node is None:
        return
    shapes: list[tuple[Shape, Causes]] = []
    for case, value in found:
        if value is None or (value.shape is None and not value.possible):
            return
        for shape in value.possible if value.shape is None else [value.shape]:
            shapes.append((shape, jointly(case.causes, scope.ranks.causes_of(value, shape)) or {}))
    is_list_of_sizes = is_signed_integer(rows.dtype) and all(len(s) == 1 and isinstance(s[0], int) for s, _ in shapes)
    if rows.shape is not None and not (is_list_of_sizes and rows.size is None):
        return
    groups: dict[object, list[tuple[Shape, Causes]]] = {}
    for shape, causes in shapes:
        groups.setdefault(shape if is_list_of_sizes else len(shape), []).append((shape, causes))
    possible = {}
    for group in groups.values():
        common = group[0][0]
        for shape, _ in group[1:]:
            common = scope.common_shape(common, shape) or common
        possible[common] = either(causes for _, causes in group)
    if len(possible) == 1:
        rows.possible = ()
        scope.assume(rows, next(iter(possible)))
    else:
        if is_list_of_sizes:
            scope.assume(rows, [None])
        scope.ranks.record(rows, possible)
