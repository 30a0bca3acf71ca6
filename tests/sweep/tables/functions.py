"""Elementary and special functions of one tensor."""

from tests.sweep import COMPLEX, FLOATS, call, each, edges, tensor
from tests.sweep.tables.arithmetic import ROOT_OF_INFINITY, THROUGH_FLOATS

X = edges()
SCALAR = tensor()
Z = tensor("n", plain=True)

EXACT = "abs neg negative positive sign sgn signbit square floor ceil round frexp nan_to_num"
TESTS = "isnan isinf isfinite isneginf isposinf isreal"
ELEMENTARY = """
    exp expm1 log log2 log10 log1p rsqrt reciprocal sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    sinc deg2rad rad2deg stanh logit angle conj
"""
SPECIAL = "erf erfinv lgamma gammaln digamma i0 i0e i1 i1e"

CALLS = [
    call("trunc frac", each(X, SCALAR), bugs=[THROUGH_FLOATS]),
    call("sqrt", each(X, SCALAR), bugs=[ROOT_OF_INFINITY]),
    call(f"{EXACT} {TESTS} {ELEMENTARY} {SPECIAL}", X),
    call(f"{EXACT} {TESTS} {ELEMENTARY} {SPECIAL}", SCALAR, dtypes=["float32"]),
    call(f"abs neg sign sgn square sqrt round {TESTS} {ELEMENTARY} real imag as_real view_as_real", Z, dtypes=COMPLEX),
    call("round", X, decimals=each(1, 2, -1, -3)),
    call("logit", edges(0.1, 0.9, 1e-6), eps=each(0.1, 1e-6, 0.5, 0.7), dtypes=FLOATS),
    call("stanh", X, scale_a=each(0, -2), scale_b=0.5, dtypes=FLOATS),
    call("nan_to_num", X, nan=1.5, posinf=each(None, 9), neginf=each(None, -9)),
    call("lgamma gammaln digamma", tensor("n", low=-40, high=40, plain=True), dtypes=FLOATS),
    call("i0 i0e i1 i1e", edges(8, 49, 51, 80), dtypes=FLOATS),
    call(
        "polygamma",
        each(edges(4.5, 20.25, 33.625, low=-2e4), tensor("n", low=-40, high=40, plain=True)),
        each(0, 1, 2, 3, 15),
        dtypes=FLOATS,
    ),
    # In float32, Paddle's own rounding errors are past the tolerance in these two.
    call("polygamma", edges(4.5, low=-2e4), each(6, 17), dtypes=["float64"]),
    call("gammainc gammaincc", edges(low=1e-4, high=2e4), edges(low=0, high=2e4), dtypes=["float64"]),
    call("multigammaln", tensor("n", low=2, high=9), each(1, 3), dtypes=FLOATS),
    call("gammainc gammaincc", edges(low=1e-4, high=8), edges(low=0, high=8), dtypes=FLOATS),
    call("complex polar", tensor("n", 1), each(tensor("m"), SCALAR), dtypes=FLOATS),
    call("complex", X, X, via=lambda f, x, y: [f(x, y).abs(), f(x, y).angle()], dtypes=FLOATS),
    call("as_complex view_as_complex", each(tensor("n", 2), tensor(2)), dtypes=FLOATS),
]
