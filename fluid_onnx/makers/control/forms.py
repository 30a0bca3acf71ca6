"""Paddle lets a variable change its type between branches and passes. ONNX does not, so the two must be made alike."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fluid_onnx.bindings import Binding, Ragged
from fluid_onnx.graph.values import INT64, DType
from fluid_onnx.ops import Scope, Value

NO_VALUE = 1.77113e27  # what paddle.jit fills a variable with until Python's code first sets it


@dataclass(frozen=True)
class Form:
    """What is fixed about a tensor."""

    dtype: DType
    shape: tuple[int | None, ...] | None
    levels: int

    @classmethod
    def of(cls, item: Ragged) -> Form:
        shape = item.rows.shape
        fixed = None if shape is None else tuple(dim if isinstance(dim, int) else None for dim in shape)
        return cls(item.rows.dtype, fixed, len(item.lod))

    def covering(self, other: Form) -> Form:
        """What is fixed about a tensor that may have either form."""
        shape = None
        if self.shape is not None and other.shape is not None and len(self.shape) == len(other.shape):
            shape = tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True))
        return Form(self.dtype, shape, self.levels if self.levels == other.levels else 0)

    def blank(self, scope: Scope) -> Ragged:
        """Zeros, for a variable that Paddle leaves unset."""
        sizes = [1 if size is None else size for size in self.shape or ()]
        return Ragged(scope.full(sizes, 0, self.dtype), (scope.constant([0], INT64),) * self.levels)


def as_item(binding: Value | Ragged) -> Ragged:
    return binding if isinstance(binding, Ragged) else Ragged(binding, ())


def as_binding(item: Ragged) -> Value | Ragged:
    return item if item.lod else item.rows


def is_unset(binding: Binding | None) -> bool:
    if not isinstance(binding, Value):
        return binding is None
    is_number = binding.is_const and binding.size == 1 and binding.dtype.kind == "f"
    return is_number and bool(np.isclose(float(binding.load().item()), NO_VALUE))


def is_stand_in(value: Value) -> bool:
    """paddle.jit also writes a plain 0, of any type, for a variable that is not yet set."""
    return value.is_const and value.size == 1 and not value.load().any()


def conformed(scope: Scope, item: Ragged, form: Form, *, may_stand_in: bool = True) -> Ragged:
    """Give a tensor the type of `form`, and its rank if the tensor is one number."""
    rows = item.rows
    takes_rank = rows.size == 1 and form.shape is not None and len(form.shape) != rows.rank
    if takes_rank or rows.dtype != form.dtype:
        if may_stand_in and is_stand_in(rows):
            return form.blank(scope)
        scope.warn(
            "A variable changes its type or rank from one branch or pass to another. "
            "Here it always has one of them, with the same values."
        )
    if takes_rank:
        rows = scope.reshape(rows, [1] * len(form.shape or ()))
    return Ragged(scope.cast(rows, form.dtype), with_levels(scope, item, form.levels).lod)


def with_levels(scope: Scope, item: Ragged, levels: int) -> Ragged:
    if len(item.lod) == levels or not item.lod:
        return item
    scope.warn("A variable is a sequence in only some branches or passes. Here it is a plain tensor in all of them.")
    return Ragged(item.rows, ())
