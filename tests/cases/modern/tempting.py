"""Steps that a pass, or a runtime's own optimiser, is tempted to merge into something else."""

import paddle
from paddle.nn import functional

from tests.harness import case, constant, floats, weight

ROUNDER = 1.5 * 2**23  # float32 has no digits left for a fraction beside this


@case(a=floats((3, 2), (4, 5)), v=floats((3, 2)), stack=floats(2, (3, 2), 4))
def transposed_times_a_vector(a, v, stack):
    return (
        paddle.matmul(a, v, transpose_x=True),
        paddle.mv(a.T, v),
        paddle.matmul(paddle.tanh(a.T) * 2, v),
        paddle.matmul(stack.transpose([0, 2, 1]), v),
        paddle.matmul(stack.transpose([0, 2, 1]), a[:, 0]),
        paddle.einsum("ij,i->j", a, v),
        paddle.matmul(stack[:, :2].transpose([0, 2, 1]), weight(2)),
    )


@case(x=floats((2, 3), 4, low=-9, high=9))
def shifts_that_cancel(x):
    by_column = constant([ROUNDER, 0, 1e5, 1]).astype("float32")
    return (
        (x + ROUNDER) - ROUNDER,
        (x * 4 + ROUNDER - ROUNDER) / 4,
        (x * 2 + by_column + 0.25) - by_column,
        (functional.linear(x, weight(4, 4), by_column) - by_column) * 3,
    )


@case(x=floats((2, 3), 4), scalar=floats(), only="3")
def steps_in_float16(x, scalar):
    half = (x * 300).astype("float16")
    results = half, half * 2, paddle.scale(half, 1.1, 7) * 1.3 * 0.7, (scalar * 300).astype("float16") * 3
    return [paddle.sin(each.astype("float32")) for each in results]


@case(x=floats((2, 0, 0, 3), 3, (4, 4, 2, 5), (2, 2, 3, 1)))
def reshapes_of_an_empty_batch(x):
    return x.flatten(1), x.flatten(2), x.flatten(0, 1), x.flatten(1, 2), x.transpose([0, 2, 3, 1]).flatten(1, 2)


@case(x=floats((2, 0, 3), (4, 4, 2), (2, 2, 3)), other=floats((2, 0, 3)), only="3")
def minus_one_beside_an_empty_batch(x, other):
    own, foreign = paddle.shape(x)[0], paddle.shape(other)[0]
    return x.reshape([0, -1]), x.reshape([own, -1, 2]), x.reshape([foreign, 2, -1]), x.reshape([-1, 2])


@case(x=floats(2, (4, 0), (3, 3)))
def reshapes_of_an_empty_inner_axis(x):
    y = x.transpose([1, 0, 2])
    return x.flatten(0, 1), x.flatten(1), y.flatten(1), y.unsqueeze(0).flatten(2)
