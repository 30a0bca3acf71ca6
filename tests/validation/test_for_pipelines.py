"""What a user's CI relies on: JSON from every command, and no wrong file in the place of a right one."""

import contextlib
import json
from pathlib import Path

import onnx
import pytest

from fluid_onnx.api import validating
from fluid_onnx.cli import main
from tests.converting import command
from tests.validating import shared_paddle

SAMPLE = Path(__file__).parents[2] / "extras" / "recognize_digits_mlp.inference.model"
WRONG_MAKER = """
from fluid_onnx.ops import register

@register("softmax", ignores={"axis"})
def softmax_op(operator, scope):
    return scope.Sigmoid(scope.input(operator, "X"))
"""


@pytest.fixture(autouse=True)
def one_paddle_for_all(monkeypatch):
    monkeypatch.setattr(validating, "Paddle", lambda *_: contextlib.nullcontext(shared_paddle()))


def as_json(capsys, *arguments):
    status, out, _ = command(capsys, *arguments, "--json")
    return status, json.loads(out)


def test_every_command_speaks_json(tmp_path, capsys):
    status, converted = as_json(capsys, "convert", "-m", SAMPLE, "-s", tmp_path / "model.onnx")
    assert (status, converted["path"]) == (0, str(tmp_path / "model.onnx"))
    assert converted["size"] == (tmp_path / "model.onnx").stat().st_size
    _, proved = as_json(capsys, "convert", "-m", SAMPLE, "-s", tmp_path / "model.onnx", "--validate")
    assert (proved["passed"], proved["onnx_model"], proved["conversion"]) == (True, converted["path"], converted)
    _, inspected = as_json(capsys, "inspect", SAMPLE)
    assert (inspected["operators"]["mul"], inspected["unsupported"], inspected["lowest_opset"]) == (3, {}, 11)
    _, listed = as_json(capsys, "inspect", SAMPLE, "--variables", "mul(")
    assert [operator["type"] for operator in listed] == ["mul"] * 3
    assert "conv2d" in [operator["name"] for operator in as_json(capsys, "ops")[1]]


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (["convert", "-m", "missing", "-s", "model.onnx"], "ModelError"),
        (["validate", "-m", SAMPLE, "-s", "missing.onnx"], "ValidationError"),
        (["inspect", "missing"], "ModelError"),
        (["ops", "--plugin", "missing.py"], "PluginError"),
    ],
)
def test_errors_are_json_too(arguments, kind, capsys):
    status, said = as_json(capsys, *arguments)
    assert (status, said["error"]["type"]) == (2, kind)
    assert "missing" in said["error"]["message"]


def test_a_wrong_flag_is_json_too(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["validate", "--batch_size", "many", "--json"])
    assert "--batch_size" in json.loads(capsys.readouterr().out)["error"]["message"]


@pytest.mark.parametrize("flags", [[], ["--external_data"]])
def test_a_file_that_fails_does_not_replace_one_that_passed(flags, tmp_path, capsys):
    plugin, path = tmp_path / "wrong.py", tmp_path / "out" / "model.onnx"
    plugin.write_text(WRONG_MAKER)
    convert = ["convert", "-m", SAMPLE, "-s", path, "--validate", *flags]
    status, out, _ = command(capsys, *convert)
    earlier = {file: file.read_bytes() for file in path.parent.iterdir()}
    assert (status, len(earlier)) == (0, 1 + len(flags))
    assert ".failed" not in out

    status, out, _ = command(capsys, *convert, "--plugin", plugin)
    failed = path.parent / "model.onnx.failed" / "model.onnx"
    assert status == 1
    assert f"{path} is as it was. The file that did not pass is {failed}." in out
    assert {file: file.read_bytes() for file in earlier} == earlier
    assert "Sigmoid" in [node.op_type for node in onnx.load(failed).graph.node]

    assert command(capsys, *convert)[0] == 0
    assert set(path.parent.iterdir()) == set(earlier)


def test_a_file_that_cannot_be_judged_is_not_written_either(tmp_path, capsys):
    convert = ["convert", "-m", SAMPLE, "-s", tmp_path / "new" / "model.onnx", "--validate"]
    assert command(capsys, *convert, "--data", tmp_path / "missing.npz")[0] == 2
    assert not any(tmp_path.iterdir())
    status, _, err = command(capsys, *convert, "--a", "1e39", "--b", "1e39")
    assert status == 2
    assert "was not written. The file that did not pass is" in err
