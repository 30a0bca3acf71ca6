"""`--int8 --calibration` on a model that Paddle quantised."""

import numpy as np
import pytest

from fluid_onnx import CompressionError, UsageError, convert, validate
from tests.compress.models import WIDTH, error_of, kernels_of, normal, op_types, samples_like
from tests.harness import build, floats, parameter


def quantised(paddle, folder, scales):
    """As PaddleSlim trains them: each convolution rounds its input, and a batch norm follows."""

    from tests.cases.modern.quantisation import linear

    def rounded(x, largest):
        return linear("quantize_linear", x, largest, round_type=1) * float(largest / 127)

    def network(x):
        for seed, largest in enumerate(scales):
            weights = normal(WIDTH, WIDTH, 3, 3, seed=seed)
            x = paddle.nn.functional.conv2d(rounded(x, largest), parameter(weights), padding=1)
            statistics = [parameter(np.linspace(0.5, 1, WIDTH, dtype="float32")) for _ in range(4)]
            x = paddle.nn.functional.relu(paddle.nn.functional.batch_norm(x, *statistics))
        return x

    return build(network, folder / "model", x=floats(1, WIDTH, 8, 8))


@pytest.mark.parametrize(("scales", "clips"), [((2, 6), 1), ((2, 1), 1), ((1, 6), 2)])
def test_it_reaches_integer_kernels_and_clips_only_in_place_of_relu_unless_it_must(scales, clips, paddle, tmp_path):
    example = quantised(paddle, tmp_path, scales)
    result = convert(example.path, tmp_path / "q.onnx", int8=True, calibration=samples_like(example, tmp_path, 16))
    assert [node.op_type for node in kernels_of(result).node].count("QLinearConv") == 2
    assert op_types(result)["Clip"] == clips
    assert error_of(result, example) < 0.05
    assert "Accuracy against the usual export" in result.summary()


def test_the_usual_export_says_how_to_make_it_fast(paddle, tmp_path):
    from tests.cases.modern.quantisation import linear

    def network(x):
        rounded = linear("dequantize_linear", linear("quantize_linear", x, 2), 2)
        return paddle.nn.functional.conv2d(rounded, parameter(normal(4, 4, 3, 3)))

    example = build(network, tmp_path / "model", x=floats(1, 4, 8, 8))
    advice = "--int8 --calibration PATH quantises it anew"
    assert advice in convert(example.path, tmp_path / "usual.onnx").summary()
    assert advice not in convert(example.path, tmp_path / "other.onnx", target="tensorrt").summary()


def test_a_model_that_relies_on_its_rounding_is_refused(paddle, tmp_path):
    example = quantised(paddle, tmp_path, (2, 300))
    options = {"int8": True, "calibration": samples_like(example, tmp_path)}
    with pytest.raises(CompressionError, match="without Paddle's own rounding it gives other results"):
        convert(example.path, tmp_path / "q.onnx", **options)
    with pytest.raises(UsageError, match=r"quantised already.*--int8 --calibration"):
        convert(example.path, tmp_path / "q.onnx", int8=True)

    accepted = convert(example.path, tmp_path / "q.onnx", max_error=0.9, **options)
    validation = validate(example.path, accepted.path)
    assert not validation.passed
    assert any("quantised this model anew" in note for note in validation.notes)
