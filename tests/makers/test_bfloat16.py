"""bfloat16 weights, inputs and outputs. The family of cases with that name has the arithmetic."""

import numpy as np
import onnx
import pytest

import fluid_onnx
from tests.converting import node_types, run
from tests.harness import assert_matches, import_paddle

paddle = import_paddle()
nn, Spec = paddle.nn, paddle.static.InputSpec
IDS = np.array([[3, 299, 0, 17]])


class Tied(nn.Layer):
    """It has weights on both sides of the size up to which constants are folded."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(300, 256)
        self.down, self.up = nn.Linear(256, 40), nn.Linear(256, 40)
        self.norm = nn.LayerNorm(40)

    def forward(self, ids):
        hidden = paddle.matmul(self.norm(self.down(self.words(ids))), self.up.weight, transpose_y=True)
        return paddle.matmul(nn.functional.gelu(hidden), self.words.weight, transpose_y=True)


class Steps(nn.Layer):
    def __init__(self):
        super().__init__()
        self.gain = self.create_parameter([2000], dtype="bfloat16")
        self.gain.set_value(paddle.randn([2000]).astype("bfloat16"))

    def forward(self, x):
        return x * self.gain * x


@pytest.fixture
def tied(tmp_path):
    """The saved bfloat16 model, and what its weights give in float32: Paddle's CPU cannot run its layers."""
    paddle.disable_static()
    paddle.seed(0)
    layer = Tied().to(dtype="bfloat16")
    paddle.jit.save(layer, str(tmp_path / "model"), [Spec([None, None], "int64", "ids")])
    twin = Tied()
    twin.set_state_dict({name: value.astype("float32") for name, value in layer.state_dict().items()})
    return tmp_path / "model", twin(paddle.to_tensor(IDS)).numpy()


@pytest.mark.parametrize("optimize", [True, False])
def test_layers_compute_in_float32_from_weights_of_16_bits(tied, tmp_path, optimize):
    model, expected = tied
    result = fluid_onnx.convert(model, tmp_path / "m.onnx", optimize=optimize)
    assert_matches(run(result.path, ids=IDS)[0], expected)
    graph = onnx.load(result.path).graph
    matrices = [weight.data_type for weight in graph.initializer if len(weight.dims) == 2]
    assert matrices == [onnx.TensorProto.BFLOAT16] * 3
    assert node_types(graph)["Cast"] == 3


def test_it_combines_with_fp16(tied, tmp_path):
    model, expected = tied
    result = fluid_onnx.convert(model, tmp_path / "m.onnx", fp16=True)
    assert_matches(run(result.path, ids=IDS)[0], expected, rtol=2e-3, atol=2e-3)


def test_inputs_and_outputs_are_float32_and_can_be_checked(tmp_path):
    paddle.disable_static()
    specs = [Spec([None, 2000], "bfloat16", "x")]
    result = fluid_onnx.export(Steps(), tmp_path / "m.onnx", specs)
    assert [port.dtype for port in (*result.inputs, *result.outputs)] == ["float32"] * 2
    assert not result.warnings
    assert any(note.startswith("The export matches the layer") for note in result.notes)


def test_validation_feeds_and_reads_it(tmp_path):
    paddle.disable_static()
    paddle.jit.save(Steps(), str(tmp_path / "model"), [Spec([None, 2000], "bfloat16", "x")])
    fluid_onnx.convert(tmp_path / "model", tmp_path / "m.onnx")
    assert fluid_onnx.validate(tmp_path / "model", tmp_path / "m.onnx").passed
