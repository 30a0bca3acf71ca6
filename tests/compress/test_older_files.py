"""Files that release 0.1.0 compressed still validate. It wrote them from the sample, with `--rename img=image`."""

import numpy as np
import onnx
import pytest

from fluid_onnx import validate
from tests.converting import DIGITS, ROOT


@pytest.mark.parametrize("name", ["fp16", "dynamic_int8", "static_int8"])
def test_they_pass_and_a_fault_in_them_is_found(name, paddle, tmp_path):
    path = ROOT / "tests" / "recorded" / "exports" / f"{name}.onnx"
    data = tmp_path / "data.npz"  # The first of the samples that the static file was calibrated on.
    np.savez(data, image=np.random.default_rng(0).uniform(0, 1, (4, 1, 28, 28)))
    assert validate(DIGITS, path, data=data).passed

    model = onnx.load(path)
    pool = next(node for node in model.graph.node if node.op_type == "MaxPool")
    pool.op_type = "AveragePool"
    onnx.save(model, tmp_path / "wrong.onnx")
    assert not validate(DIGITS, tmp_path / "wrong.onnx", data=data).passed
