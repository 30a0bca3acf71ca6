"""The sequence_* family and its kin."""

from paddle import fluid
from paddle.fluid import layers

from tests.harness import case, constant, floats, given, ints, ragged, raw_op, weight

WITH_EMPTY = ([0, 3, 0, 1, 4, 0], [2], [5, 5])
FILLED = ([3, 1, 4, 2], [6], [2, 2])
SKEWED = [1, 2, 90, 1, 3, 0, 30, 2, 1, 1, 2, 9]  # padded in several groups
NESTED = ([[2, 1, 3], [3, 1, 2, 2, 4, 1]], [[1], [4]])
POOLS = ("average", "sum", "sqrt", "max", "first", "last")


@case(x=ragged(*WITH_EMPTY, SKEWED, of=floats(2)))
def pool(x):
    return [layers.sequence_pool(x, kind, pad_value=0.5) for kind in POOLS]


@case(x=ragged(*NESTED, [[2, 0, 1], [0, 2, 1]], of=floats(2, 3)))
def pool_nested(x):
    inner = [layers.sequence_pool(x, kind) for kind in POOLS]
    return inner, layers.sequence_pool(inner[0], "max")


@case(x=ragged(*FILLED, SKEWED[:5], of=floats(1, low=-30, high=30)), nested=ragged(*NESTED, *NESTED, of=floats(1)))
def softmax(x, nested):
    return layers.sequence_softmax(x), layers.sequence_softmax(nested)


@case(x=ragged(*WITH_EMPTY, of=floats(3)))
def conv(x):
    return [
        layers.sequence_conv(x, 2, size, padding_start=start) for size, start in ((3, None), (4, -3), (2, 1), (1, 0))
    ]


@case(x=ragged(*WITH_EMPTY, [1, 2], of=floats(3)))
def conv_with_learnt_padding(x):
    inputs = {"X": x, "Filter": weight(15, 2), "PaddingData": weight(4, 3)}
    attrs = {"contextLength": 5, "contextStart": -2, "paddingTrainable": True}
    return raw_op("sequence_conv", inputs=inputs, attrs=attrs, outputs={"Out": "float32"})


@case(x=ragged(*FILLED, of=floats(3)), padded=floats((2, 1, 3), (5, 2, 1), 3))
def row_conv(x, padded):
    inputs = {"X": padded, "Filter": weight(3, 3)}
    return layers.row_conv(x, 2), raw_op("row_conv", inputs=inputs, outputs={"Out": "float32"})


@case(
    rows=floats((3, 1), 2),
    x=ragged([2, 0, 3], [2], of=floats(2)),
    y=ragged([2, 1, 0], [3], of=floats(1)),
    nested=ragged([[1, 2, 1], [2, 1, 0, 3]], [[2], [1, 1]], of=floats(1)),
)
def expand(rows, x, y, nested):
    pooled = layers.sequence_pool(nested, "sum")
    return (
        [layers.sequence_expand(each, y) for each in (rows, x)],
        [layers.sequence_expand(each, nested, ref_level=0) for each in (rows, x)],
        layers.sequence_expand(layers.reshape(layers.transpose(pooled, [1, 0]), [-1, 1]), nested),
        layers.sequence_expand_as(rows, y),
    )


@case(x=ragged([2, 0, 3], [1], of=floats(4)), y=ragged([0, 0, 2], [4], of=floats(4)))
def concat_reshape_reverse(x, y):
    joined = layers.sequence_concat([x, y, x])
    return joined, layers.sequence_reshape(x, 2), layers.sequence_reverse(x), layers.sequence_reshape(joined, 4)


@case(x=ragged(*WITH_EMPTY, of=floats(2)), ids=ragged(*FILLED, of=ints(1)))
def pad_and_unpad(x, ids):
    padded, lengths = layers.sequence_pad(x, constant([0.5]))
    return (
        (padded, lengths, layers.sequence_unpad(padded * 2, lengths)),
        layers.sequence_pad(x, constant([1.0, 2.0]), maxlen=7),
        layers.sequence_pad(ids, constant([-1])),
    )


@case(x=floats((3, 1), (4, 2)), lengths=given([2, 0, 4], [1]))
def unpad_matrix(x, lengths):
    return raw_op("sequence_unpad", inputs={"X": x, "Length": lengths}, outputs={"Out": "float32"})


@case(x=ragged([3, 4], [5], of=floats(2)), starts=given([[1], [0]], [[2]]), lengths=given([[2], [1]], [[3]]))
def slices(x, starts, lengths):
    return layers.sequence_slice(x, starts, lengths)


@case(x=ragged(*WITH_EMPTY, of=ints(1, high=5)), nested=ragged(*NESTED, NESTED[0], of=ints(1, high=5)))
def erase_and_enumerate(x, nested):
    erased = [raw_op("sequence_erase", {"X": each}, {"tokens": [0, 3]}, {"Out": "int64"}) for each in (x, nested)]
    return erased, layers.sequence_enumerate(x, 3, pad_value=9)


