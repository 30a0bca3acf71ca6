"""Pictures are prepared, and scores decoded, as PaddleX's own predictors were recorded doing."""

import cv2
import numpy as np
import pytest

import fluid_onnx
from fluid.pictures.pixels import prepare
from fluid.pictures.preparation import Preparation
from fluid.read.configs.choosing import ConfigOptions, load_config
from fluid.read.load import load_program
from fluid_onnx.running import answers
from fluid_onnx.support.constants import PREPARATION_KEY
from tests.converting import run
from tests.downloads.configs import CHARACTERS, CONFIGS, NOT_IN_ONNX, RECORDING, SIZES, picture, sampled
from tests.downloads.models import ANY_PICTURE, echo, metadata_of
from tests.downloads.record_paddlex import CLASS_SCORES, LINE_SCORES, MASK_SCORES

PADDLEX = dict(np.load(RECORDING))
FACTS = ("im_shape", "scale_factor")


def model_for(case, folder):
    facts = dict.fromkeys(FACTS, (-1, 2)) if "Preprocess" in CONFIGS[case] else {}
    return echo(folder / "model", CONFIGS[case], image=ANY_PICTURE, **facts)


def preparation_of(model):
    return load_config(load_program(model), ConfigOptions()).preparation


@pytest.mark.parametrize("case", CONFIGS)
def test_pixels_are_paddlex_s(tmp_path, case):
    if case == "warped" and not cv2.__version__.startswith("4."):
        pytest.skip("PaddleX pins OpenCV 4, whose warpAffine rounds otherwise")
    preparation = preparation_of(model_for(case, tmp_path))
    for number, size in enumerate(SIZES):
        inputs = prepare(picture(*size), preparation, "image")
        assert inputs["image"].shape == preparation.shape_for(*size) == tuple(PADDLEX[f"{case}/shapes"][number])
        np.testing.assert_allclose(sampled(inputs["image"]), PADDLEX[f"{case}/image"][number], atol=1e-6)
        for name in FACTS if "Preprocess" in CONFIGS[case] else ():
            np.testing.assert_array_equal(inputs[name], PADDLEX[f"{case}/{name}"][number])


@pytest.mark.parametrize("case", [case for case in CONFIGS if case not in NOT_IN_ONNX])
@pytest.mark.parametrize("opset", [None, 11], ids=["default", "lowest"])
def test_the_graph_prepares_to_within_a_level(tmp_path, case, opset):
    model = model_for(case, tmp_path)
    preparation = preparation_of(model)
    opset = 18 if opset and preparation.uses_pillow else opset
    path = fluid_onnx.convert(model, tmp_path / "m.onnx", with_preprocessing=True, opset_version=opset, debug=True).path
    assert Preparation.from_json(metadata_of(path)[PREPARATION_KEY]) == preparation
    for size in SIZES:
        rgb = picture(*size)
        want = prepare(rgb, preparation, "image")
        image, *facts = run(path, rgb=np.stack([rgb[::-1], rgb]))
        assert image[1:].shape == want["image"].shape
        levels = np.abs(image[1:] - want["image"]) / preparation.level
        assert levels.max() < (2.01 if preparation.uses_pillow else 1.01)
        assert levels.mean() < 0.2
        for got, name in zip(facts, FACTS, strict=False):
            np.testing.assert_array_equal(got, np.repeat(want[name], 2, 0))


@pytest.mark.parametrize("case", ["page by default", "seal", "line", "mask", "boxes with a stride"])
def test_the_graph_works_out_the_same_sizes(tmp_path, case, rounds):
    model = model_for(case, tmp_path)
    preparation = preparation_of(model)
    path = fluid_onnx.convert(model, tmp_path / "m.onnx", with_preprocessing=True).path
    for height, width in np.random.default_rng(0).integers(30, 1300, (rounds, 2)).tolist():
        image = run(path, rgb=np.zeros((1, height, width, 3), np.uint8))[0]
        assert image.shape == preparation.shape_for(height, width)


@pytest.mark.parametrize("case", NOT_IN_ONNX)
def test_what_onnx_cannot_do_is_refused_by_name(tmp_path, case):
    with pytest.raises(fluid_onnx.UnsupportedError, match=NOT_IN_ONNX[case]):
        fluid_onnx.convert(model_for(case, tmp_path), tmp_path / "m.onnx", with_preprocessing=True)


def test_a_picture_of_a_fixed_size_fixes_every_size(tmp_path):
    model = model_for("boxes with a stride", tmp_path)
    shape = {"rgb": [1, 97, 150, 3]}
    result = fluid_onnx.convert(model, tmp_path / "m.onnx", with_preprocessing=True, input_shape=shape)
    assert [each.shape for each in result.inputs] == [(1, 97, 150, 3)]
    assert [each.shape for each in result.outputs] == [tuple(PADDLEX["boxes with a stride/shapes"][0]), (1, 2), (1, 2)]


