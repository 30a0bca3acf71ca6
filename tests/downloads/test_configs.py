"""What an export takes from a config, a dictionary and its own making."""

import hashlib
import json

import numpy as np
import pytest
import yaml

import fluid_onnx
from fluid.read import limits
from fluid_onnx.support.constants import OPTIONS_KEY, PREPARATION_KEY, SOURCE_KEY
from tests.converting import DIGITS, command, linear_model, python, run
from tests.downloads.configs import CHARACTERS, CONFIGS, LABELS, classifier, detector, recogniser
from tests.downloads.models import echo, files_of, metadata_of, pack, with_config
from tests.harness import build, floats, weight

SCORES = {"x": (-1, -1, len(CHARACTERS) + 2)}


def converted(model, **options):
    return fluid_onnx.convert(model, model.parent / "m.onnx", **options)


def described(model, **options):
    return {
        key: text
        for key, text in metadata_of(converted(model, **options).path).items()
        if key not in (SOURCE_KEY, OPTIONS_KEY)
    }


@pytest.mark.parametrize(
    ("name", "case", "task", "labels"),
    [
        ("inference.yml", "oblong", "classification", LABELS),
        ("infer_cfg.yml", "boxes", "detection", LABELS),
        ("deploy.yaml", "mask", "segmentation", []),
        ("INFERENCE.YAML", "page", "text detection", []),
    ],
)
def test_each_layout_reaches_the_metadata(tmp_path, name, case, task, labels):
    stored = described(with_config(echo(tmp_path / "model"), CONFIGS[case], name))
    assert (stored["task"], stored["model_name"]) == (task, CONFIGS[case]["Global"]["model_name"])
    assert stored.get("labels", "").splitlines() == labels
    assert json.loads(stored[PREPARATION_KEY])["steps"]


def test_paddleseg_s_own_config_stretches(tmp_path):
    model = echo(tmp_path / "model", {"Deploy": CONFIGS["mask"]["Deploy"]})
    first, _ = json.loads(described(model)[PREPARATION_KEY])["steps"]
    assert first == {"step": "ResizeTo", "height": 64, "width": 128, "method": "linear"}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("'", "").encode(),  # as one writes it by hand: 1, no and ~ without quotes
    ],
)
def test_a_config_as_people_save_it(tmp_path, save):
    model = echo(tmp_path / "model", recogniser(), **SCORES)
    clean = described(model)
    (model / "inference.yml").write_bytes(save(yaml.safe_dump(recogniser(), allow_unicode=True)))
    assert described(model) == clean
    assert clean["character"].splitlines() == CHARACTERS


def test_a_line_break_in_an_entry_shifts_no_other(tmp_path):
    result = converted(echo(tmp_path / "model", recogniser(["a", "\x1c", " ", "b\n", ""]), **SCORES))
    assert metadata_of(result.path)["character"].splitlines() == ["a", "\ufffd", " ", "b\ufffd", ""]
    assert "line break" in result.warnings[0]


@pytest.mark.parametrize(
    "text", ["a\n \nb\n中\n\u3000", "a \r  \rb\t\r中\r\u3000\r", "\ufeffa\r\n \r\nb\r\n中\r\n\u3000\r\n\r\n"]
)
def test_a_dictionary_as_people_save_it(tmp_path, text):
    (tmp_path / "keys.txt").write_bytes(text.encode())
    stored = described(echo(tmp_path / "model", **SCORES), dictionary=tmp_path / "keys.txt")
    assert stored == {"task": "text recognition", "character": "a\n \nb\n中\n\u3000"}


def test_a_dictionary_must_fit_the_model(tmp_path):
    model = echo(tmp_path / "model", recogniser(["a", "b"]), **SCORES)
    assert "has 2 entries, but the model's 7 classes call for 5" in converted(model).warnings[0]
    for content, message in ((b"a\nb\nc", "has 3 entries"), ("中".encode("gbk"), "not text in UTF-8")):
        (tmp_path / "keys.txt").write_bytes(content)
        with pytest.raises(fluid_onnx.FluidOnnxError, match=f"keys.txt: .*{message}"):
            converted(model, dictionary=tmp_path / "keys.txt")


def test_the_user_s_metadata_wins(tmp_path):
    assert described(echo(tmp_path / "model", recogniser(), **SCORES), metadata={"character": "z"})["character"] == "z"


