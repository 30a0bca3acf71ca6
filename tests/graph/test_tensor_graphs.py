"""What a comparison of outputs does not show: how lean a graph is, and how random numbers are distributed."""

from collections import Counter

import numpy as np
import onnxruntime
import pytest

import fluid_onnx
from tests.harness import assert_matches, bools, build, check, floats, given, import_paddle

paddle = import_paddle()


def node_counts(function, **inputs):
    return Counter(node.op_type for node in check(function, **inputs).graph.node)


def run_exported(example, folder, opset=17):
    fluid_onnx.convert(example.path, folder / "model.onnx", opset_version=opset)
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"))
    return [session.run(None, feed) for feed in example.feeds]


def test_arithmetic_on_sizes_folds_into_a_reshape():
    def heads(x):
        batch, length, width = paddle.shape(x).unbind()
        return x.reshape([batch, length, 4, width // 4])

    assert node_counts(heads, x=floats((2, 3), (5, 4), 8)) == {"Reshape": 1}


def test_a_size_is_divided_in_one_step():
    counts = node_counts(lambda x: (paddle.shape(x)[0] // 4, paddle.shape(x)[0] % 4), x=floats((9, 14)))
    assert (counts["Div"], counts["Mod"], counts["Sub"]) == (1, 1, 0)


def test_broadcasts_that_paddle_spells_out_are_dropped():
    def masked(x, mask):
        return paddle.where(mask, x, paddle.full_like(x, -1e4))

    assert node_counts(masked, x=floats((2, 3), 4), mask=bools(4)) == {"Where": 1}


def test_a_squeeze_at_an_output_drops_the_axes_that_turn_out_to_be_1(tmp_path):
    example = build(lambda x: (x.squeeze([0, 2]) * 2, x.squeeze()), tmp_path / "model", x=floats((1, 2), 3, (1, 1)))
    for results, expected in zip(run_exported(example, tmp_path), example.expected, strict=True):
        for got, want in zip(results, expected, strict=True):
            assert_matches(got, want)


@pytest.mark.parametrize("opset", [11, 23])
def test_random_numbers_follow_paddles_distributions(tmp_path, opset):
    count = 20_000

    def draws(weights):
        rows = weights.expand([count, 4])
        return (
            paddle.uniform([count], min=-3, max=5),
            paddle.rand([count]) - paddle.rand([count]),
            paddle.normal(1.0, 2.0, [count]),
            paddle.randint(-2, 3, [count]),
            paddle.randperm(count)[: count // 2],
            paddle.bernoulli(rows / 10),
            paddle.multinomial(weights, count, replacement=True),
            paddle.multinomial(rows, 2)[:, 1],
            (rows * 2).exponential_(2.0),
        )

    example = build(draws, tmp_path / "model", weights=given([1.0, 0.0, 6.0, 3.0]))
    for got, want in zip(run_exported(example, tmp_path, opset)[0], example.expected[0], strict=True):
        # Kolmogorov and Smirnov's statistic. Samples of one distribution pass this less than once in 1e15 tries.
        points = np.quantile(want, np.linspace(0, 1, 41))
        shares = [np.searchsorted(np.sort(sample, None), points, "right") / sample.size for sample in (got, want)]
        assert np.abs(shares[0] - shares[1]).max() < 0.06
