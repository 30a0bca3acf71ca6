"""Layers of 12 channels are exported with 16. Each can still be blamed by itself."""

import onnx
import pytest
from onnx import helper, numpy_helper

from fluid_onnx.running.onnx_file import origins
from fluid_onnx.validation.widened import restore_paddles_tensors
from tests.harness import floats, weight
from tests.validating import live


@pytest.fixture
def export(paddle, tmp_path):
    def network(x):
        first = paddle.nn.functional.relu(paddle.nn.functional.conv2d(x, weight(12, 3, 9, 9)))
        second = paddle.nn.functional.relu(paddle.nn.functional.conv2d(first, weight(12, 12, 3, 3)))
        return paddle.nn.functional.conv2d(second, weight(32, 12, 3, 3)), second.max(1)

    return live(network, tmp_path, x=floats((1, 2), 3, 16, 16))


def test_the_right_export_passes(export):
    assert sum(node.output[0].endswith("/12of16") for node in onnx.load(export.onnx).graph.node) == 4
    assert export.validate().passed


@pytest.mark.parametrize("number", range(3))
def test_a_fault_is_traced_to_its_own_layer(export, number):
    spoilt = export.operator("conv2d", number=number)
    export.scale_weight(spoilt)
    diagnosis = export.validate().diagnosis
    assert (diagnosis.kind, diagnosis.operator.index, diagnosis.merged_with) == ("jump", spoilt.index, [])


def test_a_fault_in_a_copied_channel_alone_is_traced(export):
    def spoil_the_last_copy(model):
        weights = next(weights for weights in model.graph.initializer if weights.dims == [16, 16, 3, 3])
        array = numpy_helper.to_array(weights).copy()
        array[-1] *= 1.1
        weights.CopyFrom(numpy_helper.from_array(array, weights.name))

    export.edit(spoil_the_last_copy)
    diagnosis = export.validate().diagnosis
    assert (diagnosis.kind, diagnosis.operator.index) == ("jump", export.operator("conv2d", number=1).index)


def test_a_widened_node_is_made_from_its_own_operator_alone(export):
    nodes = [node for node in onnx.load(export.onnx).graph.node if node.op_type in ("Conv", "Relu", "Slice")]
    assert [len(origins(node)) for node in nodes] == [1] * 6


def test_the_numbers_in_a_name_cost_no_memory():
    graph = onnx.GraphProto(node=[helper.make_node("Relu", ["x"], ["y/999998of999999"])])
    restore_paddles_tensors(graph)
    assert "y" in {node.output[0] for node in graph.node}
    assert graph.ByteSize() < 10_000


@pytest.mark.parametrize("name", ["y/16of12", "y/12of12", "y/3of16", "y/0of8", "12of16"])
def test_other_names_are_left_alone(name):
    graph = onnx.GraphProto(node=[helper.make_node("Relu", ["x"], [name])])
    restore_paddles_tensors(graph)
    assert [list(node.output) for node in graph.node] == [[name]]
