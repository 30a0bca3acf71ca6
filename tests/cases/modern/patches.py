import paddle.nn.functional as F

from tests.harness import case, floats


def shuffles(x, layout):
    return [
        F.pixel_shuffle(x, 2, layout),
        F.pixel_unshuffle(x, 2, layout),
        F.channel_shuffle(x, 4, layout),
        F.temporal_shift(x, 2, data_format=layout),
        F.temporal_shift(x, 2, 0.2, data_format=layout),
    ]


@case(x=floats((2, 4), 12, 4, 6), last=floats((2, 4), 4, 6, 12))
def shuffled(x, last):
    return shuffles(x, "NCHW") + shuffles(last, "NHWC")


@case(x=floats((2, 4), 12, (4, 2), (3, 5)))
def shuffled_at_any_size(x):
    return F.pixel_shuffle(x, 2), F.channel_shuffle(x, 3), F.temporal_shift(x, 2)


@case(x=floats((2, 1), 2, (6, 9), (8, 7)))
def unfolded(x):
    return F.unfold(x, 2, 2), F.unfold(x, [3, 2], [1, 2], [1, 0, 2, 1], [2, 1]), F.unfold(x, 3, paddings=1)


@case(x=floats(2, 2, 6, 7))
def folded(x):
    settings = ((2, 2), ([3, 2], [1, 2], [1, 2], [2, 1]), (3, 2, 1))
    return [F.fold(F.unfold(x, *each), [6, 7], *each) for each in settings]