@case(x=floats((2, 1), 4), ids=ragged([5, 2], [6], of=ints(1, high=4)), add=ragged([5, 2], [6], of=floats(1)), opset=16)
def scatter(x, ids, add):
    return layers.sequence_scatter(x, ids, add)


@case(lengths=ints((3, 5), high=6), table=ints((2, 1), 3, high=4, dtype="int32"))
def mask(lengths, table):
    limit = layers.shape(lengths)
    return (
        layers.sequence_mask(lengths),
        layers.sequence_mask(table, 3, "float32"),
        layers.sequence_mask(lengths, limit),
    )


@case(x=floats(6, 2), y=ragged([2, 4], [6], of=floats(1)), offsets=given([0, 1, 1, 6], [0, 6], dtype="int32"))
def reset_offsets(x, y, offsets):
    return (
        layers.lod_reset(x, y),
        layers.sequence_pool(layers.lod_reset(x, offsets), "sum"),
        layers.sequence_pool(layers.lod_reset(x, target_lod=[0, 2, 6]), "max"),
        layers.lod_append(y, list(range(7))),
    )


@case(x=floats((2, 1), 2, (5, 4), (6, 7)), sizes=given([[9.0, 12.0], [6.0, 7.0]], [[4.0, 4.0]]))
def images(x, sizes):
    return (
        layers.im2sequence(x, [2, 3], stride=[1, 2], padding=[1, 0, 2, 1]),
        layers.im2sequence(x, 2, stride=1, input_image_size=sizes, out_stride=2),
    )


@case(x=floats((2, 1), 2, (2, 7), (7, 3)))
def images_shorter_than_the_window(x):
    return layers.im2sequence(x, [3, 4], stride=2), layers.conv2d(x, 3, [3, 4], stride=2)


@case(x=ragged([3, 1, 4], [40], of=floats(6)), padded=floats((2, 1), (3, 5), 2))
def position_encoding(x, padded):
    return layers.add_position_encoding(x, 0.5, 2.0), layers.add_position_encoding(padded, 1.0, 1.0)


@case(x=ragged([4, 0, 3], [2, 1], of=given([[1], [1], [0], [1], [1], [2], [2]], [[0], [0], [0]])))
def ctc_align(x):
    outputs = {"Output": "int64", "OutputLength": "int64"}
    return [raw_op("ctc_align", {"Input": x}, {"merge_repeated": merge}, outputs)[0] for merge in (True, False)]


@case(x=floats((3, 1), (6, 4), 3), lengths=given([[6], [0], [4]], [[3]]))
def ctc_padded(x, lengths):
    return layers.ctc_greedy_decoder(x, blank=1, input_length=lengths, padding_value=7)


@case(guess=ragged([3, 0, 6, 1], [2], of=ints(1, high=3)), truth=ragged([4, 2, 3, 1], [7], of=ints(1, high=3)))
def edit_distance(guess, truth):
    return layers.edit_distance(guess, truth), layers.edit_distance(guess, truth, False, ignored_tokens=[1])[0]


@case(guess=ints((3, 1), 5, high=3), truth=ints((3, 1), 4, high=3), m=given([5, 0, 2], [3]), n=given([4, 3, 0], [1]))
def edit_distance_padded(guess, truth, m, n):
    return layers.edit_distance(guess, truth, False, input_length=m, label_length=n)


def _crf(**inputs):
    return raw_op("crf_decoding", dict(inputs, Transition=weight(6, 4)), outputs={"ViterbiPath": "int64"})


@case(x=ragged(*WITH_EMPTY, SKEWED, of=floats(4)), labels=ragged(*WITH_EMPTY, SKEWED, of=ints(1, high=4)))
def crf(x, labels):
    return _crf(Emission=x), _crf(Emission=x, Label=labels)


@case(x=floats((3, 1), (5, 2), 4), labels=ints((3, 1), (5, 2), high=4), lengths=given([[5], [0], [2]], [[1]]))
def crf_padded(x, labels, lengths):
    return _crf(Emission=x, Length=lengths), _crf(Emission=x, Length=lengths, Label=labels)


@case(
    x=ragged([24, 4], [10], of=floats(1)),
    rows=ragged([3, 2], [1], of=floats(1)),
    columns=ragged([4, 1], [5], of=floats(1)),
)
def top_k_averages(x, rows, columns):
    return fluid.contrib.layers.sequence_topk_avg_pooling(x, rows, columns, [1, 3], 2)


@case(x=ragged(*NESTED, of=ints(1, high=3)))
def ctc_align_nested(x):
    return raw_op("ctc_align", {"Input": x}, {}, {"Output": "int64", "OutputLength": "int64"})[0]


@case(x=ragged(*NESTED, of=floats(2)), refused="one level")
def concat_nested(x):
    """Paddle takes the outer offsets for rows here, and leaves part of its result unset."""
    return layers.sequence_concat([x, x]) * 0
