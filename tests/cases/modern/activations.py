import paddle
import paddle.nn.functional as F
from paddle import nn

from tests.harness import case, floats, given, raw_op, weight

EXTREMES = [-1e4, -90.0, -30.0, -6.0, -3.0, -0.5, 0.0, 1e-6, 0.5, 1.0, 3.0, 6.0, 25.0, 90.0, 1e4]


def every_activation(x):
    plain = (F.relu, F.relu6, F.sigmoid, F.tanh, F.silu, F.swish, F.softsign, F.log_sigmoid, F.hardswish, F.mish)
    usual = (F.elu, F.selu, F.celu, F.gelu, F.hardsigmoid, F.hardtanh, F.softplus, F.softshrink, F.hardshrink)
    return [function(x) for function in (*plain, *usual, F.leaky_relu, F.thresholded_relu, F.tanhshrink, paddle.stanh)]


case(x=floats((2, 3), (7, 4), low=-7, high=7), name="defaults")(every_activation)
case(x=floats(3, 4, low=-7, high=7, dtype="float64"), name="float64")(every_activation)
case(x=floats(low=0.5), name="rank_0")(every_activation)


@case(x=given(EXTREMES))
def extremes(x):
    return [
        function(x) for function in (F.sigmoid, F.log_sigmoid, F.softplus, F.mish, F.gelu, F.softmax, F.log_softmax)
    ]


@case(x=floats((2, 3), 9, low=-5, high=5))
def attributes(x):
    return [
        *(F.leaky_relu(x, slope) for slope in (0.2, -0.5, 3.0)),
        *(F.celu(x, alpha) for alpha in (0.3, 2.0)),
        *(F.softplus(x, beta, threshold) for beta, threshold in ((2, 3), (0.5, 40), (-1, 2))),
        F.elu(x, 0.4),
        F.selu(x, 1.5, 0.7),
        F.gelu(x, approximate=True),
        F.hardsigmoid(x, 0.3, 0.4),
        F.hardtanh(x, -0.5, 2),
        F.softshrink(x, 1.5),
        F.hardshrink(x, 1.5),
        F.thresholded_relu(x, -1.0),
        paddle.stanh(x, 0.3, 2.0),
    ]


@case(x=floats((2, 3), 6), y=floats((2, 3), 6), only="3")
def newer(x, y):
    return F.swiglu(x), F.swiglu(x, y), F.thresholded_relu(x, 0.5, value=-3.0), F.rrelu(x, 0.1, 0.4, training=False)


@case(x=floats((2, 1), 4, (3, 5), 6), rows=floats((2, 3), 4))
def prelu_and_maxout(x, rows):
    return [
        F.prelu(x, weight(1)),
        F.prelu(x, weight(4)),
        F.prelu(rows, weight(4)),
        F.prelu(x, weight(6), data_format="NHWC"),
        F.maxout(x, 2),
        F.maxout(x, 3, axis=-1),
    ]


@case(x=floats((2, 1), (3, 4), (4, 2), low=-9, high=9))
def softmax_axes(x):
    return [function(x, axis) for function in (F.softmax, F.log_softmax) for axis in (0, 1, -2, -1)]


@case(x=floats((2, 3), 4, 3, 3), jit=True)
def dropout_in_evaluation():
    return nn.Sequential(nn.Dropout(0.3, mode="downscale_in_infer"), nn.Dropout2D(), nn.Dropout(0.4), nn.AlphaDropout())


@case(x=floats((2, 3), 4), only="2.6")
def dropout_along_axes(x):
    attrs = {"dropout_prob": 0.25, "is_test": True, "axis": [0]}
    return raw_op("dropout_nd", {"X": x}, attrs, {"Out": "float32", "Mask": "uint8"})[0]


@case(x=given([-6.0, -3.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 3.0, 6.0, 20.0]))
def at_thresholds(x):
    return [*every_activation(x), *(function(x, 1.5) for function in (F.hardshrink, F.softshrink, F.thresholded_relu))]


@case(x=given([-1.0, 0.0, 0.5, 4.0]))
def nan_made_on_the_way(x):
    logs = x.log()
    return F.relu(logs), F.relu(x / x * 2), F.hardshrink(logs), F.thresholded_relu(logs)


def read_closely(logits, keep):
    masked = logits + (keep - 1) * 1e30
    results = []
    for axis in (0, -1):
        chances = F.softmax(masked, axis)
        results += [chances.log(), (chances * chances.log()).sum(axis), chances > 0, chances * masked]
    label = paddle.zeros_like(logits[:, :1]).astype("int64")
    return [*results, F.softmax_with_cross_entropy(masked, label, return_softmax=True)[1].log()]


for dtype in ("float32", "float64"):
    logits = given([[0, 100, 3], [-200, 1, 2]], dtype=dtype)
    case(logits=logits, keep=given([[1, 1, 0], [1, 0, 1]], dtype=dtype), name=f"softmax_floor_{dtype}")(read_closely)


@case(x=given([-80.0, -30.0, -17.0, -9.0, 0.0, 5.0]))
def logarithm_of_a_small_sigmoid(x):
    chances = F.sigmoid(x)
    return chances.log(), (F.sigmoid(x * 0.5)[1:] + 1e-12).log(), F.binary_cross_entropy(chances, chances * 0 + 1)
