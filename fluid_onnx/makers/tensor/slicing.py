"""Reading and writing slices."""

from __future__ import annotations

from typing import NamedTuple

from fluid import releases
from fluid_onnx.graph.inference import END
from fluid_onnx.graph.opsets import TO_END, normal_axis
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.tensor.creation import in_shape, listed_values
from fluid_onnx.ops import Offsets, Operator, Scope, Size, Value, register
from fluid_onnx.variables.needs import require_length


class Span(NamedTuple):
    """The part of one axis that a slice takes, in ONNX's terms."""

    axis: int
    start: Size
    end: Size
    step: Size


def spans_of(operator: Operator, scope: Scope, x: Value, steps_name: str | None = None) -> list[Span]:
    def bounds(name: str) -> list[Size]:
        return scope.size_list(operator, name, f"{name.title()}Tensor", f"{name.title()}TensorList")

    axes = [normal_axis(axis, x.rank) for axis in operator.attr("axes")]
    steps = (bounds(steps_name) if steps_name else []) or [1] * len(axes)
    starts, ends = bounds("starts"), bounds("ends")
    for name, sizes in (("starts", starts), ("ends", ends), ("steps", steps)):
        require_length(name, sizes, len(axes))
    spans = [Span(*parts) for parts in zip(axes, starts, ends, steps, strict=True)]
    return [span if scope.is_natural(span.step) else _backwards(operator, scope, x, span) for span in spans]


def _backwards(operator: Operator, scope: Scope, x: Value, span: Span) -> Span:
    """Mend a span whose step is or may be negative, where its release reads it otherwise than ONNX."""
    start, end, step, size = (scope.vector([bound]) for bound in (*span[1:], scope.dim(x, span.axis)))
    new_start, new_end = start, end
    if scope.follows(releases.PYTHON_SLICES):
        if span.start != -1 and not scope.is_natural(start):  # from before the first element, nothing is taken
            new_end = scope.Where(start < -size, 0, end)
    elif scope.follows(releases.BACKWARD_SLICES_FROM_START):
        if operator.type != "set_value" and not scope.is_natural(end) and span.end != -1:
            new_end = scope.maximum(end, -size)  # only -1 gets past the first element
        new_end = scope.Where(scope.Equal(end, -1), -TO_END, new_end)
    elif span.step != -1:  # the steps are counted from the end
        first, last = (scope.Where(bound < 0, bound + size, scope.minimum(bound, size - 1)) for bound in (start, end))
        new_start = first - (first - last - 1) % scope.Abs(step)
    if isinstance(span.end, int) and span.end >= END and scope.avoids(Quirk.SLICES_BACK_FROM_THE_LARGEST_END):
        new_end = scope.vector([END - 1])
    mended = [scope.sizes(scope.Where(step < 0, new, old))[0] for new, old in ((new_start, start), (new_end, end))]
    return Span(span.axis, mended[0], mended[1], span.step)


def _take(scope: Scope, x: Value, spans: list[Span]) -> Value:
    if not spans:
        return x
    axes, starts, ends, steps = zip(*spans, strict=True)
    return scope.slice(x, axes, starts, ends, steps)


@register("slice", "strided_slice", ignores={"infer_flags"}, offsets={"strided_slice": Offsets.ALWAYS})
def slice_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "Input")
    spans = spans_of(operator, scope, x, "strides" if operator.type == "strided_slice" else None)
    dropped = {normal_axis(axis, x.rank) for axis in operator.attr("decrease_axis")}
    starts = {span.axis: span.start for span in spans}
    x = _take(scope, x, [span for span in spans if span.axis not in dropped])
    for axis in sorted(dropped, reverse=True):
        x = scope.Gather(x, scope.scalar(starts.get(axis, 0)), axis=axis)
    return as_scalar_of_release(operator, scope, x)


def _is_in_order(scope: Scope, span: Span) -> bool:
    """Whether the span is known not to end before it starts."""
    start, end = span.start, span.end
    if start == 0 or (isinstance(end, int) and end >= END):
        return True
    return isinstance(start, int) and isinstance(end, int) and start <= end and (start < 0) == (end < 0)


def _put(scope: Scope, x: Value, span: Span, part: Value) -> Value:
    """Put `part` in place of a span of `x`."""
    axis, sizes = span.axis, scope.dims(x)
    if span.step != 1:
        places = _take(scope, scope.range(0, sizes[axis]), [span._replace(axis=0)])
        rows, new_rows = scope.move_axis(x, axis, 0), scope.move_axis(part, axis, 0)
        return scope.move_axis(scope.ScatterND(rows, scope.unsqueeze(places, [1]), new_rows), 0, axis)
    head = scope.slice(x, [axis], [0], [span.start])
    end = span.end if _is_in_order(scope, span) else scope.dim(head, axis) + scope.dim(part, axis)
    parts = [part] if span.start == 0 else [head, part]
    parts += [] if isinstance(end, int) and end >= END else [scope.slice(x, [axis], [end], [TO_END])]
    return scope.assume(scope.concat(parts, axis), sizes) if len(parts) > 1 else part


def assigned(scope: Scope, x: Value, spans: list[Span], value: Value) -> Value:
    if not spans:
        return scope.expand(value, scope.dims(x))
    return _put(scope, x, spans[0], assigned(scope, _take(scope, x, spans[:1]), spans[1:], value))


@register("set_value", ignores={"dtype"}, offsets=Offsets.NEVER)
def set_value_op(operator: Operator, scope: Scope) -> Value:
    x, value, shape = scope.input(operator, "Input"), scope.optional(operator, "ValueTensor"), operator.attr("shape")
    listed, dropped = listed_values(operator), operator.attr("decrease_axes")
    value = scope.constant(in_shape(listed, shape), x.dtype) if value is None else scope.cast(value, x.dtype)

    # The value broadcasts against the slice as Python indexes it: without the dropped axes, and with the new ones.
    indexed: list[int | None] = [axis for axis in range(x.rank) if axis not in dropped]
    for following in operator.attr("none_axes"):
        indexed.insert(sum(axis is None or axis < following for axis in indexed), None)
    sizes = dict(zip(reversed(indexed), reversed(scope.dims(value)), strict=False))
    if value.rank:
        value = scope.reshape(value, [sizes.get(axis, 1) for axis in range(x.rank)])

    return assigned(scope, x, spans_of(operator, scope, x, "steps"), value)


@register("crop_tensor", "crop")
def crop_tensor_op(operator: Operator, scope: Scope) -> Value:
    x, like = scope.input(operator, "X"), scope.optional(operator, "Y")
    sizes = scope.size_list(operator, "shape", "ShapeTensor", "Shape")
    sizes = sizes if like is None else scope.dims(like)
    starts = scope.size_list(operator, "offsets", "OffsetsTensor", "Offsets") or [0] * x.rank

    def end(start: Size, size: Size) -> Size:
        if scope.is_natural(size):
            return start + size
        return scope.Where(size < 0, TO_END, start + size) if isinstance(size, Value) else TO_END

    return scope.slice(x, range(x.rank), starts, list(map(end, starts, sizes)))
