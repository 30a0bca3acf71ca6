"""What a table writes in place of an argument: tensors to feed, and choices."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.harness.inputs import as_array


@dataclass(frozen=True, eq=False)
class Tensor:
    """A size or a bound is a number, or a formula in letters ("n", "2*m+1") that take the sizes 0, 1, 3 and more."""

    dims: tuple
    dtype: str | None = None  # None follows the dtype being swept
    low: float | str | None = None
    high: float | str | None = None
    is_plain: bool = False  # never NaN, infinite or at the limits of its type
    thresholds: tuple | None = None  # set for `edges`
    without: tuple = ()
    then: Callable | None = None
    array: np.ndarray | None = None  # set for `exact`
    is_constant: bool = False

    def __repr__(self):
        if self.array is not None:
            return f"exact({self.array.tolist()})"[:60]
        kind = "edges" if self.thresholds is not None else self.dtype or "tensor"
        return f"{kind}[{','.join(map(str, self.dims))}]"


@dataclass(frozen=True)
class Choice:
    options: tuple


def each(*options):
    """Try the call with each of these. Several in one call are tried in every combination."""
    return Choice(options)


def tensor(*dims, dtype=None, low=None, high=None, plain=False, without=(), then=None, constant=False):
    """Values in [low, high), then ties, then with NaN, infinities or the integer limits among them, unless `plain`.

    `then` turns the drawn array into one that is legal: sorted, say. A `constant` is saved in the model.
    """
    return Tensor(dims, dtype, low, high, plain, without=tuple(without), then=then, is_constant=constant)


def edges(*thresholds, dtype=None, low=None, high=None, without=()):
    """A vector for an elementwise function. It also takes every value at an edge, against each of the other vectors'.

    The edges are 0, halves, ±1, large and small values, the type's limits, NaN, the infinities, and ± each threshold.
    """
    return Tensor(("n",), dtype, low, high, thresholds=thresholds, without=tuple(without))


def index(*dims, high, low=0, dtype="int64", then=None, constant=False):
    """Integers in [low, high)."""
    return tensor(*dims, dtype=dtype, low=low, high=high, plain=True, then=then, constant=constant)


def mask(*dims, constant=False):
    return tensor(*dims, dtype="bool", constant=constant)


def exact(values, dtype=None, constant=False):
    """These values in every run. Without a dtype they take the one being swept."""
    array = as_array(values, dtype)
    return Tensor(array.shape, dtype, array=array, is_constant=constant)


def tensors_in(argument):
    """The tensors in nested lists, tuples and dicts, in order."""
    if isinstance(argument, Tensor):
        return [argument]
    if isinstance(argument, dict):
        return tensors_in(list(argument.values()))
    if isinstance(argument, list | tuple):
        return [found for part in argument for found in tensors_in(part)]
    return []


def with_tensors(argument, replacements):
    """The same nest, with each tensor replaced by the next of an iterator."""
    if isinstance(argument, Tensor):
        return next(replacements)
    if isinstance(argument, dict):
        return {name: with_tensors(part, replacements) for name, part in argument.items()}
    if isinstance(argument, list | tuple):
        return type(argument)(with_tensors(part, replacements) for part in argument)
    return argument
