"""Imitates NumPy 1 on Windows, whose default integer has 32 bits."""

import sys
from functools import partial

import numpy as np

# These give the type of an index, which has 64 bits there too.
INDEXING = {"argmax", "argmin", "argsort", "argwhere", "flatnonzero", "lexsort", "nonzero", "searchsorted"}
LIMITS = np.iinfo(np.int32)


def asks_for_int64(argument):
    if isinstance(argument, list | tuple):
        return any(map(asks_for_int64, argument))
    if isinstance(argument, np.ndarray | np.generic):
        return argument.dtype == np.int64
    return argument is np.int64 or (isinstance(argument, np.dtype | str) and str(argument) == "int64")


def narrowed(result):
    if isinstance(result, list | tuple):
        return type(result)(map(narrowed, result))
    is_wide = isinstance(result, np.ndarray | np.generic) and result.dtype == np.int64
    fits = is_wide and np.all((result >= LIMITS.min) & (result <= LIMITS.max))
    return result.astype(np.int32) if fits else result


def call(function, *arguments, **keywords):
    result = function(*arguments, **keywords)
    # The bounds of a range have no say in its type.
    deciding = [*arguments[3 if function is np.arange else 0 :], *keywords.values()]
    return result if asks_for_int64(deciding) else narrowed(result)


class NarrowNumPy:
    def __getattr__(self, name):
        member = getattr(np, name)
        is_function = callable(member) and not isinstance(member, type | np.ufunc)
        return partial(call, member) if is_function and name not in INDEXING else member


def use_narrow_numpy(monkeypatch):
    """In those of the project's modules that are loaded."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in ("fluid", "fluid_onnx") and vars(module).get("np") is np:
            monkeypatch.setattr(module, "np", NarrowNumPy())
