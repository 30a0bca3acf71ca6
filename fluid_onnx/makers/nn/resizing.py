"""Interpolation: one Resize where ONNX's rules are Paddle's, else gathers along each axis."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from fluid import releases
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.common import in_channels_first, is_channels_last
from fluid_onnx.makers.nn.adaptive_pooling import Spans, windows_with_zeros
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import PIXELS, Numbers, require_length

METHODS = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
FIRST_VERSION = [f"{method}_interp" for method in METHODS]
SECOND_VERSION = [f"{name}_v2" for name in FIRST_VERSION]
CUBIC_A = -0.75
LARGEST_SCALE = 2**31  # Paddle holds a size in 32 bits
LARGEST_DENOMINATOR = 1000
MOST_PLACES = 2**24  # float32 tells no more of them apart
PROVEN_SIZES = np.arange(1, 16385)  # where a size is dynamic, Resize must agree with Paddle for all of these


@dataclass
class Resizing:
    """Output place i reads the input at `ratio * i`, or with `half_pixel` at `ratio * (i + 0.5) - 0.5`."""

    method: str
    align_corners: bool
    half_pixel: bool
    sizes: list[Size]
    scales: list[Any] | None  # numbers or tensors, where they gave the sizes
    scale_sets_ratio: bool  # rather than the sizes do
    lone_place_is_first: bool  # an axis of size 1 takes a ratio of 0


@register(*FIRST_VERSION, *SECOND_VERSION, needs={"X": PIXELS})
def bilinear_interp_op(operator: Operator, scope: Scope) -> Value:
    def resize(x: Value) -> Value:
        resizing = _read(operator, scope, x)
        if tuple(size.symbol if isinstance(size, Value) else size for size in resizing.sizes) == x.dims[2:]:
            return x
        is_turned = resizing.method == "cubic" and is_channels_last(operator.attr("data_layout"))
        needs_gathers = is_turned and scope.avoids(Quirk.TRANSPOSES_CUBIC_RESIZE)
        native = None if needs_gathers else _as_one_node(scope, x, resizing)
        return _by_gathers(scope, x, resizing) if native is None else native

    return in_channels_first(scope, scope.input(operator, "X"), operator.attr("data_layout"), resize)


def _read(operator: Operator, scope: Scope, x: Value) -> Resizing:
    name, corners, mode = (operator.attr(name) for name in ("interp_method", "align_corners", "align_mode"))
    if name not in METHODS:
        raise UnsupportedError(f"the method '{name}' is unknown")
    method, count = METHODS[name], x.rank - 2
    sizes: list[Size] = [operator.attr(name) for name in ("out_d", "out_h", "out_w")][-count:]
    listed, whole = scope.input_list(operator, "SizeTensor"), scope.input_list(operator, "OutSize")
    scales = _scales(operator, scope, count)
    if listed or whole:
        sizes, scales = [size for value in listed or whole for size in scope.sizes(value)], None
    elif scales:
        known = [scale for scale in scales if not isinstance(scale, Value)]
        Numbers(above=0, most=LARGEST_SCALE).check("scale", known)
        sizes = [_scaled(scope, size, scale) for size, scale in zip(scope.dims(x)[2:], scales, strict=True)]
    require_length("sizes", sizes, count)
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise UnsupportedError("it has neither sizes nor scales to resize by")
    if any(old == 0 and isinstance(new, int) and new > 0 for old, new in zip(x.dims[2:], sizes, strict=True)):
        raise UnsupportedError("its input has no pixels to resize")
    half_pixel = not corners and (method == "cubic" or (method == "linear" and mode == 0))
    is_reworked = name in ("linear", "trilinear") and scope.follows(releases.FLOAT64_SCALES)
    return Resizing(method, corners, half_pixel, sizes, scales, operator.type not in FIRST_VERSION, not is_reworked)


def _scales(operator: Operator, scope: Scope, count: int) -> list[Any] | None:
    saved, given = operator.attr("scale", any_length=True), scope.optional(operator, "Scale")
    given = scope.optional(operator, "ScaleTensor") if given is None else given
    scales: list[Any] = [scale for scale in np.reshape(saved, -1).tolist() if scale > 0]
    if given is not None:
        flat = scope.reshape(given, [-1])
        scales = flat.load().tolist() if flat.is_const else [scope.Gather(flat, [i]) for i in range(flat.size or 1)]
    return (scales * count)[:count] or None


def _product_type(scope: Scope) -> Any:
    return np.float64 if scope.follows(releases.FLOAT64_SCALES) else np.float32


def _scaled(scope: Scope, size: Size, scale: Any) -> Size:
    if not isinstance(scale, Value) and scale == int(scale):
        return size * int(scale)
    dtype = _product_type(scope)
    if dtype == np.float64 and not isinstance(scale, Value) and isinstance(size, Value):
        # GPUs take no float64, so a fraction stands in for the scale where it gives the same sizes.
        above, below = Fraction(scale).limit_denominator(LARGEST_DENOMINATOR).as_integer_ratio()
        if (PROVEN_SIZES * above // below == np.floor(PROVEN_SIZES * scale)).all():
            return scope.sizes(size * above // below)[0]
    return scope.sizes(scope.cast(scope.cast(size, dtype) * scope.cast(scale, dtype), np.int64))[0]


def _as_one_node(scope: Scope, x: Value, resizing: Resizing) -> Value | None:
    scales = resizing.scales
    has_kernel = x.dtype in (np.float32, np.float16) or (x.dtype == np.uint8 and resizing.method == "nearest")
    if not has_kernel or any(isinstance(scale, Value) for scale in scales or ()):
        return None
    if resizing.method == "cubic" and x.rank != 4:
        return None
    axes = list(zip(x.dims[2:], resizing.sizes, scales or [None] * len(resizing.sizes), strict=True))
    factors = [_factor(scope, resizing, *axis) for axis in axes]
    follows_scales = scales is not None and resizing.scale_sets_ratio and not resizing.align_corners
    by_factors = None not in factors
    if follows_scales and not by_factors:
        return None
    may_be_lone = any(_may_shrink_to_one(*axis) for axis in axes) and resizing.lone_place_is_first
    attrs = {"mode": resizing.method, "coordinate_transformation_mode": "asymmetric"}
    if resizing.align_corners:
        attrs["coordinate_transformation_mode"] = "align_corners"
    elif resizing.half_pixel:
        if may_be_lone and resizing.method == "cubic":
            return None
        attrs["coordinate_transformation_mode"] = "pytorch_half_pixel" if may_be_lone else "half_pixel"
    if resizing.method == "nearest":
        if resizing.align_corners or not all(map(_picks_same_places, x.dims[2:], resizing.sizes, factors)):
            return None
        attrs["nearest_mode"] = "floor"
    # onnxruntime blends all three axes of a line, so a NaN would reach other channels and samples.
    height = [1] if x.rank == 3 and resizing.method == "linear" else []
    image = scope.unsqueeze(x, [2]) if height else x
    if by_factors:
        result = scope.resize(image, scales=[1, 1, *height, *filter(None, factors)], **attrs)  # type: ignore[arg-type]
    else:
        result = scope.resize(image, sizes=[*scope.dims(x)[:2], *height, *resizing.sizes], **attrs)  # type: ignore[arg-type]
    result = scope.squeeze(result, [2]) if height else result
    return scope.assume(result, [*x.dims[:2], *resizing.sizes])


def _factor(scope: Scope, resizing: Resizing, old: int | str, new: Size, scale: float | None) -> float | None:
    """A scale for Resize that gives Paddle's size and ratio, whether a runtime multiplies in 32 or 64 bits."""
    sets_ratio = scale is not None and resizing.scale_sets_ratio and not resizing.align_corners
    if isinstance(old, int) and isinstance(new, int):
        factor, olds, news = np.float32(scale if sets_ratio else new / max(old, 1)), np.array([old]), np.array([new])
        if old == new and factor != 1:
            return None
    elif scale is not None and (scale == int(scale) or (sets_ratio and not 1 < scale < 2)):
        dtype = _product_type(scope)
        factor, olds, news = np.float32(scale), PROVEN_SIZES, np.floor(PROVEN_SIZES.astype(dtype) * dtype(scale))
    else:
        multiple = scope.symbols.quotient([new.symbol], [old]) if isinstance(new, Value) and new.symbol else None
        return multiple if isinstance(multiple, int) else None
    agrees = all((np.floor(np.multiply(olds, factor, dtype=width)) == news).all() for width in ("float32", "float64"))
    return float(factor) if agrees else None


