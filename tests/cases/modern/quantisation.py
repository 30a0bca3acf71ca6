"""Quantised layers. onnxruntime runs them with its own optimisations, which must not round anything more."""

import numpy as np
import paddle
from paddle.nn import functional

from tests.harness import case, floats, given, parameter, raw_op, weight

SCALED = {"Out": "float32", "OutScale": "float32"}
HALVES = np.float32([-200, -128, -127.5, -2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 126.5, 127.5, 200])


def linear(kind, x, scale, axis=-1, bits=8, round_type=0, observer=False):
    scale = parameter(np.reshape(scale, -1), "float32")
    zero = parameter(np.zeros(scale.shape), "float32")
    if paddle.framework.in_pir_mode():
        most = 2 ** (bits - 1) - 1
        arguments = (x, scale, zero, scale * 1, scale * 2, axis, bits, -most - 1, most, round_type, True, observer)
        return getattr(paddle._C_ops, kind)(*arguments)[0]
    attrs = {"quant_axis": axis, "bit_length": bits, "round_type": round_type, "only_observer": observer}
    return raw_op(kind, {"X": x, "Scale": scale, "ZeroPoint": zero}, attrs, {"Y": "float32"})


def rounded(x, scale, **options):
    return linear("dequantize_linear", linear("quantize_linear", x, scale, **options), scale, **options)


def stored(*shape, axis=0):
    random = np.random.RandomState(sum(shape))
    levels = parameter(random.randint(-127, 128, shape), "float32")
    return linear("dequantize_linear", levels, random.uniform(0.2, 0.6, shape[axis]), axis)


@case(x=given(HALVES, HALVES[:5]))
def halves_and_limits(x):
    return [linear("quantize_linear", x, 127, round_type=kind) for kind in (0, 1)]


@case(x=floats((2, 3), 3, 5))
def levels_of_any_range(x):
    return [linear("quantize_linear", x, 1.2, bits=4), linear("quantize_linear", x, [0.5, 1.0, 3.0], axis=1)]


# Paddle 3 is no reference for the rest: in a PIR program, its dequantize_linear quantises.
@case(x=floats((2, 3), 3, 5), only="2.6")
def linear_pairs(x):
    return [
        rounded(x, 1.5),
        rounded(x, 1.5, round_type=1),
        rounded(x, 1.2, bits=4),
        rounded(x, 1.2, bits=12),
        rounded(x, 0.5, observer=True),
        rounded(x, [0.5, 1.0, 3.0], axis=1),
        rounded(x, [0.5, 1.0, 3.0], axis=1, round_type=1),
        rounded(rounded(x, 2.9), 1.7),
        rounded(functional.softmax(rounded(x, 2.0)), 1.0),
    ]


@case(x=floats((1, 2), 3, (9, 7), 8), only="2.6")
def convolutions(x):
    filters = linear("dequantize_linear", parameter(np.arange(-3, 3).reshape(2, 3, 1, 1) * 37, "float32"), 0.7)
    bias = parameter(np.array([900, -4001]) * 1.9 * 0.7 / 127**2, "float32")
    return [
        rounded(functional.conv2d(rounded(x, 1.9), filters, bias), 2.3),
        rounded(functional.conv2d(rounded(x, 1.8), stored(4, 3, 3, 3)), 5.0),
        rounded(functional.relu(functional.conv2d(rounded(x, 1.7), stored(5, 3, 1, 1), weight(5))), 2.0),
        rounded(functional.conv2d(rounded(x, 1.6), weight(4, 3, 3, 3), weight(4)), 9.0),
        rounded(functional.conv2d_transpose(rounded(x, 1.5), stored(3, 2, 2, 2, axis=1), weight(2)), 3.0),
        paddle.nn.BatchNorm2D(6)(functional.conv2d(rounded(x, 1.5), stored(6, 3, 2, 2))),
    ]


