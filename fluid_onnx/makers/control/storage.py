"""The ways to hold a run of array elements whose number only the run decides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fluid_onnx.errors import OpsetError
from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import INT64, DType
from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.graph.protos import type_number
from fluid_onnx.graph.values import Node, Shape
from fluid_onnx.makers.control.forms import Form
from fluid_onnx.makers.sequence.offsets import count_of, lengths_of, offsets_of
from fluid_onnx.ops import Scope, UnsupportedError, Value
from fluid_onnx.variables.bindings import Ragged

SEQUENCE_OPSET = 13  # from here on, loops and branches can carry ONNX sequences
VARYING_LIST = "a tensor array that is not simply filled with tensors of one shape"


def columns_of(scope: Scope, item: Ragged) -> list[Value]:
    """An element as tensors. Lengths, unlike offsets, stay true when elements are joined."""
    return [item.rows, *(lengths_of(scope, offsets) for offsets in item.lod)]


def item_of(scope: Scope, columns: Sequence[Value]) -> Ragged:
    return Ragged(columns[0], tuple(offsets_of(scope, lengths) for lengths in columns[1:]))


def sizes_of(scope: Scope, item: Ragged) -> Value:
    """The sizes of an element's rows, then how many outermost sequences it has, or else rows."""
    sizes = [] if item.rows.shape is None else scope.dims(item.rows)
    return scope.vector([*sizes, count_of(scope, item.lod[0]) if item.lod else (sizes or [1])[0]])


class Element(NamedTuple):
    """The one type and shape of all the elements of an array, of which none is a sequence."""

    dtype: DType
    shape: Shape


def element_of(item: Ragged) -> Element | None:
    return None if item.lod or item.rows.shape is None else Element(item.rows.dtype, item.rows.shape)


class Stretch(ABC):
    count: Value  # int64, of rank 0

    @abstractmethod
    def at(self, scope: Scope, index: Value) -> Ragged: ...

    def form(self, scope: Scope) -> Form:
        with scope.subgraph():  # thrown away
            return Form.of(self.at(scope, Value(scope, INT64, ())))

    def stored(self, scope: Scope) -> Store:
        return Store.empty(scope, self.form(scope)).extended(scope, self)

    def stacked(self, scope: Scope) -> Value | None:
        """All elements along a new first axis, if that is at hand. The caller knows that they have one shape."""
        return None

    def has_one_shape(self) -> bool:
        return False

    def element(self) -> Element | None:
        return None

    def sizes(self, scope: Scope) -> Value:
        """A row of `sizes_of` for each element."""
        return scope.loop(lambda index, _: Step([], [sizes_of(scope, self.at(scope, index))]), [], count=self.count)[0]


@dataclass(eq=False)
class Computed(Stretch):
    """Elements that are worked out when they are read."""

    count: Value
    compute: Callable[[Value], Ragged]

    def at(self, scope: Scope, index: Value) -> Ragged:
        return self.compute(index)


