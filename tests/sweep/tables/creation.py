"""Tensors made from numbers or shapes, copies and casts."""

from tests.sweep import ALL, REAL, call, each, edges, exact, index, tensor

MATRIX = tensor("n", "m")
DTYPES = each(*REAL)
USUAL_DTYPES = each("float32", "float64", "int32", "int64")
SHAPES = each([2, 3], [], [0, 2], index(2, high=4), [2, index(high=4, dtype="int32")])
UNSET = {"random": True}  # Paddle leaves the memory as it finds it


def number(low, high):
    return tensor(low=low, high=high, plain=True)


CALLS = [
    call("zeros ones", SHAPES, each("float32", "bool")),
    call("empty", SHAPES, check=UNSET),
    call("empty_like", MATRIX, check=UNSET),
    call("full", [2], each(2.7, -1, True, 2**53 + 1), DTYPES),
    call("full", SHAPES, each(float("inf"), float("nan"), tensor(1)), "float32"),
    call("zeros_like ones_like", MATRIX, each(None, "int32"), dtypes=ALL),
    call("full_like", MATRIX, each(2.7, -1, 2**24 + 1, float("-inf")), each(None, "int64", "float64")),
    call("eye", each(3, 0, index(high=4)), each(None, 2, 0), each("float32", "int64")),
    call("arange range", each(0, 5, -0.5), each(5, 2.3), each(1, -2, 0.3), each(None, "float64", "int32")),
    call("arange", number(-3, 3), number(3, 9), number(1, 3)),
    call("linspace", each(0, -7.5), each(10, -7.5), each(1, 2, 7), USUAL_DTYPES),
    call("linspace", number(-9, 9), number(-9, 9), index(low=1, high=9, dtype="int32")),
    call("logspace", 0, each(3, -2.5), each(1, 4), each(10.0, 2), USUAL_DTYPES),
    call("tril_indices triu_indices", each(3, 0), each(None, 5), each(0, 2, -9)),
    call("assign clone to_tensor as_tensor asarray", each(MATRIX, tensor()), dtypes=ALL),
    call("assign to_tensor", each([1.5, 2.0], [[2**40]], [True], 3)),
    call("cast", edges(low=0, high=120), DTYPES),
    call("cast", edges(), each("bool", "float32", "float64")),
    call("cast", exact([-2.7, -0.5, 0.5, 2.7]), each("int64", "int32", "int8"), dtypes=["float32", "float64"]),
    call("shape numel rank is_empty", each(MATRIX, tensor())),
]

EXCLUDED = {"a parameter, which is saved as any weight": "create_parameter"}
