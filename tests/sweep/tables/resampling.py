"""Interpolation, sampling at a grid, and padding."""

from functools import partial

import numpy as np

from tests.sweep import FLOATS, PaddleBug, call, each, exact, tensor
from tests.sweep.tables._bugs import holds

LINE, IMAGE, VOLUME = tensor("n", 2, "w+1"), tensor("n", 2, "h+1", "w+1"), tensor(1, 2, "d+1", "h+1", 3)
EITHER = each(False, True)
SIZES, SCALES = each([1, 1], [3, 7], [6, 2]), each(2, 0.5, [1.7, 1.0])
PAD_MODES = each("constant", "reflect", "replicate", "circular")
GRID_PADDING = each("zeros", "border", "reflection")

WEIGHT_OF_ZERO = PaddleBug(
    "interpolation gives NaN beside an infinity or NaN that has a weight of 0",
    holds(lambda values: ~np.isfinite(values)),
    spoils=lambda ours, paddles: np.isnan(paddles),
)


def rounds_a_whole_place(run):
    """Whether a new pixel's centre lies on an old one's, at a ratio that a float does not hold."""
    x, sizes = run.arrays[0], run.keywords["size"]
    if run.keywords["align_corners"] or run.keywords.get("align_mode") or np.isfinite(x).all():
        return False
    return any(
        ((2 * place + 1) * old - new) % (2 * new) == 0 and float(np.float32(old / new)) != old / new
        for old, new in zip(x.shape[2:], sizes, strict=True)
        for place in range(new)
    )


ROUNDED_PLACE = PaddleBug(
    "rounding decides which neighbour of a whole place is read, with a weight of about 0 that lets NaN through",
    rounds_a_whole_place,
    spoils=lambda ours, paddles: ~np.isfinite(ours) | ~np.isfinite(paddles),
)
STALE_SHAPE = PaddleBug("resizing an empty batch to a size in a tensor gives a stale shape", lambda run: run.is_empty)
WHOLE_WEIGHTS = PaddleBug(
    "linear interpolation of uint8 cuts its weights to integers", lambda run: run.dtype == "uint8"
)
LONE_CORNER = PaddleBug(
    "affine_grid with align_corners gives NaN for a size of 1",
    lambda run: run.keywords["align_corners"] and 1 in run.arguments[1][2:],
)

blend = partial(call, dtypes=FLOATS, bugs=[WEIGHT_OF_ZERO])
blend_to_size = partial(blend, bugs=[WEIGHT_OF_ZERO, ROUNDED_PLACE])


def grid(*sizes):
    return tensor(*sizes, low=-1.6, high=1.6, plain=True)


CALLS = [
    call("F.interpolate", IMAGE, size=SIZES),
    call("F.interpolate", IMAGE, scale_factor=SCALES),
    call("F.interpolate", VOLUME, scale_factor=each(2, 1.5)),
    blend_to_size("F.interpolate", IMAGE, size=SIZES, mode=each("bilinear", "bicubic"), align_corners=EITHER),
    blend("F.interpolate", IMAGE, scale_factor=SCALES, mode=each("bilinear", "bicubic"), align_corners=EITHER),
    blend("F.interpolate", IMAGE, scale_factor=SCALES, mode="bilinear", align_mode=1),
    blend("F.interpolate", IMAGE, scale_factor=1.7, mode="bilinear", recompute_scale_factor=True),
    call("F.interpolate", IMAGE, size=SIZES, mode=each("bilinear", "bicubic"), antialias=True, dtypes=FLOATS),
    call("F.interpolate", IMAGE, size=[2, 3], mode="area", dtypes=FLOATS),
    call(
        "F.interpolate",
        IMAGE,
        size=exact([5, 2], "int32"),
        mode=each("nearest", "bilinear"),
        dtypes=FLOATS,
        bugs=[STALE_SHAPE, WEIGHT_OF_ZERO],
    ),
    call("F.interpolate", IMAGE, scale_factor=2, mode="bilinear", dtypes=["uint8"]),
    call("F.interpolate", LINE, scale_factor=2, mode="linear", dtypes=["uint8"], bugs=[WHOLE_WEIGHTS]),
    blend_to_size(
        "F.interpolate", LINE, size=each([1], [7]), mode="linear", align_corners=EITHER, align_mode=each(0, 1)
    ),
    blend("F.interpolate", VOLUME, size=each([1, 2, 5], [4, 4, 3]), mode="trilinear", align_corners=EITHER),
    blend(
        "F.upsample",
        tensor("n", "h+1", "w+1", 2),
        scale_factor=each(2, 1.5),
        mode=each("nearest", "bilinear", "bicubic"),
        data_format="NHWC",
    ),
    call(
        "F.affine_grid",
        tensor(2, 2, 3),
        each([2, 1, 3, 4], [2, 1, 1, 1]),
        align_corners=EITHER,
        dtypes=FLOATS,
        bugs=[LONE_CORNER],
    ),
    call("F.affine_grid", tensor(2, 3, 4), [2, 1, 2, 4, 3], align_corners=EITHER, dtypes=FLOATS, bugs=[LONE_CORNER]),
    blend(
        "F.grid_sample",
        IMAGE,
        grid("n", "k", 3, 2),
        mode=each("bilinear", "nearest"),
        padding_mode=GRID_PADDING,
        align_corners=EITHER,
        dtypes=FLOATS,
    ),
    call(
        "F.grid_sample",
        VOLUME,
        grid(1, "k", 2, 2, 3),
        mode=each("bilinear", "nearest"),
        padding_mode=GRID_PADDING,
        align_corners=EITHER,
        dtypes=FLOATS,
    ),
    call("F.pad", tensor("n", "m"), each([1, 0, 0, 2], [0, 0, 0, 0], [1, 2]), value=each(0.0, 2.5)),
    call("F.pad", tensor("n", "m"), [1, 0, 0, 2], pad_from_left_axis=False, dtypes=FLOATS),
    call("F.pad", LINE, each([1, 2], [0, 5], [-1, 1]), mode=PAD_MODES, data_format="NCL"),
    call("F.pad", IMAGE, each([1, 0, 2, 1], exact([0, 2, 1, 0], "int32")), mode=PAD_MODES, value=-1.5),
    call("F.pad", VOLUME, [1, 0, 0, 1, 2, 0], mode=PAD_MODES, data_format=each("NCDHW", "NDHWC"), dtypes=FLOATS),
    call("F.zeropad2d", IMAGE, [1, 0, 2, 1], data_format=each("NCHW", "NHWC")),
]
