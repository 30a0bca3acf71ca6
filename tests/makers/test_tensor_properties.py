"""Seeded draws of slices, assignments and broadcasts, against the installed Paddle."""

import random

import numpy as np
import pytest

from tests.harness import check, floats, given, ints

RANK = 3
OPSETS = (11, 17)
BINARY = ("add", "subtract", "multiply", "maximum", "minimum", "less_than", "greater_equal", "equal")


def draw_sizes(draw):
    """Each is fixed, or dynamic with two values."""
    return [draw.choice([draw.randint(2, 6), (draw.randint(2, 6), draw.randint(2, 6))]) for _ in range(RANK)]


def draw_index(draw, *, new_axes):
    def bound():
        return draw.choice([None, draw.randint(-8, 8), draw.randint(-3, 3)])

    index = [
        draw.randint(-2, 1) if draw.random() < 0.25 else slice(bound(), bound(), draw.choice([1, 1, 2, 3, -1, -2]))
        for _ in range(draw.randint(1, RANK))
    ]
    if new_axes and draw.random() < 0.3:
        index.insert(draw.randint(0, len(index)), None)
    return (..., *index) if draw.random() < 0.2 else tuple(index)


def takes_something(sizes, index):
    return all(np.zeros([np.broadcast_to(size, 2)[run] for size in sizes])[index].size for run in (0, 1))


def test_slices(rounds):
    for seed in range(rounds):
        draw = random.Random(seed)
        sizes, indices = draw_sizes(draw), [draw_index(draw, new_axes=True) for _ in range(6)]
        # Reshapes take a dynamic size not to be 0, unless it counts something in the data.
        indices = [index for index in indices if None not in index or takes_something(sizes, index)]
        check(lambda x, indices=indices: [x[index] for index in indices], OPSETS, x=floats(*sizes))


def test_slices_with_bounds_in_tensors(paddle, rounds):
    def sliced(x, starts, ends, steps):
        return paddle.strided_slice(x, [0, 2], starts, ends, steps), paddle.slice(x, [2, 1], starts, ends)

    for seed in range(rounds):
        draw = np.random.RandomState(seed)
        starts, ends = (given(*draw.randint(-7, 8, (8, 2))) for _ in range(2))
        steps = given(*draw.choice([-3, -1, 1, 2], (8, 2)))
        check(sliced, OPSETS, x=floats((4, 5) * 4, 3, 6), starts=starts, ends=ends, steps=steps)


def test_assignments(paddle, rounds):
    for seed in range(rounds):
        draw = random.Random(seed)
        sizes, indices = draw_sizes(draw), [draw_index(draw, new_axes=False) for _ in range(4)]
        filled = [index for index in indices if takes_something(sizes, index)]  # Paddle cannot assign nothing

        def assigned(x, indices=indices, filled=filled):
            pairs = [(index, 7.0) for index in indices] + [(index, x[index] * 2) for index in filled]
            return [paddle.static.setitem(x.clone(), index, value) for index, value in pairs]

        check(assigned, OPSETS, x=floats(*sizes))


@pytest.mark.parametrize("values", [floats, ints])
def test_broadcasts(paddle, rounds, values):
    for seed in range(rounds):
        draw = random.Random(seed)
        sizes, names = draw_sizes(draw), draw.sample(BINARY, 3)

        def operand(sizes=sizes, draw=draw):
            """Some leading axes are left out, and some sizes are 1: always, or only in the second run."""
            forms = [[size, size, 1, (np.ravel(size)[0], 1)] for size in sizes[draw.randint(0, RANK) :]]
            return values(*map(draw.choice, forms))

        def combined(x, y, z, names=names):
            wide_x, wide_y = paddle.broadcast_tensors([x, y])
            results = [getattr(paddle, name)(x, y) for name in names]
            gap, *choices = paddle.broadcast_tensors([x - z, y, paddle.zeros_like(x)])
            chosen = paddle.where(gap > 0, *choices)
            return [*results, wide_x + z, wide_y * paddle.ones_like(z), chosen]

        check(combined, OPSETS, x=operand(), y=operand(), z=operand())