BAD_CONFIGS = {
    "the file is empty": b"",
    "not valid YAML: .* in line 2": b"a: [1\nb: 2\n",
    "not text in UTF-8": "label_list: [中]".encode("gbk"),
    "stands where names and values belong": b"version https://git-lfs",
    "label_list must be a plain list": b"Preprocess: []\nlabel_list: [[a]]",
    "more levels than": b"[" * 40 + b"]" * 40,
    "more aliases than": b"a: &a [x]\nb: [" + b"*a, " * 50 + b"]",
    "more bytes than": b"#" * (limits.MAX_CONFIG_BYTES + 1),
}


@pytest.mark.parametrize("message", BAD_CONFIGS)
def test_a_damaged_config_is_refused(tmp_path, message):
    model = echo(tmp_path / "model")
    (model / "inference.yml").write_bytes(BAD_CONFIGS[message])
    with pytest.raises(fluid_onnx.ModelError, match=f"inference.yml: .*{message}.*--no_config"):
        converted(model)
    assert described(model, config=False) == {}


def test_nothing_in_a_config_is_executed(tmp_path):
    model, mark = echo(tmp_path / "model"), tmp_path / "mark"
    step = f"{{NormalizeImage: {{scale: \"open('{mark}', 'w')\"}}}}"
    text = f"a: !!python/object/apply:os.mkdir ['{mark}']\nPreProcess: {{transform_ops: [{step}]}}"
    (model / "inference.yml").write_text(text)
    assert "is not a number" in converted(model).summary()
    assert not mark.exists()


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (detector({"type": "LetterBoxResize"}), "the step LetterBoxResize is not known"),
        (classifier({"ResizeImage": {"size": 8, "return_numpy": False}}), "ResizeImage, the setting return_numpy"),
        (classifier({"ResizeImage": {"size": 10**9}}), "ResizeImage, the height must be from 1 to"),
        (classifier({"ResizeImage": {"size": 8, "interpolation": "random"}}), "interpolation is 'random'"),
    ],
)
def test_an_unknown_step_is_refused_by_name_when_it_is_needed(tmp_path, document, message):
    model = echo(tmp_path / "model", document)
    assert described(model).keys() == {"model_name", "task", "labels"}
    for options in ({"with_preprocessing": True}, {"int8": True, "calibration": tmp_path}):
        with pytest.raises(fluid_onnx.UsageError, match=f"inference.yml: .*{message}"):
            converted(model, **options)
    assert converted(model, with_preprocessing=True, picture_size=[8, 8]).inputs[0].name == "rgb"


def test_flags_do_not_overrule_a_config_in_silence(tmp_path):
    assert "--mean had no effect" in converted(echo(tmp_path / "model", CONFIGS["oblong"]), mean=0.5).warnings[0]


def test_a_config_among_several_models_is_nobody_s(tmp_path):
    model = with_config(linear_model(tmp_path), CONFIGS["boxes"], "infer_cfg.yml")
    echo(model)
    assert described(model / "m.pdmodel") == {}
    assert described(model / "m.pdmodel", config=model / "infer_cfg.yml")["task"] == "detection"


def test_inspect_shows_the_config_and_the_export(tmp_path, capsys):
    model = echo(tmp_path / "model", recogniser())
    path = converted(model).path
    for shown in (model, path):
        status, out, _ = command(capsys, "inspect", shown)
        assert status == 0
        assert "BGR, FitLine(height=48" in out
        assert "5 entries: a, 1, no, 中, ~" in out
    assert json.loads(command(capsys, "inspect", model, "--json")[1])["config"]["character"] == CHARACTERS
    data = json.loads(command(capsys, "inspect", path, "--json")[1])
    assert data["inputs"] == [{"name": "image", "dtype": "float32", "shape": ["image_0", 3, "image_2", "image_3"]}]
    assert data["metadata"] == metadata_of(path)
    path.write_bytes(path.read_bytes()[:-9])
    assert command(capsys, "inspect", path)[0] == 2


def test_a_plain_conversion_loads_nothing_for_configs_or_pictures(tmp_path):
    done = python("-X", "importtime", "convert.py", "-m", DIGITS, "-s", tmp_path / "m.onnx")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "fluid_onnx.api.conversion" in loaded
    assert not loaded & {"yaml", "cv2", "PIL", "tarfile", "fluid.pictures", "fluid_onnx.wrapping"}


def test_an_export_records_its_source_and_options(tmp_path):
    model = linear_model(tmp_path)
    stored = metadata_of(converted(model, fp16=True, input_shape={"x": (None, 2)}, optimize=False).path)
    program, parameters = (
        hashlib.sha256((model / name).read_bytes()).hexdigest() for name in ("m.pdmodel", "m.pdiparams")
    )
    assert json.loads(stored["fluid_onnx.source"]) == {"program": program, "parameters": parameters}
    assert json.loads(stored["fluid_onnx.options"]) == {"fp16": True, "input_shape": {"x": [-1, 2]}, "optimize": False}


