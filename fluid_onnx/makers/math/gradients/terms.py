"""What the makers of gradients share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add, mul
from typing import Any

from fluid_onnx.ops import Scope, Value

ORDERS = ("_grad", "_double_grad", "_triple_grad")


def sum_of(scope: Scope, like: Value, terms: Sequence[Value]) -> Value:
    """In the shape of `like`, even if there are none."""
    return scope.expand(reduce(add, terms), scope.dims(like)) if terms else scope.full(scope.dims(like), 0, like.dtype)


def sum_of_products(scope: Scope, like: Value, *terms: Sequence[Any]) -> Value:
    """Each term is a tensor, then tensors or numbers. A factor that is None is zero."""
    return sum_of(scope, like, [reduce(mul, term) for term in terms if None not in term])
