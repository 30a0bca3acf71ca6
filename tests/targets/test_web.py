"""Files for the browser keep to WebGPU's operators, and name what does not."""

import re

import onnx

from fluid_onnx import convert
from fluid_onnx.targets.web.shader_spellings import MOST_JOINED
from fluid_onnx.targets.web.webgpu_kernels import LAST_OPSETS, OPERATORS
from tests.converting import node_types
from tests.harness import build, floats, recorded

ALL_ON_GPU = "WebGPU has a kernel for every node that works on the data."


def test_the_table_is_that_of_the_package(web_package):
    table = (web_package / "docs" / "webgpu-operators.md").read_text()
    rows = dict(re.findall(r"^\| (\w+) \| ai\.onnx\(([^)]*)\)", table, re.MULTILINE))
    assert {name for name in rows if onnx.defs.has(name)} == OPERATORS
    assert {name: int(opsets[-2:]) for name, opsets in rows.items() if not opsets.endswith("+")} == LAST_OPSETS


def test_a_recogniser_with_fixed_shapes_stays_on_the_gpu(paddle, assert_right, tmp_path):
    class Recogniser(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.stem = paddle.nn.Sequential(
                paddle.nn.Conv2D(3, 4, (4, 2), (4, 2)), paddle.nn.PReLU(4), paddle.nn.Mish()
            )
            self.lstm = paddle.nn.LSTM(4, 5, direction="bidirect")

        def forward(self, x):
            steps = self.stem(x).squeeze(2).transpose([0, 2, 1])
            return paddle.nn.functional.log_softmax(self.lstm(steps)[0])

    example = build(lambda: Recogniser(), tmp_path / "model", jit=True, x=floats((2, 1), 3, 4, (20, 8)))
    dynamic = assert_right(example, "web")
    assert "fall back to the CPU: LSTM x1 (from rnn." in dynamic.notes[0]
    assert "--input_shape" in dynamic.notes[1]
    fixed = assert_right(example, "web", input_shape={"x": [2, 3, 4, 20]})
    graph = onnx.load(fixed.path).graph
    assert set(node_types(graph)) <= OPERATORS
    assert max(len(node.input) for node in graph.node) <= MOST_JOINED
    assert fixed.notes == (ALL_ON_GPU,)


def test_a_quantised_model_stays_on_the_gpu_and_small(tmp_path):
    model = recorded("1.8.5", "quantisation", "frozen_layers", tmp_path / "model").path
    result = convert(model, tmp_path / "model.onnx", target="web")
    assert ALL_ON_GPU in result.notes
    assert onnx.TensorProto.INT8 in {weight.data_type for weight in onnx.load(result.path).graph.initializer}


def test_bfloat16_weights_are_widened(paddle, assert_right, tmp_path):
    def function(x):
        return x + paddle.full([4], 0.3, "bfloat16").astype("float32")

    result = assert_right(build(function, tmp_path / "model", x=floats(2, 4)), "web")
    assert {weight.data_type for weight in onnx.load(result.path).graph.initializer} == {onnx.TensorProto.FLOAT}
