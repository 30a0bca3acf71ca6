import paddle.nn.functional as F

from tests.harness import case, floats, given, ints

MODES = ("constant", "reflect", "replicate", "circular")


@case(line=floats((2, 1), 2, (5, 7)), image=floats((1, 2), 2, (4, 5), (6, 4)), volume=floats(1, 2, (3, 4), 4, 3))
def modes(line, image, volume):
    shapes = ((line, [2, 3], "NCL"), (image, [1, 3, 2, 0], "NCHW"), (volume, [1, 0, 2, 1, 0, 2], "NCDHW"))
    return [F.pad(x, pads, mode, 1.5, layout) for x, pads, layout in shapes for mode in MODES]


@case(x=floats((1, 2), (4, 5), (6, 4), 2))
def channels_last(x):
    return [F.pad(x, [1, 3, 2, 0], mode, data_format="NHWC") for mode in MODES]


@case(x=floats((1, 2), 2, (4, 5), (6, 4)), pads=given([1, 0, 2, 3], [0, 3, 0, 1], dtype="int32"))
def tensor_paddings(x, pads):
    return [F.pad(x, pads, mode, -2.0) for mode in MODES]


@case(x=floats((2, 3), (4, 2)), whole=ints((2, 1), 1, 3, (3, 4)))
def every_axis(x, whole):
    return (
        F.pad(x, [1, 0, 2, 3], value=0.5),
        F.pad(whole, [0, 1, 0, 0, 1, 1, 2, 0], value=7),
        F.pad(whole, [1, 2, 0, 1]),
    )


@case(x=floats((1, 2), 2, (4, 5), (6, 4)))
def negative(x):
    return F.pad(x, [-1, 2, 1, -2])
