"""The default bound is the model's own rounding, and nothing passes without evidence."""

import numpy as np
import pytest
from onnx import numpy_helper

from fluid_onnx import ValidationError
from fluid_onnx.running.onnx_file import graphs_within
from fluid_onnx.validation import tracing
from fluid_onnx.validation.evidence import detects_nothing
from tests.harness import floats, weight
from tests.validating import live, network

PRECISIONS = [{}, {"fp16": True}, {"int8": True}]


def zero_the_largest_weight(model):
    weights = [weight for graph in graphs_within(model.graph) for weight in graph.initializer]
    largest = max(weights, key=lambda weight: np.prod(weight.dims))
    largest.CopyFrom(numpy_helper.from_array(np.zeros_like(numpy_helper.to_array(largest)), largest.name))


@pytest.mark.parametrize("conversion", PRECISIONS)
def test_each_precision_passes_with_no_flag_and_a_chosen_bound_still_binds(conversion, tmp_path):
    export = network("2.6.2", "transformer", tmp_path, **conversion)
    result = export.validate()
    assert (result.passed, result.expected_decimal, result.rtol) == (True, None, None)
    strict = export.validate(expected_decimal=9)
    assert (strict.passed, strict.diagnosis.kind) == (False, "drift")


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_bound_follows_the_size_of_the_values(scale, paddle, tmp_path):
    export = live(lambda x: paddle.tanh(paddle.matmul(x, weight(16, 16))) * scale, tmp_path, x=floats((2, 3), 16))
    assert export.validate().passed
    export.scale_weight(export.operator("matmul_v2"), 1.001)
    assert export.validate().diagnosis.operator.type == "matmul"


def test_the_rounding_of_a_long_sum_is_no_fault(paddle, tmp_path):
    def model(x):
        return paddle.nn.functional.adaptive_avg_pool2d(x, 1) - 0.7

    export = live(model, tmp_path, x=floats(1, 2, (4, 5), (6, 7)))
    np.save(tmp_path / "blank.npy", np.full((1, 2, 480, 640), 0.7123))
    result = export.validate(data=tmp_path / "blank.npy")
    assert result.passed
    assert result.runs[0].outputs[0].relative_error > 1e-3


def test_a_long_sum_does_not_hide_a_small_fault(paddle, tmp_path):
    def model(x):
        return paddle.nn.functional.instance_norm(x, weight=weight(5, low=0.5), bias=weight(5))

    export = live(model, tmp_path, x=floats(1, 5, (4, 5), (6, 7)))
    page = np.full((5, 480, 640), 0.7123)
    page[:, ::50] = -1
    np.save(tmp_path / "page.npy", page)
    assert export.validate(data=tmp_path / "page.npy").passed
    export.scale_weight(export.operator("instance_norm"), 1.001)
    assert export.validate(data=tmp_path / "page.npy").diagnosis.operator.type == "instance_norm"


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("conversion", PRECISIONS)
def test_a_zeroed_layer_is_found_behind_outputs_near_zero(conversion, backend, paddle, tmp_path):
    def detector(x):
        return paddle.nn.functional.sigmoid(paddle.tanh(paddle.matmul(x, weight(64, 64))) - 30)

    export = live(detector, tmp_path, conversion, x=floats((2, 3), 64))
    assert export.validate(backend=backend).passed
    export.edit(zero_the_largest_weight)
    result = export.validate(backend=backend)
    assert (result.passed, result.diagnosis.operator.type) == (False, "matmul")


def test_a_model_that_noise_leaves_dead_is_not_passed(paddle, tmp_path):
    export = live(lambda x: paddle.nn.functional.relu(x - 100) @ weight(8, 8), tmp_path, x=floats((2, 3), 8))
    with pytest.raises(ValidationError, match=r"A wrong file would match too\. Give real inputs with --data"):
        export.validate()
    np.save(tmp_path / "data.npy", np.random.default_rng(0).uniform(100, 101, (3, 8)))
    assert export.validate(data=tmp_path / "data.npy").passed


@pytest.mark.parametrize("rows", [np.zeros((0, 6)), [[-1.0]], [[-1.0, 0, 0, 0, 0, 0]], [[2, 0.5, 1, 2, 3, 4]]])
def test_paddle_s_ways_of_detecting_nothing(rows):
    assert detects_nothing({"boxes": np.array(rows)}) == (2 not in np.ravel(rows))


def test_a_trace_in_small_windows_finds_the_same(tmp_path, monkeypatch):
    export = network("3", "transformer", tmp_path)
    export.scale_weight(export.operator("matmul_v2", number=-2), 1.001)
    whole = export.validate()
    monkeypatch.setattr(tracing, "_WINDOW_ELEMENTS", 1)
    monkeypatch.setattr(tracing, "_LARGEST_IN_A_WINDOW", 5)
    in_windows = export.validate()
    assert whole.diagnosis.kind == "jump"
    assert (in_windows.diagnosis, in_windows.tensors) == (whole.diagnosis, whole.tensors)
