"""The operators of GPU builds. A CPU cannot run them, so each case has a formula for Paddle to run."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle.incubate.nn import functional as fused
from paddle.incubate.nn.memory_efficient_attention import LowerTriangularMask, memory_efficient_attention

from tests.harness import case, floats, given, ints, parameter, weight

ROWS = floats((2, 3), (3, 1), 8)
QUERIES, KEYS = floats((2, 1), (3, 5), 4, 8), floats((2, 1), (4, 2), 2, 8)


def rms(x, scale, axes=(-1,)):
    inverse = paddle.rsqrt((x * x).mean(list(axes), keepdim=True) + 1e-3)
    return x * inverse * scale, inverse.squeeze(list(axes))


def plain_rms_norms(x):
    scale = weight(8)
    return (
        rms(x, scale),
        rms(x.reshape([0, 0, 2, 4]), weight(2, 4), (-2, -1)),
        rms(x + 1, scale)[0],
        rms(x * 2, scale)[0],
    )


@case(x=ROWS, only="3", unfused=plain_rms_norms)
def rms_norms(x):
    scale = weight(8)
    return (
        F.rms_norm(x, [8], scale, 1e-3),
        F.rms_norm(x.reshape([0, 0, 2, 4]), [2, 4], weight(2, 4), 1e-3),
        fused.fused_rms_norm_ext(x + 1, scale, 1e-3)[0],
        fused.fast_rms_norm(x * 2, scale, 1e-3)[0],
    )


def plain_norms_of_sums(x, y):
    scale, shift, bias = weight(8), weight(8), weight(8)
    total, weighted = x + y + bias, x + y * 0.5 + bias
    with_rms = rms(total, scale)[0] + shift, total, rms(x, scale)[0]
    return with_rms, F.layer_norm(weighted, [8], scale, shift, 1e-3), weighted, x + bias + y


@case(x=ROWS, y=ROWS, only="3", unfused=plain_norms_of_sums)
def norms_of_sums(x, y):
    scale, shift, bias = weight(8), weight(8), weight(8)
    only_added = fused.fused_layer_norm(x, None, None, 1e-3, 1.0, 2, bias, y)
    return (
        fused.fused_rms_norm(x, scale, shift, 1e-3, 2, bias, y)[:2],
        fused.fused_rms_norm(x, scale, None, 1e-3, 2)[0],
        fused.fused_layer_norm(x, scale, shift, 1e-3, 0.5, 2, bias, y)[:2],
        only_added[0],
    )


def plain_layer_norms(x, y):
    scale, shift, bias = weight(8), weight(8), weight(8)
    sums = x, x + bias + y, (x + bias) * 0.75 + y
    return [F.layer_norm(each, [8], scale, shift, 1e-3) for each in sums]


@case(x=ROWS, y=ROWS, only="3", unfused=plain_layer_norms)
def layer_norms(x, y):
    scale, shift, bias = weight(8), weight(8), weight(8)
    return fused.fast_ln(x, scale, shift, 1e-3)[0], [
        fused.fused_bias_dropout_residual_layer_norm(x, y, bias, scale, shift, 0.25, 1e-3, False, mode)[0]
        for mode in ("upscale_in_train", "downscale_in_infer")
    ]


def rotated(x, sin, cos, pairs_neighbours):
    if pairs_neighbours:
        turned = paddle.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(3)
    else:
        turned = paddle.concat([-x[..., 4:], x[..., :4]], -1)
    return x * cos + turned * sin


def plain_rotary(q, k, places):
    sin, cos = (F.embedding(places, table).unsqueeze(2) for table in (weight(9, 8), weight(9, 8)))
    return [rotated(x, sin, cos, style) for style in (True, False) for x in (q, k)]


@case(q=QUERIES, k=floats((2, 1), (3, 5), 2, 8), places=ints((2, 1), (3, 5), high=9), only="3", unfused=plain_rotary)
def rotary(q, k, places):
    sin, cos = weight(9, 8), weight(9, 8)
    return [fused.fused_rotary_position_embedding(q, k, None, sin, cos, places, style)[:2] for style in (True, False)]


def plain_rotary_by_time(x, table):
    steps = paddle.arange(paddle.shape(x)[0]).astype("float32").reshape([-1, 1, 1, 1])
    angles = steps / 100 ** (paddle.arange(4).repeat_interleave(2).astype("float32") / 4)
    by_table = rotated(x, table.unsqueeze([1, 2]), table.unsqueeze([1, 2]) * 2, True)
    return rotated(x, angles.sin(), angles.cos(), True), by_table


@case(x=floats((3, 5), (2, 1), 2, 8), table=floats((3, 5), 8), only="3", unfused=plain_rotary_by_time)
def rotary_by_time(x, table):
    return (
        fused.fused_rotary_position_embedding(x, time_major=True, rotary_emb_base=100.0)[0],
        fused.fused_rotary_position_embedding(x, sin=table, cos=table * 2, time_major=True)[0],
    )


def attended(q, k, v, mask=None, is_causal=False, scale=None):
    """On a CPU, this function is Paddle's formula."""
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal, training=False, scale=scale)


