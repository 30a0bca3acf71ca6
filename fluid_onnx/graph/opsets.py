"""Helpers that take sizes where ONNX takes tensors, and hide what differs between opsets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.element_types import FLOAT32, FLOAT64, INT64, is_float
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.sizes import SizeBuilder
from fluid_onnx.graph.values import Shape, Size, Value

TO_END = 2**63 - 1  # as a slice's end, and its negative going backwards
MOST_AXES = 32  # NumPy 1 holds no more, and Paddle far fewer


def normal_axis(axis: int, rank: int) -> int:
    """Count an axis from the front. A tensor of rank 0 counts as having one."""
    if not -max(rank, 1) <= axis < max(rank, 1):
        raise UnsupportedError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % max(rank, 1)


def extra_ones(longer: Shape, shorter: Shape) -> list[int] | None:
    """The axes of size 1 that are all that one shape has more than the other."""
    rest, extra = list(shorter), []
    for axis, size in enumerate(longer):
        if rest[:1] == [size]:
            rest.pop(0)
        else:
            extra.append(axis)
    return extra if not rest and all(longer[axis] == 1 for axis in extra) else None


class OpsetBuilder(SizeBuilder):
    def cast(self, x: Value | float, dtype: Any) -> Value:
        return self.Cast(x, to=dtype) if isinstance(x, Value) else self.constant(x, dtype)

    def reshape(self, x: Value, sizes: Sequence[Size]) -> Value:
        """One size may be -1. A size of 0 means empty, not "as before"."""
        sizes = [self._settled(size) for size in sizes]
        dims = [size.symbol if isinstance(size, Value) else size for size in sizes]
        if None in dims:  # the run may make such a size -1, or 0 for "as before"
            return self.assume(self.Reshape(x, self.vector(sizes)), [None if dim == -1 else dim for dim in dims])
        if dims.count(-1) == 1 and x.shape is not None:
            place = dims.index(-1)
            others = sizes[:place] + sizes[place + 1 :]
            rest = self.symbols.quotient(x.shape, [dim for dim in dims if dim is not None and dim != -1])
            if isinstance(rest, int):
                sizes[place] = dims[place] = rest
            elif any(isinstance(size, Value) or size == 0 for size in others):  # beside a 0, a -1 is undecided
                size = sizes[place] = self._remaining_size(x, others, rest)
                dims[place] = (size.symbol or self.symbols.counted()) if isinstance(size, Value) else size
            else:
                return self.assume(self.Reshape(x, self.vector(sizes)), [*others[:place], rest, *others[place:]])
        if tuple(dims) == x.shape:
            return x
        if -1 in dims:
            return self.Reshape(x, self.vector(sizes))
        if 0 in dims:
            return self.full(sizes, 0, x.dtype)
        shape = tuple(dim for dim in dims if dim is not None)
        result = self.reshape_by_constants(x, shape)
        return self.assume(self.reshape_literally(x, self.vector(sizes)) if result is None else result, shape)

    def reshape_by_constants(self, x: Value, shape: Shape) -> Value | None:
        """Reshape in one node that needs no sizes from the run, if there is one that is right for empty tensors too."""
        old = x.shape or ()
        codes = [
            dim if isinstance(dim, int) else 0 if old[axis : axis + 1] == (dim,) else -1
            for axis, dim in enumerate(shape)
        ]
        if -1 not in codes or (codes.count(-1) == 1 and 0 not in codes):
            return self.Reshape(x, self.vector(codes))
        if x.shape is not None and (ones := extra_ones(old, shape)):
            return self.squeeze(x, ones)
        if x.shape is not None and (ones := extra_ones(shape, old)):
            return self.unsqueeze(x, ones)
        for axis in range(len(old)) if len(shape) == 2 else ():
            if (self.symbols.product(old[:axis]), self.symbols.product(old[axis:])) == shape:
                return self.Flatten(x, axis=axis)
        return None

    def _remaining_size(self, x: Value, others: list[Size], symbol: str | None) -> Size:
        """What a -1 beside these sizes stands for. Where one of them is 0, Paddle 3 leaves the zeros out of account."""
        if symbol is not None and symbol in x.dims:
            return self.dim(x, x.dims.index(symbol))
        above, below = list(x.dims), []
        for size in others:
            dim = size.symbol if isinstance(size, Value) else size
            if dim in above:
                above.remove(dim)
            else:
                below.append(size)
        kept = [self.dim(x, x.dims.index(dim)) for dim in above]
        if all(isinstance(size, int) and size > 0 for size in below):
            return self._settled(self.product(kept) // self.product(below))
        is_empty = 1 - self.minimum(self.product(below), 1)
        dividend = self.product([self.maximum(size, is_empty) for size in kept])
        return self._settled(dividend // self.product([self.maximum(size, 1) for size in below]))

    def reshape_literally(self, x: Value, sizes: Value) -> Value:
        """Reshape to a vector of sizes, of which any may be 0."""
        if self.opset >= 14:
            return self.Reshape(x, sizes, allowzero=1)
        # Here a 0 would mean "as before". So the first becomes -1 and the others 1, which then broadcasts to 0.
        is_zero = self.cast(sizes < 1, INT64)
        is_first_zero = is_zero * self.cast(self.CumSum(is_zero, 0) < 2, INT64)
        return self.Expand(self.Reshape(x, sizes + is_zero - 2 * is_first_zero), sizes)

    def may_be_empty(self, symbols: Sequence[str]) -> bool:
        """Whether one of these sizes is a count that the data decides, such as that of detections."""
        return any(self.symbols.is_counted(symbol) for symbol in symbols)

    def assume(self, x: Value, shape: Sequence[Size | str | None]) -> Value:
        """Record sizes of `x` that inference cannot see. None says nothing of an axis."""
        dims = [dim.symbol if isinstance(dim, Value) else dim for dim in shape]
        if x.node is not None:
            if x.shape is not None and x.rank != len(dims):
                raise UnsupportedError(f"the ranks of its inputs lead to {x!r}, where rank {len(dims)} belongs")
            old = x.shape if x.shape is not None else [self.symbols.fresh() for _ in dims]
            x.shape = tuple(
                was if new is None or isinstance(was, int) else new if isinstance(new, str) else int(new)
                for was, new in zip(old, dims, strict=True)
            )
        return x

    def squeeze(self, x: Value, axes: Sequence[int]) -> Value:
        axes = sorted({normal_axis(axis, x.rank) for axis in axes})
        return self._with_axes("Squeeze", x, axes, 13) if axes else x

    def unsqueeze(self, x: Value, axes: Sequence[int]) -> Value:
        """The axes are places in the result."""
        if x.rank + len(axes) > MOST_AXES:
            raise UnsupportedError(f"its attributes lead to more than {MOST_AXES} axes")
        axes = sorted(normal_axis(axis, x.rank + len(axes)) for axis in axes)
        return self._with_axes("Unsqueeze", x, axes, 13) if axes else x

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        if not perm:
            return x
        order = [normal_axis(axis, x.rank) for axis in perm]
        if sorted(order) != list(range(max(x.rank, 1))):
            raise UnsupportedError(f"{list(perm)} is not an order of the axes of {x!r}")
        return self.Transpose(x, perm=order)

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        if not -x.rank <= source < x.rank:
            raise UnsupportedError(f"{x!r} has no axis {source}")
        perm = list(range(x.rank))
        perm.insert(normal_axis(destination, x.rank), perm.pop(source))
        return self.transpose(x, perm)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return self.Concat(*parts, axis=normal_axis(axis, parts[0].rank))

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        return self.concat([self.unsqueeze(part, [axis]) for part in parts], axis)

    def split(self, x: Value, sizes: Sequence[Size], axis: int) -> list[Value]:
        axis = normal_axis(axis, x.rank)
        lengths = self.vector(sizes)
        if len(sizes) == 1:
            return [x]
        if self.opset >= 13:
            parts = self.node("Split", [x, lengths], len(sizes), axis=axis)
        elif lengths.is_const:
            parts = self.node("Split", [x], len(sizes), axis=axis, split=lengths.load().tolist())
        else:
            ends = [sum(sizes[1 : count + 1], sizes[0]) for count in range(len(sizes))]
            parts = [self.slice(x, [axis], [start], [end]) for start, end in zip([0, *ends], ends, strict=False)]
        before, after = [None] * axis, [None] * (x.rank - axis - 1)
        return [self.assume(part, [*before, size, *after]) for part, size in zip(parts, sizes, strict=True)]

    def slice(
        self,
        x: Value,
        axes: Sequence[int],
        starts: Sequence[Size],
        ends: Sequence[Size],
        steps: Sequence[Size] | None = None,
    ) -> Value:
        if not axes:
            return x
        strides = None if steps is None or all(step == 1 for step in steps) else self.vector(steps)
        axes = [normal_axis(axis, x.rank) for axis in axes]
        return self.Slice(x, self.vector(starts), self.vector(ends), self.vector(axes), strides)

    def flip(self, x: Value, axes: Sequence[int]) -> Value:
        return self.slice(x, axes, [-1] * len(axes), [-TO_END] * len(axes), [-1] * len(axes))

    def pad(
        self, x: Value, before: Sequence[Size], after: Sequence[Size], value: Any = None, mode: str = "constant"
    ) -> Value:
        """Pad every axis, by "constant", "edge" or "reflect"."""
        if x.shape is not None and not len(before) == len(after) == x.rank:
            raise UnsupportedError(f"{len(before) + len(after)} paddings do not suit {x!r}")
        filler = None if value is None or value == 0 else self.scalar(value, x.dtype)
        return self.Pad(x, self.vector([*before, *after]), filler, mode=None if mode == "constant" else mode)

    def expand(self, x: Value, sizes: Sequence[Size]) -> Value:
        """Broadcast `x` to at least these sizes."""
        emptied = [axis for axis in range(-min(x.rank, len(sizes)), 0) if sizes[axis] == 0 and x.dims[axis] != 0]
        if self.avoids(Quirk.DROPS_EXPAND_TO_NOTHING):
            x = self.slice(x, emptied, [0] * len(emptied), [0] * len(emptied))
        old = (None,) * (len(sizes) - x.rank) + x.dims[max(x.rank - len(sizes), 0) :]
        dims = [size.symbol if isinstance(size, Value) else size for size in sizes]
        needed = [1 if d is not None and d == was else size for size, d, was in zip(sizes, dims, old, strict=True)]
        return self.Expand(x, self.vector(needed))

    def full(self, sizes: Sequence[Size], value: Any, dtype: Any) -> Value:
        filler = self.scalar(value, dtype)
        if not filler.is_const:
            return self.expand(filler, sizes)
        return self.ConstantOfShape(self.vector(sizes), value=filler.load().reshape(1)) if sizes else filler

    def range(self, start: Size, end: Size, step: Size = 1) -> Value:
        return self.Range(*(self.scalar(bound, INT64) for bound in (start, end, step)))

    def reduce(self, op_type: str, x: Value, axes: Sequence[int] | None = None, keepdims: bool = False) -> Value:
        """Emit ReduceSum or one of its kin. `axes=None` means all of them; an empty list means none."""
        axes = range(x.rank) if axes is None else sorted({normal_axis(axis, x.rank) for axis in axes})
        if not axes or x.rank == 0:
            return self.reduce(op_type, self.unsqueeze(x, [0]), [0])
        lacks_norms = x.dtype == FLOAT64 and self.avoids(Quirk.NO_FLOAT64_COSINE_OR_NORM)
        if lacks_norms and op_type == "ReduceL1":
            return self.reduce("ReduceSum", self.Abs(x), axes, keepdims)
        if lacks_norms and op_type == "ReduceL2":
            return self.Sqrt(self.reduce("ReduceSumSquare", x, axes, keepdims))
        return self._with_axes(op_type, x, list(axes), 13 if op_type == "ReduceSum" else 18, keepdims=int(keepdims))

    def softmax(self, x: Value, axis: int, op_type: str = "Softmax") -> Value:
        """Softmax or LogSoftmax along one axis. Before opset 13 they flatten all that follows it."""
        if x.shape is None and axis == -1:
            return self.node(op_type, [x], axis=-1)[0]
        if x.rank == 0:
            return self.squeeze(self.softmax(self.unsqueeze(x, [0]), 0, op_type), [0])
        axis = normal_axis(axis, x.rank)
        if self.opset >= 13 or axis == x.rank - 1:
            return self.node(op_type, [x], axis=axis)[0]
        return self.move_axis(self.softmax(self.move_axis(x, axis, -1), -1, op_type), -1, axis)

    def maximum(self, x: Any, y: Any) -> Any:
        """The larger of two tensors, sizes or numbers."""
        return self._extreme("Max", x, y) if isinstance(x, Value) or isinstance(y, Value) else max(x, y)

    def minimum(self, x: Any, y: Any) -> Any:
        return self._extreme("Min", x, y) if isinstance(x, Value) or isinstance(y, Value) else min(x, y)

    def clip(self, x: Value, low: Any = None, high: Any = None) -> Value:
        if x.dtype == FLOAT32 or (is_float(x.dtype) and self.opset >= 12):
            return self.Clip(x, *(None if bound is None else self.scalar(bound, x.dtype) for bound in (low, high)))
        x = x if low is None else self.maximum(x, self.scalar(low, x.dtype))
        return x if high is None else self.minimum(x, self.scalar(high, x.dtype))

    def triangle(self, x: Value, diagonal: int, *, upper: bool) -> Value:
        """Zero what is below (`upper`) or above a diagonal of the last two axes."""
        if self.opset >= 14:
            return self.Trilu(x, diagonal or None, upper=int(upper))
        offsets = self.range(0, self.dim(x, -1)) - self.unsqueeze(self.range(0, self.dim(x, -2)), [1])
        return self.Where(offsets >= diagonal if upper else offsets <= diagonal, x, 0)

    def hard_swish(self, x: Value) -> Value:
        return self.HardSwish(x) if self.opset >= 14 else x * self.HardSigmoid(x, alpha=1 / 6, beta=0.5)

    def gelu(self, x: Value, *, approximate: bool = False) -> Value:
        """Before opset 20, in the order of steps that runtimes recognise and fuse."""
        if self.opset >= 20:
            return self.Gelu(x, approximate="tanh" if approximate else None)
        if approximate:
            return x * 0.5 * (self.Tanh((x + self.Pow(x, 3.0) * 0.044715) * math.sqrt(2 / math.pi)) + 1)
        return x * (self.Erf(x / math.sqrt(2)) + 1) * 0.5

    def layer_norm(self, x: Value, axis: int, scale: Value | None, bias: Value | None, epsilon: float) -> Value:
        """Normalise over `axis` and all that follow. The scale and bias have the shape of those axes."""
        axis = normal_axis(axis, x.rank)
        if self.opset >= 17 and x.dtype.itemsize <= 4:  # its statistics are always float32
            scale = self.full(self.dims(x)[axis:], 1, x.dtype) if scale is None else scale
            return self.LayerNormalization(x, scale, bias, axis=axis - x.rank, epsilon=epsilon)
        axes = range(axis, x.rank)
        centred = x - self.reduce("ReduceMean", x, axes, True)
        result = centred / self.Sqrt(self.reduce("ReduceMean", self.Pow(centred, 2.0), axes, True) + epsilon)
        result = result if scale is None else result * scale
        return result if bias is None else result + bias

    def resize(
        self, x: Value, *, sizes: Sequence[Size] | None = None, scales: Sequence[float] | None = None, **attrs: Any
    ) -> Value:
        """Emit Resize, with `sizes` or `scales` for every axis."""
        unused = None if self.opset >= 13 else np.zeros(0, FLOAT32)
        if sizes is not None:
            return self.Resize(x, unused, unused, self.vector(sizes), **attrs)
        return self.Resize(x, unused, np.array(scales, FLOAT32), **attrs)

    def _extreme(self, op_type: str, x: Any, y: Any) -> Value:
        dtype = (x if isinstance(x, Value) else y).dtype
        if is_float(dtype) or self.opset >= 12:  # before that, Max and Min took no integers
            return self.node(op_type, (x, y))[0]
        return self.Where(x > y if op_type == "Max" else x < y, x, y)

    def _with_axes(self, op_type: str, x: Value, axes: Sequence[int], input_since: int, **attrs: Any) -> Value:
        if self.opset >= input_since:
            return self.node(op_type, (x, self.vector(axes)), **attrs)[0]
        return self.node(op_type, (x,), axes=list(axes), **attrs)[0]
