"""OpenVINO reduces integers in float32, and TensorRT has a running sum only of floats."""

import numpy as np
import pytest

from fluid_onnx import UnsupportedError, convert
from tests.harness import build, floats, given, ints

SHARES = np.float32([[0.31, 0.77, 0.93, 0.52], [0.11, 0.67, 0.83, 0.99]])
LARGE = {
    "made of floats": lambda x: (x * 3e7).astype("int32") + 1,
    "made of a constant": lambda x: (x > 0.5).astype("int32") * (2**25 + 1),
}

pytestmark = pytest.mark.usefixtures("paddle")


@pytest.mark.parametrize("source", LARGE)
@pytest.mark.parametrize(("target", "method"), [("openvino", "sum"), ("openvino", "max"), ("tensorrt", "cumsum")])
def test_what_float32_would_round_is_refused(target, method, source, tmp_path):
    example = build(lambda x: getattr(LARGE[source](x), method)(1), tmp_path / "model", x=given(SHARES))
    with pytest.raises(UnsupportedError, match=r"may round them|has no CumSum"):
        convert(example.path, tmp_path / "model.onnx", target=target)


@pytest.mark.parametrize("target", ["openvino", "tensorrt"])
def test_counts_are_summed(target, assert_right, tmp_path):
    def counts(x):
        marks = (x > 0.5).astype("int32")
        return marks.sum(1), marks.cumsum(1)

    assert_right(build(counts, tmp_path / "model", x=given(SHARES)), target)


def test_a_mask_of_integers_may_be_summed_for_a_mean(assert_right, tmp_path):
    def mean(x, mask):
        return (x * mask.astype("float32")).sum(1) / (mask.sum(1).astype("float32") + 1)

    assert_right(build(mean, tmp_path / "model", x=floats((2, 3), 6), mask=ints((2, 3), 6, high=2)), "openvino")


@pytest.mark.parametrize(("axis", "keepdim"), [(1, False), (-1, True), (None, False)])
def test_a_sum_that_becomes_a_float_is_right_where_terms_cancel_or_pass_32_bits(axis, keepdim, assert_right, tmp_path):
    terms = np.int32([[2**30 + 3, 4, -(2**30)], [-(2**29), 1, 2**29 + 1]])

    def totals(cancelling, large):
        return [x.sum(axis, keepdim=keepdim).astype("float32") for x in (cancelling, large)]

    inputs = {"cancelling": given(terms), "large": given(np.full((2, 3), 2_000_000_001, np.int32))}
    assert_right(build(totals, tmp_path / "model", **inputs), "openvino")
