"""Convolution, pooling and patches.

The smallest sizes make a strided window longer than the input. A dynamic size never leaves an image without pixels, or
a convolution without a window: onnxruntime stops there, and Paddle gives zeros or nothing.
"""

from functools import partial

from tests import sweep
from tests.sweep import FLOATS, each, index, tensor
from tests.sweep.calls import function_named
from tests.sweep.tables._bugs import FINITE_MAXIMUM, NAN_IN_MAXIMUM

call = partial(sweep.call, dtypes=FLOATS)

LINE, IMAGE, VOLUME = tensor("n", 2, "w+1"), tensor("n", 2, "h+1", "w+1"), tensor(1, 2, "d+1", "h+1", 4)
LAST = tensor("n", "h+1", "w+1", 2)
EITHER = each(False, True)
PADDINGS = each(0, 1, [0, 1, 3, 0], "SAME", "VALID")


call_max = partial(call, bugs=[NAN_IN_MAXIMUM, FINITE_MAXIMUM])


def kernel(*sizes):
    return tensor(*sizes, plain=True, constant=True)


def pool_and_unpool(unpool, x, *, pool, output_size=None, **window):
    import paddle.nn.functional as functional

    return unpool(*getattr(functional, pool)(x, return_mask=True, **window), output_size=output_size, **window)


