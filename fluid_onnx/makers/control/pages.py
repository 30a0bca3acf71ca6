"""A list of tensors of one shape, which a loop can change in a time that hardly depends on its length.

Every change to an ONNX sequence costs time for each element, and every change to a tensor copies all of it. So the
elements are stacked in pages of a modest size, and only the pages form a sequence.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import FLOAT32, FLOAT64, INT32, INT64
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.values import Dim, Node
from fluid_onnx.makers.control.storage import SEQUENCE_OPSET, VARYING_LIST, Element, Stretch, sequence_node
from fluid_onnx.ops import Scope, Value
from fluid_onnx.variables.bindings import Ragged

PAGE_BYTES = 32 * 1024  # copying this much takes about as long as starting a node
_COMMON_TYPES = (FLOAT32, FLOAT64, INT32, INT64)

SizeSources = Mapping[Dim, tuple[Value, int]]  # for each dynamic size, a tensor and an axis that have it


def fits_pages(scope: Scope, element: Element | None, sizes: SizeSources) -> bool:
    if element is None or (element.dtype not in _COMMON_TYPES and scope.avoids(Quirk.SPLITS_FEW_TYPES)):
        return False
    return all(isinstance(dim, int) or dim in sizes for dim in element.shape)


@dataclass(eq=False)
class Pages(Stretch):
    sequence: Value  # never empty
    per_page: Value
    start: Value  # the place of the first element on the first page
    count: Value
    held: Element

    @classmethod
    def of(cls, scope: Scope, stack: Value, element: Element) -> Pages:
        scope.require_opset(SEQUENCE_OPSET, VARYING_LIST)
        count, *sizes = scope.dims(stack)
        numbers = PAGE_BYTES // element.dtype.itemsize
        per_page = scope.maximum(numbers // scope.maximum(scope.product(sizes), 1), 1)
        spare = scope.full([per_page - count % per_page, *sizes], 0, element.dtype)
        per_page = scope.scalar(per_page, INT64)
        sequence = sequence_node(scope, "SplitToSequence", [scope.concat([stack, spare], 0), per_page], element.dtype)
        return cls(sequence, per_page, scope.constant(0), scope.scalar(count, INT64), element)

    @classmethod
    def empty(cls, scope: Scope, element: Element, sources: SizeSources) -> Pages:
        sizes = [dim if isinstance(dim, int) else scope.dim(*sources[dim]) for dim in element.shape]
        return cls.of(scope, scope.full([0, *sizes], 0, element.dtype), element)

    @property
    def state(self) -> list[Value]:
        """What a loop or a branch passes on, in the order that the constructor takes."""
        return [self.sequence, self.per_page, self.start, self.count]

    @classmethod
    def from_state(cls, state: Sequence[Value], element: Element) -> Pages:
        sequence, per_page, start, count = state
        return cls(sequence, per_page, start, count, element)

    def element(self) -> Element:
        return self.held

    def has_one_shape(self) -> bool:
        return True

    def at(self, scope: Scope, index: Value) -> Ragged:
        number, row = self._place(index)
        return Ragged(scope.Gather(self._page(scope, self.sequence, number), row), ())

    def stacked(self, scope: Scope) -> Value:
        everything = self._stack(scope, Node("ConcatFromSequence", [self.sequence], {"axis": 0}))
        start, end = scope.reshape(self.start, [1]), scope.reshape(self.start + self.count, [1])
        return scope.assume(scope.slice(everything, [0], [start], [end]), [scope.symbols.counted(), *self.held.shape])

    def written(self, scope: Scope, index: Value, rows: Value) -> Pages:
        number, row = self._place(index)
        page_count = scope.append(Node("SequenceLength", [self.sequence], {}), [(INT64, (), False)])[0]
        missing = number + 1 - page_count

        def changed(sequence: Value) -> list[Value]:
            page = self._page(scope, sequence, number)
            page = scope.ScatterND(page, scope.reshape(row, [1, 1]), scope.unsqueeze(rows, [0]))
            return [self._replaced(scope, sequence, number, page, number)]

        def grown() -> list[Value]:
            filler = self._page(scope, self.sequence, scope.constant(0))  # any page will do

            def add(_: Value, carried: list[Value]) -> Step:
                return Step([sequence_node(scope, "SequenceInsert", [carried[0], filler], filler.dtype)])

            return changed(scope.loop(add, [self.sequence], count=missing)[0])

        (sequence,) = scope.branch(missing > 0, grown, lambda: changed(self.sequence))
        return replace(self, sequence=sequence, count=scope.maximum(self.count, index + 1))

    def appended(self, scope: Scope, rows: Value) -> Pages:
        return replace(self.written(scope, self.count, rows), count=self.count + 1)

    def extended(self, scope: Scope, run: Stretch) -> Pages:
        def add(index: Value, carried: list[Value]) -> Step:
            pages = replace(self, sequence=carried[0])
            return Step([pages.written(scope, self.count + index, run.at(scope, index).rows).sequence])

        (sequence,) = scope.loop(add, [self.sequence], count=run.count)
        return replace(self, sequence=sequence, count=self.count + run.count)

    def without_last(self) -> Pages:
        return replace(self, count=self.count - 1)

    def without_first(self, scope: Scope) -> Pages:
        """A page that is used up moves to the back, to be used again."""
        zero, (is_used_up, start) = scope.constant(0), self._place(scope.constant(1))
        page_count = scope.append(Node("SequenceLength", [self.sequence], {}), [(INT64, (), False)])[0]
        page = self._page(scope, self.sequence, zero)
        sequence = self._replaced(scope, self.sequence, zero, page, is_used_up * (page_count - 1))
        return replace(self, sequence=sequence, start=start, count=self.count - 1)

    def _place(self, index: Value) -> tuple[Value, Value]:
        """An element's page, and its row there."""
        place = self.start + index
        return place // self.per_page, place % self.per_page

    def _page(self, scope: Scope, sequence: Value, number: Value) -> Value:
        return self._stack(scope, Node("SequenceAt", [sequence, number], {}))

    def _stack(self, scope: Scope, node: Node) -> Value:
        return scope.append(node, [(self.held.dtype, (scope.symbols.counted(), *self.held.shape), False)])[0]

    def _replaced(self, scope: Scope, sequence: Value, old_place: Value, page: Value, new_place: Value) -> Value:
        others = sequence_node(scope, "SequenceErase", [sequence, old_place], page.dtype)
        return sequence_node(scope, "SequenceInsert", [others, page, new_place], page.dtype)
