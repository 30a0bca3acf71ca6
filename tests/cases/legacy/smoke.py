"""One case for each thing that the harness can do under Fluid."""

from paddle.fluid import layers

from tests.harness import bools, case, constant, floats, given, ints, ragged, raw_op, weight


@case(x=floats((2, 5), 4), unused=floats(3))
def weights_and_constants(x, unused):
    return layers.elementwise_add(layers.mul(x, weight(4, 3)), constant([1.5, -2.0, 0.25]))


@case(empty=floats((0, 2), 3), mask=bools((2, 4)), exact=given([1, -2], [3, 4, -5]))
def unusual_inputs(empty, mask, exact):
    return layers.relu(empty), layers.logical_not(mask), exact + exact + constant([7])


@case(x=floats((1, 2), 3, (5, 6), 5))
def static_layers(x):
    return layers.dropout(layers.batch_norm(layers.conv2d(x, 4, 3)), 0.25)


@case(words=ragged([2, 0, 3], [1, 4], of=ints(1, high=6)))
def sequences(words):
    rows = layers.embedding(words, [6, 3])
    return rows, layers.sequence_pool(rows, "sum")


@case(x=ragged([[2, 1], [3, 1, 2]], [[1], [4]], of=floats(2)))
def nested_sequences(x):
    return layers.relu(x), layers.sequence_pool(x, "sum")


@case(x=floats((2, 3), 4))
def bare_operator(x):
    return raw_op("split", inputs={"X": x}, attrs={"num": 2, "axis": 1}, outputs={"Out": ["float32", "float32"]})