def _may_shrink_to_one(old: int | str, new: Size, scale: float | None) -> bool:
    return old != 1 and (new == 1 or (isinstance(new, Value) and (scale is None or scale < 1)))


def _picks_same_places(old: int | str, new: Size, factor: float | None) -> bool:
    """Paddle multiplies by a rounded ratio and runtimes divide by a rounded scale, so a place on an edge may differ."""
    if factor is None or (isinstance(new, int) and new > MOST_PLACES):
        return False
    places = np.arange(new if isinstance(new, int) else len(PROVEN_SIZES), dtype=np.float32)
    exact = old / new if isinstance(old, int) and isinstance(new, int) else 1 / factor
    theirs = np.floor(places / np.float32(factor))
    return all((np.floor(places * np.float32(ratio)) == theirs).all() for ratio in (exact, 1 / factor))


def _by_gathers(scope: Scope, x: Value, resizing: Resizing) -> Value:
    olds, dtype = scope.dims(x)[2:], x.dtype
    real = np.float64 if dtype == np.float64 and resizing.method != "nearest" else np.float32
    ratios = _ratios(scope, olds, resizing, real)
    if resizing.method != "nearest":
        x = scope.cast(x, real)
    x = scope.move_axis(x, 1, -1)  # gathering whole pixels is many times faster than gathering numbers
    for axis, (size, ratio) in enumerate(zip(resizing.sizes, ratios, strict=True), 1):
        places = scope.cast(scope.range(0, size), real)
        places = (places + 0.5) * ratio - 0.5 if resizing.half_pixel else places * ratio
        x = _sample(scope, x, axis, places, resizing)
    return scope.cast(scope.move_axis(x, -1, 1), dtype)


