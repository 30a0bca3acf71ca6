"""Pictures as the data of validation and calibration, and validation of the nodes around a network."""

import io
import json
import struct
import subprocess
import sys
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import fluid_onnx
from fluid.installing import pasteable
from fluid.read import load, picture_files
from fluid.read.picture_files import pictures_in, read_picture
from fluid_onnx.api.validating import validate_with
from fluid_onnx.support.constants import NETWORK_KEY, PREPARATION_KEY
from fluid_onnx.validation import live_reference
from fluid_onnx.validation.settings import ValidationOptions
from tests.converting import DIGITS, command, run
from tests.downloads.configs import CHARACTERS, CONFIGS, LABELS, picture, recogniser
from tests.downloads.models import echo, encoded, picture_folder, with_config
from tests.harness import floats, weight
from tests.tiny_models import write
from tests.validating import live, shared_paddle

RGB = picture(20, 31)


def saved(image, **options):
    file = io.BytesIO()
    image.save(file, "PNG", **options)
    return file.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    return saved(Image.fromarray(np.rot90(RGB)), exif=exif)


AS_SAVED = {
    "图片.PNG": (lambda: encoded(RGB), RGB),
    "turned.png": (turned, RGB),
    "alpha.png": (lambda: saved(Image.fromarray(np.dstack([RGB, RGB[..., 0]]))), RGB),
    "deep.png": (lambda: encoded(RGB.astype(np.uint16) * 257), RGB),
    "grey.png": (lambda: saved(Image.fromarray(RGB[..., 0])), RGB[..., [0, 0, 0]]),
    "misnamed.jpg": (lambda: encoded(RGB, ".bmp"), RGB),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_picture_as_people_save_it(tmp_path, name):
    make, want = AS_SAVED[name]
    litter = {f"._{name}": b"?", "Thumbs.db": b"?", f"__MACOSX/{name}": b"?", "labels.txt": b"?"}
    (path,) = pictures_in(write(tmp_path, {f"cats/{name}": make(), **litter}))
    np.testing.assert_array_equal(read_picture(path), want)


def claiming(side):
    """A PNG whose header claims a square of this side."""
    content = encoded(RGB)
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": b""}, "pictures: the folder holds no pictures"),
        ({"a.jpg": b""}, "a.jpg: it is not a picture"),
        ({"a.png": encoded(RGB)[:200]}, "a.png: it is damaged"),
        ({"a.png": claiming(10_001)}, "a.png: it comes to 10001 x 10001 pixels"),
        ({"a.png": claiming(30_000)}, "a.png: it has more than 100,000,000 pixels"),
        ({"a.png": encoded(picture(1, 30_000))}, "a.png: it comes to 1920000 x 64 pixels"),
    ],
)
def test_bad_pictures_are_explained(tmp_path, capsys, files, message):
    model, data = echo(tmp_path / "model", CONFIGS["short side"]), write(tmp_path / "pictures", files)
    status, _, err = command(capsys, "validate", "-m", model, "--data", data)
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    ("absent", "python", "advice"),
    [
        (["PIL"], (3, 11), "Run: pip install pillow\n"),
        (["paddle"], (3, 11), "Run: pip install paddlepaddle\n"),
        (["paddle", "onnxruntime"], (3, 11), "Run: pip install paddlepaddle onnxruntime\n"),
        (["paddle"], (3, 14), "no release for Python 3.14.\nAdd --paddle auto"),
    ],
)
def test_only_what_is_missing_is_asked_for(tmp_path, monkeypatch, absent, python, advice):
    data = picture_folder(tmp_path, (28, 28))
    for module in absent:
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(live_reference, "sys", SimpleNamespace(version_info=python, executable=sys.executable))
    with pytest.raises(fluid_onnx.FluidOnnxError) as caught:
        fluid_onnx.validate(DIGITS, data=data, scale=1 / 255)
    assert advice in f"{caught.value}\n"


def test_advice_has_no_single_quotes():
    assert pasteable("--input_shape", "x=1,3", "a b/c@1", "p[0]") == '--input_shape x=1,3 "a b/c@1" "p[0]"'


