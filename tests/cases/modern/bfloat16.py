"""bfloat16, in the operators that Paddle's CPU has a kernel for."""

import numpy as np
import paddle

from tests.harness import case, floats, given, ints, weight

HALFWAY = [1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8 - 2**-12, 2 - 2**-12, 1 - 2**-20]


def narrow(x):
    return x.astype("bfloat16")


def wide(*tensors):
    return [x.astype("float32") for x in tensors]


@case(x=given([*HALFWAY, 0, 3.4e38, -np.inf, np.nan]), y=floats((40, 7)), i=ints(5, high=5000), opset=13)
def casts(x, y, i):
    return wide(narrow(x), narrow(y), narrow(i), narrow(weight(40, 30))), narrow(y * 99).astype("int32")


@case(x=floats((2, 3), 6), y=floats(6), only="3", opset=13)
def each_step_is_rounded(x, y):
    x, y = narrow(x), narrow(y)
    tenth = paddle.full([6], 0.1, "bfloat16")
    scaled = [paddle.scale(x, 0.3, 1.7, bias_after_scale) for bias_after_scale in (True, False)]
    return wide(x * y * y - tenth, *scaled, paddle.maximum(x, y), paddle.log(x * x), paddle.concat([x, x * y]).T)


@case(x=floats((2, 3), 4), n=ints((1, 1), high=5, low=2), jit=True, only="3", opset=13)
def in_a_loop(x, n):
    factor = product = narrow(x)
    for _ in range(n[0]):
        product = product * factor
    return product.astype("float32"), (product > factor)
