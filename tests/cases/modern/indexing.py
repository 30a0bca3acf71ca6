"""Slices, and reading and writing by index."""

import numpy as np
import paddle

from tests.harness import bools, case, constant, floats, given, ints

X = floats((4, 5), 6, (3, 4))
I32 = {"dtype": "int32"}


@case(x=X)
def slices(x):
    return x[1:], x[:, -4:-1], x[..., :100], x[-100:2, 1], x[-1], x[0, -1, 1], x[:, None, 2, 1:], x[3:3], x[:, 0, -1]


@case(x=X, i=given(1, -1, **I32), bounds=given([1, 0], [-3, 2], **I32))
def slices_by_tensors(x, i, bounds):
    last = paddle.shape(x)[0] - 1
    return x[i], x[:, i:], x[:i, i], x[:last], x[last], paddle.slice(x, [0, 1], bounds, [4, 5])


@case(x=X)
def strides(x):
    return x[::2], x[:, 1::3, ::2], x[::-1], x[:, ::-2], x[:, 4:1:-1], x[-2::-1, 1], x[:, -1:-5:-2], x[100:0:-3]


@case(x=X, step=given([2], [-2], **I32), start=given([0], [3], **I32), end=given([5], [-1], **I32))
def strides_by_tensors(x, step, start, end):
    return paddle.strided_slice(x, [1], start, end, step), paddle.strided_slice(x, [0], [3], [-100], [-1])


def assigned(x, index, value):
    return paddle.static.setitem(x.clone(), index, value)


@case(x=X, row=floats((3, 4)))
def assignments(x, row):
    at = np.s_
    return (
        assigned(x, at[1], 5.0),
        assigned(x, at[-1, 2:4], row),
        assigned(x, at[:, -1], row),
        assigned(x, at[1:-1, ::2], row),
        assigned(x, at[..., 0], x[..., 1]),
        assigned(x, at[:, 1:3, 0], np.float32([1, 2])),
        assigned(x, at[:, ::-1], x * 2),
        assigned(x, at[3:0:-2, 1], row),
        assigned(x, at[2:100], float("-inf")),
        assigned(x, at[:, None, 1], x[:, :1] * 2),
        assigned(x, at[:, 2, None], x[:, :1] * 2),
        assigned(x, at[:], row),
    )


@case(x=X, i=given(1, 2, **I32), whole=ints((3, 4)), mask=bools(4))
def assignments_by_tensors(x, i, whole, mask):
    at = np.s_
    return (
        assigned(x, at[i], 1.0),
        assigned(x, at[:, i:], x[:, :1] * 2),
        assigned(x, at[:i, i], 3.0),
        assigned(whole, at[1:], 2**40 + 1),
        assigned(mask, at[::2], True),
    )


@case(x=X, offsets=given([1, 0, 1], [0, 2, 0], **I32))
def crops(x, offsets):
    return (
        paddle.crop(x, [2, 3, 2], [1, 2, 0]),
        paddle.crop(x, [2, 2, 2], offsets),
        paddle.crop(x, offsets + 1),
        paddle.crop(x, [2, -1, 2], [0, 2, 1]),
    )


@case(x=X, index=ints((3, 5), high=3), scalar=ints(high=3), small=ints(2, 1, high=3, **I32))
def gathers(x, index, scalar, small):
    return (
        paddle.gather(x, index),
        paddle.gather(x, index, 2),
        paddle.gather(x, scalar, 1),
        paddle.gather(x, small, paddle.full([1], 1, "int32")),
        paddle.index_select(x, index, 1),
        paddle.index_select(x.astype("int64"), index.astype("int32"), -1),
    )


@case(x=X, index=ints((2, 4), 2, 3, high=3))
def gathers_by_coordinates(x, index):
    return [paddle.gather_nd(x, part) for part in (index, index[..., :2].astype("int32"), index[..., :1], index[0, 0])]


@case(x=X, index=ints((4, 5), 2, (3, 4), high=6), narrow=ints(1, 2, 1, high=3), rows=ints((4, 5), 3, high=6, **I32))
def gathers_along_an_axis(x, index, narrow, rows):
    return (
        paddle.take_along_axis(x, index, 1, broadcast=False),
        paddle.take_along_axis(x[:2, :, :3].reshape([2, 6, 3]), narrow, -2),
        paddle.index_sample(x[..., 0], rows),
    )


@case(x=X, choice=ints((4, 5), 1, high=2, **I32), labels=ints((2, 3), 1, high=20))
def selections(x, choice, labels):
    return paddle.multiplex([x, -x], choice), paddle.shard_index(labels, 20, 3, 1)


