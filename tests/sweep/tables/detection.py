"""The operators of detectors."""

from functools import partial

import numpy as np

from tests import sweep
from tests.sweep import FLOATS, PaddleBug, each, exact, index, tensor
from tests.sweep.tables._bugs import NAN_IN_MAXIMUM

call = partial(sweep.call, dtypes=FLOATS)

EITHER = each(False, True)
MAP = tensor(2, 8, "h+1", "w+1")
FINITE_MAP = tensor(2, 8, "h+1", "w+1", plain=True)
COUNTS = exact([4, 2], "int32")

NO_SAMPLE = PaddleBug(
    "roi_align divides 0 by 0 for an aligned region without area",
    lambda run: (
        run.keywords["aligned"] and run.arguments[5] < 0 and (run.arrays[1][:, 2:] <= run.arrays[1][:, :2]).any()
    ),
)
FIRST_PIXEL = PaddleBug(
    "roi_align reads the map's first pixel, with a weight of 0, for a sample outside the map",
    lambda run: not np.isfinite(run.arrays[0][:, :, 0, 0]).all(),
    spoils=lambda ours, paddles: np.isnan(paddles),
)


def plain(*sizes, **bounds):
    return tensor(*sizes, plain=True, **bounds)


def boxes(*sizes, high=8):
    """Corners in order. Ties leave some boxes without area."""

    def in_order(values):
        return np.concatenate(
            [np.minimum(values[..., :2], values[..., 2:]), np.maximum(values[..., :2], values[..., 2:])], -1
        )

    return plain(*sizes, 4, low=-1, high=high, then=in_order)


def scores(*sizes):
    """No two are equal, so that their order is decided."""

    def ranks(values):
        return (np.argsort(values, axis=None, kind="stable").reshape(values.shape) + 1) / (values.size + 1)

    return plain(*sizes, then=ranks)


CALLS = [
    call(
        "vision.roi_align",
        MAP,
        boxes(6),
        COUNTS,
        (2, 3),
        each(1.0, 0.5),
        each(-1, 2),
        aligned=EITHER,
        bugs=[NO_SAMPLE, FIRST_PIXEL],
    ),
    call(
        "vision.roi_align",
        MAP,
        plain(6, 4, low=-3, high=8),
        COUNTS,
        2,
        1.0,
        each(-1, 2),
        aligned=EITHER,
        bugs=[NO_SAMPLE, FIRST_PIXEL],
    ),
    call("vision.roi_pool", tensor(1, 2, 4, 4), boxes(3, high=5), exact([3], "int32"), 2, bugs=[NAN_IN_MAXIMUM]),
    call(
        "vision.roi_pool vision.psroi_pool", FINITE_MAP, each(boxes(6), plain(6, 4, high=8)), COUNTS, 2, each(1.0, 0.5)
    ),
    call("vision.psroi_pool", tensor(1, 8, 4, 4), boxes(3, high=5), exact([3], "int32"), 2, dtypes=FLOATS),
    call("vision.nms", each(boxes("n"), plain("n", 4)), each(0.3, 0.0, 1.0), each(None, scores("n"))),
    call("vision.nms", boxes(6), 0.3, scores(6), index(6, high=2), [0, 1], each(None, 2)),
    call(
        "vision.matrix_nms",
        boxes("n", "m"),
        scores("n", 3, "m"),
        0.2,
        each(0.0, 0.4),
        each(-1, 2),
        4,
        use_gaussian=EITHER,
        normalized=EITHER,
        return_index=True,
    ),
    call("vision.box_coder", boxes("n"), each(None, [0.1, 0.1, 0.2, 0.2]), boxes("m"), box_normalized=EITHER),
    call("vision.box_coder", boxes("n"), plain("n", 4), tensor("n", "n", 4), "decode_center_size", EITHER, each(0, 1)),
    call(
        "vision.prior_box",
        plain(1, 2, "h", "w"),
        plain(1, 3, "4*h", "5*w"),
        [2.0, 4.0],
        each(None, [5.0, 9.0]),
        [1.0, 2.0],
        flip=True,
        clip=EITHER,
        min_max_aspect_ratios_order=EITHER,
    ),
    call(
        "vision.yolo_box",
        tensor("n", 14, "h", "w", low=-5, high=5),
        index("n", 2, low=4, high=9, dtype="int32"),
        [1, 2, 3, 2],
        2,
        each(0.0, 0.5),
        8,
        clip_bbox=EITHER,
        scale_x_y=each(1.0, 1.2),
    ),
    call("vision.yolo_box", tensor(1, 16, 2, 3), exact([[6, 9]], "int32"), [1, 2, 3, 2], 2, 0.3, 8, iou_aware=True),
    call(
        "vision.yolo_loss", plain(1, 7, 2, 2), boxes(1, 2), index(1, 2, high=2, dtype="int32"), [1, 2], [0], 2, 0.7, 8
    ),
    call(
        "vision.deform_conv2d",
        tensor("n", 4, "h+2", "w+2"),
        tensor("n", 8, "h+1", "w+1"),
        plain(2, 4, 2, 2),
        mask=each(None, plain("n", 4, "h+1", "w+1")),
    ),
    call("vision.deform_conv2d", tensor(1, 1, 7, 11), plain(1, 2, 9, 13, then=np.round), plain(1, 1, 1, 1), padding=1),
    call("vision.deform_conv2d", tensor(1, 4, 5, 5), plain(1, 16, 3, 3), plain(2, 2, 2, 2), plain(2), 2, 1, 2, 2, 2),
    call("vision.distribute_fpn_proposals", each(boxes(6), plain(6, 4)), 2, 5, 4, 2, EITHER, COUNTS),
    call(
        "vision.generate_proposals",
        scores("n+1", 2, "h+1", 2),
        plain("n+1", 8, "h+1", 2, low=-1, high=1),
        plain("n+1", 2, low=5, high=9),
        boxes("h+1", 2, 2),
        plain("h+1", 2, 2, 4, low=0, high=1),
        each(6000, 5),
        each(1000, 2),
        eta=each(1.0, 0.7),
        pixel_offset=EITHER,
        return_rois_num=True,
    ),
]