CALLS = [
    call("F.conv1d", LINE, kernel(4, 2, 3), kernel(4), stride=each(3, 4), padding=each(0, [2, 0], "SAME")),
    call(
        "F.conv1d", tensor("n", "w+3", 2), kernel(4, 1, 2), stride=2, dilation=each(1, 3), groups=2, data_format="NLC"
    ),
    call("F.conv2d", tensor("n", 2, "h+3", "w+1"), kernel(3, 2, 4, 2), stride=each(2, [5, 3]), padding=PADDINGS),
    call("F.conv2d", tensor("n", 2, "h+5", "w+3"), kernel(3, 2, 3, 2), padding=PADDINGS, dilation=each(1, 2)),
    call("F.conv2d", each(tensor("n", 2, 2, 5), tensor(1, 2, 3, 1)), kernel(3, 2, 3, 3), stride=each(1, 2)),
    call("F.conv2d", LAST, kernel(2, 1, 2, 2), kernel(2), stride=2, groups=2, data_format="NHWC"),
    call("F.conv2d", tensor("n", 2, "h+k+1", 4), tensor("c+1", 2, "k+2", 2), stride=2, padding=each(0, "SAME")),
    call("F.conv3d", VOLUME, kernel(2, 2, 2, 3, 1), stride=3, padding=each(0, 1, "SAME")),
    call(
        "F.conv1d_transpose",
        tensor("n", 2, "w+2"),
        kernel(2, 2, 3),
        stride=2,
        padding=each(0, 2),
        output_padding=each(0, 1),
        groups=2,
    ),
    call(
        "F.conv2d_transpose",
        tensor("n", 2, "h+2", "w+2"),
        kernel(2, 3, 3, 2),
        stride=each(1, [2, 3]),
        padding=each(0, 1, [0, 1, 2, 0], "SAME"),
        dilation=each(1, 2),
    ),
    call("F.conv2d_transpose", tensor("n", 3, 3, 2), kernel(2, 1, 3, 3), stride=2, output_size=8, data_format="NHWC"),
    call(
        "F.conv3d_transpose",
        tensor(1, 2, "d+2", "h+1", 4),
        kernel(2, 1, 2, 3, 1),
        stride=each(1, 2),
        padding=each(0, 1),
    ),
    call_max("F.max_pool1d", LINE, 3, stride=each(1, 3), padding=each(0, 1), return_mask=EITHER, ceil_mode=EITHER),
    call_max(
        "F.max_pool2d",
        IMAGE,
        [4, 2],
        stride=each(1, [2, 3]),
        padding=each(0, 1, 2, [0, 1, 1, 0], "SAME"),
        ceil_mode=EITHER,
    ),
    call_max(
        "F.max_pool2d", IMAGE, [4, 2], stride=each(1, [2, 3]), padding=each(0, 1), return_mask=True, ceil_mode=EITHER
    ),
    call_max("F.max_pool2d F.avg_pool2d", LAST, 2, ceil_mode=EITHER, data_format="NHWC"),
    call_max("F.max_pool3d", VOLUME, 2, padding=each(0, 1), return_mask=EITHER, ceil_mode=EITHER),
    call("F.avg_pool1d", LINE, 3, stride=each(1, 3), padding=each(0, 1), exclusive=EITHER, ceil_mode=EITHER),
    call(
        "F.avg_pool2d",
        IMAGE,
        [4, 2],
        stride=each(1, [2, 3]),
        padding=each(0, 1, 2, [0, 1, 1, 0], [1, 0, 0, 1], "SAME"),
        ceil_mode=EITHER,
        exclusive=EITHER,
    ),
    call("F.avg_pool2d", IMAGE, 2, padding=1, divisor_override=3),
    call("F.avg_pool3d", VOLUME, 2, padding=each(0, 1, "SAME"), exclusive=EITHER, ceil_mode=EITHER),
    call_max("F.lp_pool1d", LINE, each(2, 1, float("inf")), 3, stride=2, padding=each(0, 1), ceil_mode=EITHER),
    call("F.lp_pool2d", IMAGE, each(2, 3, 0.5, -2), [4, 2], stride=[2, 3], padding=each(0, 1), ceil_mode=EITHER),
    call("F.adaptive_avg_pool1d", LINE, each(1, 2, 7)),
    call("F.adaptive_avg_pool2d", IMAGE, each(1, 2, [None, 3], [7, 1])),
    call("F.adaptive_avg_pool2d", LAST, each(1, [2, 3]), data_format="NHWC"),
    call(
        "F.adaptive_avg_pool2d",
        tensor(1, 1, "h+4", "w+4"),
        tensor(2, 1, 1, 1, plain=True),
        3,
        via=lambda pool, x, filters, size: pool(function_named("F.conv2d")(x, filters), size),
        dtypes=FLOATS,
    ),
    call("F.adaptive_avg_pool3d", VOLUME, each(1, [2, 3, 2])),
    call_max("F.adaptive_max_pool1d", LINE, each(1, 2, 7), return_mask=EITHER),
    call_max("F.adaptive_max_pool2d", IMAGE, each(1, 2, [7, 1]), return_mask=EITHER),
    call_max("F.adaptive_max_pool3d", VOLUME, each(1, [2, 3, 2]), return_mask=EITHER),
    call_max(
        "F.fractional_max_pool2d",
        tensor("n", 2, "h+4", "w+4"),
        each(2, [3, 2]),
        kernel_size=each(None, 2),
        random_u=each(0.3, 0.9),
        return_mask=True,
    ),
    call_max("F.fractional_max_pool3d", tensor(1, 2, "d+3", 5, "w+3"), 2, kernel_size=each(None, 2), random_u=0.5),
    call_max("F.max_unpool1d", LINE, pool="max_pool1d", kernel_size=2, via=pool_and_unpool),
    call_max("F.max_unpool2d", IMAGE, pool="max_pool2d", kernel_size=2, stride=each(1, 2), via=pool_and_unpool),
    call_max(
        "F.max_unpool2d", tensor("n", 2, 2, 2), index("n", 2, 2, 2, high=20, dtype="int32"), 2, output_size=[4, 5]
    ),
    call_max("F.max_unpool3d", VOLUME, pool="max_pool3d", kernel_size=2, via=pool_and_unpool),
    call(
        "F.unfold",
        tensor("n", 2, "h+3", "w+1"),
        [4, 2],
        strides=each(1, [2, 3]),
        paddings=each(0, [1, 0, 2, 1]),
        dilations=each(1, 2),
    ),
    call("F.fold", tensor("n", 8, 12), [4, 5], 2),
    call("F.fold", tensor("n", 4, 4), [4, 6], 2, strides=2, paddings=[1, 0], dilations=2),
    call("F.pixel_shuffle", tensor("n", 8, "h", 4), each(1, 2), data_format=each("NCHW", "NHWC")),
    call("F.pixel_unshuffle", tensor("n", 2, "2*h", 4), each(1, 2), data_format=each("NCHW", "NHWC")),
    call("F.channel_shuffle", tensor("n", 6, "h", 6), each(1, 2, 6), data_format=each("NCHW", "NHWC")),
    call("F.temporal_shift", tensor("2*n", "c", 2, 7), each(1, 2), each(0.25, 0.4), data_format=each("NCHW", "NHWC")),
]
