"""Small whole networks, in whose exports the tests of validation plant faults."""

from paddle.fluid import layers, nets

from tests.harness import case, floats, ints, ragged


@case(x=floats((1, 2), 3, 8, 8))
def convolutional(x):
    x = layers.conv2d(x, 4, 3, padding=1, act="relu")
    x = layers.batch_norm(layers.conv2d(x, 6, 3, stride=2), act="relu")
    return layers.fc(layers.pool2d(x, pool_type="avg", global_pooling=True), 5, act="softmax")


@case(ids=ints((1, 2), 5, 1, high=11))
def transformer(ids):
    x = layers.embedding(ids, [11, 8])
    x = layers.layer_norm(x + nets.scaled_dot_product_attention(x, x, x, num_heads=2), begin_norm_axis=2)
    return layers.fc(layers.fc(x, 12, num_flatten_dims=2, act="relu"), 3, num_flatten_dims=2)


@case(ids=ragged([2, 1, 3], [1, 4], of=ints(1, high=11)))
def sequence(ids):
    states = layers.dynamic_gru(layers.fc(layers.embedding(ids, [11, 4]), 15), 5)
    return layers.fc(states, 3), layers.sequence_pool(states, "last")


@case(ids=ragged([2, 1, 3], [1, 4], of=ints(1, high=11)))
def rows_of_sequences(ids):
    return layers.fc(layers.embedding(ids, [11, 4]), 3, act="tanh")


@case(x=floats((1, 2), 4))
def loop(x):
    zero, three = layers.fill_constant([1], "int64", 0), layers.fill_constant([1], "int64", 3)
    _, state = layers.while_loop(
        lambda i, state: i < three,
        lambda i, state: [i + 1, layers.fc(state, 4, act="tanh")],
        [zero, layers.sin(x)],
    )
    return layers.exp(state)


@case(x=floats((1, 2), 4))
def overwritten(x):
    y = layers.exp(x)
    first = layers.cos(y)
    layers.sums([x, first], out=y)
    return layers.sin(y)


@case(x=floats((1, 2), 4, low=-9, high=9))
def meaning_has_changed(x):
    return layers.relu6(x, threshold=3.0)


@case(x=floats((1, 2), 4))
def operator_is_gone(x):
    return layers.cos_sim(x, layers.sin(x))
