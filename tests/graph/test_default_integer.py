"""No result depends on NumPy's default integer, which has 32 bits on Windows before NumPy 2."""

import re

import numpy as np
import pytest

import fluid_onnx
from fluid_onnx.sequences import pack
from tests.converting import ROOT
from tests.harness import recorded
from tests.harness.cases import families
from tests.harness.installed import FLUID, PDMODEL
from tests.harness.recordings import read_family
from tests.narrow_numpy import NarrowNumPy, use_narrow_numpy


def test_the_imitation():
    narrow = NarrowNumPy()
    assert {array.dtype.name for array in (narrow.asarray(1), narrow.arange(3), narrow.cumsum([1, 2]))} == {"int32"}
    wide = (narrow.asarray(2**40), narrow.arange(3, dtype=np.int64), narrow.cumsum(np.int64([1, 2])))
    assert {array.dtype.name for array in wide} == {"int64"}


def outcome(model, path):
    try:
        return fluid_onnx.convert(model, path).path.read_bytes()
    except fluid_onnx.UnsupportedError as error:
        return str(error)


@pytest.mark.parametrize(
    ("release", "family"), [(release, family) for release in (FLUID, PDMODEL) for family in families(release)]
)
def test_recorded_cases_convert_to_the_same_bytes(release, family, tmp_path, monkeypatch):
    names = [name for name, recording in read_family(release, family).items() if recording]
    models = {name: recorded(release, family, name, tmp_path / name).path for name in names}
    usual = {name: outcome(model, tmp_path / "model.onnx") for name, model in models.items()}
    use_narrow_numpy(monkeypatch)
    assert not [name for name, model in models.items() if outcome(model, tmp_path / "model.onnx") != usual[name]]


def test_packed_offsets_are_int64(monkeypatch):
    use_narrow_numpy(monkeypatch)
    assert pack("x", [np.ones((2, 1)), np.ones((1, 1))])["x.lod"].dtype == np.int64


def test_no_source_names_the_default_integer():
    default_integer = re.compile(r"astype\(int\)|dtype=int\b|np\.int_\b")
    sources = [path for package in ("fluid", "fluid_onnx") for path in (ROOT / package).rglob("*.py")]
    assert not [path for path in sources if default_integer.search(path.read_text(encoding="utf-8"))]
