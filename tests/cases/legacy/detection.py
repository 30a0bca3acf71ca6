"""Fluid's detection operators, alone and as the heads of detectors."""

import numpy as np
from paddle.fluid import layers

from tests.cases.boxes import boxes, counts, scores
from tests.harness import case, constant, floats, given, ragged, raw_op

INFO = given(np.float32([[32, 48, 1.5]]), np.float32([[40, 32, 0.8], [36, 30, 1.0]]))
NMS = {"score_threshold": 0.3, "nms_top_k": 8, "keep_top_k": 6}


def with_index(b, s, **changes):
    outputs = {"Out": "float32", "Index": "int32"}
    return raw_op("multiclass_nms2", {"BBoxes": b, "Scores": s}, dict(NMS, **changes), outputs)


@case(b=boxes((1, 12), (3, 20), extent=40), s=scores((1, 3, 12), (3, 3, 20), tied=True, blank=1))
def multiclass_nms(b, s):
    return [
        layers.multiclass_nms(b, s, 0.2, -1, -1, 0.9, False, 0.7, -1),
        layers.multiclass_nms(b, s, 2.0, 5, 5),
        *with_index(b, s),
        *with_index(b, s, score_threshold=2.0),
    ]


@case(b=ragged([5, 1, 6], [9], of=boxes((12, 3), (9, 3))), s=scores((12, 3), (9, 3)))
def nms_of_sequences(b, s):
    return [layers.multiclass_nms(b, s, 0.2, -1, 5), *with_index(b, s)]


@case(b=boxes((1, 12), (3, 20), extent=40), s=scores((1, 3, 12), (3, 3, 20), blank=1))
def matrix_nms(b, s):
    return [*layers.matrix_nms(b, s, 0.1, 0.2, 9, 7, return_index=True), layers.matrix_nms(b, s, 2.0, 0.2, 9, 7)]


@case(x=floats((1, 2), 16, (3, 4), (3, 2)), size=counts([[90, 160]], [[128, 64], [100, 75]]))
def yolo_v3_head(x, size):
    b, s = layers.yolo_box(x, size, [10, 13, 33, 23], 3, 0.3, 32)
    return b, s, layers.multiclass_nms(b, layers.transpose(s, [0, 2, 1]), 0.1, 10, 8, 0.45, False, 1.0, -1)


@case(x=floats(1, 2, (3, 2), (4, 5)), image=floats(1, 1, (24, 17), (32, 40)))
def priors(x, image):
    return [
        *layers.density_prior_box(x, image, [2, 1], [6.0, 14.0], [1.0, 2.0]),
        *layers.density_prior_box(x, image, [3], [8.0], [1.0], clip=True, steps=[7.0, 8.0], flatten_to_2d=True),
        *layers.anchor_generator(x, [16.0, 40.0], [0.5, 1.0, 2.0], stride=[8.0, 12.0], offset=0.3),
        layers.polygon_box_transform(x),
    ]


@case(image=floats((1, 2), 3, 24, 24))
def ssd_head(image):
    maps = [layers.conv2d(image, 4, 3, stride, 1) for stride in (6, 12)]
    sizes = {"min_sizes": [6.0, 12.0], "max_sizes": [12.0, 20.0]}
    codes, logits, anchors, spread = layers.multi_box_head(maps, image, 24, 3, [[2.0], [2.0, 3.0]], **sizes)
    return layers.detection_output(codes, logits, anchors, spread, nms_top_k=20, keep_top_k=12)


@case(a=ragged([5], [2, 4], of=boxes((5,), (6,), extent=50)), b=boxes((3,), (2,), extent=50), info=INFO)
def compared_and_clipped(a, b, info):
    return [
        layers.iou_similarity(a, b),
        layers.iou_similarity(a, b, box_normalized=False),
        layers.box_clip(a, info),
        layers.box_coder(b, [0.1, 0.1, 0.2, 0.2], a),
    ]


@case(x=floats((1, 3), 12, (9, 6), (8, 11)), rois=ragged([4], [5, 0, 4], of=boxes((4,), (9,), extent=22)))
def regions(x, rois):
    return [
        layers.roi_align(x, rois, 2, 3, 0.5),
        layers.roi_align(x, rois, 2, 2, 0.1, 2),
        layers.roi_pool(x, rois, 2, 3, 0.5),
        layers.psroi_pool(x, rois, 2, 0.5, 2, 3),
    ]


@case(x=floats((1, 2), 4, (7, 6), (6, 9)))
def deformable_conv(x):
    shifts, mask = layers.conv2d(x, 18, 3, 2, 1), layers.conv2d(x, 9, 3, 2, 1)
    options = {"stride": 2, "padding": 1, "groups": 1, "deformable_groups": 1, "im2col_step": 1}
    return [
        layers.deformable_conv(x, shifts, mask, 3, 3, **options),
        layers.deformable_conv(x, shifts, None, 3, 3, modulated=False, **options),
    ]


