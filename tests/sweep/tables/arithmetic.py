"""Arithmetic on two tensors, comparisons, logic and bits."""

import numpy as np

from tests.sweep import ALL, COMPLEX, FLOATS, INTEGERS, REAL, PaddleBug, call, each, edges, exact, mask, tensor

X = edges()
MATRIX, COLUMN, ROW, SCALAR = tensor("n", "m"), tensor("n", 1), tensor("m"), tensor()
WHOLE = (*INTEGERS, "bool")
MODERATE = edges(low=-100, high=101)

THROUGH_FLOATS = PaddleBug(
    "fmax, fmin, copysign, trunc and mean take integers through floats, which rounds large ones",
    lambda run: run.dtype in ("int32", "int64") and run.values in ("limits", "edges"),
)
ROOT_OF_INFINITY = PaddleBug(
    "sqrt gives NaN for an infinity in a long float32 tensor",
    lambda run: run.dtype == "float32",
    spoils=lambda ours, paddles: np.isposinf(ours) & np.isnan(paddles),
)
POWER_AT_EDGES = PaddleBug(
    "pow loses the sign of -0.0, and overflows on the largest float64 to the power 1",
    lambda run: run.values == "edges",
    spoils=lambda ours, paddles: np.isinf(paddles) & (np.abs(ours) >= np.finfo(ours.dtype).max),
)
EMPTY_PROMOTION = PaddleBug("logaddexp of empty integers stays an integer", lambda run: run.is_empty)

COMPARISONS = "equal not_equal less_than less_equal greater_than greater_equal"
LOGIC = "logical_and logical_or logical_xor"
BITS = "bitwise_and bitwise_or bitwise_xor"
TOTAL = f"add subtract multiply maximum minimum heaviside atan2 {COMPARISONS} {LOGIC}"
DIVISIONS = "divide true_divide floor_divide remainder"

