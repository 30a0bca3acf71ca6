"""Shapes, cuts, names and metadata, and the export of a live layer."""

import numpy as np
import onnx
import pytest

import fluid_onnx
from tests.converting import DIGITS, TAGGER, X, Y, command, linear_model, node_types, run, shape_of
from tests.harness import assert_matches, build, floats, weight
from tests.tiny_models import WEIGHTS, add_op, combined, linear_desc, write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.onnx"


def test_fixed_sizes_fold_all_shape_arithmetic(paddle, tmp_path, out):
    def network(x):
        batch, _, height, width = paddle.shape(x)
        rows = x.reshape([batch, 3, height // 2, width * 2])
        return rows + paddle.arange(width * 2, dtype="float32")

    example = build(network, tmp_path / "model", x=floats((2, 1), 3, (4, 6), (5, 2)))
    fluid_onnx.convert(example.path, out, input_shape={"x": [2, 3, 4, 5]})
    assert node_types(onnx.load(out).graph) == {"Reshape": 1, "Add": 1}
    assert_matches(run(out, **example.feeds[0])[0], example.expected[0][0])


def test_a_saved_size_is_freed_and_named(paddle, tmp_path, out):
    def network(x):
        return paddle.nn.functional.conv2d(x, weight(4, 3, 3, 3), padding=1).mean([2, 3])

    saved = build(network, tmp_path / "saved", x=floats(1, 3, 6, 6))
    dynamic = build(network, tmp_path / "dynamic", x=floats((2, 3), 3, 6, (9, 4)))  # the same weights
    fluid_onnx.convert(saved.path, out, input_shape={"x": ["batch", 3, 6, "width"]})
    graph = onnx.load(out).graph
    assert [shape_of(graph.input[0]), shape_of(graph.output[0])] == [["batch", 3, 6, "width"], ["batch", 4]]
    for feed, (want,) in zip(dynamic.feeds, dynamic.expected, strict=True):
        assert_matches(run(out, **feed)[0], want)


@pytest.mark.parametrize(
    ("network", "shape", "operator"),
    [
        (lambda x: x.reshape([1, 12]), ["n", 3, 4], "reshape"),
        (lambda x: x.reshape([1, -1]), ["n", 3, 4], "reshape"),
        (lambda x: x.reshape([-1, 12]) @ weight(12, 2), [1, "length", 4], "reshape"),
        (lambda x: x[:, :, ::3].flatten(1) @ weight(6, 2), [1, 3, "width"], "matmul"),
        (lambda x: x + weight(3, 4), [1, "length", 4], "add"),
        (lambda x: x.flatten(1) @ weight(12, 2), [1, 3, "width"], "matmul"),
    ],
)
def test_the_operator_that_pins_a_size_is_named(tmp_path, out, network, shape, operator):
    example = build(network, tmp_path / "model", name="pinned", x=floats(1, 3, 4))
    with pytest.raises(fluid_onnx.UsageError, match=f"cannot be freed. It is pinned to . by operator '{operator}'"):
        fluid_onnx.convert(example.path, out, input_shape={"x": shape})
    assert not out.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"input_shape": {"image": [1, 1, 28, 28]}}, "no input 'image'. Nearest names: img"),
        ({"input_shape": {"img": [1, 28, 28]}}, "has 4 axes"),
        ({"input_shape": {"img": [1, 3, 28, 28]}}, "operator 'conv2d'.*3 channels"),
        ({"input_shape": {"img": [1, 1, 64, 64]}}, "operator 'mul'"),
        ({"input_shape": [1, 1, 28, 28]}, "needs each input's name"),
        ({"input_shape": {"img": [1.5, 1, 28, 28]}}, "needs a list of sizes"),
        ({"input_shape": {"img": 28}}, "needs a list of sizes"),
        ({"opset_version": 13.0}, "is 13.0, but must be"),
        ({"outputs": ["conv2d_0.tmp_9"]}, "Nearest names: conv2d_0.tmp_"),
        ({"outputs": ["conv2d_0.w_0"]}, "is a parameter"),
        ({"inputs": ["conv2d_1.tmp_0"], "outputs": ["conv2d_0.tmp_0"]}, "no output depends on"),
        ({"rename": {"image": "x"}}, "no input or output is named 'image'"),
        ({"outputs": ["conv2d_0.tmp_0"], "rename": {"conv2d_0.tmp_0": "img"}}, "the same name"),
    ],
)
def test_options_that_do_not_fit_the_model(out, options, cause):
    with pytest.raises(fluid_onnx.FluidOnnxError, match=cause):
        fluid_onnx.convert(DIGITS, out, **options)


