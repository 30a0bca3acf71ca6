import paddle
import paddle.nn.functional as F

from tests.harness import case, floats, given

IMAGE = floats((2, 1), 3, (9, 12), (10, 7))
WINDOWS = ((2, 2, 0), (3, 2, 1), ((3, 2), (1, 2), (1, 0)), (3, 2, [0, 1, 2, 1]), (3, 2, "SAME"), (2, 3, "SAME"))


@case(x=IMAGE)
def maximum(x):
    return [F.max_pool2d(x, *window) for window in WINDOWS]


@case(x=IMAGE)
def average(x):
    return [F.avg_pool2d(x, *window, exclusive=exclusive) for window in WINDOWS for exclusive in (True, False)]


@case(x=IMAGE)
def ceil_mode(x):
    windows = ((2, 2, 0), (3, 2, 1), (3, 3, 1), (2, 2, 1), (1, 3, 0))  # the last three overhang by a whole window
    return [F.max_pool2d(x, *window, ceil_mode=True) for window in windows] + [
        F.avg_pool2d(x, *window, ceil_mode=True, exclusive=exclusive)
        for window in windows
        for exclusive in (True, False)
    ]


@case(x=floats((2, 1), 3, (40, 130)))
def kernel_longer_than_input(x):
    return F.avg_pool1d(x, 100, 100, ceil_mode=True), F.max_pool1d(x, 100, 100, ceil_mode=True), F.avg_pool1d(x, 50, 50)


@case(x=floats((2, 1), 2, (4, 6), (5, 4), low=-3, high=-1))
def zero_padding_before_maximum(x):
    return F.max_pool2d(F.pad(x, [1, 1, 1, 1]), 3, 2), F.avg_pool2d(F.pad(x, [1, 0, 1, 0]), 3, 2, 1)


@case(x=floats((2, 1), (7, 8), (6, 9), 3))
def channels_last(x):
    return [
        F.max_pool2d(x, 3, 2, 1, data_format="NHWC"),
        F.avg_pool2d(x, 2, 2, ceil_mode=True, data_format="NHWC"),
        F.adaptive_avg_pool2d(x, (3, 2), data_format="NHWC"),
    ]


@case(x=floats((1, 2), 2, (5, 6), (6, 4), (7, 5)))
def volumes(x):
    return [
        F.max_pool3d(x, 2, 2, ceil_mode=True),
        F.avg_pool3d(x, 3, 2, 1, exclusive=False),
        F.adaptive_avg_pool3d(x, (2, 3, 1)),
        *F.adaptive_max_pool3d(x, (2, 3, 2), return_mask=True),
        *F.max_pool3d(x, 2, 2, return_mask=True),
    ]


@case(x=IMAGE)
def adaptive(x):
    sizes = (1, (3, 5), (1, 4), (4, 1), (13, 2))
    return [pool(x, size) for pool in (F.adaptive_avg_pool2d, F.adaptive_max_pool2d) for size in sizes]


@case(x=IMAGE, height=given(2, 5, dtype="int32"))
def adaptive_to_a_tensor(x, height):
    return F.adaptive_avg_pool2d(x, [height, height + 1]), F.adaptive_avg_pool2d(
        x, [paddle.shape(x)[2] // 2, paddle.shape(x)[3]]
    )


@case(x=IMAGE)
def indices(x):
    tied = paddle.floor(x)
    return [
        *F.max_pool2d(tied, 3, 2, 1, return_mask=True),
        *F.max_pool2d(x, 2, 2, 1, return_mask=True, ceil_mode=True),
        *F.adaptive_max_pool2d(tied, (4, 3), return_mask=True),
    ]


@case(x=floats((2, 1), 2, 6, 8), volume=floats((1, 2), 1, 4, 4, 6))
def unpooling(x, volume):
    return [
        F.max_unpool2d(*F.max_pool2d(x, 2, 2, return_mask=True), 2),
        F.max_unpool2d(*F.max_pool2d(x, 3, 2, 1, return_mask=True), 3, 2, 1, output_size=[6, 8]),
        F.max_unpool3d(*F.max_pool3d(volume, 2, 2, return_mask=True), 2),
    ]


@case(x=floats((2, 1), 3, (9, 12), (10, 7), low=0.1), only="3")
def powers(x):
    return F.lp_pool2d(x, 2, 3, 2, 1), F.lp_pool2d(x, 1.5, 2, ceil_mode=True), F.lp_pool2d(x, float("inf"), 2)


@case(x=IMAGE, volume=floats(1, 2, 7, 6, 9), only="3")
def fractional(x, volume):
    return [
        *F.fractional_max_pool2d(x, (4, 3), random_u=0.3, return_mask=True),
        F.fractional_max_pool2d(x, 3, kernel_size=2, random_u=0.7),
        F.fractional_max_pool3d(volume, (3, 4, 2), random_u=0.5),
    ]


@case(x=floats((2, 1), 2, (2, 7), (7, 3), low=0.1))
def window_longer_than_the_input(x):
    windows = [{"padding": padding, "ceil_mode": ceil} for padding in (0, [0, 1, 1, 0], 1) for ceil in (False, True)]
    return [
        *(F.max_pool2d(x, [4, 5], 3, **window) for window in windows),
        *(F.avg_pool2d(x, [4, 5], 3, exclusive=each, **window) for window in windows for each in (True, False)),
    ]


@case(x=floats((2, 1), 2, (2, 7), (7, 3), low=0.1), only="3")
def norm_of_a_window_longer_than_the_input(x):
    return [F.lp_pool2d(x, 2, [4, 5], 3, padding, ceil) for padding in (0, 1) for ceil in (False, True)]


@case(x=given([[[[1, 2, 3, 4, float("-inf")], [2, 3, 4, 5, 6], [float("nan"), 1, 0, 1, 2]]]], shape=[1, 1, -1, -1]))
def infinity_stays_in_its_window(x):
    return F.adaptive_avg_pool2d(x, [2, 3]), F.fold(x.reshape([1, 3, 5]), [3, 5], [3, 1])
