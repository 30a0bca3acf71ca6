"""Several functions of one layer, which `paddle.jit.save` writes side by side."""

import pytest

import fluid_onnx
from tests.converting import X, run
from tests.harness import assert_matches, import_paddle

paddle = import_paddle()
SPEC = [paddle.static.InputSpec([None, 2], name="x")]


def saved_layer(folder, unused_width):
    class TwoFunctions(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.first = paddle.nn.Linear(2, 3, weight_attr="a.w", bias_attr=False)
            self.second = paddle.nn.Linear(2, 3, weight_attr="c.w", bias_attr=False)
            if unused_width:
                self.unused = paddle.nn.Linear(2, unused_width, weight_attr="b.w", bias_attr=False)

        @paddle.jit.to_static(input_spec=SPEC, full_graph=True)
        def forward(self, x):
            return self.second(x)

        @paddle.jit.to_static(input_spec=SPEC, full_graph=True)
        def infer(self, x):
            return self.first(x)

    paddle.disable_static()
    with paddle.utils.unique_name.guard():
        layer = TwoFunctions()
    paddle.jit.save(layer, str(folder / "m"), combine_params=True)
    return layer


@pytest.mark.parametrize("unused_width", [0, 5])
def test_each_function_converts(tmp_path, unused_width):
    layer = saved_layer(tmp_path, unused_width)
    for name, part in (("m.json", layer.second), ("m.infer.json", layer.first)):
        fluid_onnx.convert(tmp_path / name, tmp_path / "m.onnx")
        assert_matches(run(tmp_path / "m.onnx", x=X)[0], X @ part.weight.numpy())
    assert fluid_onnx.validate(tmp_path / "m.json").passed


def test_an_unused_parameter_is_not_taken_for_its_lookalike(tmp_path):
    saved_layer(tmp_path, unused_width=3)
    with pytest.raises(fluid_onnx.ModelError, match=r"nothing tells which tensor is 'c\.w'"):
        fluid_onnx.convert(tmp_path / "m.json", tmp_path / "m.onnx")