@pytest.mark.parametrize("name", ['a"; echo b; "', 'a\\"; echo b', "$HOME `echo b`", "a\\", "C:\\my models\\m.onnx"])
def test_a_name_in_advice_stays_one_word_in_a_shell(name):
    assert subprocess.check_output(["sh", "-c", f"printf %s {pasteable(name)}"], text=True) == name


def validated(model, path=None, **options):
    return validate_with(shared_paddle(), model, path, ValidationOptions(**options))


@pytest.fixture
def data(tmp_path):
    return picture_folder(tmp_path / "pictures", (70, 90), (40, 400))


@pytest.fixture
def reader(paddle, tmp_path):
    """A recogniser of lines."""

    def read(x):
        features = paddle.nn.functional.conv2d(x, weight(len(CHARACTERS) + 2, 3, 48, 8), stride=8)
        return paddle.nn.functional.softmax(features.squeeze(2).transpose([0, 2, 1]))

    export = live(read, tmp_path, x=floats((1, 2), 3, 48, (32, 64)))
    with_config(export.model, recogniser([*CHARACTERS[:-1], "<b>"]))
    return export


def test_the_report_shows_both_sides_text(reader, data, tmp_path):
    reader.scale_weight(reader.operator("conv2d"), -1)
    result = reader.validate(data=data, report=tmp_path / "report.html")
    assert [run.inputs["x"] for run in result.runs] == [(1, 3, 48, 480), (1, 3, 48, 320)]
    worst = result.to_dict()["worst_picture"]
    assert not result.passed
    assert worst["path"] == str(sorted(data.iterdir())[result.worst_sample.run - 1])
    assert worst["paddle"][0] != worst["export"][0]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count('<img src="data:image/jpeg;base64,') == 2
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_the_report_draws_boxes(paddle, data, tmp_path):
    def detect(image, scale_factor):
        box = paddle.concat([scale_factor * 0 + 5, scale_factor * 0 + 30], 1)
        return paddle.concat(
            [box[:, :1] - 2, image.mean([1, 2, 3]).unsqueeze(1) * 0.01 + 0.9, box], 1
        ), scale_factor * 2

    export = live(detect, tmp_path, image=floats((1, 2), 3, 64, 96), scale_factor=floats((1, 2), 2))
    with_config(export.model, CONFIGS["boxes"])
    seen = export.validate(data=data).worst_picture.export
    (line,) = seen.lines
    assert line.startswith(f"{LABELS[3]}: 0.9")
    assert line.endswith("at 5.0, 5.0, 30.0, 30.0")
    blue, green, red = cv2.imdecode(np.frombuffer(seen.jpeg, np.uint8), cv2.IMREAD_COLOR)[5, 8:28].mean(0)
    assert green < min(red, blue) - 50


@pytest.mark.parametrize(("case", "line"), [("page", "regions of text: "), ("mask", "class 0: ")])
def test_the_report_shows_regions_and_masks(tmp_path, data, case, line):
    result = validated(echo(tmp_path / "model", CONFIGS[case]), data=data)
    assert result.passed
    assert result.worst_picture.paddle == result.worst_picture.export
    assert result.worst_picture.paddle.lines[0].startswith(line)


def test_a_large_folder_is_sampled_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr(picture_files, "MOST_PICTURES", 2)
    data = picture_folder(tmp_path / "pictures", *((side, 20) for side in range(11, 15)))
    result = validated(echo(tmp_path / "model"), data=data, scale=1)
    assert [run.inputs["image"][2] for run in result.runs] == [11, 13]
    assert "2 of the 4 pictures were used." in result.notes


def test_the_config_s_shape_is_among_the_random_ones(tmp_path):
    result = validated(echo(tmp_path / "model", CONFIGS["oblong"]))
    assert (1, 3, 80, 160) in [run.inputs["image"] for run in result.runs]


def test_arrays_free_the_size_that_they_contradict(tmp_path):
    np.save(tmp_path / "lines.npy", np.ones((2, 3, 48, 192), "float32"))
    assert validated(echo(tmp_path / "model", image=(-1, 3, 32, 100)), data=tmp_path / "lines.npy").passed


BOTH = {"with_preprocessing": True, "with_postprocessing": True}


