"""Paddle's answers, saved on one machine and used on another that has no Paddle."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fluid_onnx
from fluid_onnx import OutputError, UsageError, ValidationError
from fluid_onnx.api import validating
from fluid_onnx.validation import live_reference
from tests.converting import command
from tests.harness import floats
from tests.validating import RELEASES, live, network

SAMPLES = Path(__file__).parents[2] / "extras"
# Written once, and never again: every release must go on reading it.
VERSION_1 = Path(__file__).with_name("reference_version_1.npz")


@pytest.fixture(autouse=True)
def no_paddle_can_start(monkeypatch):
    monkeypatch.delattr(validating, "Paddle")


def saved(export, **options):
    path = export.onnx.with_name("reference.npz")
    result = export.validate(save_reference=path, **options)
    assert result.passed
    return path, result


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(("name", "spoilt"), [("convolutional", "conv2d"), ("sequence", "gru rnn")])
def test_the_file_alone_gives_the_same_verdicts(name, spoilt, release, tmp_path):
    export = network(release, name, tmp_path)
    path, at_home = saved(export)
    operator = export.operator(*spoilt.split())
    shutil.rmtree(export.model)
    away = fluid_onnx.validate(onnx_model=export.onnx, reference=path)
    assert (away.runs, away.verdict, away.sha256) == (at_home.runs, at_home.verdict, at_home.sha256)
    export.scale_weight(operator, 1.001)
    assert fluid_onnx.validate(onnx_model=export.onnx, reference=path).diagnosis.operator.index == operator.index


def test_version_1_still_reads(tmp_path, capsys):
    fluid_onnx.convert(SAMPLES / "tagger.inference.model", tmp_path / "tagger.onnx")
    status, out, _ = command(capsys, "validate", "-s", tmp_path / "tagger.onnx", "--reference", VERSION_1)
    assert status == 0
    assert "Paddle 1.8.5" in out
    assert "no operator differs" in out


def test_it_serves_other_exports_of_the_model(tmp_path):
    export = network("2.6.2", "convolutional", tmp_path)
    path, at_home = saved(export)
    assert fluid_onnx.validate(export.model, reference=path).passed
    fluid_onnx.convert(export.model, export.onnx, fp16=True, input_shape={"x": at_home.runs[0].inputs["x"]})
    result = fluid_onnx.validate(None, export.onnx, reference=path)
    assert (result.passed, len(result.runs)) == (True, 1)
    fluid_onnx.convert(export.model, export.onnx, input_shape={"x": [7, 3, 9, 9]})
    with pytest.raises(ValidationError, match="Save it again with this export"):
        fluid_onnx.validate(None, export.onnx, reference=path)
    with pytest.raises(ValidationError, match="saved for another model"):
        fluid_onnx.validate(SAMPLES / "fit_a_line.inference.model", reference=path)


def test_rounding_is_remembered_where_the_inner_values_are_too_many(paddle, tmp_path, monkeypatch):
    monkeypatch.setattr(live_reference, "_MOST_NEEDED_VALUES", 0)
    export = live(lambda x: paddle.nn.functional.adaptive_avg_pool2d(x, 1), tmp_path, x=floats(1, 2, (4, 5), (6, 7)))
    np.save(tmp_path / "blank.npy", np.full((1, 2, 480, 640), 0.7123))
    path, _ = saved(export, data=tmp_path / "blank.npy")
    assert not any("inner" in name for name in np.load(path))
    assert fluid_onnx.validate(None, export.onnx, reference=path).passed


def rewrite(path, change):
    arrays = dict(np.load(path))
    manifest = json.loads(arrays["manifest"].tobytes())
    change(manifest, arrays)
    np.savez(path, **arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, _: manifest.update(version=2), "version 2 of the format.*Upgrade"),
        (lambda manifest, _: manifest.update(runs=[]), "damaged"),
        (lambda manifest, _: manifest.update(runs=7), "damaged"),
        (lambda manifest, _: manifest.update(rounding={"y": [[float("inf"), 1]]}), "damaged"),
        (lambda manifest, _: manifest["model"].update(format="../x"), "damaged"),
        (lambda _, arrays: arrays.pop("run0/out/0"), "damaged"),
        (lambda _, arrays: arrays.update(program=arrays["program"][:99]), "damaged"),
        (lambda _, arrays: arrays.update({"run0/in/0": np.array([{}], object)}), "plain arrays"),
    ],
)
def test_a_damaged_or_later_file_is_refused(change, message, tmp_path):
    fluid_onnx.convert(SAMPLES / "tagger.inference.model", tmp_path / "tagger.onnx")
    path = shutil.copy(VERSION_1, tmp_path / "answers.npz")
    rewrite(path, change)
    with pytest.raises(UsageError, match=f"answers.npz: .*{message}"):
        fluid_onnx.validate(None, tmp_path / "tagger.onnx", reference=path)


def test_other_files_are_neither_taken_for_it_nor_overwritten(tmp_path):
    export = network("2.6.2", "convolutional", tmp_path)
    data = tmp_path / "data.npz"
    np.savez(data, x=np.ones((1, 3, 8, 8)))
    with pytest.raises(UsageError, match="not a reference file"):
        fluid_onnx.validate(None, export.onnx, reference=data)
    with pytest.raises(OutputError, match="would overwrite"):
        export.validate(data=data, save_reference=data)
