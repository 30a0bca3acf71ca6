"""Paddle's floor under a softmax stays just where something can tell it from 0."""

import pytest

from tests.converting import node_types
from tests.harness import build, compare, given, import_paddle, parameter, weight

paddle = import_paddle()
F = paddle.nn.functional
LOGITS = given([[0.0, 200.0, 3.0], [-300.0, 1.0, 2.0]], [[5.0, -150.0, 0.0]])


def halved_in_a_loop(chances):
    step = paddle.zeros([1], "int64")
    return paddle.static.nn.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, x * 0.5), [step, chances])[1]


BLIND = {
    "output": lambda chances: chances,
    "label": lambda chances: chances.argmax(-1),
    "attention": lambda chances: F.layer_norm(chances @ weight(3, 4), 4),
    "threshold": lambda chances: chances > 0.3,
    "epsilon": lambda chances: (chances + 1e-9).log(),
    "clipped": lambda chances: chances.clip(1e-9).log(),
}
TELLING = {
    "slice": lambda chances: chances[:, 0].log(),
    "top": lambda chances: chances.topk(3)[0].log(),
    "mixture": lambda chances: (chances * 0.3 + chances.flip(0) * 0.7).log(),
    "pointer": lambda chances: (chances @ parameter([[0, 1], [1, 0], [0, 0.5]], "float32")).log(),
    "reciprocal": lambda chances: 1 / chances,
    "truth": lambda chances: chances.astype("bool"),
    "loop": lambda chances: halved_in_a_loop(chances).log(),
}


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("reader", [*BLIND, *TELLING])
def test_the_floor_stays_where_it_shows(reader, optimize, tmp_path):
    example = build(lambda x: (BLIND | TELLING)[reader](F.softmax(x)), tmp_path, x=LOGITS)
    model = compare(example, [17], optimize=optimize)
    assert ("ReduceMax" in node_types(model.graph)) == (reader in TELLING)
