"""Validation's inputs, verdicts and kinds of export."""

import numpy as np
import pytest
from onnx import helper

from fluid_onnx import UsageError, ValidationError
from fluid_onnx.running.random_inputs import RandomInputs, Sizes
from fluid_onnx.validation.outputs import compare_output
from fluid_onnx.validation.tolerance import Tolerance
from tests.harness import floats, given, ints, weight
from tests.validating import RELEASES, live, network


def shapes(result, name):
    return [run.inputs[name] for run in result.runs]


def test_decimals_mean_what_they_do_in_numpy(rounds):
    random = np.random.default_rng(0)
    for _ in range(20 * rounds):
        want = random.normal(size=3)
        got, decimal = want + random.normal(size=3) * 10 ** random.uniform(-8, 0), int(random.integers(1, 8))
        output = compare_output("y", got, want, Tolerance(decimal))
        assert output.passed == (output.decimals >= decimal)
        np.testing.assert_almost_equal(got, want, output.decimals)
        with pytest.raises(AssertionError):
            np.testing.assert_almost_equal(got, want, output.decimals + 1)


@pytest.mark.parametrize(
    ("got", "want", "problem"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], None),
        ([np.nan], [1.0], "NaN or infinity on one side only"),
        ([-np.inf], [np.inf], "NaN or infinity on one side only"),
        ([2**62 + 1], [2**62], "1 of 1 values differ"),
        ([[1.0]], [1.0], "the export gives float64[1, 1]"),
        ([1], [1.0], "the export gives int64[1]"),
    ],
)
def test_no_tolerance_forgives_these(got, want, problem):
    output = compare_output("y", np.array(got), np.array(want), Tolerance(0, 10))
    assert (output.passed, output.problem) == (problem is None, problem)


def test_coordinates_do_not_hide_a_wrong_score():
    want = np.array([[1, 0.9, 100, 200, 500, 600]], "float32")
    assert not compare_output("boxes", want - np.float32([0, 0.05, 0, 0, 0, 0]), want, Tolerance(5, 1e-3), True).passed


def test_every_dynamic_axis_takes_two_sizes(tmp_path):
    export = network("3", "convolutional", tmp_path)
    result = export.validate()
    first, second, *_ = shapes(result, "x")
    assert result.verdict == "The exported model achieves 5-decimal precision."
    assert first[0] == 10
    assert [a != b for a, b in zip(first, second, strict=True)] == [True, False, True, True]
    assert export.validate() == result != export.validate(seed=1)
    assert shapes(export.validate(input_shape={"x": [2, 3, 9, 11]}), "x") == [(2, 3, 9, 11)]
    assert [shape[0] for shape in shapes(export.validate(batch_size=1), "x")][:3] == [1, 1, 2]


def test_sizes_that_paddle_rejects_are_passed_over(paddle, tmp_path):
    export = live(lambda x: paddle.matmul(paddle.sin(x), weight(32, 2)), tmp_path, x=floats((1, 2), (32, 32)))
    result = export.validate()
    assert shapes(result, "x")[:2] == [(10, 32), (1, 32)]
    assert "accepted only 32 on axis 1 of x" in str(result)
    with pytest.raises(ValidationError, match=r"Paddle .* cannot run .* on x \[1, 5\]"):
        export.validate(input_shape={"x": [1, 5]})


def test_fixed_and_freed_sizes_of_the_export_rule(paddle, tmp_path):
    fixed = network("2.6.2", "convolutional", tmp_path / "a", input_shape={"x": [3, 3, 8, 8]})
    assert shapes(fixed.validate(), "x") == [(3, 3, 8, 8)]
    with pytest.raises(UsageError, match=r"takes x as \[3, 3, 8, 8\]"):
        fixed.validate(input_shape={"x": [1, 3, 8, 8]})
    freed = live(lambda x: paddle.sin(x), tmp_path / "b", {"input_shape": {"x": ["n", "m"]}}, x=floats(2, 5))
    result = freed.validate()
    assert result.passed
    assert all(len(set(sizes)) > 1 for sizes in zip(*shapes(result, "x"), strict=True))


