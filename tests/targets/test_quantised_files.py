"""The form of an exported quantised model: what it stores, and what onnxruntime makes of it."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

import fluid_onnx
from tests.compress.models import normal, trained
from tests.harness import build, ints, parameter, recorded

INTEGER_KERNELS = ("QLinearConv", "QLinearMatMul", "QGemm", "MatMulIntegerToFloat")


def exported(release, case, folder):
    fluid_onnx.convert(recorded(release, "quantisation", case, folder).path, folder / "model.onnx")
    return folder / "model.onnx"


def optimised(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_name("optimised.onnx"))
    onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return onnx.load(options.optimized_model_filepath).graph


def kernels_of(path):
    return Counter(node.op_type for node in optimised(path).node)


@pytest.mark.parametrize(("release", "case"), [("1.8.5", "frozen_layers"), ("2.6.2", "trained_aware")])
def test_weights_are_stored_as_int8(release, case, tmp_path):
    stored = onnx.load(exported(release, case, tmp_path)).graph.initializer
    weights = [tensor for tensor in stored if sum(size > 1 for size in tensor.dims) > 1]
    assert {tensor.data_type for tensor in weights} == {onnx.TensorProto.INT8}


def test_convolutions_run_on_integers_only_where_that_is_exact(tmp_path):
    kernels = kernels_of(exported("2.6.2", "convolutions", tmp_path))
    assert kernels["QLinearConv"] == 2  # the one without a bias, and the one whose bias lies on the levels


def test_products_run_on_integers_only_where_both_factors_are_quantised(tmp_path):
    kernels = kernels_of(exported("2.6.2", "products", tmp_path))
    assert kernels["MatMulIntegerToFloat"] >= 2
    assert not kernels["MatMulNBits"]


@pytest.mark.parametrize("case", ["convolutions", "products", "pairs_around_moves"])
def test_no_integer_kernel_can_saturate_on_any_processor(case, tmp_path):
    graph = optimised(exported("2.6.2", case, tmp_path))
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    zero_points = [node.input[5] for node in graph.node if node.op_type in INTEGER_KERNELS]  # the second factor's
    assert {types[name] for name in zero_points} == {onnx.TensorProto.UINT8}


@pytest.mark.parametrize(
    ("target", "precision"), [("openvino", "int8"), ("opencv", "int8"), ("web", "int8"), ("opencv", "int4")]
)
def test_each_target_computes_the_narrow_weights_that_it_takes(target, precision, paddle, runtime_of, tmp_path):
    """Rows of unlike sizes need scales along both axes."""
    sizes = np.geomspace(0.1, 10, 64, dtype="float32")

    def network(ids):
        words = paddle.nn.functional.embedding(ids, trained(50, 64))
        return paddle.tanh(words @ parameter(normal(64, 64) * sizes[:, np.newaxis] * sizes / 50)) @ trained(64, 32)

    example = build(network, tmp_path / "model", ids=ints(2, 5, high=50))
    result = fluid_onnx.convert(
        example.path, tmp_path / "small.onnx", target=target, max_error=0.3, **{precision: True}
    )
    assert result.compression.layers == {f"with {precision[-1]}-bit weights": 3}
    (got,), (want,) = runtime_of(target).run(result.path, example.feeds[0]).values(), example.expected[0]
    assert np.linalg.norm(got - want) / np.linalg.norm(want) < {"int8": 0.02, "int4": 0.2}[precision]
