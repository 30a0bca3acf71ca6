"""Paddle lets a variable change its type, its rank or its offsets between branches and passes. ONNX does not.

A change of rank needs only a tensor whose rank is left open. For the others, each kind gets a tensor of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.element_types import INT64, DType, is_float
from fluid_onnx.graph.values import Shape, Value
from fluid_onnx.scope import Scope
from fluid_onnx.variables.bindings import Binding, Composite, Ragged

NO_VALUE = 1.77113e27  # what paddle.jit fills a variable with until Python's code first sets it
NO_SEQUENCE = (0, -1)
MOST_RANKS = 4  # a variable that has had more is taken to have any, so that a loop which adds axes settles

Sizes: TypeAlias = tuple[int | None, ...]  # None is a size that is not fixed


@dataclass(frozen=True)
class MaybePlain(Ragged):
    """An element of an array in which only some are sequences. The others have the offsets `NO_SEQUENCE`."""


@dataclass(frozen=True)
class Form:
    """What is fixed about a tensor."""

    dtype: DType
    shapes: tuple[Sizes, ...]  # one for each rank that it may have; none if it may have any
    levels: int
    number: float | None = None  # its value, if it is one constant, as Python's numbers become
    may_be_plain: bool = False  # whether it covers both sequences and tensors without offsets

    @classmethod
    def of(cls, item: Ragged) -> Form:
        rows = item.rows
        shapes = tuple(map(_fixed, rows.possible if rows.shape is None else [rows.shape]))
        number = rows.load().item() if rows.is_const and rows.size == 1 else None
        return cls(
            rows.dtype, shapes, len(item.lod), number if number == number else None, isinstance(item, MaybePlain)
        )

    @property
    def shape(self) -> Sizes | None:
        return self.shapes[0] if len(self.shapes) == 1 else None

    @property
    def kind(self) -> int:
        """A code for what one ONNX tensor cannot leave open: the type, and the levels of offsets."""
        return 100 * ord(self.dtype.kind) + 10 * self.dtype.itemsize + self.levels

    def covering(self, other: Form) -> Form:
        """What is fixed about a tensor that may have either form."""
        if len({self.levels, other.levels} - {0}) > 1:
            raise UnsupportedError("a tensor array holds sequences with different numbers of levels")
        by_rank: dict[int, Sizes] = {}
        for shape in (*self.shapes, *other.shapes):
            earlier = by_rank.get(len(shape), shape)
            by_rank[len(shape)] = tuple(a if a == b else None for a, b in zip(earlier, shape, strict=True))
        is_known = self.shapes and other.shapes and len(by_rank) <= MOST_RANKS
        return Form(
            self.dtype,
            tuple(by_rank.values()) if is_known else (),
            max(self.levels, other.levels),
            self.number if self.number == other.number else None,
            self.may_be_plain or other.may_be_plain or self.levels != other.levels,
        )

    def fitted(self, scope: Scope, item: Ragged) -> Ragged:
        """An element of an array, with as many offsets as the others have."""
        return item if item.lod else Ragged(item.rows, (scope.constant(NO_SEQUENCE, INT64),) * self.levels)

    def marked(self, item: Ragged) -> Ragged:
        return MaybePlain(item.rows, item.lod) if self.may_be_plain else item

    def blank(self, scope: Scope) -> Ragged:
        """Zeros, for a variable that Paddle leaves unset."""
        sizes = [1 if size is None else size for size in (self.shapes or [()])[0]]
        return Ragged(scope.full(sizes, 0, self.dtype), (scope.constant([0], INT64),) * self.levels)

    def describe(self, scope: Scope, rows: Value) -> Value:
        """Tell a tensor of open rank which shapes it may have."""
        if rows.shape is None:
            shapes = [tuple(scope.symbols.counted() if size is None else size for size in s) for s in self.shapes]
            if len(shapes) == 1:
                rows.shape = shapes[0]
            else:
                rows.possible = tuple(shapes)
        return rows


def _fixed(shape: Shape) -> Sizes:
    return tuple(dim if isinstance(dim, int) else None for dim in shape)


@dataclass(frozen=True, eq=False)
class OneOf(Composite):
    """A tensor whose kind only the run decides. The items of the other kinds are blank."""

    kind: Value
    forms: tuple[Form, ...]
    items: tuple[Ragged, ...]

    description = "a tensor whose type depends on the branch taken"

    def as_output(self, scope: Scope) -> Ragged:
        """An output has one type, which a mere number can take on. Offsets that Paddle lacks are empty."""
        computed = [form for form in self.forms if form.number is None] or self.forms
        dtype = computed[0].dtype
        for form in self.forms:
            is_exact = form.number is not None and np.array(form.number).astype(dtype).item() == form.number
            if form.dtype != dtype and not is_exact:
                raise UnsupportedError(
                    f"it is {dtype} or {form.dtype}, by the branch taken or the passes made, "
                    "and an ONNX output has one type. Cast it in the model"
                )
        levels = {form.levels for form in self.forms} - {0}
        if len(levels) > 1:
            raise UnsupportedError("its number of sequence levels depends on the branch taken or the passes made")
        no_offsets = [scope.constant([], INT64)] * max(levels, default=0)

        def pick(place: int) -> Sequence[Value]:
            item = self.items[place]

            def own() -> list[Value]:
                return [scope.cast(item.rows, dtype), *(item.lod or no_offsets)]

            if place == len(self.items) - 1:
                return own()
            return scope.branch(scope.Equal(self.kind, self.forms[place].kind), own, lambda: pick(place + 1))

        rows, *lod = pick(0)
        return Ragged(rows, tuple(lod))


AnyTensor: TypeAlias = Value | Ragged | OneOf


def as_item(binding: Value | Ragged) -> Ragged:
    return binding if isinstance(binding, Ragged) else Ragged(binding, ())


def as_binding(item: Ragged) -> Value | Ragged:
    return item if item.lod else item.rows


def is_unset(binding: Binding | None) -> bool:
    if not isinstance(binding, Value):
        return binding is None
    is_number = binding.is_const and binding.size == 1 and is_float(binding.dtype)
    return is_number and bool(np.isclose(float(binding.load().item()), NO_VALUE))


def forms_of(tensor: AnyTensor | None) -> tuple[Form, ...]:
    if tensor is None:
        return ()
    return tensor.forms if isinstance(tensor, OneOf) else (Form.of(as_item(tensor)),)


def by_kind(forms: Iterable[Form]) -> tuple[Form, ...]:
    """For each kind among these forms, one that covers them."""
    kinds: dict[int, Form] = {}
    for form in forms:
        kinds[form.kind] = kinds.get(form.kind, form).covering(form)
    return tuple(kinds.values())


def spread(scope: Scope, tensor: AnyTensor | None, forms: Sequence[Form]) -> list[Value]:
    """A variable as plain tensors, which a branch or a loop can pass on. `forms` has one for each of its kinds."""
    if isinstance(tensor, OneOf):
        kind = tensor.kind
        items = {form.kind: item for form, item in zip(tensor.forms, tensor.items, strict=True)}
    else:
        code = (forms_of(tensor) or forms)[0].kind
        kind = scope.constant(code, INT64)
        items = {} if tensor is None else {code: as_item(tensor)}
    values = [kind] if len(forms) > 1 else []
    for form in forms:
        item = items.get(form.kind) or form.blank(scope)
        values += [item.rows, *item.lod]
    return values


def gathered(scope: Scope, values: Iterator[Value], forms: Sequence[Form]) -> AnyTensor:
    """The reverse of `spread`. It takes just as many values as that gave."""
    kind = next(values) if len(forms) > 1 else None
    items = [
        Ragged(form.describe(scope, next(values)), tuple(next(values) for _ in range(form.levels))) for form in forms
    ]
    return as_binding(items[0]) if kind is None else OneOf(kind, tuple(forms), tuple(items))


def narrowed(scope: Scope, last: Binding | None, after: Binding | None) -> Binding | None:
    """The result of a loop that is sure to run, and so has a form that a pass gave it."""
    if not isinstance(last, AnyTensor) or not isinstance(after, Value | Ragged) or is_unset(after):
        return last
    form = Form.of(as_item(after))
    place = [each.kind for each in forms_of(last)].index(form.kind)
    item = last.items[place] if isinstance(last, OneOf) else as_item(last)
    if item.rows.made_by("Loop"):
        item.rows.possible = ()
        form.describe(scope, item.rows)
    return as_binding(item)


def as_variable(scope: Scope, element: Ragged) -> Ragged | OneOf:
    """An element as it is outside its array."""
    if not isinstance(element, MaybePlain):
        return element
    items = (Ragged(element.rows, ()), Ragged(element.rows, element.lod))
    plain, sequence = map(Form.of, items)
    is_plain = scope.Gather(element.lod[0], -1) < 0
    return OneOf(scope.Where(is_plain, scope.constant(plain.kind), sequence.kind), (plain, sequence), items)
