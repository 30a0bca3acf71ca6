"""The guard: what it measures, on which samples, what steps back, and when it says no."""

import json
import re

import numpy as np
import pytest

from fluid.read.load import load_program
from fluid_onnx import CompressionError, UsageError, convert
from fluid_onnx.cli import main
from fluid_onnx.compress import measures
from fluid_onnx.compress.gains import Compression
from fluid_onnx.compress.text_regions import boxes_in
from fluid_onnx.running import backends
from tests.compress.models import WIDTH, error_of, normal, samples_like, trained
from tests.converting import TAGGER
from tests.harness import build, floats, given, parameter

WIDE = 256


def fragile_layers(paddle, x):
    """The second gives the small difference of two large sums."""
    large = normal(WIDE, WIDTH, seed=1) * 30
    hidden = paddle.tanh(x @ trained(WIDE, WIDE))
    halves = hidden @ parameter(np.hstack([large + normal(WIDE, WIDTH, seed=2), large]))
    return paddle.tanh(halves[:, :WIDTH] - halves[:, WIDTH:]) @ trained(WIDTH, 1024, seed=3)


@pytest.fixture(scope="module")
def fragile(paddle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fragile") / "model"
    return build(lambda x: fragile_layers(paddle, x), folder, x=floats((4, 6), WIDE))


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_only_the_layer_that_suffers_steps_back_to_16_bits(precision, fragile, tmp_path):
    options = {precision: True, "calibration": samples_like(fragile, tmp_path)}
    result = convert(fragile.path, tmp_path / "small.onnx", **options)
    assert result.compression.errors_at_first[0].error > 0.15
    assert result.compression.layers["with 16-bit weights"] == 1
    assert error_of(result, fragile) < 0.06
    assert result.size < 0.35 * result.compression.float_size


def test_made_up_inputs_guard_a_small_model(fragile, tmp_path):
    result = convert(fragile.path, tmp_path / "int8.onnx", int8=True)
    assert result.compression.layers == {"with 8-bit weights": 2, "with 16-bit weights": 1}
    assert "on 2 made-up inputs" in result.summary()


def test_a_choice_that_no_weight_has_a_say_in_hides_nothing_from_the_guard(paddle, tmp_path):
    def network(x):
        return fragile_layers(paddle, paddle.gather(x, paddle.argsort(x[:, 0])))

    example = build(network, tmp_path / "model", x=floats((4, 6), WIDE))
    result = convert(example.path, tmp_path / "int8.onnx", int8=True)
    assert result.compression.layers["with 16-bit weights"] == 1
    assert error_of(result, example) < 0.06


def test_the_layers_after_a_recurrent_one_are_watched(tmp_path):
    """Sequences are padded and masked by their lengths, which no rounding can tip."""
    scores = next(each for each in load_program(TAGGER).block.walk() if each.type == "crf_decoding").inputs["Emission"]
    whole = convert(TAGGER, tmp_path / "whole.onnx", int8=True)
    cut = convert(TAGGER, tmp_path / "cut.onnx", int8=True, outputs=scores)
    assert whole.compression.errors[0].error == pytest.approx(cut.compression.errors[0].error)
    assert whole.compression.errors[0].error > 0


def test_a_model_with_small_outputs_runs_on_more_made_up_inputs(paddle, tmp_path):
    example = build(lambda x: x @ trained(WIDE, WIDE) @ trained(WIDE, 4), tmp_path / "model", x=floats((4, 6), WIDE))
    assert convert(example.path, tmp_path / "int8.onnx", int8=True).compression.samples == 8


def test_keep_float_spares_the_layer_that_suffers_most(fragile, tmp_path):
    result = convert(fragile.path, tmp_path / "int8.onnx", int8=True, keep_float=1, max_error=0.9)
    assert result.compression.layers == {"with 8-bit weights": 2, "unchanged": 1}
    assert error_of(result, fragile) < 0.03
    assert "\nLeft in float32: matmul." in result.summary()


def test_it_is_judged_on_the_samples_that_did_not_calibrate(fragile, tmp_path):
    """Those are ten times as large here, so the ranges are useless for them."""
    samples = np.random.default_rng(0).uniform(-1, 1, (16, WIDE)).astype("float32") * np.resize([10, 1], (16, 1))
    np.savez(tmp_path / "rows.npz", x=samples)
    result = convert(fragile.path, tmp_path / "int8.onnx", int8=True, calibration=tmp_path / "rows.npz")
    paths = result.path, convert(fragile.path, tmp_path / "float.onnx").path
    got, want = (backends.load("onnxruntime", path)({"x": samples[::2].astype("float32")}) for path in paths)
    (name,) = want
    true_error = np.linalg.norm(got[name] - want[name]) / np.linalg.norm(want[name])
    assert result.compression.errors[0].error == pytest.approx(true_error, rel=0.02)
    assert true_error < 0.05
    assert "computing in 8 bits" not in result.compression.layers
    assert "on 8 samples not used to calibrate" in result.summary()


def test_the_samples_that_calibrate_must_pass_too(paddle, tmp_path):
    """Only they reach the half of the weights that does not bear rounding."""
    large = normal(WIDTH, WIDTH, seed=1) * 100
    weights = np.vstack([normal(WIDTH, 2 * WIDTH), np.hstack([large + normal(WIDTH, WIDTH, seed=2), large])])

    def network(x):
        halves = x @ parameter(weights)
        return halves[:, :WIDTH] - halves[:, WIDTH:]

    example = build(network, tmp_path / "model", x=floats(1, 2 * WIDTH))
    samples = np.random.default_rng(0).uniform(-1, 1, (4, 2 * WIDTH))
    samples[::2, WIDTH:] = 0
    np.savez(tmp_path / "rows.npz", x=samples)
    result = convert(example.path, tmp_path / "int8.onnx", int8=True, calibration=tmp_path / "rows.npz")
    assert result.compression.layers == {"with 16-bit weights": 1}


def test_it_says_no_with_status_1_and_leaves_the_output(fragile, tmp_path, capsys):
    (out := tmp_path / "int8.onnx").write_text("as it was")
    flags = ["--int8", "--calibration", samples_like(fragile, tmp_path), "--max_error", "1e-6", "--json"]
    assert main(["convert", "-m", str(fragile.path), "-s", str(out), *map(str, flags)]) == 1
    said = capsys.readouterr()
    assert re.search(r"gains too little.*keep 100%.*% relative error \(bound: 0.0001%\).*--max_error", said.err, re.S)
    assert json.loads(said.out)["error"]["type"] == "CompressionError"
    assert out.read_text() == "as it was"


def test_a_file_that_would_not_shrink_is_refused(paddle, tmp_path):
    example = build(lambda x: x @ trained(8, 8), tmp_path / "model", x=floats(3, 8))
    with pytest.raises(CompressionError, match=r"The file would keep 1\d\d% of its size"):
        convert(example.path, tmp_path / "int8.onnx", int8=True, calibration=samples_like(example, tmp_path))


def test_answers_that_hide_a_loss_do_not_pass_it(paddle, tmp_path):
    def network(x):
        large = normal(WIDE, WIDTH, seed=1) * 100
        halves = x @ parameter(np.hstack([large + normal(WIDE, WIDTH, seed=2), large]))
        scores = (halves[:, :WIDTH] - halves[:, WIDTH:]) @ trained(WIDTH, 10)
        return paddle.nn.functional.softmax(paddle.concat([scores, paddle.full_like(scores[:, :1], 99)], 1))

    example = build(network, tmp_path / "model", x=floats(4, WIDE))
    report = convert(
        example.path, tmp_path / "q.onnx", int8=True, calibration=samples_like(example, tmp_path)
    ).compression
    answers, scores = report.errors_at_first
    assert (answers.measure, answers.error) == ("of top-1 classes differ", 0)
    assert scores.error > scores.bound >= report.errors[1].error


def reads_text(paddle, x):
    return paddle.nn.functional.softmax(x.mean(2).transpose([0, 2, 1]) @ trained(WIDTH, 40))


def finds_text(paddle, x):
    return paddle.nn.functional.sigmoid(paddle.nn.functional.conv2d(x, trained(1, WIDTH, 7, 7)) + 9)


def segments(paddle, x):
    return paddle.nn.functional.softmax(paddle.nn.functional.conv2d(x, trained(8, WIDTH, 3, 3)), 1)


def labels(paddle, x):
    return (x.mean([2, 3]) @ trained(WIDTH, 40)).argmax(1)


@pytest.mark.parametrize(
    ("network", "measure"),
    [
        (reads_text, measures.CHARACTERS),
        (finds_text, measures.BOXES_OF_TEXT),
        (segments, measures.PIXEL_CLASSES),
        (labels, measures.VALUES),
    ],
)
def test_the_measure_is_the_users(network, measure, paddle, tmp_path):
    example = build(lambda x: network(paddle, x), tmp_path / "model", x=floats(1, WIDTH, 12, 12))
    options = {"calibration": samples_like(example, tmp_path, 2), "max_error": 0.5}
    answers, _ = convert(example.path, tmp_path / "int8.onnx", int8=True, **options).compression.errors
    assert (answers.measure, answers.is_idle) == (measure.wording, False)


def test_text_is_compared_as_it_is_decoded():
    def scores(*classes):
        return np.eye(5, dtype="float32")[np.array([classes])]

    assert measures.CHARACTERS.tally(scores(1, 1, 0, 2, 3), scores(0, 1, 2, 2, 3)) == (0, 3)
    assert measures.CHARACTERS.tally(scores(1, 0, 1, 4, 0), scores(0, 1, 2, 3, 4)) == (2, 4)


def test_boxes_are_matched_in_any_order_and_may_cross_the_threshold():
    want = np.array([[0, 0.9, 0, 0, 10, 10], [1, 0.51, 20, 20, 30, 30], [1, 0.8, 40, 40, 50, 50], [0, 0.1, 0, 0, 4, 4]])
    got = np.array([[1, 0.49, 21, 20, 30, 30], [0, 0.9, 0, 0, 10, 11], [2, 0.8, 40, 40, 50, 50]])
    assert measures.of_boxes(0.5).tally(got, want) == (2, 3)
    assert measures.of_boxes(0.5).tally(np.array([[-1.0]]), want) == (3, 3)


def test_regions_of_text_are_opencvs(rounds):
    cv2 = pytest.importorskip("cv2")
    for seed in range(rounds):
        shares = np.random.default_rng(seed).uniform(0, 0.48, (30, 40)).astype("float32")
        _, _, found, _ = cv2.connectedComponentsWithStats((shares > 0.3).astype("uint8"), connectivity=8)
        want = [(x, y, x + width, y + height) for x, y, width, height, _ in found[1:] if min(width, height) >= 3]
        assert sorted(map(tuple, boxes_in(shares)[:, 2:])) == sorted(want)


@pytest.mark.parametrize("wrong", [np.nan, np.inf])
def test_a_number_that_is_lost_fails_any_bound(wrong):
    want = np.array([1, 2, -np.inf], "float32")
    assert measures.NUMBERS.error([measures.NUMBERS.tally(want, want)]) == 0
    assert measures.NUMBERS.error([measures.NUMBERS.tally(np.array([1, wrong, -np.inf]), want)]) == np.inf


def test_samples_in_which_nothing_shows_are_called_so(paddle, tmp_path):
    example = build(
        lambda x: paddle.nn.functional.relu(x @ trained(WIDTH, 32) - 99), tmp_path / "m", x=floats(2, WIDTH)
    )
    result = convert(example.path, tmp_path / "int8.onnx", int8=True, calibration=samples_like(example, tmp_path))
    assert "float32 finds nothing in these samples" in result.summary()


@pytest.mark.parametrize(
    ("seconds", "words"), [(0.5, "2.0 times as fast as"), (1.02, "Speed: as fast as"), (1.3, "30% slower than")]
)
def test_the_summary_says_which_is_faster(seconds, words):
    assert words in "\n".join(Compression("int8", {}, 100, 25, float_seconds=1, seconds=seconds).lines())


def test_the_report_says_what_was_gained(fragile, tmp_path, capsys):
    flags = ["-m", fragile.path, "-s", tmp_path / "m.onnx", "--int8", "--validate", "--report", tmp_path / "r.html"]
    assert main(["convert", *map(str, flags), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["conversion"]["compression"]["seconds"] > 0
    assert re.search("<li>Size: .*<li>Speed: .*<li>Accuracy against float32", (tmp_path / "r.html").read_text())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": np.zeros((1, WIDE))}, r"an array for each input \(x\)"),
        ({"x": np.zeros((1, 7))}, "does not take the sample"),
        ({"x": np.full((1, WIDE), np.nan)}, "holds NaN"),
    ],
)
def test_bad_calibration_data_is_refused_and_the_output_kept(arrays, message, fragile, tmp_path):
    np.savez(tmp_path / "bad.npz", **arrays)
    (tmp_path / "int8.onnx").write_text("as it was")
    with pytest.raises(UsageError, match=f"bad.npz.*{message}"):
        convert(fragile.path, tmp_path / "int8.onnx", int8=True, calibration=tmp_path / "bad.npz")
    assert (tmp_path / "int8.onnx").read_text() == "as it was"


def test_a_choice_that_tips_only_as_a_cpu_runs_half_layers_is_noticed(paddle, tmp_path):
    """The first class leads until its weights are rounded. Rounding the sums too makes a tie, which it wins again."""
    last_digit = np.finfo(np.float16).eps
    weights = np.zeros((256, 64), "float32")
    weights[:, :2] = [1 + 0.4 * float(last_digit), 1]
    weights[0, 1] += last_digit
    ones = np.ones((4, 256), "float32")
    example = build(lambda x: (x @ parameter(weights)).argmax(1), tmp_path / "model", x=given(ones[:1], ones))
    np.savez(tmp_path / "ones.npz", x=ones)
    with pytest.raises(CompressionError, match="gains too little"):
        convert(example.path, tmp_path / "half.onnx", fp16=True, calibration=tmp_path / "ones.npz")
