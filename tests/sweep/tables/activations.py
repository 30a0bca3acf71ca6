"""Activation functions, at their thresholds."""

import numpy as np

from tests.sweep import FLOATS, PaddleBug, call, each, edges, tensor
from tests.sweep.tables._bugs import FINITE_MAXIMUM, MISHANDLES_INFINITY, NAN_IN_MAXIMUM, RELU_HIDES_NAN, holds

LOGITS = tensor("n", "m", 3, low=-90, high=90)
AXES = each(0, 1, -1)
MODERATE = edges(3, 6, 10, low=-60, high=60)  # at its edges are no NaN and no infinity, which would excuse a run

SOFTMAX_HIDES_NAN = PaddleBug(
    "softmax takes NaN, as from a row that is all -inf, for its floor, in each whole block of 8 along the last axis",
    holds(lambda values: np.isnan(values - values.max(-1, keepdims=True))),
)
OVERFLOWS = PaddleBug(
    "hardswish, gelu and softplus overflow on the way to a result that fits",
    holds(lambda values: np.isfinite(values) & (np.abs(values) > 88)),
)


def entropy(softmax, logits, **keywords):
    chances = softmax(logits, **keywords)
    return chances.log(), (chances * chances.log()).sum(-1), chances > 0, 1 / chances.sqrt()


CALLS = [
    call("F.relu", each(MODERATE, edges()), bugs=[RELU_HIDES_NAN]),
    call("F.sigmoid", MODERATE, via=lambda sigmoid, x: sigmoid(x).log(), dtypes=FLOATS),
    call("F.relu6", edges(6)),
    call("F.hardswish", edges(3), bugs=[OVERFLOWS]),
    call("F.hardswish F.gelu F.softshrink", MODERATE, bugs=[MISHANDLES_INFINITY], dtypes=FLOATS),
    call("F.log_sigmoid", edges(), bugs=[MISHANDLES_INFINITY], dtypes=FLOATS),
    call("F.sigmoid F.silu F.swish F.tanh F.tanhshrink F.softsign F.mish", edges(17, 20), dtypes=FLOATS),
    call("F.gelu", edges(), approximate=each(False, True), bugs=[OVERFLOWS], dtypes=FLOATS),
    call("F.elu F.celu", edges(), alpha=each(1.0, 0.3, -2.0), dtypes=FLOATS),
    call("F.selu", edges(), scale=each(1.0507, 3.0), alpha=each(1.67, 0.0), dtypes=FLOATS),
    call("F.leaky_relu", edges(), negative_slope=each(0.01, 1.0, 3.0, -0.3), dtypes=FLOATS),
    call("F.leaky_relu", MODERATE, negative_slope=0.0, bugs=[MISHANDLES_INFINITY], dtypes=FLOATS),
    call("F.rrelu", edges(), lower=each(0.0, 0.1), upper=0.4, training=False, dtypes=FLOATS),
    call("F.hardshrink", edges(0.3), threshold=each(0.5, 0.0, 0.3, -1.0), dtypes=FLOATS),
    call("F.softshrink", edges(0.3, low=-60, high=60), each(0.0, 0.3), bugs=[MISHANDLES_INFINITY], dtypes=FLOATS),
    call("F.thresholded_relu", edges(0.3), threshold=each(1.0, 0.3, -1.0), value=each(0.0, 0.7), dtypes=FLOATS),
    call("F.hardtanh", edges(0.3), min=each(-1.0, 0.3, 2.0), max=each(1.0, 0.3), dtypes=FLOATS),
    call("F.hardsigmoid", edges(), slope=each(0.1666667, 0.0, -2.0), offset=each(0.5, 0.0), dtypes=FLOATS),
    call("F.softplus", edges(10), beta=each(1, 2, 0.3, -1), threshold=each(20, 1, 0), dtypes=FLOATS),
    call("F.softplus", edges(), threshold=200, bugs=[OVERFLOWS], dtypes=FLOATS),
    call("stanh", edges(), scale_a=each(0.67, -2.0), scale_b=1.7159, dtypes=FLOATS),
    call("F.prelu", tensor("n", 3, "m"), each(tensor(1), tensor(3)), dtypes=FLOATS),
    call("F.prelu", each(tensor("n", "m", 3), tensor("n", 3)), tensor(3), data_format="NLC", dtypes=FLOATS),
    call("F.prelu", each(tensor(), tensor("n")), each(tensor(), tensor(1)), dtypes=FLOATS),
    call(
        "F.maxout",
        tensor("n", 6, "h", 6),
        groups=each(2, 3, 6),
        axis=each(1, -1),
        bugs=[NAN_IN_MAXIMUM, FINITE_MAXIMUM],
        dtypes=FLOATS,
    ),
    call("F.glu", tensor("2*n", "2*m"), axis=each(0, -1), dtypes=FLOATS),
    call("F.swiglu", tensor("n", "2*m"), each(None, tensor("n", "2*m")), dtypes=FLOATS),
    call("F.softmax F.log_softmax", LOGITS, axis=AXES, dtypes=FLOATS),
    call("F.softmax F.log_softmax", each(tensor(), tensor("n")), dtype=each(None, "float64"), dtypes=FLOATS),
    call("F.softmax", LOGITS, axis=AXES, via=entropy, dtypes=FLOATS),
    call("F.softmax", tensor("n", 8, low=-90, high=90), bugs=[SOFTMAX_HIDES_NAN], dtypes=FLOATS),
    call("softmax", LOGITS, dim=each(None, 1), dtypes=FLOATS),
    call("F.gumbel_softmax", tensor("n", "m"), hard=each(False, True), axis=each(0, -1), check={"random": True}),
    call(
        "F.dropout",
        tensor("n", "m"),
        p=each(0.0, 0.3, 1.0),
        axis=each(None, 1),
        training=False,
        mode=each("upscale_in_train", "downscale_in_infer"),
        dtypes=FLOATS,
    ),
    call("F.dropout1d F.alpha_dropout F.feature_alpha_dropout", tensor("n", 2, "m"), training=False, dtypes=FLOATS),
    call("F.dropout2d", tensor("n", 2, "h", 2), training=False, dtypes=FLOATS),
    call("F.dropout3d", tensor("n", 2, "h", 2, 2), training=False, dtypes=FLOATS),
]
