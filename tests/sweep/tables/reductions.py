"""Reductions, statistics and cumulative functions."""

import numpy as np

from tests.harness import import_paddle
from tests.sweep import ALL, COMPLEX, FLOATS, INTEGERS, PaddleBug, call, each, tensor
from tests.sweep.tables.arithmetic import THROUGH_FLOATS

MATRIX, CUBE, VECTOR, SCALAR = tensor("n", "m"), tensor("n", 2, "m"), tensor("n"), tensor()
PLAIN = tensor("n", "m", plain=True)
BOTH = each(False, True)
ORDERS = each(0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)

REDUCTIONS = "sum prod max min all any logsumexp nansum nanmean count_nonzero var std"

EMPTY_SUM = PaddleBug("the sum of an empty tensor ignores `dtype`", lambda run: run.is_empty)
EMPTY_MEAN = PaddleBug(
    "the mean of no complex numbers has an imaginary part of NaN or 0, by its axes", lambda run: run.is_empty
)
UNSET_EXTREME = PaddleBug(
    "amax, amin, argmax and argmin of an empty axis give uninitialised memory", lambda run: run.is_empty
)
NAN_IN_NORM = PaddleBug(
    "a norm of infinite order keeps or drops a NaN by its place",
    lambda run: np.isinf(run.keywords["p"]) and has_nan(run),
)
NAN_IN_LOGCUMSUMEXP = PaddleBug("logcumsumexp takes a NaN for the result so far", lambda run: has_nan(run))


def has_nan(run):
    """In an input, or in the difference of two."""
    infinite = [array for array in run.arrays if np.isinf(array).any()]
    return len(infinite) > 1 or any(np.isnan(array).any() for array in run.arrays)


def without_nan(array):
    """Which index a NaN leads to is open."""
    return np.where(np.isnan(array), 0, array) if array.dtype.kind == "f" else array


def as_on_gpu(function, *arguments):
    """Emit the one operator that a build for GPUs saves. It has a kernel for the CPU too."""
    return getattr(import_paddle()._C_ops, function.__name__)(*arguments)


