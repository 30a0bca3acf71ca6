"""The command: its exit status, and what it says when Paddle or the files let it down."""

import json
import os
import sys
from pathlib import Path

import pytest

import fluid_onnx
from fluid.run.worker import Worker
from fluid_onnx.api.validating import validate_with
from fluid_onnx.cli import run_command
from fluid_onnx.validation.settings import ValidationOptions
from tests.validating import network, shared_paddle

SAMPLE = Path(__file__).parents[2] / "extras" / "fit_a_line.inference.model"
posix_only = pytest.mark.skipif(os.name != "posix", reason="the stand-in interpreter is a shell script")


def validate(capsys, *arguments):
    status = run_command("validate", list(map(str, arguments)))
    return status, *capsys.readouterr()


def stand_in_paddle(folder, source):
    """Return an interpreter whose `paddle` is this source."""
    (folder / "paddle.py").write_text(source)
    script = folder / "python"
    script.write_text(f'#!/bin/sh\necho a greeting\nPYTHONPATH="{folder}" exec "{sys.executable}" "$@"\n')
    script.chmod(0o755)
    return script


def test_without_a_model_the_samples_are_checked(capsys):
    status, out, err = validate(capsys, "--expected_decimal", 5)
    assert (status, err) == (0, "")
    assert out.count("achieves 5-decimal precision.") == len(list(SAMPLE.parent.glob("*.inference.model")))
    assert out.endswith("\nThe exported model achieves 5-decimal precision.\n")


def test_a_mismatch_has_status_1_and_json(tmp_path, capsys):
    export = network("1.8.5", "convolutional", tmp_path)
    export.scale_weight(export.operator("mul"))
    status, out, _ = validate(capsys, "--fluid_model", export.model, "--onnx_model", export.onnx, "--json")
    result = json.loads(out)
    assert (status, result["passed"], result["diagnosis"]["operator"]["type"]) == (1, False, "mul")


def test_the_function_converts_first_and_passes_its_warnings_on(tmp_path):
    plugin = tmp_path / "makers.py"
    plugin.write_text("from fluid_onnx.ops import register\nregister('mull')(print)\n")
    result = fluid_onnx.validate(SAMPLE, batch_size=3, input_shape={"x": [None, 13]}, plugins=[plugin])
    assert (result.passed, result.runs[0].inputs) == (True, {"x": (3, 13)})
    assert "'mull' was never called" in result.notes[0]


def test_flags_of_a_conversion_that_is_not_made_are_called_idle(tmp_path):
    export = network("1.8.5", "convolutional", tmp_path)
    result = validate_with(shared_paddle(), export.model, export.onnx, ValidationOptions(), plugins=["makers.py"])
    assert "had no effect" in result.notes[0]


def test_a_mismatch_reads_in_a_dozen_lines(tmp_path, capsys):
    export = network("3", "transformer", tmp_path)
    export.scale_weight(export.operator("matmul_v2"))
    status, out, _ = validate(capsys, "--fluid_model", export.model, "--onnx_model", export.onnx)
    assert status == 1
    assert len(out.splitlines()) <= 12


def test_paddle_is_given_no_path_of_the_user_s(tmp_path, monkeypatch):
    requests = []
    run = Worker.run
    monkeypatch.setattr(Worker, "run", lambda self, feed, **model: requests.append(model) or run(self, feed, **model))
    assert network("3", "convolutional", tmp_path / "\u7528\u6237").validate().passed
    paths = [path for request in requests for path in request.values() if isinstance(path, str)]
    assert paths
    assert all(path.isascii() and not os.path.isabs(path) for path in paths)


@posix_only
@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("os.kill(os.getpid(), 9)", "Paddle crashed (signal SIGKILL)"),
        ("os._exit(3)", "Paddle crashed (exit status 3)"),
        ("time.sleep(60)", "Paddle hung"),
    ],
)
def test_paddle_s_crash_or_hang_is_paddle_s(failure, message, tmp_path, capsys):
    source = f"import os, time\n__version__ = '3.3.1'\ndef __getattr__(name):\n    {failure}\n"
    source = source.replace("(name):\n", "(name):\n    if name != 'inference': raise AttributeError(name)\n")
    timeout = 0.5 if "sleep" in failure else 60
    python = stand_in_paddle(tmp_path, source)
    status, _, err = validate(capsys, "--fluid_model", SAMPLE, "--paddle_python", python, "--timeout", timeout)
    assert status == 2
    assert message in err


@posix_only
def test_a_paddle_that_is_missing_or_too_old(tmp_path, capsys):
    python = stand_in_paddle(tmp_path, "raise ImportError('No module named paddle')")
    assert "--paddle auto" in validate(capsys, "-m", SAMPLE, "--paddle_python", python)[2]
    assert "does not start" in validate(capsys, "-m", SAMPLE, "--paddle_python", tmp_path / "nothing")[2]
    export = network("3", "convolutional", tmp_path)
    python = stand_in_paddle(tmp_path, "__version__ = '2.6.2'")
    assert "Paddle 2.6.2 cannot read" in validate(capsys, "-m", export.model, "--paddle_python", python)[2]
    (tmp_path / "bin").mkdir()
    python.rename(tmp_path / "bin" / "python")  # an environment's folder will do
    assert "Paddle 2.6.2 cannot read" in validate(capsys, "-m", export.model, "--paddle_python", tmp_path)[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--onnx_model", "missing.onnx"], "Convert the model first"),
        (["--onnx_model", SAMPLE / "fc_0.w_0"], "not an ONNX model"),
        (["--data", "missing.npz"], "missing.npz: cannot read it"),
        (["--batch_size", 0], "--batch_size must be 1 or more"),
        (["--a", 2], "--a no more than --b"),
        (["--rtol", "nan"], "--rtol must be finite"),
        (["--paddle", "auto", "--paddle_python", "python"], "not both"),
        (["--reference", "answers.npz", "--data", "inputs.npz"], "--data cannot be used with --reference"),
    ],
)
def test_what_cannot_be_compared_has_status_2(arguments, message, capsys):
    status, out, err = validate(capsys, "--fluid_model", SAMPLE, *arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_the_export_of_another_model_is_refused(tmp_path, capsys):
    export = network("1.8.5", "rows_of_sequences", tmp_path)
    assert "an export of this model" in validate(capsys, "--fluid_model", SAMPLE, "--onnx_model", export.onnx)[2]
