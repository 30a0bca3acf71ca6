"""Layers that belong to one kind of model, and the forms that Paddle's own optimiser saves."""

from paddle import fluid
from paddle.fluid import layers

from tests.harness import case, floats, given, ints, ragged, raw_op, weight

LENGTHS = ([2, 4, 5, 1], [3])
GRU_OUTPUTS = "Hidden ReorderedH0 XX BatchedInput BatchedOut"


@case(x=floats((2, 1), 3, (8, 11), (7, 12)))
def pyramid_pooling(x):
    return [raw_op("spp", {"X": x}, {"pyramid_height": 3, "pooling_type": kind}) for kind in ("max", "avg")]


@case(x=floats((2, 1), 3, (4, 2), 3))
def activated_batch_norm(x):
    return [layers.inplace_abn(x * 2, act, True, act_alpha=0.3) for act in (None, "identity", "leaky_relu", "elu")]


@case(x=ragged(*LENGTHS, of=floats(5, low=0)), counts=floats((4, 1), 2))
def shows_and_clicks(x, counts):
    return [layers.continuous_value_model(x, counts, use_cvm) for use_cvm in (True, False)]


@case(x=floats((9, 4), 5), label=ints((9, 4), 1, high=5))
def accuracy(x, label):
    return [layers.accuracy(x, label, k) for k in (1, 3)]


def fused(kind, gates, x, states, outputs, bias, **attrs):
    inputs = {"X": x, "WeightX": weight(2, 3 * gates), "WeightH": weight(3, 3 * gates), "Bias": weight(1, 3 * bias)}
    return raw_op(kind, dict(inputs, **states), attrs, dict.fromkeys(outputs.split(), "float32"))


@case(x=ragged(*LENGTHS, of=floats(2)), h=floats((4, 1), 3))
def fusion_gru(x, h):
    return (
        fused("fusion_gru", 3, x, {}, GRU_OUTPUTS, 3)[0],
        fused("fusion_gru", 3, x, {"H0": h}, GRU_OUTPUTS, 3, is_reverse=True, use_seq=False, activation="relu")[0],
        fused("fusion_gru", 3, x, {"H0": h}, GRU_OUTPUTS, 3, is_reverse=True)[0],
    )


@case(x=ragged(*LENGTHS, of=floats(2)), refused="origin_mode")
def fusion_gru_in_origin_mode(x):
    return fused("fusion_gru", 3, x, {}, GRU_OUTPUTS, 3, origin_mode=True)[0]


@case(x=ragged(*LENGTHS, of=floats(2)), h=floats((4, 1), 3), c=floats((4, 1), 3))
def fusion_lstm(x, h, c):
    outputs = "Hidden Cell XX BatchedInput BatchedHidden BatchedCell ReorderedH0 ReorderedC0 CheckedCell"
    states = {"H0": h, "C0": c}
    return (
        fused("fusion_lstm", 4, x, {}, outputs, 7)[0],
        fused("fusion_lstm", 4, x, states, outputs, 4, use_peepholes=False, is_reverse=True)[:2],
        fused("fusion_lstm", 4, x, states, outputs, 7, use_seq=False, candidate_activation="relu")[0],
    )


@case(ids=ragged(*LENGTHS, of=ints(1, high=6)))
def pooled_embedding(ids):
    return [fluid.contrib.fused_embedding_seq_pool(ids, [6, 3], padding_idx=padding) for padding in (None, 2)]


@case(x=floats((3, 2), 2), limit=given([[1.0], [-1.0], [2.0]], [[-1.0], [1.0]]))
def if_else_for_inference(x, limit):
    rows = layers.IfElse(layers.less_than(limit, layers.fill_constant([1], "float32", 0)))
    with rows.true_block():
        rows.output(rows.input(x) * 2)
    with rows.false_block():
        rows.output(layers.tanh(rows.input(x)))
    result = rows()
    for operator in fluid.default_main_program().global_block().ops:
        if operator.type in ("conditional_block", "merge_lod_tensor"):
            operator.desc.set_type(operator.type + "_infer")
    return result
