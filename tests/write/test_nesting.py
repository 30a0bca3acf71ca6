"""Loops and branches inside one another, as deep as the manual allows."""

import pytest

import fluid_onnx
from fluid.read import limits
from tests.harness import build, check, given, import_paddle

paddle = import_paddle()
cond = paddle.static.nn.cond
X = given([50.0, 1.0], [3.0, 4.0], [-1.0, 0.0])  # these end in the innermost branch, a middle one and the first


def nested(depth, innermost):
    def level(x, number):
        if number == depth:
            return innermost(x)
        return cond(x.sum() > number, lambda: level(x * 1.01, number + 1), lambda: x - number)

    return lambda x: level(x, 0)


def halved_until_small(x):
    return paddle.static.nn.while_loop(lambda x: x.sum() > 1, lambda x: [x * 0.5], [x])[0]


def through_a_list(x):
    items = paddle.tensor.create_array("float32", [x, x * 2])
    return paddle.tensor.array_read(items, (x.sum() > 60).astype("int64"))


@pytest.mark.parametrize("innermost", [paddle.sin, through_a_list])
def test_the_deepest_branches_run(innermost):
    check(nested(limits.MAX_NESTING, innermost), (17,), x=X)


def test_a_loop_runs_in_all_but_the_deepest_place(tmp_path):
    check(nested(limits.MAX_NESTING - 2, halved_until_small), (17,), x=X)
    example = build(nested(limits.MAX_NESTING - 1, halved_until_small), tmp_path, x=X)
    with pytest.raises(fluid_onnx.UnsupportedError, match="number 32 of the loops and branches"):
        fluid_onnx.convert(example.path, tmp_path / "model.onnx")
