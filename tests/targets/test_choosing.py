"""`--target` as a user meets it: the summary, refusals, `inspect`, validation, and Paddle2ONNX's flags."""

import json
import re
import shlex
import struct

import numpy as np
import onnx
import pytest

from fluid_onnx import UnsupportedError, UsageError, convert
from fluid_onnx.support.constants import TARGET_NAMES
from fluid_onnx.targets import TARGETS
from tests.converting import DIGITS, ROOT, command
from tests.harness import build, floats, ints, recorded, weight


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def with_float64(paddle, tmp_path):
    """A layer, then a step in float64, and an output that does not depend on that."""

    def function(x):
        hidden = paddle.tanh(x @ weight(4, 3))
        return paddle.exp(hidden.astype("float64")), x * 2

    return build(function, tmp_path / "wide", x=floats((2, 3), 4)).path


def test_the_commands_know_every_target():
    assert tuple(TARGETS) == TARGET_NAMES


def test_a_plain_model_needs_no_target(capsys, out):
    assert convert(DIGITS, out).needs_target == ()
    assert "--target" not in command(capsys, "convert", "-m", DIGITS, "-s", out)[1]


def test_the_summary_names_the_targets_that_a_model_needs(capsys, tmp_path, out):
    model = recorded("2.6.2", "recurrent", "gru", tmp_path / "gru").path
    assert "For openvino, opencv, convert with --target" in command(capsys, "convert", "-m", model, "-s", out)[1]
    assert convert(model, out, target="openvino").needs_target == ()
    assert re.search(r"Needs target +openvino, opencv\n", command(capsys, "inspect", model)[1])


@pytest.mark.parametrize("target", ["openvino", "opencv", "web", "tensorrt"])
def test_a_refusal_names_the_operator_and_a_cut_that_converts(target, with_float64, capsys, out):
    out.write_bytes(b"earlier")
    status, _, said = command(capsys, "convert", "-m", with_float64, "-s", out, "--target", target)
    assert (status, out.read_bytes()) == (2, b"earlier")
    assert str(with_float64) in said
    assert re.search(r"operator '(cast|exp)' \(number \d", said)
    cut = shlex.split(said.partition("convert with: ")[2])
    assert len(cut) == 3  # the flag, what the refused part reads, and the other output
    assert command(capsys, "convert", "-m", with_float64, "-s", out, "--target", target, *cut)[0] == 0


def test_an_open_rank_is_refused_until_shapes_are_fixed(paddle, tmp_path, out):
    model = build(lambda x: paddle.squeeze(x), tmp_path / "model", x=floats((1, 3), 4)).path
    with pytest.raises(UnsupportedError, match="Give --input_shape for x"):
        convert(model, out, target="openvino")
    assert convert(model, out, target="openvino", input_shape={"x": [1, 4]}).outputs[0].shape == (4,)


@pytest.mark.parametrize("bucket", [lambda x: x % 10, lambda x: x // 2**30])
def test_openvino_refuses_what_looks_like_a_hash(bucket, paddle, tmp_path, out):
    model = build(lambda x: paddle.gather(weight(10, 3), bucket(x)), tmp_path / "model", x=ints(4)).path
    with pytest.raises(UnsupportedError, match="holds int64 in 32 bits"):
        convert(model, out, target="openvino")


def test_openvino_takes_int64_that_are_indices(paddle, assert_right, tmp_path):
    def look_up(x):
        return paddle.gather(weight(10, 3), x + 1), x * 2

    result = assert_right(build(look_up, tmp_path / "look_up", x=ints(4, high=9)), "openvino")
    assert not [note for note in result.notes if "32 bits" in note]


def test_inspect_says_what_stands_in_the_way(with_float64, capsys):
    status, said, _ = command(capsys, "inspect", with_float64, "--target", "openvino")
    assert status == 0
    assert "openvino: it is refused" in said
    assert "float64" in said.partition("it is refused")[2]
    assert "--outputs" in said
    assert "opencv: it converts" in command(capsys, "inspect", DIGITS, "--target", "opencv")[1]
    found = json.loads(command(capsys, "inspect", with_float64, "--target", "web", "--json")[1])
    assert (found["target"], len(found["target_obstacles"])) == ("web", 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "ncnn"}, "Choose one of onnxruntime, openvino"),
        ({"target": "tensorrt", "int8": True}, "Add --calibration"),
        ({"target": "openvino", "int4": True}, "other results"),
        ({"target": "opencv", "opset_version": 24}, "from 11 to 23"),
    ],
)
def test_options_that_do_not_fit(options, cause, out):
    with pytest.raises(UsageError, match=cause):
        convert(DIGITS, out, **options)


@pytest.mark.parametrize("target", ["openvino", "opencv", "web"])
def test_validation_runs_in_the_target(target, runtime_of, paddle, capsys, tmp_path, out, monkeypatch):
    runtime_of(target)  # skips one that is not installed
    monkeypatch.chdir(ROOT)
    model = build(
        lambda x: paddle.nn.functional.softplus(x @ weight(40, 30)), tmp_path / "m", x=floats((2, 3), 40)
    ).path
    flags = ["--target", target, "--validate", "--external_data", "--json"]
    status, said, _ = command(capsys, "convert", "-m", model, "-s", out, *flags)
    assert status == 0
    assert json.loads(said)["backend"].startswith(f"{target} ")


def test_a_missing_web_package_is_named(capsys, tmp_path, monkeypatch, web_package):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NODE_PATH", raising=False)
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    status, _, said = command(capsys, "validate", "-m", DIGITS, "--backend", "web")
    assert status == 2
    assert "npm install onnxruntime-web" in said


def test_validation_advises_the_target_that_a_file_lacks(paddle, capsys, tmp_path, out):
    model = build(lambda x: (x * 100).astype("int64").astype("uint8"), tmp_path / "model", x=floats(40)).path
    words = ["validate", "-m", model, "-s", out, "--backend", "opencv", "--a", "-9", "--b", "9"]
    convert(model, out)
    status, said, _ = command(capsys, *words)
    assert status == 1
    assert "Convert with: --target opencv" in said
    convert(model, out, target="opencv")
    assert command(capsys, *words)[0] == 0


def test_deploy_backend_chooses_the_target(capsys, out):
    words = ["convert", "-m", DIGITS, "-s", out, "--deploy_backend"]
    assert "trtexec" in command(capsys, *words, "tensorrt")[1]
    assert "--deploy_backend rknn has no target here" in command(capsys, *words, "rknn")[1]
    assert command(capsys, *words, "tensorrt", "--target", "web")[0] == 2


def test_the_calibration_file_holds_the_scales_of_the_export(capsys, tmp_path, out):
    model, cache = recorded("1.8.5", "quantisation", "frozen_layers", tmp_path / "model").path, tmp_path / "cache"
    flags = ["-s", out, "--deploy_backend", "tensorrt", "--save_calibration_file", cache]
    assert "is not written" in command(capsys, "convert", "-m", DIGITS, *flags)[1]
    assert not cache.exists()
    assert command(capsys, "convert", "-m", model, *flags)[0] == 0
    graph = onnx.load(out).graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    steps = {node.input[0]: weights[node.input[1]] for node in graph.node if node.op_type == "QuantizeLinear"}
    header, *lines = cache.read_text().splitlines()
    written = {name: struct.unpack(">f", bytes.fromhex(code))[0] for name, code in (each.split(": ") for each in lines)}
    assert header.startswith("TRT-")
    assert written
    assert written == {name: np.float32(step) for name, step in steps.items()}
    assert command(capsys, "convert", "-m", model, *flags[:-1], out)[0] == 2
