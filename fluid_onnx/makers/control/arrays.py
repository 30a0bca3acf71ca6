"""A tensor array, as the elements that are known before the run and the runs of those that are not."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.makers.control.forms import Form
from fluid_onnx.makers.control.indices import difference
from fluid_onnx.makers.control.pages import Pages, SizeSources, fits_pages
from fluid_onnx.makers.control.storage import (
    Computed,
    Element,
    Store,
    Stretch,
    columns_of,
    element_of,
    item_of,
    sizes_of,
)
from fluid_onnx.ops import Maker, Operator, Scope, UnsupportedError, Value
from fluid_onnx.variables.bindings import Composite, Ragged

Part = Ragged | Stretch
LONGEST_GAP = 256  # more unset elements than this are filled in at run time


@dataclass(frozen=True, eq=False)
class TensorArray(Composite):
    parts: tuple[Part, ...] = ()

    description = "a tensor array"
    makers: ClassVar[dict[str, Maker]] = {}  # for the ordinary operators that take an array too

    def convert(self, maker: Callable[[Operator, Scope], Any], operator: Operator, scope: Scope) -> Any:
        return self.makers.get(operator.type, maker)(operator, scope)

    @property
    def items(self) -> list[Ragged] | None:
        """The elements, if all are known before the run."""
        items = [part for part in self.parts if isinstance(part, Ragged)]
        return items if len(items) == len(self.parts) else None

    def length(self, scope: Scope) -> Value:
        counts = [part.count for part in self.parts if isinstance(part, Stretch)]
        return sum(counts, scope.constant(len(self.parts) - len(counts)))

    def form(self, scope: Scope) -> Form | None:
        forms = [Form.of(part) if isinstance(part, Ragged) else part.form(scope) for part in self.parts]
        return reduce(Form.covering, forms) if forms else None

    def element(self) -> Element | None:
        return shared_element([self])

    def _known_place(self, scope: Scope, index: Value) -> int | None:
        """The place among the parts of the element at `index`, if it is sure to be a known one."""
        from_end = difference(self.length(scope), index)
        if from_end is not None and 0 < from_end <= len(self.parts) and TensorArray(self.parts[-from_end:]).items:
            return len(self.parts) - from_end
        place = int(index.load()) if index.is_const else len(self.parts)
        return place if 0 <= place < len(self.parts) and TensorArray(self.parts[: place + 1]).items else None

    def read(self, scope: Scope, index: Value) -> Ragged:
        place = self._known_place(scope, index)
        if isinstance(item := None if place is None else self.parts[place], Ragged):
            return item
        if (form := self.form(scope)) is None:
            raise UnsupportedError("it reads from an empty tensor array")
        if items := self.items:
            if len({(item.rows.shape, item.lod) for item in items}) == 1 and form.shape is not None:
                return Ragged(scope.Gather(scope.stack([item.rows for item in items], 0), index), items[0].lod)
            return self.stored(scope, form).at(scope, index)
        if isinstance(only := self.parts[0], Stretch) and len(self.parts) == 1:
            return only.at(scope, index)
        cut = next(place for place, part in enumerate(self.parts) if isinstance(part, Stretch)) or 1
        front, back = TensorArray(self.parts[:cut]), TensorArray(self.parts[cut:])

        def from_part(part: TensorArray, index: Value) -> list[Value]:
            item = form.fitted(scope, part.read(scope, index))
            return [item.rows, *item.lod]

        middle = front.length(scope)
        rows, *lod = scope.branch(
            index < middle, lambda: from_part(front, index), lambda: from_part(back, index - middle)
        )
        return form.marked(Ragged(rows, tuple(lod)))

    def written(self, scope: Scope, index: Value, item: Ragged) -> TensorArray:
        """Where Paddle leaves a gap of unset elements, these are copies of the new one."""
        beyond, place = difference(index, self.length(scope)), self._known_place(scope, index)
        if beyond is not None and 0 <= beyond <= LONGEST_GAP:
            return TensorArray(self.parts + (item,) * (beyond + 1))
        if place is not None:
            return TensorArray((*self.parts[:place], item, *self.parts[place + 1 :]))
        element, sizes = TensorArray((*self.parts, item)).element(), scope.visible_sizes()
        if element and fits_pages(scope, element, sizes):
            return TensorArray((self.paged(scope, element, sizes).written(scope, index, item.rows),))
        return TensorArray((self.stored(scope, Form.of(item)).written(scope, index, item),))

    def without(self, scope: Scope, index: Value) -> TensorArray:
        place = self._known_place(scope, index)
        if place is not None:
            return TensorArray(self.parts[:place] + self.parts[place + 1 :])
        element, sizes = self.element(), scope.visible_sizes()
        if element and fits_pages(scope, element, sizes):
            if difference(self.length(scope), index) == 1:
                return TensorArray((self.paged(scope, element, sizes).without_last(),))
            if index.is_const and index.load() == 0:
                return TensorArray((self.paged(scope, element, sizes).without_first(scope),))
        return TensorArray((self.stored(scope).erased(scope, index),))

    def sliced(self, scope: Scope, start: Value, end: Value) -> TensorArray:
        if self.items is not None and start.is_const and end.is_const:
            return TensorArray(self.parts[int(start.load()) : int(end.load())])
        if not self.parts:
            return self
        count = scope.maximum(scope.minimum(end, self.length(scope)) - start, 0)
        return TensorArray((Computed(count, lambda index: self.read(scope, start + index)),))

    def stored(self, scope: Scope, other: Form | None = None) -> Store:
        """The array as ONNX sequences, which can also take elements of the form `other`."""
        forms = [form for form in (self.form(scope), other) if form]
        if not forms:
            raise UnsupportedError("it reads from an empty tensor array")
        form = reduce(Form.covering, forms)
        first = next((place for place, part in enumerate(self.parts) if isinstance(part, Stretch)), len(self.parts))
        run = self.parts[first] if first < len(self.parts) else None
        store = run.stored(scope).widened(scope, form) if isinstance(run, Stretch) else Store.empty(scope, form)
        for place, part in enumerate(self.parts):
            if isinstance(part, Ragged):
                store = store.inserted(scope, part, scope.constant(place) if place < first else None)
            elif place > first:
                store = store.extended(scope, part)
        return store

    def paged(self, scope: Scope, element: Element, sizes: SizeSources) -> Pages:
        if not self.parts:
            return Pages.empty(scope, element, sizes)
        pages, *others = self.parts
        if not isinstance(pages, Pages):
            return Pages.of(scope, self.stacked(scope, 0), element)
        for part in others:
            pages = pages.appended(scope, part.rows) if isinstance(part, Ragged) else pages.extended(scope, part)
        return pages

    def stacked(self, scope: Scope, axis: int) -> Value:
        if items := self.items:
            return scope.stack([item.rows for item in items], axis)
        found = [part.rows if isinstance(part, Ragged) else part.stacked(scope) for part in self.parts]
        stacks = [stack for stack in found if stack is not None and stack.shape is not None]
        if not stacks or len(stacks) < len(found):
            return self.stored(scope).joined(scope, axis, stack=True)
        known = next((scope.dims(part.rows) for part in self.parts if isinstance(part, Ragged)), None)
        if known is not None:  # a loop that never ran cannot say what sizes its elements would have had
            counts = [1 if isinstance(p, Ragged) else scope.dim(s, 0) for p, s in zip(self.parts, stacks, strict=True)]
            stacks = [scope.reshape(stack, [count, *known]) for stack, count in zip(stacks, counts, strict=True)]
        return scope.move_axis(scope.concat(stacks, 0), 0, axis)

    def concatenated(self, scope: Scope, axis: int) -> Value:
        if not self.parts or not all(isinstance(part, Ragged) or part.has_one_shape() for part in self.parts):
            return self.stored(scope).joined(scope, axis)
        pieces = []
        for part in self.parts:
            if isinstance(part, Ragged):
                pieces.append(part.rows)
                continue
            stack = TensorArray((part,)).stacked(scope, 0)
            count, *sizes = scope.dims(stack)
            axis = normal_axis(axis, len(sizes))
            sizes[axis] = scope.product([count, sizes[axis]])
            pieces.append(scope.reshape(scope.move_axis(stack, 0, axis), sizes))
        return scope.concat(pieces, axis)

    def flattened(self, scope: Scope) -> Ragged:
        """All rows end to end, with their offsets."""
        if (form := self.form(scope)) and form.may_be_plain:
            raise UnsupportedError("it joins a tensor array in which only some elements are sequences")
        if items := self.items:
            columns = zip(*(columns_of(scope, item) for item in items), strict=False)
            return item_of(scope, [scope.concat(column, 0) for column in columns])
        store = self.stored(scope)
        return item_of(scope, [store.joined(scope, 0, column=column) for column in range(len(store.sequences))])

    def sizes(self, scope: Scope) -> Value:
        """A row of `sizes_of` for each element."""
        rows = [
            p.sizes(scope) if isinstance(p, Stretch) else scope.unsqueeze(sizes_of(scope, p), [0]) for p in self.parts
        ]
        return scope.concat(rows, 0)


def shared_element(arrays: Iterable[TensorArray]) -> Element | None:
    """What every element of these arrays is like, if they have any and all are alike."""
    parts = [part for array in arrays for part in array.parts]
    elements = {element_of(part) if isinstance(part, Ragged) else part.element() for part in parts}
    return elements.pop() if len(elements) == 1 else None
