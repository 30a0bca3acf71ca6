"""How offsets pass through operators that know nothing of sequences."""

from paddle import fluid
from paddle.fluid import layers

from tests.harness import case, floats, ints, ragged, weight

LENGTHS = ([2, 0, 3], [1, 3])
X, IDS, PLAIN = ragged(*LENGTHS, of=floats(4)), ragged(*LENGTHS, of=ints(1, high=4)), floats((5, 4), 4)


@case(x=X, plain=PLAIN, other=ragged([1, 4], [4], of=floats(4)))
def only_from_the_first_input(x, plain, other):
    def pairs(combine):
        return combine(x, plain), combine(plain, x), combine(other, x)

    return (
        pairs(layers.elementwise_mul),
        pairs(layers.less_than),
        pairs(layers.cos_sim),
        pairs(lambda *both: layers.sums(list(both))),
        pairs(lambda *both: layers.concat(list(both), 1)),
        pairs(lambda *both: layers.concat(list(both), 0)),
        pairs(lambda *both: layers.stack(list(both), 1)),
        pairs(lambda *both: layers.matmul(*both, transpose_y=True)),
    )


@case(x=X, ids=IDS)
def row_by_row(x, ids):
    return (
        (layers.softmax(x), layers.dropout(x, 0.5), layers.batch_norm(x), layers.layer_norm(x), layers.abs(x)),
        (layers.topk(x, 2), layers.argmax(x, 1), layers.argsort(x), layers.l2_normalize(x, 1), layers.cumsum(x, 1)),
        (layers.reduce_sum(x, 1), layers.reduce_max(x, -1, True), layers.reduce_mean(x, 0), layers.zeros_like(x)),
        (layers.one_hot(ids, 4), fluid.one_hot(ids, 4), fluid.embedding(ids, [4, 2]), layers.cast(ids, "float32")),
        (layers.cross_entropy(layers.softmax(x), ids), layers.softmax_with_cross_entropy(x, ids)),
        (layers.matmul(x, weight(4, 2)), layers.fill_constant_batch_size_like(x, [-1, 2], "float32", 1)),
    )


@case(x=X, ids=IDS)
def rearranged(x, ids):
    cube = layers.reshape(x, [-1, 2, 2])
    return (
        (cube, layers.reshape(x, [0, 1, 4]), layers.reshape(x, [-1, 2]), layers.flatten(cube), layers.flatten(cube, 2)),
        (
            layers.unsqueeze(x, [1]),
            layers.unsqueeze(x, [0]),
            layers.squeeze(ids, [1]),
            layers.transpose(cube, [0, 2, 1]),
        ),
        (layers.split(x, 2, 1), x[:, 1:3], x[:, 1], x[1:], layers.reverse(x, 1), layers.expand(x, [1, 2])),
        (layers.expand(x, [2, 1]), layers.pad(x, [0, 0, 1, 1]), layers.unstack(x, 1), layers.gather(x, ids)),
    )


@case(x=X)
def reshaped_by_tensors(x):
    sizes = layers.shape(x)
    return layers.reshape(x, [sizes[0], 2, 2]), layers.reshape(x, sizes)
