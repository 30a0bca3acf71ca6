"""`--int8`: what is quantised, what is reported, and what is refused."""

import re

import numpy as np
import onnx
import pytest

from fluid_onnx import UsageError, convert
from fluid_onnx.compress.int8.quantisable import walk
from fluid_onnx.running import backends
from tests.harness import build, floats, ints, parameter, weight

WIDTH = 80


@pytest.fixture(scope="module")
def speech(paddle, tmp_path_factory):
    def network(x):
        hidden = paddle.nn.functional.conv1d(x.transpose([0, 2, 1]), weight(64, WIDTH, 3, low=-0.1, high=0.1))
        return paddle.nn.functional.linear(paddle.nn.functional.relu(hidden).mean(2), weight(64, 100), weight(100))

    return build(network, tmp_path_factory.mktemp("speech") / "model", x=floats(1, (20, 33), WIDTH))


def calibration_of(example, folder):
    arrays = {f"{name}/{run}": array for run, feed in enumerate(example.feeds) for name, array in feed.items()}
    np.savez(folder / "calibration.npz", **arrays)
    return folder / "calibration.npz"


def error_of(result, example):
    run = backends.load("onnxruntime", result.path)
    return max(
        np.abs(got - want).max() / np.abs(want).max()
        for feed, expected in zip(example.feeds, example.expected, strict=True)
        for got, want in zip(run(feed).values(), expected, strict=True)
    )


def op_types(result):
    return [node.op_type for node in walk(onnx.load(result.path).graph)]


@pytest.mark.parametrize("is_static", [False, True])
def test_it_shrinks_the_model_and_runs_at_two_lengths(is_static, speech, tmp_path):
    calibration = calibration_of(speech, tmp_path) if is_static else None
    result = convert(speech.path, tmp_path / "int8.onnx", int8=True, calibration=calibration)
    assert result.size < 0.35 * convert(speech.path, tmp_path / "float.onnx").size
    assert ("QuantizeLinear" if is_static else "DynamicQuantizeLinear") in op_types(result)
    stored = {tensor.data_type for tensor in onnx.load(result.path).graph.initializer}
    assert onnx.TensorProto.INT8 not in stored  # sums of those saturate on some processors
    assert 0 < error_of(result, speech) < 0.03
    assert re.search(r"int8 on 2 of 2 layers: .* \d+% of", result.notes[0])


@pytest.mark.parametrize("external_data", [False, True])
def test_a_channel_of_zeros_has_the_zero_point_of_the_others(external_data, paddle, tmp_path):
    filters = np.random.default_rng(0).uniform(-1, 1, (32, 8, 3, 3)).astype("float32")
    filters[[1, 30]] = 0
    example = build(lambda x: paddle.nn.functional.conv2d(x, parameter(filters)), tmp_path / "m", x=floats(1, 8, 5, 5))
    calibration = calibration_of(example, tmp_path)
    result = convert(example.path, tmp_path / "q.onnx", int8=True, calibration=calibration, external_data=external_data)
    (points,) = (t for t in onnx.load(result.path).graph.initializer if t.dims == [32] and t.data_type == t.UINT8)
    assert set(onnx.numpy_helper.to_array(points)) == {128}  # or onnxruntime 1.16 cannot run it
    assert error_of(result, example) < 0.03


def test_an_error_measured_on_idle_outputs_is_called_weak(paddle, tmp_path):
    example = build(lambda x: paddle.nn.functional.relu(x @ weight(8, 8) - 99), tmp_path / "m", x=floats((2, 3), 8))
    assert "all but zero on these inputs" in convert(example.path, tmp_path / "int8.onnx", int8=True).summary()


@pytest.mark.parametrize(("low", "high", "stays"), [(0, None, False), (0, 6, False), (1, 6, True)])
def test_static_quantisation_does_the_work_of_an_activation(low, high, stays, paddle, tmp_path):
    def network(x):
        hidden = paddle.nn.functional.conv2d(x, weight(8, 4, 3, 3))
        hidden = paddle.clip(hidden, low, high) if high else paddle.nn.functional.relu(hidden)
        return paddle.nn.functional.conv2d(hidden, weight(8, 8, 1, 1))

    example = build(network, tmp_path / "model", x=floats(1, 4, 6, 6))
    result = convert(example.path, tmp_path / "int8.onnx", int8=True, calibration=calibration_of(example, tmp_path))
    assert bool({"Clip", "Relu"}.intersection(op_types(result))) == stays
    assert error_of(result, example) < 0.03


def test_an_activation_that_a_loop_reads_stays(paddle, tmp_path):
    def network(x):
        hidden = paddle.nn.functional.relu(x @ weight(8, 8))
        start = [paddle.zeros([], "int64"), hidden @ weight(8, 8)]
        return paddle.static.nn.while_loop(lambda i, y: i < 3, lambda i, y: [i + 1, y + hidden], start)[1]

    example = build(network, tmp_path / "model", x=floats((2, 3), 8))
    result = convert(example.path, tmp_path / "int8.onnx", int8=True, calibration=calibration_of(example, tmp_path))
    assert error_of(result, example) < 0.03


