"""`--int8 --calibration`: which layers compute in integers, on which kernels, and how well."""

from collections import Counter

import numpy as np
import onnx
import pytest

from fluid_onnx import convert, validate
from fluid_onnx.compress.activation_grids import best_grid
from fluid_onnx.compress.observing import Observation
from tests.compress.models import WIDTH, error_of, kernels_of, normal, op_types, samples_like, trained, walk
from tests.harness import build, floats, given, parameter

INTEGERS = "computing in 8 bits"
PICTURES = floats(1, WIDTH, (8, 9), 8)


def static(example, folder, **options):
    options = {"calibration": samples_like(example, folder, 16), "max_error": 0.1, "debug": True} | options
    return convert(example.path, folder / "int8.onnx", int8=True, **options)


def kernel_counts(result):
    return Counter(node.op_type for node in walk(kernels_of(result)))


@pytest.fixture(scope="module")
def convolve(paddle):
    def layer(x, weights, **options):
        bias = parameter(np.abs(weights).mean((1, 2, 3)))
        return paddle.nn.functional.conv2d(x, parameter(weights), bias, padding=weights.shape[-1] // 2, **options)

    return layer


@pytest.fixture(scope="module")
def residual(paddle, convolve, tmp_path_factory):
    def network(x):
        relu, weights = paddle.nn.functional.relu, [normal(WIDTH, WIDTH, 3, 3, seed=seed) for seed in range(4)]
        weights[0][5] = 0  # as is common after training
        x = paddle.nn.functional.max_pool2d(relu(convolve(x, weights[0])), 2)
        x = relu(x + convolve(paddle.nn.functional.relu6(convolve(x, weights[1])), weights[2]))
        return convolve(x, weights[3]).mean([2, 3])

    return build(network, tmp_path_factory.mktemp("residual") / "model", x=PICTURES)


@pytest.mark.parametrize("opset", [13, 23])
def test_a_residual_network_stays_in_integers_throughout(opset, residual, tmp_path):
    result = static(residual, tmp_path, opset_version=opset)
    kernels = kernel_counts(result)
    assert [kernels[kind] for kind in ("QLinearConv", "QLinearAdd", "QuantizeLinear", "DequantizeLinear")] == [
        4,
        1,
        1,
        1,
    ]
    assert error_of(result, residual) < 0.04


def test_no_sum_of_two_products_can_pass_16_bits(residual, tmp_path):
    """x86 without VNNI adds them so."""
    graph = kernels_of(static(residual, tmp_path))
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    largest = [
        np.abs(constants[node.input[3]].astype(int)).max() for node in graph.node if node.op_type == "QLinearConv"
    ]
    assert len(largest) == 4
    assert 2 * 255 * max(largest) < 2**15


def test_the_file_validates_and_is_the_same_each_time(residual, tmp_path):
    first = static(residual, tmp_path).path.read_bytes()
    result = static(residual, tmp_path)
    assert result.path.read_bytes() == first
    np.savez(tmp_path / "data.npz", **residual.feeds[0])
    assert validate(residual.path, result.path, data=tmp_path / "data.npz").passed


def test_without_a_scale_for_each_channel_only_the_weights_are_rounded(residual, tmp_path):
    assert static(residual, tmp_path, opset_version=11).compression.layers == {"with 8-bit weights": 4}


def test_thin_layers_stay_in_floats_and_onnxruntime_leaves_them_so(paddle, convolve, tmp_path):
    def network(x):
        x = convolve(x, normal(WIDTH, WIDTH, 3, 3))
        x = paddle.nn.functional.relu(convolve(x, normal(WIDTH, 1, 9, 9), groups=WIDTH))
        return convolve(x, normal(WIDTH, WIDTH, 3, 3, seed=1))

    example = build(network, tmp_path / "model", x=PICTURES)
    result = static(example, tmp_path)
    assert result.compression.layers[INTEGERS] == kernel_counts(result)["QLinearConv"] == 2
    assert error_of(result, example) < 0.04


@pytest.mark.parametrize("between", ["relu", "hardswish"])
@pytest.mark.parametrize("groups", [1, 2])
def test_quiet_channels_get_their_share_of_the_levels(between, groups, paddle, convolve, tmp_path):
    """One loud channel would leave the others three levels each."""
    sizes = np.where(np.arange(WIDTH), 1, 60).astype("float32")

    def network(x):
        hidden = getattr(paddle.nn.functional, between)(
            convolve(x, normal(WIDTH, WIDTH, 3, 3) * sizes[:, None, None, None])
        )
        weights = normal(WIDTH, WIDTH // groups, 3, 3, seed=1).reshape(groups, -1, WIDTH // groups, 3, 3)
        weights /= sizes.reshape(groups, 1, -1, 1, 1)
        return convolve(hidden, weights.reshape(WIDTH, -1, 3, 3), groups=groups)

    example = build(network, tmp_path / "model", x=PICTURES)
    result = static(example, tmp_path, max_error=0.5)
    assert result.compression.layers == {INTEGERS: 2}
    assert error_of(result, example) < 0.15
    assert op_types(result)["Mul"] == (0 if between == "relu" else 2)


def test_the_bias_makes_up_for_the_rounding_of_weights(paddle, tmp_path):
    """Each weight lies a third of a level above one, and the inputs lie near 1. So all the errors go one way."""
    levels = np.random.default_rng(0).integers(-30, 31, (512, 256)) + 1 / 3
    levels[0] = 64
    inputs = np.random.default_rng(1).uniform(0.9, 1.1, (40, 512)).astype("float32")

    def network(x):
        return paddle.nn.functional.linear(x, parameter(levels.astype("float32")), trained(256))

    example = build(network, tmp_path / "model", x=given(inputs[:4], inputs[4:6]))
    np.savez(tmp_path / "rows.npz", x=inputs[8:])
    result = static(example, tmp_path, calibration=tmp_path / "rows.npz", max_error=0.9)
    assert kernel_counts(result)["QGemm"] == 1
    assert error_of(result, example) < 0.01


def test_a_range_gives_up_rare_extremes_for_finer_steps():
    rows = np.random.default_rng(0).laplace(size=(1024, 64)).astype("float32")
    grid = best_grid(Observation(rows, np.stack([rows.min(0), rows.max(0)]), 1), None, is_symmetric=False)
    assert 0.6 * np.ptp(rows) < 255 * grid.step < 0.95 * np.ptp(rows)


def test_layers_in_nested_loops_and_branches_are_calibrated(paddle, tmp_path):
    def network(x):
        inner, taken, idle = (trained(256, 256, seed=seed) for seed in range(3))
        loop, zero = paddle.static.nn.while_loop, paddle.zeros([], "int64")

        def twice(y):
            return loop(lambda i, y: i < 2, lambda i, y: [i + 1, 3 * y @ inner], [zero, y])[1]

        y = loop(lambda i, y: i < 2, lambda i, y: [i + 1, twice(y)], [zero, x])[1]
        return paddle.static.nn.cond(x.max() < 9, lambda: y.abs() @ taken, lambda: y.sin() @ idle)

    example = build(network, tmp_path / "model", x=floats(1, (20, 30), 256))
    result = static(example, tmp_path, max_error=0.5)
    assert result.compression.layers == {INTEGERS: 2, "with 8-bit weights": 1}  # No sample reaches the last.
    assert kernel_counts(result)["MatMulIntegerToFloat"] == 2
    assert error_of(result, example) < 0.4


def test_a_loop_may_read_what_is_rounded(paddle, convolve, tmp_path):
    def network(x):
        hidden = paddle.nn.functional.relu(convolve(x, normal(WIDTH, WIDTH, 3, 3)))
        start = [paddle.zeros([], "int64"), convolve(hidden, normal(WIDTH, WIDTH, 3, 3, seed=1))]
        return paddle.static.nn.while_loop(lambda i, y: i < 3, lambda i, y: [i + 1, y + hidden], start)[1]

    example = build(network, tmp_path / "model", x=PICTURES)
    result = static(example, tmp_path)
    assert result.compression.layers == {INTEGERS: 2}
    assert error_of(result, example) < 0.04


def test_tensorrt_gets_symmetric_int8_before_each_layer(residual, tmp_path):
    result = static(residual, tmp_path, target="tensorrt")
    graph = onnx.load(result.path).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zeros = [constants[node.input[2]] for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert len(zeros) == 3 * 4
    assert all(zero.dtype == "int8" and not zero.any() for zero in zeros)
    assert any(" --int8" in note for note in result.notes)
    assert error_of(result, residual) < 0.04
