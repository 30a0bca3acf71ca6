"""What the graph rules out, so that a maker can leave out the nodes for a case that cannot arise."""

from __future__ import annotations

from collections import deque

from fluid_onnx.graph.element_types import BOOL, is_float, is_signed_integer, is_unsigned_integer
from fluid_onnx.ops import Scope, UnsupportedError, Value

LOOK_BACK = 48  # values; a longer search would make conversion quadratic

_WINDOWED = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")
_NEVER_NEGATIVE = ("Abs", "Exp", "Relu", "Sigmoid", "Softmax", "ArgMax", "ArgMin", "NonZero")
_KEEP_SIGNS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather", "MaxPool", "AveragePool")


def may_be_empty(scope: Scope, x: Value, axis: int) -> bool:
    """Whether an axis can have the size 0. The height and width that a convolution or pooling gives cannot."""
    if not -x.rank <= axis < x.rank:
        raise UnsupportedError(f"{x!r} has no axis {axis}")
    dim = x.dims[axis]
    if isinstance(dim, int):
        return dim == 0
    if scope.may_be_empty([dim]):
        return True
    waiting = deque([x])
    for _ in range(LOOK_BACK):
        if not waiting:
            break
        value = waiting.popleft()
        if value.made_by(*_WINDOWED) and dim in (value.shape or ())[2:]:
            return False
        if value.node:
            waiting.extend(source for source in value.node.inputs if source is not None and source.node)
    return True


def is_never_negative(scope: Scope, x: Value) -> bool:
    """Whether no element is below 0. One may be NaN."""
    for _ in range(LOOK_BACK):
        if (x.dtype == BOOL or is_unsigned_integer(x.dtype)) or (is_signed_integer(x.dtype) and scope.is_natural(x)):
            return True
        if (top := x.made_by("TopK")) and x is top.outputs[1]:
            return True
        if x.made_by(*_NEVER_NEGATIVE):
            return is_float(x.dtype) or not x.made_by("Abs")  # the lowest integer is its own negation
        resize = x.made_by("Resize")
        node = resize if resize and resize.attrs.get("mode") != "cubic" else x.made_by(*_KEEP_SIGNS)
        if node is None:
            break
        x = node.input(0)
    return False
