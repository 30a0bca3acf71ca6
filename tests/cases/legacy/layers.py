"""Network layers as Fluid spelled them, and where it meant something else than Paddle 2."""

from paddle.fluid import layers

from tests.harness import case, floats, given, ints, raw_op, weight

IMAGE = floats((2, 1), 4, (9, 12), (10, 7))


@case(x=floats((2, 3), 4, 2, 3, low=-7, high=7))
def activations(x):
    return [
        layers.relu6(x, 2.5),
        layers.swish(x, 1.7),
        layers.hard_swish(x, 5.0, 4.0, 2.0),
        layers.hard_sigmoid(x),
        layers.soft_relu(x, 3.0),
        layers.brelu(x, 0.5, 3.0),
        layers.softplus(x),
        layers.gelu(x),
        layers.maxout(x, 2),
        layers.softmax(x, axis=1),
        *(layers.leaky_relu(x, slope) for slope in (0.1, 2.0)),
        *(layers.prelu(x, mode) for mode in ("all", "channel", "element")),
        *(layers.dropout(x, 0.3, dropout_implementation=way) for way in ("downgrade_in_infer", "upscale_in_train")),
    ]


@case(x=IMAGE)
def convolution(x):
    return [
        layers.conv2d(x, 6, 3, stride=2, padding="SAME", dilation=2, groups=2, act="relu"),
        layers.conv2d(x, 4, 3, padding=[1, 0, 0, 2], groups=4, use_cudnn=False),
        layers.conv2d_transpose(x, 2, filter_size=3, stride=2, padding="SAME"),
        layers.conv2d_transpose(x, 4, filter_size=4, stride=2, padding=1, groups=2),
    ]


@case(x=IMAGE)
def pooling(x):
    return [
        *(layers.pool2d(x, 3, "avg", 2, 1, ceil_mode=True, exclusive=exclusive) for exclusive in (True, False)),
        layers.pool2d(x, 2, "avg", 2, ceil_mode=True, exclusive=False),
        layers.pool2d(x, 3, "avg", 2, "SAME", exclusive=False),
        layers.pool2d(x, 3, "max", 2, [0, 1, 1, 2]),
        layers.pool2d(x, 2, "max", pool_padding=1, global_pooling=True),
        layers.adaptive_pool2d(x, [4, 3], "max"),
        layers.adaptive_pool2d(x, [4, 3], "avg"),
    ]


@case(x=IMAGE, last=floats((2, 1), (3, 4), 2, 5), rows=floats((2, 3), 6))
def normalisation(x, last, rows):
    return [
        layers.batch_norm(x, act="relu", in_place=False),
        layers.batch_norm(last, data_layout="NHWC"),
        layers.layer_norm(last, begin_norm_axis=2),
        layers.group_norm(x, 2),
        layers.instance_norm(x),
        layers.lrn(x, 3, 1.5, 0.3, 0.6),
        layers.lrn(last, alpha=0.1, data_format="NHWC"),
        layers.affine_channel(x, weight(4), weight(4)),
        layers.affine_channel(last, weight(5), weight(5), "NHWC"),
        raw_op("affine_channel", {"X": last, "Scale": weight(5), "Bias": weight(5)}, {}, {"Out": "float32"}),
    ]


@case(x=IMAGE, part=floats(1, 2, (3, 4), 5), pads=given([1, 0, 2, 3], [0, 3, 0, 1], dtype="int32"))
def padding(x, part, pads):
    return [
        *(layers.pad2d(x, [1, 2, 0, 3], mode, 0.5) for mode in ("constant", "reflect", "edge")),
        layers.pad2d(x, pads),
        layers.pad2d(x, [1, 2, 0, 3], data_format="NHWC"),
        layers.pad_constant_like(x, part, 2.0),
    ]


@case(x=floats((2, 1), 2, (5, 14), (6, 9)), size=given([8, 3], [1, 11], dtype="int32"))
def resizing(x, size):
    targets = ({"scale": 2.0}, {"scale": 1.7}, {"out_shape": [7, 4]}, {"out_shape": size})
    alignments = ({}, {"align_corners": False}, {"align_corners": False, "align_mode": 0})
    return [
        *(layers.resize_bilinear(x, **target, **alignment) for target in targets for alignment in alignments),
        *(layers.resize_nearest(x, **target, **alignment) for target in targets for alignment in alignments[:2]),
    ]


@case(x=floats(1, 2, (4, 6), 5), volume=floats(1, 2, 3, (4, 2), 3))
def resizing_otherwise(x, volume):
    def resize(method, tensor, **attrs):
        return raw_op(method + "_interp", {"X": tensor}, dict(attrs, interp_method=method), {"Out": "float32"})

    return [
        resize("bicubic", x, scale=1.5, align_corners=False),
        layers.resize_trilinear(volume, [4, 5, 2]),
    ]


@case(x=floats(2, 8, 4, 6), theta=floats(2, 2, 3, low=-1, high=1))
def rearranging(x, theta):
    return [
        layers.space_to_depth(x, 2),
        layers.shuffle_channel(x, 2),
        layers.pixel_shuffle(x, 2),
        layers.temporal_shift(x, 2),
        layers.grid_sampler(x, layers.affine_grid(theta, [2, 8, 4, 6])),
    ]


@case(ids=ints((6, 4), 1, high=5), x=floats((6, 4), 5), one=floats(1, 5))
def embeddings_and_losses(ids, x, one):
    chances = layers.softmax(x)
    return [
        layers.embedding(ids, [5, 3], is_sparse=True, padding_idx=2),
        layers.cos_sim(x, one),
        layers.cos_sim(x, chances),
        layers.cross_entropy(chances, ids, ignore_index=1),
        layers.cross_entropy(chances, chances, soft_label=True),
        layers.softmax_with_cross_entropy(x, ids),
        layers.sigmoid_cross_entropy_with_logits(x, layers.round(chances * 3), ignore_index=2, normalize=True),
        layers.smooth_l1(x, chances, sigma=0.8),
        layers.smooth_l1(x, chances, chances, x),
        layers.label_smooth(chances, weight(1, 5)),
        layers.data_norm(x),
    ]
