"""How often `top_p_sampling` draws each token. Only GPUs run it, so the shares are those that its kernels define."""

import numpy as np
import pytest

import fluid_onnx
from tests.converting import run
from tests.harness import floats
from tests.harness.building import save_case
from tests.harness.cases import make_case
from tests.harness.gpu_operators import saving_gpu_operators

DRAWS = 40_000


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("truncated", [0, 0.5 / 0.6, 0.1 / 0.6, 0]), ("non-truncated", [0, 0.5 / 0.8, 0.3 / 0.8, 0])],
)
def test_the_token_that_crosses_the_bound(paddle, tmp_path, mode, expected):
    def sample(x, bounds):
        return paddle.tensor.top_p_sampling(x, bounds, mode=mode)

    with saving_gpu_operators(tmp_path):
        save_case(make_case(sample, {"x": floats((1, 2), 4), "bounds": floats((1, 2), 1)}), tmp_path)
    path = fluid_onnx.convert(tmp_path, tmp_path / "m.onnx").path
    chances = np.float32([0.15, 0.5, 0.3, 0.05])
    drawn, tokens = run(path, x=np.tile(chances, (DRAWS, 1)), bounds=np.full((DRAWS, 1), 0.6, "float32"))
    assert np.array_equal(drawn, chances[tokens])
    assert np.bincount(tokens[:, 0], minlength=4) / DRAWS == pytest.approx(expected, abs=0.015)  # 6 deviations
