import paddle
import paddle.nn.functional as F

from tests.harness import case, floats, given, raw_op

IMAGE = floats((2, 1), 2, (5, 14), (6, 9))
ALIGNMENTS = ({}, {"align_mode": 1}, {"align_corners": True})
TARGETS = (
    {"scale_factor": 2},
    {"scale_factor": 3},
    {"scale_factor": 0.5},
    {"scale_factor": [1.7, 0.3]},
    {"scale_factor": 1.1},
    {"size": [7, 4]},
    {"size": [46, 1]},
)


@case(x=IMAGE)
def nearest(x):
    return [F.interpolate(x, **target) for target in TARGETS]


@case(x=IMAGE)
def bilinear(x):
    return [F.interpolate(x, mode="bilinear", **target, **alignment) for target in TARGETS for alignment in ALIGNMENTS]


@case(x=IMAGE, atol=3e-5, reason="the cubic's weights exceed 1, and so magnify the rounding of a coordinate")
def bicubic(x):
    return [F.interpolate(x, mode="bicubic", align_corners=c, **target) for target in TARGETS for c in (False, True)]


@case(line=floats((2, 1), 2, (5, 18)), volume=floats(1, 2, (3, 4), 4, (5, 3)))
def other_ranks(line, volume):
    results = [F.interpolate(volume, scale_factor=[2, 1.5, 1], data_format="NCDHW")]
    for alignment in ALIGNMENTS:
        results += [
            F.interpolate(line, mode="linear", data_format="NCW", **target, **alignment)
            for target in ({"scale_factor": 0.75}, {"size": [1]}, {"size": [8]})
        ]
        results += [
            F.interpolate(volume, mode="trilinear", data_format="NCDHW", **target, **alignment)
            for target in ({"scale_factor": 1.5}, {"size": [1, 3, 6]})
        ]
    return results


@case(x=floats((2, 1), 2, (5, 8)), only="2.6")
def first_version_of_linear(x):
    attrs = {"interp_method": "linear", "scale": 1.7, "align_corners": False, "align_mode": 0}
    return raw_op("linear_interp", {"X": x}, attrs, {"Out": "float32"})


@case(x=floats(1, 1, (90, 10), 10))
def size_from_a_rounded_product(x):
    return F.interpolate(x, scale_factor=0.7)


@case(x=IMAGE, like=floats(1, 1, (8, 46), (1, 5)), scale=given([1.5, 2.0], [0.5, 1.25]))
def tensor_targets(x, like, scale):
    sizes = paddle.shape(like)[2:].astype("int32")
    targets = ({"size": sizes}, {"size": [sizes[0], 4]}, {"scale_factor": scale}, {"size": paddle.shape(x)[2:] * 2})
    return [F.interpolate(x, mode=mode, **target) for target in targets for mode in ("nearest", "bilinear", "bicubic")]


@case(x=floats((2, 1), (5, 7), (6, 4), 3))
def channels_last_and_float64(x):
    return [
        F.interpolate(tensor, scale_factor=2, mode=mode, data_format="NHWC")
        for tensor in (x, x.astype("float64"))
        for mode in ("nearest", "bilinear", "bicubic")
    ]


@case(x=floats((2, 1), 2, (9, 14), (12, 7)), only="3")
def antialiased(x):
    return [
        F.interpolate(x, mode=mode, antialias=True, align_corners=corners, **target)
        for target in ({"size": [4, 5]}, {"size": [20, 3]}, {"scale_factor": 0.6})
        for mode in ("bilinear", "bicubic")
        for corners in (False, True)
    ]


@case(x=given([[[[2**53 + 1, -3, 5], [7, 0, -(2**62)]]]]))
def nearest_integers(x):
    targets = ({"scale_factor": 2}, {"scale_factor": 1.5}, {"size": [1, 7]})
    return [F.interpolate(labels, **target) for labels in (x, (x % 100).astype("int32")) for target in targets]
