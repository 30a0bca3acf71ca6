"""Paddle's padding rules, which convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence

from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value
from fluid_onnx.variables.needs import POSITIVE, Numbers, require_length

Pads = tuple[list[Size], list[Size]]  # before and after, for each spatial axis


def spread(name: str, values: Sequence[int], count: int, need: Numbers = POSITIVE) -> list[int]:
    """An argument for each of `count` spatial axes. One number may stand for all."""
    numbers = list(values) * count if len(values) == 1 else list(values)
    require_length(name, numbers, count)
    need.check(name, numbers)
    return numbers


def is_same_padding(operator: Operator) -> bool:
    return bool(operator.attr("padding_algorithm", "EXPLICIT") == "SAME")


def require_pixels(x: Value) -> None:
    if 0 in x.dims[1:]:
        raise UnsupportedError("its input has no pixels or no channels, which ONNX's windows cannot take")


def window_pads(operator: Operator, scope: Scope, x: Value, kernel: Sequence[Size], strides: Sequence[int]) -> Pads:
    """The padding of a channels-first `x`. Only SAME, with a stride, on a dynamic size, is left to the run."""
    saved, count = operator.attr("paddings"), len(kernel)
    if is_same_padding(operator):
        totals = [_same_total(scope, x, 2 + axis, kernel[axis], strides[axis]) for axis in range(count)]
        return [total // 2 for total in totals], [total - total // 2 for total in totals]
    if operator.attr("padding_algorithm", "EXPLICIT") == "VALID":
        return [0] * count, [0] * count
    if len(saved) == count:
        return list(saved), list(saved)
    if len(saved) != 2 * count:
        raise UnsupportedError(f"it has {len(saved)} paddings for {count} axes")
    return list(saved[::2]), list(saved[1::2])


def _same_total(scope: Scope, x: Value, axis: int, kernel: Size, stride: int) -> Size:
    if stride == 1 or kernel == 1:
        return kernel - 1
    size: Size = scope.maximum(kernel - 1 - (scope.dim(x, axis) + (stride - 1)) % stride, 0)
    return size


def with_overhang(scope: Scope, x: Value, pads: Pads, reaches: Sequence[Size], strides: Sequence[int]) -> Pads:
    """Paddle's division truncates, so a window that is less than a stride too long for the input still counts.

    It reads zeros past the end. The padding grows to hold it, unless no input of one element or more can need that.
    """
    before, after = pads
    grown = list(after)
    for axis, (reach, stride) in enumerate(zip(reaches, strides, strict=True)):
        least_size = reach - before[axis] - after[axis]
        if stride == 1 or (isinstance(least_size, int) and least_size <= 1):
            continue
        missing = scope.maximum(least_size - scope.dim(x, 2 + axis), 0)
        grown[axis] = after[axis] + missing % stride  # what is a whole stride too short stays so, and has no window
    return before, grown


def has_no_window(x: Value, pads: Pads, reaches: Sequence[Size]) -> bool:
    """Whether some axis is known to be too short for even one."""
    for size, before, after, reach in zip(x.dims[2:], *pads, reaches, strict=True):
        if isinstance(size, int) and isinstance(spare := size + before + after - reach, int) and spare < 0:
            return True
    return False


def window_counts(scope: Scope, x: Value, pads: Pads, reaches: Sequence[Size], strides: Sequence[int]) -> list[Size]:
    axes = zip(scope.dims(x)[2:], *pads, reaches, strides, strict=True)
    return [
        scope.maximum(size + (before + after + stride - reach), 0) // stride
        for size, before, after, reach, stride in axes
    ]


def fixed_pads(pads: Pads) -> list[int] | None:
    """As ONNX's `pads` attribute, if they are known and none is negative."""
    known = [pad for pad in (*pads[0], *pads[1]) if isinstance(pad, int) and pad >= 0]
    return known if len(known) == 2 * len(pads[0]) else None


def takes_auto_pad(operator: Operator, kernel: Sequence[int], strides: Sequence[int]) -> bool:
    """Where a stride exceeds its kernel, runtimes disagree on ONNX's SAME_UPPER."""
    return is_same_padding(operator) and all(k >= stride for k, stride in zip(kernel, strides, strict=True))


def pad_spatial(scope: Scope, x: Value, pads: Pads, value: float = 0) -> Value:
    return scope.pad(x, [0, 0, *pads[0]], [0, 0, *pads[1]], value)
