"""Tensors made from attributes and shapes, diagonals, casts and random tensors."""

import numpy as np
import paddle
from paddle.nn import functional

from tests.harness import bools, case, floats, given, ints, raw_op

X = floats((2, 3), (4, 2))


@case(x=X, value=floats(1))
def fills(x, value):
    rows = paddle.shape(x)[0]
    return (
        paddle.full([2, 3], 0.1),
        paddle.full([], 2.9, "int32"),
        paddle.full([2], 2**62 + 1, "int64"),
        paddle.full([1], 0.1, "float64"),
        paddle.full([rows, 2], float("-inf")),
        paddle.full([rows, 0], 1.0),
        paddle.full(paddle.shape(x), True, "bool"),
        paddle.full([rows], value),
        paddle.full_like(x, 7, "int64"),
        paddle.ones_like(x, "bool"),
        paddle.zeros_like(x),
        paddle.empty([rows, 3]).shape[1] + paddle.zeros_like(paddle.empty_like(x)),
    )


@case(x=X)
def listed_values(x):
    arrays = [np.float32([[1.5, -2]]), np.int32([1, -2]), np.int64([2**53 + 1, 3]), np.array([True, False])]
    return [*map(paddle.assign, arrays), paddle.assign(x), paddle.assign(np.array(2, "float32"))]


@case(x=given([-2.7, -0.5, 0.0, 0.5, 2.7, 100.0]), i=given([2**40 + 3, -1, 0, 300]), mask=bools(3))
def casts(x, i, mask):
    types = ("bool", "int8", "int32", "int64", "float16", "float64")
    return [
        *(x.astype(to) for to in types),
        i.astype("int32"),
        i.astype("uint8"),
        i.astype("float32"),
        mask.astype("float32"),
    ]


@case(x=X, scalar=floats())
def shapes_and_counts(x, scalar):
    return paddle.shape(x), paddle.numel(x), paddle.numel(scalar), paddle.shape(scalar), paddle.rank(x)


@case(x=X, end=given([2.5], [0.2], shape=[1]))
def ranges(x, end):
    rows = paddle.shape(x)[0]
    return (
        paddle.arange(5),
        paddle.arange(rows),
        paddle.arange(rows, dtype="float32"),
        paddle.arange(rows, -3, -2, dtype="int32"),
        paddle.arange(0, 1, 0.1, dtype="float32"),
        paddle.arange(0, 1, 0.25, dtype="float64"),
        paddle.arange(0, end, 0.3, dtype="float32"),
        paddle.arange(2**53, 2**53 + 3),
        paddle.arange(0, 0.3, 0.1, dtype="float32"),
        paddle.arange(0, 1, 1 / 3000, dtype="float32")[::500],
    )


@case(end=given(2, 5), only="3")
def ranges_with_their_ends(end):
    return paddle.range(1, 4), paddle.range(0, 1, 0.3), paddle.range(4, 1, -2, dtype="int64"), paddle.range(0, end)


@case(count=given([1], [4], [7], dtype="int32"), stop=floats(1))
def evenly_spaced(count, stop):
    return (
        paddle.linspace(-1, 1, 5),
        paddle.linspace(0.5, stop, count),
        paddle.linspace(0, 10, count, "int32"),
        paddle.linspace(3, -4, count, "float64"),
        paddle.logspace(-1, stop, count, 3.0),
    )


@case(labels=ints((2, 3), 2, high=4), depth=given([4], [6], dtype="int32"))
def one_hot(labels, depth):
    return (
        functional.one_hot(labels, 5),
        functional.one_hot(labels.astype("int32"), depth),
        functional.one_hot(labels[0, 0], 4),
    )


@case(x=X)
def eyes(x):
    rows, columns = paddle.shape(x)[:1], paddle.shape(x)[1:]
    return paddle.eye(3), paddle.eye(2, 4, "int64"), paddle.eye(rows), paddle.eye(rows, columns, "float64")


