"""What follows from the names of dynamic sizes holds for any sizes."""

import math
import random

import numpy as np
import pytest

from fluid_onnx import UnsupportedError
from fluid_onnx.graph.symbols import MOST_MEMBERS, Symbols


@pytest.fixture
def symbols():
    return Symbols()


def test_a_new_symbol_is_never_one_in_use(symbols):
    symbols.reserve("size_1")
    assert len({"size_1", symbols.fresh(), symbols.fresh("batch"), symbols.fresh("batch")}) == 4


def test_products_have_one_form(symbols):
    assert symbols.product(["h", 2, "w", 3]) == symbols.product([symbols.product(["w", 6]), "h"])
    assert symbols.product(["h", "w"]) != symbols.product(["h", "w", 2])
    assert [symbols.product(dims) for dims in ([], ["h", 1], ["h", 0], [2, 3])] == [1, "h", 0, 6]


def test_a_quotient_is_given_only_where_it_always_divides(symbols):
    assert symbols.quotient(["n", 12, "w"], ["w", 4]) == symbols.product(["n", 3])
    assert [symbols.quotient(["n", 12], divisor) for divisor in (["w"], [5], [0], ["n", "n"])] == [None] * 4


def test_equal_symbols_are_equal_sizes(rounds, symbols):
    draw = random.Random(0)
    sizes = {"a": 5, "b": 7, "c": 11}
    for _ in range(50 * rounds):
        above, below = (draw.choices([*list(sizes)[:12], 2, 3], k=draw.randint(0, 3)) for _ in range(2))
        top, bottom = (math.prod(sizes.get(dim, dim) for dim in dims) for dims in (above, below))
        for dim, size in ((symbols.product(above), top), (symbols.quotient(above, below), top // bottom)):
            if dim is not None:
                assert size == (dim if isinstance(dim, int) else sizes.setdefault(dim, size))


def test_broadcasting(symbols):
    assert symbols.broadcast([("n", 1, 3), (4, "c")]) == ("n", 4, 3)
    (widest,) = symbols.broadcast([("a",), ("b",)])
    assert widest not in ("a", "b")  # either may be 1
    assert symbols.broadcast([(widest,), ("a",)]) == symbols.broadcast([("b",), ("a",)]) == (widest,)
    assert symbols.broadcast([(0, 1), (1, 2)]) == np.broadcast_shapes((0, 1), (1, 2))
    with pytest.raises(UnsupportedError, match="do not broadcast"):
        symbols.broadcast([(2,), (3,)])


def test_what_derives_from_a_count_may_be_0_too(symbols):
    count = symbols.counted()
    assert symbols.is_counted(symbols.product([count, "h"]))
    assert not symbols.is_counted(symbols.product(["w", "h"]))


def test_a_formula_always_gives_the_same_symbol(symbols):
    pooled = symbols.derived("pool", "h", 2)
    assert symbols.derived("pool", "h", 2) == pooled
    assert pooled not in ("h", symbols.derived("pool", "h", 3), symbols.derived("pool", "w", 2))


def test_a_broadcast_of_many_sizes_is_none_of_its_parts(symbols):
    """Past `MOST_MEMBERS`, a symbol no longer lists the sizes that it is the widest of."""
    steps = [("n0",)]
    for number in range(1, 2 * MOST_MEMBERS):
        steps.append(symbols.broadcast([steps[-1], (f"n{number}",)]))
    assert len(set(steps)) == len(steps)
    assert symbols.is_counted(*symbols.broadcast([steps[-1], (symbols.counted(),)]))
