"""Reading and writing by slice, index or mask."""

import numpy as np

from tests.sweep import ALL, INTEGERS, PaddleBug, call, each, exact, index, mask, tensor
from tests.sweep.tables._bugs import NAN_IN_MAXIMUM

VECTOR, MATRIX = tensor("n"), tensor("n", "m")
TABLE, CUBE = tensor("n+1", "m"), tensor("n+1", "m+1", 2)  # an axis that is indexed has something to point at
ROWS, ROWS_FROM_EITHER_END = index("k", high="n+1"), index("k", low="-n-1", high="n+1", dtype="int32")
PLACES = index("k", "m", high="n+1")
FEW = ("float32", "int64", "bool")
EITHER = each(False, True)
KEYS = each(
    np.s_[0],
    np.s_[-1, None],
    np.s_[1:, ::2],
    np.s_[::-1],
    np.s_[..., -9:9:3],
    np.s_[2:1],
    np.s_[:, 5:-7:-2],
    (ROWS_FROM_EITHER_END,),
    (slice(None), index(2, 2, high="m+1")),
    (ROWS, slice(None), index("k", high=2)),
    (mask("n+1"),),
    (mask("n+1", "m+1"),),
    (index(high="n+1"),),
)

EMPTY_GATHER = PaddleBug("gather along a later axis gives an empty result the wrong shape", lambda run: run.is_empty)


def read(_, x, key):
    return x[key]


def write(_, x, key, value):
    import paddle

    return paddle.static.setitem(x, key, value)


CALLS = [
    call("slice", MATRIX, [0, -1], each([0, 1], [-9, -1], [2, 9]), each([9, -1], [1, 0]), dtypes=ALL),
    call("slice", MATRIX, [0], index(1, low=-5, high=5), index(1, low=-5, high=5), dtypes=FEW),
    call("slice", CUBE, KEYS, via=read, dtypes=FEW),
    call("strided_slice", MATRIX, [1], each([0], [-1], [9], [-9]), each([9], [-1], [-9]), each([2], [-1])),
    call("crop", tensor("n+2", "m+2"), each([2, 1], [-1, 1], exact([1, 1], "int32")), each(None, [0, 1])),
    call("slice_scatter", tensor("n", 5), tensor("n", 2), [1], [1], each([4], [9]), [2]),
    call("slice_scatter", CUBE, KEYS, each(2, tensor()), via=write, dtypes=FEW),
    call("select_scatter", TABLE, tensor("m"), 0, each(0, -1)),
    call("diagonal_scatter", tensor("n", "n"), VECTOR),
    call("diagonal_scatter", tensor("n+1", "n"), VECTOR, each(0, -1), dtypes=FEW),
    call("diagonal_scatter", tensor("n", "m", "n+1"), tensor("m", "n"), each(0, 1), 0, each(2, -1), dtypes=FEW),
    call("diagonal_scatter", tensor(3, 4), tensor(2), each(2, -1), dtypes=FEW),
    call("gather", TABLE, each(ROWS, ROWS_FROM_EITHER_END, index(high="n+1"), index("k", 1, high="n+1")), dtypes=ALL),
    call("gather", tensor("m", "n+1"), each(ROWS, ROWS_FROM_EITHER_END), each(1, -1), bugs=[EMPTY_GATHER]),
    call("index_select", tensor("m", "n+1"), each(ROWS, ROWS_FROM_EITHER_END), each(1, -1)),
    call(
        "gather_nd", tensor("n+1", "n+1", 2), each(*(index("k", depth, low="-n-1", high="n+1") for depth in (1, 2, 0)))
    ),
    call("gather_nd", tensor("n+1", "n+1"), index(2, high="n+1", dtype="int32"), dtypes=FEW),
    call("take", MATRIX, index("k", 2, low="-n*m", high="n*m")),
    call("take", MATRIX, index("k", low=-30, high=30), each("wrap", "clip"), dtypes=FEW),
    call(
        "take_along_axis",
        tensor("n+1", "m+1"),
        each(PLACES, index("k", 1, low="-n-1", high="n+1")),
        each(0, -2),
        EITHER,
    ),
    call("index_sample", tensor("m", "n+1"), index("m", "k", high="n+1")),
    call("multiplex", [MATRIX, MATRIX], index("n", 1, high=2, dtype="int32")),
    call("masked_select", MATRIX, each(mask("n", "m"), mask("m"), mask())),
    call("nonzero", each(MATRIX, VECTOR, tensor()), EITHER),
    call("argwhere", MATRIX, dtypes=FEW),
    call("shard_index", tensor("n", 1, low=0, high=20, plain=True), 20, 3, each(0, 2), dtypes=INTEGERS),
    call("scatter", TABLE, each(ROWS, ROWS_FROM_EITHER_END), tensor("k", "m"), EITHER),
    call("scatter", TABLE, index(high="n+1"), tensor("m"), EITHER, dtypes=FEW),
    call("scatter_nd_add", tensor("n+1", "n+1", 2), index("k", 2, low="-n-1", high="n+1"), tensor("k", 2)),
    call("scatter_nd", index("k", 1, high=3), tensor("k", 2), [3, 2]),
    call("index_add", TABLE, each(ROWS, ROWS_FROM_EITHER_END), each(0, -2), tensor("k", "m")),
    call("index_fill", TABLE, ROWS, 0, each(2, tensor())),
    call(
        "index_put",
        tensor("n+1", "k"),
        (ROWS_FROM_EITHER_END, index("k", high="k", then=np.argsort)),
        each(tensor("k"), tensor()),
        EITHER,
    ),
    call("index_put", TABLE, each((mask("n+1"),), (ROWS,)), each(tensor("m"), tensor(1)), EITHER, dtypes=FEW),
    call("masked_fill", MATRIX, each(mask("n", "m"), mask("m")), each(2, float("-inf"), tensor())),
    call("masked_scatter", MATRIX, each(mask("n", "m"), mask("m")), tensor("n*m+1")),
    call("put_along_axis", TABLE, each(PLACES, index(1, 1, low="-n-1", high="n+1")), each(2, tensor(1, 1)), 0),
    *(
        call("put_along_axis", TABLE, PLACES, tensor("k", "m"), 0, how, EITHER, EITHER)
        for how in ("assign", "add", "mul", "mean")
    ),
    call("put_along_axis", TABLE, PLACES, tensor("k", "m"), 0, each("amax", "amin"), EITHER, bugs=[NAN_IN_MAXIMUM]),
    call("scatter_reduce", TABLE, 0, PLACES, tensor("k+1", "m"), each("sum", "prod", "mean"), dtypes=FEW),
    call("scatter_add", TABLE, 0, index("k", 1, high="n+1"), tensor("k", "m"), dtypes=FEW),
]
