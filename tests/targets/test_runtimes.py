"""The default file in OpenVINO and OpenCV, and the spellings that they and older onnxruntimes need."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from fluid.run.worker import WorkerError
from fluid_onnx import convert
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.validation.obstacles import first_failing_node
from tests.harness import bools, build, check, floats, recorded

SCRIPT = Path(__file__).parents[2] / "extras" / "runtimes.py"


@pytest.fixture(scope="module", params=["openvino", "opencv"])
def runtime(request):
    with Runtime(request.param, 60) as started:
        yield started


def assert_runs(runtime, example, folder):
    path = convert(example.path, folder / "model.onnx").path
    for feed, expected in zip(example.feeds, example.expected, strict=True):
        for got, want in zip(runtime.run(path, feed).values(), expected, strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["convolutional", "transformer", "sequence"])
def test_networks(name, runtime, tmp_path):
    assert_runs(runtime, recorded("2.6.2", "diagnosed", name, tmp_path / "model"), tmp_path)


def test_einsums(runtime, tmp_path):
    assert_runs(runtime, recorded("2.6.2", "linalg", "einsums", tmp_path / "model"), tmp_path)


def test_comparing_booleans(runtime, paddle, tmp_path):
    example = build(lambda x, y: (x == y, x != y), tmp_path / "model", x=bools(3, 4), y=bools(3, 4))
    assert_runs(runtime, example, tmp_path)


def test_a_runtime_goes_on_after_a_file_that_it_cannot_load(runtime, tmp_path):
    (tmp_path / "broken.onnx").write_bytes(b"not a model")
    with pytest.raises(WorkerError):
        runtime.run(tmp_path / "broken.onnx", {})
    assert_runs(runtime, recorded("2.6.2", "diagnosed", "convolutional", tmp_path / "model"), tmp_path)


def test_a_sequence_that_openvino_takes_is_not_blamed(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[4] y) {
            a = Relu(x)
            both = SequenceConstruct(a, x)
            joined = ConcatFromSequence<axis = 0>(both)
            y = Unheard(joined)
        }""")
    onnx.save(onnx.shape_inference.infer_shapes(model), tmp_path / "model.onnx")
    with Runtime("openvino", 60) as openvino:
        file = OnnxFile(tmp_path / "model.onnx", tmp_path)
        assert first_failing_node(openvino, file, {"x": np.ones(2, "float32")}) == 3


def test_float64_avoids_the_kernels_that_old_onnxruntime_lacks(paddle):
    def function(x):
        return x.cos(), x.prod(1), paddle.norm(x, 1, axis=1), paddle.norm(x, 2, axis=1)

    model = check(function, x=floats((2, 3), (5, 4), dtype="float64"))
    assert {"Cos", "ReduceProd", "ReduceL1", "ReduceL2"}.isdisjoint(node.op_type for node in model.graph.node)


def test_zeros_before_pooling_are_negative_for_old_onnxruntime(paddle):
    def function(x):
        return paddle.nn.functional.max_pool2d(paddle.nn.functional.pad(x, [1, 1, 1, 1]), 2)

    graph = check(function, x=floats(1, 2, (4, 6), 4, high=-1)).graph
    (padding,) = (node for node in graph.node if node.op_type == "Pad")
    (filler,) = (weight for weight in graph.initializer if weight.name == padding.input[2])
    assert np.signbit(onnx.numpy_helper.to_array(filler))


def test_large_integers_avoid_the_extremes_of_old_onnxruntime(paddle):
    large = np.array([2**62 + 3, -(2**40), 2**31, 5])
    model = check(lambda x, y: (paddle.maximum(x, y), paddle.clip(x, -3, 7)), x=large, y=large[::-1].copy())
    assert {"Clip", "Max", "Min"}.isdisjoint(node.op_type for node in model.graph.node)


@pytest.mark.parametrize(
    "function",
    [
        lambda paddle, x: paddle.linspace(-1, 1, paddle.shape(x)[2]),
        lambda paddle, x: paddle.nn.functional.interpolate(x, scale_factor=1.7, mode="bilinear"),
        lambda paddle, x: (x * 1000).astype("int32") ** paddle.full([], 3, "int32"),
    ],
)
def test_no_float64_where_paddle_has_none(paddle, function):
    graph = check(lambda x: function(paddle, x), x=floats(1, 2, (10, 23), (7, 20))).graph
    assert onnx.TensorProto.DOUBLE not in {value.type.tensor_type.elem_type for value in graph.value_info}


def test_the_script_tells_a_match_from_a_wrong_answer(tmp_path):
    for name, shift in (("zoo_right", 0), ("op_wrong", 0.1)):
        folder = tmp_path / name
        example = recorded("2.6.2", "diagnosed", "convolutional", folder / "model")
        (folder / "case.json").write_text("{}")
        np.savez(folder / "run0.npz", **{"in:x": example.feeds[0]["x"], "out:0": example.expected[0][0] + shift})
    done = subprocess.run([sys.executable, SCRIPT, tmp_path, "--targets", "opencv"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "opencv: WRONG op_wrong" in done.stderr
    assert "zoo_right" not in done.stderr
    assert done.stdout.endswith("| 1 | 0 | 1 | 0 | 1 of 1 |\n")
