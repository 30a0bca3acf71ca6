"""A fault inside a loop or a branch is traced to its operator and its pass."""

import onnx
import pytest
from onnx import helper

from fluid_onnx.running.onnx_file import graphs_within
from fluid_onnx.validation import notes
from tests.harness import floats, weight
from tests.validating import RELEASES, live, network


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("conversion", [{}, {"fp16": True}])
def test_a_spoilt_weight_in_a_loop(release, conversion, tmp_path):
    export = network(release, "loop", tmp_path, **conversion)
    assert export.validate().passed
    product, loop = export.operator("mul", "matmul_v2"), export.operator("while", "pd_op.while")
    export.scale_weight(product)
    result = export.validate(reproducer=tmp_path / "reproducer")
    diagnosis = result.diagnosis
    assert (diagnosis.kind, diagnosis.operator.index, diagnosis.loop_pass) == ("jump", product.index, 1)
    assert f"(operator {product.index}), inside while.{loop.index}, in pass 1" in str(result)
    assert (tmp_path / "reproducer" / "model.onnx").exists()


def clip_from_above(op_type, limit):
    """Spoil the first node of a type, only where its result passes the limit."""

    def change(model):
        graph, position, node = next(
            (graph, position, node)
            for graph in graphs_within(model.graph)
            for position, node in enumerate(graph.node)
            if node.op_type == op_type
        )
        graph.initializer.append(helper.make_tensor("limit", onnx.TensorProto.FLOAT, [], [limit]))
        clip = helper.make_node("Min", ["unclipped", "limit"], list(node.output), f"{node.name}/clip")
        node.output[0] = "unclipped"
        graph.node.insert(position + 1, clip)

    return change


def counted_loop(paddle, passes, step, first):
    zero, last = paddle.zeros([1], "int64"), paddle.full([1], passes, "int64")
    return paddle.static.nn.while_loop(lambda i, _: i < last, lambda i, x: [i + 1, step(i, x)], [zero, first])[1]


def test_a_fault_that_shows_late_in_a_branch_within_two_loops(paddle, tmp_path):
    def model(x):
        def inner_step(i, y):
            return paddle.static.nn.cond(i > 0, lambda: paddle.abs(y) + 1, lambda: y * 1.0)

        return counted_loop(paddle, 5, lambda _, y: counted_loop(paddle, 2, inner_step, y), x)

    export = live(model, tmp_path, x=floats((2, 3), 4))
    export.edit(clip_from_above("Abs", 3))  # The values enter pass n between n - 1 and n.
    diagnosis = export.validate().diagnosis
    assert (diagnosis.operator.type, diagnosis.loop_pass) == ("abs", 4)


def test_a_fault_in_a_branch_that_the_usual_range_never_takes(paddle, tmp_path):
    def model(x):
        rare, usual = weight(4, 4), weight(4, 4)
        return paddle.static.nn.cond(x.min() < 0, lambda: paddle.sin(x @ rare), lambda: paddle.cos(x @ usual))

    export = live(model, tmp_path, x=floats((2, 3), 4))
    product = export.operator("matmul_v2")
    export.scale_weight(product, 1.001)
    diagnosis = export.validate().diagnosis
    assert (diagnosis.operator.index, diagnosis.loop_pass) == (product.index, None)
    assert diagnosis.within.startswith("if.")


def test_a_loop_that_makes_too_few_passes_is_blamed_as_a_whole(tmp_path):
    def stop_early(model):
        model.graph.initializer.append(helper.make_tensor("two", onnx.TensorProto.INT64, [], [2]))
        next(node for node in model.graph.node if node.op_type == "Loop").input[0] = "two"

    export = network("2.6.2", "loop", tmp_path)
    export.edit(stop_early)
    diagnosis = export.validate().diagnosis
    assert (diagnosis.kind, diagnosis.operator.type, diagnosis.within) == ("jump", "while", None)


def test_a_fault_is_not_put_down_to_a_changed_operator_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(notes, "changed_meaning", lambda _, operator, __: operator.type == "tanh" and "it has changed")
    export = network("2.6.2", "loop", tmp_path)
    export.scale_weight(export.operator("matmul_v2"))
    assert export.validate().diagnosis.operator.type == "matmul_v2"
