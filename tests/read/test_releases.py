"""Files that do not say which Paddle wrote them."""

import pytest

import fluid_onnx
from fluid.read.desc import program_desc_class
from tests.converting import command
from tests.harness import compare, recorded


def unstated(release, family, case, folder, *fields):
    example = recorded(release, family, case, folder)
    path = next(path for path in folder.iterdir() if path.name in ("__model__", "model.pdmodel"))
    message = program_desc_class().FromString(path.read_bytes())
    for field in ("version", *fields):
        message.ClearField(field)
    path.write_bytes(message.SerializeToString())
    return example


def test_a_release_that_the_contents_settle_needs_no_flag(tmp_path):
    compare(unstated("2.6.2", "functions", "rounding", tmp_path / "modern"), [17])
    compare(unstated("1.8.5", "diagnosed", "meaning_has_changed", tmp_path / "fluid"), [17])


@pytest.mark.parametrize(
    ("family", "case", "fields"),
    [("arithmetic", "floor_division", ()), ("functions", "rounding", ("op_version_map",))],
)
def test_a_guess_that_would_decide_the_result_is_refused(family, case, fields, tmp_path):
    example = unstated("2.6.2", family, case, tmp_path / "model", *fields)
    with pytest.raises(fluid_onnx.UnsupportedError, match=r"operator '\w+'.*does not say.*--paddle_version"):
        fluid_onnx.convert(example.path, tmp_path / "model.onnx")
    compare(example, [17], paddle_version="2.6.2")


@pytest.mark.parametrize(("version", "cause"), [("1.8", "says that Paddle 2.6 wrote it"), ("two", "such as 1.8")])
def test_a_release_that_cannot_be_right_is_refused(version, cause, tmp_path, capsys):
    model = recorded("2.6.2", "functions", "rounding", tmp_path / "model").path
    status, _, said = command(capsys, "convert", "-m", model, "-s", tmp_path / "a.onnx", "--paddle_version", version)
    assert status == 2
    assert cause in said