@dataclass(eq=False)
class Store(Stretch):
    """ONNX sequences, one for each column. They can do anything, but each change costs time for every element."""

    count: Value
    sequences: Sequence[Value]
    held: Form

    @classmethod
    def empty(cls, scope: Scope, form: Form) -> Store:
        dtypes = [form.dtype] + [INT64] * form.levels
        sequences = [sequence_node(scope, "SequenceEmpty", [], dtype, dtype=type_number(dtype)) for dtype in dtypes]
        return cls(scope.constant(0), sequences, form)

    @classmethod
    def of(cls, scope: Scope, sequences: Sequence[Value], form: Form) -> Store:
        """Take sequences that came through a loop or a branch."""
        scope.require_opset(SEQUENCE_OPSET, VARYING_LIST)
        count = scope.append(Node("SequenceLength", [sequences[0]], {}), [(INT64, (), False)])[0]
        return cls(count, sequences, form)

    def form(self, scope: Scope) -> Form:
        return self.held

    def stored(self, scope: Scope) -> Store:
        return self

    def widened(self, scope: Scope, form: Form) -> Store:
        """The same elements, ready to take others of that form."""
        if form.levels != self.held.levels:
            return Store.empty(scope, form).extended(scope, self)
        return Store(self.count, self.sequences, form)

    def at(self, scope: Scope, index: Value) -> Ragged:
        shapes = [self.held.shape] + [(None,)] * self.held.levels
        pairs = zip(self.sequences, shapes, strict=True)
        rows, *lengths = (_tensor(scope, "SequenceAt", [sequence, index], shape) for sequence, shape in pairs)
        return self.held.marked(item_of(scope, [self.held.describe(scope, rows), *lengths]))

    def inserted(self, scope: Scope, item: Ragged, index: Value | None = None) -> Store:
        if item.rows.dtype != self.held.dtype:
            raise UnsupportedError(f"a tensor array holds both {self.held.dtype} and {item.rows.dtype}")
        form, place = self.held.covering(Form.of(item)), [] if index is None else [index]
        pairs = zip(self.widened(scope, form).sequences, columns_of(scope, form.fitted(scope, item)), strict=True)
        sequences = [sequence_node(scope, "SequenceInsert", [old, new, *place], new.dtype) for old, new in pairs]
        return Store(self.count + 1, sequences, form)

    def erased(self, scope: Scope, index: Value) -> Store:
        sequences = [sequence_node(scope, "SequenceErase", [old, index], old.dtype) for old in self.sequences]
        return Store(self.count - 1, sequences, self.held)

    def written(self, scope: Scope, index: Value, item: Ragged) -> Store:
        """The If spares a Loop that would make no pass, in which a runtime may copy every element."""
        missing = index + 1 - self.count
        sequences = scope.branch(
            missing > 0,
            lambda: self.extended(scope, Computed(missing, lambda _: item)).sequences,
            lambda: self.erased(scope, index).inserted(scope, item, index).sequences,
        )
        return Store.of(scope, sequences, self.held.covering(Form.of(item)))

    def extended(self, scope: Scope, run: Stretch) -> Store:
        form = self.held.covering(run.form(scope))

        def add(index: Value, sequences: list[Value]) -> Step:
            return Step(Store(index, sequences, form).inserted(scope, run.at(scope, index)).sequences)

        sequences = scope.loop(add, self.widened(scope, form).sequences, count=run.count)
        return replace(Store.of(scope, sequences, form), count=self.count + run.count)

    def joined(self, scope: Scope, axis: int, *, stack: bool = False, column: int = 0) -> Value:
        fixed = (None,) if column else self.held.shape
        shape = None if fixed is None else list(fixed)
        if shape is not None:
            axis = normal_axis(axis, len(shape) + stack)
            shape[axis : axis + (not stack)] = [None]
        return _tensor(scope, "ConcatFromSequence", [self.sequences[column]], shape, axis=axis, new_axis=int(stack))


@dataclass(eq=False)
class Recording(Stretch):
    """What a loop appended, one element a pass. It is held in two ways, and the one that nothing reads is pruned."""

    count: Value
    stacks: Sequence[Value]  # scan outputs, which fail at run time unless every pass gives one shape
    measures: Value  # `sizes_of` each element
    is_regular: bool  # whether that is known before the run
    store: Store | None  # None where the opset is too low

    def at(self, scope: Scope, index: Value) -> Ragged:
        if self.is_regular:
            return item_of(scope, [scope.Gather(stack, index) for stack in self.stacks])
        return self.stored(scope).at(scope, index)

    def form(self, scope: Scope) -> Form:
        return super().form(scope) if self.store is None else self.store.held

    def stored(self, scope: Scope) -> Store:
        if self.store is None:
            raise OpsetError(VARYING_LIST, SEQUENCE_OPSET)
        return self.store

    def stacked(self, scope: Scope) -> Value:
        return self.stacks[0]

    def has_one_shape(self) -> bool:
        return self.is_regular

    def element(self) -> Element | None:
        stack, *lengths = self.stacks
        return Element(stack.dtype, stack.dims[1:]) if self.is_regular and not lengths else None

    def sizes(self, scope: Scope) -> Value:
        return self.measures


def sequence_node(scope: Scope, op_type: str, inputs: Sequence[Value], holds: DType, /, **attrs: int) -> Value:
    # It declares no shape, as one name for a size would claim that all its elements agree on it.
    return scope.append(Node(op_type, list(inputs), attrs), [(holds, None, True)])[0]


def _tensor(
    scope: Scope, op_type: str, inputs: Sequence[Value], sizes: Sequence[int | None] | None, **attrs: int
) -> Value:
    shape = None if sizes is None else tuple(scope.symbols.counted() if size is None else size for size in sizes)
    return scope.append(Node(op_type, list(inputs), attrs), [(inputs[0].dtype, shape, False)])[0]
