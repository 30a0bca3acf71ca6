"""Functions that reshape, join, part, repeat or reorder."""

from tests.sweep import ALL, PaddleBug, call, each, exact, index, tensor

SCALAR, VECTOR, MATRIX, CUBE = tensor(), tensor("n"), tensor("n", "m"), tensor("n", "m", 2)
ANY_RANK = each(MATRIX, SCALAR, VECTOR, CUBE)
AXES = each(0, -1)
FEW = ("float32", "int64", "bool")  # for functions that Python spells with others, which meet every dtype


def copies_a_size_of_an_empty_input(run):
    x, shape = run.arrays[0], run.arguments[1]
    pairs = zip(shape, x.shape, strict=False) if isinstance(shape, list) else ()
    return x.size == 0 and any(wanted == 0 and size > 0 for wanted, size in pairs)


ZERO_IS_EMPTY = PaddleBug(
    "reshape reads a 0 as a size of 0, and not as a copy, once the input is empty", copies_a_size_of_an_empty_input
)

CALLS = [
    call(
        "reshape",
        CUBE,
        each([-1], [0, -1], [2, -1], [0, 0, 1, 2], exact([-1, 2], "int32")),
        dtypes=ALL,
        bugs=[ZERO_IS_EMPTY],
    ),
    call("flatten", ANY_RANK, each(0, -1)),
    call("ravel atleast_1d atleast_2d atleast_3d", ANY_RANK, dtypes=FEW),
    call("unflatten", tensor("n", "2*m"), -1, each([2, -1], [-1, 1]), dtypes=FEW),
    call("squeeze", tensor("n", 1, "m"), each(1, None, 0, [1, -1])),
    call("unsqueeze", each(MATRIX, SCALAR), each(0, -1, [0, 0], [1, -1])),
    call("transpose permute", CUBE, each([2, 0, 1], [0, 1, 2], [-1, 1, 0]), dtypes=ALL),
    call("t", each(MATRIX, SCALAR, VECTOR), dtypes=FEW),
    call("matrix_transpose linalg.matrix_transpose", CUBE, dtypes=FEW),
    call("moveaxis", CUBE, each(0, -1), 1, dtypes=FEW),
    call("concat", each([MATRIX, MATRIX], [MATRIX]), each(0, -1, exact(1, "int64", constant=True)), dtypes=ALL),
    call("concat", [MATRIX, tensor("k", "m"), tensor(0, "m")], dtypes=FEW),
    call("stack", each([MATRIX, MATRIX], [SCALAR, SCALAR], [VECTOR]), AXES),
    call("hstack vstack dstack column_stack row_stack", each([MATRIX] * 2, [VECTOR] * 2, [SCALAR] * 2), dtypes=FEW),
    call("block_diag", [tensor(2, 3), tensor(2), SCALAR], dtypes=FEW),
    call("split", tensor("2*n+2", 4), each(2, 1, [1, -1], [0, -1, 1]), AXES),
    call("chunk", tensor("2*n", 4), 2, AXES, dtypes=FEW),
    call("tensor_split hsplit vsplit dsplit", tensor(5, 4, 3, "n"), each(2, [1, 7], [2, 1]), dtypes=FEW[:1]),
    call("unbind unstack", tensor(2, "n", 1), AXES),
    call("tile", each(MATRIX, SCALAR), each([2], [1, 1], [2, 1, 3], [0, 2], exact([2, 1], "int32"))),
    call("expand broadcast_to", tensor("n", 1), each([-1, 3], [2, -1, 1], [-1, 0], exact([2, -1, 3], "int64"))),
    call("expand_as", each(tensor(1, "m"), SCALAR), MATRIX),
    call("broadcast_tensors", [tensor("n", 1), tensor("m"), SCALAR]),
    call("meshgrid", each([VECTOR, tensor("m")], [SCALAR, VECTOR, VECTOR])),
    call("cartesian_prod", each([VECTOR, tensor("m")], [VECTOR]), dtypes=FEW),
    call("combinations", tensor(4), each(2, 1, 5), each(False, True), dtypes=FEW[:2]),
    call("repeat_interleave", MATRIX, each(2, 1, 0), each(None, 0, -1)),
    call("repeat_interleave", MATRIX, each(index("n", high=3), index(1, high=3, low=1, dtype="int32")), 0),
    call("flip", MATRIX, each(0, [0, -1], []), dtypes=ALL),
    call("rot90", CUBE, each(1, 2, -1, 4), each([0, 1], [2, 0]), dtypes=FEW[:2]),
    call("roll", MATRIX, each(1, -7, 0, exact([2], "int64")), each(None, 0, -1)),
    call("roll", MATRIX, [1, -2], each([0, 1], [1, 1]), dtypes=FEW),
    call("tril triu", each(MATRIX, CUBE), each(0, 1, -2, 9)),
    call("diag", each(VECTOR, MATRIX), each(0, 1, -2, 9), each(0, 2.5)),
    call("diagflat", ANY_RANK, each(0, -1), dtypes=FEW),
    call("diag_embed", MATRIX, each(0, 1, -2), each(-2, 0), each(-1, 1)),
    call("diagonal trace", CUBE, each(0, 1, -2, 9), each(0, -1), 1),
    call("linalg.diagonal", CUBE, dtypes=FEW),
]

EXCLUDED = {"Paddle runs it only eagerly": "as_strided narrow unfold view view_as"}
