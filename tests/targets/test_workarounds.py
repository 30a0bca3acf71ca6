"""Faults of OpenVINO and OpenCV that no recorded case meets. The default file fails each, and its summary says so."""

import numpy as np
import pytest

from fluid.run.worker import WorkerError
from fluid_onnx import convert
from tests.harness import build, floats, given, import_paddle, ints, weight

paddle = import_paddle()
F = paddle.nn.functional
WHOLE = np.arange(1, 201, dtype="float32")
LARGE = np.array([2**30 + 1, 2**24 + 1, -(2**30) - 3, 2**31 - 1, 5], "int32")
DIVISORS = np.array([2**30 + 2, 3, 7, -11, -(2**30)], "int32")
SPECIAL = np.array([np.nan, 1, np.inf, -np.inf, 0, np.nan] * 3, "float32")


def reads_its_output_again(x):
    gate = F.sigmoid(x)
    return gate, x * gate


def gates_another_tensor(x, y):
    return x * F.hardsigmoid(y, slope=1 / 6)


def divides_by_another_norm(x, y):
    return y / paddle.linalg.vector_norm(x, axis=1, keepdim=True)


def classifies_scalars(x):
    """OpenCV never writes these results. There are many, so that stale memory cannot match them all."""
    return [check(x[place]) for place in range(len(SPECIAL)) for check in (paddle.isnan, paddle.isinf)]


FAULTS = {
    "remainders of floats": ("openvino", lambda x, y: (x // y, x % y), {"x": WHOLE - 99, "y": np.float32([0.1])}),
    "quotients that are whole": ("openvino", lambda x, y: paddle.floor(x / y), {"x": WHOLE * 3, "y": WHOLE}),
    "division of large integers": ("openvino", lambda x, y: (x // y, x % y), {"x": LARGE, "y": DIVISORS}),
    "an output that is read again": ("opencv", reads_its_output_again, {"x": floats((2, 3), 4)}),
    "a false hard swish": ("opencv", gates_another_tensor, {"x": floats(2, 4), "y": floats(2, 4)}),
    "a false normalisation": ("opencv", divides_by_another_norm, {"x": floats(2, 4), "y": floats(2, 4)}),
    "tests of a scalar": ("opencv", classifies_scalars, {"x": SPECIAL}),
    "crossed bounds": ("opencv", lambda x: F.hardtanh(x, 2.0, 1.0), {"x": floats((2, 5))}),
    "stacked weights": ("opencv", lambda x: x @ weight(1, 4, 3), {"x": floats((2, 7), 2, 4)}),
    "large softplus": ("opencv", lambda x: F.log_sigmoid(x), {"x": np.array([-120, -3, 0, 2, 95], "float32")}),
    "narrowing": ("opencv", lambda x: x.astype("uint8"), {"x": ints((4, 6), low=-300, high=600)}),
    "negative indices": (
        "opencv",
        lambda x, index: paddle.gather_nd(x, index),
        {"x": floats(4, 5, 2), "index": given(np.array([[-1, 2], [0, -3]]))},
    ),
}


def matches(runtime, path, example):
    try:
        found = [list(runtime.run(path, feed).values()) for feed in example.feeds]
    except WorkerError:
        return False
    pairs = [pair for got, want in zip(found, example.expected, strict=True) for pair in zip(got, want, strict=True)]
    return all(got.shape == want.shape and np.allclose(got, want, rtol=0, atol=1e-4) for got, want in pairs)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_target_mends_it(fault, assert_right, runtime_of, tmp_path):
    target, function, inputs = FAULTS[fault]
    example = build(function, tmp_path / "model", name="fault", **inputs)
    default = convert(example.path, tmp_path / "default.onnx")
    assert target in default.needs_target
    assert not matches(runtime_of(target), default.path, example), "the runtime no longer has this fault"
    assert_right(example, target)


def test_nan_is_greater_than_nothing_in_openvino(runtime_of, tmp_path):
    example = build(lambda x: (x > 0, x >= 0), tmp_path / "model", x=np.array([np.nan, 1, -1], "float32"))
    result = convert(example.path, tmp_path / "model.onnx")
    assert "openvino" not in result.needs_target
    assert matches(runtime_of("openvino"), result.path, example)


def test_opencv_gets_the_scales_of_half_layers_in_float32(runtime_of, tmp_path):
    def network(x):
        hidden = F.prelu(F.conv2d(x, weight(64, 64, 3, 3) / 8), weight(64))
        hidden = F.conv2d(F.instance_norm(hidden, weight=weight(64), bias=weight(64)), weight(64, 64, 3, 3) / 8)
        return F.layer_norm(hidden, [4], weight(4), weight(4)) @ weight(4, 2)

    example = build(network, tmp_path / "model", x=floats((1, 2), 64, 8, 8))
    assert "opencv" in convert(example.path, tmp_path / "default.onnx", fp16=True).needs_target
    path = convert(example.path, tmp_path / "model.onnx", fp16=True, target="opencv").path
    for feed, (want,) in zip(example.feeds, example.expected, strict=True):
        (got,) = runtime_of("opencv").run(path, feed).values()
        np.testing.assert_allclose(got, want, rtol=0, atol=5e-3 * np.abs(want).max())


def test_attention_with_as_many_heads_as_steps_is_right_in_openvino(assert_right, tmp_path):
    """The default file is wrong only on a processor with AVX-512."""

    def attention(x):
        queries, keys, values = paddle.unstack(x.transpose([2, 0, 3, 1, 4]))
        chances = F.softmax((queries * 0.25) @ keys.transpose([0, 1, 3, 2]))
        return (chances @ values).transpose([0, 2, 1, 3]).reshape([2, 8, 120]) @ weight(120, 4)

    example = build(attention, tmp_path / "model", x=floats(2, 8, 3, 8, 15))
    assert "openvino" in convert(example.path, tmp_path / "default.onnx").needs_target
    assert_right(example, "openvino")
