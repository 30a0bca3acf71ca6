"""Sizes as `int | Value`, followed through the small integer tensors that shape arithmetic is made of."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.element_types import INT32, INT64
from fluid_onnx.graph.fold_checks import check_operands
from fluid_onnx.graph.folding import FOLDS
from fluid_onnx.graph.inference import Result
from fluid_onnx.graph.protos import as_int64
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.graph.values import Dim, Node, RankError, Size, Value

LONGEST = 32  # a longer tensor is data, not a list of sizes
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Mod", "Max", "Min"})

MOST_SIZES = 2**14  # in a list that the run computes: each takes a node


class SizeBuilder(Builder):
    follows_sizes = True  # until the graph is pruned: after that, a size that a value remembers may be gone

    def dims(self, x: Value) -> list[Size]:
        """The sizes of `x`: an int where it is fixed."""
        return [self.dim(x, axis) for axis in range(x.rank)]

    def dim(self, x: Value, axis: int) -> Size:
        if not -x.rank <= axis < x.rank:
            raise UnsupportedError(f"{x!r} has no axis {axis}")
        dim = x.dims[axis]
        if isinstance(dim, int):
            return dim
        size: Value | None = self.graph.recall(("size", dim))
        if size is None:
            x, axis = self.graph.recall(("input", dim)) or (x, axis % x.rank)
            pick = Node("Gather", [self._shape_node(x), self.constant([axis])], {})
            size = self._as_size(self.append(pick, [(INT64, (1,), False)])[0], dim)
        return size

    def numel(self, x: Value) -> Size:
        return self.product(self.dims(x))

    def product(self, sizes: Sequence[Size]) -> Size:
        fixed = [size for size in sizes if not isinstance(size, Value)]
        return self._settled(reduce(mul, [size for size in sizes if isinstance(size, Value)], 1) * math.prod(fixed))

    def sizes(self, x: Value) -> list[Size]:
        """The elements of a short tensor of whole numbers, such as a shape, as sizes."""
        if x.is_const:
            return list(x.load().astype(INT64).reshape(-1).tolist())
        if x.sizes is not None:
            return list(x.sizes)
        if x.size is None:
            raise RankError("the length of a list of sizes depends on the data")
        if x.size > MOST_SIZES:
            raise UnsupportedError(f"it takes {x!r} where a short list of sizes belongs")
        node = x.made_by("Cast", "Concat", *RESHAPES)
        if node and x.rank <= 1 and (node.op_type != "Cast" or {x.dtype, node.input(0).dtype} == {INT32, INT64}):
            parts = node.inputs if node.op_type == "Concat" else node.inputs[:1]
            if all(part is not None and part.size is not None for part in parts):
                return [size for part in parts if part is not None for size in self.sizes(part)]
        flat = self.Reshape(self.Cast(x, to=INT64), [x.size])
        return [flat] if x.size == 1 else [self.Gather(flat, [index]) for index in range(x.size)]

    def one_size(self, x: Value) -> Size:
        """The one element of a tensor, as a size."""
        sizes = self.sizes(x)
        if len(sizes) != 1:
            raise UnsupportedError(f"it takes {x!r} where one number belongs")
        return sizes[0]

    def vector(self, sizes: Sequence[Size]) -> Value:
        """Sizes as one int64 tensor."""
        sizes = [self._settled(size) for size in sizes]
        if not any(isinstance(size, Value) for size in sizes):
            return self.constant(sizes, INT64)
        if len(sizes) == 1 and isinstance(sizes[0], Value):
            return sizes[0]
        found: Value | None = self.graph.recall(("vector", *sizes))
        if found is None:
            found = self._shape_with(sizes)
        if found is None:
            parts: list[Any] = []
            for size in sizes:
                if not isinstance(size, Value) and parts and isinstance(parts[-1], list):
                    parts[-1].append(size)
                else:
                    parts.append(size if isinstance(size, Value) else [size])
            inputs: list[Value | None] = [p if isinstance(p, Value) else self.constant(p, INT64) for p in parts]
            found = self.append(Node("Concat", inputs, {"axis": 0}), [(INT64, (len(sizes),), False)])[0]
        found.sizes = tuple(sizes)
        self.graph.made[("vector", *sizes)] = found
        return found

    def scalar(self, x: Size | float, dtype: Any = None) -> Value:
        """A number, a size or any tensor of one element, as a tensor of rank 0."""
        if not isinstance(x, Value):
            return self.constant(x, dtype)
        pick = x.made_by("Gather")
        if pick and x.shape == (1,) and pick.input(0).made_by("Shape") and pick.input(1).is_const:
            sizes, x = x.sizes, self.Gather(pick.input(0), pick.input(1).load().item())
            x.sizes = x.sizes or sizes
        elif x.shape != ():
            x = self.Reshape(x, [])
        return x if dtype is None else self.Cast(x, to=dtype)

    def is_natural(self, x: Size) -> bool:
        """Whether every element is known not to be negative, as sizes are."""
        if not isinstance(x, Value):
            return x >= 0
        sizes = self._known(x)
        return sizes is not None and all(s.symbol is not None if isinstance(s, Value) else s >= 0 for s in sizes)

    def _settled(self, size: Any) -> Size:
        if not isinstance(size, Value):
            return as_int64(size)
        if size.size != 1:
            raise UnsupportedError(f"a size must be one number, not {size!r}")
        return size if size.dtype == INT64 and size.shape == (1,) and not size.is_const else self.sizes(size)[0]

    def _shape_with(self, sizes: list[Size]) -> Value | None:
        """The Shape node, if any, that gives just these sizes."""
        picks = [size.made_by("Gather") for size in sizes if isinstance(size, Value)]
        shapes = [pick.input(0).made_by("Shape") for pick in picks if pick]
        dims = tuple(size.symbol if isinstance(size, Value) else size for size in sizes)
        return next((s.outputs[0] for s in shapes if s and not s.attrs and s.input(0).shape == dims), None)

    def _shape_node(self, x: Value) -> Value:
        shape: Value | None = self.graph.recall(("shape", x))
        if shape is None:
            shape = self.graph.made["shape", x] = self.append(Node("Shape", [x], {}), [(INT64, (x.rank,), False)])[0]
        return shape

    def _as_size(self, value: Value, symbol: str | None) -> Value:
        value.sizes, value.symbol = (value,), symbol
        if symbol:
            self.graph.made["size", symbol] = value
        return value

    def _known(self, x: Value | None) -> list[Size] | None:
        if x is None or x.dtype not in (INT32, INT64) or x.shape is None or x.rank > 1 or (x.size or 0) > LONGEST:
            return None
        return self.sizes(x) if x.is_const or x.sizes is not None else None

    def _emit(self, node: Node, results: list[Result]) -> list[Value]:
        if not self.follows_sizes:
            return self.append(node, results)
        source = node.optional(0)
        if source is not None and source.shape is not None and node.op_type in ("Shape", "Size"):
            return [self._shape_of(source, node)]
        dtype, shape, _ = results[0]
        tracked = any(value is not None and value.sizes is not None for value in node.inputs)
        if not tracked or len(results) > 1 or dtype not in (INT32, INT64) or shape is None or len(shape) > 1:
            return self.append(node, results)
        sizes = self._follow(node)
        if sizes is None:
            return self.append(node, results)
        if not any(isinstance(size, Value) for size in sizes):
            return [self.constant(sizes if shape else sizes[0], dtype)]
        if shape and dtype == INT64 and (len(sizes) == 1 or node.op_type == "Concat"):
            return [self.vector(sizes)]
        value = self.append(node, results)[0]
        value.sizes = tuple(sizes)
        if shape and dtype == INT64 and self.graph.recall(("vector", *sizes)) is None:
            self.graph.made[("vector", *sizes)] = value
        return [value]

    def _shape_of(self, x: Value, node: Node) -> Value:
        if node.op_type == "Size":
            return self.scalar(self.numel(x))
        dims = self.dims(x)
        if sum(isinstance(size, Value) for size in dims) > 1 and self.graph.recall(("vector", *dims)) is None:
            self.graph.made[("vector", *dims)] = whole = self._shape_node(x)
            whole.sizes = tuple(dims)
        return self.vector(dims[node.attrs.get("start", 0) : node.attrs.get("end")])

    def _follow(self, node: Node) -> list[Size] | None:
        """The elements of the node's result, if those of its inputs are known."""
        operands = [self._known(value) for value in node.inputs]
        if node.op_type in ("Cast", *RESHAPES):
            return operands[0]
        if node.op_type in ("Gather", "Slice") and operands[0] is not None:
            rest = node.inputs[1:]
            if all(value is None or value.is_const for value in rest):
                arrays = [None if value is None else value.load() for value in rest]
                numbered = self.constant(np.arange(len(operands[0])), INT64)
                check_operands(Node(node.op_type, [numbered, *rest], node.attrs))
                places = FOLDS[node.op_type](numbered.load(), *arrays, **node.attrs)
                return [operands[0][place] for place in np.reshape(places, -1)]
        known = [operand for operand in operands if operand is not None]
        if len(known) < len(operands):
            return None
        if node.op_type == "Concat":
            return [size for operand in known for size in operand]
        if node.op_type in _ARITHMETIC and len(known) == 2 and all(known):
            length = max(map(len, known))
            left, right = (operand * (length // len(operand)) for operand in known)
            return [self._calculate(node.op_type, x, y, **node.attrs) for x, y in zip(left, right, strict=True)]
        return None

    def _calculate(self, op_type: str, x: Size, y: Size, **attrs: Any) -> Size:
        if isinstance(x, int) and isinstance(y, int):
            with np.errstate(all="ignore"):
                return int(FOLDS[op_type](np.array(x, INT64), np.array(y, INT64), **attrs))
        dim = self._resulting_dim(op_type, x, y)
        if isinstance(dim, int):
            return dim
        keys = [("size", dim), ("calculation", op_type, x, y, *attrs.values())]
        size: Value | None = self.graph.recall(keys[dim is None])
        if size is None:
            operands: list[Value | None] = [self.vector([x]), self.vector([y])]
            node = Node(op_type, operands, attrs)
            size = self.graph.made[keys[1]] = self._as_size(self.append(node, [(INT64, (1,), False)])[0], dim)
        return size

    def _resulting_dim(self, op_type: str, x: Size, y: Size) -> Dim | None:
        """What the result is known as, if it cannot be negative."""
        a, b = (size.symbol if isinstance(size, Value) else size if size >= 0 else None for size in (x, y))
        if op_type == "Max" and (a, b) != (None, None):
            if None not in (a, b) and (a == b or 0 in (a, b)):
                return a or b or 0
            return self.symbols.derived(op_type, x if a is None else a, y if b is None else b)
        if a is None or b is None:
            return None
        if op_type == "Mul":
            return self.symbols.product([a, b])
        quotient = self.symbols.quotient([a], [b]) if op_type in ("Div", "Mod") else None
        if quotient is not None:
            return quotient if op_type == "Div" else 0
        if op_type == "Sub":
            return 0 if a == b else a if b == 0 else None
        if op_type == "Add" and 0 in (a, b):
            return a or b
        return a if op_type == "Min" and a == b else self.symbols.derived(op_type, a, b)
