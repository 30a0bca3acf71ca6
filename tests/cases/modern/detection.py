"""Detection operators, alone and as the heads of detectors."""

import numpy as np
import paddle
from paddle import nn
from paddle.vision import ops

from tests.cases.boxes import boxes, counts, scores
from tests.harness import case, constant, floats, given, ragged, raw_op, weight

NMS = {
    "score_threshold": 0.3,
    "nms_top_k": -1,
    "keep_top_k": -1,
    "nms_threshold": 0.4,
    "normalized": True,
    "nms_eta": 1.0,
    "background_label": -1,
}
VARIANTS = [
    {},
    {"nms_top_k": 5, "keep_top_k": 7, "background_label": 1},
    {"normalized": False, "keep_top_k": 4, "background_label": 0},
    {"nms_eta": 0.8, "nms_threshold": 0.9, "nms_top_k": 9},
    {"score_threshold": 2.0, "keep_top_k": 3},
]


def multiclass_nms(bboxes, confidences, rois_num=None, **changes):
    attrs = {**NMS, **changes}
    if paddle.framework.in_pir_mode():
        return list(paddle._C_ops.multiclass_nms3(bboxes, confidences, rois_num, *attrs.values()))
    inputs = {"BBoxes": bboxes, "Scores": confidences, "RoisNum": rois_num}
    return raw_op("multiclass_nms3", inputs, attrs, {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"})


def each_variant(*inputs):
    return [result for changes in VARIANTS for result in multiclass_nms(*inputs, **changes)]


@case(b=boxes((1, 12), (3, 20), extent=40), s=scores((1, 3, 12), (3, 3, 20), tied=True, blank=1))
def nms_of_shared_boxes(b, s):
    return each_variant(b, s)


@case(b=boxes((1, 30), (3, 50), (1, 4)), s=scores((1, 9, 30), (3, 9, 50), (1, 9, 4), blank=0))
def nms_of_many_classes(b, s):
    """On a shortlist. In the second, one class leads and its boxes suppress each other, so the list is too short."""
    crowded = {"keep_top_k": 3, "nms_threshold": 0.01, "score_threshold": 0.2}
    first_class = paddle.concat([s[:, :1], s[:, 1:] * 0.3], 1)
    return multiclass_nms(b, s, keep_top_k=2, background_label=0) + multiclass_nms(b, first_class, **crowded)


@case(b=boxes((2, 30), (1, 40), extent=3, odd=True), s=scores((2, 2, 30), (1, 2, 40)))
def nms_of_odd_boxes(b, s):
    return multiclass_nms(b, s, nms_top_k=20) + multiclass_nms(b, s, normalized=False, nms_threshold=0.1)


@case(b=boxes((12, 3), (20, 3), extent=40), s=scores((12, 3), (20, 3), tied=True), n=counts([12], [9, 0, 11]))
def nms_of_boxes_by_class(b, s, n):
    return each_variant(b, s, n)


@case(b=boxes((2, 6), (2, 0)), s=scores((2, 3, 6), (2, 3, 0)), only="3")
def nms_of_no_boxes(b, s):
    on_a_shortlist = multiclass_nms(b, paddle.concat([s] * 4, 1), keep_top_k=2)
    return [*multiclass_nms(b, s), *on_a_shortlist, *ops.matrix_nms(b, s, 0.1, 0.2, 4, 4, return_index=True)]


def rotated_boxes(seed, *shape):
    """Every third is upright and on a grid, so that edges coincide. Some run clockwise, and one has no area."""
    random = np.random.RandomState(seed)
    centres = random.uniform(100, 130, (*shape, 1)) + 1j * random.uniform(100, 130, (*shape, 1))
    reaches = random.uniform(3, 15, (2, *shape, 1))
    turns = np.exp(1j * random.uniform(0, np.pi, (*shape, 1)))
    turns[:, ::3], reaches[:, :, ::3], centres[:, ::3] = 1, 7, np.round(centres[:, ::3] / 7) * 7
    reaches[0, :, ::2] *= -1
    reaches[0, :, 3] = 0
    corners = centres + turns * (reaches[0] * [1, 1, -1, -1] + 1j * reaches[1] * [1, -1, -1, 1])
    return np.stack([corners.real, corners.imag], -1).reshape(*shape, 8).astype("float32")


@case(b=given(rotated_boxes(0, 1, 30), rotated_boxes(1, 3, 50)), s=scores((1, 3, 30), (3, 3, 50), blank=1))
def nms_of_rotated_boxes(b, s):
    return multiclass_nms(b, s, nms_threshold=0.0) + multiclass_nms(b, s, **VARIANTS[1], nms_eta=0.9, nms_threshold=0.6)


@case(b=floats((1, 2), (40, 25), 8), radii=floats((1, 2), (40, 25), 8, 1, low=0.2), s=scores((1, 2, 40), (2, 2, 25)))
def nms_of_tangled_and_hollow_polygons(b, radii, s):
    angles = np.arange(8) * np.pi / 4
    stars = radii * constant(np.stack([np.cos(angles), np.sin(angles)], 1), "float32")
    return multiclass_nms(b, s, nms_threshold=0.15) + multiclass_nms(stars.flatten(2), s)


@case(b=boxes((1, 90), (3, 20), extent=40), s=scores((1, 3, 90), (3, 3, 20), blank=0))
def matrix_nms(b, s):
    return [
        *ops.matrix_nms(b, s, 0.1, 0.2, -1, -1, background_label=-1, return_index=True),
        *ops.matrix_nms(b, s, 0.2, 0.1, 8, 10, True, 1.5, normalized=False, return_index=True),
        *ops.matrix_nms(b, s, 2.0, 0.0, 8, 10, return_index=True),
    ]


@case(b=boxes((20,), (40,), odd=True))
def plain_nms(b):
    return ops.nms(b, 0.3), ops.nms(b, 0.0)


@case(x=floats((1, 2), 16, (3, 4), (5, 2)), size=counts([[90, 160]], [[128, 64], [100, 75]]))
def yolo_box(x, size):
    anchors = [10, 13, 33, 23]
    return [
        *ops.yolo_box(x, size, anchors, 3, 0.3, 32),
        *ops.yolo_box(x, size, anchors, 2, 0.4, 16, False, scale_x_y=1.05, iou_aware=True, iou_aware_factor=0.4),
    ]


@case(x=floats(1, 2, (3, 2), (4, 5)), image=floats(1, 1, (24, 17), (32, 40)))
def prior_box(x, image):
    return [
        *ops.prior_box(x, image, [4.0, 8.0], [9.0, 12.0], [2.0, 1.0, 0.5], flip=True, clip=True),
        *ops.prior_box(x, image, [4.0], [9.0], [3.0], steps=[6.0, 7.0], offset=0.3, min_max_aspect_ratios_order=True),
    ]


@case(priors=boxes((4,), (2,), extent=9), targets=boxes((3,), (5,), extent=9), codes=floats((4, 2), (4, 2), 4))
def box_coder(priors, targets, codes):
    spread = priors * 0.02 + 0.1
    return [
        ops.box_coder(priors, spread, targets, "encode_center_size", False),
        ops.box_coder(priors, [0.1, 0.1, 0.2, 0.2], targets, "encode_center_size"),
        ops.box_coder(priors, spread, codes, "decode_center_size", False, axis=1),
        ops.box_coder(priors, [0.1, 0.2, 0.3, 0.4], codes, "decode_center_size"),
    ]


@case(x=floats((1, 3), 2, (9, 6), (8, 11)), rois=boxes((4,), (9,), extent=22), n=counts([4], [5, 0, 4]))
def roi_align(x, rois, n):
    return [
        ops.roi_align(x, rois, n, (2, 3), scale, samples, aligned)
        for scale, samples in ((0.5, -1), (0.08, -1), (0.5, 2), (0.08, 3))
        for aligned in (True, False)
    ]


@case(x=floats((1, 3), 12, (9, 6), (8, 11)), rois=boxes((4,), (9,), extent=22), n=counts([4], [5, 0, 4]))
def roi_pool(x, rois, n):
    return ops.roi_pool(x, rois, n, (2, 3), 0.5)


@case(x=floats((1, 3), 12, (9, 6), (8, 11)), rois=boxes((4,), (9,), extent=22), n=counts([4], [5, 0, 4]), only="3")
def psroi_pool(x, rois, n):
    return ops.psroi_pool(x, rois, n, (2, 2), 0.5)


@case(x=floats(2, 2, 5, 6), rois=boxes((0,), (2,), extent=5), n=counts([0, 0], [0, 2]))
def no_regions(x, rois, n):
    return ops.roi_align(x, rois, n, 2)


@case(
    s=scores((1, 2, 3, 4), (3, 2, 4, 5)),
    deltas=floats((1, 3), 8, (3, 4), (4, 5), low=-1, high=1),
    size=given(np.float32([[30, 40]]), np.float32([[40, 32], [1, 1], [25, 38]])),
    anchors=boxes((3, 4, 2), (4, 5, 2), extent=40),
)
def generate_proposals(s, deltas, size, anchors):
    settings = [(15, 6, 0.5, 3.0, 1.0, False), (-1, 50, 0.7, 2.0, 1.0, True), (20, 9, 0.9, 0.0, 0.8, True)]
    inputs = (s, deltas, size, anchors, anchors * 0.01 + 0.4)
    return [result for each in settings for result in ops.generate_proposals(*inputs, *each, return_rois_num=True)]


@case(rois=boxes((6,), (14,), extent=90), n=counts([6], [5, 1, 8]))
def distribute_fpn_proposals(rois, n):
    levels, restore, numbers = ops.distribute_fpn_proposals(rois, 2, 5, 4, 40, pixel_offset=True, rois_num=n)
    return [*levels, restore, *numbers]


@case(
    a=boxes((4,), (7,)),
    b=boxes((3,), (5,)),
    s=scores((4, 1), (7, 1)),
    t=floats((3, 5), 1),
    m=counts([4], [3, 4]),
    n=counts([3], [4, 1]),
)
def collect_fpn_proposals(a, b, s, t, m, n):
    if paddle.framework.in_pir_mode():
        return paddle._C_ops.collect_fpn_proposals([a, b], [s, t], [m, n], 8)
    inputs = {"MultiLevelRois": [a, b], "MultiLevelScores": [s, t], "MultiLevelRoIsNum": [m, n]}
    return raw_op("collect_fpn_proposals", inputs, {"post_nms_topN": 8}, {"FpnRois": "float32", "RoisNum": "int32"})


@case(x=floats((1, 2), 4, (7, 6), (6, 9)))
def deformable_conv(x):
    geometry = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
    shifts, mask = nn.Conv2D(4, 24, (3, 2), **geometry)(x) * 2, nn.Conv2D(4, 12, (3, 2), **geometry)(x)
    return [
        ops.deform_conv2d(x, shifts, weight(6, 2, 3, 2), deformable_groups=2, groups=2, mask=mask, **geometry),
        ops.deform_conv2d(x, shifts[:, :12], weight(3, 4, 3, 2), weight(3), **geometry),
    ]


@case(x=floats((1, 2), 3, (32, 48), (48, 32)), size=counts([[60, 90]], [[96, 64], [70, 50]]))
def pp_yolo_head(x, size):
    found = []
    for stride in (16, 8):
        entries = nn.Conv2D(3, 18, 3, stride, 1)(x)
        found.append(ops.yolo_box(entries, size, [10, 13, 23, 20], 3, 0.2, stride, scale_x_y=1.05, iou_aware=True))
    b, s = (paddle.concat(list(parts), 1) for parts in zip(*found, strict=True))
    s = s.transpose([0, 2, 1])
    return [
        *multiclass_nms(b, s, score_threshold=0.05, nms_top_k=30, keep_top_k=20, normalized=False),
        *ops.matrix_nms(b, s, 0.05, 0.05, -1, 20, background_label=-1, normalized=False)[:2],
    ]


@case(
    x=floats((1, 2), 4, (4, 5), (6, 4)),
    size=given(np.float32([[32, 48]]), np.float32([[40, 32], [36, 30]])),
    anchors=boxes((4, 6, 2), (5, 4, 2), extent=36),
)
def mask_rcnn_head(x, size, anchors):
    inputs = (nn.functional.sigmoid(nn.Conv2D(4, 2, 1)(x)), nn.Conv2D(4, 8, 1)(x) * 0.2, size, anchors, anchors * 0 + 1)
    rois, _, n = ops.generate_proposals(*inputs, 30, 10, 0.7, return_rois_num=True)
    levels, restore, numbers = ops.distribute_fpn_proposals(rois, 2, 4, 3, 12, rois_num=n)
    pooled = [ops.roi_align(x, each, m, 2, 1 / 8, 0) for each, m in zip(levels, numbers, strict=True)]
    features = paddle.gather(paddle.concat(pooled), restore.flatten()).reshape([-1, 16])
    codes = paddle.matmul(features, weight(16, 12)).reshape([-1, 3, 4])
    b = ops.box_coder(rois, [0.1, 0.1, 0.2, 0.2], codes, "decode_center_size", axis=1)
    found, _, kept = multiclass_nms(b, nn.functional.softmax(paddle.matmul(features, weight(16, 3))), n, keep_top_k=6)
    return found, kept, nn.Conv2DTranspose(4, 2, 2, 2)(ops.roi_align(x, found[:, 2:], kept, 3, 1 / 8, 2))


@case(b=ragged([5, 7], [9], of=boxes((12, 2), (9, 2))), s=scores((12, 2), (9, 2)), only="2.6")
def nms_of_sequences(b, s):
    inputs = {"BBoxes": b, "Scores": s}
    return raw_op("multiclass_nms2", inputs, NMS, {"Out": "float32", "Index": "int32"})