def test_the_reported_error_is_the_true_one(speech, tmp_path):
    result = convert(speech.path, tmp_path / "int8.onnx", int8=True, calibration=calibration_of(speech, tmp_path))
    assert float(re.search(r"up to (\S+),", result.notes[1])[1]) == pytest.approx(error_of(result, speech), rel=0.06)


def test_keep_float_spares_the_layer_that_suffers_most(paddle, tmp_path):
    def network(x):
        outlier = paddle.concat([x, paddle.full_like(x[:, :1], 1000)], 1)  # it takes up the whole range
        return paddle.tanh(outlier @ paddle.concat([weight(8, 8), paddle.zeros([1, 8])])) @ weight(8, 4)

    example = build(network, tmp_path / "model", x=floats((2, 3), 8))
    assert error_of(convert(example.path, tmp_path / "all.onnx", int8=True), example) > 0.3
    result = convert(example.path, tmp_path / "kept.onnx", int8=True, keep_float=1)
    assert error_of(result, example) < 0.02
    assert result.notes[1].startswith("Left in float32: matmul.")


@pytest.mark.parametrize("is_static", [False, True])
def test_a_loop_may_read_what_is_quantised(is_static, paddle, tmp_path):
    def network(ids):
        table, step = weight(50, 40), weight(40, 40, low=-0.1, high=0.1)
        words = paddle.nn.functional.embedding(ids, table)
        turned, mixed = words.transpose([1, 0, 2]), words @ weight(40, 40, low=-0.1, high=0.1)
        return paddle.static.nn.while_loop(
            lambda i, state: i < 3,
            lambda i, state: [i + 1, state @ step + turned[i] + words[:, i] + mixed[:, i]],
            [paddle.zeros([], "int64"), words[:, 0]],
        )[1]

    example = build(network, tmp_path / "model", ids=ints((2, 3), (4, 5), high=50))
    calibration = calibration_of(example, tmp_path) if is_static else None
    result = convert(example.path, tmp_path / "int8.onnx", int8=True, calibration=calibration)
    assert error_of(result, example) < 0.03
    assert f"on {2 if is_static else 3} of 3 layers" in result.notes[0]


def test_external_data_takes_its_name_and_can_be_written_again(speech, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        result = convert(speech.path, "model.onnx", int8=True, external_data=True, metadata={"key": "text"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert error_of(result, speech) < 0.03
    assert {entry.key: entry.value for entry in onnx.load(result.path).metadata_props}["key"] == "text"


def test_samples_may_lie_along_the_first_axis(speech, tmp_path):
    np.savez(tmp_path / "rows.npz", x=np.random.default_rng(0).uniform(-2, 2, (5, 20, WIDTH)))
    result = convert(speech.path, tmp_path / "int8.onnx", int8=True, calibration=tmp_path / "rows.npz")
    assert "(5 calibration inputs)" in result.notes[1]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": np.zeros((1, 20, WIDTH))}, r"an array for each input \(x\)"),
        ({"x": np.zeros((1, 20, 7))}, "does not take the sample"),
        ({"x": np.full((1, 20, WIDTH), np.nan)}, "holds NaN"),
    ],
)
def test_bad_calibration_data_is_refused_and_the_output_kept(arrays, message, speech, tmp_path):
    np.savez(tmp_path / "bad.npz", **arrays)
    (tmp_path / "int8.onnx").write_text("as it was")
    with pytest.raises(UsageError, match=f"bad.npz.*{message}"):
        convert(speech.path, tmp_path / "int8.onnx", int8=True, calibration=tmp_path / "bad.npz")
    assert (tmp_path / "int8.onnx").read_text() == "as it was"


def test_there_must_be_something_to_quantise(speech, paddle, tmp_path):
    with pytest.raises(UsageError, match="leaves none of the model's 2 layers"):
        convert(speech.path, tmp_path / "int8.onnx", int8=True, keep_float=2)
    with pytest.raises(UsageError, match="no layer with float32 weights"):
        convert(build(paddle.tanh, tmp_path / "model", x=floats(3)).path, tmp_path / "int8.onnx", int8=True)


def test_dynamic_quantisation_spares_depthwise_convolutions(paddle, tmp_path):
    def network(x):
        convolve = paddle.nn.functional.conv2d
        return convolve(paddle.tanh(convolve(x, weight(4, 1, 3, 3), groups=4)), weight(8, 4, 1, 1))

    result = convert(build(network, tmp_path / "model", x=floats(1, 4, 6, 6)).path, tmp_path / "int8.onnx", int8=True)
    assert [kind for kind in op_types(result) if kind.startswith("Conv")] == ["Conv", "ConvInteger"]


@pytest.mark.parametrize("is_static", [False, True])
def test_an_output_may_have_a_rank_that_the_run_decides(is_static, paddle, tmp_path):
    example = build(lambda x: paddle.squeeze(x @ weight(64, 64), 1), tmp_path / "model", x=floats(2, (1, 3), 64))
    calibration = calibration_of(example, tmp_path) if is_static else None
    result = convert(example.path, tmp_path / "model.onnx", int8=True, calibration=calibration)
    assert result.outputs[0].shape is None
    assert error_of(result, example) < 0.05
