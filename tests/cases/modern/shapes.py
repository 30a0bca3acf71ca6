"""Rearranging, joining, parting and repeating."""

import paddle

from tests.harness import bools, case, floats, given, ints, raw_op

X = floats((2, 3), 6, (4, 2))


@case(x=X, shape=given([3, -1], [-1, 2], dtype="int32"), copying=given([0, -1]))
def reshapes(x, shape, copying):
    rows, _, columns = (paddle.shape(x)[axis] for axis in range(3))
    return (
        x.reshape([0, -1]),
        x.reshape([0, 2, 3, -1]),
        x.reshape([-1, 3]),
        x.reshape([columns, 3, rows * 2]),
        x.reshape([rows * columns // 2, -1]),
        x.reshape(shape),
        x.reshape(copying),
        x[0, 0, 0].reshape([1, 1]),
        x[:1, :1, :1].reshape([]),
    )


@case(x=floats((0, 2), 6), only="3")
def reshapes_of_nothing(x):
    return (
        x.reshape([-1, 2, 3]),
        x.reshape([0, 3, 2]),
        x.flatten(),
        x.T,
        x.unsqueeze(1),
        paddle.concat([x, x], 1),
        x.tile([2, 2]),
    )


@case(x=X, scalar=floats())
def flattens_and_transposes(x, scalar):
    return (
        x.flatten(),
        x.flatten(1),
        x.flatten(0, -2),
        scalar.flatten(),
        x.transpose([2, 0, 1]),
        x.transpose([0, -1, 1]),
        paddle.moveaxis(x, 0, 2),
    )


@case(x=floats(1, (2, 3), 1, 4), scalar=floats())
def unit_axes(x, scalar):
    return (
        x.squeeze(0),
        x.squeeze([-2, 0]),
        x.squeeze([2, 3]),
        x[:, 0].squeeze(),
        x.unsqueeze(-1),
        x[0].unsqueeze([0, 2, -1]),
        x.unsqueeze([3, 1]),
        x.unsqueeze(paddle.full([1], 1, "int32")),
        scalar.unsqueeze(0),
        scalar.squeeze(),
    )


@case(x=floats((1, 1), 3, (1, 1)))
def squeezes_of_dynamic_axes(x):
    return x.squeeze(0), x.squeeze([0, 2]) * 2, x.squeeze(2).sum(1)


@case(x=X, mask=bools((2, 3)), scalar=floats())
def joins(x, mask, scalar):
    return (
        paddle.concat([x, x * 2, x[:, :1]], 1),
        paddle.concat([x], -1),
        paddle.concat([x, x[:0]], paddle.full([1], 0, "int32")),
        paddle.concat([mask, ~mask]),
        paddle.stack([x, -x], -1),
        paddle.stack([x, -x, x], 1),
        paddle.stack([scalar, scalar * 2]),
    )


@case(x=X, length=given([1], [2], dtype="int32"))
def parts(x, length):
    return (
        *paddle.split(x, 3, 1),
        *paddle.split(x, 2, -1),
        *paddle.split(x, [1, -1, 2], 1),
        *paddle.split(x, [1, -1], 0),
        *paddle.split(x, [length, -1], 1),
        *paddle.unbind(x[:, :2], 1),
        *paddle.unstack(x[:, :3], -2),
        *paddle.unbind(x[0, :2, 0]),
    )


@case(
    x=floats((2, 3), 1),
    like=floats(2, (2, 3), (4, 5)),
    shape=given([2, -1, 3], [1, 3, 2], dtype="int32"),
    scalar=floats(),
)
def expansions(x, like, shape, scalar):
    return (
        x.expand([-1, 4]),
        x.expand([2, -1, -1]),
        x.expand([paddle.shape(like)[1], paddle.shape(like)[2]]),
        x.expand(shape),
        (x > 0).expand(paddle.shape(like)),
        x.expand_as(like),
        scalar.expand([2, 3]),
        *paddle.broadcast_tensors([x, like[:, :1]]),
    )


@case(x=floats((1, 3), (4, 1)), y=floats((2, 1), (1, 5)))
def broadcasts_that_the_run_decides(x, y):
    return paddle.broadcast_tensors([x, y])


@case(x=floats((2, 3), 1, 2), repeats=given([2, 1], [1, 3], dtype="int32"), scalar=floats())
def tiles(x, repeats, scalar):
    return (
        x.tile([2]),
        x.tile([1, 3, 1]),
        x.tile([2, 2, 1, 2]),
        x.tile(repeats),
        x.tile([1, paddle.shape(x)[0], 1]),
        scalar.tile([3]),
    )


@case(x=floats((2, 3)), y=floats((4, 1)), z=floats(2))
def grids(x, y, z):
    return [*paddle.meshgrid(x, y), *paddle.meshgrid(x, y, z)]


@case(x=X, shift=given([1], [-7]))
def flips_and_rolls(x, shift):
    return (
        x.flip(0),
        x.flip([-1, 1]),
        paddle.rot90(x),
        x.roll(1),
        x.roll(-2, 1),
        x.roll(6, 1),
        x.roll([5, -9], [0, -1]),
        x.roll([1, 2], [1, 1]),
        x.roll(shift, 2),
    )


@case(x=floats(3, (2, 4)), counts=given([2, 1, 1], [1, 1, 3]))
def interleaving(x, counts):
    return x.repeat_interleave(2), x.repeat_interleave(3, 0), x.repeat_interleave(2, 1), x.repeat_interleave(counts, 0)


@case(x=floats((2, 3), 5), y=floats((2, 3), 5), only="2.6")
def some_columns(x, y):
    return [
        raw_op(name, inputs={"X": [x, y]}, attrs={"start_index": start, "length": length}, outputs={"Out": "float32"})
        for name, start, length in (("partial_concat", 1, 2), ("partial_concat", -2, -1), ("partial_sum", 2, -1))
    ]


@case(x=floats((2, 3), (8, 12)), i=ints(4))
def size_arithmetic(x, i):
    rows, columns = paddle.shape(x)[0], paddle.shape(x)[1]
    return (
        columns // 4,
        columns % 5,
        (rows - columns) // 4,
        (rows - columns) % 4,
        -columns // rows,
        i // rows.astype("int64"),
    )


@case(x=floats((2, 4, 2), 4, 2), axis=given([1], [-1], [0]), index=ints(3, high=2))
def axes_at_run_time(x, axis, index):
    return paddle.concat([x, x * 2], axis), paddle.gather(x, index, axis.abs()), paddle.unsqueeze(x, axis) * 2


@case(x=floats((2, 4, 2), 4, 2), axis=given([1], [2], [0]), only="3")
def split_along_an_axis_at_run_time(x, axis):
    return paddle.split(x, 2, axis)


@case(x=floats(1, 4, 1), axis=given([0], [-1], [1]))
def squeeze_of_an_axis_at_run_time(x, axis):
    return paddle.squeeze(x, axis)
