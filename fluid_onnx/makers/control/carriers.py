"""How a loop carries each variable that it changes.

A variable starts with the cheapest carrier that may suit it. Once the body is converted, the carrier either agrees
with what the body did, or names a more general one with which to convert the body again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import is_signed_integer
from fluid_onnx.makers.control.arrays import TensorArray, shared_element
from fluid_onnx.makers.control.blocks import EMPTY
from fluid_onnx.makers.control.forms import AnyTensor, Form, as_item, by_kind, forms_of, gathered, is_unset, spread
from fluid_onnx.makers.control.indices import difference
from fluid_onnx.makers.control.pages import Pages, SizeSources, fits_pages
from fluid_onnx.makers.control.storage import SEQUENCE_OPSET, Element, Recording, Store, Stretch, columns_of, sizes_of
from fluid_onnx.makers.math.complex_numbers import Complex
from fluid_onnx.ops import Scope, UnsupportedError, Value
from fluid_onnx.variables.attempts import StartAgainError
from fluid_onnx.variables.bindings import Binding, Ragged


class RetryError(StartAgainError):
    """The body must be converted again, with some carriers replaced."""

    def __init__(self, replacements: dict[Carrier, Carrier]) -> None:
        self.replacements = replacements


@dataclass(eq=False)
class Carrier:
    """Carries nothing: the variable is unset, or is thought to stay as it is."""

    before: Binding | None

    def start(self, scope: Scope) -> Sequence[Value]:
        return []

    def enter(self, scope: Scope, index: Value, state: Iterator[Value]) -> Binding | None:
        """What the variable holds at the start of pass `index`. It takes as much of `state` as `start` gave."""
        return self.before

    def revised(self, scope: Scope, entered: Binding | None, after: Binding | None) -> Carrier:
        if after is entered or is_unset(after):
            return self
        if isinstance(after, TensorArray):
            return Listed(self.before if isinstance(self.before, TensorArray) else EMPTY, after.form(scope))
        if isinstance(after, Complex):
            return Paired.of(self.before, after)
        if not isinstance(after, AnyTensor):
            raise UnsupportedError("a loop changes a variable that is neither a tensor nor a tensor array")
        before = self.before if isinstance(self.before, AnyTensor) and not is_unset(self.before) else None
        return Plain(before, by_kind([*forms_of(before), *forms_of(after)]))

    def resumed(self, scope: Scope, before: Binding | None) -> Carrier:
        """The carrier for another attempt at the loop, which keeps what this one has learnt."""
        return first_carrier(scope, before)

    def leave(self, scope: Scope, after: Binding | None, state: list[Value]) -> Step:
        return Step([])

    def finish(self, scope: Scope, passes: Value, state: list[Value], stacks: list[Value]) -> Binding | None:
        return self.enter(scope, passes, iter(state))


@dataclass(eq=False)
class Plain(Carrier):
    before: AnyTensor | None
    forms: tuple[Form, ...]  # one for each kind of tensor that the variable may hold

    def start(self, scope: Scope) -> Sequence[Value]:
        return spread(scope, self.before, self.forms)

    def enter(self, scope: Scope, index: Value, state: Iterator[Value]) -> Binding:
        return gathered(scope, state, self.forms)

    def revised(self, scope: Scope, entered: Binding | None, after: Binding | None) -> Carrier:
        if isinstance(after, TensorArray):
            return Listed(EMPTY, after.form(scope))
        if isinstance(after, Complex):
            return Paired.of(self.before, after)
        if not isinstance(after, AnyTensor) or is_unset(after):
            return self
        forms = by_kind([*self.forms, *forms_of(after)])
        if _ranks(forms) != _ranks(self.forms):
            return Plain(self.before, forms)
        # The body sees these sizes only where the rank is open. Elsewhere the loop itself finds those that vary.
        is_seen = any(new.shapes != old.shapes and not new.shape for new, old in zip(forms, self.forms, strict=True))
        if is_seen:
            return Plain(self.before, forms)
        self.forms = forms
        return self

    def resumed(self, scope: Scope, before: Binding | None) -> Carrier:
        if not isinstance(before, AnyTensor | None):
            return first_carrier(scope, before)
        before = None if is_unset(before) else before
        return Plain(before, by_kind([*self.forms, *forms_of(before)]))

    def leave(self, scope: Scope, after: Binding | None, state: list[Value]) -> Step:
        if not isinstance(after, AnyTensor) or is_unset(after):
            return Step(state)
        return Step(spread(scope, after, self.forms))


def _ranks(forms: Sequence[Form]) -> list[list[int]]:
    return [[len(shape) for shape in form.shapes] for form in forms]


@dataclass(eq=False)
class Paired(Carrier):
    """A complex tensor, as its two parts."""

    parts: list[Carrier]

    @classmethod
    def of(cls, before: Binding | None, after: Complex) -> Paired:
        starts = [None, None] if is_unset(before) else _parts(before)
        pairs = zip(starts, _parts(after), strict=True)
        return cls(before, [Plain(start, by_kind([*forms_of(start), *forms_of(end)])) for start, end in pairs])

    def start(self, scope: Scope) -> Sequence[Value]:
        return [value for part in self.parts for value in part.start(scope)]

    def enter(self, scope: Scope, index: Value, state: Iterator[Value]) -> Binding:
        return Complex.of_parts(*(part.enter(scope, index, state) for part in self.parts))

    def revised(self, scope: Scope, entered: Binding | None, after: Binding | None) -> Carrier:
        ends = zip(self.parts, _parts(after), strict=True)
        parts = [part.revised(scope, None, end) for part, end in ends]
        return self if parts == self.parts else Paired(self.before, parts)

    def resumed(self, scope: Scope, before: Binding | None) -> Carrier:
        starts = [None, None] if is_unset(before) else _parts(before)
        return Paired(before, [part.resumed(scope, start) for part, start in zip(self.parts, starts, strict=True)])

    def leave(self, scope: Scope, after: Binding | None, state: list[Value]) -> Step:
        return Step(_parts(after))


def _parts(binding: Binding | None) -> Sequence[Value]:
    if not isinstance(binding, Complex):
        raise UnsupportedError("a loop variable changes between a complex tensor and something else")
    return binding.real, binding.imag


@dataclass(eq=False)
class Counter(Carrier):
    """A whole number that each pass adds 1 to. Knowing that tells appends from other writes to an array."""

    before: Value

    def enter(self, scope: Scope, index: Value, state: Iterator[Value]) -> Binding:
        return self.before + scope.cast(index, self.before.dtype)

    def revised(self, scope: Scope, entered: Binding | None, after: Binding | None) -> Carrier:
        assert isinstance(entered, Value)
        is_alike = isinstance(after, Value) and (after.dtype, after.shape) == (entered.dtype, entered.shape)
        if isinstance(after, Value) and is_alike and difference(after, entered) == 1:
            return self
        return Plain(self.before, forms_of(self.before)).revised(scope, entered, after)


@dataclass(eq=False)
class Listed(Carrier):
    """An array that the body may do anything to."""

    before: TensorArray
    form: Form | None  # None until the body shows what it puts in an empty array

    def start(self, scope: Scope) -> Sequence[Value]:
        return self.before.stored(scope, self.form).sequences if self.form else []

    def enter(self, scope: Scope, index: Value, state: Iterator[Value]) -> Binding:
        if self.form is None:
            return self.before
        return TensorArray((Store.of(scope, [next(state) for _ in range(1 + self.form.levels)], self.form),))

    def revised(self, scope: Scope, entered: Binding | None, after: Binding | None) -> Carrier:
        arrays = (self.before, _array(after))
        forms = [form for form in (self.form, *(array.form(scope) for array in arrays)) if form]
        form = forms[0].covering(forms[-1]) if forms else None
        return self if form == self.form else Listed(self.before, form)

    def resumed(self, scope: Scope, before: Binding | None) -> Carrier:
        before = before if isinstance(before, TensorArray) else EMPTY
        forms = [form for form in (self.form, before.form(scope)) if form]
        return Listed(before, forms[0].covering(forms[-1]) if forms else None)

    def leave(self, scope: Scope, after: Binding | None, state: list[Value]) -> Step:
        return Step(_array(after).stored(scope, self.form).sequences if self.form else [])


@dataclass(eq=False)
class Paged(Carrier):
    """The same, where all its elements keep one shape. It costs hardly more for being long."""

    before: TensorArray
    element: Element | None  # None until the body shows what it puts in an empty array
    outer_sizes: SizeSources

    def start(self, scope: Scope) -> Sequence[Value]:
        return self.before.paged(scope, self.element, self.outer_sizes).state if self.element else []

    def enter(self, scope: Scope, index: Value, state: Iterator[Value]) -> Binding:
        return TensorArray((Pages.from_state(list(state), self.element),)) if self.element else self.before

    def revised(self, scope: Scope, entered: Binding | None, after: Binding | None) -> Carrier:
        arrays = [_array(entered), _array(after)]
        element = shared_element(arrays)
        if any(array.parts for array in arrays) and not fits_pages(scope, element, self.outer_sizes):
            return Listed(self.before, self.before.form(scope)).revised(scope, entered, after)
        return self if element == self.element else replace(self, element=element)

    def resumed(self, scope: Scope, before: Binding | None) -> Carrier:
        return _any_array(scope, before if isinstance(before, TensorArray) else EMPTY, scope.visible_sizes())

    def leave(self, scope: Scope, after: Binding | None, state: list[Value]) -> Step:
        return Step(_array(after).paged(scope, self.element, self.outer_sizes).state if self.element else [])


def _any_array(scope: Scope, before: TensorArray, outer_sizes: SizeSources) -> Carrier:
    element = before.element()
    if not before.parts or fits_pages(scope, element, outer_sizes):
        return Paged(before, element, outer_sizes)
    return Listed(before, before.form(scope))


@dataclass(eq=False)
class _Earlier(Stretch):
    """What earlier passes appended, which an `Appended` carrier cannot show to the body."""

    count: Value
    carrier: Appended

    def at(self, scope: Scope, index: Value) -> Ragged:
        raise RetryError({self.carrier: self.carrier.general(scope)})


@dataclass(eq=False)
class Appended(Carrier):
    """An array that each pass adds one element to, reading at most the last. It costs no more for being long."""

    before: TensorArray
    last: Plain | None
    outer_sizes: SizeSources
    form: Form | None = None  # of the new elements, once the body has shown one
    is_regular: bool = False

    def general(self, scope: Scope) -> Carrier:
        return _any_array(scope, self.before, self.outer_sizes)

    def start(self, scope: Scope) -> Sequence[Value]:
        has_store = self.form and scope.opset >= SEQUENCE_OPSET
        sequences = Store.empty(scope, self.form).sequences if self.form and has_store else []
        return [*(self.last.start(scope) if self.last else []), *sequences]

    def enter(self, scope: Scope, index: Value, state: Iterator[Value]) -> Binding:
        length = self.before.length(scope) + index
        last = None if self.last is None else self.last.enter(scope, index, state)
        if isinstance(last, Value | Ragged):
            return TensorArray((_Earlier(length - 1, self), as_item(last)))
        return TensorArray((_Earlier(length, self),))

    def revised(self, scope: Scope, entered: Binding | None, after: Binding | None) -> Carrier:
        *kept, item = _array(after).parts or [None]
        if tuple(kept) != _array(entered).parts or not isinstance(item, Ragged):
            return self.general(scope)
        last = self.last and self.last.revised(scope, None, item)
        if isinstance(last, Plain) and len(last.forms) > 1:
            return self.general(scope)
        shapes = [column.shape for column in columns_of(scope, item)]
        self.is_regular = all(
            shape is not None and all(isinstance(dim, int) or dim in self.outer_sizes for dim in shape)
            for shape in shapes
        )
        form = Form.of(item)
        if (
            self.form is None
            or last is not self.last
            or (form.dtype, form.levels) != (self.form.dtype, self.form.levels)
        ):
            return replace(self, form=form, last=last if isinstance(last, Plain) else None)
        self.form = form  # its sizes play no part in the body
        return self

    def resumed(self, scope: Scope, before: Binding | None) -> Carrier:
        fresh = first_carrier(scope, before)
        return replace(fresh, form=self.form) if isinstance(fresh, Appended) else fresh

    def leave(self, scope: Scope, after: Binding | None, state: list[Value]) -> Step:
        item, count = _array(after).parts[-1], self._last_count()
        assert isinstance(item, Ragged) and self.form
        last = self.last.leave(scope, item, state[:count]).carried if self.last else []
        sequences = state[count:] and Store(scope.constant(0), state[count:], self.form).inserted(scope, item).sequences
        return Step([*last, *sequences], [*columns_of(scope, item), sizes_of(scope, item)])

    def finish(self, scope: Scope, passes: Value, state: list[Value], stacks: list[Value]) -> Binding:
        assert self.form
        sequences = state[self._last_count() :]
        store = Store(passes, sequences, self.form) if sequences else None
        return TensorArray((*self.before.parts, Recording(passes, stacks[:-1], stacks[-1], self.is_regular, store)))

    def _last_count(self) -> int:
        return 1 + self.last.forms[0].levels if self.last else 0


def _array(binding: Binding | None) -> TensorArray:
    if not isinstance(binding, TensorArray):
        raise UnsupportedError("a loop variable changes from a tensor array to a tensor")
    return binding


def first_carrier(scope: Scope, before: Binding | None) -> Carrier:
    if isinstance(before, TensorArray):
        final = before.parts[-1] if before.parts else None
        last = Plain(final, forms_of(final)) if isinstance(final, Ragged) else None
        return Appended(before, last, scope.visible_sizes())
    is_parameter = isinstance(before, Value) and scope.parameters.get(before.name or "") is before
    if not isinstance(before, AnyTensor) or is_unset(before) or is_parameter:
        return Carrier(before)
    if isinstance(before, Value) and before.size == 1 and is_signed_integer(before.dtype):
        return Counter(before)
    return Plain(before, forms_of(before))
