"""`--int8` and `--int4` without data: only the weights are rounded."""

import numpy as np
import onnx
import pytest

from fluid_onnx import CompressionError, UsageError, convert, export, validate
from fluid_onnx.compress import compressor
from fluid_onnx.running import backends
from tests.compress.models import WIDTH, error_of, kernels_of, normal, op_types, samples_like, trained
from tests.harness import build, floats, ints, parameter, recorded

BOUNDS = {"int8": (0.32, 0.02), "int4": (0.22, 0.13)}  # on the size, and on the error


@pytest.fixture(scope="module")
def speech(paddle, tmp_path_factory):
    def network(x):
        hidden = paddle.nn.functional.conv1d(x.transpose([0, 2, 1]), trained(WIDTH, 80, 3))
        return paddle.nn.functional.relu(hidden).mean(2) @ trained(WIDTH, 100)

    return build(network, tmp_path_factory.mktemp("speech") / "model", x=floats(1, (20, 33), 80))


def test_it_shrinks_the_model_and_leaves_the_arithmetic_in_floats(speech, tmp_path):
    result = convert(speech.path, tmp_path / "int8.onnx", int8=True, debug=True)
    whole = convert(speech.path, tmp_path / "float.onnx")
    assert result.size < 0.32 * whole.size
    assert result.compression.float_size == pytest.approx(whole.size, rel=0.01)
    assert 0 < error_of(result, speech) < 0.02
    assert [node.op_type for node in kernels_of(result).node] == [node.op_type for node in kernels_of(whole).node]
    assert result.compression.layers == {"with 8-bit weights": 2}


@pytest.mark.parametrize("axis", [0, 1])
def test_rows_and_columns_of_any_size_keep_their_digits(axis, paddle, tmp_path):
    sizes = np.geomspace(1e-3, 1e3, WIDTH, dtype="float32")

    def network(x):
        if axis == 0:
            return paddle.tanh(x) / parameter(sizes) @ parameter(normal(WIDTH, WIDTH) * sizes[:, np.newaxis])
        return paddle.tanh(x @ parameter(normal(WIDTH, WIDTH) * sizes) / parameter(sizes))

    example = build(network, tmp_path / "model", x=floats(3, WIDTH))
    result = convert(example.path, tmp_path / "int8.onnx", int8=True, optimize=False)
    assert result.compression.layers == {"with 8-bit weights": 1}
    assert error_of(result, example) < 0.02


def test_small_and_spiky_weights_keep_16_bits(paddle, tmp_path, monkeypatch):
    monkeypatch.setattr(compressor, "MOST_RUN_UNASKED", 0)
    spiky = normal(WIDTH, WIDTH) + 50 * np.eye(WIDTH, dtype="float32")

    def network(x):
        return x @ trained(WIDTH, 256), x @ trained(WIDTH, 4), x @ parameter(spiky)

    example = build(network, tmp_path / "model", x=floats(3, WIDTH))
    result = convert(example.path, tmp_path / "int8.onnx", int8=True)
    stored = {tuple(tensor.dims): tensor.data_type for tensor in onnx.load(result.path).graph.initializer}
    assert (stored[WIDTH, 256], stored[WIDTH, 4]) == (onnx.TensorProto.INT8, onnx.TensorProto.FLOAT16)
    assert result.compression.layers["with 16-bit weights"] == 2
    assert "were not measured" in result.summary()


def test_weights_that_are_not_finite_are_not_rounded(paddle, tmp_path):
    weight = normal(WIDTH, WIDTH)
    weight[0, 0], weight[1, 1] = np.inf, 1e6
    example = build(lambda x: x @ parameter(weight), tmp_path / "model", x=floats(3, WIDTH))
    with pytest.raises(CompressionError, match="do not fit in fewer bits"):
        convert(example.path, tmp_path / "int8.onnx", int8=True)


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("opset", [11, 23])
def test_products_and_embeddings_in_a_loop(precision, opset, paddle, tmp_path):
    width = 120  # no multiple of a block

    def network(ids):
        table, step, bias = trained(300, width), trained(width, width, seed=1), trained(width)
        turned = trained(width, width, seed=2)
        words = paddle.nn.functional.embedding(ids, table)
        return paddle.static.nn.while_loop(
            lambda i, state: i < 3,
            lambda i, state: [i + 1, (state @ step + bias) / 4 + paddle.nn.functional.embedding(ids[:, i], table)],
            [paddle.zeros([], "int64"), paddle.matmul(words[:, 0], turned, transpose_y=True)],
        )[1]

    example = build(network, tmp_path / "model", ids=ints((2, 3), (4, 5), high=300))
    options = {precision: True, "opset_version": opset, "max_error": 0.2}
    result = convert(example.path, tmp_path / "small.onnx", debug=True, **options)
    size, error = BOUNDS[precision]
    assert result.size < size * result.compression.float_size
    assert error_of(result, example) < error
    assert op_types(result)["MatMulNBits"] == (2 if precision == "int4" else 0)
    assert validate(example.path, result.path, rtol=2 * error).passed


