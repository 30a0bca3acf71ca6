import paddle
import paddle.nn.functional as F
from paddle import nn

from tests.harness import case, floats, raw_op, weight

IMAGE = floats((2, 1), 6, (4, 3), (5, 6))


def batch_norm(x, channels, **options):
    statistics = weight(channels), weight(channels, low=0.2, high=2)
    return F.batch_norm(x, *statistics, weight(channels), weight(channels), **options)


@case(x=IMAGE, rows=floats((3, 1), 6), last=floats((2, 1), (3, 4), 2, 6))
def batch(x, rows, last):
    return batch_norm(x, 6, epsilon=0.001), batch_norm(rows, 6), batch_norm(last, 6, data_format="NHWC")


@case(x=IMAGE, only="3")
def batch_statistics(x):
    return batch_norm(x, 6, training=True)


@case(x=IMAGE, jit=True)
def layers_without_parameters():
    return nn.Sequential(
        nn.BatchNorm2D(6, weight_attr=False, bias_attr=False),
        nn.InstanceNorm2D(6, weight_attr=False, bias_attr=False),
        nn.GroupNorm(2, 6, weight_attr=False, bias_attr=False),
    )


@case(x=floats((2, 1), (3, 5), 4, 6))
def layer(x):
    return [
        F.layer_norm(x, 6, weight(6), weight(6)),
        F.layer_norm(x, [4, 6], weight(24), weight(24), epsilon=0.001),
        F.layer_norm(x, [4, 6]),
        F.layer_norm(x, 6, None, weight(6)),
        F.layer_norm(x.astype("float64"), 6, weight(6, dtype="float64")),
    ]


@case(x=IMAGE, line=floats((2, 1), 6, (5, 8)), last=floats((2, 1), (3, 4), 2, 6))
def group_and_instance(x, line, last):
    return [
        nn.GroupNorm(3, 6, epsilon=0.01)(x),
        nn.GroupNorm(1, 6)(line),
        nn.GroupNorm(2, 6, data_format="NHWC")(last),
        nn.InstanceNorm2D(6, epsilon=0.01)(x),
        nn.InstanceNorm1D(6)(line),
        F.instance_norm(x.astype("float64")),
    ]


@case(x=floats((2, 1), 6, 4, 5))
def local_response(x):
    return F.local_response_norm(x, 3, alpha=0.5), F.local_response_norm(x, 4, beta=0.5, k=2.0)


@case(x=floats(4, 3, 2))
def spectral(x):
    return nn.SpectralNorm([4, 3, 2], dim=1, power_iters=2)(x), nn.SpectralNorm([4, 3, 2])(weight(4, 3, 2)) * x


@case(x=floats((2, 3), 8), only="2.6")
def data_with_scale(x):
    inputs = {"X": paddle.nn.functional.relu(x), "BatchSize": weight(8, low=5, high=9), "BatchSum": weight(8)}
    inputs.update(BatchSquareSum=weight(8, low=1, high=4), scale_w=weight(8), bias=weight(8))
    outputs = dict.fromkeys(("Y", "Means", "Scales"), "float32")
    return [
        raw_op("data_norm", inputs, {"enable_scale_and_shift": True, "slot_dim": width}, outputs)[0]
        for width in (-1, 4)
    ]
