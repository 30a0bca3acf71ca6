"""Where one release of Paddle computes something else than the one before, from the same file.

A maker asks `scope.follows(CHANGE)`. Validation reads the same entries, to say when a Paddle is no fair judge.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from fluid.dtypes import TYPE_NUMBERS
from fluid.program import Operator, Release


class Change(NamedTuple):
    since: Release
    what: str  # a clause, for messages
    operators: tuple[str, ...] = ()  # those whose values it changes; none if it changes only shapes or offsets
    applies: Callable[[Operator], bool] = lambda operator: True
    only_floats: bool = False


def _has_unusual_constants(operator: Operator) -> bool:
    usual = {"threshold": 6, "scale": 6, "offset": 3, "beta": 1}
    return any(operator.attrs.get(name, value) != value for name, value in usual.items())


def _overhangs(operator: Operator) -> bool:
    attrs = operator.attrs
    return attrs.get("pooling_type") == "avg" and bool(attrs.get("ceil_mode")) and not attrs.get("exclusive", True)


def _scales_by_fraction(operator: Operator) -> bool:
    scale = operator.attrs.get("scale") or []
    return any(factor > 0 and factor % 1 for factor in (scale if isinstance(scale, list) else [scale]))


def _steps_backwards(operator: Operator) -> bool:
    return any(step < 0 for step in operator.attrs.get("strides") or operator.attrs.get("steps") or ())


def _holds_a_huge_integer(operator: Operator) -> bool:
    digits = str(operator.attrs.get("str_value", "")).lstrip("-")
    return digits.isdecimal() and float(digits) >= 2**53


# Shapes and sequence offsets.
SEQUENCES_REWORKED = Change((2, 0, 0), "later releases keep sequence offsets through other operators")
SQUEEZE_SKIPS = Change((2, 0, 0), "later releases do not squeeze a named axis unless it is 1")
COUNTS_REPLACE_OFFSETS = Change((2, 4, 0), "later releases give detections no sequence offsets")
EMPTY_SHAPE_IS_DECLARED = Change((2, 0, 0), "earlier releases declare an empty shape where they do not know it")
RANK_0 = Change((2, 5, 0), "earlier releases give the shape [1] where later ones give []")
ZERO_MEANS_EMPTY = Change((3, 0, 0), "later releases read 0 as empty when they reshape an empty tensor")

# Values.
REMAINDER_HAS_SIGN_OF_Y = Change(
    (2, 0, 0), "an integer remainder has the sign of X in earlier releases, and later of Y", ("elementwise_mod",)
)
AVERAGE_SKIPS_OVERHANG = Change(
    (2, 0, 0),
    "later releases leave an overhanging window's excess out of the average",
    ("pool2d", "pool3d"),
    _overhangs,
)
LEAKY_RELU_BY_SIGN = Change(
    (2, 0, 0),
    "earlier releases take the larger of x and slope * x",
    ("leaky_relu",),
    lambda operator: operator.attrs.get("alpha", 0) > 1,
)
INFINITIES_ARE_EQUAL = Change((2, 0, 0), "earlier releases find an infinity unequal to itself", ("equal", "not_equal"))
OBLONG_YOLO_MAPS = Change((2, 0, 0), "earlier releases take the feature map to be square", ("yolo_box",))
ZERO_PROPOSAL = Change(
    (2, 0, 0), "later releases give an image without proposals one of zeros", ("generate_proposals",)
)
CHANNEL_SCALES_ARE_KEPT = Change(
    (2, 0, 0), "earlier releases measure the scales again", ("fake_channel_wise_quantize_abs_max",)
)
HALVES_AWAY_FROM_ZERO = Change((2, 0, 0), "earlier releases round most halves to even", ("round",))
BACKWARD_SLICES_FROM_START = Change(
    (2, 0, 0), "earlier releases count a backward slice's steps from its end", ("strided_slice",), _steps_backwards
)
CONSTANTS_READ_AS_FLOATS = Change(
    (2, 3, 0), "later releases round a constant past 2^53", ("fill_constant",), _holds_a_huge_integer
)
ACTIVATION_CONSTANTS_FIXED = Change(
    (2, 5, 0), "later releases ignore its constants", ("relu6", "hard_swish", "swish"), _has_unusual_constants
)
QUOTIENT_IS_FLOORED = Change(
    (2, 6, 0), "earlier releases truncate a negative quotient, and later ones floor it", ("elementwise_floordiv",)
)
PYTHON_SLICES = Change(
    (3, 0, 0),
    "releases read the ends of a backward slice differently",
    ("strided_slice", "set_value"),
    _steps_backwards,
)
POS_WEIGHT_REWORKED = Change(
    (3, 0, 0),
    "releases apply pos_weight differently",
    ("sigmoid_cross_entropy_with_logits",),
    lambda operator: "pos_weight" in operator.inputs,
)
REDUCTIONS_SPREAD_NAN = Change(
    (3, 0, 0),
    "earlier releases keep or skip a NaN according to its place",
    ("reduce_max", "reduce_min", "reduce_amax", "reduce_amin"),
)
BFLOAT16_ROUNDS_TO_NEAREST = Change(
    (3, 0, 0),
    "earlier releases round to bfloat16 towards zero",
    ("cast",),
    lambda operator: operator.attrs.get("out_dtype") == TYPE_NUMBERS["bfloat16"],
)
HALVES_TO_EVEN = Change((3, 1, 0), "later releases round halves to even", ("round",))
EXTREMES_SPREAD_NAN = Change(
    (3, 1, 0), "earlier releases give Y where X is NaN", ("elementwise_max", "elementwise_min"), only_floats=True
)
TIGHT_EQUALITY = Change(
    (3, 1, 0), "earlier releases take floats within 1e-8 as equal", ("equal", "not_equal"), only_floats=True
)
SHRINK_KEEPS_THRESHOLD = Change(
    (3, 1, 0), "earlier releases give 0 for a value that equals the threshold", ("hard_shrink",)
)
DIGAMMA_OF_ZERO = Change((3, 1, 0), "earlier releases give NaN for 0, and later ones -inf", ("digamma",))
ANGLE_OF_NAN = Change((3, 1, 0), "earlier releases give 0 for NaN", ("angle",))
NEGATIVE_POWERS_OF_ZERO = Change((3, 1, 0), "later releases give 0 for an integer 0 to a negative power")
EMPTY_SORTS = Change((3, 2, 0), "earlier releases stop where there is nothing to sort")
RESIDUALS_NEED_FULL_RANK = Change((3, 2, 0), "earlier releases give the residuals of every tall system")
INTEGER_MEANS_IN_FLOATS = Change((3, 1, 0), "later releases take the mean of integers in float32")
NEAREST_SAMPLE_TO_EVEN = Change(
    (3, 2, 0),
    "later releases sample the even pixel at a half",
    ("grid_sampler",),
    lambda operator: operator.attrs.get("mode") == "nearest",
)
FLOAT64_SCALES = Change(
    (3, 3, 0),
    "releases sample a fractional scale differently",
    tuple(f"{method}_interp_v2" for method in ("linear", "bilinear", "trilinear", "bicubic", "nearest")),
    _scales_by_fraction,
)
INTEGER_MEAN_IS_FLOORED = Change(
    (3, 3, 0),
    "earlier releases truncate a negative mean of integers, and later ones floor it",
    ("put_along_axis",),
    lambda operator: operator.attrs.get("Reduce") == "mean",
)
# It names no operators: that would disown every use of them, and it matters only for an index of unusual shape.
ALONG_AXIS_BY_COORDINATES = Change(
    (3, 3, 0), "earlier releases place an index that is smaller than its tensor as if the other axes were flat"
)

ALL = [change for change in list(globals().values()) if isinstance(change, Change)]


def dotted(release: Release) -> str:
    return "{}.{}".format(*release)