def proposals(x, info, stride, min_size=2.0):
    anchors = layers.anchor_generator(x, [stride * 1.5], [0.5, 2.0], [1.0] * 4, [float(stride)] * 2)
    objectness, deltas = layers.conv2d(x, 2, 1, act="sigmoid"), layers.conv2d(x, 8, 1) * 0.2
    return layers.generate_proposals(objectness, deltas, info, *anchors, 30, 8, 0.7, min_size)[:2]


@case(x=floats((1, 2), 4, (4, 5), (6, 4)), info=INFO)
def no_proposals(x, info):
    return proposals(x, info, 8, min_size=500.0)


@case(x=floats((1, 2), 4, (4, 5), (6, 4)), info=INFO)
def faster_rcnn_head(x, info):
    fine, coarse = proposals(x, info, 8), proposals(layers.pool2d(x, 2, "avg", 2), info, 16)
    rois = layers.collect_fpn_proposals([fine[0], coarse[0]], [fine[1], coarse[1]], 2, 3, 20)
    levels, restore = layers.distribute_fpn_proposals(rois, 2, 3, 3, 14)
    pooled = layers.concat([layers.roi_align(x, each, 2, 2, 1 / 8, 2) for each in levels])
    features = layers.lod_reset(layers.gather(pooled, restore), rois)
    codes = layers.reshape(layers.fc(features, 12), [-1, 3, 4])
    scale = layers.sequence_expand(layers.slice(info, [1], [2], [3]), rois)
    b = layers.box_coder(rois / scale, [0.1, 0.1, 0.2, 0.2], codes, "decode_center_size", False, axis=1)
    found = layers.multiclass_nms(
        layers.box_clip(b, info), layers.fc(features, 3, act="softmax"), 0.05, -1, 9, 0.5, False
    )
    return [*fine, rois, *levels, restore, found]


@case(x=floats((1, 2), 4, (4, 5), (6, 4)), info=INFO)
def retinanet_head(x, info):
    codes, confidences, anchors = [], [], []
    for stride, level in ((8.0, x), (16.0, layers.pool2d(x, 2, "avg", 2))):
        for results, size, act in ((codes, 4, "tanh"), (confidences, 3, "sigmoid")):
            entries = layers.transpose(layers.conv2d(level, 2 * size, 1, act=act), [0, 2, 3, 1])
            results.append(layers.reshape(entries, [0, -1, size]))
        cells = layers.anchor_generator(level, [stride * 2], [0.5, 2.0], stride=[stride] * 2)[0]
        anchors.append(layers.reshape(cells, [-1, 4]))
    return layers.retinanet_detection_output(codes, confidences, anchors, info, 0.6, 30, 25, 0.4)


@case(rois=ragged([4], [2, 3], of=boxes((4,), (5,), extent=30)), codes=floats((4, 5), 12), s=scores((4, 3), (5, 3)))
def cascade_step(rois, codes, s):
    return layers.box_decoder_and_assign(rois, constant([0.1, 0.1, 0.5, 0.6]), codes, s, 0.7)


@case(
    x=floats((1, 2, 1), 2, 6, 6),
    b=boxes((1, 9), (2, 9), (1, 9), extent=20),
    s=scores((1, 3, 9), (2, 3, 9), (1, 3, 9), blank=0),
)
def mask_rcnn_head(x, b, s):
    found = layers.multiclass_nms(b, s, 0.3, -1, 4, 0.5, False)
    x = layers.tanh(x)
    masks = layers.create_global_var([1], 0.0, "float32")
    size = layers.reshape(layers.reduce_prod(layers.shape(found)), [1, 1])
    with layers.Switch() as switch:
        with switch.case(layers.less_than(size, layers.fill_constant([1, 1], "int32", 6))):
            layers.assign(layers.fill_constant([1, 1, 1, 1], "float32", -1), masks)
        with switch.default():
            pooled = layers.roi_align(x, layers.slice(found, [1], [2], [6]), 3, 3, 0.25, 2)
            layers.assign(layers.conv2d_transpose(pooled, 2, filter_size=2, stride=2, act="sigmoid"), masks)
    return found, masks, x  # Fluid saves no feed for what only an inner block reads


@case(x=floats((1, 2), 2, 6, 6), b=boxes((1, 9), (2, 9), extent=20), s=scores((1, 3, 9), (2, 3, 9)))
def masks_of_another_rank_than_their_stand_in(x, b, s):
    found, x = layers.multiclass_nms(b, s, 0.3, -1, 4, 0.5, False), layers.tanh(x)
    masks = layers.create_global_var([1], 0.0, "float32")
    with layers.Switch() as switch:
        with switch.case(layers.reduce_prod(layers.shape(found)) < 6):
            layers.assign(found, masks)
        with switch.default():
            pooled = layers.roi_align(x, layers.slice(found, [1], [2], [6]), 3, 3, 0.25, 2)
            layers.assign(layers.lod_reset(layers.sigmoid(pooled), found), masks)
    return found, masks, x
