"""Equal keys, near-ties and the order of boxes are no mismatch. A wrong choice still is."""

import numpy as np
import onnx
import pytest
from onnx import helper

from fluid_onnx.running.matching import Matches, match_members, pair_boxes, same_labels
from fluid_onnx.support.constants import PRECISION_KEY
from tests.harness import floats, weight
from tests.validating import live


def near_ties(paddle, tmp_path, nudge=3e-7):
    """Two scores that are equal but for rounding, which the export then tips one way."""

    def model(x):
        choice = paddle.argmax(paddle.concat([paddle.exp(x), paddle.exp(x * 1.0)], 1), 1)
        return choice, paddle.nn.functional.embedding(choice, weight(2, 8))

    def tip(model):
        position, node = next((n, node) for n, node in enumerate(model.graph.node) if node.op_type == "Concat")
        model.graph.initializer.append(helper.make_tensor("nudge", onnx.TensorProto.FLOAT, [2], [1, 1 + nudge]))
        model.graph.node.insert(position + 1, helper.make_node("Mul", ["scores", "nudge"], list(node.output)))
        node.output[0] = "scores"

    export = live(model, tmp_path, x=floats((2, 3), 1))
    export.edit(tip)
    return export


@pytest.mark.parametrize("has_data", [False, True])
@pytest.mark.parametrize("precision", [None, "fp16", "int8"])
def test_a_tie_is_a_tie(has_data, precision, paddle, tmp_path):
    export = near_ties(paddle, tmp_path)
    if precision:
        export.edit(lambda model: model.metadata_props.add(key=PRECISION_KEY, value=precision))
    np.save(tmp_path / "data.npy", np.ones((3, 1)))
    result = export.validate(data=tmp_path / "data.npy" if has_data else None)
    assert result.passed
    assert "near-tie at argmax" in str(result)


def test_what_follows_a_tie_is_still_judged(paddle, tmp_path):
    export = near_ties(paddle, tmp_path)
    table = export.operator("lookup_table_v2")
    export.scale_weight(table, 1.001)
    assert export.validate().diagnosis.operator.index == table.index


def test_more_than_rounding_is_no_tie(paddle, tmp_path):
    result = near_ties(paddle, tmp_path, nudge=1e-4).validate()
    assert (result.passed, result.diagnosis.operator.type) == (False, "concat")


def sorted_by_a_mask(paddle, tmp_path):
    def model(x):
        order = paddle.argsort((x > 0.5).astype("int64"), axis=1, descending=True)
        return paddle.take_along_axis(paddle.sin(x), order, axis=1, broadcast=False)

    # The two sides order equal keys differently, which the harness would not let pass.
    return live(model, tmp_path, x=floats((1, 2), 300))


def test_equal_keys_may_come_in_any_order(paddle, tmp_path):
    result = sorted_by_a_mask(paddle, tmp_path).validate()
    assert result.passed
    assert "there is a tie at argsort" in str(result)


def test_a_wrong_order_among_equal_keys_is_found(paddle, tmp_path):
    def ascend(model):
        node = next(node for node in model.graph.node if node.op_type == "TopK")
        others = [attribute for attribute in node.attribute if attribute.name != "largest"]
        node.ClearField("attribute")
        node.attribute.extend([*others, helper.make_attribute("largest", 0)])

    export = sorted_by_a_mask(paddle, tmp_path)
    export.edit(ascend)
    result = export.validate()
    assert (result.passed, result.diagnosis.operator.type) == (False, "argsort")


BOXES = np.array([[0, 0.9, 0, 0, 10, 10], [1, 0.8, 0, 0, 10, 10], [0, 0.3001, 50, 50, 70, 70]], "float32")


@pytest.mark.parametrize(
    ("got", "matches", "unexplained"),
    [
        (BOXES[::-1], Matches(3, 0, 0), 0),
        (BOXES[:2], Matches(2, 1, 0), 0),  # The missing one is at the threshold.
        (BOXES[1:], Matches(2, 1, 0), 1),
        (np.vstack([BOXES, [[2, 0.7, 0, 0, 10, 10]]]), Matches(3, 0, 1), 1),
        (BOXES + np.array([[0, 0, 30, 0, 30, 0], [0] * 6, [0] * 6]), Matches(2, 1, 1), 2),
    ],
)
def test_boxes_are_matched_by_class_and_overlap(got, matches, unexplained):
    pairs = pair_boxes([got], [BOXES], thresholds=[0.3], margin=1e-3)
    assert (pairs.matches, pairs.unexplained) == (matches, unexplained)


def test_a_box_does_not_match_one_of_another_image():
    assert pair_boxes([BOXES[:1], BOXES[1:2]], [BOXES[1:2], BOXES[:1]], [], 0).matches == Matches(0, 2, 2)


def test_members_are_matched_row_by_row():
    assert match_members([[1, 2], [3, 4]], [[2, 1], [1, 4]]) == Matches(3, 1, 1)


@pytest.mark.parametrize("blank", [0, 4])
def test_agreement_of_text_leaves_out_blanks(blank):
    theirs = np.array([[blank] * 18 + [1, 2]])
    ours = np.array([[blank] * 18 + [1, 3]])
    assert same_labels(np.eye(5)[ours], np.eye(5)[theirs]).mean() == 0.5


def test_a_fault_beside_ties_in_a_loop_is_no_tie(paddle, tmp_path):
    def model(x, keys):
        def step(i, _):
            y = x @ weight(5, 2)
            return [i + 1, paddle.gather(paddle.concat([y, -y], 1), paddle.argsort(keys), axis=1)]

        return paddle.static.nn.while_loop(lambda i, _: i < 2, step, [paddle.zeros([1], "int64"), x[:, :4]])[1]

    export = live(model, tmp_path, x=floats(1, 5), keys=floats(4))
    close_keys = 0.7 + 2e-7 * np.arange(4)  # Rounding can put them in any order.
    np.savez(tmp_path / "data.npz", x=np.random.default_rng(0).normal(size=(1, 5)), keys=close_keys)
    assert export.validate(data=tmp_path / "data.npz").passed
    export.scale_weight(export.operator("matmul_v2"), 1.001)
    assert export.validate(data=tmp_path / "data.npz").diagnosis.operator.type == "matmul"