def plain_attention(q, k, v, mask):
    k4, v4 = k.repeat_interleave(2, 2), v.repeat_interleave(2, 2)
    return [attended(q, k, v, *how) for how in ((), (mask,), (None, True))], [
        attended(q, k4, v4, *how) for how in ((mask, False, 0.5), (None, True))
    ]


@case(q=QUERIES, k=KEYS, v=KEYS, mask=floats((2, 1), 1, (3, 5), (4, 2)), only="3", unfused=plain_attention)
def attention(q, k, v, mask):
    k4, v4 = k.repeat_interleave(2, 2), v.repeat_interleave(2, 2)
    ways = (None, False), (mask, False), (None, True)
    return [paddle._C_ops.flash_attn(q, k, v, None, bias, 0.1, causal, False, True, "")[0] for bias, causal in ways], [
        memory_efficient_attention(q, k4, v4, mask, 0.1, 0.5, training=False),
        memory_efficient_attention(q, k4, v4, LowerTriangularMask(), training=False),
    ]


@case(q=QUERIES, only="3", unfused=lambda q: q * 2, refused="at random")
def attention_in_training(q):
    return paddle._C_ops.memory_efficient_attention(q, q, q, *[None] * 5, -1, -1, False, 0.5, -1.0, False)[0]


def attended_unless(q, k, v, hidden):
    """A query that sees no key gives zeros."""
    result = attended(q, k, v, hidden.astype("float32") * -1e4)
    return result * (~hidden).any(-1, keepdim=True).astype("float32").transpose([0, 2, 1, 3])


def plain_packed_and_third(qkv, q, k):
    rows, columns = paddle.arange(paddle.shape(q)[1]).reshape([1, 1, -1, 1]), paddle.arange(paddle.shape(k)[1])
    return (
        attended(qkv[:, :, :2].flatten(2, 3), qkv[:, :, 2], qkv[:, :, 3], None, True),
        attended_unless(q, k, k * k, columns - paddle.shape(k)[1] > rows - paddle.shape(q)[1]),
    )


@case(qkv=floats((2, 1), (3, 5), 4, 2, 8), q=QUERIES, k=KEYS, only="3", unfused=plain_packed_and_third)
def packed_and_third_attention(qkv, q, k):
    third = paddle._C_ops.flash_attn_v3(q, k, k * k, *[None] * 4, 8**-0.5, True, -1, -1, 0.0, 1, False, False, 0)
    return paddle._C_ops.flash_attn_qkvpacked(qkv, None, None, 0.0, True, False, True, "")[0], third[0]


def plain_unpadded(q, k, ends):
    owners = (paddle.arange(paddle.shape(q)[0], dtype="int32").unsqueeze(1) >= ends).astype("int32").sum(1)
    places = paddle.arange(paddle.shape(q)[0])
    apart, later = owners.unsqueeze(1) != owners, places > places.unsqueeze(1)
    results = [attended_unless(q[None], k[None], -k[None], hidden[None, None]) for hidden in (apart, apart | later)]
    return results[0][0], results[1][0], results[1] * 2


@case(
    q=floats((5, 6), 2, 8),
    k=floats((5, 6), 2, 8),
    ends=given(np.int32([0, 2, 5]), np.int32([0, 3, 3, 6])),
    only="3",
    unfused=plain_unpadded,
)
def unpadded_attention(q, k, ends):
    flash = [
        paddle._C_ops.flash_attn_unpadded(q, k, -k, ends, ends, None, None, 3, 3, 8**-0.5, 0.0, causal, False, True, "")
        for causal in (False, True)
    ]
    parts = q[None], k[None], -k[None], None, ends, ends, None, None
    efficient = paddle._C_ops.memory_efficient_attention(*parts, 3, 3, True, 0.0, -1.0, True)
    return flash[0][0], flash[1][0], efficient[0] * 2


def plain_flashmask(q, k, bounds):
    rows = paddle.arange(paddle.shape(q)[1], dtype="int32").unsqueeze(1)
    a, b, c, d = (bounds.repeat_interleave(2, 1)[..., place].unsqueeze(2) for place in range(4))
    later, between = rows < rows.T, (rows >= a) & (rows < b)
    masks = later | (rows >= a), later | between, (rows >= a) | (rows < b), between | ((rows >= c) & (rows < d))
    return [attended_unless(q, k, -k, hidden) for hidden in masks]


@case(
    q=QUERIES,
    k=floats((2, 1), (3, 5), 2, 8),
    bounds=ints((2, 1), 2, (3, 5), 4, high=6, dtype="int32"),
    only="3",
    unfused=plain_flashmask,
)
def flashmask(q, k, bounds):
    return [
        paddle._C_ops.flashmask_attention(q, k, -k, bounds[..., :count], None, 0.0, causal, False, True, "")[0]
        for count, causal in ((1, True), (2, True), (2, False), (4, False))
    ]