def test_a_fixed_network_needs_steps_that_always_give_its_size(tmp_path):
    options = {"with_preprocessing": True, "input_shape": {"image": [1, 3, 96, 96]}}
    path = fluid_onnx.convert(model_for("boxes on a square", tmp_path), tmp_path / "m.onnx", **options).path
    assert run(path, rgb=picture(40, 70)[np.newaxis])[0].shape == (1, 3, 96, 96)
    with pytest.raises(fluid_onnx.UsageError, match="fix the picture's"):
        fluid_onnx.convert(model_for("boxes with a stride", tmp_path), tmp_path / "m.onnx", **options)


@pytest.mark.parametrize("shape", [(-1, 1, 20, 30), (-1, 20, 30, 3)], ids=["grey", "channels last"])
def test_flags_follow_the_model_s_layout(tmp_path, shape):
    model = echo(tmp_path / "model", image=shape)
    path = fluid_onnx.convert(model, tmp_path / "m.onnx", with_preprocessing=True, mean=0.5, std=0.25).path
    red = np.tile(np.array([255, 0, 0], np.uint8), (1, 50, 70, 1))
    pixel = np.array([76] if shape[1] == 1 else [255, 0, 0])
    want = np.broadcast_to((pixel / 255 - 0.5) / 0.25, (1, *shape[1:]))
    np.testing.assert_allclose(run(path, rgb=red)[0], want, atol=1e-6)
    preparation = Preparation.from_json(metadata_of(path)[PREPARATION_KEY])
    np.testing.assert_allclose(prepare(red[0], preparation, "image")["image"], want, atol=1e-6)


@pytest.mark.parametrize("opset", [11, 17, 21])
def test_text_is_decoded_as_paddlex_does(tmp_path, opset):
    model = echo(tmp_path / "model", CONFIGS["line"], x=(-1, -1, 7))
    path = fluid_onnx.convert(model, tmp_path / "m.onnx", with_postprocessing=True, opset_version=opset).path
    for ids, lengths, scores in (run(path, x=LINE_SCORES), answers.ctc(LINE_SCORES)):
        assert [answers.text_of(line, CHARACTERS) for line in ids] == PADDLEX["texts"].tolist()
        assert [line[:length].all() and not line[length:].any() for line, length in zip(ids, lengths, strict=True)] == [
            True
        ] * 3
        np.testing.assert_allclose(scores, PADDLEX["text scores"], atol=1e-6)


def test_the_best_classes_are_paddlex_s(tmp_path):
    model = echo(tmp_path / "model", CONFIGS["oblong"], x=(-1, 7))
    path = fluid_onnx.convert(model, tmp_path / "m.onnx", with_postprocessing=True).path
    for ids, scores in (run(path, x=CLASS_SCORES), answers.top_k(CLASS_SCORES, 3)):
        assert ids.tolist() == [PADDLEX["class ids"].tolist()]
        assert scores.tolist() == CLASS_SCORES[:, PADDLEX["class ids"]].tolist()


def test_a_mask_has_the_size_of_the_picture(tmp_path):
    np.testing.assert_array_equal(answers.mask(MASK_SCORES, SIZES[0])[0], PADDLEX["mask"])
    model = model_for("mask", tmp_path)
    scoring = fluid_onnx.convert(model, tmp_path / "scores.onnx", with_preprocessing=True).path
    whole = fluid_onnx.convert(model, tmp_path / "m.onnx", with_preprocessing=True, with_postprocessing=True).path
    for size in SIZES:
        rgb = picture(*size)[np.newaxis]
        np.testing.assert_array_equal(run(whole, rgb=rgb)[0], answers.mask(run(scoring, rgb=rgb)[0], size))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"with_preprocessing": True}, "no config says how to prepare pictures"),
        ({"with_postprocessing": True}, "one of top_k, mask, ctc"),
        ({"with_postprocessing": "ctc"}, r"takes scores as \[batch, steps, classes\]"),
        ({"with_postprocessing": "nms"}, "not one of"),
        ({"with_preprocessing": True, "inputs": ["image"]}, "cannot go with --inputs"),
        ({"with_preprocessing": True, "std": 0}, "std must be finite, and not 0"),
        ({"with_preprocessing": True, "mean": [1, 2]}, "one finite number, or three"),
        (
            {"with_preprocessing": True, "picture_size": [8, 8], "input_shape": {"image": [1, 3, 9, 9]}},
            "the export takes",
        ),
    ],
)
def test_flags_that_do_not_suit_are_explained(tmp_path, options, message):
    with pytest.raises(fluid_onnx.UsageError, match=message):
        fluid_onnx.convert(echo(tmp_path / "model"), tmp_path / "m.onnx", **options)
    assert not (tmp_path / "m.onnx").exists()
