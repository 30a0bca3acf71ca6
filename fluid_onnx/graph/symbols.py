"""Names for sizes that only the run decides, and what follows from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.values import Dim, Shape

MOST_MEMBERS = 16
Factors = tuple[int, tuple[str, ...]]


class Symbols:
    """Hands out symbols. Products are kept in a normal form, which settles most `-1` in reshapes."""

    def __init__(self) -> None:
        self._count = 0
        self._taken: set[str] = set()
        self._derived: dict[Hashable, str] = {}
        self._formulas: dict[Dim, tuple[Any, ...]] = {}  # the same, the other way round
        self._factors: dict[str, Factors] = {}
        self._members: dict[str, frozenset[str]] = {}
        self._counted: set[str] = set()

    def reserve(self, symbol: str) -> str:
        self._taken.add(symbol)
        return symbol

    def fresh(self, wanted: str | None = None) -> str:
        while wanted is None or wanted in self._taken:
            self._count += 1
            wanted = f"size_{self._count}"
        return self.reserve(wanted)

    def derived(self, *formula: Hashable) -> str:
        """The symbol for a function of other sizes: the same formula gives the same symbol."""
        if formula not in self._derived:
            self._derived[formula] = self.fresh()
            self._formulas[self._derived[formula]] = formula
            if self._mentions_counted(formula):
                self._counted.add(self._derived[formula])
        return self._derived[formula]

    def is_strided_from(self, small: Dim, large: Dim) -> bool:
        """Whether `small` is what windows leave of `large`, some of them with a stride."""
        stride = 1
        while small != large and self._formulas.get(small, ("",))[0] == "shifted":
            _, small, _, step = self._formulas[small]
            stride *= step
        return small == large and stride > 1

    def counted(self, known: Dim | None = None) -> str:
        """Mark a symbol, or a new one, as a size that may well be 0, such as a count of detections."""
        symbol = known if isinstance(known, str) else self.fresh()
        self._counted.add(symbol)
        return symbol

    def is_counted(self, symbol: str) -> bool:
        return symbol in self._counted

    def _mentions_counted(self, formula: Hashable) -> bool:
        if isinstance(formula, tuple | frozenset):
            return any(map(self._mentions_counted, formula))
        return formula in self._counted

    def product(self, dims: Iterable[Dim]) -> Dim:
        coefficient, symbols = self._factorise(dims)
        return self._from_factors(coefficient, symbols)

    def quotient(self, dividend: Iterable[Dim], divisor: Iterable[Dim]) -> Dim | None:
        """One product over another, if it divides whatever the symbols stand for."""
        (top, above), (bottom, below) = self._factorise(dividend), self._factorise(divisor)
        if bottom == 0 or top % bottom or below - above:
            return None
        return self._from_factors(top // bottom, above - below)

    def broadcast(self, shapes: list[Shape]) -> Shape:
        rank = max(map(len, shapes))
        padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
        result: list[Dim] = []
        for dims in zip(*padded, strict=True):
            fixed = {dim for dim in dims if isinstance(dim, int) and dim != 1}
            symbols = frozenset(dim for dim in dims if isinstance(dim, str))
            if len(fixed) > 1:
                raise UnsupportedError(f"shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast")
            if fixed or not symbols:
                result.append(fixed.pop() if fixed else 1)
            else:
                result.append(next(iter(symbols)) if len(symbols) == 1 else self._widest(symbols))
        return tuple(result)

    def _widest(self, symbols: frozenset[str]) -> str:
        """The size that these broadcast to. Broadcasting it with one of them again changes nothing."""
        members = frozenset(member for symbol in symbols for member in self._members.get(symbol, (symbol,)))
        widest = self.derived("broadcast", members if len(members) <= MOST_MEMBERS else symbols)
        if len(members) <= MOST_MEMBERS:
            self._members[widest] = members
        return widest

    def _factorise(self, dims: Iterable[Dim]) -> tuple[int, Counter[str]]:
        coefficient, symbols = 1, Counter[str]()
        for dim in dims:
            factor, names = (dim, ()) if isinstance(dim, int) else self._factors.get(dim, (1, (dim,)))
            coefficient *= factor
            symbols.update(names)
        return coefficient, symbols

    def _from_factors(self, coefficient: int, symbols: Counter[str]) -> Dim:
        names = tuple(sorted(symbols.elements()))
        if not names or not coefficient:
            return coefficient
        if coefficient == 1 and len(names) == 1:
            return names[0]
        symbol = self.derived("product", coefficient, names)
        self._factors[symbol] = coefficient, names
        return symbol
