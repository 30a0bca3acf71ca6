"""The operators of Fluid's quantisation passes."""

import numpy as np
from paddle.fluid import layers

from tests.harness import case, floats, ints, parameter, raw_op, weight

SCALED = {"Out": "float32", "OutScale": "float32"}


def whole(*shape):
    return parameter(np.random.RandomState(0).randint(-127, 128, shape), "float32")


def with_scale(kind, x, scale, bits=8):
    return raw_op(kind, {"X": x, "InScale": scale}, {"is_test": True, "bit_length": bits}, SCALED)[0]


@case(x=floats((2, 3), 4, 5))
def fake_quantisers(x):
    scale = parameter([1.5], "float32")
    return [
        *raw_op("fake_quantize_abs_max", {"X": x}, {}, SCALED),
        *raw_op("fake_channel_wise_quantize_abs_max", {"X": weight(3, 4)}, {}, SCALED),
        with_scale("fake_quantize_range_abs_max", x, scale, 4),
        with_scale("fake_quantize_moving_average_abs_max", x, scale, 12),
        with_scale("fake_quantize_dequantize_moving_average_abs_max", x, scale),
        raw_op("moving_average_abs_max_scale", {"X": x}, {"is_test": True}, SCALED)[0],
    ]


@case(x=floats((1, 2), 2, 4, 4))
def frozen_layers(x):
    scale = parameter([1.5], "float32")
    fixed = with_scale("fake_quantize_range_abs_max", x, scale)
    results = []
    for levels, its_scale in ((fixed, scale), raw_op("fake_quantize_abs_max", {"X": x}, {}, SCALED)):
        sums = raw_op("conv2d", {"Input": levels, "Filter": whole(3, 2, 3, 3)}, {}, {"Output": "float32"})
        scales = {"X": sums, "Scales": [weight(3, low=0.5), its_scale]}
        product = {"X": layers.mul(levels, whole(32, 3)), "Scale": its_scale}
        results += [
            layers.batch_norm(raw_op("fake_channel_wise_dequantize_max_abs", scales, {"quant_bits": [8, 8]})),
            raw_op("fake_dequantize_max_abs", product, {"max_range": 20000.0}),
        ]
    return results


@case(x=floats((2, 3), 4), table=ints(4, 4, low=-128, high=128, dtype="int8"))
def stored_as_int8(x, table):
    return [
        layers.matmul(x, raw_op("dequantize_abs_max", {"X": table, "Scale": weight(1)}, {"max_range": 127.0})),
        raw_op("dequantize_log", {"X": table, "Dict": weight(128)}),
    ]
