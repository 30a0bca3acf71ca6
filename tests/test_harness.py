"""The harness must notice a wrong export, or the operators' tests prove nothing."""

from dataclasses import replace

import numpy as np
import pytest

from tests.harness import assert_matches, build, compare, floats, given, ints, ragged, recorded
from tests.harness.cases import TESTS, Options
from tests.harness.inputs import make_feeds
from tests.harness.recordings import read_family


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (np.float32([1.0001]), np.float32([1])),
        (np.float32([2e-9]), np.float32([1e-9])),
        (np.float32([1e30, 1]), np.float32([1e30, 2])),
        (np.float32([np.nan]), np.float32([1])),
        (np.float32([1]), np.float32([np.nan])),
        (np.float32([-np.inf]), np.float32([np.inf])),
        (np.float16([1.01]), np.float16([1])),
        (np.float64([1]), np.float32([1])),
        (np.float32([1]), np.float32(1)),
        (np.int64([2**60 + 1]), np.int64([2**60])),
        (np.bool_(True), np.bool_(False)),
    ],
)
def test_differences_are_noticed(got, want):
    assert_matches(want, want)
    with pytest.raises(AssertionError, match="where Paddle gives"):
        assert_matches(got, want)


def test_a_failure_names_its_opset_run_and_output(tmp_path):
    example = recorded("1.8.5", "smoke", "weights_and_constants", tmp_path)
    wrong = replace(example, expected=[example.expected[0], [example.expected[1][0] + 0.001]])
    with pytest.raises(AssertionError, match="opset 11: run 1: output 0: 15 of 15 values"):
        compare(wrong)


@pytest.mark.parametrize("options", [Options(opset=13), Options(refused="anything")])
def test_a_needless_expectation_of_refusal_fails(options, tmp_path):
    example = recorded("1.8.5", "smoke", "weights_and_constants", tmp_path)
    with pytest.raises(AssertionError, match="the model converted"):
        compare(replace(example, options=options))


def test_a_missing_lod_is_noticed(tmp_path):
    example = recorded("1.8.5", "smoke", "weights_and_constants", tmp_path)
    with pytest.raises(AssertionError, match=r"\.lod' is missing"):
        compare(replace(example, lods=[[[[0, 2]]], [[[0, 5]]]]))


def test_feeds_follow_their_descriptions():
    inputs = {"x": floats((2, 3), 4), "n": given(7), "w": ragged([[2], [1, 0]], [[1, 1], [2, 3]], of=ints(1))}
    feeds = make_feeds("name", inputs)
    assert [each.shape for each in inputs.values()] == [(-1, 4), (), (-1, 1)]
    assert [[feed[name].shape for name in inputs] for feed in feeds] == [[(2, 4), (), (1, 1)], [(3, 4), (), (5, 1)]]
    assert [feeds[1]["w.lod0"].tolist(), feeds[1]["w.lod1"].tolist()] == [[0, 1, 2], [0, 2, 5]]


@pytest.mark.parametrize("jit", [False, True])
def test_layers_are_saved_for_inference_with_real_statistics(jit, paddle, tmp_path):
    def layer():
        return paddle.nn.BatchNorm1D(3)

    x = given(np.zeros((2, 3), "float32"), np.float32([[0, 0, 0], [1, 1, 1]]))
    (zeros,), (mixed,) = build(layer if jit else lambda x: layer()(x), tmp_path, x=x, jit=jit).expected
    assert_matches(mixed[0], zeros[0])
    assert np.abs(zeros).min() > 1e-3
    assert np.abs(mixed[1] - mixed[0] - 1).min() > 1e-3


def test_no_committed_model_holds_a_callstack():
    models = [path.read_bytes() for path in TESTS.parent.glob("extras/*/__model__")]
    for path in TESTS.glob("recorded/*/*.npz"):
        entries = filter(None, read_family(path.parent.name, path.stem).values())
        models += [content.tobytes() for entry in entries for content in entry["files"].values()]
    assert models
    assert not any(b'File "' in model for model in models)


def test_the_saved_model_fetches_what_the_case_returns(tmp_path):
    x = np.float32([1, 2])
    example = build(lambda x: [x + 1, x, x], tmp_path, x=x)
    assert_matches(example.expected[0], [x + 1, x, x])
