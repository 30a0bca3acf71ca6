"""Upright boxes, as (left, top, right, bottom) on the last axis.

`pixel` is 1 where both edges of a box count towards its size, as they do in pixel coordinates, and 0 otherwise.
"""

from __future__ import annotations

from collections.abc import Sequence

from fluid_onnx.ops import Scope, UnsupportedError, Value


def require_upright(boxes: Value) -> None:
    numbers = boxes.dims[-1]
    if not isinstance(numbers, int):
        raise UnsupportedError("its boxes may be polygons, as their last size is not fixed. Fix it with --input_shape")
    if numbers != 4:
        raise UnsupportedError(
            f"its boxes are polygons (rotated boxes) of {numbers} numbers; only upright ones convert"
        )


def halves(scope: Scope, boxes: Value) -> list[Value]:
    """The first two numbers and the last two: of a box, its corners."""
    return scope.split(boxes, [2, 2], -1)


def edges(scope: Scope, boxes: Value) -> list[Value]:
    """The four numbers, each with a last axis of 1."""
    return scope.split(boxes, [1] * 4, -1)


def centre_and_size(scope: Scope, boxes: Value, pixel: int) -> tuple[Value, Value]:
    low, high = halves(scope, boxes)
    size = high - low + pixel
    return low + size * 0.5, size


def decoded(scope: Scope, priors: Value, shift: Value, growth: Value, pixel: int) -> Value:
    """Boxes moved by `shift` times their size, and enlarged by the exponential of `growth`."""
    centre, size = centre_and_size(scope, priors, pixel)
    centre, reach = shift * size + centre, scope.Exp(growth) * size * 0.5
    return scope.concat([centre - reach, centre + reach - pixel], -1)


def clipped(scope: Scope, boxes: Value, image_sizes: Value, pixel: int) -> Value:
    """`image_sizes` has the height and the width first on its last axis."""
    return scope.Relu(scope.Min(boxes, scope.Gather(image_sizes, [1, 0, 1, 0], axis=-1) - pixel))


def area(scope: Scope, box: Sequence[Value], pixel: int) -> Value:
    """Of a box given by its edges. One that is inside out has none."""
    width, height = box[2] - box[0], box[3] - box[1]
    return scope.Where(scope.Min(width, height) < 0, 0, (width + pixel) * (height + pixel))


def shared_sides(scope: Scope, a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
    """The width and height of the intersection; negative where there is a gap."""
    return [scope.Min(a[axis + 2], b[axis + 2]) - scope.Max(a[axis], b[axis]) for axis in (0, 1)]


def apart(a: Sequence[Value], b: Sequence[Value]) -> Value:
    return (b[0] > a[2]) | (b[2] < a[0]) | (b[1] > a[3]) | (b[3] < a[1])


def overlap(scope: Scope, a: Sequence[Value], b: Sequence[Value], pixel: int) -> Value:
    """Intersection over union as Paddle's suppression has it: NaN for boxes without area that touch."""
    width, height = shared_sides(scope, a, b)
    shared = (width + pixel) * (height + pixel)
    return scope.Where(apart(a, b), 0, shared / (area(scope, a, pixel) + area(scope, b, pixel) - shared))
