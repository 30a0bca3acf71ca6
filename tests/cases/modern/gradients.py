"""Models that return their own derivatives."""

import paddle
import paddle.nn.functional as F

from tests.harness import case, floats, weight

POINTS = floats((3, 5), 2, low=-1, high=1)
THRICE = [paddle.tanh, F.sigmoid, paddle.sin, paddle.cos, lambda x: paddle.pow(x, 3), lambda x: x * x.tanh()]
TWICE = [
    paddle.square,
    paddle.abs,
    F.relu,
    lambda x: F.leaky_relu(x, 0.3),
    lambda x: F.elu(x, 0.7),
    lambda x: F.softplus(x, 2, 1),
    lambda x: paddle.sqrt(x * x + 1),
    lambda x: paddle.rsqrt(x * x + 1),
    lambda x: paddle.log(x * x + 1),
    lambda x: x / (x * x + 2) - weight(4) / (x * x + 1),
]
ONCE = [
    F.selu,
    F.silu,
    F.swish,
    F.gelu,
    lambda x: F.gelu(x, approximate=True),
    paddle.exp,
    paddle.sinh,
    paddle.cosh,
    lambda x: paddle.reciprocal(x * x + 1),
    lambda x: (x * x + 1) ** x,
]


def derivatives(x, functions, count):
    """Of a small network with each function in its middle."""
    x.stop_gradient = False
    results = []
    for function in functions:
        y = function(x @ weight(2, 4) + weight(4)).tanh() @ weight(4, 1)
        for _ in range(count):
            (y,) = paddle.static.gradients(y, x)
            results.append(y)
    return results


@case(x=POINTS, only="3")
def three_orders(x):
    return derivatives(x, THRICE, 3)


@case(x=POINTS, only="3")
def two_orders(x):
    return derivatives(x, TWICE, 2)


@case(x=POINTS, only="3")
def one_order(x):
    return derivatives(x, ONCE, 1)


@case(x=POINTS, only="3")
def through_shapes(x):
    twice = [
        lambda x: paddle.concat([x[:, 1:], x[:, 0].unsqueeze(1) * 2], -1),
        lambda x: x.sum(1, keepdim=True) * x.mean(0) * x.mean(),
        lambda x: paddle.stack([x, x * x], 1).transpose([1, 2, 0]).reshape([8, -1]).T[:, 2:-2],
        lambda x: x[:, :1].squeeze(1).expand([4, -1]).T * x,
    ]
    return derivatives(x, twice, 2), derivatives(x, [lambda x: x.unsqueeze(1).flatten(1)], 1)


@case(a=floats((2, 3), 3, 3), b=floats(3, 3), v=floats(3), only="3")
def of_matrix_products(a, b, v):
    a.stop_gradient = b.stop_gradient = v.stop_gradient = False
    products = [paddle.matmul(a, b, *turns) for turns in ((False, True), (True, False), (True, True))]
    products += [b @ a, a @ v, v @ a, v @ v]
    y = sum((product * 0.1).sin().sum() for product in products)
    first = paddle.static.gradients(y, [a, b, v])
    return first, paddle.static.gradients(paddle.static.gradients((a @ b * 0.1).sin(), a)[0].sin(), [a, b])


class TwoLayers(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.last = paddle.nn.Linear(2, 5), paddle.nn.Linear(5, 1)


@case(x=POINTS, jit=True, only="3")
def laplacian():
    class Physics(TwoLayers):
        def forward(self, x):
            x.stop_gradient = False
            across, down = paddle.split(x, 2, 1)
            y = self.last(self.first(paddle.concat([across, down], 1)).tanh())
            slopes = paddle.grad(y, [across, down], create_graph=True)
            return y, paddle.grad(slopes[0], across)[0] + paddle.grad(slopes[1], down)[0]

    return Physics()


@case(x=POINTS, jit=True)
def slope():
    class Physics(TwoLayers):
        def forward(self, x):
            x.stop_gradient = False
            hidden = self.first(paddle.concat([x[:, 1:], x[:, :1].sin()], 1))
            y = self.last(F.silu(hidden) * hidden.tanh() - F.sigmoid(hidden).sum(1, keepdim=True))
            return y, paddle.grad(y, x)[0]

    return Physics()
