import paddle
import paddle.nn.functional as F

from tests.harness import case, floats, given, weight

IMAGE = floats((2, 1), 4, (9, 12), (10, 7))


@case(x=IMAGE)
def plain(x):
    return [
        F.conv2d(x, weight(3, 4, 3, 2), weight(3)),
        F.conv2d(x, weight(6, 2, 3, 3), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2),
        F.conv2d(x, weight(4, 1, 3, 3), padding=[0, 2, 1, 0], groups=4),
        F.conv2d(x, weight(8, 1, 3, 3), padding="VALID", groups=4),
    ]


def same_padding(x):
    settings = ((3, 1, 1), (4, 1, 2), (3, 2, 1), (4, 3, 2), (1, 2, 1), (2, 3, 1))
    return [F.conv2d(x, weight(2, 4, k, k), stride=s, dilation=d, padding="SAME") for k, s, d in settings]


case(x=IMAGE)(same_padding)


@case(x=floats((2, 1), (7, 8), (6, 9), 4))
def channels_last(x):
    return [
        F.conv2d(x, weight(3, 4, 3, 2), weight(3), stride=2, padding="SAME", data_format="NHWC"),
        F.conv2d(x, weight(4, 1, 3, 3), padding=1, groups=4, data_format="NHWC"),
        F.conv2d_transpose(x, weight(4, 3, 3, 2), weight(3), stride=2, padding=1, data_format="NHWC"),
    ]


@case(x=floats((2, 1), 4, (9, 14)), volume=floats((1, 2), 2, (4, 5), 5, (6, 4)))
def other_ranks(x, volume):
    return [
        F.conv1d(F.pad(x, [4, 0], data_format="NCL"), weight(3, 4, 3), weight(3), dilation=2),
        F.conv1d(x, weight(4, 1, 4), stride=2, padding="SAME", groups=4),
        F.conv1d_transpose(x, weight(4, 2, 4), weight(2), stride=3, padding=1),
        F.conv3d(volume, weight(4, 1, 2, 3, 3), weight(4), stride=(1, 2, 1), padding=(0, 1, 1), groups=2),
        F.conv3d(volume, weight(2, 2, 3, 3, 3), stride=2, padding="SAME"),
        F.conv3d_transpose(volume, weight(2, 3, 2, 3, 2), stride=2, padding=(0, 1, 0), output_padding=1),
    ]


@case(x=IMAGE)
def transposed(x):
    return [
        F.conv2d_transpose(x, weight(4, 3, 2, 2), weight(3), stride=2),
        F.conv2d_transpose(x, weight(4, 2, 3, 3), stride=(2, 3), padding=[1, 0, 2, 1], output_padding=(1, 2), groups=2),
        F.conv2d_transpose(x, weight(4, 1, 3, 3), stride=2, padding=1, dilation=2, groups=4),
        F.conv2d_transpose(x, weight(4, 2, 3, 4), stride=2, padding="SAME"),
        F.conv2d_transpose(x, weight(4, 2, 3, 3), stride=3, padding="VALID"),
    ]


@case(x=floats((2, 1), 2, 4, 5), size=given([8, 9], [7, 10], dtype="int32"))
def transposed_to_a_size(x, size):
    return [
        F.conv2d_transpose(x, weight(2, 3, 3, 3), stride=2, padding=1, output_size=[8, 9]),
        F.conv2d_transpose(x, weight(2, 3, 3, 3), stride=2, padding=1, output_size=size),
    ]


@case(x=floats((1, 2), 2, 6, 6), kernel=floats(3, 2, 3, 3))
def kernel_from_an_input(x, kernel):
    return F.conv2d(x, kernel), F.conv2d(x.astype("float64"), paddle.cast(kernel, "float64"))


@case(x=floats((1, 2), 2, (7, 9), 8), kernel=floats(2, 2, (3, 2), (1, 4)))
def kernel_of_dynamic_sizes(x, kernel):
    return [
        F.conv2d(x, kernel, weight(2), padding=1, dilation=2),
        F.conv2d(F.pad(x, [1, 1, 1, 1]), kernel[:, :1], stride=2, padding="SAME", groups=2),
        F.conv2d_transpose(x, kernel, stride=2, groups=2),
        F.conv2d_transpose(x, kernel, stride=2, padding="SAME"),
    ]


@case(x=floats((2, 1), 2, (2, 7), (7, 3)))
def window_longer_than_the_input(x):
    return [
        F.conv2d(x, weight(3, 2, 3, 4), stride=2),
        F.conv2d(x, weight(2, 1, 3, 3), stride=3, dilation=2, padding=[1, 0, 0, 0], groups=2),
        F.conv2d(x.transpose([0, 2, 3, 1]), weight(3, 2, 4, 4), stride=4, data_format="NHWC"),
        F.conv3d(x.unsqueeze(2), weight(3, 2, 2, 3, 3), stride=2),
        F.unfold(x, [3, 4], 2),
    ]