CALLS = [
    call(REDUCTIONS, MATRIX, axis=each(None, 0, -1), keepdim=BOTH),
    call("amax amin", each(MATRIX, CUBE, SCALAR), axis=each(None, -1), keepdim=BOTH, bugs=[UNSET_EXTREME]),
    call(REDUCTIONS, CUBE, axis=each([0, 2], [], [-1, 0, 1]), dtypes=["float32", "int64"]),
    call(REDUCTIONS, SCALAR, axis=each(None, 0), dtypes=["float32", "int32"]),
    call("mean", each(MATRIX, CUBE, SCALAR), axis=each(None, 0, -1), keepdim=BOTH, bugs=[THROUGH_FLOATS]),
    call("sum prod", PLAIN, axis=each(None, 1), dtypes=COMPLEX),
    call("mean", PLAIN, axis=each(None, 1), dtypes=COMPLEX, bugs=[EMPTY_MEAN]),
    call("var std", each(CUBE, SCALAR), each([], [-1]), BOTH, True, each(0.0, 1.0, 3.5), via=as_on_gpu, dtypes=FLOATS),
    call("nansum", CUBE, each([], [0, -1]), None, BOTH, via=as_on_gpu, dtypes=ALL),
    call("nansum", PLAIN, [1], each("float64", "int32"), False, via=as_on_gpu, bugs=[EMPTY_SUM]),
    call(
        "sum prod nansum mean cumsum",
        PLAIN,
        axis=1,
        dtype=each("float64", "int32", "int64", "bool"),
        dtypes=["float32", "int32"],
        bugs=[EMPTY_SUM],
    ),
    call("sum prod cumsum", MATRIX, axis=1, dtype=each("int32", "int64"), dtypes=INTEGERS, bugs=[EMPTY_SUM]),
    call("var std", MATRIX, axis=each(None, 1), unbiased=False, dtypes=FLOATS),
    call("var", MATRIX, axis=0, correction=each(0.5, 3, 5), dtypes=FLOATS),
    call(
        "argmax argmin", tensor("n", "m", then=without_nan), axis=each(None, 0, -1), keepdim=BOTH, bugs=[UNSET_EXTREME]
    ),
    call(
        "argmax argmin",
        each(SCALAR, tensor("n+1", plain=True)),
        axis=each(None, 0),
        keepdim=BOTH,
        dtype="int32",
        dtypes=["float32"],
    ),
    call("reduce_as", CUBE, each(tensor(2, "m"), tensor("n", 1, 1), tensor(1), CUBE)),
    call("reduce_as", tensor(3, 2), each(tensor(3, 2), tensor(2)), dtypes=["int32", "bool"]),
    call("cumsum cummax cummin", MATRIX, axis=each(None, 0, -1)),
    call("logcumsumexp", each(MATRIX, SCALAR), axis=each(None, 0, -1), bugs=[NAN_IN_LOGCUMSUMEXP]),
    call("cumsum cummax cummin", SCALAR, axis=each(None, 0), dtypes=["float32"]),
    call("cummax cummin", VECTOR, axis=0, dtype="int32", dtypes=["float32"]),
    call("cumprod", each(MATRIX, SCALAR), dim=each(None, 0, -1)),
    call("cumsum cumprod", PLAIN, 1, dtypes=COMPLEX),
    call("diff", MATRIX, n=each(1, 2), axis=each(0, -1)),
    call("diff", MATRIX, prepend=each(None, tensor("n", 1)), append=tensor("n", 2)),
    # These read the length of the axis while the model is built, so it must be fixed.
    call("trapezoid cumulative_trapezoid", tensor("n+1", 4), x=each(None, tensor("n+1", 4), tensor(4)), dtypes=FLOATS),
    call("trapezoid cumulative_trapezoid", tensor(3, "m+1"), dx=0.5, axis=0, dtypes=FLOATS),
    call("linalg.norm linalg.vector_norm", MATRIX, p=ORDERS, axis=each(None, 1), dtypes=FLOATS, bugs=[NAN_IN_NORM]),
    call(
        "linalg.norm linalg.vector_norm",
        CUBE,
        p=each(2, 1, np.inf),
        axis=each(None, 0, [0, 2]),
        keepdim=True,
        dtypes=FLOATS,
        bugs=[NAN_IN_NORM],
    ),
    call(
        "linalg.norm linalg.vector_norm",
        each(SCALAR, VECTOR),
        p=each(0, 2, np.inf),
        dtypes=["float32"],
        bugs=[NAN_IN_NORM],
    ),
    call("linalg.norm linalg.vector_norm", PLAIN, p=each(1, 2), axis=1, dtypes=COMPLEX),
    call(
        "linalg.matrix_norm",
        CUBE,
        p=each("fro", 1, -1, np.inf, -np.inf),
        axis=each([-2, -1], [2, 0]),
        keepdim=BOTH,
        dtypes=FLOATS,
    ),
    call("dist", MATRIX, each(MATRIX, tensor("m")), p=ORDERS, dtypes=FLOATS, bugs=[NAN_IN_NORM]),
    call(
        "cdist",
        tensor(2, "n", "k"),
        tensor(2, "m", "k"),
        p=each(0, 1, 2, 0.5, np.inf),
        dtypes=FLOATS,
        bugs=[NAN_IN_NORM],
    ),
    call("cdist", tensor(30, 3, plain=True), tensor("m", 3, plain=True), dtypes=FLOATS),
    call("pdist", MATRIX, p=each(0, 1, 2, np.inf), dtypes=FLOATS, bugs=[NAN_IN_NORM]),
    call("renorm", each(CUBE, MATRIX), each(1.0, 2.0, 0.5), each(0, -1), each(0.0, 2.0), dtypes=FLOATS),
    call("linalg.cov", PLAIN, rowvar=BOTH, ddof=BOTH, dtypes=FLOATS),
    call("linalg.corrcoef", each(PLAIN, VECTOR), rowvar=BOTH, dtypes=FLOATS),
]
