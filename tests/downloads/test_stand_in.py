"""The distribution in stand-in/, as its callers use it. live_paddlex.py has it installed, and called by PaddleX."""

import importlib
import sys

import numpy as np
import onnx
import pytest

import fluid_onnx
from fluid_onnx.api import conversion
from tests.converting import ROOT, X, Y, linear_model, run
from tests.harness.installed import quiet


@pytest.fixture
def paddle2onnx(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "stand-in")
    yield importlib.import_module("paddle2onnx")
    del sys.modules["paddle2onnx"], sys.modules["paddle2onnx.command"]


def test_the_command_says_what_it_is(paddle2onnx, capsys):
    with pytest.raises(SystemExit):
        paddle2onnx.command.main(["--version"])
    assert capsys.readouterr().out.startswith("This is not Paddle2ONNX.")


def as_paddlex_calls(model, out):
    files = ["--model_filename", "m.pdmodel", "--params_filename", "m.pdiparams"]
    return ["--model_dir", str(model), *files, "--save_file", str(out), "--opset_version", "7"]


def test_the_command_takes_paddlex_s_line(paddle2onnx, tmp_path):
    assert paddle2onnx.command.main(as_paddlex_calls(linear_model(tmp_path), tmp_path / "new" / "m.onnx")) == 0
    np.testing.assert_allclose(run(tmp_path / "new" / "m.onnx", x=X)[0], Y)
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "new" / "m.onnx").metadata_props}
    assert '"target": "openvino"' in metadata["fluid_onnx.options"]


def test_a_model_that_openvino_cannot_take_is_written_with_a_warning(paddle2onnx, tmp_path, capsys, monkeypatch):
    def refuse(converted, options):
        if options.target:
            raise fluid_onnx.UnsupportedError("it has no such kernel")

    monkeypatch.setattr(conversion, "refuse_obstacles", refuse)
    assert paddle2onnx.command.main(as_paddlex_calls(linear_model(tmp_path), tmp_path / "m.onnx")) == 0
    assert "warning: Run this file in onnxruntime only" in capsys.readouterr().err
    np.testing.assert_allclose(run(tmp_path / "m.onnx", x=X)[0], Y)


def test_export_gives_bytes_or_a_file(paddle2onnx, tmp_path):
    model = linear_model(tmp_path)
    files = str(model / "m.pdmodel"), str(model / "m.pdiparams")
    content = paddle2onnx.export(*files)
    assert paddle2onnx.command.c_paddle_to_onnx(*files, save_file=tmp_path / "m.onnx") is None
    assert (tmp_path / "m.onnx").read_bytes() == content
    assert onnx.load_from_string(content).opset_import[0].version == 11
    np.testing.assert_allclose(run(tmp_path / "m.onnx", x=X)[0], Y)
    with pytest.raises(fluid_onnx.UsageError, match="may not rise"):
        paddle2onnx.export(*files, auto_upgrade_opset=False)


@pytest.fixture
def two_heads(paddle):
    class TwoHeads(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.linear = paddle.nn.Linear(2, 3)

        def forward(self, x):
            hidden = self.linear(x)
            return hidden, paddle.tanh(hidden)

    return TwoHeads()


@pytest.mark.parametrize(("configs", "kept"), [({}, [0, 1]), ({"output_spec": [1]}, [1])])
def test_paddle_onnx_export(paddle, paddle2onnx, two_heads, tmp_path, configs, kept):
    want = [np.array(each) for each in two_heads(paddle.to_tensor(X))]
    with quiet():
        paddle.onnx.export(two_heads, str(tmp_path / "m"), [paddle.static.InputSpec([None, 2], name="x")], **configs)
    np.testing.assert_allclose(run(tmp_path / "m.onnx", x=X), [want[position] for position in kept], atol=1e-6)


@pytest.mark.parametrize("configs", [{}, {"output_spec": [0]}])
def test_a_layer_that_paddle_saves_wrongly_is_refused(paddle, paddle2onnx, tmp_path, configs):
    class Shift(paddle.nn.Layer):
        def forward(self, x):
            return x + 1, paddle.tanh(x)

    with quiet(), pytest.raises(fluid_onnx.UnsupportedError, match="was not exported"):
        paddle.onnx.export(Shift(), str(tmp_path / "m"), [paddle.static.InputSpec([None, 2])], **configs)
    assert not (tmp_path / "m.onnx").exists()
