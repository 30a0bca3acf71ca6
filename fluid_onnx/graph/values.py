"""Values, nodes and graphs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fluid.program import StoredTensor
from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.element_types import DType

if TYPE_CHECKING:
    from fluid_onnx.graph.builder import Builder

Dim: TypeAlias = int | str  # a string is a symbol: equal symbols are equal sizes
Shape: TypeAlias = tuple[Dim, ...]

SMALL = 1024  # elements; a larger constant is not kept in memory if it can be had again
BLOCK_BYTES = 1 << 19  # of a weight that is worked on piece by piece. The memory of larger ones is not reused


class RankError(UnsupportedError):
    """A rank is needed that only the run decides."""


@dataclass(frozen=True)
class Deferred:
    """A large constant that is computed from others when it is needed, so that weights never pile up in memory."""

    compute: Callable[..., np.ndarray]
    sources: tuple[Value, ...]
    depth: int
    by_rows: bool = False  # whether some rows of the result can be computed from just those rows of each source
    node: Node | None = None  # the node that was folded, should computing it at run time prove better

    def load(self) -> np.ndarray:
        return self.of(*(source.load() for source in self.sources))

    def of(self, *arrays: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.compute(*arrays)


def _operator(op_type: str, *, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        return self.builder.node(op_type, (other, self) if reflected else (self, other))[0]

    return apply


class Value:
    """A tensor in the graph, with all that is known of it before the run.

    Python's operators emit nodes. As in ONNX, `/` and `//` on integers truncate. `==` is identity.
    """

    __slots__ = (
        "builder",
        "data",
        "dtype",
        "hint",
        "is_sequence",
        "name",
        "node",
        "possible",
        "shape",
        "sizes",
        "symbol",
    )
    __array_ufunc__ = None  # so that `array * value` comes here

    def __init__(self, builder: Builder, dtype: DType, shape: Shape | None, *, is_sequence: bool = False) -> None:
        self.builder = builder
        self.dtype = dtype
        self.shape = shape  # None when even the rank is unknown; for a sequence, that of its elements
        self.possible: tuple[Shape, ...] = ()  # where its rank is open, or its length as a list of sizes: the cases
        self.is_sequence = is_sequence
        self.node: Node | None = None
        self.data: np.ndarray | StoredTensor | Deferred | None = None
        self.name: str | None = None  # a Paddle tensor that this equals exactly
        self.hint: str | None = None  # a readable name, where there is no such tensor
        self.sizes: tuple[Size, ...] | None = None  # the elements, when they are worked out from shapes
        self.symbol: str | None = None  # on a Size: the dimension that it equals, so it is not negative

    @property
    def dims(self) -> Shape:
        """The shape, for code that cannot do without the rank."""
        if self.shape is None:
            raise RankError("the rank of one of its inputs depends on the data")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> int | None:
        """The number of elements, if it is fixed."""
        if self.shape is None or self.is_sequence:
            return None
        fixed = [dim for dim in self.shape if isinstance(dim, int)]
        return math.prod(fixed) if len(fixed) == len(self.shape) or 0 in fixed else None

    @property
    def is_const(self) -> bool:
        return self.data is not None

    @property
    def const(self) -> np.ndarray | None:
        """The elements of a constant, else None. This reads a weight into memory; `is_const` does not."""
        return None if self.data is None else self.load()

    @property
    def nbytes(self) -> int:
        return (self.size or 0) * self.dtype.itemsize

    def load(self) -> np.ndarray:
        if self.data is None:
            raise UnsupportedError("one of its inputs must be a constant, but is computed at run time")
        if isinstance(self.data, np.ndarray):
            return self.data
        return np.asarray(self.data.load(), self.dtype).reshape([int(dim) for dim in self.dims])

    def number(self) -> Any:
        """The one element of a constant."""
        if self.size != 1:
            raise UnsupportedError(f"it takes {self!r} where one number belongs")
        return self.load().item()

    def blocks(self, rows: int | None = None) -> Iterator[np.ndarray]:
        """The elements of a constant, some rows at a time. Where its source allows, it is never in memory whole."""
        count = int(self.dims[0]) if self.dims else 0
        sources = self.data.sources if isinstance(self.data, Deferred) and self.data.by_rows else ()
        widest = max(value.nbytes for value in (self, *sources))
        rows = rows or max(BLOCK_BYTES * count // max(widest, 1), 1)
        if rows >= count:
            yield self.load()
        elif isinstance(self.data, StoredTensor):
            yield from (self.data.rows(start, start + rows).load() for start in range(0, count, rows))
        elif isinstance(self.data, Deferred) and self.data.by_rows:
            for arrays in zip(*(source.blocks(rows) for source in self.data.sources), strict=True):
                yield np.asarray(self.data.of(*arrays), self.dtype)
        else:
            yield from np.split(self.load(), range(rows, count, rows))

    def made_by(self, *op_types: str) -> Node | None:
        """The node that makes this value, if it is of one of these types."""
        return self.node if self.node and self.node.op_type in op_types and not self.node.domain else None

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("Div"), _operator("Div", reflected=True)
    __mod__, __rmod__ = _operator("Mod"), _operator("Mod", reflected=True)
    __and__, __rand__ = _operator("And"), _operator("And", reflected=True)
    __or__, __ror__ = _operator("Or"), _operator("Or", reflected=True)
    __lt__, __gt__ = _operator("Less"), _operator("Greater")

    def __le__(self, other: Any) -> Value:
        return self.builder.ordered("Less", self, other)

    def __ge__(self, other: Any) -> Value:
        return self.builder.ordered("Greater", self, other)

    def __neg__(self) -> Value:
        return self.builder.node("Neg", (self,))[0]

    def __invert__(self) -> Value:
        return self.builder.node("Not", (self,))[0]

    def __bool__(self) -> bool:
        raise TypeError("a Value has no truth before the run: test `is None`, `is_const` or `isinstance(size, int)`")

    def __repr__(self) -> str:
        shape = "?" if self.shape is None else ", ".join(map(str, self.shape))
        return f"<{self.name or self.hint or 'Value'}: {self.dtype}[{shape}]>"


Size: TypeAlias = int | Value  # a Value here is int64 with shape [1]


@dataclass(eq=False, slots=True)
class Node:
    op_type: str
    inputs: list[Value | None]
    attrs: dict[str, Any]
    outputs: list[Value] = field(default_factory=list)
    origins: tuple[str, ...] = ()  # the Paddle operators that it does the work of, as "conv2d.3"
    domain: str = ""

    def input(self, index: int) -> Value:
        """An input that the node is known to have."""
        value = self.inputs[index]
        assert value is not None
        return value

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def integers(self, name: str, index: int) -> list[int] | None:
        """A list that is an attribute in early opsets and an input in later ones. None unless given and constant."""
        if name in self.attrs:
            return list(self.attrs[name])
        value = self.optional(index)
        return value.load().reshape(-1).tolist() if value is not None and value.is_const else None

    def subgraphs(self) -> list[Graph]:
        return [attr for attr in self.attrs.values() if isinstance(attr, Graph)]


@dataclass(eq=False)
class Graph:
    """Nodes in order. Constants belong to no graph: any node may read them."""

    parent: Graph | None = None
    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    made: dict[Any, Any] = field(default_factory=dict, repr=False)  # results that need not be computed again

    def recall(self, key: Any) -> Any:
        """What this graph, or one around it, has already made under `key`."""
        found = self.made.get(key)
        return self.parent.recall(key) if found is None and self.parent else found

    def walk(self) -> Iterator[Node]:
        """Yield every node, those of subgraphs included."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs():
                yield from subgraph.walk()

    def reads(self) -> Iterator[Value]:
        """Yield a value for each time that it is read or returned, in subgraphs too."""
        for node in self.nodes:
            yield from (value for value in node.inputs if value is not None)
            for subgraph in node.subgraphs():
                yield from subgraph.reads()
        yield from self.outputs

    def constants(self) -> list[Value]:
        return list(dict.fromkeys(value for value in self.reads() if value.is_const))


@dataclass(eq=False)
class Model:
    """The main graph, with the names of its inputs and outputs in their order."""

    graph: Graph
    opset: int
    input_names: list[str]
    output_names: list[str]
    metadata: dict[str, str] = field(default_factory=dict)
