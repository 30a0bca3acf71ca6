"""A slice of `make verdicts`: on small networks, each fault that shows is caught."""

import pytest

from tests.validating import network
from tests.verdicts import counting


@pytest.fixture(scope="module")
def remembering_paddle():
    with counting.RememberingPaddle(None) as paddle:
        yield paddle


@pytest.mark.parametrize(
    ("name", "faults"),
    [
        ("convolutional", {"weight off by a thousandth", "layer zeroed", "pad moved", "axis swapped"}),
        ("transformer", {"weight off by a thousandth", "layer zeroed", "epsilon changed", "axis swapped"}),
    ],
)
def test_right_files_pass_and_planted_faults_are_caught(name, faults, remembering_paddle, tmp_path):
    model = network("3", name, tmp_path).model
    verdicts = list(counting.verdicts_on(model, remembering_paddle, tmp_path, ["float32", "fp16"]))
    assert {verdict.outcome for verdict in verdicts} <= {counting.PASSED, counting.CAUGHT, counting.HARMLESS}
    assert {verdict.fault for verdict in verdicts if verdict.outcome == counting.CAUGHT} == faults