@pytest.fixture
def pooling(paddle, tmp_path):
    """As PaddleOCR's orientation classifier: it declares a size, and takes any."""

    def classify(x):
        hidden = paddle.tanh(paddle.nn.functional.conv2d(x, weight(128, 3, 3, 3)))
        return paddle.nn.functional.adaptive_avg_pool2d(hidden, 1).flatten(1) @ weight(128, 2)

    return build(classify, tmp_path / "model", x=floats((1, 2), 3, 32, 100)).path


def sizes_of(result):
    return [size if isinstance(size, int) else -1 for size in result.inputs[0].shape]


def test_the_flag_that_frees_sizes_is_offered(pooling):
    result = converted(pooling)
    assert sizes_of(result) == [-1, 3, 32, 100]
    assert result.notes[0].endswith("--input_shape x=batch,3,height,width")
    assert not converted(pooling, input_shape={"x": [1, 3, 32, 100]}).notes
    assert not [note for note in fluid_onnx.convert(DIGITS, result.path).notes if "--input_shape" in note]


@pytest.mark.parametrize(
    ("head", "is_offered"),
    [
        (lambda x: x.reshape([0, 0, -1]).mean(2), True),
        (lambda x: x + weight(3, 16, 16), False),
        (lambda x: x.reshape([-1, 3 * 16 * 16]), False),
    ],
    ids=["any size", "a weight for each place", "spread over the batch"],
)
def test_the_flag_is_offered_only_if_it_works(paddle, tmp_path, head, is_offered):
    def network(x):
        return head(x)

    assert bool(converted(build(network, tmp_path / "model", x=floats((1, 2), 3, 16, 16)).path).notes) == is_offered


def test_a_size_that_the_config_contradicts_is_freed(pooling):
    with_config(pooling, classifier({"ResizeImage": {"size": [192, 32]}}))
    assert sizes_of(converted(pooling)) == [-1, 3, 32, -1]
    assert sizes_of(converted(pooling, input_shape={"x": [1, 3, 32, 100]})) == [1, 3, 32, 100]
    listed = {"paddle_infer": {"trt_dynamic_shapes": {"x": [[1, 3, 32, 100], [8, 3, 48, 100]]}}}
    assert sizes_of(converted(with_config(pooling, {"Hpi": {"backend_configs": listed}}))) == [-1, 3, -1, 100]


def test_an_old_download_is_known_by_its_name(pooling, tmp_path):
    archive = pack(
        tmp_path / "ch_ppocr_mobile_v2.0_cls_infer.tar", files_of(pooling, "ch_ppocr_mobile_v2.0_cls_infer/")
    )
    assert run(converted(archive).path, x=np.ones((2, 3, 48, 192), "float32"))[0].shape == (2, 2)


@pytest.mark.parametrize(
    ("name", "task", "height"),
    [
        ("ch_PP-OCRv4_rec_infer", "text recognition", 48),
        ("en_number_mobile_v2.0_rec_slim_infer", "text recognition", 32),
        ("ch_PP-OCRv2_rec_infer", "text recognition", 32),
        ("ch_ppocr_server_v2.0_det_infer", "text detection", None),
        ("my_det_infer", None, None),
    ],
)
def test_the_names_of_old_downloads(tmp_path, name, task, height):
    result = converted(echo(tmp_path / name))
    stored = metadata_of(result.path)
    assert stored.get("task") == task
    if height:
        assert json.loads(stored[PREPARATION_KEY])["steps"][0]["height"] == height
        assert "--dictionary" in result.warnings[0]


def test_a_size_that_the_data_contradicts_is_freed(pooling, tmp_path):
    np.savez(tmp_path / "lines.npz", **{"x/0": np.ones((1, 3, 48, 192), "float32")})
    assert sizes_of(converted(pooling, int8=True, calibration=tmp_path / "lines.npz")) == [-1, 3, -1, -1]


def test_a_size_that_is_real_stays_and_is_named(tmp_path):
    result = fluid_onnx.convert(DIGITS, tmp_path / "m.onnx", picture_size=[64, 64])
    assert sizes_of(result) == [-1, 1, 28, 28]
    assert "gives it [1, 1, 64, 64], which the export does not take: axis 2 is pinned to 28" in result.warnings[0]