def test_inputs_make_sense_to_the_model(paddle, tmp_path):
    def model(ids, length, image, im_shape, scale_factor):
        rows = paddle.nn.functional.embedding(ids.unsqueeze(0), weight(5, 2))
        return rows, paddle.sin(length.astype("float32")), paddle.sin(image), im_shape / scale_factor

    pair = floats((1, 2), 2, low=1)
    inputs = {"ids": ints((1, 2), (3, 4), high=5), "length": ints((1, 2)), "im_shape": pair, "scale_factor": pair}
    export = live(model, tmp_path, image=floats((1, 2), 3, (8, 9), (8, 9)), **inputs)
    feed = RandomInputs(export.program, {}, -3, -2, 0).feed(Sizes(10, 16, 24))
    assert set(feed["ids"].data.ravel()) == set(range(5))
    assert feed["length"].data.min() >= 1
    assert -3 <= feed["image"].data.min() < feed["image"].data.max() <= -2
    assert feed["im_shape"].data.tolist() == [[16, 24]] * 10
    assert (abs(feed["scale_factor"].data - 1) < 0.5).all()


def test_the_counts_of_boxes_add_up(paddle, tmp_path):
    def model(rois, counts):
        return paddle.vision.ops.distribute_fpn_proposals(rois, 2, 3, 3, 224, rois_num=counts)[1]

    rois, counts = (
        given([[0.0, 0, 9, 9]] * 2, [[0.0, 0, 9, 9]] * 3, dtype="float32"),
        given([1, 1], [2, 1], dtype="int32"),
    )
    result = live(model, tmp_path, rois=rois, counts=counts).validate(batch_size=5)
    assert (result.passed, result.runs[0].inputs) == (True, {"rois": (5, 4), "counts": (2,)})


def test_sequences_are_ragged_and_their_offsets_compared(tmp_path):
    export = network("1.8.5", "rows_of_sequences", tmp_path)
    offsets = RandomInputs(export.program, {}, 0, 1, 0).feed(Sizes(10, 12, 12))["ids"].lod
    assert len(set(np.diff(offsets[0]))) > 2
    assert export.validate().passed

    def spoil_offsets(model):
        name = next(output.name for output in model.graph.output if output.name.endswith(".lod"))
        node = next(node for node in model.graph.node if name in node.output)
        node.CopyFrom(helper.make_node("Neg", ["ids.lod"], [name]))

    export.edit(spoil_offsets)
    result = export.validate()
    assert [output.passed for output in result.runs[0].outputs] == [True, False]
    assert result.diagnosis is None
    assert "Only offsets differ" in str(result)


@pytest.mark.parametrize("release", RELEASES)
def test_a_cut_and_renamed_export(release, tmp_path):
    whole = network(release, "convolutional", tmp_path / "whole")
    start, end = (whole.operator("relu", number=number).outputs["Out"][0] for number in (0, 1))
    export = network(release, "convolutional", tmp_path, inputs=[start], outputs=[end], rename={start: "a", end: "b"})
    result = export.validate()
    assert result.passed
    assert (list(result.runs[0].inputs), result.runs[0].outputs[0].name) == (["a"], "b")
    operator = export.operator("conv2d", number=1)
    export.scale_weight(operator)
    assert export.validate().diagnosis.operator.index == operator.index


