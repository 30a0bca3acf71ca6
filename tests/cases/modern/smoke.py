"""One case for each thing that the harness can do."""

import numpy as np
import paddle
from paddle import nn

from tests.harness import bools, case, constant, floats, given, ints, parameter, raw_op, weight


@case(x=floats((2, 3), 4, (5, 7)), index=ints((3, 6), high=4))
def gather_columns(x, index):
    return paddle.gather(x, index, axis=1), paddle.index_select(x, index, 1)


@case(x=floats((2, 5), 4), unused=floats(3))
def weights_and_constants(x, unused):
    return paddle.matmul(x, weight(4, 3)) + constant([1.5, -2.0, 0.25]), x * parameter(np.arange(4), "float32")


@case(scalar=floats(), empty=floats((0, 2), 3), mask=bools((2, 4)), exact=given([1, -2], [3, 4, -5]))
def unusual_inputs(scalar, empty, mask, exact):
    return scalar * 2, paddle.tanh(empty), paddle.logical_not(mask), exact + exact, exact.astype("float16")


@case(x=floats((1, 2), 3, (5, 6), 5))
def static_layers(x):
    return nn.BatchNorm2D(4)(nn.Conv2D(3, 4, 3)(x))


@case(x=floats((1, 2), 3, (5, 6), 5), jit=True)
def traced_layers():
    return nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.Dropout(), nn.ReLU())


@case(x=given([1.0, 2.0], [-1.0, -2.0, 0.5]), jit=True)
def python_branch(x):
    if x.sum() > 0:
        x = x * weight(1)
    return x + constant([3.0])


@case(x=floats((2, 3), 4), only="2.6")
def bare_operator(x):
    return raw_op("scale", inputs={"X": x}, attrs={"scale": 3.0, "bias": 1.0}, outputs={"Out": "float32"})