@pytest.mark.parametrize(
    "options",
    [
        BOTH,
        {"with_preprocessing": True, "rename": {"rgb": "x"}, "external_data": True},
        {"with_postprocessing": True, "rename": {"x": "line"}},
        {**BOTH, "fp16": True},
        {**BOTH, "input_shape": {"rgb": [2, 30, 100, 3]}},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_whole_job_validates(reader, data, options):
    fluid_onnx.convert(reader.model, reader.onnx, **options)
    result = reader.validate(data=data)
    assert result.passed, result
    assert ("within 1 of 255 levels" in str(result)) == ("with_preprocessing" in options)
    assert ("(ctc) decodes" in str(result)) == ("with_postprocessing" in options)


@pytest.mark.parametrize(
    ("op_type", "change", "part"),
    [("Add", 0.01, "preprocessing"), ("Pad", 1, "preprocessing"), ("Greater", 1, "postprocessing")],
)
def test_a_fault_around_the_network_is_found(reader, tmp_path, op_type, change, part):
    def spoil(model):
        node = [node for node in model.graph.node if node.name.startswith(f"{part}/{op_type}")][-1]
        if op_type == "Pad":
            node.input.append("spoilt")
            value = np.float32(change)
        else:
            (constant,) = (each for each in model.graph.initializer if each.name == node.input[1])
            node.input[1], value = "spoilt", numpy_helper.to_array(constant) + change
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), "spoilt"))

    fluid_onnx.convert(reader.model, reader.onnx, **BOTH)
    assert reader.validate(save_reference=tmp_path / "answers.npz").passed
    reader.edit(spoil)
    result = fluid_onnx.validate(onnx_model=reader.onnx, reference=tmp_path / "answers.npz")
    assert not result.passed
    assert result.verdict.startswith(f"The network matches Paddle, but the export's {part} does not")


def test_a_fault_within_the_network_is_still_traced(reader):
    fluid_onnx.convert(reader.model, reader.onnx, **BOTH)
    reader.scale_weight(reader.operator("conv2d"))
    assert reader.validate().diagnosis.operator.type == "conv2d"


@pytest.mark.parametrize("key", [PREPARATION_KEY, NETWORK_KEY])
def test_damaged_metadata_is_explained(tmp_path, key):
    model = echo(tmp_path / "model")
    path = fluid_onnx.convert(model, tmp_path / "m.onnx", with_preprocessing=True, scale=1).path
    proto = onnx.load(path)
    next(entry for entry in proto.metadata_props if entry.key == key).value = '{"steps": [1]}'
    onnx.save(proto, path)
    with pytest.raises(fluid_onnx.ValidationError, match=f"its metadata '{key}' is damaged"):
        validated(model, path)


@pytest.mark.parametrize(
    "ends", [{}, {"with_preprocessing": True, "with_postprocessing": "top_k"}], ids=["bare", "whole"]
)
def test_pictures_calibrate(tmp_path, data, ends):
    result = fluid_onnx.convert(DIGITS, tmp_path / "m.onnx", int8=True, calibration=data, scale=1 / 255, **ends)
    assert "on 1 sample not used to calibrate" in result.summary()
    assert validated(DIGITS, result.path, data=data).passed  # with the steps that the file remembers


def test_int8_without_data_is_measured_on_made_up_pictures(reader):
    result = fluid_onnx.convert(reader.model, reader.onnx, int8=True, **BOTH)
    assert "on 2 made-up inputs" in result.summary()
    assert run(result.path, rgb=RGB[np.newaxis])[1].shape == (1,)


def test_a_report_with_a_chosen_bound_has_the_inner_tensors(tmp_path, capsys, monkeypatch):
    reads, read = [], load._read
    monkeypatch.setattr(load, "_read", lambda path: reads.append(path) or read(path))
    flags = ["--validate", "--expected_decimal", 4, "--report", tmp_path / "report.html", "--json"]
    status, out, _ = command(capsys, "convert", "-m", DIGITS, "-s", tmp_path / "m.onnx", *flags)
    assert (status, len(reads)) == (0, 1)
    assert json.loads(out)["tensors"]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Error along the network" in page
    assert "m.onnx.failed" not in page