@pytest.mark.parametrize(("precision", "share"), [("fp16", 0.5), ("int8", 0.25), ("int4", 0.25)])
def test_a_tied_embedding_is_stored_once(precision, share, paddle, tmp_path):
    def network(ids):
        table = trained(2000, WIDTH)
        return paddle.matmul(paddle.tanh(paddle.nn.functional.embedding(ids, table)), table, transpose_y=True)

    example = build(network, tmp_path / "model", ids=ints(2, (4, 5), high=2000))
    result = convert(example.path, tmp_path / "small.onnx", debug=True, **{precision: True})
    assert result.size == pytest.approx(share * 4 * 2000 * WIDTH, rel=0.1)
    assert error_of(result, example) < 0.02


@pytest.mark.parametrize(("precision", "share"), [("int8", 0.56), ("int4", 0.36)])
def test_a_model_whose_weights_are_all_bfloat16(precision, share, paddle, tmp_path):
    class Network(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            arrays = normal(500, 128), normal(128, 256, seed=1), normal(64, 256, seed=2)
            self.weights = paddle.nn.ParameterList(
                paddle.base.framework.EagerParamBase.from_tensor(paddle.to_tensor(each).astype("bfloat16"))
                for each in arrays
            )

        def forward(self, ids):
            table, first, second = (each.astype("float32") for each in self.weights)
            return paddle.matmul(paddle.tanh(paddle.nn.functional.embedding(ids, table) @ first), second, False, True)

    network, ids = Network(), np.arange(12).reshape(2, 6)
    spec = [paddle.static.InputSpec([None, None], "int64", "ids")]
    result = export(network, tmp_path / "small.onnx", spec, check=False, max_error=0.2, **{precision: True})
    assert result.size < share * result.compression.float_size
    (got,), want = backends.load("onnxruntime", result.path)({"ids": ids}).values(), network(paddle.to_tensor(ids))
    assert np.linalg.norm(got - want.numpy()) / np.linalg.norm(want.numpy()) < 1.3 * BOUNDS[precision][1]


def test_recurrent_layers_are_narrowed_too(tmp_path):
    example = recorded("2.6.2", "diagnosed", "sequence", tmp_path / "model")
    graph = onnx.load(convert(example.path, tmp_path / "int8.onnx", int8=True).path).graph
    makers = {node.output[0]: node.op_type for node in graph.node}
    (layer,) = (node for node in graph.node if node.op_type == "GRU")
    assert [makers[name] for name in layer.input[1:3]] == ["Mul", "Mul"]


def test_external_data_takes_its_name_and_can_be_written_again(speech, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        result = convert(speech.path, "model.onnx", int8=True, external_data=True, metadata={"key": "text"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert error_of(result, speech) < 0.02
    assert {entry.key: entry.value for entry in onnx.load(result.path).metadata_props}["key"] == "text"


def test_there_must_be_something_to_quantise(speech, paddle, tmp_path):
    with pytest.raises(UsageError, match="leaves none of the model's 2 layers"):
        convert(speech.path, tmp_path / "int8.onnx", int8=True, keep_float=2)
    with pytest.raises(UsageError, match="no layer with float32 weights"):
        convert(build(paddle.tanh, tmp_path / "model", x=floats(3)).path, tmp_path / "int8.onnx", int8=True)
    example = build(lambda x: paddle.nn.functional.conv2d(x, trained(8, 4, 3, 3)), tmp_path / "m", x=floats(1, 4, 5, 5))
    with pytest.raises(UsageError, match="for matrix products and embeddings"):
        convert(example.path, tmp_path / "int4.onnx", int4=True)


@pytest.mark.parametrize("has_data", [False, True])
def test_an_output_may_have_a_rank_that_the_run_decides(has_data, paddle, tmp_path):
    example = build(lambda x: paddle.squeeze(x @ trained(256, 256), 1), tmp_path / "model", x=floats(2, (1, 3), 256))
    calibration = samples_like(example, tmp_path) if has_data else None
    result = convert(example.path, tmp_path / "model.onnx", int8=True, calibration=calibration)
    assert result.outputs[0].shape is None
    assert error_of(result, example) < 0.05