@case(x=floats((1, 2), 3, 4, 6), only="2.6")
def pairs_around_moves(x):
    return [
        functional.max_pool2d(rounded(x, 1.9), 2),
        rounded(functional.max_pool2d(x, 2), 1.8),
        rounded(rounded(x, 1.7).reshape([0, -1]), 1.3),
        rounded(rounded(x, 1.6).transpose([0, 2, 3, 1]), 1.6),
        rounded(x.reshape([0, 6, 12]), 1.5)[:, 1:3],
        functional.linear(rounded(x, 1.4).reshape([-1, 72]), stored(72, 3, axis=1)),
    ]


@case(x=floats((9, 20), 4, 8), only="2.6")
def products(x):
    levels = rounded(x, 1.9)
    return [
        rounded(functional.linear(rounded(x, 1.7).flatten(1), stored(32, 5, axis=1), weight(5)), 4.0),
        rounded(functional.linear(rounded(x, 1.8), stored(8, 6, axis=1), weight(6)), 3.0),
        rounded(functional.linear(levels.flatten(1), weight(32, 4), weight(4)), 9.0),
        functional.linear(x.flatten(1), stored(32, 7, axis=1), weight(7)),
        paddle.matmul(x.flatten(1), stored(32, 8, axis=1)),
        paddle.matmul(levels, levels, transpose_y=True),
    ]


@case(x=floats((2, 3), 4, 6), only="2.6")
def fake_quantisers(x):
    saved = {"Out": "float32", "OutScale": weight(5, low=0.5)}  # in inference, this one reads its scale from there
    by_column = raw_op(
        "fake_channel_wise_quantize_abs_max", {"X": weight(6, 5)}, {"quant_axis": 1, "is_test": True}, saved
    )
    levels, scale = raw_op("fake_quantize_abs_max", {"X": x}, {"round_type": 0}, SCALED)
    product = {"X": paddle.matmul(levels, by_column[0]), "Scales": [by_column[1], scale]}
    return [
        *raw_op("fake_quantize_dequantize_abs_max", {"X": x}, {}, SCALED),
        *raw_op("fake_quantize_dequantize_abs_max", {"X": weight(3, 4)}, {"bit_length": 4}, SCALED),
        *raw_op("fake_channel_wise_quantize_dequantize_abs_max", {"X": x}, {"quant_axis": 1}, SCALED),
        raw_op("fake_channel_wise_dequantize_max_abs", {"X": by_column[0], "Scales": by_column[1]}, {"quant_axis": 1}),
        raw_op(
            "fake_channel_wise_dequantize_max_abs",
            product,
            {"quant_bits": [8, 8], "quant_axis": 1, "x_num_col_dims": 2},
        ),
    ]


@case(x=floats((1, 2), 3, 6, 6), jit=True, only="2.6")
def trained_aware():
    layers = paddle.nn.quant.quant_layers
    options = {"weight_quantize_type": "channel_wise_abs_max", "activation_quantize_type": "moving_average_abs_max"}
    return paddle.nn.Sequential(layers.QuantizedConv2D(paddle.nn.Conv2D(3, 4, 3), **options), paddle.nn.ReLU())


@case(x=floats((2, 3), 4), only="2.6")
def as_post_training_quantisation_leaves_it(x):
    """Its scales are a row, and the algorithm `min_max` notes each range on the layer."""
    levels, scales = parameter(np.arange(-6, 6).reshape(4, 3) * 21, "float32"), parameter([[0.2, 0.5, 0.9]])
    inputs = {"X": levels, "Scale": scales, "ZeroPoint": parameter(np.zeros(3), "float32")}
    weights = raw_op("dequantize_linear", inputs, {"quant_axis": 1}, {"Y": "float32"})
    notes = {"x.min": -2.0, "x.max": 2.0, "out_min": -3.0, "out_max": 3.0, "with_quant_attr": True}
    return raw_op("matmul_v2", {"X": x, "Y": weights}, notes)
