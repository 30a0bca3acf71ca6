"""Sorting, searching and counting."""

import numpy as np

from tests.harness import import_paddle
from tests.sweep import FLOATS, PaddleBug, call, each, edges, exact, index, tensor

MATRIX, CUBE, VECTOR, SCALAR = tensor("n", "m"), tensor("n", 2, "m"), tensor("n"), tensor()
PLAIN = tensor("n", "m", plain=True)
BOTH = each(False, True)
AXES = each(0, -1)

EMPTY_COUNTS = PaddleBug("histogram and bincount of an empty tensor have the wrong dtype", lambda run: run.is_empty)
TAKES_FROM_NOTHING = PaddleBug(
    "take_along_axis, and so quantile, reads zeros from an empty axis, where no index is in range",
    lambda run: run.is_empty,
)
NAN_IN_UNIQUE = PaddleBug(
    "unique leaves a NaN's index, inverse and count unset, and along an axis it misplaces rows with one",
    lambda run: np.isnan(run.arrays[0]).any(),
)


def by_what_indices_pick(function, x, *arguments, axis, **keywords):
    """Which of several equal elements an index names is open, so compare the element that it names."""
    paddle = import_paddle()
    results = function(x, *arguments, axis=axis, **keywords)
    *values, indices = results if isinstance(results, list | tuple) else [results]
    indices = indices if indices.ndim == x.ndim else indices.unsqueeze(axis)
    return [*values, paddle.take_along_axis(x, indices, axis, broadcast=False)]


def values_only(function, *arguments, **keywords):
    return function(*arguments, **keywords)[0]


CALLS = [
    call("sort", MATRIX, axis=AXES, descending=BOTH, stable=BOTH),
    call("sort", edges(), descending=BOTH),
    call("msort", MATRIX),
    call("argsort", MATRIX, axis=AXES, descending=BOTH, via=by_what_indices_pick, bugs=[TAKES_FROM_NOTHING]),
    call("argsort", MATRIX, axis=AXES, descending=BOTH, stable=True),
    call("sort argsort mode median nanmedian", SCALAR, dtypes=["float32"]),
    call("topk kthvalue", SCALAR, 1, dtypes=["float32"]),
    call(
        "topk",
        MATRIX,
        each(1, 3, exact([2], "int32")),
        axis=AXES,
        largest=BOTH,
        via=by_what_indices_pick,
        bugs=[TAKES_FROM_NOTHING],
    ),
    call("topk", MATRIX, each(0, 1, 2), largest=BOTH, via=values_only),
    call("topk", tensor("n", 200), 2, largest=BOTH, via=values_only),
    call("kthvalue", MATRIX, each(1, 3), axis=AXES, keepdim=BOTH, via=by_what_indices_pick, bugs=[TAKES_FROM_NOTHING]),
    call("mode", MATRIX, axis=AXES, via=values_only),
    call("mode", MATRIX, axis=AXES, keepdim=BOTH, via=by_what_indices_pick, bugs=[TAKES_FROM_NOTHING]),
    call("median nanmedian", MATRIX, axis=each(None, 0, -1), keepdim=BOTH),
    call("median nanmedian", MATRIX, axis=AXES, keepdim=BOTH, mode="min", via=values_only),
    call("median nanmedian", PLAIN, axis=AXES, mode="min", via=by_what_indices_pick, bugs=[TAKES_FROM_NOTHING]),
    call("nanmedian", CUBE, axis=[0, 2], mode=each("avg", "min"), dtypes=FLOATS),
    call("quantile nanquantile", tensor("n+1", "m+1"), each(0, 0.5, [0.25, 1]), axis=each(None, 1), dtypes=FLOATS),
    call(
        "quantile nanquantile",
        tensor("n+1", 2, "m+1"),
        0.5,
        axis=[0, 2],
        keepdim=True,
        interpolation=each("lower", "higher", "nearest", "midpoint"),
        dtypes=FLOATS,
    ),
    call(
        "searchsorted", each(tensor("k", then=np.sort), tensor(70, then=np.sort)), edges(), right=BOTH, out_int32=BOTH
    ),
    call("searchsorted", tensor("n", "k", then=np.sort), MATRIX, right=BOTH),
    call("searchsorted", tensor("k", then=np.sort, dtype="float32"), edges(), dtypes=["int64", "float64", "int32"]),
    call("bucketize", each(MATRIX, SCALAR), tensor("k", then=np.sort), right=BOTH),
    call(
        "unique", each(MATRIX, SCALAR), return_index=BOTH, return_inverse=True, return_counts=True, bugs=[NAN_IN_UNIQUE]
    ),
    call("unique", each(MATRIX, edges(without=[0])), dtypes=FLOATS),
    call("unique", tensor(4, 3), True, True, True, axis=AXES, dtype=each("int32", "int64"), bugs=[NAN_IN_UNIQUE]),
    call("unique", MATRIX, return_inverse=True, return_counts=True, axis=AXES, bugs=[NAN_IN_UNIQUE]),
    call("unique_consecutive", MATRIX, BOTH, True, axis=each(None, 0, -1)),
    call("bincount", index("n", high=6), weights=each(None, VECTOR), minlength=each(0, 9), bugs=[EMPTY_COUNTS]),
    call("histogram", MATRIX, bins=each(1, 4), min=each(0, -1), max=each(0, 1), density=BOTH, bugs=[EMPTY_COUNTS]),
    call("histogram", MATRIX, bins=3, min=-1.5, max=1.5, weight=PLAIN, density=BOTH, bugs=[EMPTY_COUNTS]),
    call(
        "histogramdd",
        tensor("n", 2, plain=True),
        bins=each(2, [2, 3]),
        ranges=each(None, [-1.0, 1.0, -2.0, 2.0]),
        dtypes=FLOATS,
    ),
]

EXCLUDED = {"Paddle 3 cannot save it": "histogram_bin_edges"}
