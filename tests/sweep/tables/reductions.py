"""Reductions, statistics and cumulative functions."""

import numpy as np

from tests.sweep import ALL, COMPLEX, FLOATS, INTEGERS, PaddleBug, call, each, exact, tensor

MATRIX, CUBE, VECTOR, SCALAR = tensor("n", "m"), tensor("n", 2, "m"), tensor("n"), tensor()
PLAIN = tensor("n", "m", plain=True)
BOTH = each(False, True)
ORDERS = each(0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)

REDUCTIONS = "sum mean prod max min amax amin all any logsumexp nansum nanmean count_nonzero var std"

CALLS = [
    call(REDUCTIONS, MATRIX, axis=each(None, 0, -1), keepdim=BOTH),
    call(REDUCTIONS, CUBE, axis=each([0, 2], [], [-1, 0, 1]), dtypes=["float32", "int64"]),
    call(REDUCTIONS, SCALAR, axis=each(None, 0), dtypes=["float32", "int32"]),
    call("sum mean prod all any", PLAIN, axis=each(None, 1), dtypes=COMPLEX),
    call("sum prod nansum mean cumsum", PLAIN, axis=1, dtype=each("float64", "int32", "int64", "bool"), dtypes=["float32", "int32"]),
    call("sum prod cumsum", MATRIX, axis=1, dtype=each("int32", "int64"), dtypes=INTEGERS),
    call("var std", MATRIX, axis=each(None, 1), unbiased=False, dtypes=FLOATS),
    call("var", MATRIX, axis=0, correction=each(0.5, 3, 5), dtypes=FLOATS),
    call("argmax argmin", MATRIX, axis=each(None, 0, -1), keepdim=BOTH),
    call("argmax argmin", each(SCALAR, VECTOR), axis=each(None, 0), keepdim=BOTH, dtype="int32", dtypes=["float32"]),
    call("reduce_as", CUBE, each(tensor(2, "m"), tensor("n", 1, 1), tensor(1), CUBE)),
    call("cumsum logcumsumexp cummax cummin", MATRIX, axis=each(None, 0, -1)),
    call("cumsum logcumsumexp cummax cummin", SCALAR, axis=each(None, 0), dtypes=["float32"]),
    call("cummax cummin", VECTOR, axis=0, dtype="int32", dtypes=["float32"]),
    call("cumprod", each(MATRIX, SCALAR), dim=each(None, 0, -1)),
    call("cumsum cumprod", PLAIN, 1, dtypes=COMPLEX),
    call("diff", MATRIX, n=each(1, 2), axis=each(0, -1)),
    call("diff", MATRIX, prepend=each(None, tensor("n", 1)), append=tensor("n", 2)),
    call("trapezoid cumulative_trapezoid", MATRIX, x=each(None, MATRIX), axis=each(0, -1), dtypes=FLOATS),
    call("trapezoid cumulative_trapezoid", MATRIX, dx=0.5, dtypes=FLOATS),
    call("linalg.norm linalg.vector_norm", MATRIX, p=ORDERS, axis=each(None, 1), dtypes=FLOATS),
    call("linalg.norm linalg.vector_norm", CUBE, p=each(2, 1, np.inf), axis=each(None, 0, [0, 2]), keepdim=True, dtypes=FLOATS),
    call("linalg.norm linalg.vector_norm", each(SCALAR, VECTOR), p=each(0, 2, np.inf), dtypes=["float32"]),
    call("linalg.norm linalg.vector_norm", PLAIN, p=each(1, 2), axis=1, dtypes=COMPLEX),
    call("linalg.matrix_norm", CUBE, p=each("fro", 1, -1, np.inf, -np.inf), axis=each([-2, -1], [2, 0]), keepdim=BOTH, dtypes=FLOATS),
    call("dist", MATRIX, each(MATRIX, tensor("m")), p=ORDERS, dtypes=FLOATS),
    call("cdist", tensor(2, "n", "k"), tensor(2, "m", "k"), p=each(0, 1, 2, 0.5, np.inf), dtypes=FLOATS),
    call("cdist", tensor(30, 3, plain=True), tensor("m", 3, plain=True), dtypes=FLOATS),
    call("pdist", MATRIX, p=each(0, 1, 2, np.inf), dtypes=FLOATS),
    call("renorm", each(CUBE, MATRIX), each(1.0, 2.0, 0.5), each(0, -1), each(0.0, 2.0), dtypes=FLOATS),
    call("linalg.cov", PLAIN, rowvar=BOTH, ddof=BOTH, dtypes=FLOATS),
    call("linalg.cov", tensor("n", 3), fweights=each(None, exact([1, 2, 3], "int64")), aweights=exact([0.5, 1, 2]), dtypes=FLOATS),
    call("linalg.corrcoef", each(PLAIN, VECTOR), rowvar=BOTH, dtypes=FLOATS),
]
