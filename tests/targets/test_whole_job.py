"""Preparation and decoding in the graph give in each runtime what they give in onnxruntime, or are refused."""

import numpy as np
import pytest

from fluid.pictures.pixels import prepare
from fluid.read.configs.choosing import ConfigOptions, load_config
from fluid.read.load import load_program
from fluid_onnx import UnsupportedError, convert
from fluid_onnx.running import answers
from tests.downloads.configs import CONFIGS, SIZES, picture
from tests.downloads.models import echo
from tests.downloads.record_paddlex import CLASS_SCORES, LINE_SCORES, MASK_SCORES

OTHER_RUNTIMES = ["openvino", "opencv", "web"]


@pytest.mark.parametrize("target", OTHER_RUNTIMES)
@pytest.mark.parametrize("case", ["short side", "page", "line", "boxes", "boxes on a square", "mask"])
def test_pictures_are_prepared_to_within_a_level(target, case, runtime_of, tmp_path):
    model = echo(tmp_path / "model", CONFIGS[case])
    preparation = load_config(load_program(model), ConfigOptions()).preparation
    rgb = picture(*SIZES[1])
    options = {"with_preprocessing": True, "input_shape": {"rgb": [1, *rgb.shape]}}
    path = convert(model, tmp_path / "m.onnx", target=target, **options).path
    (image,) = runtime_of(target).run(path, {"rgb": rgb[np.newaxis]}).values()
    want = prepare(rgb, preparation, "image")["image"]
    assert image.shape == want.shape
    assert (np.abs(image - want) / preparation.level).max() < 1.01


@pytest.mark.parametrize("target", [*OTHER_RUNTIMES, "tensorrt"])
@pytest.mark.parametrize(("case", "cause"), [("pillow linear", "antialiasing"), ("page", "--input_shape rgb=")])
def test_steps_that_a_runtime_cannot_take_are_refused(target, case, cause, tmp_path):
    with pytest.raises(UnsupportedError, match=f"(?s)--with_preprocessing: .*{cause}"):
        convert(echo(tmp_path / "model", CONFIGS[case]), tmp_path / "m.onnx", with_preprocessing=True, target=target)


@pytest.mark.parametrize("target", OTHER_RUNTIMES)
@pytest.mark.parametrize(
    ("case", "scores", "decoded"),
    [
        ("line", LINE_SCORES, answers.ctc(LINE_SCORES)),
        ("oblong", CLASS_SCORES, answers.top_k(CLASS_SCORES, 3)),
        ("mask", MASK_SCORES, [answers.mask(MASK_SCORES, MASK_SCORES.shape[2:])]),
    ],
)
def test_scores_are_decoded(target, case, scores, decoded, runtime_of, tmp_path):
    model = echo(tmp_path / "model", CONFIGS[case], x=(-1, *scores.shape[1:]))
    path = convert(model, tmp_path / "m.onnx", with_postprocessing=True, target=target).path
    for got, want in zip(runtime_of(target).run(path, {"x": scores}).values(), decoded, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, atol=1e-6)
