"""Sequences in Paddle 2, where other operators than in Fluid pass their offsets on."""

import paddle
from paddle.static import nn

from tests.harness import case, floats, ints, ragged, weight

LENGTHS = ([2, 1, 3], [1, 3])


@case(x=ragged(*LENGTHS, of=floats(4)), ids=ragged(*LENGTHS, of=ints(1, high=4)), only="2.6")
def through_ordinary_operators(x, ids):
    return (
        (nn.fc(x, 2), paddle.matmul(x, weight(4, 2)), nn.embedding(ids, [4, 2]), x.abs(), x.tanh(), x.sum(1)),
        (x.reshape([-1, 2, 2]), x.unsqueeze(1), paddle.tile(x, [1, 2]), paddle.topk(x, 2), x.argmax(1), x[:, 1:]),
        (paddle.concat([x, x]), paddle.concat([x, x], 1), paddle.split(x, 2, 1), paddle.gather(x, ids)),
    )


@case(x=ragged(*LENGTHS, of=floats(4)), only="2.6")
def sequence_family(x):
    padded, lengths = nn.sequence_pad(x, paddle.zeros([1]))
    return (
        (nn.sequence_conv(x, 2), nn.sequence_softmax(x[:, :1]), nn.sequence_reverse(x), nn.sequence_concat([x, x])),
        (nn.sequence_expand(nn.sequence_pool(x, "sqrt"), x), nn.sequence_unpad(padded, lengths), nn.row_conv(x, 1)),
    )


@case(x=ragged(*LENGTHS, of=floats(4)), only="2.6")
def reshaped_by_tensors(x):
    sizes = paddle.shape(x)
    return x.reshape([sizes[0], 2, 2]), x.reshape(sizes)