CALLS = [
    call(TOTAL, X, X),
    call("fmax fmin copysign", X, X, bugs=[THROUGH_FLOATS]),
    call("fmax fmin copysign", COLUMN, each(ROW, SCALAR), dtypes=["float32"]),
    call(TOTAL, COLUMN, each(ROW, SCALAR, tensor(3, constant=True)), dtypes=["float32", "int64"]),
    call(
        f"add subtract multiply divide equal not_equal {LOGIC}",
        tensor("n", plain=True),
        tensor("n", plain=True),
        dtypes=COMPLEX,
    ),
    call(
        "add subtract multiply divide maximum less_than equal pow",
        tensor("n", low=1),
        tensor("n", low=1, high=4, plain=True, dtype="float32"),
        dtypes=["float64", "int64", "float16", "bool"],
    ),
    call("mul gt greater less", X, X, dtypes=["float32"]),
    call("add subtract", X, X, alpha=each(2, -1), dtypes=["float32", "int64"]),
    call(DIVISIONS, X, X, dtypes=FLOATS),
    # Paddle stops at a divisor of 0, and at the lowest integer over -1.
    call(DIVISIONS, X, edges(without=[0, -1]), dtypes=WHOLE),
    call(DIVISIONS, MODERATE, exact([-1]), dtypes=["int64", "int32", "int8"]),
    call(DIVISIONS, COLUMN, tensor("m", low=1), dtypes=["float32", "int64"]),
    call("floor_divide remainder", X, each(exact([3], constant=True), exact(-7, constant=True))),
    call("divide", X, edges(without=[0, -1]), rounding_mode=each("trunc", "floor")),
    call("pow", X, X, dtypes=FLOATS, bugs=[POWER_AT_EDGES]),
    call("pow", X, edges(low=-3, high=101), dtypes=INTEGERS),
    call("pow", X, each(0, 1, 2, 3, 7, 0.5, -0.5, -1, -2, 2.5), dtypes=FLOATS, bugs=[POWER_AT_EDGES]),
    # Paddle never returns from an integer to a negative power that is a plain number.
    call("pow", X, each(0, 1, 2, 3, 41, 2.5), dtypes=["int64"]),
    call("pow", X, each(0, 2, 3, 41, 0.5), dtypes=["int32"]),
    call(
        "pow",
        X,
        each(*(exact(power, constant=True) for power in (0, 2, 3, -1, [[2]]))),
        dtypes=["int64", "int32", "float32"],
    ),
    call("pow", tensor("n", plain=True), each(2, 3, 0.5), dtypes=COMPLEX),
    call("hypot", X, X, bugs=[ROOT_OF_INFINITY]),
    call("logaddexp", X, X, bugs=[EMPTY_PROMOTION]),
    call("nextafter", X, X),
    call("nextafter", X, X, via=lambda f, x, y: f(x, y) - x, dtypes=FLOATS),
    call("ldexp", X, edges(low=-64, high=65, dtype="int32")),
    call("copysign", X, each(0.0, -0.0, -2), bugs=[THROUGH_FLOATS]),
    call(
        "gcd lcm",
        tensor(5, low=-40, high=40, plain=True),
        tensor(5, low=-40, high=40, plain=True),
        dtypes=["int64", "int32"],
    ),
    call(
        "scale",
        X,
        scale=each(1, 0, -2.5),
        bias=each(0, 1.5),
        bias_after_scale=each(True, False),
        via=lambda f, x, **k: f(x.clone(), **k).clone(),
    ),
    call("scale", X, scale=each(3, -1, 2**24 + 1), bias=each(0, -7, 2**24 + 1), dtypes=INTEGERS),
    call("scale", tensor("n", "m", plain=True), scale=exact([2.5], "float32"), bias=1, act=each(None, "relu")),
    call("increment", tensor(1), each(1, -2.5), via=lambda f, x, step: f(x.clone(), step)),
    call("clip", X, each(None, -1, 0, 0.5), each(None, 0.5, 7)),
    call("clip", X, each(None, -1, 0), each(None, 2, 2**24 + 1), dtypes=INTEGERS),
    call("clip", X, -np.inf, each(np.inf, 1), dtypes=FLOATS),
    call("clip", X, each(None, exact([-1]), exact(0)), each(None, exact([2]))),
    call("clip", MATRIX, tensor("m", high=0), tensor("n", 1, low=1)),
    call("lerp", MODERATE, MODERATE, each(0.0, 0.25, 0.5, 1.0, -2.0, MODERATE), dtypes=FLOATS),
    call("lerp", COLUMN, ROW, each(0.25, 0.75, SCALAR, MATRIX), dtypes=FLOATS),
    call("add_n", each([MATRIX], [MATRIX, MATRIX, MATRIX], [SCALAR, SCALAR], [X, X]), dtypes=ALL),
    call("isclose allclose", X, X, rtol=each(1e-5, 0.0, 0.5), atol=each(1e-8, 0.5), equal_nan=each(False, True)),
    call("equal_all", MATRIX, each(MATRIX, ROW, tensor("m", "n"))),
    call("equal_all allclose", MATRIX, via=lambda f, x: f(x, x.clone())),
    call("equal", X, each(0, 1, 0.5), via=lambda _, x, y: [x == y, x != y, x < y, x >= y]),
    call("isin", MATRIX, each(tensor("k"), tensor(40), SCALAR), invert=each(False, True)),
    call("where", mask("n"), X, X, dtypes=ALL),
    call("where", mask("n", 1), each(ROW, SCALAR, 2.0), each(MATRIX, 0.5), dtypes=FLOATS),
    call("where", mask("n", "m"), dtypes=REAL),
    call("logical_not", each(X, SCALAR), dtypes=ALL),
    call(BITS, X, X, dtypes=WHOLE),
    call(BITS, COLUMN, each(ROW, SCALAR), dtypes=WHOLE),
    call("bitwise_not bitwise_invert", each(X, SCALAR), dtypes=WHOLE),
    call("bitwise_left_shift bitwise_right_shift", X, X, is_arithmetic=each(True, False), dtypes=INTEGERS),
    call("bitwise_left_shift bitwise_right_shift", COLUMN, each(ROW, SCALAR), dtypes=INTEGERS),
]