def test_real_data_is_batched_and_gives_top1_agreement(paddle, tmp_path):
    export = live(lambda x: paddle.matmul(x, weight(4, 3)), tmp_path, x=floats((1, 2), 4))
    np.savez(tmp_path / "data.npz", x=np.random.default_rng(0).normal(size=(45, 4)), labels=np.arange(45))
    result = export.validate(data=tmp_path / "data.npz")
    assert shapes(result, "x") == [(10, 4)] * 4 + [(5, 4)]
    assert list(result.top1_agreement.values()) == [1]
    export.scale_weight(export.operator("matmul_v2"), -1)
    assert "Top-1 agreement on fetch_name_0: 0.00%" in str(export.validate(data=tmp_path / "data.npz"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"words": [[1]]}, "no array named ids, ids.lod. It holds words"),
        ({"ids": [[1.5]], "ids.lod": [0, 1]}, "ids is float64, but the model takes int64"),
        ({"ids": [1], "ids.lod": [0, 1]}, r"ids has the shape \[1\]"),
        ({"ids": [[1]], "ids.lod": [0, 2]}, "rise from 0 to 1"),
        ({"ids": np.array([{}], object)}, "not an .npz or .npy file of plain arrays"),
    ],
)
def test_bad_data(arrays, message, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(UsageError, match=message):
        network("1.8.5", "rows_of_sequences", tmp_path).validate(data=tmp_path / "data.npz")


@pytest.mark.parametrize("shape", [(3, 8, 10), (1, 3, 8, 10)])
def test_data_may_be_one_array_and_one_sample(shape, tmp_path):
    np.save(tmp_path / "picture.npy", np.random.default_rng(0).random(shape))
    result = network("2.6.2", "convolutional", tmp_path).validate(data=tmp_path / "picture.npy")
    assert (result.passed, shapes(result, "x")) == (True, [(1, 3, 8, 10)])


def test_the_worst_sample_is_counted_through_the_batches(paddle, tmp_path):
    export = live(lambda x: paddle.exp(paddle.matmul(x, weight(4, 3))), tmp_path, x=floats((1, 2), 4))
    samples = np.zeros((25, 4))
    samples[17] = 1
    np.save(tmp_path / "data.npy", samples)
    export.scale_weight(export.operator("matmul_v2"))
    result = export.validate(data=tmp_path / "data.npy")
    assert (result.worst_sample.run, result.worst_sample.sample) == (2, 17)
    assert "sample 17" in str(result)


def test_sizes_that_a_model_may_mistake_are_tried(paddle, tmp_path):
    export = live(lambda x: paddle.sin(x), tmp_path, x=floats((2, 4), (5, 6), 3))
    assert {(1, 1, 3), (3, 3, 3)} <= set(shapes(export.validate(), "x"))


def test_sizes_that_must_agree_are_found(paddle, tmp_path):
    def with_cache(x, cache):
        return paddle.concat([x, cache[0]], axis=-1)

    export = live(with_cache, tmp_path / "a", x=floats(1, 5, (3, 4)), cache=floats((1, 2), (1, 1), (5, 5), (2, 3)))
    assert export.validate().passed
    export = live(lambda x, y: x.flatten() + y, tmp_path / "b", x=floats(1, (3, 5), (5, 3)), y=floats(15))
    assert export.validate().passed


def test_outputs_that_are_all_nan_prove_nothing(paddle, tmp_path):
    export = live(lambda x: paddle.log(x), tmp_path, x=given([1.0, 2.0]))
    with pytest.raises(ValidationError, match="all NaN"):
        export.validate(a=-2, b=-1)


def test_a_model_that_draws_random_numbers_cannot_be_compared(paddle, tmp_path):
    export = live(lambda x: x + paddle.rand([3]), tmp_path, random=True, x=floats(3))
    with pytest.raises(ValidationError, match="draws random numbers"):
        export.validate()


def test_the_wrong_paddle_is_named_as_the_cause(tmp_path):
    with pytest.raises(ValidationError, match=r"(?s)cannot run.*cos_sim.*--paddle auto to use Paddle 1\.8\.5"):
        network("1.8.5", "operator_is_gone", tmp_path / "a").validate()
    export = network("1.8.5", "meaning_has_changed", tmp_path / "b")
    assert "relu6: later releases ignore its constants" in str(export.validate())
    with pytest.raises(ValidationError, match=r"(?s)relu6.*another meaning.*--paddle auto"):
        export.validate(b=9)


@pytest.mark.parametrize("backend", ["openvino", "opencv"])
def test_other_runtimes(backend, tmp_path):
    export = network("3", "convolutional", tmp_path, input_shape={"x": [2, 3, 8, 8]})
    result = export.validate(backend=backend)
    assert result.passed
    assert result.backend.startswith(backend)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "opencv"])
def test_the_node_that_stops_a_runtime_is_named(backend, paddle, tmp_path):
    export = live(lambda x: paddle.exp(paddle.cos(paddle.tanh(paddle.sin(x)))), tmp_path, x=floats(2, 4))

    def make_unknown(model):
        next(node for node in model.graph.node if node.op_type == "Cos").op_type = "Unheard"

    export.edit(make_unknown)
    before = export.operator("tanh").outputs["Out"][0]
    with pytest.raises(ValidationError, match=rf"(?s)stops at the node cos\.\d+/.*--outputs {before}"):
        export.validate(backend=backend)


def test_another_runtime_may_stop_on_a_picture_narrower_than_a_window(paddle, tmp_path):
    export = live(lambda x: paddle.nn.functional.avg_pool2d(x, 2), tmp_path, x=floats((1, 2), 3, 4, (6, 8)))
    result = export.validate(backend="openvino")
    assert result.passed
    assert "openvino stops on x [1, 3, 4, 1]." in result.notes
