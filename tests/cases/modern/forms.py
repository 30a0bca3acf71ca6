"""Tensors whose rank or type only the run decides."""

import paddle

from tests.harness import case, floats, given, ints, weight

X = floats((2, 3, 1), 3)
ANY = given(0, 1, 5)  # numbers of passes
SOMETIMES_1 = floats((1, 3, 1, 2), (2, 1, 1, 3), 4)


@case(x=SOMETIMES_1)
def squeezed_outputs(x):
    return x.squeeze(0), x.squeeze([0, 1]), x.squeeze(), paddle.tanh(x.squeeze(1)) * 2


@case(x=SOMETIMES_1)
def squeezed_then_read_by_axis(x):
    y = x.squeeze(0)
    return y.sum(0), y.mean(-1), y.unsqueeze(1), paddle.concat([y, y * 2], 1), y[0], y.flatten(1), paddle.shape(y)


@case(x=SOMETIMES_1)
def squeezed_then_multiplied(x):
    y = x.squeeze()
    return paddle.matmul(y, weight(4, 2)), paddle.nn.functional.softmax(y), y + x.squeeze(1), y.reshape([-1, 2])


@case(cache=floats((0, 1, 3), (0, 2, 2), 4), only="3")
def squeezed_empty_cache(cache):
    return cache.squeeze(0), cache.squeeze(0).sum(-1)


@case(x=floats(2, (1, 1), (3, 5), 4))
def squeezed_before_an_operator_of_one_rank(x):
    return paddle.transpose(x.squeeze(1), [1, 0, 2])


@case(x=X, n=ANY, jit=True)
def loop_from_a_real_zero(x, n):
    total, row = paddle.zeros([1]), paddle.zeros([])
    for _ in range(n):
        total, row = total + x, row + x[0]
    return total + 1, (total + 1).sum(), (row + 2).sum()


@case(x=X, n=ANY, jit=True, only="2.6")
def type_set_by_a_loop(x, n):
    y = (x * 4).astype("int64")
    for _ in range(n):
        y = x * 0.75
    return y.astype("float64"), y.astype("int32")


@case(x=X, n=ANY, jit=True, only="2.6", refused="an ONNX output has one type")
def output_of_two_types(x, n):
    y = (x * 4).astype("int64")
    for _ in range(n):
        y = x * 0.75
    return y


@case(x=X, n=ANY, jit=True, only="2.6")
def rank_set_by_a_branch(x, n):
    y = x * 2
    if n > 2:
        y = x[0]
    return y.sum(-1), y.sum(0), y.unsqueeze(0)


@case(x=floats(3, 4, 2), index=ints(5, (1, 2, 3), high=2))
def rank_set_by_the_width_of_an_index(x, index):
    return paddle.gather_nd(x, index)