def test_a_cut_leaves_unsupported_operators_outside(capsys, tmp_path, out):
    model = linear_model(tmp_path, ("warp", {}), ("relu", {}))
    assert command(capsys, "convert", "-m", model, "-s", out, "--outputs", "y,product")[0] == 0
    assert_matches(run(out, x=X), [Y, X @ WEIGHTS["w"]])
    result = fluid_onnx.convert(model, out, inputs=["step0"])
    assert result.parameters.unused == result.parameters.read
    assert_matches(run(out, step0=-Y)[0], np.maximum(-Y, 0))


def test_the_halves_of_a_cut_make_the_whole(tmp_path, out):
    images = np.random.default_rng(0).random((2, 1, 28, 28), "float32")
    fluid_onnx.convert(DIGITS, out)
    fluid_onnx.convert(DIGITS, tmp_path / "front.onnx", outputs=["pool2d_0.tmp_0"])
    fluid_onnx.convert(DIGITS, tmp_path / "back.onnx", inputs=["pool2d_0.tmp_0"])
    (middle,) = run(tmp_path / "front.onnx", img=images)
    assert_matches(run(tmp_path / "back.onnx", **{"pool2d_0.tmp_0": middle})[0], run(out, img=images)[0])


def test_a_cut_chooses_among_the_values_of_an_overwritten_variable(tmp_path, out):
    message = linear_desc()
    block = message.blocks[0]
    del block.ops[-1]
    add_op(block, "scale", {"X": "y"}, {"Out": "y"}, scale=2.0)
    add_op(block, "fetch", {"X": "y"}, {"Out": "fetch"}, col=0)
    model = write(tmp_path / "model", {"m.pdmodel": message, "m.pdiparams": combined()})
    fluid_onnx.convert(model, out, outputs=["y@2", "y"])
    assert_matches(run(out, x=X), [Y, 2 * Y])


def test_offsets_follow_a_renamed_sequence(out):
    old = fluid_onnx.convert(TAGGER, out).outputs[0].name
    result = fluid_onnx.convert(TAGGER, out, rename={"words": "ids", old: "tags"})
    assert [port.name for port in (*result.inputs, *result.outputs)] == ["ids", "ids.lod", "tags", "tags.lod"]
    assert run(out, **{"ids": np.ones((3, 1), "int64"), "ids.lod": np.array([0, 1, 3])})[1].tolist() == [0, 1, 3]


def test_metadata_keeps_a_file_exactly(capsys, tmp_path, out):
    dictionary = "的\r\n \n\u3000\n=\n\n"
    (tmp_path / "keys.txt").write_bytes(dictionary.encode("utf-8-sig"))
    pairs = [f"character=@{tmp_path / 'keys.txt'}", "note=a=b", "--metadata", "handle=@@team"]
    assert command(capsys, "convert", "-m", DIGITS, "-s", out, "--metadata", *pairs)[0] == 0
    stored = {entry.key: entry.value for entry in onnx.load(out).metadata_props}
    given = {key: text for key, text in stored.items() if not key.startswith("fluid_onnx.")}
    assert given == {"character": dictionary, "note": "a=b", "handle": "@team"}


def test_an_overwritten_input_that_is_also_an_output(tmp_path, out):
    message = linear_desc()
    block = message.blocks[0]
    add_op(block, "relu", {"X": "x"}, {"Out": "x"})
    add_op(block, "fetch", {"X": "x"}, {"Out": "fetch"}, col=1)
    result = fluid_onnx.convert(write(tmp_path / "model", {"m.pdmodel": message, "m.pdiparams": combined()}), out)
    assert [port.name for port in onnx.load(out).graph.output] == ["y", "x@4"]
    assert "overwrites its input 'x'" in result.warnings[0]
    for got, want in zip(run(out, x=X), (Y, np.maximum(X, 0)), strict=True):
        assert_matches(got, want)


def test_export_of_a_live_layer(paddle, out):
    paddle.disable_static()
    nn = paddle.nn
    layer = nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.Dropout(), nn.LeakyReLU(0.2))
    images = paddle.rand([2, 3, 6, 5])
    layer(images)  # moves the batch norm's statistics
    result = fluid_onnx.export(layer, out, [paddle.static.InputSpec([None, 3, None, None], name="x")], opset_version=13)
    assert result.opset == 13
    assert all(part.training for part in layer.sublayers(include_self=True))
    layer.eval()
    assert_matches(run(out, x=images.numpy())[0], layer(images).numpy())
    with pytest.raises(fluid_onnx.ModelError, match="input_spec"):
        fluid_onnx.export(nn.Linear(2, 2), out)


def test_a_live_layer_takes_one_example_without_a_list(paddle, out):
    paddle.disable_static()
    for example in (np.ones((2, 4), "float32"), paddle.ones([2, 4])):
        assert fluid_onnx.export(paddle.nn.Linear(4, 3), out, example).outputs[0].shape == (2, 3)
