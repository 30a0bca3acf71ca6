"""No output takes the place of an input, and a replaced output keeps its mode, its links and its data."""

import os
import stat
import sys

import numpy as np
import onnx
import pytest

import fluid_onnx
from tests.converting import DIGITS, command, linear_model, run

IMAGES = np.random.default_rng(0).random((2, 1, 28, 28), "float32")
WITH_DATA = [{"external_data": True}, {"external_data": True, "int8": True}]


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """A folder of inputs to work in, none of which may change."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    linear_model(tmp_path)
    fluid_onnx.convert("model", "earlier.onnx", metadata={"made": "earlier"})
    for name in ("keys.txt", "makers.py", "shared_helpers.py", "python"):
        (tmp_path / name).write_text("# an input\n")
    (tmp_path / "importer.py").write_text("import shared_helpers\n")
    np.savez("x.npz", x=np.ones((2, 2), "float32"))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    yield tmp_path
    sys.modules.pop("shared_helpers", None)
    assert {path: path.read_bytes() for path in before} == before


READ_BY_CONVERT = {
    "model/m.pdmodel": [],
    "model/m.pdiparams": [],
    "keys.txt": ["--metadata", "k=@keys.txt"],
    "makers.py": ["--plugin", "makers.py"],
    "shared_helpers.py": ["--plugin", "importer.py"],
    "x.npz": ["--int8", "--calibration", "x.npz"],
    "python": ["--validate", "--paddle_python", "python"],
}


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("source", READ_BY_CONVERT)
def test_the_model_overwrites_no_input(capsys, inputs, source, link):
    if link:
        link(source, "alias")
    flags = READ_BY_CONVERT[source]
    status, _, errors = command(capsys, "convert", "-m", "model", "-s", "alias" if link else source, *flags)
    assert status == 2
    assert "would overwrite the input" in errors


@pytest.mark.parametrize(
    "words",
    [
        "convert -s earlier.onnx --external_filename keys.txt --metadata k=@keys.txt",
        "convert -s earlier.onnx --external_filename shared_helpers.py --plugin shared_helpers",
        "convert -s x.npz --validate --data x.npz",
        "convert -s earlier.onnx --validate --report keys.txt --metadata k=@keys.txt",
        "convert -s earlier.onnx --validate --report x.npz --int8 --calibration x.npz",
        "convert -s earlier.onnx --validate --report model/m.pdmodel",
        "convert -s earlier.onnx --validate --report earlier.onnx",
        "convert -s earlier.onnx --validate --external_data --report earlier.onnx.data",
        "validate --report makers.py --plugin makers.py",
        "validate --report shared_helpers.py --plugin shared_helpers",
        "validate --report x.npz --data x.npz",
        "validate -s earlier.onnx --report makers.py --plugin makers.py",
    ],
)
def test_nor_does_any_other_output(capsys, inputs, words):
    status, _, errors = command(capsys, *words.split(), "-m", "model")
    assert status == 2
    assert "would overwrite the input" in errors


def test_the_functions_protect_their_inputs_too(inputs):
    with pytest.raises(fluid_onnx.OutputError, match=r"makers\.py"):
        fluid_onnx.convert("model", "makers.py", plugins="makers.py")
    with pytest.raises(fluid_onnx.OutputError, match=r"makers\.py"):
        fluid_onnx.validate("model", "earlier.onnx", report="makers.py", plugins=["makers.py"])


def test_a_reproducer_follows_no_link_to_an_input(inputs):
    (inputs / "bug").mkdir()
    (inputs / "bug" / "README.txt").write_text("A reproducer written by fluid-onnx")
    (inputs / "bug" / "inputs.npz").symlink_to(inputs / "x.npz")
    with pytest.raises(fluid_onnx.OutputError, match=r"would overwrite the input x\.npz"):
        fluid_onnx.validate("model", data="x.npz", reproducer="bug")
    with pytest.raises(fluid_onnx.OutputError, match="two of the results would be written to this file"):
        fluid_onnx.validate("model", report="bug/README.txt", reproducer="bug")


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("options", WITH_DATA)
def test_a_replaced_output_keeps_its_mode(tmp_path, options):
    model = tmp_path / "m.onnx"
    model.touch(0o600)
    fluid_onnx.convert(DIGITS, model)
    assert mode_of(model) == 0o600
    data = fluid_onnx.convert(DIGITS, model, **options).data_path
    assert (mode_of(model), mode_of(data)) == (0o600, 0o600)
    data.chmod(0o640)
    fluid_onnx.convert(DIGITS, model, **options)
    assert (mode_of(model), mode_of(data)) == (0o600, 0o640)


@pytest.mark.parametrize("options", WITH_DATA)
@pytest.mark.parametrize("target", ["store/v2.onnx", "store/latest.onnx", "served/v2.onnx"])
def test_through_a_link_the_data_stays_with_the_model(tmp_path, target, options):
    expected = run(fluid_onnx.convert(DIGITS, tmp_path / "plain.onnx", **options).path, img=IMAGES)
    link, real = tmp_path / "served" / "latest.onnx", tmp_path / target
    link.parent.mkdir()
    link.symlink_to(real)
    for _ in range(2):
        assert fluid_onnx.convert(DIGITS, link, **options).data_path == real.with_suffix(".onnx.data")
    assert link.is_symlink()
    onnx.checker.check_model(onnx.load(real))
    for path in (real, link):
        np.testing.assert_array_equal(run(path, img=IMAGES), expected)


def test_other_data_beside_the_link_is_neither_lost_nor_mistaken(tmp_path):
    other = fluid_onnx.convert(DIGITS, tmp_path / "v2.onnx", external_data=True).data_path
    (tmp_path / "latest.onnx").symlink_to("store/v2.onnx")
    with pytest.raises(fluid_onnx.OutputError, match="would take this for its weights"):
        fluid_onnx.convert(DIGITS, tmp_path / "latest.onnx", external_data=True)
    assert not other.is_symlink()
    assert not (tmp_path / "store").exists()


def test_data_does_not_follow_a_link_out_of_the_folder(tmp_path):
    elsewhere, model = tmp_path / "elsewhere", tmp_path / "out" / "m.onnx"
    elsewhere.write_text("kept")
    model.parent.mkdir()
    model.with_suffix(".onnx.data").symlink_to(elsewhere)
    fluid_onnx.convert(DIGITS, model, external_data=True)
    onnx.checker.check_model(onnx.load(model))
    assert elsewhere.read_text() == "kept"