def plain_masked_softmax(x, mask):
    return F.softmax(x + mask), F.softmax(x + paddle.full_like(x, -1e4).triu(1))


@case(
    x=floats((2, 1), 2, (32, 64), (32, 64)),
    mask=floats((2, 1), 1, (32, 64), (32, 64)),
    only="3",
    unfused=plain_masked_softmax,
)
def masked_softmax(x, mask):
    return paddle.incubate.softmax_mask_fuse(x, mask), paddle.incubate.softmax_mask_fuse_upper_triangle(x)


def plain_activations(x):
    x = x + weight(8)
    return F.gelu(x), F.relu(x), F.gelu(x[..., :4]) * x[..., 4:], F.silu(x[..., :4]) * x[..., 4:]


@case(x=ROWS, only="3", unfused=plain_activations)
def bias_and_activation(x):
    bias = weight(8)
    return [fused.fused_bias_act(x, bias, act_method=method) for method in ("gelu", "relu", "geglu", "swiglu")]


def plain_epilogues(x):
    y = paddle.matmul(x, weight(128, 8), transpose_y=True) + weight(128)
    return y, F.relu(y), F.gelu(y, approximate=True)


@case(x=ROWS, only="3", unfused=plain_epilogues)
def products_with_an_epilogue(x):
    weights, bias = weight(128, 8), weight(128)
    return [fused.fused_linear_activation(x, weights, bias, False, True, name) for name in ("none", "relu", "gelu")]


def plain_depthwise(x, volume):
    return (
        F.conv2d(x, weight(6, 1, 3, 3), weight(6), 2, 1, groups=3),
        F.conv3d(volume, weight(3, 1, 2, 2, 2), weight(3), groups=3, data_format="NDHWC"),
    )


@case(x=floats((2, 1), 3, (5, 8), 6), volume=floats((1, 2), 3, 4, (3, 5), 3), only="3", unfused=plain_depthwise)
def depthwise_with_bias(x, volume):
    flat, solid = paddle._C_ops.depthwise_conv2d_bias, paddle._C_ops.depthwise_conv3d_bias
    return (
        flat(x, weight(6, 1, 3, 3), weight(6), [2, 2], [1, 1], "EXPLICIT", 3, [1, 1], "NCHW"),
        solid(volume, weight(3, 1, 2, 2, 2), weight(3), [1] * 3, [0] * 3, "EXPLICIT", 3, [1] * 3, "NDHWC"),
    )


PACKINGS = [(kind, arch, group) for kind in ("int8", "int4") for arch, group in ((70, -1), (80, -1), (86, 64))]


def exactly_quantisable(kind, group):
    """Whole levels times powers of two, with the highest level in each group, so that quantising loses nothing."""
    random, highest = np.random.RandomState(0), 127 if kind == "int8" else 7
    levels = random.randint(-highest, highest + 1, (128, 64))
    levels[::64] = highest
    scales = 2.0 ** -random.randint(6, 9, (1 if group < 0 else 2, 64))
    return levels * scales.repeat(128 // len(scales), 0)


def plain_weight_only(x):
    bias = weight(64)
    return [x @ parameter(exactly_quantisable(kind, group), "float32") + bias for kind, _, group in PACKINGS]


@case(x=floats((2, 3), 128, low=-0.5, high=0.5), only="3", unfused=plain_weight_only)
def weight_only(x):
    """The packing is Paddle's own, which does run on a CPU."""
    bias, results = weight(64), []
    for kind, arch, group in PACKINGS:
        with paddle.base.dygraph.guard():
            dense = paddle.to_tensor(exactly_quantisable(kind, group), "float16")
            packed, scales = (
                each.numpy() for each in paddle.nn.quant.weight_quantize(dense, f"weight_only_{kind}", arch, group)
            )
        results.append(
            paddle.nn.quant.weight_only_linear(
                x, parameter(packed), bias, parameter(scales, "float32"), kind, arch, group
            )
        )
    return results


def plain_extremes(x):
    return x.max(1), x.argmax(1), x.min(-1, keepdim=True), x.argmin(-1, keepdim=True)


@case(x=ROWS, only="3", unfused=plain_extremes)
def extremes_with_their_places(x):
    return tuple(paddle.compat.max(x, 1)), tuple(paddle.compat.min(x, -1, keepdim=True))


def plain_nucleus(x, shares):
    chances = F.softmax(x)
    return [chances.topk(1)] * 2, chances.topk(3)


@case(x=floats((2, 3), (8, 30)), shares=floats((2, 3), 1, low=1e-3, high=2e-3), only="3", unfused=plain_nucleus)
def nucleus_of_one(x, shares):
    chances = F.softmax(x)
    results = paddle.tensor.top_p_sampling(chances, shares, k=3, mode="non-truncated", return_top=True)
    return paddle.tensor.top_p_sampling(chances, shares), results
