"""Small whole networks, in whose exports the tests of validation plant faults."""

import paddle
from paddle import nn

from tests.harness import case, floats, ints, weight


@case(x=floats((1, 2), 3, (8, 12), (8, 10)), jit=True)
def convolutional():
    return nn.Sequential(
        nn.Conv2D(3, 4, 3, padding=1),
        nn.ReLU(),
        nn.Conv2D(4, 6, 3, stride=2),
        nn.BatchNorm2D(6),
        nn.ReLU(),
        nn.AdaptiveAvgPool2D(1),
        nn.Flatten(),
        nn.Linear(6, 5),
        nn.Softmax(),
    )


@case(ids=ints((1, 2), (4, 6), high=11), jit=True)
def transformer():
    return nn.Sequential(nn.Embedding(11, 8), nn.TransformerEncoderLayer(8, 2, 12), nn.Linear(8, 3))


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embedding, self.gru, self.head = nn.Embedding(11, 4), nn.GRU(4, 5), nn.Linear(5, 3)

    def forward(self, ids):
        return self.head(self.gru(self.embedding(ids))[0])


@case(ids=ints((1, 2), (4, 6), high=11), jit=True)
def sequence():
    return Tagger()


@case(x=floats((1, 2), 4))
def loop(x):
    step, zero, three = weight(4, 4), paddle.zeros([1], "int64"), paddle.full([1], 3, "int64")
    _, state = paddle.static.nn.while_loop(
        lambda i, state: i < three,
        lambda i, state: [i + 1, paddle.tanh(paddle.matmul(state, step))],
        [zero, paddle.sin(x)],
    )
    return paddle.exp(state)