@case(x=X, mask=bools(6, 1))
def masks(x, mask):
    return (
        paddle.nonzero(x > 0),
        paddle.nonzero(x > 5),
        paddle.nonzero(x.astype("int64")[0, :, 0]),
        paddle.masked_select(x, x > 0),
        paddle.masked_select(x, mask),
        x[x[:, 0, 0] > 0],
        x[x > 1],
    )


@case(x=X, i=ints(2, high=3))
def advanced_indexing(x, i):
    return x[i], x[:, i]


@case(x=X, i=ints((2, 3), low=-3, high=3), j=ints(2, 1, high=3), only="3")
def advanced_indexing_that_broadcasts(x, i, j):
    return x[i, j], x[i, :, j], x[1:, j, i], x[[0, 2]], x[..., i]


@case(x=X, index=given([2, 0], [1, 3, 0]), updates=floats((2, 3), 6, (3, 4)), scalar=ints(high=3))
def scatters(x, index, updates, scalar):
    return (
        paddle.scatter(x, index, updates),
        paddle.scatter(x, index.unsqueeze(1).astype("int32"), updates),
        paddle.scatter(x, scalar, updates[0]),
    )


@case(x=X, index=given([2, 0, 2], [1, 1, 1, 0]), updates=floats((3, 4), 6, (3, 4)), opset=16)
def scatters_that_add(x, index, updates):
    pairs = paddle.stack([index, index], 1)
    return (
        paddle.scatter(x, index, updates, overwrite=False),
        paddle.scatter_nd_add(x, index.unsqueeze(1), updates),
        paddle.scatter_nd_add(x, pairs.astype("int32"), updates[:, 0]),
        paddle.scatter_nd(pairs, index, [3, 3]),
        paddle.index_add(x, index, 0, updates),
        paddle.index_add(x, constant([1, 1]), 1, x[:, :2]),
        paddle.index_put(x, (index, -index), updates[:, 0], accumulate=True),
    )


@case(x=X, i=given([2, 0], [1, -1, 0]), row=floats((3, 4)), scalar=floats())
def index_puts(x, i, row, scalar):
    return (
        paddle.index_put(x, (i,), row),
        paddle.index_put(x, (i, i), row),
        paddle.index_put(x, (i.unsqueeze(1), constant([0, 3]), constant([1])), scalar),
        paddle.index_put(x, (x > 0,), scalar),
        paddle.index_put(x, (x > 0,), scalar, accumulate=True),
        paddle.index_put(x, (x[..., 0] > 0,), row),
        paddle.index_put(x, (x > 0,), x[x > 0] * 2),
        assigned(x, np.s_[:, i], 2.0),
        assigned(x, x < 0, 0.0),
    )


ALONG = {"x": floats(3, 4), "index": given([[0, 2, 2], [1, 1, 3], [3, 0, 0]]), "value": floats(3, 3)}


@case(**ALONG)
def puts_along_an_axis(x, index, value):
    return (
        paddle.put_along_axis(x, index, value, 1),
        paddle.put_along_axis(x, index[:1, :1], constant([9.0]), 0),
        paddle.put_along_axis(x, index[:2, :2], value, -1, broadcast=False),
    )


for hows, opset in ((("add", "mul", "mean"), 16), (("amax", "amin"), 18)):

    @case(**ALONG, opset=opset, name=f"puts_that_{hows[0]}")
    def reducing_puts(x, index, value, hows=hows):
        return [
            paddle.put_along_axis(x, index, value, 1, how, include_self=own) for how in hows for own in (True, False)
        ]


@case(x=ints(3, 4, low=-9), index=ints(5, 4, high=3), value=ints(5, 4, low=-9), opset=16)
def puts_a_mean_of_integers(x, index, value):
    return [paddle.put_along_axis(x, index, value, 0, "mean", include_self=own) for own in (True, False)]


@case(x=floats(3, 4, 5), index=ints(2, 2, 3, high=3), value=floats(3, 3, 4), opset=16)
def index_smaller_than_its_tensor(x, index, value):
    return [
        *(paddle.put_along_axis(x, index, value, axis, "add", broadcast=False) for axis in range(3)),
        *(paddle.take_along_axis(x, index, axis, broadcast=False) for axis in range(3)),
    ]


@case(x=floats(3, 4), y=floats(3), only="3")
def writes_the_diagonal_of_one_matrix(x, y):
    return [paddle.diagonal_scatter(x, y[:length], offset) for offset, length in ((0, 3), (1, 3), (2, 2), (-2, 1))]
