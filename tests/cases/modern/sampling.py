import numpy as np
import paddle.nn.functional as F

from tests.harness import case, floats, given

SETTINGS = [
    {"mode": mode, "padding_mode": padding, "align_corners": corners}
    for mode in ("bilinear", "nearest")
    for padding in ("zeros", "border", "reflection")
    for corners in (True, False)
]


@case(x=floats((2, 1), 3, (5, 4), (6, 7)), grid=floats((2, 1), (3, 2), (4, 5), 2, low=-2.5, high=2.5))
def images(x, grid):
    return [F.grid_sample(x, grid, **settings) for settings in SETTINGS]


@case(x=floats((2, 1), 2, 3, (4, 3), 5), grid=floats((2, 1), 2, (3, 2), 2, 3, low=-1.5, high=1.5))
def volumes(x, grid):
    return [F.grid_sample(x, grid, **settings) for settings in SETTINGS if settings["mode"] == "bilinear"]


@case(x=floats((2, 1), 2, 3, (4, 3), 5), grid=floats((2, 1), 2, (3, 2), 2, 3, low=-1.5, high=1.5), only="3")
def nearest_in_volumes(x, grid):
    return [F.grid_sample(x, grid, **settings) for settings in SETTINGS if settings["mode"] == "nearest"]


@case(
    x=floats(1, 1, 1, 5), grid=given(np.stack([np.arange(-6, 7) / 4, np.zeros(13)], -1).reshape(1, 1, 13, 2).tolist())
)
def halfway_points(x, grid):
    return [F.grid_sample(x, grid, **settings) for settings in SETTINGS]


@case(theta=floats(2, 2, 3), solid=floats(2, 3, 4), size=given([2, 1, 3, 4], [2, 1, 5, 2], dtype="int32"))
def affine(theta, solid, size):
    targets = ((theta, [2, 3, 4, 5]), (theta, size), (solid, [2, 1, 2, 3, 4]))
    return [F.affine_grid(*target, align_corners=corners) for target in targets for corners in (True, False)]
