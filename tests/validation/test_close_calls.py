"""In int8, a few probabilities may tip. A file in which many move is still ruined."""

import numpy as np
import pytest

from fluid_onnx.validation.close_calls import are_all_that_differs
from tests.harness import floats, weight
from tests.validating import live

STEPS, CLASSES = 400, 50


@pytest.mark.parametrize("squashing", ["sigmoid", "softmax"])
def test_a_sharp_head_passes_although_single_probabilities_tip(squashing, paddle, tmp_path):
    def network(x):
        return getattr(paddle.nn.functional, squashing)(x @ weight(256, 256) * 30)

    export = live(network, tmp_path, {"int8": True}, x=floats(200, 256))
    result = export.validate()
    assert result.passed
    assert max(run.outputs[0].absolute_error for run in result.runs) > 0.1


def softmax(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return np.float32(powers / powers.sum(-1, keepdims=True))


def text(characters, noise=0.0):
    """Every twentieth step holds a character, and the others are blank."""
    scores = np.random.default_rng(0).normal(size=(STEPS, CLASSES))
    best = np.zeros(STEPS, int)
    best[::20] = characters
    scores[np.arange(STEPS), best] += 14
    return scores + noise * np.random.default_rng(1).normal(size=scores.shape)


def test_a_character_may_be_read_a_step_later():
    want = text(7)
    got = text(7, noise=0.1)
    got[[20, 21]] = got[[21, 20]]
    assert np.abs(softmax(got) - softmax(want)).max() > 0.9
    assert are_all_that_differs(softmax(got), softmax(want))


def test_blank_steps_do_not_hide_that_every_character_is_wrong():
    assert not are_all_that_differs(softmax(text(8)), softmax(text(7)))


def test_scores_that_are_near_do_not_excuse_much_probability_that_moves():
    want = np.random.default_rng(0).normal(size=(STEPS, CLASSES)) * 3
    got = want + np.random.default_rng(1).normal(size=want.shape) * 0.5
    assert not are_all_that_differs(softmax(got), softmax(want))


@pytest.mark.parametrize(("lost_columns", "passes"), [(1, True), (10, False)])
def test_the_edge_of_a_word_may_move_but_no_word_may_go(lost_columns, passes):
    want = np.zeros((1, 1, 200, 200), "float32")
    want[..., 10:20, 10:50] = 1
    got = want.copy()
    got[..., 10 : 10 + lost_columns] = 0
    assert are_all_that_differs(got, want) == passes