def _ratios(scope: Scope, olds: list[Size], resizing: Resizing, real: Any) -> list[Value]:
    ratios = []
    for axis, (old, new) in enumerate(zip(olds, resizing.sizes, strict=True)):
        if resizing.align_corners:
            ratio = scope.cast(old - 1, real) / scope.cast(scope.maximum(new - 1, 1), real)
        elif resizing.scales and resizing.scale_sets_ratio:
            ratio = scope.cast(1 / scope.cast(resizing.scales[axis], np.float64), real)
            # Paddle copies an input whose sizes all stay as they are, whatever the scales.
            changes = sum(scope.Abs(scope.vector([a - b])) for a, b in zip(olds, resizing.sizes, strict=True))
            ratio = scope.Where(scope.Equal(changes, 0), 1, ratio)
        else:
            ratio = scope.cast(old, real) / scope.cast(new, real)
        if resizing.half_pixel and resizing.lone_place_is_first:
            ratio = ratio * scope.cast(scope.vector([new]) > 1, real)
        ratios.append(ratio)
    return ratios


def _sample(scope: Scope, x: Value, axis: int, places: Value, resizing: Resizing) -> Value:
    last = scope.dim(x, axis) - 1

    def at(indices: Value) -> Value:
        return scope.Gather(x, scope.clip(indices, 0 if resizing.method == "cubic" else None, last), axis=axis)

    if resizing.method == "nearest":
        return scope.Gather(x, scope.cast(places + 0.5 if resizing.align_corners else places, np.int64), axis=axis)
    places = scope.Relu(places) if resizing.method == "linear" else places
    below = scope.cast(scope.Floor(places), np.int64)
    t = scope.unsqueeze(places - scope.Floor(places), range(1, x.rank - axis))
    if resizing.method == "linear":
        return at(below) * (1 - t) + at(below + 1) * t
    weights = [_cubic_far(t + 1), _cubic_near(t), _cubic_near(1 - t), _cubic_far(2 - t)]
    first, *rest = (at(below + (step - 1)) * weight for step, weight in enumerate(weights))
    return sum(rest, first)


def _cubic_near(distance: Value, a: float = CUBIC_A) -> Value:
    return (distance * (a + 2) - (a + 3)) * distance * distance + 1


def _cubic_far(distance: Value, a: float = CUBIC_A) -> Value:
    return ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a


@register("interp_antialias", needs={"X": PIXELS})
def interp_antialias_op(operator: Operator, scope: Scope) -> Value:
    def resize(x: Value) -> Value:
        resizing = _read(operator, scope, x)
        resizing.lone_place_is_first = False
        ratios = _ratios(scope, scope.dims(x)[2:], resizing, np.promote_types(x.dtype, np.float32))
        for axis, (size, ratio) in enumerate(zip(resizing.sizes, ratios, strict=True), 2):
            x = _filter_axis(scope, x, axis, size, ratio, resizing.method)
        return x

    return in_channels_first(scope, scope.input(operator, "X"), operator.attr("data_format"), resize)


def _filter_axis(scope: Scope, x: Value, axis: int, size: Size, ratio: Value, method: str) -> Value:
    """Weigh the pixels around each new one. The filter widens by as much as the axis shrinks."""
    stretch = scope.maximum(ratio, 1)
    radius = stretch * (2 if method == "cubic" else 1)
    centres = (scope.cast(scope.range(0, size), ratio.dtype) + 0.5) * ratio
    starts = scope.maximum(scope.cast(centres - radius + 0.5, np.int64), 0)
    ends = scope.minimum(scope.cast(centres + radius + 0.5, np.int64), scope.dim(x, axis))
    longest = scope.sizes(scope.cast(scope.Ceil(radius), np.int64))[0] * 2 + 1

    places = scope.unsqueeze(starts, [1]) + scope.range(0, longest)
    distance = scope.Abs(scope.cast(places, ratio.dtype) + 0.5 - scope.unsqueeze(centres, [1])) / stretch
    if method == "cubic":
        far = _cubic_far(scope.minimum(distance, 2), -0.5)
        weights = scope.Where(distance < 1, _cubic_near(distance, -0.5), far)
    else:
        weights = scope.Relu(1 - distance)
    weights = scope.Where(places < scope.unsqueeze(ends, [1]), weights, 0)
    weights = weights / scope.reduce("ReduceSum", weights, [1], True)
    weights = scope.unsqueeze(scope.cast(weights, x.dtype), range(2, x.rank - axis + 1))
    pixels = windows_with_zeros(scope, x, axis, Spans(starts, ends, longest))
    return scope.reduce("ReduceSum", pixels * weights, [axis + 1])