@case(x=floats(2, (3, 5), (4, 2)))
def triangles(x):
    return (
        *(function(x, offset) for function in (paddle.tril, paddle.triu) for offset in (0, 1, -2)),
        paddle.tril(x > 0),
        paddle.triu(x.astype("int32")),
        paddle.triu(x * float("inf"), 1),
        paddle.tril_indices(3, 4, -1),
        paddle.triu_indices(4, 3, 1, "int32"),
    )


@case(x=floats((3, 5), 2, (4, 3)), line=floats((2, 3)))
def diagonals(x, line):
    return (
        paddle.diag(line),
        paddle.diag(line, -2, padding_value=9),
        paddle.diag(line.astype("int64"), 1),
        paddle.diag(x[:, 0], 1),
        paddle.diagflat(x[0], 1),
        paddle.diagonal(x),
        paddle.diagonal(x, -1, 2, 0),
        paddle.diagonal(x, 2, 0, -1),
        paddle.trace(x, 1, 0, 2),
        paddle.trace(x[:, 0]),
        paddle.diag_embed(x),
        paddle.diag_embed(x, -1, 2, 0),
    )


@case(x=floats(3, 2, 4), y=floats(2, 3))
def filled_diagonals(x, y):
    return paddle.diagonal_scatter(x, y, 1, 0, 2), paddle.diagonal_scatter(x, y[:, :2], -1, 0, 2)


@case(x=X, only="2.6")
def copies(x):
    return (
        raw_op("share_data", inputs={"X": x}, outputs={"Out": "float32"}),
        raw_op("memcpy", inputs={"X": x}, attrs={"dst_place_type": 0}, outputs={"Out": "float32"}),
        raw_op("fill_any", inputs={"X": x}, attrs={"value": 2.0}, outputs={"Out": "float32"}),
    )


@case(i=ints(2), only="3")
def listed_integers(i):
    return i + paddle._C_ops.full_int_array([2**53 + 1, -3], paddle.int64, paddle.CPUPlace())


@case(x=X)
def printing(x):
    return paddle.static.Print(x * 2, message="doubled", summarize=1) * 2


@case(x=floats((2, 3), 4, low=0.1, high=0.9), random=True)
def random_tensors(x):
    shape = paddle.shape(x)
    return (
        paddle.rand([2, 3]),
        paddle.uniform(shape, "float64", -3, 5),
        paddle.randn([shape[0], 2]),
        paddle.normal(1.0, 2.0, []),
        paddle.randint(-2, 5, shape, "int32"),
        paddle.randperm(5),
        paddle.bernoulli(x),
        paddle.multinomial(x, 3),
        paddle.multinomial(x[0], 6, replacement=True),
        (x * 2).exponential_(2.0),
    )


@case(x=X, random=True, only="3")
def random_in_place(x):
    like = x.expand([2, *paddle.shape(x).unbind()])
    return paddle._C_ops.uniform_inplace(like, -1.0, 1.0, 0, 0, 0, 1.0), paddle._C_ops.gaussian_inplace(x, 0.0, 2.0, 0)


@case(x=floats((2, 3), 40, low=0.5, high=3), only="3")
def random_within_bounds(x):
    shares, numbers = paddle._C_ops.dirichlet(x), (x * 2).random_(-1, 1)
    return shares.sum(-1), shares >= 0, numbers.min(), numbers.max(), numbers % 1


@case(x=given([0.5, 4.0]), only="3")
def moments_of_distributions(x):
    """The bounds are over seven standard errors wide."""
    x = x.expand([20000, 2])
    draws = [
        (paddle.poisson(x), x, x),
        (paddle.standard_gamma(x), x, x),
        (paddle.binomial(x * 0 + 10, x / 5).astype("float32"), x * 2, x * 2 * (1 - x / 5)),
    ]
    checks = []
    for drawn, mean, variance in draws:
        errors = (drawn - mean) / variance.sqrt()
        checks += [errors.mean(0).abs() < 0.06, ((errors * errors).mean(0) - 1).abs() < 0.2]
    return checks
