"""Layers of 12 channels are exported with 16. Each can still be blamed by itself."""

import onnx
import pytest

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
